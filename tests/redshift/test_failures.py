import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from sandbox.stack.process import wait_until
from tests.support import make_march_date
from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.redshift.privilege_check import check_publish_privileges

COST_QUERY = ("date, cost", "ads_campaign_daily")
COPY_PATTERN, INSERT_PATTERN = "manifest csv", r'insert into \S+"ads_campaign_daily"'
PUBLISH_SCRIPT = """
import json, sys, psycopg, redshift_connector
from sandbox.redshift.s3 import create_s3_client
from webfunnel.publish.redshift.cluster import open_cluster
from webfunnel.publish.redshift.publisher import publish_changes
from webfunnel.settings.redshift import RedshiftSettings
from webfunnel.warehouse.db import Warehouse

url, schema, driver, options, s3_url = json.load(sys.stdin)
with open_cluster(lambda: redshift_connector.connect(**driver), RedshiftSettings(**options), 60) as cluster:
    publish_changes(Warehouse(lambda: psycopg.connect(url), schema), cluster, create_s3_client(s3_url))
"""


@pytest.fixture
def publisher(publisher):
    """Two dates are published with cost 1, and an update of the second date to cost 2 is pending."""
    publisher.insert_cost(make_march_date(1), 1)
    publisher.insert_cost(make_march_date(2), 1)
    publisher.publish()
    publisher.postgres.execute_sql("update ads_campaign_daily set cost = 2 where date = '2026-03-02'")
    return publisher


def read_total_cost(publisher):
    return publisher.redshift.execute_sql("select sum(cost) from ads_campaign_daily")[0][0]


def run_once_before(publisher, sql_fragment, action):
    """Call `action` before the next Redshift statement that contains `sql_fragment`."""

    def handle_statement(statement):
        if sql_fragment in statement:
            publisher.fake_redshift.before_statement = None
            action()

    publisher.fake_redshift.before_statement = handle_statement


@pytest.mark.parametrize("statement_pattern", [COPY_PATTERN, INSERT_PATTERN, "^commit"])
def test_a_failure_retains_old_rows_deletes_staged_files_and_remains_pending(publisher, statement_pattern):
    publisher.fake_redshift.inject_failure(statement_pattern, "Disk Full")
    with pytest.raises(Problem, match=r"ads_campaign_daily: Redshift refused: Disk Full.*remain pending"):
        publisher.publish()
    assert (read_total_cost(publisher), publisher.list_staged_keys()) == (2, [])
    assert publisher.publish() == {"ads_campaign_daily": 1}
    assert read_total_cost(publisher) == 3


def test_error_1023_is_retried_three_times_with_backoff(publisher):
    conflict = (INSERT_PATTERN, "1023", "Serializable isolation violation on table - 1")
    publisher.fake_redshift.inject_failure(*conflict, times=4)
    with pytest.raises(RetryableError, match="Serializable isolation violation"):
        publisher.publish()
    publisher.fake_redshift.inject_failure(*conflict, times=2)
    publisher.publish()
    assert (read_total_cost(publisher), publisher.retry_delays) == (3, [1, 4, 16, 1, 4])


def test_a_deleted_or_truncated_staged_file_replaces_no_rows(publisher):
    def modify_staged_file(action, suffix, **arguments):
        [key] = [key for key in publisher.list_staged_keys() if key.endswith(suffix)]
        action(Bucket=publisher.bucket, Key=key, **arguments)

    run_once_before(publisher, COPY_PATTERN, lambda: modify_staged_file(publisher.s3.client.delete_object, ".gz"))
    with pytest.raises(Problem, match="key does not exist"):
        publisher.publish()
    run_once_before(
        publisher, COPY_PATTERN, lambda: modify_staged_file(publisher.s3.client.put_object, ".gz", Body=b"")
    )
    with pytest.raises(Problem, match="read 0 rows where 1 were staged"):
        publisher.publish()
    assert read_total_cost(publisher) == 2


