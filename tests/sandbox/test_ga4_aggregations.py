"""The fake server's cohorts, pivots, aggregations and metric expressions."""

from datetime import UTC, date, datetime

import pytest
from google.api_core.exceptions import InvalidArgument

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server
from tests.sandbox.test_ga4_reports import build_filter, build_request, get_cells

SATURDAY, SUNDAY = date(2025, 3, 1), date(2025, 3, 2)
EVENTS = make_events(
    [
        Event(SATURDAY, "ann", "first_visit"),
        Event(SATURDAY, "bob", "first_visit", device="mobile", country="Spain"),
        Event(SUNDAY, "ann", device="mobile"),
        Event(date(2025, 3, 9), "ann"),
    ]
)
COHORT = {"dimension": "firstSessionDate", "date_range": {"start_date": "2025-02-23", "end_date": "2025-03-01"}}


@pytest.fixture(scope="module")
def ga():
    with FakeGA4Server(clock=lambda: datetime(2025, 3, 10, tzinfo=UTC)) as ga:
        yield ga


@pytest.fixture
def ga4_property(ga):
    return ga.add_property(1, EVENTS)


def build_cohort_request(dimensions="cohort cohortNthWeek", cohort=COHORT, end_offset=1, **overrides):
    spec = {"cohorts": [cohort], "cohorts_range": {"granularity": "WEEKLY", "end_offset": end_offset}}
    return build_request(dimensions, "cohortActiveUsers cohortTotalUsers", date_ranges=[], cohort_spec=spec) | overrides


def build_pivot_request(*pivots, **overrides):
    pivots = [{"field_names": [name], "limit": limit} for name, limit in pivots]
    return build_request("deviceCategory country", "eventCount", pivots=pivots, **overrides)


def test_cohort_weeks_start_on_sunday_and_end_at_the_offset(client):
    assert get_cells(client.run_report(build_cohort_request())) == [
        ("cohort_0", "0000", "2", "2"),
        ("cohort_0", "0001", "1", "2"),
    ]


def test_total_counts_each_user_once(client):
    response = client.run_report(build_request("date", metric_aggregations=["TOTAL", "MINIMUM", "MAXIMUM"], limit=1))
    rows = [*response.totals, *response.minimums, *response.maximums]
    assert [(row.dimension_values[0].value, row.metric_values[0].value) for row in rows] == [
        ("RESERVED_TOTAL", "2"),
        ("RESERVED_MIN", "1"),
        ("RESERVED_MAX", "2"),
    ]


def test_invisible_metric_has_no_column_and_division_by_zero_is_zero(client):
    metrics = [
        {"name": "half", "expression": "eventCount/2", "invisible": True},
        {"name": "sum", "expression": "half--totalUsers"},
        {"name": "undefined", "expression": "half/transactions"},
    ]
    assert get_cells(client.run_report(build_request() | {"metrics": metrics})) == [("4", "0")]


def test_pivot_headers_count_all_values(client):
    response = client.run_pivot_report(build_pivot_request(("country", 1), ("deviceCategory", 5)))
    assert [(len(header.pivot_dimension_headers), header.row_count) for header in response.pivot_headers] == [
        (1, 2),
        (2, 2),
    ]
    assert get_cells(response) == [("Germany", "desktop", "2"), ("Germany", "mobile", "1")]


def test_invalid_reports_are_rejected(client):
    for request, message in [
        (build_request(metrics="cohortActiveUsers"), "only be used in requests with a CohortSpec"),
        (build_cohort_request("cohortNthWeek"), "must have the cohort dimension"),
        (build_cohort_request(date_ranges=[COHORT["date_range"]]), "dateRanges must be unspecified"),
        (build_cohort_request(end_offset=0), "endOffset must be positive"),
        (build_cohort_request(cohort=COHORT | {"name": "cohort_a"}), "cannot begin with cohort_"),
        (build_cohort_request(cohort=COHORT | {"dimension": "date"}), "must be firstSessionDate"),
        (build_request() | {"metrics": [{"name": "x", "expression": "sessions;"}]}, "Invalid metric expression"),
        (build_request() | {"metrics": [{"name": "x y", "expression": "sessions"}]}, "Invalid name"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            client.run_report(request)


def test_invalid_pivot_reports_are_rejected(client):
    pivots = [("country", 1), ("deviceCategory", 1)]
    for request, message in [
        (build_pivot_request(("country", 1)), "must be used by a pivot"),
        (build_pivot_request(("country", 0), ("deviceCategory", 1)), "limit of each pivot is required"),
        (build_pivot_request(("country", 1000), ("deviceCategory", 1000)), "must not exceed 250,000"),
        (build_pivot_request(*pivots, ("country", 1)), "share a dimension"),
        (build_pivot_request(*pivots, dimension_filter=build_filter("city", empty_filter={})), "must be requested"),
    ]:
        with pytest.raises(InvalidArgument, match=message):
            client.run_pivot_report(request)
