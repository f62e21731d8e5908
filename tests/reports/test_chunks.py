"""Long loads: they commit in chunks, survive exhausted quota, and never mix two row definitions."""

from datetime import date

import pytest

from tests.reports.conftest import is_page_call
from tests.support import generate_events, list_dates, make_march_date
from webfunnel.dates import DAY, DateRange
from webfunnel.problems import Problem, RetryAfterError

FIRST_DATE = date(2025, 9, 1)
LAST_DATE = make_march_date(17)
FIRST_CHUNK_START = date(2025, 12, 15)
HISTORY = list_dates(FIRST_DATE, LAST_DATE)
EVENTS = {"dimensions": ["date", "eventName"], "metrics": ["totalUsers"], "history_start": FIRST_DATE}
PURCHASES = EVENTS | {"filter": "eventName==purchase"}
MAX_QUOTA_PERIODS = 20


@pytest.fixture(autouse=True)
def long_history(funnel):
    funnel.set_events(generate_events(FIRST_DATE, visitors=2, buyers=1))


def set_request_cost(monkeypatch, tokens):
    """An hour's quota is 14,000 tokens, of which low-priority requests may use 10,500."""
    monkeypatch.setattr("sandbox.ga4.report.compute_token_cost", lambda day_count, field_count: tokens)


def read_stored_dates(reports, where="true"):
    return sorted({day for (day,) in reports.read_rows("date", where)})


def list_fetched_ranges(reports):
    return [DateRange(*map(date.fromisoformat, bounds)) for bounds in reports.list_requested_ranges()]


def run_until_second_chunk(funnel, reports):
    """Run the report's job, and fail its first request for dates before the newest chunk."""
    funnel.ga.inject_failure(
        "hourly_quota",
        when=lambda call: is_page_call(call) and call.reports[0].date_ranges[0].end_date < str(FIRST_CHUNK_START),
    )
    with pytest.raises(RetryAfterError):
        reports.run_jobs()


def list_archive_tables(funnel):
    statement = "select tablename from pg_tables where schemaname = %s and tablename ~ '^report_test__v' order by 1"
    return [name for (name,) in funnel.execute_sql(statement, funnel.schema)]


def test_history_is_loaded_in_chunks_newest_first(reports):
    reports.define(**EVENTS)
    assert reports.run_single_job().summary == "report_test: 396 rows fetched, 396 changed"
    assert reports.list_requested_ranges() == [
        ("2025-12-15", "2026-03-17"),
        ("2025-09-13", "2025-12-14"),
        ("2025-09-01", "2025-09-12"),
    ]


def test_load_larger_than_hourly_quota_completes_while_new_dates_arrive(funnel, reports, monkeypatch):
    set_request_cost(monkeypatch, 700)
    reports.define(**EVENTS, page_size=8, lookback_days=3)  # one chunk of 93 days would cost 16,800 tokens
    first_stored_dates = []
    for _ in range(MAX_QUOTA_PERIODS):
        try:
            reports.run_jobs()
            break
        except RetryAfterError:
            stored_dates = read_stored_dates(reports)
            assert stored_dates == list_dates(stored_dates[0], funnel.clock().date() - DAY)
            first_stored_dates.append(stored_dates[0])
            funnel.clock.advance(days=1)
    assert len(first_stored_dates) >= 3
    assert first_stored_dates == sorted(set(first_stored_dates), reverse=True)
    expected_dates = list_dates(FIRST_DATE, funnel.clock().date() - DAY)
    assert reports.read_rows("date, total_users") == [(day, users) for day in expected_dates for users in (1, 2)]


@pytest.mark.parametrize("is_sampled", [False, True], ids=["many pages", "sampled"])
def test_rescheduled_reload_does_not_refetch_committed_chunks(funnel, reports, monkeypatch, is_sampled):
    reports.define(**EVENTS)
    reports.run_jobs()
    funnel.set_events(generate_events(FIRST_DATE, visitors=2, buyers=5))
    if is_sampled:
        funnel.site.sample_above_events = 7 * 6
    else:
        reports.define(**EVENTS, page_size=8)
    set_request_cost(monkeypatch, 700)
    run = reports.create_run_request(start_date=FIRST_DATE, end_date=LAST_DATE)
    [job] = reports.plan_jobs(run)
    committed_dates, reschedule_count, result = [], 0, None
    while result is None:
        funnel.ga.calls.clear()
        try:
            result = reports.run_job(run, job)
        except RetryAfterError as error:
            funnel.clock.now = error.retry_at
            reschedule_count += 1
        assert not any(day in dates for dates in list_fetched_ranges(reports) for day in committed_dates)
        reloaded_dates = read_stored_dates(reports, "total_users = 5")
        assert len(reloaded_dates) > len(committed_dates)
        assert reloaded_dates == list_dates(reloaded_dates[0], LAST_DATE)
        committed_dates = reloaded_dates
    assert reschedule_count >= 2
    assert committed_dates == HISTORY
    assert result.was_resumed
    assert "sampled" not in result.quality_flags


