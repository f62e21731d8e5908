"""Items, revenue, sessions and app fields."""

import json
from dataclasses import replace
from datetime import time

import pyarrow.parquet as pq
import pytest

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.engines.store_format import ADDED_COLUMNS
from webfunnel.problems import Problem

FIRST, SECOND = make_march_date(1), make_march_date(2)


def make_item(name, revenue, brand="Acme"):
    params = [{"key": "colour", "value": {"string_value": "red" if name == "Mug" else "blue"}}]
    amounts = {"item_revenue": 2 * revenue, "item_revenue_in_usd": revenue, "quantity": 2}
    return {"item_name": name, "item_brand": brand, "item_params": params, **amounts}


def make_purchase(day, user, transaction_id, items, currency="EUR"):
    revenue = sum(item["item_revenue_in_usd"] for item in items)
    amounts = {"revenue": 2 * revenue, "revenue_usd": revenue, "items": items}
    return Event(day, user, "purchase", params={"currency": currency}, transaction_id=transaction_id, **amounts)


ORDER = make_purchase(
    FIRST, "ada", "T1", [make_item("Mug", 10.0), make_item("Mug", 5.0), make_item("Tent", 85.0, "Peak")]
)
OVERNIGHT = {"ga_session_id": 7}
EVENTS = [
    Event(FIRST, "ada", "view_item", items=[make_item("Mug", 0.0), make_item("Tent", 0.0, "Peak")]),
    ORDER,
    replace(ORDER, time_of_day=time(13)),
    Event(FIRST, "bo", page="/sale", time_of_day=time(23, 59), params=OVERNIGHT),
    Event(SECOND, "bo", page="/next", time_of_day=time(0, 1), params=OVERNIGHT | {"session_engaged": "1"}),
    replace(ORDER, day=SECOND),
    make_purchase(SECOND, "bo", "T1", [make_item("Mug", 20.0)], "GBP"),
    make_purchase(SECOND, "cy", "(not set)", [make_item("Mug", 1.0)]),
    make_purchase(SECOND, "cy", "(not set)", [make_item("Mug", 3.0)]),
]


def load_events(export):
    for day in (FIRST, SECOND):
        export.write_source_table(f"events_{day:%Y%m%d}", [event for event in EVENTS if event.day == day])
    export.run_jobs()


def get_rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def test_items_revenue_and_sessions_on_each_engine(export):
    load_events(export)
    with export.open_events() as events:
        daily = events.segment(["purchase"], sum="purchaseRevenue")
        second_day = events.segment(["purchase"], sum="purchaseRevenue", first_day=SECOND)
        items = events.top("itemName", events=["purchase"], sum="itemRevenue")
        red_items = events.top("upper(itemBrand)", where="customItem:colour==red", sum="itemQuantity")
        brands = events.segment(["view_item"], by="itemBrand")
        local = events.top("currencyCode", events=["purchase"], sum="purchaseRevenueLocal")
        sessions = events.segment(["page_view"], by="landingPage", sessions=True)
        funnel = events.funnel(["view_item", "eventName==purchase;itemBrand==Peak"], sum="itemRevenue")
    assert daily.column_names == ["date", "events", "users", "sum", "transactions", "average_order_value"]
    assert get_rows(daily) == [(FIRST, 2, 1, 100, 1, 100), (SECOND, 4, 3, 24, 3, 8)]
    assert get_rows(second_day) == get_rows(daily)[1:]
    assert get_rows(items) == [("Tent", 3, 85, 1, 85), ("Mug", 6, 39, 4, 9.75)]
    assert get_rows(brands) == [(FIRST, "Acme", 1, 1), (FIRST, "Peak", 1, 1)]
    assert get_rows(red_items) == [("ACME", 7, 12)]
    assert [(value, total) for value, _, total, *_ in get_rows(local)] == [("EUR", 208), ("GBP", 40)]
    assert get_rows(sessions) == [(day, "/sale", 1, 1, 1, 1, 1) for day in (FIRST, SECOND)]
    assert funnel["sum"].to_pylist() == [0, 85]


@pytest.mark.parametrize(
    ("where", "event_count"),
    [("itemName==Mug;itemBrand==Peak", 0), ("itemName==Tent;itemBrand==Peak", 4), ("itemName==(not set)", 2)],
)
def test_one_item_must_match_the_whole_filter(open_events, where, event_count):
    with open_events(EVENTS) as events:
        assert sum(events.segment(where=where)["events"].to_pylist()) == event_count


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sum": "purchaseRevenueLocal"}, r"several currencies \(EUR, GBP\)"),
        ({"sum": "purchaseRevenue", "by": "itemName"}, "cannot be divided among the event's items"),
        ({"sum": "revenue"}, "sum cannot be 'revenue'. Use purchaseRevenue"),
        ({"user": "itemName"}, "an event has several items"),
        ({"by": "customItem:color"}, "The nearest are customItem:colour"),
    ],
)
def test_meaningless_sum_or_unit_is_rejected(open_events, options, message):
    with open_events(EVENTS) as events, pytest.raises(Problem, match=message):
        events.segment(**options)


def test_parameter_that_is_not_a_finite_number_adds_nothing(open_events):
    with open_events([Event(FIRST, "ada", params={"value": value}) for value in (1.5, "2", "NaN", "free")]) as events:
        assert events.segment(sum="customEvent:value")["sum"].to_pylist() == [3.5]


def test_flows_by_screen_and_app_fields(open_events):
    screens = [{"firebase_screen": "Home"}, {"firebase_screen_class": "CartActivity"}]
    views = [Event(FIRST, "ada", "screen_view", params=params, app_version="1.2") for params in screens]
    with open_events([views[0], Event(FIRST, "ada", "scroll"), views[1]]) as events:
        assert events.flows("screenName==Home", by="screen")["path"].to_pylist() == ["Home", "Home > CartActivity"]
        assert get_rows(events.top("appVersion", where="platform==WEB")) == [("1.2", 2)]


def test_dates_stored_without_the_new_columns_are_flagged(duckdb_export):
    load_events(duckdb_export)
    path = duckdb_export.directory / f"store/events/{FIRST}.parquet"
    pq.write_table(pq.read_table(path).drop_columns(list(ADDED_COLUMNS)), path)
    with duckdb_export.open_events() as events:
        revenue, counts = events.segment(sum="purchaseRevenue", sessions=True), events.segment()
        second_day = events.segment(sum="purchaseRevenue", first_day=SECOND)
    assert revenue["sum"].to_pylist() == [None, 24]
    assert revenue["engagement_rate"].to_pylist()[0] is None
    assert json.loads(revenue.schema.metadata[b"notes"])[0].endswith("derived channels: 2026-03-01.")
    flags = [table.schema.metadata[b"missing_fields"] for table in (revenue, counts, second_day)]
    assert flags == [b"True", b"False", b"False"]
