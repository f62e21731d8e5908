"""Convert between the values of GA4's time dimensions and date ranges."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from typing import TypeVar

from webfunnel.dates import DAY, DateRange, get_month_range, get_week_range

MONDAY, SUNDAY = 0, 6
# Finest first. Each of these alone identifies the dates of a row; `month` or `hour` does not.
TIME_DIMENSION_FORMATS = {
    "date": "%Y%m%d",
    "dateHour": "%Y%m%d%H",
    "dateHourMinute": "%Y%m%d%H%M",
    "isoYearIsoWeek": "%G%V",
    "yearWeek": "",
    "yearMonth": "%Y%m",
    "isoYear": "%G",
    "year": "%Y",
}
# Not a GA4 dimension: the week of a cohort, which starts on Sunday and is labelled with that date.
COHORT_WEEK = "cohortWeek"

Period = TypeVar("Period")


def get_period_range(dimension: str, day: date) -> DateRange:
    """Return the dates that have the same value of `dimension` as `day`."""
    year = DateRange(date(day.year, 1, 1), date(day.year, 12, 31))
    if dimension == COHORT_WEEK:
        return get_week_range(day, SUNDAY)
    match dimension:
        case "isoYearIsoWeek":
            return get_week_range(day, MONDAY)
        case "yearWeek":  # GA4 splits a Sunday-based week at the year boundary
            week = get_week_range(day, SUNDAY)
            return DateRange(max(week.first, year.first), min(week.last, year.last))
        case "yearMonth":
            return get_month_range(day)
        case "isoYear":
            iso_year = day.isocalendar().year
            return DateRange(date.fromisocalendar(iso_year, 1, 1), date.fromisocalendar(iso_year + 1, 1, 1) - DAY)
        case "year":
            return year
    return DateRange(day, day)


def list_overlapping_periods(dimension: str, date_range: DateRange) -> list[DateRange]:
    """Return the whole periods of `dimension` that overlap `date_range`, oldest first."""
    return sorted({get_period_range(dimension, day) for day in date_range})


def format_period_label(dimension: str, day: date) -> str:
    """Return the value of `dimension` at the start of `day`."""
    if dimension == COHORT_WEEK:
        return format_period_label("date", get_week_range(day, SUNDAY).first)
    if dimension == "yearWeek":
        return f"{day.year}{(day - get_week_range(date(day.year, 1, 1), SUNDAY).first).days // 7 + 1:02}"
    return day.strftime(TIME_DIMENSION_FORMATS[dimension])


def parse_period_start(dimension: str, value: str) -> datetime:
    """Return the start of the period `value`, in the property's local time. Raises `ValueError` if it is malformed."""
    year, parts = int(value[:4]), [int(value[index : index + 2]) for index in range(4, len(value), 2)]
    if len(value) != len(format_period_label(dimension, date(2000, 6, 1))):
        raise ValueError(value)
    if dimension.startswith("iso"):
        return datetime.fromisocalendar(year, parts[0] if parts else 1, 1)
    if dimension == "yearWeek":
        new_year = date(year, 1, 1)
        parts = list(max(new_year, get_week_range(new_year, SUNDAY).first + 7 * (parts[0] - 1) * DAY).timetuple()[1:3])
    month, day, hour, minute = parts + [1, 1, 0, 0][len(parts) :]
    return datetime(year, month, day, hour, minute)  # noqa: DTZ001


def split_periods(periods: Sequence[Period], sampled_share: float) -> list[Sequence[Period]]:
    """Return groups of consecutive periods, each a smaller fraction of `periods` than `sampled_share`.

    A period is never divided, because distinct users cannot be summed.
    """
    size = max(1, math.floor(len(periods) * min(0.5, sampled_share * 0.8)))
    return [periods[start : start + size] for start in range(0, len(periods), size)]
