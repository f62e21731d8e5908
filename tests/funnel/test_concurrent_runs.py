"""Runs that overlap each other, or an edit."""

from datetime import UTC, date, datetime

import pytest

from tests.support import generate_events, is_step_call, list_dates, make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.problems import Problem


def run_during_next_step_call(funnel, action):
    def run_once(call):
        if is_step_call(call):
            funnel.ga.before_response = None
            action()

    funnel.ga.before_response = run_once


def test_slow_fetch_never_overwrites_a_later_one(funnel):
    step = funnel.add_step()

    def run_newer_load():
        funnel.set_events(generate_events(buyers=4))
        funnel.run_jobs(start_date=make_march_date(10), end_date=make_march_date(11))

    run_during_next_step_call(funnel, run_newer_load)
    assert funnel.run_jobs()["Bought"].days[DayStatus.STALE_FETCH] == [
        DateRange(make_march_date(10), make_march_date(11))
    ]
    assert [funnel.read_daily_visitors(step)[make_march_date(day)] for day in (9, 10, 11, 12)] == [3, 4, 4, 3]
    assert funnel.read_period_visitors(step, "month") == {date(2026, 2, 1): 3 * 28, make_march_date(1): 4 * 17}


@pytest.mark.parametrize("edit", ["ga_filter = 'eventName==page_view'", "ga_filter = 'oops'", "property_id = 456"])
def test_fetch_is_discarded_if_its_step_is_edited_meanwhile(funnel, edit):
    step = funnel.add_step()
    run_during_next_step_call(funnel, lambda: funnel.execute_sql(f"update funnel_steps set {edit}"))
    assert funnel.run_jobs()["Bought"].warnings == [DEFINITION_CHANGED_WARNING]
    assert funnel.read_daily_visitors(step) == {}
    assert funnel.execute_sql("select count(*) from load_ledger") == [(0,)]


def test_edit_between_planning_and_the_task_reloads_the_whole_series(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view'")
    assert funnel.run_job(run, job).warnings == []
    assert list(funnel.read_daily_visitors(step).values()) == [10] * 45


def test_task_cleared_weeks_after_planning_does_not_truncate_the_month(funnel):
    step = funnel.add_step()
    old_run = funnel.create_run_request()
    [old_job] = funnel.plan_jobs(old_run)
    funnel.clock.advance(weeks=3)
    funnel.run_jobs()
    funnel.run_job(old_run, old_job)
    assert (
        funnel.read_period_visitors(step, "month", "(visitors, through)::text")[make_march_date(1)] == "(93,2026-03-31)"
    )


def test_backfill_is_one_job_per_step_and_a_second_one_fetches_again(funnel):
    funnel.clock.now = datetime(2026, 6, 1, tzinfo=UTC)
    steps = [funnel.add_step(name) for name in "AB"]
    first, last = date(2026, 1, 31), date(2026, 4, 30)
    for buyers in (3, 4):
        funnel.set_events(generate_events(date(2026, 1, 1), date(2026, 5, 31), buyers=buyers))
        assert list(funnel.run_jobs(is_backfill=True, start_date=first, end_date=last)) == ["A", "B"]
        for step in steps:
            assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(first, last), buyers)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_date": make_march_date(5), "end_date": make_march_date(4)}, "is after end_date"),
        ({"start_date": date(2015, 8, 13)}, "from 2015-08-14 on"),
        ({"start_date": make_march_date(18)}, "pick 2026-03-17 or an earlier day"),
        ({"replace_imported": True}, "with both start_date and end_date"),
    ],
)
def test_invalid_range_is_rejected(funnel, options, message):
    funnel.add_step()
    with pytest.raises(Problem, match=message):
        funnel.run_jobs(**options)
    assert funnel.list_step_calls() == []


def test_job_delayed_past_midnight_stores_the_last_date_that_its_month_counts(funnel):
    step = funnel.add_step()
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    funnel.clock.advance(days=1)
    funnel.run_job(run, job)
    assert (
        funnel.read_period_visitors(step, "month", "(visitors, through)::text")[make_march_date(1)] == "(54,2026-03-18)"
    )
