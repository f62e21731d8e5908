import json
from datetime import UTC, date, datetime

import pytest
from google.api_core.exceptions import InvalidArgument, MethodNotImplemented, PermissionDenied

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server

NOW = datetime(2025, 3, 10, 2, tzinfo=UTC)
SAT, SUN, TUE = date(2025, 3, 1), date(2025, 3, 2), date(2025, 3, 4)
EVENTS = [
    Event(SAT, "ann", "first_visit"),
    Event(SAT, "ann", page="/Shop?size=9#top"),
    Event(SAT, "ann", "sign_up", params={"plan": "10"}),
    Event(SAT, "bob", page="/shop/tent", device="mobile", active=False, country=None),
    Event(SUN, "ann", "purchase", revenue=19.5, session_number=2, params={"plan": 9}),
    Event(TUE, "cy", page="/it's", params={"plan": ""}),
]


@pytest.fixture
def ga():
    with FakeGA4Server(clock=lambda: NOW) as ga:
        yield ga


@pytest.fixture
def ga4_property(ga):
    return ga.add_property(1, make_events(EVENTS), custom_dimensions=["plan"])


def build_date_range(first, last, **overrides):
    return {"start_date": first, "end_date": last, **overrides}


def build_request(dimensions="", metrics="totalUsers", first="2025-03-01", last="2025-03-09", **overrides):
    return {
        "property": "properties/1",
        "dimensions": [{"name": name} for name in dimensions.split()],
        "metrics": [{"name": name} for name in metrics.split()],
        "date_ranges": [build_date_range(first, last)],
        **overrides,
    }


def get_cells(response):
    return [tuple(cell.value for cell in [*row.dimension_values, *row.metric_values]) for row in response.rows]


def fetch_values(client, *args, **overrides):
    return dict(get_cells(client.run_report(build_request(*args, **overrides))))


def build_filter(field, **condition):
    return {"filter": {"field_name": field, **condition}}


def build_string_filter(field, value, match="EXACT", **overrides):
    return build_filter(field, string_filter={"match_type": match, "value": value, **overrides})


def build_greater_than_filter(field, number):
    return build_filter(field, numeric_filter={"operation": "GREATER_THAN", "value": {"int64_value": number}})


def build_order_by(dimension, order_type="ALPHANUMERIC"):
    return [{"dimension": {"dimension_name": dimension, "order_type": order_type}}]


def test_metrics_without_a_dimension(client):
    expected = {
        "totalUsers": "3",
        "activeUsers": "2",
        "newUsers": "1",
        "sessions": "4",
        "eventCount": "6",
        "screenPageViews": "3",
        "keyEvents": "1",
        "conversions": "1",
        "purchaseRevenue": "19.5",
    }
    assert get_cells(client.run_report(build_request("", " ".join(expected)))) == [tuple(expected.values())]


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        ("date", {"20250301": "2", "20250302": "1", "20250304": "1"}),
        ("yearMonth", {"202503": "3"}),
        ("pagePath", {"/": "1", "/Shop": "1", "/shop/tent": "1", "/it's": "1"}),
        ("pagePathPlusQueryString", {"/": "1", "/Shop?size=9": "1", "/shop/tent": "1", "/it's": "1"}),
        ("country", {"Germany": "2", "(not set)": "1"}),
        ("newVsReturning", {"new": "3", "returning": "1"}),
        ("customEvent:plan", {"(not set)": "2", "": "1", "9": "1", "10": "1"}),
    ],
)
def test_dimensions(client, dimension, expected):
    assert fetch_values(client, dimension, keep_empty_rows=True) == expected


def test_week_dimensions_at_the_year_boundary(client, ga4_property):
    days = [date(2024, 12, day) for day in (28, 29, 31)] + [date(2025, 1, day) for day in (1, 4, 5)]
    ga4_property.set_events(make_events(Event(day, "ann") for day in days))
    report = client.run_report(
        build_request("date yearWeek isoYearIsoWeek", "", "2024-12-01", order_bys=build_order_by("date"))
    )
    assert get_cells(report) == [
        ("20241228", "202452", "202452"),
        ("20241229", "202453", "202452"),
        ("20241231", "202453", "202501"),
        ("20250101", "202501", "202501"),
        ("20250104", "202501", "202501"),
        ("20250105", "202502", "202501"),
    ]


