"""Calendar dates and date ranges. Only `get_current_time` reads the clock; everything else takes the time."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

Clock = Callable[[], datetime]
DAY = timedelta(days=1)
EARLIEST_DATE = date(2015, 8, 14)  # the GA4 Data API rejects earlier dates
MAX_RANGES_SHOWN = 6


def get_current_time() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


@dataclass(frozen=True, order=True)
class DateRange:
    """The dates from `first` through `last`, inclusive. Empty if `first` is after `last`."""

    first: date
    last: date

    def __iter__(self) -> Iterator[date]:
        return map(date.fromordinal, range(self.first.toordinal(), self.last.toordinal() + 1))

    def __len__(self) -> int:
        return max(0, (self.last - self.first).days + 1)

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    @staticmethod
    def from_dates(dates: Collection[date]) -> "DateRange | None":
        """Return the shortest range that contains all `dates`, or None if there are none."""
        return DateRange(min(dates), max(dates)) if dates else None

    def overlaps(self, other: "DateRange") -> bool:
        """Return whether the two ranges have a date in common."""
        return self.first <= other.last and other.first <= self.last

    def truncate_at(self, last_date: date) -> "DateRange":
        """Return this range without the dates after `last_date`."""
        return DateRange(self.first, min(self.last, last_date))


def group_consecutive_dates(dates: Iterable[date]) -> list[DateRange]:
    """Return the ranges of consecutive `dates`, oldest first."""
    ranges: list[DateRange] = []
    for day in sorted(set(dates)):
        if ranges and ranges[-1].last + DAY == day:
            ranges[-1] = DateRange(ranges[-1].first, day)
        else:
            ranges.append(DateRange(day, day))
    return ranges


def format_date_ranges(ranges: Sequence[DateRange]) -> str:
    """Return the last `MAX_RANGES_SHOWN` ranges as text, followed by the count of earlier ones."""
    hidden_count = len(ranges) - MAX_RANGES_SHOWN
    suffix = f" and {hidden_count} earlier range{'s' if hidden_count > 1 else ''}" if hidden_count > 0 else ""
    return ", ".join(map(str, ranges[-MAX_RANGES_SHOWN:])) + suffix


def get_day_range(day: date) -> DateRange:
    """Return the range that contains only `day`."""
    return DateRange(day, day)


def get_week_range(day: date, first_weekday: int) -> DateRange:
    """Return the week that contains `day`. `first_weekday` is 0 for Monday."""
    first_date = day - DAY * ((day.weekday() - first_weekday) % 7)
    return DateRange(first_date, first_date + 6 * DAY)


def get_month_range(day: date) -> DateRange:
    """Return the month that contains `day`."""
    first_date = day.replace(day=1)
    return DateRange(first_date, (first_date + 31 * DAY).replace(day=1) - DAY)


def get_calendar_period(unit: Literal["day", "week", "month"], day: date, first_weekday: int) -> DateRange:
    """Return the day, week or month that contains `day`."""
    return {"day": get_day_range(day), "week": get_week_range(day, first_weekday), "month": get_month_range(day)}[unit]


def get_local_date(timestamp: datetime, time_zone: ZoneInfo) -> date:
    """Return the date in `time_zone` at `timestamp`."""
    return timestamp.astimezone(time_zone).date()


def get_last_complete_date(timestamp: datetime, time_zone: ZoneInfo) -> date:
    """Return the latest date that had ended in `time_zone` at `timestamp`."""
    return get_local_date(timestamp, time_zone) - DAY


def get_end_of_day(day: date, time_zone: ZoneInfo) -> datetime:
    """Return when `day` ends in `time_zone`, in UTC, so that adding hours is exact across a clock change."""
    return datetime.combine(day + DAY, time(), time_zone).astimezone(UTC)
