"""The failures that tests can inject: error statuses, and successful responses with corrupt content."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

from grpc import StatusCode

from sandbox.ga4 import errors
from sandbox.ga4.errors import ApiError
from sandbox.ga4.property import Property
from sandbox.ga4.report import run_report

ReportRunner = Callable[[Property, Any], Any]

ERROR_FACTORIES: dict[str, Callable[[], ApiError]] = {
    "internal": partial(ApiError, StatusCode.INTERNAL, "Internal error encountered."),
    "unavailable": partial(ApiError, StatusCode.UNAVAILABLE, "The service is currently unavailable."),
    "concurrency": partial(errors.build_quota_error, "concurrent_requests"),
    "hourly_quota": partial(errors.build_quota_error, "tokens_per_project_per_hour"),
    "daily_quota": partial(errors.build_quota_error, "tokens_per_day"),
    "no_access": errors.build_permission_error,
    "quota_project_denied": errors.build_quota_project_error,
    "service_perimeter": errors.build_service_perimeter_error,
    "unknown_denial": partial(
        ApiError, StatusCode.PERMISSION_DENIED, "The consumer is suspended.", "CONSUMER_SUSPENDED"
    ),
    "api_disabled": errors.build_api_disabled_error,
    "unauthenticated": errors.build_invalid_credentials_error,
}


def _run_without_last_row(ga4_property: Property, request: Any) -> Any:
    response = run_report(ga4_property, request)
    del response.rows[-1:]
    return response


def _run_without_offset(ga4_property: Property, request: Any) -> Any:
    first_page_request = deepcopy(request)  # the recorded call keeps its offset
    first_page_request.offset = 0
    return run_report(ga4_property, first_page_request)


def _run_with_unset_cells(ga4_property: Property, request: Any) -> Any:
    """Return the report with every empty dimension value unset, as when a JSON encoder omits defaults."""
    response = run_report(ga4_property, request)
    for row in response.rows:
        for cell in row.dimension_values:
            if not cell.value:
                cell.Clear()
    return response


def _run_with_empty_reason(ga4_property: Property, request: Any) -> Any:
    response = run_report(ga4_property, request)
    del response.rows[:]
    response.row_count, response.metadata.empty_reason = 0, "The data is not available"
    return response


def _run_with_undated_truncation(ga4_property: Property, request: Any) -> Any:
    response = run_report(ga4_property, request)
    response.metadata.data_truncation_reasons.add(data_truncation_message="Some data was not served")
    return response


def _run_with_metric_value(value: str, ga4_property: Property, request: Any) -> Any:
    """Return the report with `value` as the first metric of its first row."""
    response = run_report(ga4_property, request)
    for row in response.rows[:1]:
        row.metric_values[0].Clear()
        if value:
            row.metric_values[0].value = value
    return response


CORRUPT_RUNNERS: dict[str, ReportRunner] = {
    "truncated_response": _run_without_last_row,
    "repeat_page": _run_without_offset,
    "unset_cell": _run_with_unset_cells,
    "empty_reason": _run_with_empty_reason,
    "undated_truncation": _run_with_undated_truncation,
    "nan_metric": partial(_run_with_metric_value, "NaN"),
    "infinite_metric": partial(_run_with_metric_value, "Infinity"),
    "unset_metric": partial(_run_with_metric_value, ""),
}


def is_applicable(kind: str, reports: list[Any]) -> bool:
    """Return whether the failure `kind` applies to a call with `reports`.

    A corrupt response requires a report, and `repeat_page` requires one with an offset.
    """
    if kind == "repeat_page":
        return any(report.offset for report in reports)
    return kind in ERROR_FACTORIES or bool(reports)
