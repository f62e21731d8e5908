"""Computes the RunReportResponse for a RunReportRequest."""

import math
import re
import zlib
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import Any, NamedTuple

from google.analytics.data_v1beta.types import MetricAggregation, OrderBy, RunReportResponse

from sandbox.ga4.aggregate import Aggregate, Key, aggregate_events
from sandbox.ga4.cohorts import parse_cohorts
from sandbox.ga4.compatibility import validate_fields
from sandbox.ga4.errors import build_invalid_argument_error
from sandbox.ga4.property import Property
from sandbox.ga4.quota import compute_token_cost
from sandbox.ga4.validation import DateRange, check_request, parse_date_ranges

DEFAULT_LIMIT = 10_000
MAX_LIMIT = 250_000
_OrderType = OrderBy.DimensionOrderBy.OrderType
# The response's field, and the value of each dimension.
_AGGREGATIONS = {
    MetricAggregation.TOTAL: ("totals", "RESERVED_TOTAL"),
    MetricAggregation.MINIMUM: ("minimums", "RESERVED_MIN"),
    MetricAggregation.MAXIMUM: ("maximums", "RESERVED_MAX"),
}


class Row(NamedTuple):
    key: Key
    range_name: str
    values: list[float]


def run_report(ga4_property: Property, request: Any) -> Any:
    """Return one page of the report for `request`, and consume its quota tokens."""
    response = compute_report(ga4_property, request)
    if quota := consume_report_tokens(ga4_property, request):
        response.MergeFrom(RunReportResponse.pb()(property_quota=quota))
    return response


def consume_report_tokens(ga4_property: Property, request: Any) -> Any:
    """Consume the tokens of a report or a pivot report. Return the remaining quota if `request` asks for it."""
    today = ga4_property.today
    day_count = sum(max(1, (min(dates.last, today) - dates.first).days + 1) for dates in _parse_ranges(request, today))
    token_cost = compute_token_cost(day_count, len(request.dimensions) + len(request.metrics))
    quota = ga4_property.quota.consume_tokens(token_cost)
    return quota if request.return_property_quota else None


def compute_report(ga4_property: Property, request: Any) -> Any:
    """Return one page of the report for `request`, without its quota."""
    today = ga4_property.today
    ranges = _parse_ranges(request, today)
    check_request(request)
    validate_fields(ga4_property, request)
    catalog = ga4_property.catalog.add_expressions(request.metrics)
    operands = [name for metric in request.metrics for name in catalog.list_operands(metric.name)]
    has_revenue = any(catalog.get_metric(name).type == "TYPE_CURRENCY" for name in operands)
    if has_revenue and any(date_range.last > today for date_range in ranges):
        raise build_invalid_argument_error("Future currency exchange rate not exist.")
    is_filtered = request.HasField("dimension_filter") or request.HasField("metric_filter")
    earliest_date = ga4_property.retained_from if is_filtered and ga4_property.retained_from else date.min
    with ga4_property.db.cursor() as db:
        aggregates = [
            aggregate_events(
                db, ga4_property, request, max(date_range.first, earliest_date), min(date_range.last, today)
            )
            for date_range in ranges
        ]

    rows = _sort_rows(_build_rows(ga4_property, request, ranges, aggregates), request)
    # With several ranges, rowCount and pagination count combinations of dimensions, not rows.
    keys = list(dict.fromkeys(row.key for row in rows))
    page_keys = set(keys[request.offset :][: min(request.limit or DEFAULT_LIMIT, MAX_LIMIT)])
    has_multiple_ranges = len(ranges) > 1
    dimensions = [dimension.name for dimension in request.dimensions] + ["dateRange"] * has_multiple_ranges
    metadata = _build_response_metadata(ga4_property, request, aggregates)
    visible_indexes = [index for index, metric in enumerate(request.metrics) if not metric.invisible]

    def serialize_rows(rows: Iterable[Row]) -> list[dict[str, Any]]:
        return [
            {
                "dimension_values": [{"value": value} for value in row.key + (row.range_name,) * has_multiple_ranges],
                "metric_values": [{"value": f"{row.values[index]:.17g}"} for index in visible_indexes],
            }
            for row in rows
        ]

    aggregations: dict[str, list[dict[str, Any]]] = {
        _AGGREGATIONS[kind][0]: serialize_rows(_aggregate_rows(kind, rows, ranges, aggregates)) if rows else [{}]
        for kind in request.metric_aggregations
    }
    return RunReportResponse.pb()(
        kind="analyticsData#runReport",
        dimension_headers=[{"name": name} for name in dimensions],
        metric_headers=[
            {"name": metric.name, "type_": catalog.get_metric(metric.name).type}
            for metric in request.metrics
            if not metric.invisible
        ],
        rows=serialize_rows(row for row in rows if row.key in page_keys),
        row_count=len(keys),
        metadata=metadata | _build_truncation_metadata(ranges, earliest_date),
        **aggregations,
    )