@pytest.mark.parametrize(
    ("expression", "event_count"),
    [
        (build_string_filter("pagePath", "/shop"), 1),
        (build_string_filter("pagePath", "/shop", case_sensitive=True), 0),
        (build_string_filter("pagePath", "/it's"), 1),
        (build_string_filter("pagePath", "/SHOP", "BEGINS_WITH"), 2),
        (build_string_filter("pagePath", "Tent", "ENDS_WITH"), 1),
        (build_string_filter("pagePath", "%", "CONTAINS"), 0),
        (build_string_filter("pagePath", "Sho", "CONTAINS", case_sensitive=True), 1),
        (build_string_filter("pagePath", "/sh.p", "FULL_REGEXP"), 1),
        (build_string_filter("pagePath", "sh.p", "PARTIAL_REGEXP"), 2),
        (build_string_filter("pagePath", "sh.p", "PARTIAL_REGEXP", case_sensitive=True), 1),
        (build_filter("eventName", in_list_filter={"values": ["SIGN_UP", "purchase"]}), 2),
        (build_filter("eventName", in_list_filter={"values": ["SIGN_UP", "purchase"], "case_sensitive": True}), 1),
        (build_filter("customEvent:plan", empty_filter={}), 4),
        (build_greater_than_filter("customEvent:plan", 9), 1),
        ({"not_expression": build_greater_than_filter("customEvent:plan", 9)}, 5),
        (
            build_filter(
                "customEvent:plan",
                between_filter={"from_value": {"int64_value": 9}, "to_value": {"double_value": 10}},
            ),
            2,
        ),
        ({"not_expression": build_string_filter("country", "Germany")}, 1),
        (
            {
                "or_group": {
                    "expressions": [
                        build_string_filter("eventName", "sign_up"),
                        build_string_filter("eventName", "purchase"),
                    ]
                }
            },
            2,
        ),
        (
            {
                "and_group": {
                    "expressions": [
                        build_string_filter("eventName", "sign_up"),
                        build_string_filter("eventName", "purchase"),
                    ]
                }
            },
            0,
        ),
    ],
)
def test_dimension_filters(client, expression, event_count):
    report = client.run_report(build_request("", "eventCount", dimension_filter=expression))
    assert get_cells(report) == ([(str(event_count),)] if event_count else [])


def test_metric_filter_applies_to_aggregated_rows(client):
    assert fetch_values(client, "date", metric_filter=build_greater_than_filter("eventCount", 1)) == {"20250301": "2"}


def test_all_zero_rows_require_keep_empty_rows(client):
    assert fetch_values(client, "date", "keyEvents") == {"20250302": "1"}
    assert fetch_values(client, "date", "keyEvents", keep_empty_rows=True)["20250301"] == "0"


def test_row_ordering(client):
    assert get_cells(client.run_report(build_request("eventName", "eventCount")))[0] == ("page_view", "3")
    plan = "customEvent:plan"
    assert list(fetch_values(client, plan, order_bys=build_order_by(plan))) == ["", "(not set)", "10", "9"]
    assert list(fetch_values(client, plan, order_bys=build_order_by(plan, "NUMERIC")))[2:] == ["9", "10"]


def test_pagination_and_the_default_limit(client, ga4_property):
    ga4_property.set_events(make_events(Event(SAT, "ann", page=f"/{index:05}") for index in range(10_002)))
    first = client.run_report(build_request("pagePath", order_bys=build_order_by("pagePath"), limit=0))
    second = client.run_report(build_request("pagePath", order_bys=build_order_by("pagePath"), offset=10_000, limit=1))
    assert (len(first.rows), first.row_count, second.row_count) == (10_000, 10_002, 10_002)
    assert get_cells(second) == [("/10000", "1")]


def test_an_empty_report_keeps_its_headers_and_time_zone(client, ga4_property):
    ga4_property.set_events(make_events([]))
    report = client.run_report(build_request("date"))
    assert (get_cells(report), report.row_count) == ([], 0)
    assert (report.dimension_headers[0].name, report.metadata.time_zone) == ("date", "UTC")


def test_several_ranges_are_filled_with_zeros(client):
    ranges = [build_date_range("2025-03-01", "2025-03-01"), build_date_range("2025-03-02", "2025-03-02", name="sunday")]
    report = client.run_report(
        build_request("date", date_ranges=ranges, order_bys=build_order_by("date") + build_order_by("dateRange"))
    )
    assert report.row_count == 2
    assert get_cells(report) == [
        ("20250301", "date_range_0", "2"),
        ("20250301", "sunday", "0"),
        ("20250302", "date_range_0", "0"),
        ("20250302", "sunday", "1"),
    ]


def test_relative_dates_use_the_property_time_zone_and_future_dates_are_empty(ga, client):
    events = make_events(Event(date(2025, 3, day), "ann") for day in (7, 8, 9, 10))
    ga.add_property(1, events, time_zone="America/Los_Angeles")
    assert set(fetch_values(client, "date", first="2daysAgo", last="yesterday")) == {"20250307", "20250308"}
    assert set(fetch_values(client, "date", first="today", last="2025-12-31")) == {"20250309"}