def test_chunk_over_the_row_limit_is_split_after_its_first_page(reports, monkeypatch):
    monkeypatch.setattr("webfunnel.reports.fetch.MAX_CHUNK_ROWS", 100)
    reports.define(**EVENTS, page_size=100)
    assert reports.run_single_job().rows_fetched == 2 * len(HISTORY)
    rejected_range, *chunks = list_fetched_ranges(reports)
    assert rejected_range == DateRange(FIRST_CHUNK_START, LAST_DATE)
    assert max(map(len, chunks)) <= 50
    assert read_stored_dates(reports) == HISTORY


def test_single_period_over_the_row_limit_is_loaded_whole(reports, monkeypatch):
    monkeypatch.setattr("webfunnel.reports.fetch.MAX_CHUNK_ROWS", 1)
    reports.define(**EVENTS | {"dimensions": ["yearMonth", "eventName"], "history_start": date(2026, 2, 1)})
    reports.run_jobs()
    assert reports.read_rows("year_month, total_users", "event_name = 'purchase'") == [
        (date(2026, 2, 1), 28),
        (make_march_date(1), 17),
    ]


def test_one_day_reload_after_a_new_metric_fetches_one_day_and_the_daily_run_fills_the_history(funnel, reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    reports.define(**EVENTS | {"metrics": ["totalUsers", "eventCount"]})
    funnel.ga.calls.clear()
    reports.run_jobs(start_date=make_march_date(2), end_date=make_march_date(2))
    assert reports.list_requested_ranges() == [("2026-03-02", "2026-03-02")]
    assert read_stored_dates(reports, "event_count is not null") == [make_march_date(2)]
    assert read_stored_dates(reports) == HISTORY
    reports.run_jobs()
    assert read_stored_dates(reports, "event_count is not null") == HISTORY
    assert list_archive_tables(funnel) == []


def test_interrupted_filter_change_archives_the_old_rows_once_and_mixes_no_filters(funnel, reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    columns = "date, event_name, total_users, loaded_at"
    older_rows = reports.read_rows(columns, f"date < '{FIRST_CHUNK_START}'")
    retained_from = date(2025, 10, 1)
    funnel.set_events(generate_events(retained_from, visitors=2, buyers=1))

    reports.define(**PURCHASES)
    run_until_second_chunk(funnel, reports)
    assert reports.read_rows("date, event_name") == [(day, "purchase") for day in HISTORY if day >= FIRST_CHUNK_START]
    assert reports.read_rows(columns, table="report_test__v1") == older_rows

    assert reports.run_single_job().warnings == []
    assert reports.read_rows("date, event_name") == [(day, "purchase") for day in HISTORY if day >= retained_from]
    assert reports.read_rows(columns, table="report_test__v1") == older_rows
    assert list_archive_tables(funnel) == ["report_test__v1"]
    assert reports.read_rows("outcome", "date = '2025-09-20'", "ga4_report_days") == [("unavailable",)]


def test_reverting_an_interrupted_filter_change_reloads_the_archived_dates(funnel, reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    original_rows = reports.read_rows("date, event_name, total_users")
    reports.define(**PURCHASES)
    run_until_second_chunk(funnel, reports)
    reports.define(**EVENTS)
    reports.run_jobs()
    assert reports.read_rows("date, event_name, total_users") == original_rows


def test_format_that_gives_two_chunks_the_same_key_overwrites_no_rows(reports):
    date_column = {"name": "date", "type": "text", "format": "%d"}
    reports.define(dimensions=[date_column], metrics=["totalUsers"])
    reports.run_jobs(start_date=make_march_date(5), end_date=make_march_date(5))
    stored_rows = reports.read_rows("date, loaded_at")
    with pytest.raises(Problem, match="'20260205' and '20260305' for date would be equal"):
        reports.run_jobs(start_date=date(2026, 2, 5), end_date=date(2026, 2, 5))
    assert reports.read_rows("date, loaded_at") == stored_rows
