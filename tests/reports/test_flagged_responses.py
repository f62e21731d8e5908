"""GA4 loses data to an `(other)` row that the report's filter hides."""

from datetime import UTC, date, datetime

import pytest

from sandbox.events import Event
from tests.support import generate_events, make_march_date

PURCHASES = {"metrics": ["totalUsers"], "filter": "eventName==purchase"}
FEBRUARY = {"start_date": date(2026, 2, 1), "end_date": date(2026, 2, 28)}
PERIODS = ["date", "isoYearIsoWeek", "yearMonth"]


def hide_users(funnel, *, above_days=0, share=1.0):
    funnel.site.hidden_other_row_above_days = above_days
    funnel.site.hidden_other_row_user_share = share


def define_purchases(reports, period):
    reports.define(**PURCHASES, dimensions=[{"name": period, "column": "period"}])


@pytest.mark.parametrize("options", [{}, {"start_date": date(2026, 2, 1)}])
def test_flagged_range_is_split_until_it_is_exact(funnel, reports, options):
    hide_users(funnel, above_days=20)
    define_purchases(reports, "date")
    assert "other_row" not in reports.run_single_job(**options).quality_flags
    assert reports.read_rows("total_users") == [(3,)] * 45


def test_splitting_stops_at_the_quota_reserve(funnel, reports, monkeypatch):
    monkeypatch.setattr("sandbox.ga4.report.compute_token_cost", lambda day_count, field_count: 1_500)
    hide_users(funnel, share=0.5)
    define_purchases(reports, "date")
    assert "other_row" in reports.run_single_job().quality_flags
    requested_ranges = reports.list_requested_ranges()
    assert (len(requested_ranges), requested_ranges[-1]) == (7, requested_ranges[0])
    assert reports.read_rows("doubts", "date = '2026-02-10'", "ga4_report_days") == [(["other_row"],)]

    hide_users(funnel, above_days=None)
    funnel.clock.advance(hours=2)
    reports.run_jobs()
    assert reports.read_rows("total_users") == [(3,)] * 45
    assert reports.read_rows("doubts", "date = '2026-02-10'", "ga4_report_days") == [([],)]


@pytest.mark.parametrize("share", [0.5, 1.0])
@pytest.mark.parametrize("period", PERIODS)
def test_flagged_response_never_replaces_exact_final_rows(funnel, reports, period, share):
    define_purchases(reports, period)
    reports.run_jobs()
    expected_rows = reports.read_rows("period, total_users")
    hide_users(funnel, share=share)
    reports.run_jobs(start_date=date(2026, 2, 10), end_date=date(2026, 2, 12))
    assert reports.read_rows("period, total_users") == expected_rows


@pytest.mark.parametrize("share", [0.8, 1.0])
@pytest.mark.parametrize("period", PERIODS)
def test_lower_flagged_response_keeps_provisional_rows(funnel, reports, period, share):
    define_purchases(reports, period)
    reports.run_jobs()
    expected_rows = reports.read_rows("period, total_users")
    hide_users(funnel, share=share)
    for _ in range(2):
        reports.run_jobs(start_date=make_march_date(17))
        assert reports.read_rows("period, total_users") == expected_rows


def test_month_with_lost_dates_replaces_a_provisional_one_only_once_it_is_higher(funnel, reports):
    def read_march():
        [(user_count,)] = reports.read_rows("total_users", "period = '2026-03-01'")
        return user_count

    define_purchases(reports, "yearMonth")
    reports.run_jobs()
    funnel.set_events(
        [event for event in generate_events() if not make_march_date(5) <= event.day <= make_march_date(9)]
    )
    funnel.clock.advance(days=1)
    reports.run_jobs()
    assert read_march() == 3 * 17
    funnel.clock.advance(days=20)
    reports.run_jobs()
    assert read_march() == 3 * (31 - 5)
    assert reports.read_rows("doubts", "date = '2026-03-31'", "ga4_report_days") == [(["partial"],)]


def test_flagged_month_is_stored_until_an_exact_one_replaces_it(funnel, reports):
    hide_users(funnel, share=0.5)
    define_purchases(reports, "yearMonth")
    reports.run_jobs(**FEBRUARY)
    [(user_count,)] = reports.read_rows("total_users")
    assert 0 < user_count < 84
    hide_users(funnel, above_days=None)
    reports.run_jobs(**FEBRUARY)
    assert reports.read_rows("total_users") == [(84,)]


def test_other_row_is_not_stored_next_to_exact_rows(funnel, reports):
    day = make_march_date(10)
    funnel.set_events([Event(day, f"user{n}", page=f"/{n}") for n in range(20)] + [Event(make_march_date(17), "a")])
    reports.define(dimensions=["date", "pagePath"], metrics=["eventCount"])
    reports.run_jobs()
    funnel.site.other_row = True
    assert reports.run_single_job(start_date=day, end_date=day).warnings == []
    assert (len(reports.read_rows("date")), reports.read_rows("report", table="ga4_other_rows")) == (21, [])


@pytest.mark.parametrize("share", [0.5, 1.0])
def test_exact_final_range_of_a_snapshot_is_retained(funnel, reports, share):
    february = {"name": "february", "start_date": "2026-02-01", "end_date": "2026-02-28"}
    reports.define(**PURCHASES, date_ranges=[february, {"start_date": "yesterday"}])
    reports.run_jobs()
    hide_users(funnel, above_days=1, share=share)
    for _ in range(2):
        funnel.clock.advance(days=1)
        assert "other_row" not in reports.run_single_job().quality_flags
        assert reports.read_rows("date_range, total_users") == [("date_range_1", 3), ("february", 84)]


def test_exact_range_that_an_earlier_release_stored_is_retained(funnel, reports):
    reports.define(**PURCHASES, date_ranges=[{"start_date": "2026-02-01", "end_date": "2026-02-28"}])
    reports.run_jobs()
    funnel.execute_sql("delete from ga4_report_state")
    hide_users(funnel, share=0.5)
    funnel.clock.advance(days=1)
    reports.run_jobs()
    assert reports.read_rows("total_users") == [(84,)]


def test_flagged_empty_range_of_a_snapshot_keeps_its_rows(funnel, reports):
    reports.define(**PURCHASES, date_ranges=[{"start_date": "7daysAgo"}, {"start_date": "yesterday"}])
    reports.run_jobs()
    hide_users(funnel, above_days=1)
    funnel.clock.now = datetime(2026, 3, 19, 6, tzinfo=UTC)
    reports.run_jobs()
    assert reports.read_rows("total_users") == [(3,), (21,)]
