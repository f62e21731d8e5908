"""Computes the metric values of one report over one date range."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any

import duckdb
from google.analytics.data_v1beta.types import MetricAggregation

from sandbox.ga4.cohorts import parse_cohorts, select_cohort_events
from sandbox.ga4.errors import build_invalid_argument_error, build_unsupported_error
from sandbox.ga4.fields import OPERAND
from sandbox.ga4.filters import Bindings, compile_filter
from sandbox.ga4.property import Property

Key = tuple[str, ...]


@dataclass(frozen=True)
class Aggregate:
    """The metric values by dimension key, with the event counts for the sampling metadata."""

    rows: dict[Key, tuple[float, ...]]
    event_count: int
    sampled_event_count: int
    has_hidden_other_row: bool
    total: tuple[float, ...] | None
    """The metrics over the events of all rows, if the request has the aggregation TOTAL."""


def build_sample_query(
    db: duckdb.DuckDBPyConnection, ga4_property: Property, first: date, last: date, bind: Bindings
) -> tuple[str, int, int]:
    """Return the SQL for the events that a report reads, the total event count and the sampled event count."""
    source = f"from events where day between {bind(first)} and {bind(last)}"
    [(event_count,)] = db.execute(f"select count(*) {source}", bind.values).fetchall()
    sampled_event_count = min(event_count, ga4_property.sample_above_events)
    if sampled_event_count < event_count:
        # Sampling is by user, so that user counts scale in the same way as event counts.
        source += f" order by sample_key, rowid limit {bind(sampled_event_count)}"
    return source, event_count, sampled_event_count


def aggregate_events(
    db: duckdb.DuckDBPyConnection, ga4_property: Property, request: Any, first: date, last: date
) -> Aggregate:
    """Return the metric values of `request` from `first` to `last`, after filters and sampling."""
    bind, catalog = Bindings(), ga4_property.catalog.add_expressions(request.metrics)
    source, event_count, sampled_event_count = build_sample_query(db, ga4_property, first, last, bind)
    scale = event_count / sampled_event_count if sampled_event_count < event_count else 1.0

    def build_metric_sql(name: str) -> str:
        metric = catalog.get_metric(name)
        if metric.is_expression:
            formula = OPERAND.sub(lambda name: f"({build_metric_sql(name[0])})::double", metric.sql.replace("-", " - "))
            return f"if(isfinite({formula}), {formula}, 0)"  # a division by zero gives 0, as in the built-in rates
        if metric.is_rolling and (columns != ["date"] or request.HasField("dimension_filter")):
            raise build_unsupported_error(f"{name} with a dimension filter or with dimensions other than date")
        return metric.sql if metric.is_rate else f"round(({metric.sql}) * {scale}::double, {metric.decimals})"

    def build_unrestricted_metric_sql(name: str) -> str:
        if ga4_property.restricted_metrics.intersection(catalog.list_operands(name)):
            raise build_invalid_argument_error(
                f"Metric {name} is restricted for this user and cannot be used in a filter."
            )
        return build_metric_sql(name)

    columns = [ga4_property.catalog.get_column(dimension.name) for dimension in request.dimensions]
    metrics = [build_metric_sql(metric.name) for metric in request.metrics]
    source = _filter_events(source, ga4_property, request, bind)
    max_day_count = ga4_property.hidden_other_row_above_days
    has_hidden_other_row = (
        request.HasField("dimension_filter") and max_day_count is not None and (last - first).days + 1 > max_day_count
    )
    if has_hidden_other_row:
        source += f" and hash(sample_key) % 100 >= {bind(100 * ga4_property.hidden_other_row_user_share)}"
    having = _list_row_conditions(request, metrics, build_unrestricted_metric_sql, bind)
    keys = columns
    if ga4_property.other_row and columns:
        source = _flag_rarest_rows(source, ", ".join(columns))
        keys = [f"if(rare, '(other)', {column})" for column in columns]

    groups = f"from ({source}) group by {', '.join(keys) or '()'} having {' and '.join(having)}"
    rows = db.execute(f"select {', '.join(keys + metrics)} {groups}", bind.values).fetchall()
    total = None
    if rows and metrics and MetricAggregation.TOTAL in request.metric_aggregations:
        # Users are counted once over the rows that pass the metric filter, not summed.
        key = f"[{', '.join(keys)}]::varchar[]"
        statement = f"select {', '.join(metrics)} from ({source}) where {key} in (select {key} {groups})"
        [total] = db.execute(statement, bind.values).fetchall()
    values_by_key = {row[: len(keys)]: row[len(keys) :] for row in rows}
    return Aggregate(values_by_key, event_count, sampled_event_count, has_hidden_other_row, total)


def _filter_events(source: str, ga4_property: Property, request: Any, bind: Bindings) -> str:
    """Return the SQL for the events of `source` that match the request's dimension filter and cohorts."""
    condition = "true"
    if request.HasField("dimension_filter"):
        condition = compile_filter(request.dimension_filter, ga4_property.catalog.get_column, bind)
    if request.HasField("cohort_spec"):
        return select_cohort_events(source, parse_cohorts(request, ga4_property.today), condition, bind)
    return f"from ({source}) where ({condition})"


def _list_row_conditions(
    request: Any, metrics: list[str], get_metric_sql: Callable[[str], str], bind: Bindings
) -> list[str]:
    conditions = ["count(*) > 0"]
    if request.HasField("metric_filter"):
        conditions.append(compile_filter(request.metric_filter, get_metric_sql, bind))
    if metrics and not request.keep_empty_rows:
        conditions.append("(" + " or ".join(f"{metric} != 0" for metric in metrics) + ")")
    return conditions


def _flag_rarest_rows(source: str, columns: str) -> str:
    """Return `source` with a `rare` column, true for the rarest tenth of the rows unless there is only one."""
    return f"""
        with hits as ({source}), ranked as (
            select {columns},
                row_number() over (order by count(*) desc, {columns})
                    > greatest(1, 0.9 * count(*) over ()) as rare
            from hits group by {columns}
        )
        from hits join ranked using ({columns})
    """
