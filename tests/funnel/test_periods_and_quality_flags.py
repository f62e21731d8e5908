from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox.events import Event
from tests.support import generate_events, list_dates, make_march_date
from webfunnel.dates import DateRange, get_week_range
from webfunnel.funnel.periods import build_period_requests
from webfunnel.problems import Problem

WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def test_weeks_and_months_are_distinct_users_fetched_in_the_same_call(funnel):
    step = funnel.add_step("Visited", "")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(9)] == 13
    assert funnel.read_period_visitors(step, "week")[make_march_date(9)] == 10 + 3 * 7
    assert funnel.read_period_visitors(step, "month") == {
        date(2026, 2, 1): 10 + 3 * 28,
        make_march_date(1): 10 + 3 * 17,
    }
    assert (
        funnel.read_period_visitors(step, "month", "(through, provisional)::text")[make_march_date(1)]
        == "(2026-03-17,t)"
    )
    [call] = funnel.list_step_calls()
    assert [[dimension.name for dimension in report.dimensions] for report in call.reports] == [
        ["date"],
        ["isoYearIsoWeek"],
        ["yearMonth"],
    ]


@pytest.mark.parametrize("year", [2021, 2023, 2026])
@pytest.mark.parametrize("week_start", ["monday", "saturday", "sunday"])
def test_weeks_are_whole_across_new_year(funnel, week_start, year):
    funnel.set_events(generate_events(date(year - 1, 12, 1), date(year, 1, 31), buyers=1))
    funnel.clock.now = datetime(year, 2, 1, tzinfo=UTC)
    funnel.options |= {"week_start": week_start}
    step = funnel.add_step("Visited", "")
    date_range = DateRange(date(year - 1, 12, 20), date(year, 1, 15))
    funnel.run_jobs(start_date=date_range.first, end_date=date_range.last)
    starts = {get_week_range(day, WEEKDAYS.index(week_start)).first for day in date_range}
    assert funnel.read_period_visitors(step, "week") == dict.fromkeys(starts, 10 + 7)


def test_changed_week_start_leaves_no_overlapping_weeks_in_the_views(funnel):
    funnel.add_step()
    funnel.run_jobs()
    funnel.options["week_start"] = "sunday"
    funnel.run_jobs()
    assert funnel.execute_sql("select distinct to_char(period_start, 'Dy') from funnel_weekly") == [("Sun",)]


def test_range_within_a_month_counts_the_whole_month(funnel):
    funnel.clock.now = datetime(2026, 4, 20, tzinfo=UTC)
    step = funnel.add_step()
    funnel.run_jobs(start_date=make_march_date(12), end_date=make_march_date(13))
    assert funnel.read_daily_visitors(step) == {make_march_date(12): 3, make_march_date(13): 3}
    assert funnel.read_period_visitors(step, "month", "(visitors, through, provisional)::text") == {
        make_march_date(1): "(93,2026-03-31,f)"
    }


def test_sampled_response_is_refetched_in_whole_periods(funnel):
    funnel.site.sample_above_events = 13 * 8  # a week is read in full, a month is not
    step = funnel.add_step()
    result = funnel.run_jobs()["Bought"]
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(date(2026, 2, 1), make_march_date(17)), 3)
    assert funnel.read_period_visitors(step, "week")[make_march_date(2)] == 21
    assert funnel.execute_sql("select distinct period, doubts from funnel_figures where 'sampled' = any(doubts)") == [
        ("month", ["sampled"])
    ]
    assert result.warnings[0].startswith("GA4 sampled the month of 2026-02-01, the month of 2026-03-01.")
    month_ranges = {
        (report.date_ranges[0].start_date, report.date_ranges[0].end_date)
        for call in funnel.list_step_calls()[1:]
        for report in call.reports
        if report.dimensions[0].name == "yearMonth"
    }
    assert month_ranges == {("2026-02-01", "2026-02-28"), ("2026-03-01", "2026-03-17")}


def test_refetching_stops_at_the_quota_reserve_and_keeps_the_flag(funnel):
    funnel.site.sample_above_events = 13 * 8
    funnel.site.quota.remaining["tokens_per_day"] = 1_000
    step = funnel.add_step()
    assert funnel.run_jobs()["Bought"].quality_flags["sampled"] == [DateRange(date(2026, 2, 1), make_march_date(17))]
    assert funnel.read_daily_visitors(step, "doubts")[make_march_date(1)] == ["sampled"]
    assert len(funnel.list_step_calls()) == 1


