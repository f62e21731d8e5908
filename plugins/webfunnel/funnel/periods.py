"""Days, weeks and months, and the GA4 requests that count the distinct users of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Literal

from webfunnel.dates import DateRange, get_month_range, get_week_range
from webfunnel.ga4.periods import MONDAY, SUNDAY, split_periods
from webfunnel.ga4.responses import QualityFlag

Grain = Literal["day", "week", "month"]


@dataclass(frozen=True, order=True)
class Period:
    """A day, week or month."""

    grain: Grain
    days: DateRange


@dataclass(frozen=True)
class VisitorCount:
    """The distinct users of one period."""

    visitors: int
    quality_flags: frozenset[QualityFlag] = frozenset()
    truncated_ranges: tuple[DateRange, ...] = ()
    needs_retry: bool = False
    """Whether it lost data to (other), and the quota reserve prevented a request for a shorter range."""

    def is_truncated_on(self, day: date) -> bool:
        """Return whether GA4 omitted some of the data of `day`."""
        return any(day in date_range for date_range in self.truncated_ranges)


@dataclass(frozen=True)
class PeriodRequest:
    """One report: consecutive periods of one grain, distinguished by `dimension`."""

    dimension: str | None
    periods: tuple[Period, ...]

    @property
    def days(self) -> DateRange:
        """The dates of all periods."""
        return DateRange(self.periods[0].days.first, self.periods[-1].days.last)

    def split(self, sampled_share: float) -> list["PeriodRequest"]:
        """Return smaller requests for the same periods, sized to avoid sampling."""
        return [PeriodRequest(self.dimension, tuple(part)) for part in split_periods(self.periods, sampled_share)]


def build_period_requests(date_range: DateRange, first_weekday: int) -> list[PeriodRequest]:
    """Return the requests for the days of `date_range`, and for every whole week and month that overlaps it."""
    days = tuple(Period("day", DateRange(day, day)) for day in date_range)
    weeks = sorted({Period("week", get_week_range(day, first_weekday)) for day in date_range})
    months = sorted({Period("month", get_month_range(day)) for day in date_range})
    return [PeriodRequest("date", days), *_build_week_requests(weeks), PeriodRequest("yearMonth", tuple(months))]


def _build_week_requests(weeks: Sequence[Period]) -> Iterator[PeriodRequest]:
    for dimension, consecutive_weeks in groupby(weeks, _get_week_dimension):
        if dimension:
            yield PeriodRequest(dimension, tuple(consecutive_weeks))
        else:
            yield from (PeriodRequest(None, (week,)) for week in consecutive_weeks)


def _get_week_dimension(week: Period) -> str | None:
    """Return the dimension that has one value for the whole week, or None if the week needs its own report."""
    first, last = week.days.first, week.days.last
    if first.weekday() == MONDAY:
        return "isoYearIsoWeek"
    # GA4 splits a Sunday-based week at the year boundary.
    return "yearWeek" if first.weekday() == SUNDAY and first.year == last.year else None
