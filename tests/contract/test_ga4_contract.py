"""What the fake GA4 server assumes about the Data API, as tests that hold for any property with recent traffic.

A failure under `make test-live` shows where the fake server, and so possibly webfunnel, differs from the service.
"""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from google.api_core.exceptions import GoogleAPICallError, InvalidArgument

from tests.sandbox import test_ga4_reports as fake_server_tests
from tests.sandbox.test_ga4_reports import (
    build_date_range,
    build_greater_than_filter,
    build_order_by,
    build_request,
    build_string_filter,
    get_cells,
)

FINAL_DATES = {"first": "31daysAgo", "last": "4daysAgo"}
USER_COUNT_TOLERANCE = 0.016  # distinct users are estimates
[INVALID_REQUEST_CASES] = fake_server_tests.test_invalid_requests.pytestmark


@pytest.fixture(scope="module")
def run_report(client, property_name):
    def send_request(dimensions="", metrics="eventCount", **options):
        return client.run_report(build_request(dimensions, metrics, property=property_name, **FINAL_DATES | options))

    return send_request


@pytest.fixture(scope="module", autouse=True)
def daily_report(run_report):
    try:
        report = run_report("date", order_bys=build_order_by("date"), return_property_quota=True)
    except GoogleAPICallError as error:
        pytest.exit(f"The property cannot be read: {error.message}", returncode=2)
    if report.row_count < 3:
        pytest.exit("The property needs events on at least 3 dates from 31 to 4 days ago.", returncode=2)
    return report


@pytest.fixture(scope="module")
def event_counts(run_report):
    """By event name, in GA4's default order."""
    return {name: int(count) for name, count in get_cells(run_report("eventName"))}


@pytest.fixture(scope="module")
def today(daily_report):
    return datetime.now(ZoneInfo(daily_report.metadata.time_zone)).date()


def get_total(report):
    return sum(int(cells[-1]) for cells in get_cells(report))


@pytest.mark.parametrize(*INVALID_REQUEST_CASES.args)
def test_an_invalid_request_is_rejected_with_the_expected_message(client, property_name, invalid_request, message):
    if invalid_request["property"] == "properties/1":
        invalid_request = invalid_request | {"property": property_name}
    with pytest.raises(InvalidArgument, match=message):
        client.run_report(invalid_request)


def test_a_response_has_the_time_zone_currency_and_quota(daily_report):
    assert ZoneInfo(daily_report.metadata.time_zone)
    assert len(daily_report.metadata.currency_code) == 3
    for bucket in ("tokens_per_day", "tokens_per_hour", "tokens_per_project_per_hour"):
        assert getattr(daily_report.property_quota, bucket).remaining > 0


def test_relative_dates_are_in_the_time_zone_of_the_property(run_report, daily_report, today):
    first, last = (str(today - timedelta(days=days)) for days in (31, 4))
    report = run_report("date", first=first, last=last, order_bys=build_order_by("date"))
    assert get_cells(report) == get_cells(daily_report)


def test_a_date_has_the_same_users_alone_as_in_a_range(run_report):
    label, count = get_cells(run_report("date", "totalUsers"))[0]
    day = str(date.fromisoformat(label))
    report = run_report("", "totalUsers", first=day, last=day)
    assert get_total(report) == pytest.approx(int(count), rel=USER_COUNT_TOLERANCE)


@pytest.mark.parametrize(("dimension", "label_format"), [("isoYearIsoWeek", "%G%V"), ("yearMonth", "%Y%m")])
def test_a_period_has_the_expected_label(run_report, dimension, label_format):
    labels = {label: period for label, period, _ in get_cells(run_report(f"date {dimension}"))}
    assert labels == {label: date.fromisoformat(label).strftime(label_format) for label in labels}


def test_year_week_starts_on_sunday_and_on_1_january(run_report):
    for label, week, _ in get_cells(run_report("date yearWeek")):
        day = date.fromisoformat(label)
        assert week == f"{day.year}{int(day.strftime('%U')) + (date(day.year, 1, 1).weekday() != 6):02}"


