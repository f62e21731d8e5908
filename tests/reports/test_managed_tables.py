"""The key and the locks of a report's table."""

import random
import string
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.problems import RetryableError

EVENTS = {"dimensions": ["date", "eventName"], "metrics": ["totalUsers"]}
TITLES = {"dimensions": ["date", "pageTitle"], "metrics": ["eventCount"]}
# Random, so that Postgres cannot compress it below the limit of a btree entry.
LONG_TEXT = "\\x\\é" + "".join(random.Random(1).choices(string.ascii_letters, k=9_000))


def set_titles(funnel, titles):
    funnel.set_events([Event(make_march_date(17), "a", params={"page_title": title}) for title in titles])


@pytest.mark.parametrize("has_primary_key", [False, True])
def test_long_values_load_and_stay_unique(funnel, reports, has_primary_key):
    reports.define(**TITLES)
    if has_primary_key:  # as earlier releases created the table
        reports.run_jobs()
        funnel.execute_sql(
            "truncate report_test; drop index report_test__idx; "
            "alter table report_test add constraint report_test__key primary key (property_id, date, page_title)"
        )
    titles = ["short", LONG_TEXT + "a", LONG_TEXT + "b"]
    set_titles(funnel, titles)
    assert (reports.run_single_job().rows_changed, reports.run_single_job().rows_changed) == (3, 0)
    assert {title for (title,) in reports.read_rows("page_title")} == set(titles)
    for title in titles:
        with pytest.raises(psycopg.errors.UniqueViolation):
            funnel.execute_sql("insert into report_test select * from report_test where page_title = %s", title)


def test_long_value_loads_into_other_rows(funnel, reports):
    statement = "insert into ga4_other_rows values ('test', 1, '', '2026-03-01', jsonb_build_array(%s::text), '{}')"
    funnel.execute_sql(statement, LONG_TEXT + "a")
    funnel.execute_sql(statement, LONG_TEXT + "b")
    with pytest.raises(psycopg.errors.UniqueViolation):
        funnel.execute_sql(statement, LONG_TEXT + "a")


@pytest.mark.parametrize("period", [{}, {"type": "text", "format": "%Y-%m-%d"}])
def test_rows_of_a_date_are_counted_from_the_index(funnel, reports, period):
    reports.define(**EVENTS | {"dimensions": ["eventName", {"name": "date"} | period]})
    reports.run_jobs()
    with funnel.connect(options=f"-c search_path={funnel.schema} -c enable_seqscan=off -c enable_bitmapscan=off") as db:
        statement = "explain select count(*) from report_test where property_id = 123 and date = any('{2026-03-01}')"
        plan = "\n".join(line for (line,) in db.execute(statement))
    assert ("Index Only Scan" in plan, "Filter" in plan) == (True, False)


@pytest.fixture
def idle_transaction(funnel, reports):
    """An open transaction has read the table, and the report has gained a metric."""
    reports.define(**EVENTS)
    reports.run_jobs()
    reports.define(**EVENTS | {"metrics": ["totalUsers", "sessions"]})
    with funnel.connect(options=f"-c search_path={funnel.schema}", application_name="dashboard") as connection:
        connection.execute("select from report_test")
        yield connection


def test_blocked_change_lets_readers_through_and_is_retried(funnel, reports, idle_transaction):
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(reports.run_jobs)
        try:
            statement = "select pid from pg_locks where relation = 'report_test'::regclass and not granted"
            while not (future.done() or funnel.execute_sql(statement)):
                time.sleep(0.05)
            funnel.execute_sql("set lock_timeout = '3s'; select from report_test")
            assert not future.done()
        finally:
            idle_transaction.rollback()
        future.result()
    assert len(reports.read_rows("date", "sessions is not null")) == 90


def test_change_that_stays_blocked_names_the_session(reports, idle_transaction, monkeypatch):
    monkeypatch.setattr("webfunnel.warehouse.managed_tables.LOCK_TIMEOUT_MS", 10)
    monkeypatch.setattr("webfunnel.warehouse.managed_tables.LOCK_RETRY_DELAY_SECONDS", 0)
    session = rf"pid {idle_transaction.info.backend_pid} \(\w+, dashboard, idle in transaction\)"
    with pytest.raises(RetryableError, match=session):
        reports.run_jobs()
    assert "sessions" not in reports.read_column_types()
