from datetime import UTC, date, datetime, time

import pytest
from google.api_core.exceptions import InvalidArgument

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server

SUNDAY, MONDAY = date(2024, 12, 29), date(2024, 12, 30)
EVENTS = [
    Event(SUNDAY, "ann", "first_visit", time_of_day=time(14, 5), params={"score": 2}),
    Event(MONDAY, "ann", time_of_day=time(23, 59), params={"score": 0.5, "page_referrer": "https://a.example"}),
    Event(MONDAY, "ann", time_of_day=time(23, 59), params={"score": "high"}),
    Event(MONDAY, "bob", time_of_day=time(14, 30)),
]
INCOMPATIBLE_PATTERN = "Please remove {} to make the request compatible.* dimensions & metrics are incompatible"


@pytest.fixture
def ga():
    with FakeGA4Server(clock=lambda: datetime(2025, 1, 10, tzinfo=UTC)) as ga:
        yield ga


@pytest.fixture
def ga4_property(ga):
    return ga.add_property(1, make_events(EVENTS), "America/New_York", custom_metrics={"score": "TYPE_INTEGER"})


def build_request(dimensions="", metrics="eventCount", **overrides):
    return {
        "property": "properties/1",
        "dimensions": [{"name": name} for name in dimensions.split()],
        "metrics": [{"name": name} for name in metrics.split()],
        **overrides,
    }


def run_report(client, report_request):
    return client.run_report(report_request | {"date_ranges": [{"start_date": "2024-12-01", "end_date": "today"}]})


def get_values_by_dimension(report):
    return {row.dimension_values[0].value: row.metric_values[0].value for row in report.rows}


def fetch_compatibility(client, report_request):
    response = client.check_compatibility(report_request)
    return {
        entry.dimension_metadata.api_name: entry.compatibility.name for entry in response.dimension_compatibilities
    } | {entry.metric_metadata.api_name: entry.compatibility.name for entry in response.metric_compatibilities}


def build_not_empty_filter(field):
    return {"and_group": {"expressions": [{"not_expression": {"filter": {"field_name": field, "empty_filter": {}}}}]}}


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        ("dateHour", {"2024122909": "1", "2024123009": "1", "2024123018": "2"}),
        ("dateHourMinute", {"202412290905": "1", "202412300930": "1", "202412301859": "2"}),
        ("hour", {"09": "2", "18": "2"}),
        ("dayOfWeek", {"0": "1", "1": "3"}),
        ("month", {"12": "4"}),
        ("year", {"2024": "4"}),
        ("isoYear", {"2024": "1", "2025": "3"}),
        ("firstSessionDate", {"20241229": "3", "(not set)": "1"}),
    ],
)
def test_time_dimensions_use_the_property_time_zone(client, dimension, expected):
    assert get_values_by_dimension(run_report(client, build_request(dimension))) == expected


def test_a_rate_is_not_scaled_by_sampling(client, ga4_property):
    assert get_values_by_dimension(run_report(client, build_request("year", "eventsPerSession"))) == {
        "2024": "1.3333333333333333"
    }
    ga4_property.set_events(make_events(Event(MONDAY, f"user {index // 2}") for index in range(40)))
    ga4_property.sample_above_events = 10
    assert get_values_by_dimension(run_report(client, build_request("year", "eventsPerSession"))) == {"2024": "2"}


def test_a_custom_integer_metric_keeps_its_fractional_part(client):
    report = run_report(client, build_request("date", "customEvent:score"))
    assert report.metric_headers[0].type_.name == "TYPE_INTEGER"
    assert get_values_by_dimension(report) == {"20241229": "2", "20241230": "0.5"}


def test_every_field_is_described(client):
    metadata = client.get_metadata(name="properties/1/metadata")
    assert all(field.description and field.category for field in [*metadata.dimensions, *metadata.metrics])
    assert [metric.api_name for metric in metadata.metrics if metric.custom_definition] == ["customEvent:score"]


def test_currency_defaults_to_the_property_currency(client, ga4_property):
    ga4_property.currency = "EUR"
    assert [run_report(client, build_request(currency_code=code)).metadata.currency_code for code in ("", "JPY")] == [
        "EUR",
        "JPY",
    ]


def test_check_compatibility_labels_the_unused_fields(client, ga4_property):
    ga4_property.incompatible_pairs = {frozenset({"country", "sessions"}), frozenset({"browser", "hour"})}
    report_request = build_request("country", dimension_filter=build_not_empty_filter("browser"))
    compatibility = fetch_compatibility(client, report_request)
    assert [compatibility.get(name) for name in ("date", "sessions", "country")] == ["COMPATIBLE", "INCOMPATIBLE", None]
    assert set(fetch_compatibility(client, report_request | {"compatibility_filter": "INCOMPATIBLE"})) == {
        "sessions",
        "hour",
    }


@pytest.mark.parametrize("send_request", [run_report, fetch_compatibility])
@pytest.mark.parametrize(
    ("report_request", "message"),
    [
        (build_request("country", "keyEvents"), INCOMPATIBLE_PATTERN.format("keyEvents")),
        (build_request("country", "conversions"), INCOMPATIBLE_PATTERN.format("keyEvents")),
        (
            build_request("date", "keyEvents", dimension_filter=build_not_empty_filter("country")),
            INCOMPATIBLE_PATTERN.format("keyEvents"),
        ),
        (
            build_request("country", metric_filter=build_not_empty_filter("keyEvents")),
            INCOMPATIBLE_PATTERN.format("keyEvents"),
        ),
        (build_request("countryy"), "Field countryy is not a valid dimension"),
    ],
)
def test_incompatible_or_unknown_fields_fail_the_call(client, ga4_property, send_request, report_request, message):
    ga4_property.incompatible_pairs = {frozenset({"country", "keyEvents"})}
    with pytest.raises(InvalidArgument, match=message):
        send_request(client, report_request)


def test_repeat_page_applies_only_to_a_request_with_an_offset(ga, client):
    ga.inject_failure("repeat_page")
    pages = [
        list(get_values_by_dimension(run_report(client, build_request("date", limit=1, offset=offset))))
        for offset in (0, 1, 1)
    ]
    assert pages == [["20241230"], ["20241230"], ["20241229"]]
    assert [call.reports[0].offset for call in ga.calls] == [0, 1, 1]


def test_unset_cell_clears_empty_dimension_values(ga, client):
    ga.inject_failure("unset_cell")
    reports = [run_report(client, build_request("pageReferrer")) for _ in range(2)]
    assert [["value" in row.dimension_values[0] for row in report.rows] for report in reports] == [
        [False, True],
        [True, True],
    ]
    assert get_values_by_dimension(reports[0]) == get_values_by_dimension(reports[1])
