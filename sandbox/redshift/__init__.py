"""Fake Redshift and S3 servers: Postgres behind a proxy that implements COPY and Redshift's limits, and moto."""

from sandbox.redshift.s3 import FakeS3Server
from sandbox.redshift.server import FakeRedshiftServer

__all__ = ["FakeRedshiftServer", "FakeS3Server"]
