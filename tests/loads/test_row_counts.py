"""Stored rows are counted only where the count can reveal a deletion, or is not known otherwise."""

import pytest

from tests.reports.conftest import Reports
from tests.support import generate_events, make_march_date
from webfunnel.dates import DateRange
from webfunnel.warehouse.managed_tables import ManagedTable


@pytest.fixture
def reports(funnel):
    reports = Reports(funnel)
    reports.define(dimensions=["date", "eventName"], metrics=["totalUsers"], history_start=make_march_date(1))
    return reports


def test_only_the_planning_of_a_daily_run_counts_a_report(reports, monkeypatch):
    counted_ranges, count_rows_by_date = [], ManagedTable.count_rows_by_date

    def record_range(table, row_filter, column, dates, format_date):
        counted_ranges.append(dates)
        return count_rows_by_date(table, row_filter, column, dates, format_date)

    monkeypatch.setattr(ManagedTable, "count_rows_by_date", record_range)
    reports.run_jobs()
    reports.run_jobs(start_date=make_march_date(1))
    assert counted_ranges == []
    reports.run_jobs()
    assert counted_ranges == [DateRange(make_march_date(1), make_march_date(17))]


def test_a_date_that_is_deleted_after_planning_and_not_replaced_stays_pending(funnel, reports):
    reports.run_jobs()
    expected, lost_date = reports.read_rows("date, event_name"), make_march_date(5)
    funnel.set_events([event for event in generate_events() if event.day != lost_date])
    run = reports.create_run_request(start_date=make_march_date(1))
    [job] = reports.plan_jobs(run)
    funnel.execute_sql("delete from report_test where date = %s", lost_date)
    reports.run_job(run, job)

    funnel.set_events(generate_events())
    funnel.clock.advance(days=7)
    reports.run_jobs()
    assert reports.read_rows("date, event_name", "date < '2026-03-18'") == expected
