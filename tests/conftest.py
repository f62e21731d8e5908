import os
import shutil
import tempfile
from datetime import date
from pathlib import Path

import pytest
from hypothesis import settings

from sandbox.bigquery import Analyzer, FakeBigQueryServer
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Mailpit, Postgres, create_temporary_directory
from tests.export_support import BigQueryExport, Export
from tests.support import ROOT, Clock, Database, Funnel

os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "GRPC_VERBOSITY": "NONE"}
os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
# Tests that import Airflow must not read or write the developer's own Airflow home.
AIRFLOW_HOME = tempfile.TemporaryDirectory(prefix="airflow-home-")
for name in [name for name in os.environ if name.startswith(("AIRFLOW", "GOOGLE_", "GA4_", "WEBFUNNEL_CONFIG"))]:
    del os.environ[name]
os.environ["AIRFLOW_HOME"] = AIRFLOW_HOME.name
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
SHARED_MEMORY = Path("/dev/shm")
LONGEST_RUNNING_PATHS = ("tests/airflow/", "tests/state_machine/", "tests/analyses/", "tests/export/")
# A test is heavy if it has the marker, is under one of these paths, or uses one of these fixtures.
HEAVY_PATHS = (
    "tests/airflow/",
    "tests/deploy/",
    "tests/install/test_wheel.py",
    "tests/sandbox/",
    "tests/soak/",
    "tests/state_machine/",
)
HEAVY_FIXTURES = {"bigquery_export", "bigquery_server", "metadata_server", "shared_data", "sql_analyzer"}
# These tests may also download programs and build environments. pyproject.toml has the default timeout.
TIMEOUT_SECONDS = {"slow": 3600, "heavy": 900}


def is_heavy(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    # A parametrized fixture, such as `export`, names the fixture that it requests at run time.
    fixtures = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
    return item.nodeid.startswith(HEAVY_PATHS) or not HEAVY_FIXTURES.isdisjoint(fixtures)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests that share fixtures into one xdist worker, add markers, and run the longest tests first."""
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST_RUNNING_PATHS))
    for item in items:
        directory = item.path.parent.name
        item.add_marker(
            pytest.mark.xdist_group(directory if directory == "airflow" else f"{directory}-{item.path.stem}")
        )
        if is_heavy(item):
            item.add_marker(pytest.mark.heavy)
        if timeouts := [seconds for marker, seconds in TIMEOUT_SECONDS.items() if item.get_closest_marker(marker)]:
            item.add_marker(pytest.mark.timeout(max(timeouts)))


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the recorded GA4 data, which belongs to others, in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def scratch_directory():
    with create_temporary_directory() as directory:
        yield directory


@pytest.fixture(scope="session")
def metadata_server(scratch_directory):
    """Airflow's own Postgres, which stays up while tests stop the warehouse."""
    with Postgres(scratch_directory / "metadata", durable=False) as server:
        yield server


@pytest.fixture(scope="session")
def warehouse_server():
    """In memory if there is enough, because deleting a schema per test from a disk takes minutes."""
    has_memory = SHARED_MEMORY.is_dir() and shutil.disk_usage(SHARED_MEMORY).free > 8 * 10**9
    with (
        create_temporary_directory(SHARED_MEMORY if has_memory else None) as directory,
        Postgres(directory, durable=False) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def warehouse_url(warehouse_server):
    return warehouse_server.create_database("warehouse")


@pytest.fixture(scope="session")
def mail_server(scratch_directory):
    with Mailpit(scratch_directory / "mail", allowed_recipients=r"@example\.com$") as server:
        yield server


@pytest.fixture
def inbox(mail_server):
    mail_server.clear()
    return mail_server


@pytest.fixture
def database(warehouse_url):
    return Database(warehouse_url)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def funnel(warehouse_url, clock, monkeypatch):
    with FakeGA4Server(clock=clock) as ga:
        monkeypatch.setenv("GA4_EMULATOR_HOST", ga.host)
        yield Funnel(warehouse_url, ga, clock)


@pytest.fixture(scope="session")
def bigquery_server():
    with FakeBigQueryServer() as server:
        yield server


@pytest.fixture(scope="session")
def sql_analyzer():
    with Analyzer() as analyzer:
        yield analyzer


@pytest.fixture
def duckdb_export(warehouse_url, clock, tmp_path):
    return Export(warehouse_url, clock, tmp_path)


@pytest.fixture
def bigquery_export(warehouse_url, clock, tmp_path_factory, bigquery_server, sql_analyzer, monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery_server.host)
    return BigQueryExport(warehouse_url, clock, tmp_path_factory.mktemp("bigquery"), bigquery_server, sql_analyzer)


@pytest.fixture(params=["duckdb_export", "bigquery_export"], ids=["duckdb", "bigquery"])
def export(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def real_store(shared_data, warehouse_url, tmp_path_factory):
    """The real shards, flattened."""
    export = Export(warehouse_url, Clock(), tmp_path_factory.mktemp("real"))
    export.export_options["source"] = str(shared_data / "ga4-export/merch-store")
    export.run_jobs(start_date=date(2020, 1, 1))
    return export