@pytest.mark.parametrize(
    ("invalid_request", "message"),
    [
        (build_request("pagepath"), r"Did you mean pagePath\? Field pagepath is not a valid dimension\. For"),
        (build_request("", "users"), r"Field users is not a valid metric\.  For"),
        (build_request("customEvent:other"), "not a valid dimension"),
        (build_request("dateRange"), "Field dateRange is not a dimension"),
        (build_request("", ""), "require dimensions and/or metrics"),
        (build_request("date date"), "Found duplicate dimensions: date"),
        (build_request("a b c d e f g h i j"), "limited to 9 dimensions"),
        (build_request("", "a b c d e f g h i j k"), "limited to 10 metrics"),
        (build_request(date_ranges=[]), "A dateRange is required"),
        (build_request(date_ranges=[build_date_range("today", "today")] * 5), "limited to 4 dateRanges"),
        (build_request(date_ranges=[build_date_range("today", "today", name="RESERVED_x")]), "cannot begin with"),
        (build_request(first="2015-08-13"), "start_date = 2015-08-13 must be greater than 2015-08-13"),
        (build_request(first="20250301"), "Invalid startDate : 20250301"),
        (build_request(last="2025-02-30"), "Invalid endDate"),
        (build_request(first="today"), "start_date must be less than or equal to end_date"),
        (build_request(limit=-1), "limit must be positive. The API received limit = -1"),
        (build_request(order_bys=build_order_by("date")), "Field date exists in OrderBy"),
        (build_request(property="properties/G-1"), "Invalid property ID: G-1"),
        (build_request(dimension_filter=build_greater_than_filter("sessions", 1)), "not a valid dimension"),
        (build_request(metric_filter=build_string_filter("country", "x")), "not a valid metric"),
        (
            build_request(dimension_filter=build_string_filter("country", "(?!x)", "FULL_REGEXP")),
            "Invalid regular expression",
        ),
        (build_request(dimension_filter=build_filter("country", in_list_filter={})), "at least one value"),
        (build_request(dimension_filter={"and_group": {}}), "at least one expression"),
    ],
)
def test_invalid_requests(client, invalid_request, message):
    with pytest.raises(InvalidArgument, match=message):
        client.run_report(invalid_request)


def test_unsupported_options_and_unknown_properties_are_rejected(client):
    with pytest.raises(MethodNotImplemented):
        client.run_report(build_request(metric_aggregations=["COUNT"]))
    with pytest.raises(PermissionDenied, match="sufficient permissions for this property"):
        client.run_report(build_request(property="properties/2"))


def test_batch_fails_if_any_request_is_invalid(client):
    def run_batch(*requests):
        return client.batch_run_reports({"property": "properties/1", "requests": requests}).reports

    assert [get_cells(report) for report in run_batch(build_request(), build_request("", "sessions"))] == [
        [("3",)],
        [("4",)],
    ]
    with pytest.raises(InvalidArgument, match="not a valid dimension"):
        run_batch(build_request(), build_request("nonsense"))
    with pytest.raises(InvalidArgument, match="limited to 5 requests"):
        run_batch(*[build_request()] * 6)
    with pytest.raises(InvalidArgument, match="same as the batch"):
        run_batch(build_request(property="properties/2"))


def test_every_listed_field_can_be_queried(client):
    metadata = client.get_metadata(name="properties/1/metadata")
    common_metadata = client.get_metadata(name="properties/0/metadata")
    names = {dimension.api_name for dimension in metadata.dimensions}
    assert names - {dimension.api_name for dimension in common_metadata.dimensions} == {"customEvent:plan"}
    cohort_fields = {
        field.api_name for field in (*metadata.dimensions, *metadata.metrics) if field.category == "Cohort"
    }
    assert all(client.run_report(build_request(name, "eventCount")).rows for name in names - cohort_fields)
    for name in {metric.api_name for metric in metadata.metrics} - cohort_fields:
        assert client.run_report(build_request("date", name, keep_empty_rows=True)).rows


def test_listed_fields_exist_in_the_recorded_metadata(client, shared_data):
    recorded = json.loads((shared_data / "ga4-api" / "metadata-property-0.json").read_text())
    metadata = client.get_metadata(name="properties/0/metadata")
    assert {dimension.api_name for dimension in metadata.dimensions} <= {
        dimension["apiName"] for dimension in recorded["dimensions"]
    }
    types = {(metric["apiName"], metric["type"]) for metric in recorded["metrics"]}
    assert {(metric.api_name, metric.type_.name) for metric in metadata.metrics} <= types


