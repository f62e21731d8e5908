"""Every value in expected.json, which was computed row by row from Google's sample of a real shop."""

import json
from datetime import date

import pyarrow.parquet as pq
import pytest

from webfunnel.analyses.api import open_files


def check_expected_values(events, shared_data):
    expected = json.loads((shared_data / "ga4-export/expected.json").read_text())
    days = dict(zip(("first_day", "last_day"), map(date.fromisoformat, expected["days"]), strict=True))
    for funnel in expected["funnels"]:
        window = funnel["window_seconds"] and f"{funnel['window_seconds']}s"
        assert events.funnel(funnel["steps"], window, **days)["users"].to_pylist() == funnel["users"]

    for funnel in expected["held_funnels"]:
        assert events.funnel(funnel["steps"], hold=funnel["hold"], **days)["users"].to_pylist() == funnel["users"]
    funnel = expected["any_order_funnel"]
    table = events.funnel(funnel["steps"], f"{funnel['window_seconds']}s", order="any", **days)
    assert table["users"].to_pylist() == funnel["users"]
    retention = events.retention("first_visit", "session_start", per="week", **days).to_pylist()
    assert {f"{row['cohort']} +{row['period']}": row["users"] for row in retention} == expected[
        "weekly_retention_first_visit_to_session_start"
    ]
    revenue = events.top("deviceCategory", events=["purchase"], sum="purchaseRevenue", **days).to_pylist()
    assert {row["value"]: row["sum"] for row in revenue} == expected["purchase_revenue_usd_by_deviceCategory"]
    credited = events.attribution(**days).group_by("model").aggregate([("revenue", "sum")])["revenue_sum"]
    assert credited.to_pylist() == pytest.approx([sum(row["sum"] for row in revenue)] * 3)

    day = date(2020, 12, 21)
    by_device = events.segment(["add_to_cart"], by="deviceCategory", first_day=day, last_day=day).to_pylist()
    assert {row["deviceCategory"]: {"events": row["events"], "users": row["users"]} for row in by_device} == expected[
        "add_to_cart_by_deviceCategory_on_2020-12-21"
    ]
    for name, users in expected["daily_users"].items():
        assert (
            users.items()
            <= {str(row["date"]): row["users"] for row in events.segment([name], **days).to_pylist()}.items()
        )
    week = {"first_day": day, "last_day": date(2020, 12, 27)}
    assert {
        "distinct_users": events.segment(["add_to_cart"], per="week", **week)["users"].to_pylist(),
        "sum_of_daily_users": [sum(events.segment(["add_to_cart"], **week)["users"].to_pylist())],
    } == {name: [users] for name, users in expected["add_to_cart_week_2020-12-21_to_27"].items()}

    top = events.top("pagePath", events=["page_view"], limit=5, **days).to_pylist()
    assert [[row["value"], row["count"]] for row in top] == expected["top_pagePath_by_page_view_events"]
    flows = {row["path"]: row["users"] for row in events.flows("view_item", depth=3, **days).to_pylist()}
    assert expected["flows_from_view_item_depth_3"].items() <= flows.items()


def test_expected_values_on_duckdb(real_store, shared_data):
    with real_store.open_events() as events:
        check_expected_values(events, shared_data)


def test_expected_values_on_raw_files(shared_data):
    with open_files(shared_data / "ga4-export/merch-store") as events:
        check_expected_values(events, shared_data)


def test_expected_values_on_bigquery(real_store, bigquery_export, shared_data):
    """This loads DuckDB's flattened rows, because flattening on the emulator is slow and the export tests cover it."""
    rows = pq.read_table(real_store.directory / "store/events").drop_columns(["params", "user_properties"])
    bigquery_export.bigquery.load_table(
        f"{bigquery_export.export_options['store']}.events", rows, partitioned_by="date"
    )
    with bigquery_export.open_events() as events:
        check_expected_values(events, shared_data)
