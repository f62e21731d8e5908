"""Grouped counts and sums: per period (`segment`), and for the most common values of a key (`top`)."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

from webfunnel.analyses.breakdowns import VALUE_SEPARATOR, format_label
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.fields import SESSION_KEY
from webfunnel.analyses.measures import round_amount
from webfunnel.analyses.query_builder import IS_TRANSACTION, QueryBuilder
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import Segment, Top, list_keys
from webfunnel.engines.engine import Engine
from webfunnel.problems import Problem

TOP_COLUMNS = {"value": "string", "count": "int64"}
_NO_VALUE = "cast(null as string)"
# Each of these columns is the quotient of two others.
_RATIOS = {"engagement_rate": ("engaged_sessions", "sessions"), "average_order_value": ("sum", "transactions")}


class _Selection(NamedTuple):
    """The SQL that yields one row per matching event and value. An event with several items has each one's value."""

    table: str
    condition: str
    value: str
    aggregates: dict[str, str]
    """The aggregates of the option `sum`, by column name."""


class SegmentCounts(NamedTuple):
    """The rows of a segment, before the notes of its whole period are added."""

    builder: QueryBuilder
    columns: dict[str, str]
    rows: list[dict[str, Any]]
    events_without_user: Counter[date]
    """By the first date of each period."""


def compute_segment(source: StoredEvents, spec: Segment) -> AnalysisResult:
    """Return the counts of events and distinct users per period, and per value of `spec.by` if it is set."""
    builder, columns, rows, events_without_user = count_segment(source, spec)
    return builder.build_result(columns, rows, events_without_user.total(), builder.format_partial_periods(spec.per))


def count_segment(source: StoredEvents, spec: Segment) -> SegmentCounts:
    """Run the queries of `compute_segment`, and return their counts."""
    session_columns = ("user_pseudo_id", "session_id", "is_engaged_session") if spec.sessions else ()
    builder = QueryBuilder(source, spec, session_columns)
    selection = _select_events(builder, spec)
    aggregates = {"events": "count(*)", "users": f"count(distinct {builder.user})"}
    if spec.sessions:
        engaged_session_count = f"count(distinct if(is_engaged_session, {SESSION_KEY}, null))"
        aggregates["sessions"] = f"count(distinct {SESSION_KEY})"
        aggregates["engaged_sessions"] = f"if(max(store_format) is null, null, {engaged_session_count})"
    aggregates |= selection.aggregates
    period = builder.compile_period(spec.per)
    counts = builder.engine.fetch_rows(
        builder.render_query("segment", selection=selection, period=period, aggregates=aggregates)
    )
    if not spec.by:
        empty_periods = {period.first for period in builder.list_periods(spec.per)} - {row[0] for row in counts}
        counts = sorted(counts + [(start, None, *[0] * len(aggregates), 0) for start in empty_periods])

    metric_columns = _get_column_types(aggregates)
    # A breakdown by date would otherwise have the same column name as the period.
    by_columns = ["date_value" if key == "date" else key for key in list_keys(spec.by)]
    rows = [
        {"date": start, "value": format_label(value)}
        | dict(zip(by_columns, (value or "").split(VALUE_SEPARATOR, len(by_columns) - 1), strict=False))
        | _add_ratios(dict(zip(aggregates, metrics, strict=True)))
        for start, value, *metrics, _ in counts
    ]
    columns = {"date": "date32", **dict.fromkeys(by_columns, "string"), **metric_columns}
    if selection.table != builder.events_table:  # an event can be in several rows, so it is counted without its items
        condition = builder.match_any_item(builder.compile_selection(spec.events, spec.where))
        selection = _Selection(builder.events_table, f"{condition} and {builder.user} is null", _NO_VALUE, {})
        counts = builder.engine.fetch_rows(
            builder.render_query("segment", selection=selection, period=period, aggregates={})
        )
    events_without_user = Counter[date]()
    for start, *_, event_count in counts:
        events_without_user[start] += event_count
    return SegmentCounts(builder, columns, rows, events_without_user)


