"""A fake gRPC server for the Google Ads API, for the official client.

It shares no code with the library, so that a bug in the library cannot be reproduced here and pass the tests.
"""

from sandbox.ads.account import Account, Fact, make_fact
from sandbox.ads.server import Call, FakeAdsServer
from sandbox.ads.shop import build_shop_account

__all__ = ["Account", "Call", "Fact", "FakeAdsServer", "build_shop_account", "make_fact"]
