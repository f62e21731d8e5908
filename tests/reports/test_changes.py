"""A report is edited after it has been loaded."""

from datetime import date

import pytest

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, make_march_date
from webfunnel.problems import Problem

EVENTS = {"dimensions": ["date", "eventName"], "metrics": ["totalUsers"]}
FEBRUARY_1 = date(2026, 2, 1)


@pytest.fixture
def loaded_report(funnel, reports):
    """45 days are stored, and GA4 no longer has February."""
    reports.define(**EVENTS)
    reports.run_jobs()
    funnel.set_events(generate_events(first=make_march_date(1)))


def test_new_metric_is_backfilled_and_unavailable_dates_keep_their_rows(loaded_report, funnel, reports):
    funnel.execute_sql("create view user_object as select date, total_users from report_test")
    reports.define(**EVENTS | {"metrics": ["eventCount", "totalUsers"]})
    assert reports.run_single_job().warnings == []
    rows = reports.read_rows("date, total_users, event_count", "event_name = 'purchase'")
    assert (len(rows), rows[0], rows[28], rows[-1]) == (
        45,
        (FEBRUARY_1, 3, None),
        (make_march_date(1), 3, 3),
        (make_march_date(17), 3, 3),
    )
    assert funnel.execute_sql("select count(*) from user_object") == [(90,)]


@pytest.mark.parametrize(
    ("change", "row_count"),
    [
        ({"dimensions": ["date"]}, 17),
        ({"dimensions": ["date", "eventName", "country"]}, 34),
        ({"dimensions": ["yearMonth", "eventName"]}, 2),
        ({"metrics": ["sessions"]}, 34),
        ({"metrics": [{"name": "sessions", "column": "total_users"}]}, 34),
        ({"limit": 3}, 3),
        ({"date_ranges": [{"start_date": "yesterday"}]}, 2),
    ],
)
def test_schema_change_archives_all_old_rows(loaded_report, reports, change, row_count):
    original_rows = reports.read_rows("date, event_name, total_users, loaded_at")
    reports.define(**EVENTS | change)
    assert reports.run_single_job().warnings[0].startswith("90 rows of report_test were moved to report_test__v1")
    assert reports.read_rows("date, event_name, total_users, loaded_at", table="report_test__v1") == original_rows
    assert len(reports.read_rows("property_id")) == row_count
    assert reports.run_single_job().rows_changed == 0

    reports.define(**EVENTS)
    reports.run_jobs()
    assert len(reports.read_rows("property_id", table="report_test__v2")) == row_count
    assert len(reports.read_rows("date, event_name, total_users")) == 34


def test_filter_change_in_one_chunk_archives_only_unavailable_dates(loaded_report, reports):
    reports.define(**EVENTS, filter="eventName==purchase")
    reports.run_jobs()
    assert reports.read_rows("date, event_name") == [(make_march_date(day), "purchase") for day in range(1, 18)]
    assert len(reports.read_rows("date", "date < '2026-03-01'", "report_test__v1")) == 56
    assert reports.read_rows("date", "date >= '2026-03-01'", "report_test__v1") == []


@pytest.mark.parametrize(
    "change", [{"page_size": 7}, {"order_by": "-totalUsers"}, {"dimensions": ["eventName", "date"]}]
)
def test_edit_that_keeps_the_rows_reloads_nothing(loaded_report, funnel, reports, change):
    reports.define(**EVENTS | change)
    funnel.ga.calls.clear()
    assert reports.run_single_job().rows_changed == 0
    assert set(reports.list_requested_ranges()) == {("2026-03-04", "2026-03-17")}


def test_failed_fetch_leaves_the_old_table_unchanged(loaded_report, funnel, reports):
    reports.define(dimensions=["date"], metrics=["sessions"])
    funnel.ga.inject_failure("no_access", times=None, when=lambda call: call.method == "RunReport")
    with pytest.raises(Problem):
        reports.run_jobs()
    assert len(reports.read_rows("event_name")) == 90


def test_view_on_a_dropped_column_fails_the_load_and_nothing_changes(loaded_report, funnel, reports):
    funnel.execute_sql("create view user_object as select event_name from report_test")
    reports.define(dimensions=["date"], metrics=["totalUsers"])
    with pytest.raises(Problem, match="view user_object depends on column event_name"):
        reports.run_jobs()
    assert len(reports.read_rows("event_name", table="user_object")) == 90


def test_property_that_missed_a_reverted_schema_change_is_reloaded(funnel, reports):
    funnel.ga.add_property(456, make_events(generate_events()))
    properties = {"property_id": [PROPERTY_ID, 456]}
    for report in (EVENTS | properties, {"dimensions": ["date"], "metrics": ["sessions"]}, EVENTS | properties):
        reports.define(**report)
        reports.run_jobs()
    assert funnel.execute_sql("select property_id, count(*) from report_test group by 1 order by 1") == [
        (123, 90),
        (456, 90),
    ]


def test_dropped_table_is_recreated_with_its_history(funnel, reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    funnel.execute_sql("drop table report_test")
    assert reports.run_single_job().rows_changed == 90


def test_unmanaged_table_of_the_same_name_is_not_modified(funnel, reports):
    funnel.execute_sql("create table report_test as select 1 as user_object")
    reports.define(**EVENTS)
    with pytest.raises(Problem, match='"report_test" already exists'):
        reports.run_jobs()
    assert reports.read_rows("user_object") == [(1,)]
