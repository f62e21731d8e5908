"""The property-wide report, which tells a date without matches from a date that GA4 does not have."""

from datetime import date
from itertools import chain

import pytest

from tests.reports.conftest import Reports
from tests.support import PROPERTY_ID, generate_events, make_march_date
from webfunnel.dates import DateRange
from webfunnel.ga4.properties import fetch_property_coverage, read_cached_currency

HISTORY = DateRange(date(2026, 2, 1), make_march_date(17))


@pytest.fixture
def source(funnel):
    with funnel.open_source() as source:
        yield source


def fetch_coverage(source):
    context = source.context
    return fetch_property_coverage(context.db, source.client, PROPERTY_ID, make_march_date(1), context.clock())


def test_stored_dates_that_the_response_lacks_are_lost(funnel, source):
    first_coverage = fetch_coverage(source)
    assert first_coverage.lost_ranges == []
    funnel.set_events(generate_events(make_march_date(4)))
    for _ in range(2):
        coverage = fetch_coverage(source)
        assert coverage.ranges == [DateRange(make_march_date(4), make_march_date(17))]
        assert coverage.lost_ranges == [DateRange(first_coverage.ranges[0].first, make_march_date(3))]


def test_dates_in_the_other_row_are_lost(funnel, source):
    funnel.site.other_row = True
    coverage = fetch_coverage(source)
    covered_dates, lost_dates = (
        {day for date_range in ranges for day in date_range} for ranges in (coverage.ranges, coverage.lost_ranges)
    )
    assert lost_dates
    assert lost_dates == set(DateRange(min(covered_dates | lost_dates), make_march_date(17))) - covered_dates


def test_dates_that_a_sampled_response_lacks_are_lost(funnel, source):
    funnel.site.sample_above_events = 5
    coverage = fetch_coverage(source)
    assert set(chain(*coverage.lost_ranges)) == set(HISTORY) - set(chain(*coverage.ranges)) != set()


def test_truncation_without_dates_loses_only_the_absent_dates_and_reduces_no_count(funnel, source):
    funnel.set_events(generate_events(make_march_date(4)))
    fetch_coverage(source)
    funnel.set_events(generate_events(make_march_date(4), visitors=5))
    funnel.ga.inject_failure("undated_truncation")
    coverage = fetch_coverage(source)
    assert coverage.ranges == [DateRange(make_march_date(4), make_march_date(17))]
    assert coverage.lost_ranges == [DateRange(date(2026, 2, 1), make_march_date(3))]
    assert funnel.execute_sql("select distinct visitors from ga4_property_days") == [(13,)]


def test_empty_response_with_a_reason_loses_every_date(funnel, source):
    funnel.ga.inject_failure("empty_reason")
    coverage = fetch_coverage(source)
    assert (coverage.ranges, coverage.lost_ranges) == ([], [DateRange(date(2026, 2, 1), make_march_date(17))])


def test_currency_is_cached_and_follows_the_property(funnel, source):
    assert read_cached_currency(source.context.db, PROPERTY_ID) is None
    for currency in ("USD", "JPY"):
        funnel.site.currency = currency
        fetch_coverage(source)
        assert read_cached_currency(source.context.db, PROPERTY_ID) == currency


def run_with_loss_after_planning(harness, funnel, lost_dates):
    run = harness.create_run_request()
    [job] = harness.plan_jobs(run)
    funnel.set_events([event for event in generate_events() if event.day not in lost_dates])
    return harness.run_job(run, job)


@pytest.mark.parametrize(("is_stored", "expected"), [(True, 3), (False, None)])
def test_a_date_that_is_lost_after_planning_is_not_stored_as_zero(funnel, is_stored, expected):
    step = funnel.add_step()
    if is_stored:
        funnel.run_jobs()
    run_with_loss_after_planning(funnel, funnel, [make_march_date(12)])
    assert funnel.read_daily_visitors(step).get(make_march_date(12)) == expected


def test_a_month_does_not_lose_a_date_outside_the_lookback_after_planning(funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    run_with_loss_after_planning(funnel, funnel, [make_march_date(3)])
    assert funnel.read_period_visitors(step, "month")[make_march_date(1)] == 3 * 17


@pytest.mark.parametrize(
    "report",
    [
        {"dimensions": ["date"]},
        {"dimensions": ["isoYearIsoWeek"]},
        {"dimensions": ["eventName"], "date_ranges": [{"start_date": "2026-03-12", "end_date": "2026-03-12"}]},
    ],
)
def test_a_report_keeps_a_date_that_is_lost_after_planning(funnel, report):
    reports = Reports(funnel)
    reports.define(**report, metrics=["eventCount"])
    reports.run_jobs()
    expected = reports.read_rows("event_count")
    run_with_loss_after_planning(reports, funnel, [make_march_date(12)])
    assert reports.read_rows("event_count") == expected


def test_only_a_new_zero_costs_a_second_coverage_request(funnel):
    funnel.add_step(ga_filter="eventName==purchase")
    events = [event for event in generate_events() if (event.day, event.name) != (make_march_date(12), "purchase")]
    funnel.set_events(events)
    for expected in (2, 1):
        funnel.ga.calls.clear()
        funnel.run_jobs()
        assert sum(len(call.reports) == 1 for call in funnel.ga.calls) == expected


def test_a_reload_may_use_the_quota_reserve_to_verify_a_fetched_chunk(funnel):
    step = funnel.add_step(ga_filter="eventName==sign_up")
    run = funnel.create_run_request(start_date=make_march_date(17))
    [job] = funnel.plan_jobs(run)
    funnel.site.quota.remaining["tokens_per_day"] = 1_000
    funnel.run_job(run, job)
    assert funnel.read_daily_visitors(step) == {make_march_date(17): 0}


def test_a_snapshot_of_dates_without_data_does_not_warn_about_the_tracking(funnel):
    reports = Reports(funnel)
    date_ranges = [{"start_date": "2025-01-01", "end_date": "2025-01-31"}]
    reports.define(dimensions=["eventName"], metrics=["eventCount"], date_ranges=date_ranges)
    assert reports.run_single_job().warnings == []
