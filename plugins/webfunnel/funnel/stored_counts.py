"""Read a step's stored counts, which decide what a load must fetch again and what it may replace."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from itertools import chain

from webfunnel.dates import DAY, DateRange, get_month_range
from webfunnel.funnel.periods import Grain
from webfunnel.funnel.steps import Step, StepQuery
from webfunnel.funnel.tables import TableQuery
from webfunnel.warehouse.db import Warehouse


@dataclass(frozen=True)
class StoredCount:
    """The value columns of a day, week or month."""

    visitors: int
    through: date
    quality_flags: frozenset[str]


def read_stored_counts(
    db: Warehouse, step: Step, query: StepQuery | TableQuery, grains: Collection[Grain], date_range: DateRange
) -> dict[tuple[Grain, date], StoredCount]:
    """Return the loaded counts that are valid under `query` and start in `date_range`, by grain and first date."""
    rows = db.execute_file(
        "funnel/read_stored_counts",
        funnel_step_id=step.funnel_step_id,
        definitions=[query.definition_hash, *query.compatible_hashes],
        grains=list(grains),
        first_date=date_range.first,
        last_date=date_range.last,
    )
    return {
        (row.period, row.period_start): StoredCount(row.visitors, row.through, frozenset(row.flags)) for row in rows
    }


def read_nonzero_days(
    db: Warehouse, step: Step, query: StepQuery | TableQuery, date_range: DateRange
) -> dict[date, StoredCount]:
    """Return the loaded daily counts in `date_range` that are valid under `query` and above 0."""
    counts = read_stored_counts(db, step, query, ["day"], date_range)
    return {day: count for (_, day), count in counts.items() if count.visitors}


def read_superseded_dates(db: Warehouse, step: Step) -> set[date]:
    """Return the step's dates that are stored under another definition."""
    return {row.date for row in db.execute_file("funnel/read_superseded_dates", funnel_step_id=step.funnel_step_id)}


def count_step_rows(db: Warehouse, step: Step, date_range: DateRange) -> dict[date, int]:
    """Return the number of day, week and month rows that contain each date of `date_range`."""
    # Counted here, because expanding the periods in SQL takes longer and the planner does this for every step.
    days, weeks, months = db.fetch_one(
        "funnel/read_start_dates",
        funnel_step_id=step.funnel_step_id,
        first_date=date_range.first,
        last_date=date_range.last,
    )
    return Counter(chain(days, *(DateRange(first, first + 6 * DAY) for first in weeks), *map(get_month_range, months)))
