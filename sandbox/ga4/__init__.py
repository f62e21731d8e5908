"""A fake gRPC server for the GA4 Data API (v1beta, and v1alpha's funnel report), for the official clients.

It shares no code with the library, so that a bug in the library cannot be reproduced here and pass the tests.
"""

from sandbox.ga4.property import Property
from sandbox.ga4.server import Call, FakeGA4Server

__all__ = ["Call", "FakeGA4Server", "Property"]
