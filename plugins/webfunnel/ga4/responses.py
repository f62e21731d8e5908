"""Decode a report response into its rows and data-quality flags."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from webfunnel.dates import DateRange, get_end_of_day
from webfunnel.problems import Problem, RetryableError

OTHER = "(other)"
PROCESSING_TIME = timedelta(hours=48)
ALL_DATES = DateRange(date.min, date.max)


class QualityFlag(StrEnum):
    """Why a value may be inexact. The values are stored in the warehouse."""

    PROVISIONAL = "provisional"
    SAMPLED = "sampled"
    THRESHOLDED = "thresholded"
    OTHER_ROW = "other_row"
    PARTIAL = "partial"


class Row(NamedTuple):
    """One row of a report."""

    dimensions: tuple[str, ...]
    metrics: tuple[Decimal, ...]


@dataclass(frozen=True)
class Report:
    """A decoded `RunReportResponse`."""

    dimensions: tuple[str, ...]
    metrics: tuple[str, ...]
    rows: list[Row]
    row_count: int
    """The row count of the whole result, of which `rows` may be one page."""
    time_zone: str
    quality_flags: frozenset[QualityFlag]
    sampled_share: float
    truncated_ranges: tuple[DateRange, ...]
    """The dates that the response may lack. All dates, if GA4 gave a reason for an empty response."""
    currency: str
    warnings: tuple[str, ...] = ()
    """GA4's reasons for an empty response, or for a truncation without dates."""

    def get_page_row_count(self, offset: int, limit: int) -> int:
        """Return the number of rows that the page at `offset` must have."""
        return min(limit, max(0, self.row_count - offset))


def decode_report(response: Any, *, allow_partial: bool = False) -> Report:
    """Return the report in a raw protobuf `RunReportResponse`. The client's wrappers cost ten times as much per row.

    A truncation that names no dates raises `RetryableError` or, with `allow_partial`, sets `QualityFlag.PARTIAL`.
    """
    metadata = response.metadata
    restrictions = metadata.schema_restriction_response.active_metric_restrictions
    if restricted_metrics := [restriction.metric_name for restriction in restrictions]:
        raise Problem(
            f"The account's role hides {', '.join(restricted_metrics)}, so GA4 returns zeros.",
            "In GA4, under Admin > Property access management, remove the account's data restrictions.",
        )
    undated_truncations = list(_describe_undated_truncations(metadata))
    if undated_truncations and not allow_partial:
        raise RetryableError(
            undated_truncations[0],
            "Nothing was written. If it recurs, move history_start later, or load in ranges from the trigger form.",
        )
    warnings = list(undated_truncations)
    if metadata.empty_reason:
        warnings.append(f"GA4 returned no rows, which does not mean 0: {metadata.empty_reason.rstrip('.')}.")
    metrics = tuple(header.name for header in response.metric_headers)
    rows = [
        Row(
            tuple(cell.value for cell in row.dimension_values),
            tuple(_parse_metric(name, cell.value) for name, cell in zip(metrics, row.metric_values, strict=False)),
        )
        for row in response.rows
    ]
    share = get_sampled_share(metadata)
    flag_states = {
        QualityFlag.SAMPLED: share < 1,
        QualityFlag.THRESHOLDED: metadata.subject_to_thresholding,
        QualityFlag.OTHER_ROW: metadata.data_loss_from_other_row or any(OTHER in row.dimensions for row in rows),
        QualityFlag.PARTIAL: bool(undated_truncations),
    }
    return Report(
        dimensions=tuple(header.name for header in response.dimension_headers),
        metrics=metrics,
        rows=rows,
        row_count=response.row_count,
        time_zone=metadata.time_zone,
        currency=metadata.currency_code,
        quality_flags=frozenset(flag for flag, is_set in flag_states.items() if is_set),
        sampled_share=share,
        truncated_ranges=tuple(_parse_truncated_ranges(metadata)),
        warnings=tuple(warnings),
    )


def get_sampled_share(metadata: Any) -> float:
    """Return the fraction of the events that GA4 read, in the date range where it is lowest."""
    shares = [
        float(sample.samples_read_count / sample.sampling_space_size)
        for sample in metadata.sampling_metadatas
        if sample.samples_read_count < sample.sampling_space_size
    ]
    return min(shares, default=1)


def _parse_metric(name: str, text: str) -> Decimal:
    with suppress(InvalidOperation):
        if (number := Decimal(text)).is_finite():
            return number
    raise RetryableError(
        f"GA4 returned {text!r} for {name}, which is not a finite number.",
        "No value of that response was written. If it recurs, check the metric for these dates in GA4.",
    )


def _describe_undated_truncations(metadata: Any) -> Iterator[str]:
    for reason in metadata.data_truncation_reasons:
        if not (reason.data_truncation_date or reason.data_truncation_date_ranges):
            message = reason.data_truncation_message.rstrip(".") or "no reason"
            yield f"GA4 truncated its response without naming the dates: {message}."


def _parse_truncated_ranges(metadata: Any) -> Iterator[DateRange]:
    if metadata.empty_reason:
        yield ALL_DATES
    for reason in metadata.data_truncation_reasons:
        for date_range in reason.data_truncation_date_ranges:
            yield DateRange(date.fromisoformat(date_range.start_date), date.fromisoformat(date_range.end_date))
        if reason.data_truncation_date:
            # The reference says that data before this date is truncated, but the date itself may be incomplete too.
            yield DateRange(date.min, date.fromisoformat(reason.data_truncation_date))


def is_provisional(day: date, time_zone: ZoneInfo, fetched_at: datetime) -> bool:
    """Return whether GA4 could still revise `day` at `fetched_at`."""
    return fetched_at < get_end_of_day(day, time_zone) + PROCESSING_TIME
