"""Which dates are pending, and how they are split into chunks."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from webfunnel.dates import (
    DAY,
    DateRange,
    get_day_range,
    get_end_of_day,
    get_last_complete_date,
    get_month_range,
    get_week_range,
    group_consecutive_dates,
)
from webfunnel.loads.context import RunRequest
from webfunnel.loads.date_loads import DayClassification
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.state import LoadKey, LoadStateEntry
from webfunnel.loads.targets import LoadTarget, LookbackPolicy, find_pending_dates, split_into_chunks

HISTORY_START = date(2026, 1, 1)
LOOKBACK = 7 * DAY
NOW = datetime(2026, 3, 18, 6, tzinfo=UTC)
time_zones = st.sampled_from(["UTC", "America/Los_Angeles", "Pacific/Auckland", "Asia/Kolkata"]).map(ZoneInfo)


def build_target(definition_hash):
    policy = LookbackPolicy(HISTORY_START, lambda today: today - LOOKBACK)
    return LoadTarget("test", LoadKey("test", "1"), definition_hash, policy)


def find_pending_ranges(state=None, definition_hash="a", **dates):
    run = RunRequest(NOW, NOW, **dates)
    return group_consecutive_dates(
        find_pending_dates(build_target(definition_hash), state or {}, run, ZoneInfo("UTC"), NOW)
    )


@given(time_zones, st.lists(st.tuples(st.integers(1, 24 * 30), st.sampled_from("aaab")), min_size=1, max_size=12))
def test_after_any_downtime_and_edits_one_run_makes_every_day_current(time_zone, runs):
    now, state = datetime(2026, 2, 1, tzinfo=UTC), {}
    for hours_later, definition_hash in runs:
        now += timedelta(hours=hours_later)
        pending_dates = find_pending_dates(build_target(definition_hash), state, RunRequest(now, now), time_zone, now)
        final_dates = {
            day
            for day, entry in state.items()
            if entry.definition_hash == definition_hash
            and entry.fetched_at >= get_end_of_day(day + LOOKBACK, time_zone)
        }
        assert pending_dates == set(DateRange(HISTORY_START, get_last_complete_date(now, time_zone))) - final_dates
        state |= dict.fromkeys(pending_dates, LoadStateEntry(definition_hash, now, DayStatus.LOADED))


def test_one_date_alone_means_through_yesterday_or_the_lookback_up_to_it():
    assert find_pending_ranges(start_date=date(2026, 3, 2)) == [DateRange(date(2026, 3, 2), date(2026, 3, 17))]
    assert find_pending_ranges(end_date=date(2026, 3, 10)) == [DateRange(date(2026, 3, 4), date(2026, 3, 10))]
    assert find_pending_ranges(start_date=date(2026, 3, 16), end_date=date(2027, 1, 1)) == [
        DateRange(date(2026, 3, 16), date(2026, 3, 17))
    ]


def test_a_reload_includes_history_only_if_the_rows_have_another_definition():
    history, day = DateRange(HISTORY_START, date(2026, 3, 17)), date(2026, 2, 2)
    state = dict.fromkeys(history, LoadStateEntry("rows.values", NOW, DayStatus.LOADED))
    assert find_pending_ranges(state, "rows.more_values", start_date=day, end_date=day) == [DateRange(day, day)]
    assert find_pending_ranges(state, "other_rows.values", start_date=day, end_date=day) == [history]
    assert find_pending_ranges(state, "rows.more_values") == [history]


@given(
    st.sets(st.dates(date(2024, 1, 1), date(2026, 1, 1)), max_size=200),
    st.sampled_from([get_day_range, get_month_range, lambda day: get_week_range(day, 0)]),
    st.integers(0, 400),
)
def test_chunks_hold_every_date_once_newest_first_and_never_divide_a_period(dates, get_period, max_days):
    chunks = split_into_chunks(dates, get_period, max_days)
    assert all(sum(day in chunk for chunk in chunks) == 1 for day in dates)
    assert all(get_period(older.last) < get_period(newer.first) for newer, older in pairwise(chunks))
    for chunk in chunks:
        assert {chunk.first, chunk.last} <= dates
        assert len(chunk) <= max_days or get_period(chunk.first) == get_period(chunk.last)


@pytest.mark.parametrize(
    ("lost_index", "last_flags", "is_written"),
    [(1, ["provisional"], True), (1, [], False), (6, ["provisional"], False)],
)
def test_lost_date_blocks_a_period_only_if_that_is_final_or_would_end_earlier(lost_index, last_flags, is_written):
    week = get_week_range(HISTORY_START, 0)
    lost_date = week.first + lost_index * DAY
    state = dict.fromkeys(week, LoadStateEntry("a", NOW, DayStatus.LOADED, ["provisional"]))
    state[week.last] = LoadStateEntry("a", NOW, DayStatus.LOADED, last_flags)
    statuses = dict.fromkeys(week, DayStatus.LOADED) | {lost_date: DayStatus.RETAINED}
    counted_dates = DayClassification(statuses, state, state).list_counted_dates(week, ())
    assert counted_dates == [day for day in week if is_written and day != lost_date]


def test_a_scheduled_run_loads_nothing_before_history_start():
    now = datetime.combine(HISTORY_START, NOW.timetz())
    assert find_pending_dates(build_target("a"), {}, RunRequest(now, now), ZoneInfo("UTC"), now) == set()