@pytest.mark.parametrize(
    ("flag", "setting", "flagged_value"),
    [("thresholded", "thresholded", True), ("other_row", "hidden_other_row_above_days", 0)],
)
def test_quality_flag_is_stored_with_the_counts_and_load_state_until_it_clears(funnel, flag, setting, flagged_value):
    step = funnel.add_step()
    funnel.site.hidden_other_row_user_share = 0
    setattr(funnel.site, setting, flagged_value)
    funnel.options["history_start"] = make_march_date(9)
    assert flag in funnel.run_jobs()["Bought"].quality_flags
    assert funnel.read_daily_visitors(step, "doubts")[make_march_date(12)] == [flag]
    assert funnel.execute_sql("select doubts from load_ledger where date = '2026-03-12'") == [([flag],)]
    setattr(funnel.site, setting, None)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step, "doubts")[make_march_date(12)] == []


def test_day_in_the_other_row_keeps_its_count_and_is_never_zero(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.site.other_row = True
    funnel.run_jobs(start_date=date(2026, 2, 1))
    fresh = funnel.add_step("Fresh")
    funnel.run_jobs()
    assert set(funnel.read_daily_visitors(step).values()) == set(funnel.read_daily_visitors(fresh).values()) == {3}


def test_restricted_metric_is_an_error_instead_of_zeros(funnel):
    step = funnel.add_step()
    funnel.options["user_metric"] = "activeUsers"
    funnel.site.restricted_metrics = {"activeUsers"}
    with pytest.raises(Problem, match="hides activeUsers"):
        funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {}


def test_the_views_give_conversion_and_drop_off_per_funnel(funnel):
    funnel.set_events([*generate_events(visitors=6, buyers=2), Event(make_march_date(9), "regular0", "refund")])
    funnel.add_step("Refunded", "eventName==refund", position=30)
    funnel.add_step("Visited", "", position=10)
    funnel.add_step("Retired", "eventName==scroll", position=15, active=False)
    bought = funnel.add_step("Bought", position=20)
    funnel.add_step("Alone", funnel="other")
    funnel.run_jobs()
    columns = "funnel, step, name, visitors, conversion::float, conversion_from_first::float, drop_off, counting"
    assert funnel.execute_sql(f"select {columns} from funnel_daily where date = '2026-03-09' order by 1, 2") == [
        ("main", 1, "Visited", 8, None, 1, None, "independent"),
        ("main", 2, "Bought", 2, 0.25, 0.25, 6, "independent"),
        ("main", 3, "Refunded", 1, 0.5, 0.125, 1, "independent"),
        ("other", 1, "Alone", 2, None, 1, None, "independent"),
    ]
    rates = "select conversion::float, drop_off_rate::float from {} where name = 'Bought' and period_start = %s"
    assert funnel.execute_sql(rates.format("funnel_weekly"), make_march_date(9)) == [(0.7, 0.3)]
    assert funnel.execute_sql(rates.format("funnel_monthly"), make_march_date(1)) == [(0.85, 0.15)]

    funnel.execute_sql("delete from funnel_step_visitors where funnel_step_id = %s", bought)
    assert funnel.execute_sql("select distinct conversion from funnel_daily where name = 'Refunded'") == [(None,)]


@given(st.dates(date(2016, 1, 1), date(2030, 1, 1)), st.integers(0, 400), st.integers(0, 6), st.floats(0.001, 1))
def test_period_requests_cover_the_range_in_whole_periods_after_any_split(first, length, first_weekday, sampled_share):
    date_range = DateRange(first, first + timedelta(days=length))
    parts = [
        part for request in build_period_requests(date_range, first_weekday) for part in request.split(sampled_share)
    ]
    for grain in ("day", "week", "month"):
        periods = [period.days for part in parts for period in part.periods if period.grain == grain]
        covered = [day for period in periods for day in period]
        assert covered == list(DateRange(covered[0], covered[-1]))
        assert date_range.first in periods[0]
        assert date_range.last in periods[-1]
    weeks = [period.days for part in parts for period in part.periods if period.grain == "week"]
    assert {(week.first.weekday(), len(week)) for week in weeks} == {(first_weekday, 7)}
    assert all(part.dimension or len(part.periods) == 1 for part in parts)
