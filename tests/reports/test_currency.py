"""Reports with money, when the property's currency changes or a range ends in the future."""

from datetime import date

import pytest

from tests.reports.conftest import is_page_call
from tests.support import generate_events, make_march_date
from webfunnel.problems import RetryAfterError
from webfunnel.reports.preview import preview_report
from webfunnel.reports.spec import DateRangeSpec, parse_report_spec

REVENUE = {"dimensions": ["date"], "metrics": ["sessions", "purchaseRevenue"]}


def count_rows_by_currency(funnel, table="report_test"):
    return dict(funnel.execute_sql(f"select currency, count(*) from {table} group by 1"))


@pytest.mark.parametrize("changes_after_planning", [False, True])
def test_history_is_reloaded_and_unavailable_dates_are_archived(funnel, reports, changes_after_planning):
    reports.define(**REVENUE)
    reports.run_jobs()
    funnel.set_events(generate_events(first=make_march_date(1)))
    funnel.site.currency = "USD" if changes_after_planning else "JPY"
    run = reports.create_run_request()
    [job] = reports.plan_jobs(run)
    funnel.site.currency = "JPY"
    assert "currency changed to JPY" in reports.run_job(run, job).warnings[0]
    assert count_rows_by_currency(funnel) == {"JPY": 17}
    assert count_rows_by_currency(funnel, "report_test__v1") == {"USD": 28}
    result = reports.run_single_job()
    assert (result.warnings, result.rows_fetched, result.rows_changed) == ([], 14, 0)


def test_interrupted_reload_has_one_currency_and_resumes(funnel, reports):
    funnel.set_events(generate_events(date(2025, 11, 1), visitors=1, buyers=1))
    reports.define(**REVENUE, history_start="2025-11-01")
    reports.run_jobs()
    funnel.site.currency = "JPY"
    funnel.ga.inject_failure(
        "hourly_quota",
        when=lambda call: is_page_call(call) and call.reports[0].date_ranges[0].start_date == "2025-11-01",
    )
    run = reports.create_run_request()
    [job] = reports.plan_jobs(run)
    with pytest.raises(RetryAfterError):
        reports.run_job(run, job)
    assert count_rows_by_currency(funnel) == {"JPY": 93}
    funnel.clock.advance(hours=2)
    reports.run_job(run, job)
    assert count_rows_by_currency(funnel) == {"JPY": 137}


def test_table_that_already_mixes_currencies_is_reloaded(funnel, reports):
    reports.define(**REVENUE)
    reports.run_jobs()
    funnel.execute_sql(
        "delete from ga4_report_state; update report_test set currency = 'EUR' where date < '2026-03-01'"
    )
    reports.run_jobs()
    assert count_rows_by_currency(funnel) == {"USD": 45}


def test_report_without_money_is_not_reloaded(funnel, reports):
    reports.define(dimensions=["date"], metrics=["sessions"])
    reports.run_jobs()
    funnel.site.currency = "JPY"
    assert reports.run_single_job().rows_fetched == 14


def test_snapshot_archives_a_range_that_is_unavailable_in_the_new_currency(funnel, reports):
    ranges = [{"start_date": "2026-02-01", "end_date": "2026-02-28"}, {"start_date": "yesterday"}]
    reports.define(metrics=["sessions", "purchaseRevenue"], date_ranges=ranges)
    reports.run_jobs()
    funnel.set_events(generate_events(first=make_march_date(1)))
    funnel.site.currency = "JPY"
    reports.run_jobs()
    assert reports.read_rows("date_range, currency") == [("date_range_1", "JPY")]
    assert reports.read_rows("date_range, currency", table="report_test__v1") == [("date_range_0", "USD")]


@pytest.mark.parametrize("dimension", ["date", "yearMonth", "eventName"])
def test_requests_of_snapshots_and_previews_end_today(reports, dimension):
    report = {"dimensions": [dimension], "metrics": ["sessions", "purchaseRevenue"]}
    year_end = {"start_date": "2026-03-01", "end_date": "2026-12-31"}
    reports.define(**report, date_ranges=[year_end, year_end | {"start_date": "2026-12-01"}])
    reports.run_jobs()
    spec = parse_report_spec({"name": "test"} | report, "report")
    with reports.open_context() as context, preview_report(context, spec, DateRangeSpec(**year_end)) as preview:
        assert preview.row_count == len(reports.read_rows("property_id")) > 0
    assert reports.list_requested_ranges() == [("2026-03-01", "2026-03-18")] * 2