def test_sampling_reads_a_subset_and_scales_the_counts(client, ga4_property):
    ga4_property.set_events(make_events(Event(SAT if index % 3 else SUN, f"user {index}") for index in range(900)))
    ga4_property.sample_above_events = 300
    report = client.run_report(build_request("date"))
    [sampling] = report.metadata.sampling_metadatas
    assert (sampling.samples_read_count, sampling.sampling_space_size) == (300, 900)
    saturday = int(dict(get_cells(report))["20250301"])
    assert saturday % 3 == 0
    assert 0 < abs(saturday - 600) < 100
    assert not client.run_report(build_request("date", first="2025-03-02")).metadata.sampling_metadatas


def test_rare_rows_are_aggregated_into_the_other_row(client, ga4_property):
    ga4_property.other_row = ga4_property.thresholded = True
    report = client.run_report(build_request("date", "eventCount"))
    assert dict(get_cells(report)) == {"20250301": "4", "20250302": "1", "(other)": "1"}
    assert report.metadata.data_loss_from_other_row
    assert report.metadata.subject_to_thresholding


def test_a_filter_hides_the_other_row_of_a_long_range(client, ga4_property):
    request = build_request("date", dimension_filter=build_string_filter("deviceCategory", "desktop"))
    ga4_property.hidden_other_row_above_days = 1_000
    complete = client.run_report(request)
    ga4_property.hidden_other_row_above_days = 1
    hidden, unfiltered = client.run_report(request), client.run_report(build_request("date"))
    assert (bool(complete.rows), complete.metadata.data_loss_from_other_row) == (True, False)
    assert (hidden.row_count, hidden.metadata.data_loss_from_other_row) == (0, True)
    assert (unfiltered.row_count, unfiltered.metadata.data_loss_from_other_row) == (3, False)


def test_only_revenue_is_rejected_for_a_range_that_ends_in_the_future(client, ga4_property):
    assert client.run_report(build_request(metrics="purchaseRevenue", last=str(ga4_property.today))).rows
    assert client.run_report(build_request(last="2025-03-11")).rows
    with pytest.raises(InvalidArgument, match="Future currency exchange rate"):
        client.run_report(build_request(metrics="purchaseRevenue", last="2025-03-11"))


def test_retention_truncates_only_filtered_reports(client, ga4_property):
    ga4_property.retained_from = SUN
    unfiltered = client.run_report(build_request("date"))
    filtered = client.run_report(
        build_request("date", dimension_filter=build_string_filter("deviceCategory", "desktop"))
    )
    assert (unfiltered.row_count, list(unfiltered.metadata.data_truncation_reasons)) == (3, [])
    assert set(dict(get_cells(filtered))) == {"20250302", "20250304"}
    [reason] = filtered.metadata.data_truncation_reasons
    assert reason.data_truncation_date == "2025-03-01"
    assert [(date_range.start_date, date_range.end_date) for date_range in reason.data_truncation_date_ranges] == [
        ("2025-03-01",) * 2
    ]


def test_a_restricted_metric_returns_zero_and_is_rejected_in_filters(client, ga4_property):
    ga4_property.restricted_metrics = {"purchaseRevenue"}
    report = client.run_report(build_request("", "totalUsers purchaseRevenue"))
    assert get_cells(report) == [("3", "0")]
    [restriction] = report.metadata.schema_restriction_response.active_metric_restrictions
    assert restriction.metric_name == "purchaseRevenue"
    with pytest.raises(InvalidArgument, match="restricted"):
        client.run_report(build_request(metric_filter=build_greater_than_filter("purchaseRevenue", 0)))


def test_real_shards_produce_the_reference_values(ga, client, shared_data):
    expected = json.loads((shared_data / "ga4-export" / "expected.json").read_text())
    ga.add_property(1, shared_data / "ga4-export" / "merch-store")
    for event, days in expected["daily_users"].items():
        users = fetch_values(
            client, "date", first="2020-12-19", dimension_filter=build_string_filter("eventName", event)
        )
        assert {day: int(users[day.replace("-", "")]) for day in days} == days

    cart_options = {
        "first": "2020-12-21",
        "last": "2020-12-27",
        "dimension_filter": build_string_filter("eventName", "add_to_cart"),
    }
    assert expected["add_to_cart_week_2020-12-21_to_27"] == {
        "distinct_users": int(fetch_values(client, "isoYearIsoWeek", **cart_options)["202052"]),
        "sum_of_daily_users": sum(map(int, fetch_values(client, "date", **cart_options).values())),
    }
    pages = fetch_values(client, "pagePath", "screenPageViews", *expected["days"], limit=5)
    assert [[page, int(views)] for page, views in pages.items()] == expected["top_pagePath_by_page_view_events"]
