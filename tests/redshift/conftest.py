import pytest

from sandbox.redshift import FakeRedshiftServer, FakeS3Server
from tests.redshift.support import Publisher


@pytest.fixture(scope="package")
def s3():
    with FakeS3Server() as server:
        yield server


@pytest.fixture
def fake_redshift(warehouse_server, s3):
    with FakeRedshiftServer(warehouse_server.create_database("redshift"), s3.client) as server:
        yield server
    assert server.violations == []


@pytest.fixture
def publisher(database, fake_redshift, s3):
    database.migrate()
    return Publisher(database, fake_redshift, s3)
