"""The reference model: what a source contains, and which stored rows that content justifies. It does no I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from webfunnel.dates import DAY, DateRange, get_month_range

HISTORY_START = date(2026, 2, 1)
LOOKBACK_DAYS = 4
DEFINITIONS = (0, 1)
MAX_LEVEL = 3
INEXACT_FLAGS = frozenset({"other_row", "partial", "sampled"})


def get_count(level, definition):
    """Return the count of a date with activity `level`. Except for 0, no two definitions give the same count."""
    return level and level + MAX_LEVEL * definition


class Period(NamedTuple):
    grain: str
    first: date

    @property
    def dates(self):
        if self.grain == "month":
            return get_month_range(self.first)
        return DateRange(self.first, self.first + (6 if self.grain == "week" else 0) * DAY)


class Row(NamedTuple):
    """The stored value of one period, counted over `dates`."""

    dates: DateRange
    count: int
    flags: frozenset[str] = frozenset()
    added_metric: int | None = None

    @property
    def is_exact(self):
        return INEXACT_FLAGS.isdisjoint(self.flags)


@dataclass(frozen=True)
class Snapshot:
    """The source's content during one task."""

    definition: int
    levels: Mapping[date, int]
    lost_dates: frozenset[date]
    """Dates that an earlier run saw, and that the source no longer has. Any other date without data counts as 0."""

    def justifies_row(self, row):
        """Return whether `row.count` is the source's complete count for `row.dates`."""
        expected = sum(get_count(self.levels.get(day, 0), self.definition) for day in row.dates)
        return row.count == expected and self.lost_dates.isdisjoint(row.dates)


def find_unjustified_rows(rows, snapshots, definition):
    """Return the exact rows whose count the source never had under `definition`."""
    candidates = [snapshot for snapshot in snapshots if snapshot.definition == definition]
    return {
        period: row
        for period, row in rows.items()
        if row.is_exact and not any(snapshot.justifies_row(row) for snapshot in candidates)
    }


def is_valid_replacement(old_row, new_row, snapshot):
    """Return whether a task that read `snapshot` may replace the exact `old_row` with `new_row`."""
    is_unchanged = (new_row.dates, new_row.count) == (old_row.dates, old_row.count)
    if new_row.is_exact:
        return is_unchanged or snapshot.justifies_row(new_row)
    return "provisional" in old_row.flags and (is_unchanged or any(day in snapshot.levels for day in new_row.dates))
