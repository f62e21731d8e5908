import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, date, datetime, timedelta

import pytest

from sandbox.events import make_events
from sandbox.ga4.failures import ERROR_FACTORIES
from tests.support import NOW, PROPERTY_ID, Database, generate_events, is_step_call, list_dates, make_march_date
from webfunnel.ga4.quota import MAX_CONCURRENT_CALLS, QuotaLimiter
from webfunnel.problems import Problem, RetryableError, RetryAfterError
from webfunnel.warehouse.db import open_warehouse


def run_jobs_concurrently(funnel, run, jobs):
    def run_job(job):
        try:
            return funnel.run_job(run, job)
        except Problem as error:
            return error

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run_job, jobs))


@pytest.mark.parametrize(("options", "limit"), [({}, 5), ({"start_date": make_march_date(1)}, 3)])
def test_workers_share_the_concurrency_limit_which_is_lower_for_reloads(funnel, options, limit):
    for number in range(16):
        funnel.add_step(f"Step {number}")
    run = funnel.create_run_request(**options)
    jobs = funnel.plan_jobs(run)
    funnel.ga.latency_seconds = 0.4
    assert all(result.rows_changed for result in run_jobs_concurrently(funnel, run, jobs))
    assert funnel.site.peak_concurrency == limit


@pytest.fixture
def open_limiter(warehouse_url, clock):
    """Return a function that opens a limiter on a new session, in the first or second of two schemas."""
    databases = [Database(warehouse_url), Database(warehouse_url)]
    for database in databases:
        database.migrate()
    with ExitStack() as sessions:

        def open_limiter(schema_index):
            database = databases[schema_index]
            return QuotaLimiter(sessions.enter_context(open_warehouse(database.connect, database.schema)), clock, 0)

        yield open_limiter


def delay_slot_count(limiter, monkeypatch):
    """Make the session pause after it counts the slot holders, so that a race is certain to show."""
    fetch_one = limiter.db.fetch_one

    def fetch_one_and_pause(file_name, **values):
        row = fetch_one(file_name, **values)
        if file_name == "ga4/count_slot_holders" and not limiter.db.has_paused:
            limiter.db.has_paused = True
            time.sleep(0.5)
        return row

    monkeypatch.setattr(limiter.db, "has_paused", False, raising=False)
    monkeypatch.setattr(limiter.db, "fetch_one", fetch_one_and_pause)


def test_two_schemas_never_both_take_the_last_slot(open_limiter, monkeypatch):
    contenders = [open_limiter(0), open_limiter(1)]
    for limiter in contenders:
        delay_slot_count(limiter, monkeypatch)
    barrier, events = threading.Barrier(2), []

    def hold_slot(limiter):
        barrier.wait()
        with limiter.acquire_slot(PROPERTY_ID, low_priority=False):
            events.append("acquire")
            time.sleep(1)
            events.append("release")

    with ExitStack() as slots, ThreadPoolExecutor(2) as pool:
        for index in range(MAX_CONCURRENT_CALLS - 1):
            slots.enter_context(open_limiter(index % 2).acquire_slot(PROPERTY_ID, low_priority=False))
        list(pool.map(hold_slot, contenders))
    assert events == ["acquire", "release", "acquire", "release"]


def test_slot_locks_no_row_and_its_server_error_commits_with_its_release(open_limiter):
    first, second = open_limiter(0), open_limiter(0)
    second.db.limit_statement_time(2)
    with first.acquire_slot(PROPERTY_ID, low_priority=False):
        second.save_remaining(PROPERTY_ID, {"tokens_per_day": 1})
        first.save_server_error(PROPERTY_ID)
        assert not second.had_server_errors(PROPERTY_ID)
    assert second.had_server_errors(PROPERTY_ID)
    statement = "select count(*) from pg_locks where locktype = 'advisory' and pid = %s"
    assert second.db.connection.execute(statement, [first.db.connection.info.backend_pid]).fetchone() == (0,)


def test_slot_outlasts_the_idle_transaction_timeout(open_limiter):
    limiter = open_limiter(0)
    limiter.db.connection.execute("set idle_in_transaction_session_timeout = '1s'")
    with limiter.acquire_slot(PROPERTY_ID, low_priority=False):
        time.sleep(1.5)
        limiter.save_server_error(PROPERTY_ID)
    assert limiter.had_server_errors(PROPERTY_ID)


def test_request_inside_a_transaction_holds_a_slot_without_blocking_another_schema(open_limiter):
    first, second = open_limiter(0), open_limiter(1)
    second.db.connection.execute("set lock_timeout = '2s'")
    statement = "select count(*) from pg_locks where locktype = 'advisory' and pid = any(%s)"
    pids = [limiter.db.connection.info.backend_pid for limiter in (first, second)]
    with (
        first.db.transaction(),
        first.acquire_slot(PROPERTY_ID, low_priority=False),
        second.acquire_slot(PROPERTY_ID, low_priority=False),
    ):
        assert second.db.connection.execute(statement, [pids]).fetchone() == (2,)


