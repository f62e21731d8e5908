from datetime import date

import grpc
import pytest
from google.analytics.data_v1alpha import AlphaAnalyticsDataClient
from google.analytics.data_v1alpha.services.alpha_analytics_data.transports import AlphaAnalyticsDataGrpcTransport
from google.api_core.exceptions import InvalidArgument, MethodNotImplemented

from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server

FIRST_DATE, SECOND_DATE = date(2025, 3, 1), date(2025, 3, 2)
EVENTS = [
    *(Event(FIRST_DATE, user, "view", country=country) for user, country in zip("abcdefgh", "AABCDEFG", strict=True)),
    Event(FIRST_DATE, "a", "buy"),
    Event(SECOND_DATE, "b", "buy"),
]
VIEW, BUY = (
    {"name": name, "filter_expression": {"funnel_event_filter": {"event_name": name}}} for name in ("view", "buy")
)
COUNTRY = {"breakdown_dimension": {"name": "country"}}


@pytest.fixture(scope="module")
def run_funnel_report():
    with FakeGA4Server() as ga, grpc.insecure_channel(ga.host) as channel:
        ga.add_property(1, make_events(EVENTS))
        client = AlphaAnalyticsDataClient(transport=AlphaAnalyticsDataGrpcTransport(channel=channel))
        request = {
            "property": "properties/1",
            "date_ranges": [{"start_date": str(FIRST_DATE), "end_date": str(SECOND_DATE)}],
            "funnel": {"steps": [VIEW, BUY]},
        }
        yield lambda **fields: client.run_funnel_report(request | fields)


def get_cells(report):
    return [[cell.value for cell in (*row.dimension_values, *row.metric_values)] for row in report.rows]


def test_steps_are_numbered_and_include_their_rates(run_funnel_report):
    assert get_cells(run_funnel_report().funnel_table) == [
        ["1. view", "8", "0.25", "6", "0.75"],
        ["2. buy", "2", "1", "0", "0"],
    ]


def test_a_breakdown_has_totals_and_five_values_by_default(run_funnel_report):
    rows = [row[1:3] for row in get_cells(run_funnel_report(funnel_breakdown=COUNTRY).funnel_table)]
    assert rows == [
        ["RESERVED_TOTAL", "8"],
        ["A", "2"],
        *([country, "1"] for country in "BCDE"),
        ["RESERVED_TOTAL", "2"],
        ["A", "2"],
    ]


def test_trended_funnel_adds_dates_only_to_the_visualization(run_funnel_report):
    response = run_funnel_report(funnel_visualization_type="TRENDED_FUNNEL")
    assert get_cells(response.funnel_visualization) == [
        ["1. view", "20250301", "8"],
        ["2. buy", "20250301", "1"],
        ["2. buy", "20250302", "1"],
    ]
    assert response.funnel_table == run_funnel_report().funnel_table


@pytest.mark.parametrize(
    ("fields", "error_type", "message"),
    [
        ({"funnel_breakdown": COUNTRY | {"limit": 16}}, InvalidArgument, "cannot exceed 15"),
        ({"funnel": {"steps": [VIEW] * 11}}, InvalidArgument, "10 steps"),
        ({"funnel": {"steps": [{"name": "bare"}]}}, InvalidArgument, "must have one of"),
        (
            {"funnel": {"steps": [{"filter_expression": {"funnel_field_filter": {"field_name": "pagePath"}}}]}},
            InvalidArgument,
            "not currently supported inside segments & funnel steps",
        ),
        ({"funnel": {"steps": [VIEW], "is_open_funnel": True}}, MethodNotImplemented, "open funnels"),
    ],
)
def test_invalid_and_unsupported_requests_are_rejected(run_funnel_report, fields, error_type, message):
    with pytest.raises(error_type, match=message):
        run_funnel_report(**fields)
