"""Computes the RunPivotReportResponse for a RunPivotReportRequest."""

from math import prod
from typing import Any

from google.analytics.data_v1beta.types import RunPivotReportResponse, RunReportRequest

from sandbox.ga4.compatibility import iter_filter_fields
from sandbox.ga4.errors import build_invalid_argument_error, reject_unsupported_features
from sandbox.ga4.property import Property
from sandbox.ga4.report import MAX_LIMIT, compute_report, consume_report_tokens

_SHARED_FIELDS = ("metrics", "date_ranges", "dimension_filter", "metric_filter", "cohort_spec", "currency_code")


def run_pivot_report(ga4_property: Property, request: Any) -> Any:
    """Return the rows whose values are within the limit of every pivot, and consume the report's quota tokens."""
    _check_pivots(request)

    def compute_rows(field_names: Any, **options: Any) -> Any:
        shared_fields = {field.name: value for field, value in request.ListFields() if field.name in _SHARED_FIELDS}
        dimensions = [{"name": name} for name in field_names]
        report_request = RunReportRequest.pb()(
            dimensions=dimensions, keep_empty_rows=request.keep_empty_rows, **shared_fields, **options
        )
        return compute_report(ga4_property, report_request)

    # Columns follow the order of the pivots, which exposes a client that assumes the order of its request.
    names = [name for pivot in request.pivots for name in pivot.field_names]
    report = compute_rows(names, limit=MAX_LIMIT)
    headers, ranks = [], []
    for pivot in request.pivots:
        values = compute_rows(pivot.field_names, order_bys=pivot.order_bys, offset=pivot.offset, limit=pivot.limit)
        dimension_headers = [{"dimension_values": row.dimension_values} for row in values.rows]
        headers.append({"pivot_dimension_headers": dimension_headers, "row_count": values.row_count})
        ranks.append({tuple(cell.value for cell in row.dimension_values): rank for rank, row in enumerate(values.rows)})

    def get_ranks(row: Any) -> list[int]:
        cells = dict(zip(names, (cell.value for cell in row.dimension_values), strict=True))
        return [
            pivot_ranks.get(tuple(cells[name] for name in pivot.field_names), -1)
            for pivot, pivot_ranks in zip(request.pivots, ranks, strict=True)
        ]

    return RunPivotReportResponse.pb()(
        kind="analyticsData#runPivotReport",
        pivot_headers=headers,
        dimension_headers=report.dimension_headers,
        metric_headers=report.metric_headers,
        # Only the first pivot determines the order of the rows.
        rows=sorted((row for row in report.rows if -1 not in get_ranks(row)), key=lambda row: get_ranks(row)[0]),
        metadata=report.metadata,
        property_quota=consume_report_tokens(ga4_property, request),
    )


def _check_pivots(request: Any) -> None:
    """The reference also requires each metric to be sorted or filtered on, but Google's own samples contradict it."""
    pivoted_names = [name for pivot in request.pivots for name in pivot.field_names]
    reject_unsupported_features(
        {
            "comparisons": request.comparisons,
            "a pivot report with several dateRanges": len(request.date_ranges) > 1 or "dateRange" in pivoted_names,
            "metricAggregations in a pivot": any(pivot.metric_aggregations for pivot in request.pivots),
            "dimensionExpression": any(field.HasField("dimension_expression") for field in request.dimensions),
        }
    )
    dimensions, metrics = ({field.name for field in fields} for fields in (request.dimensions, request.metrics))
    filtered_dimensions = set(iter_filter_fields(request.dimension_filter))
    filtered_metrics = set(iter_filter_fields(request.metric_filter))
    errors = {
        "A pivot report requires at least one metric.": not metrics,
        "Requests are limited to 9 dimensions within a nested request.": len(dimensions) > 9,
        "The limit of each pivot is required.": any(pivot.limit <= 0 for pivot in request.pivots),
        "The product of the pivots' limits must not exceed 250,000.": (
            prod(pivot.limit for pivot in request.pivots) > MAX_LIMIT
        ),
        "No two pivots can share a dimension.": len(set(pivoted_names)) < len(pivoted_names),
        "The fieldNames of the pivots must be defined in dimensions.": not dimensions.issuperset(pivoted_names),
        "Each dimension must be used by a pivot or the filter.": dimensions - {*pivoted_names, *filtered_dimensions},
        "Fields must be requested to be used in a filter.": filtered_dimensions - dimensions
        or filtered_metrics - metrics,
    }
    for message, applies in errors.items():
        if applies:
            raise build_invalid_argument_error(message)
