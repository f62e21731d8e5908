from datetime import UTC, date, datetime

import psycopg
import pytest

from sandbox.events import make_events
from tests.support import generate_events, list_dates, make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus

FEBRUARY_1 = date(2026, 2, 1)
HISTORY = list_dates(FEBRUARY_1, make_march_date(17))


def test_new_step_loads_its_history_while_others_load_the_lookback(funnel):
    funnel.add_step("Old")
    funnel.run_jobs()
    new = funnel.add_step("New")
    results = funnel.run_jobs()
    assert results["Old"].days == {DayStatus.LOADED: [DateRange(make_march_date(9), make_march_date(17))]}
    assert funnel.read_daily_visitors(new) == dict.fromkeys(HISTORY, 3)


def test_default_history_start_is_fixed_by_the_first_load(funnel):
    del funnel.options["history_start"]
    funnel.set_events(generate_events(date(2025, 3, 1), visitors=1, buyers=1))
    funnel.add_step("First")
    funnel.run_jobs(is_backfill=True, start_date=date(2022, 2, 10), end_date=date(2022, 2, 11))
    funnel.run_jobs()
    funnel.clock.advance(days=30)
    later = funnel.add_step("Later")
    funnel.run_jobs()
    assert min(funnel.read_daily_visitors(later)) == date(2025, 3, 18)


def test_moving_history_start_back_loads_the_earlier_days(funnel):
    funnel.options["history_start"] = make_march_date(12)
    step = funnel.add_step()
    funnel.run_jobs()
    assert min(funnel.read_daily_visitors(step)) == make_march_date(12)
    funnel.options["history_start"] = FEBRUARY_1
    funnel.run_jobs()
    assert sorted(funnel.read_daily_visitors(step)) == HISTORY


