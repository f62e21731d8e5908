"""Less complete data never replaces complete data, and an old value never blocks a better one."""

from datetime import UTC, date, datetime

import pytest

from sandbox.events import make_events
from tests.support import ROOT, generate_events, list_dates, make_march_date

MARCH = make_march_date(1)
PERIOD_COLUMNS = "(visitors, through, provisional, doubts)::text"


@pytest.fixture
def funnel(funnel):
    funnel.options["history_start"] = MARCH
    return funnel


def run_on(funnel, day, **options):
    funnel.clock.now = datetime(day.year, day.month, day.day, 6, tzinfo=UTC)
    return funnel.run_jobs(**options)


def remove_days(funnel, *days):
    funnel.set_events([event for event in generate_events() if event.day not in map(make_march_date, days)])


def read_march(funnel, step):
    return funnel.read_period_visitors(step, "month", PERIOD_COLUMNS).get(MARCH)


def read_view(funnel, step):
    columns = "period, period_start, through, visitors, provisional, doubts"
    return funnel.execute_sql(f"select {columns} from funnel_figures where funnel_step_id = %s order by 1, 2", step)


def test_hidden_other_row_splits_the_range_and_an_empty_month_is_not_zero(funnel):
    funnel.site.hidden_other_row_above_days = 7
    step = funnel.add_step()
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(MARCH, make_march_date(17)), 3)
    assert funnel.read_period_visitors(step, "week")[make_march_date(2)] == 21
    assert read_march(funnel, step) is None


def test_dates_in_the_other_row_stay_pending_if_the_quota_reserve_prevents_the_split(funnel):
    funnel.site.hidden_other_row_above_days = 7
    funnel.site.quota.remaining["tokens_per_day"] = 1_000
    step = funnel.add_step()
    funnel.run_jobs()
    assert (funnel.read_all_visitor_rows(), len(funnel.list_step_calls())) == ([[], []], 1)
    funnel.clock.advance(days=1)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(MARCH, make_march_date(18)), 3)


@pytest.mark.parametrize(
    "settings",
    [
        {"hidden_other_row_above_days": 0},
        {"hidden_other_row_above_days": 0, "hidden_other_row_user_share": 0.5},
        {"sample_above_events": 13 * 4},
    ],
)
def test_inexact_reload_replaces_no_final_day_week_or_month(funnel, settings):
    step = funnel.add_step()
    run_on(funnel, date(2026, 4, 10), start_date=make_march_date(2), end_date=make_march_date(4))
    before = read_view(funnel, step)
    vars(funnel.site).update(settings)
    funnel.run_jobs(start_date=make_march_date(2), end_date=make_march_date(4))
    assert read_view(funnel, step) == before


