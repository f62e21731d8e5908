"""Google's retention limit for daily data, whose exact date is known only from the ranges that it rejects."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import date
from typing import TypeVar

from dateutil.relativedelta import relativedelta

from webfunnel.ads.errors import DateRangeError
from webfunnel.dates import DateRange

# A rejection of newer dates has another cause than the retention limit, so it must fail the job.
MIN_RETENTION = relativedelta(months=24)

Response = TypeVar("Response")


def fetch_served_range(
    fetch: Callable[[DateRange], Response], probe: Callable[[DateRange], object], dates: DateRange, today: date
) -> tuple[DateRange, Response | None]:
    """Return the part of `dates` that Google serves, and the result of `fetch` for it, or None if it is empty.

    After a `DateRangeError`, a binary search finds the first date for which `probe`, a cheap request, raises none.
    """

    def is_served(day: date) -> bool:
        try:
            probe(DateRange(day, day))
        except DateRangeError:
            return False
        return True

    if not dates:
        return dates, None
    try:
        return dates, fetch(dates)
    except DateRangeError:
        if not (old_dates := list(dates.truncate_at(today - MIN_RETENTION))):
            raise
    rejected_count = bisect_left(old_dates, True, key=is_served)
    served_dates = DateRange(dates.first + relativedelta(days=rejected_count), dates.last)
    return served_dates, fetch(served_dates) if served_dates else None
