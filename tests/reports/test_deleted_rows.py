"""Rows that are deleted from a report's table are loaded again."""

import pytest

from tests.support import generate_events, make_march_date

EVENTS = {"dimensions": ["date", "eventName"], "metrics": ["totalUsers"]}


@pytest.mark.parametrize("statement", ["truncate report_test", "delete from report_test where event_name = 'purchase'"])
@pytest.mark.parametrize(
    "period",
    [
        {"name": "date"},
        {"name": "date", "type": "text", "format": "%d, %B %Y"},
        {"name": "isoYearIsoWeek"},
        {"name": "yearMonth", "type": "integer"},
    ],
)
def test_deleted_rows_are_reloaded_once(funnel, reports, period, statement):
    reports.define(**EVENTS | {"dimensions": [period | {"column": "period"}, "eventName"]})
    reports.run_jobs()
    expected_rows = reports.read_rows("period, event_name, total_users")
    funnel.execute_sql(statement)
    reports.run_jobs()
    assert reports.read_rows("period, event_name, total_users") == expected_rows
    assert [job.days for job in reports.plan_jobs()] == ["2026-03-04 to 2026-03-17"]


def test_filter_change_archives_the_remaining_rows_of_a_partly_deleted_date(funnel, reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    funnel.set_events(generate_events(first=make_march_date(1)))
    funnel.execute_sql("delete from report_test where event_name = 'purchase'")
    reports.define(**EVENTS, filter="eventName==purchase")
    reports.run_jobs()
    assert set(reports.read_rows("event_name")) == {("purchase",)}
    assert len(reports.read_rows("date", table="report_test__v1")) == 28


def test_planning_under_another_layout_keeps_the_load_state(reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    reports.define(**EVENTS | {"dimensions": ["yearMonth"]})
    reports.plan_jobs()
    reports.define(**EVENTS)
    assert reports.run_single_job().rows_fetched == 2 * 14