def test_deleted_week_does_not_expose_its_days_to_an_inexact_value(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("delete from funnel_step_period_visitors where period_start = '2026-03-09'")
    funnel.site.hidden_other_row_above_days, funnel.site.hidden_other_row_user_share = 0, 0.5
    funnel.run_jobs()
    days = funnel.read_daily_visitors(step, "(visitors, doubts)::text")
    assert {days[make_march_date(day)] for day in range(9, 16)} == {"(3,{})"}


def test_lost_day_does_not_block_a_higher_count_of_a_provisional_month(funnel):
    step = funnel.add_step()
    run_on(funnel, make_march_date(5))
    remove_days(funnel, 3)
    run_on(funnel, date(2026, 4, 15))
    assert read_march(funnel, step) == "(90,2026-03-31,f,{partial})"
    assert (
        funnel.read_period_visitors(step, "week", PERIOD_COLUMNS)[make_march_date(2)] == "(18,2026-03-08,f,{partial})"
    )
    assert funnel.read_daily_visitors(step)[make_march_date(3)] == 3


def test_provisional_month_with_a_higher_count_stays_and_becomes_partial(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    remove_days(funnel, *range(1, 17))
    run_on(funnel, date(2026, 4, 15))
    assert read_march(funnel, step) == "(51,2026-03-17,t,{partial})"


def test_final_month_stays_although_a_count_with_a_lost_day_is_higher(funnel):
    step = funnel.add_step()
    run_on(funnel, date(2026, 4, 15))
    funnel.set_events([event for event in generate_events(buyers=4) if event.day != make_march_date(3)])
    funnel.run_jobs(start_date=MARCH)
    assert read_march(funnel, step) == "(93,2026-03-31,f,{})"


def test_step_moved_to_a_younger_property_equals_a_new_step(funnel):
    events = [event for event in generate_events(make_march_date(5), buyers=2) if event.day != make_march_date(11)]
    funnel.ga.add_property(456, make_events(events))
    moved = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set property_id = 456")
    new = funnel.add_step("New", property_id=456)
    funnel.run_jobs()
    assert read_view(funnel, moved) == read_view(funnel, new)
    assert read_march(funnel, moved) == "(24,2026-03-17,t,{partial})"


def test_changed_week_start_supersedes_only_weeks(funnel):
    step = funnel.add_step()
    run_on(funnel, date(2026, 4, 15))
    march_rows = [row for row in read_view(funnel, step) if row[0] != "week" and row[1].month == 3]
    remove_days(funnel, *range(-27, 11))
    funnel.options["week_start"] = "sunday"
    assert funnel.run_jobs()["Bought"].warnings == []
    assert [row for row in read_view(funnel, step) if row[0] != "week" and row[1].month == 3] == march_rows
    assert funnel.execute_sql("select distinct to_char(period_start, 'Dy') from funnel_weekly") == [("Sun",)]
    assert funnel.execute_sql("select count(distinct definition) from funnel_step_visitors") == [(1,)]


@pytest.mark.parametrize("condition", ["period = 'month'", "period_start = '2026-03-02'", "true"])
def test_deleted_weeks_and_months_are_reloaded(funnel, condition):
    step = funnel.add_step()
    run_on(funnel, date(2026, 4, 20))
    before = read_view(funnel, step)
    funnel.execute_sql("update load_ledger set row_count = 1")  # a count that has grown must be saved
    funnel.plan_jobs()
    funnel.execute_sql(f"delete from funnel_step_period_visitors where {condition}")
    funnel.run_jobs()
    assert read_view(funnel, step) == before


def test_row_deleted_between_planning_and_writing_is_reloaded_by_the_next_run(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    funnel.execute_sql("delete from funnel_step_visitors where date = '2026-03-03'")
    funnel.run_job(run, job)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(3)] == 3


@pytest.mark.parametrize(
    "statement",
    [
        "delete from funnel_step_period_visitors where period = 'month'",
        "update funnel_step_period_visitors set (visitors, through, provisional) = (12, '2026-03-04', true) "
        "where period_start = '2026-03-01'",
    ],
)
def test_upgrade_reloads_a_missing_or_blocked_month(funnel, statement):
    step = funnel.add_step()
    run_on(funnel, date(2026, 4, 20))
    funnel.execute_sql(statement)
    funnel.execute_sql("alter table load_ledger drop column row_count")
    funnel.execute_sql((ROOT / "include/sql/migrations/0009_row_counts.sql").read_text())
    funnel.run_jobs()
    assert read_march(funnel, step) == "(93,2026-03-31,f,{})"


def add_hourly_table_step(funnel):
    """Return a step on a table that `run_with_retention` fills with one new user per hour."""
    funnel.execute_sql("create table visits (at timestamp, visitor text)")
    return funnel.add_table_step("Visited", "visits", "at", "visitor")


def run_with_retention(funnel, day, retention_days):
    now = f"timestamp '{make_march_date(day)} 06:00'"
    funnel.execute_sql(
        f"truncate visits; insert into visits select at, at from generate_series('2026-03-02', {now}, '1h') as at "
        f"where at >= {now} - interval '{retention_days} days'"
    )
    run_on(funnel, make_march_date(day))


@pytest.mark.parametrize("retention_days", [2, 7])
def test_pruned_table_lowers_no_day_week_or_month(funnel, retention_days):
    step = add_hourly_table_step(funnel)
    monthly_counts = []
    for day in range(3, 13):
        run_with_retention(funnel, day, retention_days)
        monthly_counts.append(funnel.read_period_visitors(step, "month")[MARCH])
    assert set(funnel.read_daily_visitors(step, "(visitors, doubts)::text").values()) == {"(24,{})"}
    assert monthly_counts == sorted(monthly_counts)
    week = funnel.read_period_visitors(step, "week", "(visitors, doubts)::text")[make_march_date(2)]
    assert week == f"({24 * retention_days - 6},{{partial}})"


def test_table_that_was_never_pruned_is_not_flagged(funnel):
    step = add_hourly_table_step(funnel)
    for day in (3, 4, 12):
        run_with_retention(funnel, day, retention_days=100)
    assert set(funnel.read_daily_visitors(step, "(visitors, doubts)::text").values()) == {"(24,{})"}
    assert funnel.read_period_visitors(step, "week", PERIOD_COLUMNS)[make_march_date(2)] == "(168,2026-03-08,f,{})"


def test_half_pruned_day_that_was_never_stored_is_partial_and_never_lowered(funnel):
    step = add_hourly_table_step(funnel)
    run_with_retention(funnel, 4, retention_days=7)
    run_with_retention(funnel, 16, retention_days=7)
    funnel.execute_sql("delete from visits where at < '2026-03-09 12:00'")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step, "(visitors, doubts)::text")[make_march_date(9)] == "(18,{partial})"


@pytest.mark.parametrize("date_column", ["at", "day"])
def test_first_load_of_a_pruned_table_flags_its_oldest_day_week_and_month(funnel, date_column):
    funnel.execute_sql(
        "create table visits (at timestamp, visitor text, day date generated always as (at::date) stored)"
    )
    step = funnel.add_table_step("Visited", "visits", date_column, "visitor")
    for _ in range(2):
        run_with_retention(funnel, 16, retention_days=7)
        days = funnel.read_daily_visitors(step, "(visitors, doubts)::text")
        assert (days.pop(make_march_date(9)), set(days.values())) == ("(18,{partial})", {"(24,{})"})
        assert funnel.read_period_visitors(step, "week", "doubts")[make_march_date(9)] == ["partial"]
        assert funnel.read_period_visitors(step, "month", "doubts")[MARCH] == ["partial"]
