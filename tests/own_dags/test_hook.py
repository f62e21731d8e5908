import json
from datetime import date

import pyarrow as pa
import pytest

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, make_march_date
from webfunnel.hooks import GA4DataHook
from webfunnel.problems import Problem, RetryAfterError


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.delenv("AIRFLOW_CONN_WAREHOUSE")
    return GA4DataHook(str(PROPERTY_ID))


def test_a_report_has_all_pages_with_typed_columns_and_flags(hook, funnel):
    table = hook.run_report(
        dimensions="date",
        metrics=[{"name": "totalUsers", "type": "integer"}, "purchaseRevenue"],
        filter="eventName==purchase",
        start_date=make_march_date(11),
        page_size=3,
    )
    assert dict(zip(table.column_names, table.schema.types, strict=True)) == {
        "property_id": pa.int64(),
        "date": pa.date32(),
        "total_users": pa.int64(),
        "purchase_revenue": pa.decimal128(38, 18),
        "currency": pa.string(),
    }
    assert table["date"].to_pylist() == list(map(make_march_date, range(11, 18)))
    assert table["total_users"].to_pylist() == [3] * 7
    assert [call.reports[0].offset for call in funnel.ga.calls if call.method == "RunReport"] == [0, 3, 6]
    assert {key: json.loads(value) for key, value in table.schema.metadata.items()} == {
        b"date_ranges": [["2026-03-11", "2026-03-17"]],
        b"quality_flags": ["provisional"],
        b"warnings": [],
    }


def test_relative_dates_are_in_the_time_zone_of_the_property(hook, funnel):
    funnel.ga.add_property(PROPERTY_ID, make_events(generate_events()), time_zone="America/Los_Angeles")
    table = hook.run_report(dimensions=["date"], metrics=["totalUsers"], start_date="yesterday")
    assert table["date"].to_pylist() == [make_march_date(16)]


def test_an_empty_report_has_its_columns(hook):
    table = hook.run_report(metrics=["sessions"], start_date=date(2025, 1, 1), end_date="2025-01-02")
    assert (table.num_rows, table.column_names) == (0, ["property_id", "sessions"])


def test_arguments_override_a_preset(hook):
    table = hook.run_report("overview", metrics=["totalUsers"], limit=2)
    assert (table.num_rows, table.column_names[1], table.column_names[-1]) == (2, "date", "total_users")


def test_fields_are_listed(hook):
    types = {row["name"]: row["metric_type"] for row in hook.list_fields().to_pylist()}
    assert (types["date"], types["sessions"]) == (None, "integer")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "has no dimensions or metrics"),
        ({"preset": "nonsense"}, "No preset report is called nonsense"),
        ({"metrics": ["sesions"]}, "Did you mean sessions"),
        ({"metrics": ["sessions"], "start_date": "soon"}, "start_date cannot be 'soon'"),
        ({"metrics": ["sessions"], "start_date": "today"}, "after its end"),
    ],
)
def test_invalid_arguments_are_named(hook, arguments, message):
    with pytest.raises(Problem, match=message):
        hook.run_report(**arguments)


def test_an_invalid_property_id_is_rejected():
    with pytest.raises(Problem, match="property_id cannot be 'G-ABC'"):
        GA4DataHook("G-ABC")


def test_an_exhausted_quota_says_when_to_retry(hook, funnel):
    funnel.ga.inject_failure("hourly_quota", when=lambda call: call.method == "RunReport")
    with pytest.raises(RetryAfterError) as error:
        hook.run_report(metrics=["sessions"])
    assert error.value.retry_at > funnel.clock.now