def _parse_ranges(request: Any, today: date) -> list[DateRange]:
    """Return the date ranges of `request`. That of a cohort request ends today at the latest."""
    if not request.HasField("cohort_spec"):
        return parse_date_ranges(request, today)
    cohorts = parse_cohorts(request, today)
    last = max(cohort.reported.last for cohort in cohorts)
    return [DateRange("", min(cohort.selected.first for cohort in cohorts), min(last, today))]


def _aggregate_rows(kind: Any, rows: list[Row], ranges: list[DateRange], aggregates: list[Aggregate]) -> list[Row]:
    """Return the total, the minimum or the maximum of each date range."""
    key = (_AGGREGATIONS[kind][1],) * len(rows[0].key)
    aggregated_rows = []
    for date_range, aggregate in zip(ranges, aggregates, strict=True):
        columns = zip(*(row.values for row in rows if row.range_name == date_range.name), strict=True)
        if kind == MetricAggregation.TOTAL:  # a restricted metric is 0 in every row
            values = [
                aggregate.total[index] if aggregate.total and any(column) else 0 for index, column in enumerate(columns)
            ]
        else:
            values = list(map(min if kind == MetricAggregation.MINIMUM else max, columns))
        aggregated_rows.append(Row(key, date_range.name, values))
    return aggregated_rows


def _is_restricted(ga4_property: Property, request: Any, metric: Any) -> bool:
    operands = ga4_property.catalog.add_expressions(request.metrics).list_operands(metric.name)
    return not ga4_property.restricted_metrics.isdisjoint(operands)


def _build_rows(
    ga4_property: Property, request: Any, ranges: list[DateRange], aggregates: list[Aggregate]
) -> list[Row]:
    """Return one row per dimension key and date range, with zeros where the key has no events."""
    is_restricted = [_is_restricted(ga4_property, request, metric) for metric in request.metrics]
    zeros = (0.0,) * len(is_restricted)
    return [
        Row(
            key,
            date_range.name,
            [0 if is_restricted[index] else value for index, value in enumerate(aggregate.rows.get(key, zeros))],
        )
        for key in {key for aggregate in aggregates for key in aggregate.rows}
        for date_range, aggregate in zip(ranges, aggregates, strict=True)
    ]


def _sort_rows(rows: list[Row], request: Any) -> list[Row]:
    # GA4 guarantees no order for ties, so they are shuffled to expose clients that rely on one.
    rows = sorted(rows, key=lambda row: (zlib.crc32(repr(row.key).encode()), row.key))
    if request.metrics and not request.order_bys:
        rows.sort(key=lambda row: row.values[0], reverse=True)
    for order in reversed(request.order_bys):
        rows.sort(key=_build_sort_key(order, request), reverse=order.desc)
    return rows


def _build_sort_key(order: Any, request: Any) -> Callable[[Row], Any]:
    if order.HasField("metric"):
        index = [metric.name for metric in request.metrics].index(order.metric.metric_name)
        return lambda row: row.values[index]
    names = [dimension.name for dimension in request.dimensions]
    index = [*names, "dateRange"].index(order.dimension.dimension_name)
    converters: dict[int, Callable[[str], Any]] = {
        _OrderType.CASE_INSENSITIVE_ALPHANUMERIC: str.lower,
        _OrderType.NUMERIC: lambda text: float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else -math.inf,
    }
    convert = converters.get(order.dimension.order_type, str)
    return lambda row: convert((*row.key, row.range_name)[index])


def _build_response_metadata(ga4_property: Property, request: Any, aggregates: list[Aggregate]) -> dict[str, Any]:
    is_sampled = any(aggregate.sampled_event_count < aggregate.event_count for aggregate in aggregates)
    restrictions = [
        {"metric_name": metric.name, "restricted_metric_types": ["REVENUE_DATA"]}
        for metric in request.metrics
        if _is_restricted(ga4_property, request, metric)
    ]
    return {
        "time_zone": ga4_property.time_zone,
        "currency_code": request.currency_code or ga4_property.currency,
        "data_loss_from_other_row": ga4_property.other_row
        or any(aggregate.has_hidden_other_row for aggregate in aggregates),
        "subject_to_thresholding": ga4_property.thresholded or None,
        "sampling_metadatas": [
            {"samples_read_count": aggregate.sampled_event_count, "sampling_space_size": aggregate.event_count}
            for aggregate in aggregates
            if is_sampled
        ],
        "schema_restriction_response": {"active_metric_restrictions": restrictions} if restrictions else None,
    }


def _build_truncation_metadata(ranges: list[DateRange], earliest_date: date) -> dict[str, Any]:
    if all(date_range.first >= earliest_date for date_range in ranges):
        return {}
    last_truncated_date = earliest_date - timedelta(days=1)
    truncated_ranges = [
        {"start_date": str(date_range.first), "end_date": str(min(date_range.last, last_truncated_date))}
        for date_range in ranges
        if date_range.first < earliest_date
    ]
    reason = {
        "data_truncation_type": "DATA_TRUNCATION_TYPE_PROPERTY",
        "data_truncation_message": f"Event data before {earliest_date} is past the property's retention period.",
        "data_truncation_date": str(last_truncated_date),
        "data_truncation_date_ranges": truncated_ranges,
    }
    return {"data_truncation_reasons": [reason]}
