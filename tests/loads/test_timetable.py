"""The timetables, called as Airflow calls them."""

from datetime import UTC, date, datetime, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable
from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import get_midnight, make_march_date
from webfunnel.dates import DAY, EARLIEST_DATE
from webfunnel.orchestration.params import read_run_request
from webfunnel.orchestration.timetable import CronTimetable, DeltaTimetable, build_backfill_run, get_selected_dates

DAILY = CronTimetable("0 6 * * *", timezone="Europe/Oslo")
ZONE_NAMES = ["UTC", "Etc/GMT+12", "America/Los_Angeles", "Europe/Oslo", "Asia/Kolkata", "Pacific/Kiritimati"]
zones = st.sampled_from(ZONE_NAMES).map(ZoneInfo)
dates = st.dates(date(2020, 1, 1), date(2026, 1, 1))
durations = st.integers(0, 400).map(timedelta)


def list_runs(timetable, from_time, to_time):
    dag = SimpleNamespace(timetable=timetable, dag_id="dag")
    return list(SerializedDAG.iter_dagrun_infos_between(dag, from_time, to_time))


def list_backfill_runs(timetable, from_time, to_time):
    now = datetime.now(UTC)
    return [run for run in list_runs(timetable, from_time, to_time) if run.data_interval.end < now]


def read_backfill_run(run, **params):
    start, end = run.data_interval
    dag_run = SimpleNamespace(
        run_id="run",
        run_type="backfill",
        logical_date=start,
        start_date=run.run_after,
        data_interval_start=start,
        data_interval_end=end,
    )
    return read_run_request({"dag_run": dag_run, "params": params})


@given(dates, durations, zones, st.booleans())
def test_dates_selected_in_utc_or_the_schedules_zone_are_exact(first, duration, schedule_zone, is_utc):
    browser_zone = UTC if is_utc else schedule_zone
    from_time, to_time = get_midnight(first, browser_zone), get_midnight(first + duration, browser_zone)
    assert get_selected_dates(from_time, to_time, schedule_zone) == (first, first + duration)


@given(dates, durations, zones, st.sampled_from([time(), time(9, 7), time(17, 7), time(23, 59)]))
@example(make_march_date(1), 40 * DAY, ZoneInfo("Europe/London"), time())  # only the first bound is midnight in UTC
def test_dates_selected_in_any_zone_are_included(first, duration, browser_zone, time_of_day):
    last = first + duration
    bounds = (datetime.combine(day, time_of_day, browser_zone) for day in (first, last))
    actual_first, actual_last = get_selected_dates(*bounds, UTC)
    assert first - 2 * DAY <= actual_first <= first
    assert last <= actual_last <= last + 2 * DAY


@given(dates, durations, st.integers(-2, 2), st.times())
def test_the_interval_has_ended_and_includes_every_complete_date(first, duration, day_offset, time_of_day):
    now = datetime.combine(first + day_offset * DAY, time_of_day, UTC)
    start, end = build_backfill_run(first, first + duration, now).data_interval
    assert start <= end < now - timedelta(seconds=30)
    assert start.date() <= first
    assert end.date() >= min(first + duration, now.date() - DAY)
    assert start.microsecond  # ticks have none


@pytest.mark.parametrize("timetable", [DAILY, DeltaTimetable(timedelta(minutes=15))])
def test_each_backfill_is_one_new_run(timetable):
    [first], [second] = (
        list_backfill_runs(timetable, get_midnight(make_march_date(1)), get_midnight(make_march_date(9))) for _ in "12"
    )
    assert first.logical_date != second.logical_date
    assert first.run_after != second.run_after
    run = read_backfill_run(first, start_date="2020-01-01", replace_imported=True)
    assert (run.start_date, run.end_date, run.replace_imported) == (make_march_date(1), make_march_date(9), False)


def test_a_backfill_starts_no_earlier_than_ga_has_data():
    [run] = list_backfill_runs(DAILY, get_midnight(date(2015, 1, 1)), get_midnight(date(2015, 9, 1)))
    assert read_backfill_run(run).start_date == EARLIEST_DATE


def test_a_range_lists_the_logical_dates_of_the_scheduled_runs_across_a_clock_change():
    bounds = (datetime(2026, 3, 20, 5, tzinfo=UTC), datetime(2026, 4, 5, 4, tzinfo=UTC))
    expected = [
        run.logical_date for run in list_runs(CronTriggerTimetable("0 6 * * *", timezone="Europe/Oslo"), *bounds)
    ]
    assert len(expected) == 17
    assert [run.logical_date for run in list_runs(DAILY, *bounds)[1:]] == expected


def test_scheduling_matches_airflows_timetable_and_a_backfill_suppresses_no_run():
    def get_next_run(timetable, previous):
        restriction = TimeRestriction(pendulum.datetime(2015, 8, 14), None, catchup=False)
        return timetable.next_dagrun_info(last_automated_data_interval=previous, restriction=restriction)

    builtin = CronTriggerTimetable("0 6 * * *", timezone="Europe/Oslo")
    due_run, now = get_next_run(builtin, None), pendulum.now(UTC)
    assert get_next_run(DAILY, None) == due_run
    assert get_next_run(DAILY, due_run.data_interval) == get_next_run(builtin, due_run.data_interval)
    assert get_next_run(DAILY, DataInterval(now - 7 * DAY, now)) == due_run