def compute_top_values(source: StoredEvents, spec: Top) -> AnalysisResult:
    """Return the `spec.limit` values of the key `spec.by` with the largest count, or else the largest `spec.sum`."""
    builder = QueryBuilder(source, spec)
    table, condition, value, aggregates = _select_events(builder, spec)
    counts_users = spec.count == "users"
    aggregates = {"count": f"count(distinct {builder.user})" if counts_users else "count(*)", **aggregates}
    rows, notes = count_values(builder.engine, table, value, spec.limit, spec.count, condition, aggregates)
    events_without_user = 0
    if counts_users:
        condition = builder.match_any_item(builder.compile_selection(spec.events, spec.where))
        events_without_user = builder.count_events_without_user(condition)
    return builder.build_result({"value": "string", **_get_column_types(aggregates)}, rows, events_without_user, notes)


def count_values(
    engine: Engine,
    table: str,
    key: str,
    limit: int,
    unit: str,
    condition: str = "true",
    aggregates: Mapping[str, str] | None = None,
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the `limit` top values of the SQL `key` in `table`, and a note with the count that has no value.

    `aggregates` has the SQL of `count`, which defaults to the number of rows, and `unit` names it in the note. If it
    also has `sum`, that ranks the values.
    """
    aggregates = aggregates or {"count": "count(*)"}
    query = engine.dialect.render("top", rows=table, key=key, condition=condition, aggregates=aggregates, limit=limit)
    rows = [
        {"value": format_label(value), **_add_ratios(dict(zip(aggregates, metrics, strict=True)))}
        for value, *metrics in engine.fetch_rows(query)
        if any(metrics)
    ]
    notes = [
        f"{unit.capitalize()} with no value: {row['count']:,}"
        + (f", with a sum of {row['sum']:,.2f}." if row.get("sum") else ".")
        for row in rows
        if row["value"] is None
    ]
    return [row for row in rows if row["value"] is not None][:limit], notes


def _select_events(builder: QueryBuilder, spec: Segment | Top) -> _Selection:
    item_condition = builder.compile_selection(spec.events, spec.where)
    condition = builder.match_any_item(item_condition)
    builder.restrict_rows(spec.events, allows_duplicates=False)
    value = builder.compile_breakdown(spec.by) if spec.by else _NO_VALUE
    measure = builder.compile_measure(spec.sum) if spec.sum else None
    if measure and builder.reads_item(value) and not builder.reads_item(measure.sql):
        raise Problem(
            f"{spec.sum} belongs to a whole event, so it cannot be divided among the event's items.",
            "Sum itemRevenue or itemQuantity, or group by a field of the event.",
        )
    if measure and "currencycode" not in {key.replace("_", "").lower() for key in list_keys(spec.by)}:
        builder.validate_currency(measure, f"{condition} and {builder.compile_amount(measure, item_condition)} <> 0")
    table = builder.events_table
    if builder.reads_item(value):
        item_values = builder.macros.list_distinct_item_values(value, item_condition)
        table = f"{table} cross join {builder.dialect.sql.unnest_as(item_values, 'item_value')}"
        condition, value, item_condition = "true", "item_value", f"{item_condition} and {value} = item_value"
    aggregates = {"sum": f"sum({builder.compile_amount(measure, item_condition)})"} if measure else {}
    if measure and measure.is_revenue:
        aggregates["transactions"] = f"count(if({IS_TRANSACTION}, 1, null))"
    return _Selection(table, condition, value, aggregates)


def _get_column_types(aggregates: Mapping[str, str]) -> dict[str, str]:
    """Return the Arrow type of each aggregate, and of each ratio after the later one of its operands."""
    columns = {}
    for name in aggregates:
        columns[name] = "double" if name == "sum" else "int64"
        columns |= {ratio: "double" for ratio, operands in _RATIOS.items() if columns.keys() >= set(operands)}
    return columns


def _add_ratios(metrics: dict[str, Any]) -> dict[str, Any]:
    if "sum" in metrics:
        metrics["sum"] = round_amount(metrics["sum"])
    return metrics | {
        name: None if metrics[dividend] is None or not metrics[divisor] else metrics[dividend] / metrics[divisor]
        for name, (dividend, divisor) in _RATIOS.items()
        if divisor in metrics
    }
