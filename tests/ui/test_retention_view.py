import pytest

from tests.reports.conftest import Reports
from tests.reports.test_cohorts import COHORT_EVENTS


@pytest.fixture
def reports(funnel):
    funnel.set_events(COHORT_EVENTS)
    return Reports(funnel)


def test_heat_map_marks_unfinished_periods_and_averages_only_finished_ones(page, reports):
    assert "List retention_weekly under reports" in page.get("/retention").text
    reports.options["reports"] = ["retention_weekly"]
    assert "No cohorts of retention_weekly" in page.get("/retention").text
    reports.run_jobs()
    document = page.get("/retention")
    assert document.get_rows() == [
        ["1 Feb 2026", "2", "50.0%", "0.0%", "0.0%", "0.0%", "0.0%", "50.0%*"],
        ["8 Feb 2026", "1", "0.0%", "0.0%", "0.0%", "100.0%", "0.0%*", ""],
        ["15 Mar 2026", "1*", "", "", "", "", "", ""],
    ]
    assert [cell.text for cell in document.find_all("tfoot")[0].find_all("td")][1::5] == ["33.3%", "\N{EN DASH}"]
    row = page.download_csv("/retention.csv")[6]
    assert list(row.values()) == ["123", "", "2026-02-01", "6", "1", "0.5", "provisional"]


def test_segments_are_shown_one_at_a_time_and_a_withheld_row_is_not_zero(funnel, page, reports):
    funnel.site.thresholded = True
    reports.define(cohort="monthly", dimensions=["deviceCategory"])
    reports.run_jobs()
    assert page.get("/retention").get_rows()[0] == ["Feb 2026 thresholded", "2", "100.0%*"]
    assert page.get("/retention", segment="mobile").get_rows() == [["Feb 2026 thresholded", "1"]]
    assert "Did you mean test" in page.get("/retention", 404, report="tset").text
    reports.define(cohort="monthly")
    assert "No cohorts of test" in page.get("/retention").text


def test_view_needs_permission_to_read_the_reports_dag(page):
    page.backend.denied.add(("read", "ga4_reports"))
    page.get("/retention", 403)
    page.get("/retention.csv", 403)
