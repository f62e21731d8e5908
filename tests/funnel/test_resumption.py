"""A history that needs two chunks, interrupted after the first."""

from datetime import date

import pytest

from sandbox.events import make_events
from tests.support import generate_events, is_step_call, list_dates, make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.problems import RetryAfterError

HISTORY = DateRange(date(2024, 1, 1), make_march_date(17))
NEWEST_CHUNK = DateRange(date(2024, 4, 1), HISTORY.last)
OLDEST_CHUNK = DateRange(HISTORY.first, date(2024, 3, 31))


@pytest.fixture
def step(funnel):
    funnel.options["history_start"] = HISTORY.first
    funnel.set_events(generate_events(HISTORY.first, visitors=1, buyers=1))
    return funnel.add_step()


def is_oldest_chunk_call(call):
    return is_step_call(call) and call.reports[0].date_ranges[0].start_date == str(OLDEST_CHUNK.first)


def interrupt_between_chunks(funnel):
    """Run the only job until the quota error of its second chunk, and return the run and the job."""
    funnel.ga.inject_failure("hourly_quota", when=is_oldest_chunk_call)
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    with pytest.raises(RetryAfterError):
        funnel.run_job(run, job)
    funnel.ga.calls.clear()
    funnel.clock.advance(minutes=20)
    return run, job


def assert_complete_history(funnel, step):
    assert funnel.read_daily_visitors(step) == dict.fromkeys(HISTORY, 1)
    months = funnel.read_period_visitors(step, "month")
    assert (len(months), sum(months.values())) == (27, len(HISTORY))
    assert sum(funnel.read_period_visitors(step, "week").values()) == len(HISTORY)


def test_interrupted_history_keeps_its_newest_dates_and_the_next_try_fetches_only_the_rest(funnel, step):
    run, job = interrupt_between_chunks(funnel)
    assert funnel.read_daily_visitors(step) == dict.fromkeys(NEWEST_CHUNK, 1)

    result = funnel.run_job(run, job)

    assert len(funnel.list_step_calls()) == 1
    assert funnel.get_last_requested_range() == (OLDEST_CHUNK.first, OLDEST_CHUNK.last)
    assert (result.was_resumed, result.days, result.warnings) == (True, {DayStatus.LOADED: [HISTORY]}, [])
    assert_complete_history(funnel, step)


def test_interrupted_history_is_completed_by_the_next_run(funnel, step):
    interrupt_between_chunks(funnel)
    assert not funnel.run_jobs()["Bought"].was_resumed
    assert_complete_history(funnel, step)


def test_week_that_spans_two_chunks_is_counted_whole(funnel, step):
    funnel.options["week_start"] = "thursday"
    run, job = interrupt_between_chunks(funnel)
    for _ in range(2):
        weeks = funnel.read_period_visitors(step, "week", "(visitors, through, doubts)::text")
        assert weeks[date(2024, 3, 28)] == "(7,2024-04-03,{})"
        funnel.run_job(run, job)


def test_interrupted_redefinition_never_mixes_definitions_and_reports_superseded_days(funnel, step):
    funnel.run_jobs()
    first_new_date = date(2024, 1, 11)
    funnel.ga.add_property(456, make_events(generate_events(first_new_date, visitors=1, buyers=2)))
    funnel.execute_sql("update funnel_steps set property_id = 456")
    statement = "select date, visitors from funnel_daily"

    run, job = interrupt_between_chunks(funnel)
    assert dict(funnel.execute_sql(statement)) == dict.fromkeys(NEWEST_CHUNK, 2)

    [warning] = funnel.run_job(run, job).warnings
    assert "no data for 10 days under the new definition" in warning
    assert dict(funnel.execute_sql(statement)) == dict.fromkeys(list_dates(first_new_date, HISTORY.last), 2)
