import json
import signal
import subprocess
import sys

import pytest

from sandbox.stack.process import wait_until
from tests.publish.support import DuckDBDestination
from tests.support import make_march_date
from webfunnel.orchestration.checks import run_all_checks
from webfunnel.orchestration.hooks.publish import list_publishers, publish_pipeline
from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.changes import read_pending_changes
from webfunnel.publish.dlt import publisher as dlt_publisher
from webfunnel.publish.dlt.dataset import Dataset
from webfunnel.publish.dlt.staging import get_staging_prefix
from webfunnel.publish.relations import Catalog
from webfunnel.settings import load_settings
from webfunnel.warehouse.db import open_warehouse

COSTS = "select date, cost from ads_campaign_daily"
STAGING_SCRIPT = """
import time
from webfunnel.publish.dlt.staging import open_staging_directory

with open_staging_directory("killed-") as directory:
    (directory / "rows.parquet").write_text("rows")
    print(directory, flush=True)
    time.sleep(60)
"""


@pytest.fixture(autouse=True)
def _publish_two_tables(monkeypatch):
    """dlt's CPU time grows with the number of tables, and these tests need only two."""
    read_catalog = dlt_publisher.read_catalog

    def read_small_catalog(db):
        return Catalog([table for table in read_catalog(db).tables if table.name in table_names], [])

    table_names = ("ads_campaign_daily", "funnel_steps")
    monkeypatch.setattr(dlt_publisher, "read_catalog", read_small_catalog)


def read_pending_dates(publisher, destination):
    with open_warehouse(publisher.warehouse.connect, publisher.warehouse.schema) as db:
        return read_pending_changes(db, destination.name, ["ads_campaign_daily"])["ads_campaign_daily"].dates


def run_checks(publisher):
    with open_warehouse(publisher.warehouse.connect, publisher.warehouse.schema) as db:
        return [destination.check(db) for destination in list_publishers(load_settings(publisher.pipeline))]


def test_a_failing_destination_stops_no_other_and_its_dates_remain_pending(
    publisher, duckdb_destination, postgres_destination, replica_url, monkeypatch
):
    destinations = [postgres_destination, duckdb_destination]
    publisher.configure(*destinations)
    publisher.insert_cost(make_march_date(1), 1)
    publisher.publish()
    publisher.insert_cost(make_march_date(2), 2)
    publisher.configure(*destinations, redshift={"bucket": "s3://invalid"})
    monkeypatch.setenv("AIRFLOW_CONN_REPLICA", f"{replica_url}_missing")
    result = publisher.run()
    assert result.list_notes() == [f"Rows published to {duckdb_destination.name}: ads_campaign_daily (1)."]
    with pytest.raises(RetryableError, match=r"redshift.bucket.*postgres:replica/.*cannot be reached.*does not exist"):
        result.raise_errors()
    assert [read_pending_dates(publisher, destination) for destination in destinations] == [[make_march_date(2)], []]

    monkeypatch.setenv("AIRFLOW_CONN_REPLICA", replica_url)
    publisher.configure(*destinations)
    assert publisher.run().row_counts == {
        postgres_destination.name: {"ads_campaign_daily": 1},
        duckdb_destination.name: {},
    }
    assert len(publisher.assert_same_rows(destinations, COSTS)) == 2

    publisher.configure(duckdb_destination)
    publisher.warehouse.execute_sql("delete from ads_campaign_daily where cost = 1")
    publisher.publish()
    assert publisher.warehouse.execute_sql("table redshift_due") == []
    assert read_pending_dates(publisher, postgres_destination) is None


def test_a_failing_table_retains_its_rows_and_stops_no_other(publisher, postgres_destination, monkeypatch):
    publisher.configure(postgres_destination)
    publisher.insert_cost(make_march_date(1), 1)
    publisher.publish()
    postgres_destination.execute_sql("alter table ads_campaign_daily add constraint low_cost check (cost < 5)")
    publisher.warehouse.execute_sql("update ads_campaign_daily set cost = 7")
    publisher.warehouse.add_step()
    with pytest.raises(Problem, match=r'/test_\w+: ads_campaign_daily: The destination failed: .*"low_cost"'):
        publisher.publish()
    assert postgres_destination.execute_sql("select cost, name from ads_campaign_daily, funnel_steps") == [
        (1, "Bought")
    ]

    postgres_destination.execute_sql("alter table ads_campaign_daily drop constraint low_cost")
    publisher.warehouse.execute_sql("update ads_campaign_daily set conversions = 1e30")
    with pytest.raises(Problem, match="ads_campaign_daily: A value does not fit"):
        publisher.publish()

    def change_and_load(*arguments, load=Dataset.load):
        publisher.insert_cost(make_march_date(2), 2)
        return load(*arguments)

    publisher.warehouse.execute_sql("update ads_campaign_daily set conversions = 1")
    monkeypatch.setattr(Dataset, "load", change_and_load)
    assert publisher.publish() == {"ads_campaign_daily": 1}
    assert postgres_destination.execute_sql(COSTS) == [(make_march_date(1), 7)]
    assert read_pending_dates(publisher, postgres_destination) == [make_march_date(2)]


