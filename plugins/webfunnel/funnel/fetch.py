"""Fetch a step's visitors by day, week and month from GA4, in one batch call unless a response is inexact."""

from collections.abc import Iterator, Sequence
from datetime import date

from webfunnel.dates import DAY, DateRange
from webfunnel.filters import build_ga4_filters, collect_included_values
from webfunnel.funnel.periods import Period, PeriodRequest, VisitorCount
from webfunnel.funnel.steps import StepQuery
from webfunnel.ga4.client import GA4Client, Request
from webfunnel.ga4.periods import format_period_label
from webfunnel.ga4.properties import build_date_range
from webfunnel.ga4.responses import OTHER, QualityFlag, Report
from webfunnel.loads.day_status import INEXACT_FLAGS
from webfunnel.problems import Problem, RetryAfterError

MAX_SUGGESTION_FIELDS = 2
MAX_SUGGESTION_VALUES = 2_000
SUGGESTION_DAYS = 30


def fetch_visitors(
    client: GA4Client,
    query: StepQuery,
    period_requests: Sequence[PeriodRequest],
    last_date: date,
    *,
    can_split: bool = False,
    low_priority: bool = False,
) -> dict[Period, VisitorCount]:
    """Return the count of every requested period, through `last_date`."""
    requests = [_build_request(query, period_request, last_date) for period_request in period_requests]
    reports = client.run_reports(query.property_id, requests, low_priority=low_priority, can_split=can_split)
    counts: dict[Period, VisitorCount] = {}
    # Months and weeks are refetched before days: one that the quota does not reach leaves all its days pending.
    for period_request, report in reversed(list(zip(period_requests, reports, strict=True))):
        refetched_counts = _refetch_inexact_periods(client, query, period_request, report, last_date)
        counts.update(refetched_counts or _parse_counts(period_request, report))
    return counts


def fetch_field_values(client: GA4Client, query: StepQuery, last_date: date) -> dict[str, list[str]]:
    """Return the recent values of the fields that the step filters on, most frequent first."""
    field_names = list(collect_included_values(query.expression))[:MAX_SUGGESTION_FIELDS]
    date_range = build_date_range(DateRange(last_date - (SUGGESTION_DAYS - 1) * DAY, last_date))
    requests = [
        {"dimensions": [{"name": name}], "metrics": [{"name": query.metric}], "limit": MAX_SUGGESTION_VALUES}
        | date_range
        for name in field_names
    ]
    reports = client.run_reports(query.property_id, requests)
    return {name: [row.dimensions[0] for row in report.rows] for name, report in zip(field_names, reports, strict=True)}


def get_quality_flags(report: Report) -> frozenset[QualityFlag]:
    """Return the report's flags. A filter can hide the (other) row, so either the row or the flag means `other_row`."""
    has_other_row = any(OTHER in row.dimensions for row in report.rows)
    return report.quality_flags | {QualityFlag.OTHER_ROW} if has_other_row else report.quality_flags


def _build_request(query: StepQuery, period_request: PeriodRequest, last_date: date) -> Request:
    # The filtered fields are not requested: that would split a user over rows and count them twice.
    return {
        "dimensions": [{"name": period_request.dimension}] if period_request.dimension else [],
        "metrics": [{"name": query.metric}],
        **build_date_range(period_request.days.truncate_at(last_date)),
        **build_ga4_filters(query.expression),
    }


def _refetch_inexact_periods(
    client: GA4Client, query: StepQuery, period_request: PeriodRequest, report: Report, last_date: date
) -> dict[Period, VisitorCount] | None:
    """Return the counts from shorter ranges if `report` is sampled or lost data to (other). None keeps it."""
    if len(period_request.periods) == 1 or INEXACT_FLAGS.isdisjoint(get_quality_flags(report)):
        return None
    try:
        return fetch_visitors(client, query, period_request.split(report.sampled_share), last_date, low_priority=True)
    except RetryAfterError:
        return None  # a rescheduled task would spend the same quota again, and might never finish


def _parse_counts(period_request: PeriodRequest, report: Report) -> Iterator[tuple[Period, VisitorCount]]:
    dimension, quality_flags = period_request.dimension, get_quality_flags(report)
    needs_retry = QualityFlag.OTHER_ROW in quality_flags and len(period_request.periods) > 1
    counts_by_label = {row.dimensions: row.metrics[0] for row in report.rows if OTHER not in row.dimensions}
    for period in period_request.periods:
        count = counts_by_label.pop((format_period_label(dimension, period.days.first),) if dimension else (), 0)
        if count != int(count):
            raise Problem(
                f"GA4 returned {count} for {report.metrics[0]}, which is not an integer.", "Clear the task to retry."
            )
        yield period, VisitorCount(int(count), quality_flags, report.truncated_ranges, needs_retry)
    if counts_by_label:
        raise Problem(
            f"GA4 returned the {dimension} {min(counts_by_label)[0]!r}, which is not in {period_request.days}.",
            "Nothing was written. Please report this to webfunnel's maintainers.",
        )