def test_an_empty_report_has_no_rows_but_its_headers_and_time_zone(run_report):
    report = run_report("date", dimension_filter=build_string_filter("eventName", "webfunnel_no_such_event"))
    assert (get_cells(report), report.row_count, report.dimension_headers[0].name) == ([], 0, "date")
    assert (bool(report.metadata.time_zone), report.metadata.empty_reason) == (True, "")


def test_pages_are_slices_of_the_whole_report(run_report, daily_report):
    page = run_report("date", order_bys=build_order_by("date"), offset=1, limit=2)
    assert (get_cells(page), page.row_count) == (get_cells(daily_report)[1:3], daily_report.row_count)


def test_the_default_order_is_by_the_first_metric_descending(event_counts):
    assert list(event_counts.values()) == sorted(event_counts.values(), reverse=True)


@pytest.mark.parametrize(
    ("match_type", "build_value", "is_case_sensitive", "should_match"),
    [
        ("EXACT", str.swapcase, False, True),
        ("EXACT", str.swapcase, True, False),
        ("BEGINS_WITH", lambda name: name[:-1], True, True),
        ("ENDS_WITH", lambda name: name[1:], True, True),
        ("CONTAINS", lambda name: name[1:-1], True, True),
        ("PARTIAL_REGEXP", lambda name: name[1:-1], True, True),
        ("FULL_REGEXP", lambda name: name[1:-1], True, False),
        ("FULL_REGEXP", lambda name: f".{name[1:]}", True, True),
    ],
)
def test_string_filters(run_report, event_counts, match_type, build_value, is_case_sensitive, should_match):
    name = next(iter(event_counts))
    expression = build_string_filter("eventName", build_value(name), match_type, case_sensitive=is_case_sensitive)
    assert (name in dict(get_cells(run_report("eventName", dimension_filter=expression)))) == should_match


def test_a_filter_and_its_negation_partition_the_events_without_selecting_the_field(run_report, event_counts):
    name, count = next(iter(event_counts.items()))
    expression = build_string_filter("eventName", name, case_sensitive=True)
    totals = [get_total(run_report(dimension_filter=part)) for part in (expression, {"not_expression": expression})]
    assert totals == [count, sum(event_counts.values()) - count]


def test_a_metric_filter_applies_to_the_aggregated_rows(run_report, event_counts):
    threshold = min(event_counts.values())
    report = run_report("eventName", metric_filter=build_greater_than_filter("eventCount", threshold))
    assert set(dict(get_cells(report))) == {name for name, count in event_counts.items() if count > threshold}


def test_several_ranges_add_the_dimension_date_range(run_report):
    ranges = [build_date_range("31daysAgo", "4daysAgo"), build_date_range("31daysAgo", "4daysAgo", name="again")]
    report = run_report(date_ranges=ranges)
    assert [header.name for header in report.dimension_headers] == ["dateRange"]
    assert set(dict(get_cells(report))) == {"date_range_0", "again"}


def test_only_revenue_is_rejected_for_a_range_that_ends_in_the_future(run_report, today):
    last = str(today + timedelta(days=30))
    assert run_report(last=last).rows
    with pytest.raises(InvalidArgument, match="Future currency exchange rate"):
        run_report(metrics="purchaseRevenue", last=last)


def test_a_batch_has_up_to_five_reports_in_order(client, property_name):
    def run_batch(*metrics):
        requests = [build_request("", metric, property=property_name, **FINAL_DATES) for metric in metrics]
        reports = client.batch_run_reports({"property": property_name, "requests": requests}).reports
        return [report.metric_headers[0].name for report in reports]

    assert run_batch("sessions", "totalUsers") == ["sessions", "totalUsers"]
    with pytest.raises(InvalidArgument, match="limited to 5 requests"):
        run_batch(*["sessions"] * 6)


def test_the_metadata_has_the_fields_of_every_load(client, property_name):
    metadata = client.get_metadata(name=f"{property_name}/metadata")
    dimensions = {dimension.api_name for dimension in metadata.dimensions}
    assert dimensions >= {"date", "yearWeek", "sessionGoogleAdsCustomerId", "sessionGoogleAdsCampaignId"}
    types = {metric.api_name: metric.type_.name for metric in metadata.metrics}
    assert (types["totalUsers"], types["purchaseRevenue"]) == ("TYPE_INTEGER", "TYPE_CURRENCY")