def test_each_error_type_has_its_own_retry_delays(funnel):
    funnel.add_step()
    for failure, count in (("concurrency", 4), ("internal", 2), ("unauthenticated", 1)):
        funnel.ga.inject_failure(failure, times=count, when=is_step_call)
    assert funnel.run_jobs()["Bought"].rows_changed
    assert funnel.sleep_durations == pytest.approx([1, 2, 4, 8, 2, 8, 0], rel=0.25)


def test_concurrency_error_is_retried_within_seconds(funnel):
    step = funnel.add_step()
    funnel.ga.inject_failure("concurrency", times=3, when=is_step_call)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(17)] == 3
    assert len(funnel.sleep_durations) == 3
    assert max(funnel.sleep_durations) < 10


@pytest.mark.parametrize(
    ("failure", "retry_at"),
    [
        ("concurrency", NOW + timedelta(minutes=2)),
        ("hourly_quota", NOW + timedelta(minutes=20)),
        ("daily_quota", datetime(2026, 3, 18, 7, 1, tzinfo=UTC)),
    ],
)
def test_persistent_quota_error_sets_its_retry_time_and_writes_nothing(funnel, failure, retry_at):
    step = funnel.add_step()
    funnel.ga.inject_failure(failure, times=None, when=is_step_call)
    with pytest.raises(RetryAfterError) as error:
        funnel.run_jobs()
    assert abs(error.value.retry_at - retry_at) < timedelta(seconds=1)
    assert funnel.read_daily_visitors(step) == {}


@pytest.mark.parametrize(
    ("bucket", "remaining", "retry_at"),
    [
        ("tokens_per_project_per_hour", 3_000, NOW + timedelta(hours=1)),
        ("tokens_per_day", 40_000, datetime(2026, 3, 18, 7, 1, tzinfo=UTC)),
    ],
)
def test_backfill_leaves_the_reserve_to_the_daily_run(funnel, bucket, remaining, retry_at):
    funnel.add_step()
    funnel.site.quota.remaining[bucket] = remaining
    with pytest.raises(RetryAfterError, match="reserved for the daily run") as error:
        funnel.run_jobs(is_backfill=True, start_date=make_march_date(1), end_date=make_march_date(17))
    assert abs(error.value.retry_at - retry_at) < timedelta(seconds=1)
    assert funnel.list_step_calls() == []
    assert funnel.run_jobs()["Bought"].rows_changed
    funnel.clock.now = retry_at + timedelta(seconds=1)
    assert funnel.run_jobs(is_backfill=True, start_date=make_march_date(1), end_date=make_march_date(17))["Bought"].days


def test_exhausted_quota_of_one_property_does_not_delay_another(funnel):
    other = funnel.ga.add_property(456, make_events(generate_events()))
    other.quota.remaining["tokens_per_hour"] = 0
    ready, waiting = funnel.add_step("Ready"), funnel.add_step("Waiting", property_id=456)
    run = funnel.create_run_request()
    jobs = funnel.plan_jobs(run)
    funnel.run_job(run, jobs[0])
    with pytest.raises(RetryAfterError, match="hourly"):
        funnel.run_job(run, jobs[1])
    funnel.clock.advance(hours=1)
    funnel.run_job(run, jobs[1])
    assert funnel.read_daily_visitors(waiting) == funnel.read_daily_visitors(ready) != {}


@pytest.mark.parametrize("failure", ["internal", "unavailable"])
def test_server_error_is_retried(funnel, failure):
    step = funnel.add_step()
    funnel.ga.inject_failure(failure, times=2, when=is_step_call)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(17)] == 3


def test_outage_causes_at_most_five_server_errors_an_hour(funnel):
    for number in range(16):
        funnel.add_step(f"Step {number}")
    run = funnel.create_run_request()
    jobs = funnel.plan_jobs(run)
    funnel.ga.latency_seconds = 0.1
    funnel.ga.inject_failure("internal", times=None)
    assert all(isinstance(result, Problem) for result in run_jobs_concurrently(funnel, run, jobs))
    assert [call.status for call in funnel.list_step_calls()] == ["INTERNAL"] * 5
    funnel.ga.clear_failures()
    funnel.clock.advance(hours=1)
    assert funnel.run_job(run, jobs[0]).rows_changed