def test_the_warehouse_itself_is_rejected_as_a_destination(publisher, postgres_destination):
    postgres_destination.entry |= {"connection": "warehouse", "dataset": publisher.warehouse.schema}
    publisher.configure(postgres_destination)
    publisher.insert_cost(make_march_date(1), 1)
    for operation in (publisher.publish, lambda: run_checks(publisher)):
        with pytest.raises(Problem, match=r"ads_campaign_daily, funnel_steps: .* this warehouse did not publish"):
            operation()
    assert publisher.warehouse.execute_sql(COSTS) == [(make_march_date(1), 1)]
    assert publisher.warehouse.execute_sql("select to_regclass('_dlt_loads')") == [(None,)]


def test_the_check_loads_a_row_and_leaves_no_table_or_telemetry(publisher, duckdb_destination, funnel, tmp_path):
    from dlt.common.runtime import anon_tracker

    publisher.configure(DuckDBDestination(tmp_path / "webfunnel.duckdb"), duckdb_destination)
    *_, failed_line, passed_line = map(str, run_all_checks(publisher.pipeline))
    assert failed_line.startswith("FAIL duckdb:webfunnel.duckdb/webfunnel: DuckDB cannot tell")
    assert passed_line == f"ok   {duckdb_destination.name}: the 2 tables and 0 views can be created"
    assert duckdb_destination.execute_sql("select name from (show tables) where name not like '_dlt%'") == []
    assert anon_tracker._ANON_TRACKER_ENDPOINT is None


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"path": "webfunnel.duckdb"}, "cannot tell the file webfunnel.duckdb from the dataset webfunnel"),
        ({"path": "missing/a.duckdb"}, "missing does not exist"),
        ({"options": {"locaton": "EU"}}, "has no option locaton"),
        ({"destination": "bigqery", "path": None, "connection": "warehouse"}, "'bigqery' is not one of dlt's SQL"),
        ({"destination": "filesystem", "path": None, "connection": "warehouse"}, "'filesystem' is not one of dlt's"),
    ],
)
def test_an_unusable_entry_names_its_cause(publisher, tmp_path, entry, expected_message):
    destination = DuckDBDestination(tmp_path / "a.duckdb")
    destination.entry |= entry
    publisher.configure(destination)
    with pytest.raises(Problem, match=expected_message):
        publisher.publish()


def test_a_retry_starts_with_the_next_destination(publisher, tmp_path):
    publisher.configure(*(DuckDBDestination(tmp_path / f"webfunnel.{name}.duckdb") for name in "ab"))
    first_try, second_try = (list(publish_pipeline(publisher.pipeline, ["publish"], index).errors) for index in (0, 1))
    assert first_try[::-1] == second_try != first_try


@pytest.mark.parametrize("credentials", ["etl:hunter2 at host", {"password": "hunter2", "port": "x"}])
def test_invalid_credentials_are_not_quoted(publisher, postgres_destination, monkeypatch, credentials):
    connection = {"conn_type": "generic", "extra": {"credentials": credentials}}
    monkeypatch.setenv("AIRFLOW_CONN_REPLICA", json.dumps(connection))
    postgres_destination.entry["destination"] = "redshift"
    publisher.configure(postgres_destination)
    with pytest.raises(Problem, match="dlt rejected the connection") as error:
        publisher.publish()
    assert "hunter2" not in str(error.value)


def test_staged_files_are_deleted_when_the_task_is_killed(staging_root, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(staging_root))
    with subprocess.Popen([sys.executable, "-c", STAGING_SCRIPT], stdout=subprocess.PIPE, text=True) as task:
        assert task.stdout.readline().startswith(str(staging_root))
        assert len(list(staging_root.glob("*/rows.parquet"))) == 1
        task.send_signal(signal.SIGKILL)
    assert wait_until(lambda: not list(staging_root.iterdir()), 30)


def test_the_next_run_deletes_the_files_of_a_stopped_machine(publisher, duckdb_destination, staging_root):
    with open_warehouse(publisher.warehouse.connect, publisher.warehouse.schema) as db:
        (staging_root / f"{get_staging_prefix(db)}stale").mkdir()
    duckdb_destination.entry["path"] = "missing/a.duckdb"
    publisher.configure(duckdb_destination)
    publisher.run()
    assert list(staging_root.iterdir()) == []
