"""The date range of a query. Requests always have fixed dates, so that a rerun requests the same range."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from dateutil.relativedelta import relativedelta

from webfunnel.ads.selection import Condition
from webfunnel.dates import DAY, DateRange, get_month_range, get_week_range
from webfunnel.problems import Problem, format_suggestion

MONDAY, SUNDAY = 0, 6
RETENTION_MONTHS = 37
CLICK_RETENTION_DAYS = 90
NAMED_RANGES: dict[str, Callable[[date], DateRange]] = {
    "TODAY": lambda today: DateRange(today, today),
    "YESTERDAY": lambda today: get_last_days(1, today),
    "LAST_7_DAYS": lambda today: get_last_days(7, today),
    "LAST_14_DAYS": lambda today: get_last_days(14, today),
    "LAST_30_DAYS": lambda today: get_last_days(30, today),
    "THIS_MONTH": lambda today: get_month_range(today).truncate_at(today),
    "LAST_MONTH": lambda today: get_month_range(today.replace(day=1) - DAY),
    "THIS_WEEK_MON_TODAY": lambda today: get_week_range(today, MONDAY).truncate_at(today),
    "THIS_WEEK_SUN_TODAY": lambda today: get_week_range(today, SUNDAY).truncate_at(today),
    "LAST_WEEK_MON_SUN": lambda today: get_week_range(today - 7 * DAY, MONDAY),
    "LAST_WEEK_SUN_SAT": lambda today: get_week_range(today - 7 * DAY, SUNDAY),
    "LAST_BUSINESS_WEEK": lambda today: DateRange(
        monday := get_week_range(today - 7 * DAY, MONDAY).first, monday + 4 * DAY
    ),
}
# The days between an operator's operand and the inclusive bound that it sets.
LOWER_BOUND_OFFSETS = {"=": 0, ">=": 0, ">": 1, "BETWEEN": 0}
UPPER_BOUND_OFFSETS = {"=": 0, "<=": 0, "<": -1, "BETWEEN": 0}
RANGE_OPERATORS = {"DURING", *LOWER_BOUND_OFFSETS, *UPPER_BOUND_OFFSETS}


@dataclass(frozen=True)
class DateBounds:
    """A query's conditions on the date: optional inclusive bounds, and keys of `NAMED_RANGES`."""

    first: date | None = None
    last: date | None = None
    during: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.first or self.last or self.during)

    def resolve_dates(self, today: date, default_days: int) -> DateRange:
        """Return the intersection of all conditions. By default it ends yesterday, and is `default_days` long."""
        named_ranges = [NAMED_RANGES[name](today) for name in self.during]
        upper_bounds = [*(named_range.last for named_range in named_ranges), *filter(None, [self.last])]
        lower_bounds = [*(named_range.first for named_range in named_ranges), *filter(None, [self.first])]
        last = min(upper_bounds, default=today - DAY)
        first = max(lower_bounds, default=min(last, today - DAY) - (default_days - 1) * DAY)
        _validate_order(first, last)
        return DateRange(first, last)


def parse_date_bounds(conditions: Iterable[Condition]) -> DateBounds:
    """Return the bounds of conditions on the date, whose operators are in `RANGE_OPERATORS`."""
    bounds = DateBounds()
    for _, operator, values in conditions:
        if operator == "DURING":
            bounds = replace(bounds, during=(*bounds.during, parse_range_name(values[0])))
        if operator in LOWER_BOUND_OFFSETS:
            first = parse_date(values[0]) + LOWER_BOUND_OFFSETS[operator] * DAY
            bounds = replace(bounds, first=max(first, bounds.first or first))
        if operator in UPPER_BOUND_OFFSETS:
            last = parse_date(values[-1]) + UPPER_BOUND_OFFSETS[operator] * DAY
            bounds = replace(bounds, last=min(last, bounds.last or last))
    if bounds.first and bounds.last:
        _validate_order(bounds.first, bounds.last)
    return bounds


def parse_date(text: str) -> date:
    """Return the date of YYYY-MM-DD or YYYYMMDD."""
    with suppress(ValueError):
        if re.fullmatch(r"2[0-9]{3}(-?)[0-9]{2}\1[0-9]{2}", text):
            return date.fromisoformat(text)
    raise Problem(f"{text[:40]!r} is not a date.", "Write it as 'YYYY-MM-DD'.")


def parse_range_name(text: str) -> str:
    """Return the key of `NAMED_RANGES` that equals `text`, ignoring case."""
    if text.upper() not in NAMED_RANGES:
        hint = format_suggestion(text[:40], NAMED_RANGES, f"Use one of {', '.join(NAMED_RANGES)}.")
        raise Problem(f"GAQL has no range called {text[:40]}.", hint)
    return text.upper()


def get_last_days(day_count: int, today: date) -> DateRange:
    """Return the `day_count` dates before `today`."""
    return DateRange(today - day_count * DAY, today - DAY)


def get_oldest_date(today: date, resource: str = "") -> date:
    """Return the first date for which Google retains daily data, with a day's margin for a load that spans midnight."""
    if resource == "click_view":
        return today + DAY - CLICK_RETENTION_DAYS * DAY
    return today + DAY - relativedelta(months=RETENTION_MONTHS)


def _validate_order(first: date, last: date) -> None:
    if first > last:
        raise Problem(f"The query starts on {first}, after its end, {last}.", "Fix its conditions on the date.")
