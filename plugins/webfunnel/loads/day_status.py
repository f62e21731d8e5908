"""Classify each fetched date, so that missing data is never stored as 0."""

from collections.abc import Collection, Sequence
from datetime import date
from enum import StrEnum

from webfunnel.dates import DateRange


class DayStatus(StrEnum):
    """The values are stored in `load_ledger.outcome`."""

    LOADED = "loaded"
    NO_ACTIVITY = "quiet"
    """The source has no data on this date, but has before and after it: the value is 0."""
    RETAINED = "kept"
    """The source no longer has this date, so the stored rows remain."""
    UNAVAILABLE = "unavailable"
    """The source does not have this date, and nothing is stored."""
    PENDING = "awaited"
    """The source has no data this recent yet. Not recorded, so the next run retries it."""
    STALE_FETCH = "overtaken"
    """A later fetch is already stored. Not recorded."""


WRITTEN_STATUSES = frozenset({DayStatus.LOADED, DayStatus.NO_ACTIVITY})
RECORDED_STATUSES = WRITTEN_STATUSES | {DayStatus.RETAINED, DayStatus.UNAVAILABLE}

# Data-quality flags, as stored in `load_ledger.doubts`.
UNDERCOUNT_FLAGS = frozenset({"other_row", "partial"})
INEXACT_FLAGS = UNDERCOUNT_FLAGS | {"sampled"}


def is_less_complete(fetched_flags: Collection[str], stored_flags: Collection[str]) -> bool:
    """Return whether a fetched value is inexact and the stored one is exact and final, so that it must stay."""
    is_stored_exact = INEXACT_FLAGS.isdisjoint(stored_flags) and "provisional" not in stored_flags
    return is_stored_exact and not INEXACT_FLAGS.isdisjoint(fetched_flags)


def classify_day(
    day: date, coverage: Sequence[DateRange], *, has_rows: bool, is_truncated: bool, is_stored: bool
) -> DayStatus:
    """Return the status of a fetched date. `coverage` is the sorted ranges in which the source has any data."""
    if not is_truncated and (has_rows or any(day in date_range for date_range in coverage)):
        return DayStatus.LOADED
    if not coverage or day > coverage[-1].last:
        return DayStatus.PENDING
    if is_stored:
        return DayStatus.RETAINED
    # A truncated date had data, so 0 would be wrong.
    return DayStatus.UNAVAILABLE if is_truncated or day < coverage[0].first else DayStatus.NO_ACTIVITY