@pytest.mark.parametrize(
    ("failure", "message", "call_count"),
    [
        ("no_access", "add the account's email address as a Viewer", 1),
        ("api_disabled", "gcloud services enable analyticsdata.googleapis.com", 1),
        ("unauthenticated", "did not accept the credentials", 2),
        ("truncated_response", "so nothing was written", 1),
    ],
)
def test_persistent_error_fails_with_its_hint(funnel, failure, message, call_count):
    step = funnel.add_step()
    funnel.ga.inject_failure(failure, times=None, when=is_step_call)
    with pytest.raises(Problem, match=message):
        funnel.run_jobs()
    assert len(funnel.list_step_calls()) == call_count
    assert funnel.read_daily_visitors(step) == {}


@pytest.mark.parametrize(
    ("failure", "hint"),
    [
        ("quota_project_denied", "Service Usage Consumer"),
        ("service_perimeter", "VPC Service Controls"),
        ("unknown_denial", "organization's policies"),
    ],
)
def test_other_permission_errors_are_not_blamed_on_the_viewer_role(funnel, failure, hint):
    funnel.ga.inject_failure(failure)
    with funnel.open_source() as source, pytest.raises(Problem, match=hint) as error:
        source.client.fetch_fields(PROPERTY_ID)
    assert type(error.value) is Problem
    assert "Viewer" not in str(error.value)


@pytest.mark.parametrize("failure", ERROR_FACTORIES)
def test_every_error_quotes_the_message_and_reason(funnel, failure):
    funnel.ga.inject_failure(failure, times=None)
    with funnel.open_source() as source, pytest.raises(Problem) as error:
        source.client.fetch_fields(PROPERTY_ID)
    api_error = ERROR_FACTORIES[failure]()
    assert api_error.message.rstrip(".") in error.value.cause
    assert api_error.reason is None or api_error.reason in error.value.cause


def test_expired_token_is_replaced_once(funnel):
    step = funnel.add_step()
    funnel.ga.inject_failure("unauthenticated", when=is_step_call)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(17)] == 3


def test_invalid_request_is_not_retried(funnel):
    with (
        funnel.open_source() as source,
        pytest.raises(Problem, match="GA4 rejected the request") as error,
    ):
        source.client.run_reports(123, [{"metrics": [{"name": "totalUsers"}]}])
    assert type(error.value) is Problem
    assert len(funnel.ga.calls) == 1


def test_network_error_is_not_counted_as_a_server_error(funnel, monkeypatch):
    funnel.add_step()
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("GA4_EMULATOR_HOST", f"127.0.0.1:{unused_socket.getsockname()[1]}")
        with pytest.raises(RetryableError, match="GA4 cannot be reached"):
            funnel.run_jobs()
    assert funnel.execute_sql("select server_errors from ga4_properties") == [([],)]


def test_postgres_restart_during_a_fetch_loses_nothing(funnel, warehouse_server):
    step = funnel.add_step()
    funnel.run_jobs()
    before = funnel.read_all_visitor_rows()
    funnel.set_events(generate_events(buyers=4))

    def restart(call):
        if is_step_call(call):
            warehouse_server.stop()
            warehouse_server.start()

    funnel.ga.before_response = restart
    with pytest.raises(RetryableError, match="warehouse cannot be reached"):
        funnel.run_jobs()
    assert funnel.read_all_visitor_rows() == before
    funnel.ga.before_response = None
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(17)] == 4


def test_session_terminated_during_a_write_leaves_neither_rows_nor_load_state(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    before = funnel.read_all_visitor_rows(), funnel.execute_sql("select * from load_ledger order by date")
    funnel.execute_sql("""
        create function terminate_session() returns trigger language plpgsql as
        $$ begin perform pg_terminate_backend(pg_backend_pid()); return new; end $$;
        create trigger terminate_session before insert on load_ledger for each row execute function terminate_session()
    """)
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view'")
    with suppress(RetryableError):
        funnel.run_jobs()
    assert (funnel.read_all_visitor_rows(), funnel.execute_sql("select * from load_ledger order by date")) == before
    funnel.execute_sql("drop trigger terminate_session on load_ledger")
    funnel.run_jobs()
    assert set(funnel.read_daily_visitors(step).values()) == {10}


def is_long_step_call(call):
    return is_step_call(call) and any(
        (date.fromisoformat(date_range.end_date) - date.fromisoformat(date_range.start_date)).days > 93
        for report in call.reports
        for date_range in report.date_ranges
    )


def test_history_too_large_for_one_call_is_split_after_one_error(funnel):
    funnel.set_events(generate_events(date(2025, 3, 1), visitors=1))
    funnel.options["history_start"] = date(2025, 3, 1)
    steps = [funnel.add_step(f"Step {number}") for number in range(7)]
    funnel.ga.inject_failure("unavailable", times=None, when=is_long_step_call)
    funnel.run_jobs()
    for step in steps:
        assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(date(2025, 3, 1), make_march_date(17)), 3)
        assert funnel.read_period_visitors(step, "month")[date(2025, 7, 1)] == 93
    assert [call.status for call in funnel.ga.calls if call.status != "OK"] == ["UNAVAILABLE"]
