"""The results and errors of jobs. They are stored in XComs, under their aliases, so they must hold no secrets."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field

from webfunnel.dates import DateRange, group_consecutive_dates
from webfunnel.loads.day_status import DayStatus

Label = TypeVar("Label", bound=str)


class LoadResult(BaseModel):
    """What one job did."""

    model_config = ConfigDict(populate_by_name=True)

    name: str
    noun: str = ""
    """The kind of item, if it differs from the DAG's default."""
    days: dict[DayStatus, list[DateRange]] = {}
    quality_flags: dict[str, list[DateRange]] = Field(default={}, alias="doubts")
    rows_fetched: int = 0
    rows_changed: int = 0
    was_resumed: bool = False
    """Whether an earlier try stored some of the dates. Its rows are not counted."""
    summary: str = ""
    warnings: list[str] = []


class ErrorDetails(BaseModel):
    """Why a task failed."""

    model_config = ConfigDict(populate_by_name=True)

    cause: str
    hint: str = Field(alias="remedy")


def group_dates_by_label(labels_by_date: Mapping[date, Collection[Label]]) -> dict[Label, list[DateRange]]:
    """Return, for each status or data-quality flag, the ranges of the dates that have it."""
    dates_by_label: dict[Label, list[date]] = defaultdict(list)
    for day, labels in labels_by_date.items():
        for label in labels:
            dates_by_label[label].append(day)
    return {label: group_consecutive_dates(dates) for label, dates in dates_by_label.items()}


def merge_results(name: str, results: Sequence[LoadResult]) -> LoadResult:
    """Return the combined result of a job's chunks."""
    return LoadResult(
        name=name,
        days=_merge_ranges(result.days for result in results),
        quality_flags=_merge_ranges(result.quality_flags for result in results),
        rows_fetched=sum(result.rows_fetched for result in results),
        rows_changed=sum(result.rows_changed for result in results),
        was_resumed=any(result.was_resumed for result in results),
        warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
    )


def _merge_ranges(mappings: Iterable[Mapping[Label, Sequence[DateRange]]]) -> dict[Label, list[DateRange]]:
    dates_by_label: dict[Label, list[date]] = defaultdict(list)
    for ranges_by_label in mappings:
        for label, ranges in ranges_by_label.items():
            dates_by_label[label] += [day for date_range in ranges for day in date_range]
    return {label: group_consecutive_dates(dates) for label, dates in dates_by_label.items()}
