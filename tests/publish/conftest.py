import tempfile

import pytest

from tests.publish.support import DuckDBDestination, PostgresDestination, Publisher


@pytest.fixture(scope="package")
def replica_url(warehouse_server):
    return warehouse_server.create_database("replica")


@pytest.fixture
def staging_root(tmp_path, monkeypatch):
    """The directory for temporary files."""
    (tmp_path / "staging").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "staging"))
    return tmp_path / "staging"


@pytest.fixture
def publisher(warehouse_url, tmp_path, monkeypatch, staging_root):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    yield Publisher(warehouse_url, tmp_path)
    assert list(staging_root.iterdir()) == []


@pytest.fixture
def duckdb_destination(tmp_path):
    return DuckDBDestination(tmp_path / "analytics.duckdb")


@pytest.fixture
def postgres_destination(replica_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_REPLICA", replica_url)
    return PostgresDestination(replica_url)