def test_the_next_run_publishes_the_changes_and_deletes_the_files_of_a_killed_run(publisher, warehouse_url):
    publisher.s3.client.put_object(
        Bucket=publisher.bucket, Key="webfunnel/another-warehouse/00000.csv.gz", Body=b"other data"
    )
    worker = subprocess.Popen([sys.executable, "-c", PUBLISH_SCRIPT], stdin=subprocess.PIPE, text=True)
    run_once_before(publisher, "insert into", worker.kill)
    script_input = [
        warehouse_url,
        publisher.postgres.schema,
        publisher.fake_redshift.driver_options,
        publisher.options,
        publisher.s3.url,
    ]
    worker.communicate(json.dumps(script_input), timeout=60)
    assert (worker.returncode, read_total_cost(publisher), len(publisher.list_staged_keys())) == (-9, 2, 3)
    publisher.publish()
    assert (read_total_cost(publisher), publisher.list_staged_keys()) == (
        3,
        ["webfunnel/another-warehouse/00000.csv.gz"],
    )
    assert publisher.postgres.execute_sql("table redshift_staged") == []


def test_runs_are_serialized_and_a_concurrent_change_remains_pending(publisher):
    copy_started, resume_copy = Event(), Event()
    blocked_locks_query = "select 1 from pg_locks where locktype = 'advisory' and not granted"
    run_once_before(publisher, COPY_PATTERN, lambda: (copy_started.set(), resume_copy.wait(30)))
    with ThreadPoolExecutor() as pool:
        first_run = pool.submit(publisher.publish)
        assert copy_started.wait(30)
        publisher.postgres.execute_sql("update ads_campaign_daily set cost = 5 where date = '2026-03-02'")
        second_run = pool.submit(publisher.publish)
        assert wait_until(lambda: publisher.postgres.execute_sql(blocked_locks_query), 30)
        with publisher.open_sessions() as sessions:
            assert "a run is publishing" in check_publish_privileges(*sessions)[0]
        resume_copy.set()
    assert first_run.result() == second_run.result() == {"ads_campaign_daily": 1}
    assert (read_total_cost(publisher), publisher.list_staged_keys()) == (6, [])


def test_a_change_that_commits_after_the_snapshot_remains_pending(publisher):
    with publisher.postgres.connect() as connection:
        table = f"{publisher.postgres.schema}.ads_campaign_daily"
        connection.execute(f"update {table} set cost = 7 where date = '2026-03-01'")
        publisher.insert_cost(make_march_date(3), 1)
        publisher.publish()
    assert publisher.publish() == {"ads_campaign_daily": 1}
    publisher.assert_same_rows(*COST_QUERY)


def test_a_run_that_loses_the_publish_lock_writes_nothing(publisher):
    terminate_lock_holder = "select pg_terminate_backend(pid, 5000) from pg_locks where locktype = 'advisory'"
    run_once_before(publisher, COPY_PATTERN, lambda: publisher.postgres.execute_sql(terminate_lock_holder))
    with pytest.raises(RetryableError, match="The warehouse cannot be reached"):
        publisher.publish()
    assert (read_total_cost(publisher), publisher.list_staged_keys()) == (2, [])


@pytest.mark.parametrize(
    "statement",
    [
        "drop table ads_campaign_daily cascade",
        "delete from ads_campaign_daily; update webfunnel_published set version = 'restored'",
        "drop schema {} cascade",
    ],
)
def test_a_dropped_or_restored_redshift_table_is_republished_in_full(publisher, statement):
    publisher.redshift.execute_sql(statement.format(publisher.redshift.schema))
    assert publisher.publish()["ads_campaign_daily"] == 2
    assert len(publisher.assert_same_rows("date, cost", "funnel_campaign_daily")) == 2


@pytest.mark.parametrize("change", ["delete from webfunnel_published", "update webfunnel_published set owner = 'x'"])
def test_a_table_of_another_owner_is_not_modified(publisher, change):
    publisher.redshift.execute_sql(f"{change} where name = 'ads_campaign_daily'")
    with pytest.raises(Problem, match="that this warehouse did not publish"):
        publisher.publish()
    assert read_total_cost(publisher) == 2


def test_a_table_with_a_disabled_trigger_is_republished_in_full(publisher):
    publisher.postgres.execute_sql("alter table ads_campaign_daily disable trigger redshift_update")
    publisher.postgres.execute_sql("update ads_campaign_daily set cost = 4")
    assert publisher.publish() == {"ads_campaign_daily": 2}
    publisher.postgres.execute_sql("update ads_campaign_daily set cost = 5 where date = '2026-03-01'")
    assert (publisher.publish(), read_total_cost(publisher)) == ({"ads_campaign_daily": 1}, 9)
