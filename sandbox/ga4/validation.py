"""Validates a report request as GA4 does."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from google.analytics.data_v1beta.types import MetricAggregation

from sandbox.ga4.errors import build_invalid_argument_error, reject_unsupported_features


@dataclass(frozen=True)
class DateRange:
    """A named, inclusive date range of a request."""

    name: str
    first: date
    last: date


def check_request(request: Any) -> None:
    """Raise an ApiError if the fields, pagination or ordering of `request` are invalid or unsupported."""
    _check_supported(request)
    dimensions = [dimension.name for dimension in request.dimensions]
    metrics = [metric.name for metric in request.metrics]
    if not dimensions and not metrics:
        raise build_invalid_argument_error("Requests require dimensions and/or metrics. Most requests include both.")
    for kind, names, max_count in (("dimensions", dimensions, 9), ("metrics", metrics, 10)):
        if len(names) > max_count:
            raise build_invalid_argument_error(f"Requests are limited to {max_count} {kind} within a nested request.")
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise build_invalid_argument_error(f"Found duplicate {kind}: {duplicates[0]}")
    if MetricAggregation.METRIC_AGGREGATION_UNSPECIFIED in request.metric_aggregations:
        raise build_invalid_argument_error("A metric aggregation must be specified.")
    for name in ("limit", "offset"):
        if (value := getattr(request, name)) < 0:
            raise build_invalid_argument_error(f"{name} must be positive. The API received {name} = {value}")
    _check_order(request, [*dimensions, "dateRange"] if len(request.date_ranges) > 1 else dimensions, metrics)


def _check_order(request: Any, dimensions: list[str], metrics: list[str]) -> None:
    for order in request.order_bys:
        by_metric = order.HasField("metric")
        name = order.metric.metric_name if by_metric else order.dimension.dimension_name
        if name not in (metrics if by_metric else dimensions):
            raise build_invalid_argument_error(
                f"Field {name} exists in OrderBy but is not defined in input Dimensions/Metrics list"
            )


def _check_supported(request: Any) -> None:
    """Reject unsupported options, because ignoring one would return a plausible but incorrect response."""
    unsupported_features = {
        "comparisons": request.comparisons,
        "the metric aggregation COUNT": MetricAggregation.COUNT in request.metric_aggregations,
        "dimensionExpression": any(field.HasField("dimension_expression") for field in request.dimensions),
    }
    reject_unsupported_features(unsupported_features)


def parse_date_ranges(request: Any, today: date) -> list[DateRange]:
    """Return the validated date ranges of `request`, with relative dates resolved against `today`."""
    if not request.date_ranges:
        raise build_invalid_argument_error("A dateRange is required.")
    if len(request.date_ranges) > 4:
        raise build_invalid_argument_error("Requests are limited to 4 dateRanges.")
    return [parse_date_range(dates, index, today) for index, dates in enumerate(request.date_ranges)]


def parse_date_range(dates: Any, index: int, today: date) -> DateRange:
    """Return the validated range `dates`, which is at `index` in its request."""
    if dates.name.startswith(("date_range_", "RESERVED_")):
        raise build_invalid_argument_error(
            f"The name of a dateRange cannot begin with date_range_ or RESERVED_: {dates.name}"
        )
    first, last = _parse_date("start", dates.start_date, today), _parse_date("end", dates.end_date, today)
    if first > last:
        raise build_invalid_argument_error(
            "start_date must be less than or equal to end_date. "
            f"The API received start_date = {first} and end_date = {last}"
        )
    return DateRange(dates.name or f"date_range_{index}", first, last)


def _parse_date(boundary: str, text: str, today: date) -> date:
    day = None
    relative = {"today": "0daysAgo", "yesterday": "1daysAgo"}.get(text, text)
    with suppress(ValueError, OverflowError):
        if days_ago := re.fullmatch("([0-9]+)daysAgo", relative):
            day = today - timedelta(days=int(days_ago[1]))
        elif re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            day = date.fromisoformat(text)
    if day is None:
        raise build_invalid_argument_error(
            f"Invalid {boundary}Date : {text}. {boundary}Date must be YYYY-MM-DD, NdaysAgo, yesterday, or today."
        )
    if not date(2015, 8, 13) < day < date(3000, 1, 1):
        raise build_invalid_argument_error(
            f"{boundary}_date = {day} must be greater than 2015-08-13 and less than 3000-01-01."
        )
    return day
