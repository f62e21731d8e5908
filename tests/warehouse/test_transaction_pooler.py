"""Loads through PgBouncer in transaction mode, where each transaction may run in another server session."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest

from sandbox.stack import create_temporary_directory
from sandbox.stack.pgbouncer import PgBouncer, find_pgbouncer
from tests.support import Funnel, make_march_date
from webfunnel.publish.changes import acquire_publish_lock
from webfunnel.reports.source import ReportSource
from webfunnel.warehouse.db import open_warehouse

pytestmark = pytest.mark.skipif(not find_pgbouncer(), reason="needs Debian's pgbouncer package")


@pytest.fixture(scope="module")
def pooler_url(warehouse_url):
    with create_temporary_directory() as directory, PgBouncer(directory, warehouse_url) as pooler:
        yield pooler.url


@pytest.fixture
def pooled_funnels(funnel, warehouse_url, pooler_url, clock):
    """Two installs, in two schemas, on one property and one pool."""
    funnels = [Funnel(warehouse_url, funnel.ga, clock) for _ in range(2)]
    for pooled_funnel in funnels:
        pooled_funnel.open_connection = partial(psycopg.connect, pooler_url)
    return funnels


def count_advisory_locks(database):
    return database.execute_sql("select count(*) from pg_locks where locktype = 'advisory'")[0][0]


def test_concurrent_installs_write_only_their_own_schemas_and_leave_no_state(pooled_funnels, pooler_url):
    shop, blog = pooled_funnels
    step_ids = {
        shop: [shop.add_step(f"Step {number}") for number in range(8)],
        blog: [blog.add_step(f"Step {number}", "eventName==page_view") for number in range(8)],
    }
    shop.ga.latency_seconds = 0.2
    run = shop.create_run_request()
    tasks = [partial(install.run_job, run, job) for install in pooled_funnels for job in install.plan_jobs(run)]
    with ThreadPoolExecutor(len(tasks)) as pool:
        assert all(result.rows_changed for result in pool.map(lambda task: task(), tasks))

    for install, expected_visitors in ((shop, 3), (blog, 10)):
        assert {install.read_daily_visitors(step_id)[make_march_date(17)] for step_id in step_ids[install]} == {
            expected_visitors
        }
    assert 1 < blog.site.peak_concurrency <= 5
    assert count_advisory_locks(shop) == 0
    with psycopg.connect(pooler_url, autocommit=True, prepare_threshold=None) as connection:
        session_state = "select current_setting('search_path'), (select count(*) from pg_prepared_statements)"
        assert {connection.execute(session_state).fetchone() for _ in range(20)} == {('"$user", public', 0)}


def test_a_report_is_created_altered_and_reloaded(pooled_funnels):
    shop, _ = pooled_funnels
    shop.source_type = ReportSource
    for metrics in (["totalUsers"], ["totalUsers", "eventCount"]):
        shop.options["reports"] = [{"name": "daily", "dimensions": ["date"], "metrics": metrics}]
        assert shop.run_jobs()["daily"].rows_changed == 45
    assert shop.execute_sql("select sum(event_count) from report_daily") == [(45 * 13,)]


def test_the_publish_lock_outlasts_transactions_and_is_released(pooled_funnels):
    shop, _ = pooled_funnels
    with open_warehouse(shop.open_connection, shop.schema) as db:
        with acquire_publish_lock(db) as lock:
            db.execute_file("loads/read_history_start", default=make_march_date(1))
            with acquire_publish_lock(db, wait=False) as second_lock:
                assert second_lock is None
            lock.verify()
        assert count_advisory_locks(shop) == 0
