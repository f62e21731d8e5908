"""The plan of a job that loads dates, in a form that is short in an XCom."""

from collections.abc import Sequence
from datetime import date
from itertools import accumulate, chain, pairwise
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, PlainSerializer

from webfunnel.dates import DAY, DateRange, group_consecutive_dates
from webfunnel.loads.source import Job


def _serialize_ranges(ranges: Sequence[DateRange]) -> str:
    """Return the first date, then the lengths of the ranges and of the gaps between them: `2026-03-02 5 2 5`."""
    edges = [day for date_range in ranges for day in (date_range.first, date_range.last + DAY)]
    return " ".join(map(str, [*edges[:1], *((end - start).days for start, end in pairwise(edges))]))


def _parse_ranges(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not value:
        return ()
    first, *lengths = value.split()
    edges = list(accumulate((int(length) * DAY for length in lengths), date.__add__, initial=date.fromisoformat(first)))
    return [DateRange(start, end - DAY) for start, end in zip(edges[::2], edges[1::2], strict=True)]


# Every mapped task receives all the jobs, and a site without weekend traffic has 52 ranges a year.
DateRanges = Annotated[
    Sequence[DateRange], BeforeValidator(_parse_ranges), PlainSerializer(_serialize_ranges, when_used="json")
]


class LoadPlan(BaseModel):
    """The dates to fetch for one target, and what the planner learned about their source."""

    definition_hash: str
    pending: DateRanges
    time_zone: ZoneInfo
    coverage: DateRanges = ()
    """The ranges in which the source has any data. Empty for a source that reports them with each fetch."""
    lost_ranges: DateRanges = ()
    """Dates on which the source once had data, and no longer has any. They are never stored as 0."""
    last_complete_date: date
    """At planning time. After another date has ended, the job is planned again."""

    def exclude_lost_ranges(self, lost_ranges: Sequence[DateRange]) -> "LoadPlan":
        """Return a plan in which the covered dates of `lost_ranges` are lost, or this plan if there are none."""
        covered_dates = set(chain(*self.coverage))
        if not (lost_dates := covered_dates.intersection(chain(*lost_ranges))):
            return self
        return self.model_copy(
            update={
                "coverage": group_consecutive_dates(covered_dates - lost_dates),
                "lost_ranges": group_consecutive_dates(lost_dates.union(*self.lost_ranges)),
            }
        )


class DateJob(Job):
    """A job that loads one `LoadTarget`."""

    load_plan: LoadPlan | None = None
    """None if planning failed. The job's own task then plans it again, and reports the error if it persists."""