def test_changed_filter_reloads_every_day_even_in_a_run_for_one_day(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view'")
    funnel.run_jobs(start_date=make_march_date(3), end_date=make_march_date(3))
    assert funnel.read_daily_visitors(step) == dict.fromkeys(HISTORY, 10)
    assert (
        set(funnel.read_period_visitors(step, "week").values())
        == set(funnel.read_period_visitors(step, "month").values())
        == {10}
    )


@pytest.mark.parametrize(
    "edit",
    [
        "name = 'Paid', funnel = 'other', position = 7",
        "property_id = 123",
        """ga_filter = '{"field": "eventName", "equals": "purchase"}'""",
    ],
)
def test_equivalent_edit_reloads_nothing(funnel, edit):
    funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql(f"update funnel_steps set {edit}")
    [result] = funnel.run_jobs().values()
    assert (funnel.get_last_requested_range(), result.rows_changed) == ((make_march_date(9), make_march_date(17)), 0)


def test_days_missing_from_a_new_property_are_superseded_and_excluded_from_the_views(funnel):
    funnel.ga.add_property(456, make_events(generate_events(first=make_march_date(2), buyers=7)))
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set property_id = 456")
    assert "no data for 29 days under the new definition" in funnel.run_jobs()["Bought"].warnings[0]
    assert funnel.read_daily_visitors(step) == {day: 7 if day >= make_march_date(2) else 3 for day in HISTORY}
    assert funnel.read_daily_visitors(step, "superseded") == {day: day < make_march_date(2) for day in HISTORY}
    assert funnel.execute_sql("select min(date), min(visitors) from funnel_daily") == [(make_march_date(2), 7)]
    assert funnel.execute_sql("select min(period_start) from funnel_weekly") == [(make_march_date(2),)]
    assert funnel.run_jobs()["Bought"].warnings == []
    assert funnel.get_last_requested_range() == (make_march_date(9), make_march_date(17))

    funnel.execute_sql("update funnel_steps set property_id = null")
    funnel.run_jobs()
    assert dict(funnel.execute_sql("select date, visitors from funnel_daily")) == dict.fromkeys(HISTORY, 3)


def test_three_weeks_of_downtime_are_backfilled_and_provisional_days_are_revised(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.set_events(generate_events(buyers=4))
    funnel.clock.advance(weeks=3)
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {
        day: 4 if day >= make_march_date(9) else 3 for day in list_dates(FEBRUARY_1, date(2026, 4, 7))
    }
    assert funnel.read_period_visitors(step, "month")[make_march_date(1)] == 4 * 31
    assert [day for day, flag in sorted(funnel.read_daily_visitors(step, "provisional").items()) if flag] == [
        date(2026, 4, 6),
        date(2026, 4, 7),
    ]


def test_deleted_row_of_a_backfill_before_history_start_is_reloaded(funnel):
    funnel.options["history_start"] = make_march_date(10)
    step = funnel.add_step()
    funnel.run_jobs(start_date=FEBRUARY_1, end_date=FEBRUARY_1)
    funnel.execute_sql("delete from funnel_step_visitors")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[FEBRUARY_1] == 3


def test_deleted_row_is_reloaded(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("delete from funnel_step_visitors where date = '2026-02-10'")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == dict.fromkeys(HISTORY, 3)


def test_imported_rows_are_replaced_only_on_explicit_request(funnel):
    step = funnel.add_step()
    imported = {date(2019, 5, 1): 900, date(2026, 2, 10): 901, make_march_date(12): 902, make_march_date(13): 903}
    for day, visitors in imported.items():
        funnel.execute_sql(
            "insert into funnel_step_visitors (date, funnel_step_id, visitors) values (%s, %s, %s)", day, step, visitors
        )
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view'")
    funnel.run_jobs()
    funnel.run_jobs(start_date=date(2019, 1, 1), end_date=make_march_date(17))
    funnel.run_jobs(is_backfill=True, start_date=make_march_date(1), end_date=make_march_date(17))
    assert dict(funnel.execute_sql("select date, visitors from funnel_daily where imported")) == imported

    funnel.run_jobs(start_date=date(2019, 1, 1), end_date=make_march_date(12), replace_imported=True)
    assert dict(funnel.execute_sql("select date, visitors from funnel_daily where imported")) == {
        date(2019, 5, 1): 900,
        make_march_date(13): 903,
    }
    assert funnel.read_daily_visitors(step)[make_march_date(12)] == 10


def test_empty_response_deletes_nothing_and_the_days_stay_pending(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    before = funnel.read_all_visitor_rows()
    funnel.set_events([])
    funnel.clock.advance(weeks=3)
    assert funnel.run_jobs()["Bought"].days == {DayStatus.PENDING: [DateRange(make_march_date(9), date(2026, 4, 7))]}
    assert funnel.read_all_visitor_rows() == before
    funnel.set_events(generate_events(buyers=4))
    funnel.run_jobs()
    assert (
        funnel.read_daily_visitors(step)[make_march_date(9)]
        == funnel.read_daily_visitors(step)[make_march_date(25)]
        == 4
    )


def test_new_filter_without_matches_gives_zeros(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==refund'")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == dict.fromkeys(HISTORY, 0)
    assert set(funnel.read_period_visitors(step, "month").values()) == {0}


def test_day_without_data_is_unavailable_before_coverage_zero_within_and_pending_after(funnel):
    funnel.set_events(
        generate_events(make_march_date(2), make_march_date(4))
        + generate_events(make_march_date(7), make_march_date(15))
    )
    step = funnel.add_step()
    assert funnel.run_jobs()["Bought"].days == {
        DayStatus.UNAVAILABLE: [DateRange(FEBRUARY_1, make_march_date(1))],
        DayStatus.LOADED: [
            DateRange(make_march_date(2), make_march_date(4)),
            DateRange(make_march_date(7), make_march_date(15)),
        ],
        DayStatus.NO_ACTIVITY: [DateRange(make_march_date(5), make_march_date(6))],
        DayStatus.PENDING: [DateRange(make_march_date(16), make_march_date(17))],
    }
    assert funnel.read_daily_visitors(step) == {
        day: 0 if day.day in (5, 6) else 3 for day in list_dates(make_march_date(2), make_march_date(15))
    }
    assert funnel.read_period_visitors(step, "month", "(through, doubts)::text") == {
        make_march_date(1): "(2026-03-15,{partial})"
    }
    funnel.run_jobs()
    assert funnel.get_last_requested_range() == (make_march_date(9), make_march_date(17))


def test_day_missing_from_ga4_retains_its_count_week_and_month(funnel):
    funnel.add_step()
    funnel.run_jobs()
    before = funnel.read_all_visitor_rows()
    funnel.set_events([event for event in generate_events() if event.day != make_march_date(11)])
    assert funnel.run_jobs()["Bought"].days[DayStatus.RETAINED] == [DateRange(make_march_date(11), make_march_date(11))]
    assert funnel.read_all_visitor_rows() == before


def test_truncated_days_retain_their_counts_and_are_never_zero(funnel):
    old = funnel.add_step("Old")
    funnel.run_jobs()
    funnel.site.retained_from = date(2026, 2, 11)
    new = funnel.add_step("New")
    funnel.run_jobs(start_date=FEBRUARY_1)
    assert funnel.read_daily_visitors(old) == dict.fromkeys(HISTORY, 3)
    assert funnel.read_period_visitors(old, "month")[FEBRUARY_1] == 3 * 28
    assert funnel.read_daily_visitors(new) == dict.fromkeys(list_dates(date(2026, 2, 11), make_march_date(17)), 3)
    assert funnel.read_period_visitors(new, "month", "doubts") == {FEBRUARY_1: ["partial"], make_march_date(1): []}


def test_deactivating_keeps_the_history_and_deleting_is_rejected(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set active = false")
    assert funnel.run_jobs() == {}
    with pytest.raises(psycopg.errors.ForeignKeyViolation, match="deactivate_the_step_to_keep_its_history"):
        funnel.execute_sql("delete from funnel_steps")
    assert funnel.read_daily_visitors(step) == dict.fromkeys(HISTORY, 3)


def test_run_for_a_past_date_loads_through_that_date_and_counts_whole_periods(funnel):
    funnel.clock.now = datetime(2026, 4, 20, tzinfo=UTC)
    step = funnel.add_step()
    funnel.run_jobs(logical_time=datetime(2026, 3, 12, 6, tzinfo=UTC))
    assert max(funnel.read_daily_visitors(step)) == make_march_date(11)
    assert funnel.read_period_visitors(step, "week")[make_march_date(9)] == 3 * 7
    assert funnel.read_period_visitors(step, "month")[make_march_date(1)] == 3 * 31


def test_requests_never_start_before_the_earliest_ga4_date(funnel):
    funnel.set_events(generate_events(date(2015, 8, 14), date(2015, 8, 20)))
    step = funnel.add_step()
    funnel.run_jobs(start_date=date(2015, 8, 14), end_date=date(2015, 8, 15))
    assert funnel.read_daily_visitors(step) == {date(2015, 8, 14): 3, date(2015, 8, 15): 3}
