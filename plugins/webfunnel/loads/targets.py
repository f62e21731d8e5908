"""Items that are loaded by date, and the rules that select their pending dates. Nothing here does I/O."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, EARLIEST_DATE, DateRange, get_day_range, get_last_complete_date, get_local_date
from webfunnel.loads.context import RunRequest
from webfunnel.loads.state import LoadKey, LoadState, LoadStateEntry, has_same_rows
from webfunnel.problems import Problem

DEFAULT_CHUNK_DAYS = 93
ALL_DATES = DateRange(EARLIEST_DATE, date.max)


@dataclass(frozen=True)
class LookbackPolicy:
    """For an incremental item: each run replaces the recent dates, and loads any missing ones."""

    history_start: date
    get_lookback_start: Callable[[date], date]
    """Given today, returns the first date that the source may still revise."""
    get_period: Callable[[date], DateRange] = get_day_range
    """Returns the week, month or year that is fetched whole with a date. A chunk never divides one."""
    max_chunk_days: int = DEFAULT_CHUNK_DAYS
    bounds: DateRange = ALL_DATES
    """Dates outside this range are never loaded."""


@dataclass(frozen=True)
class SnapshotPolicy:
    """For an item that each run replaces whole. Its load state has one date per snapshot: the last complete one."""

    list_ranges: Callable[[date], Sequence[DateRange]]
    """Given today, returns the date ranges that the rows describe, if any."""


@dataclass(frozen=True, eq=False)
class LoadTarget:
    """A step, report or query on one property or account."""

    name: str
    key: LoadKey
    definition_hash: str
    """Changes whenever the same date would give different rows."""
    policy: LookbackPolicy | SnapshotPolicy
    count_rows: Callable[[DateRange], Mapping[date, int]] | None = None
    """Returns the number of stored rows that describe each date of a range, so that deleted rows are loaded again."""
    compatible_hashes: Collection[str] = ()
    """Other definitions whose stored daily rows are valid under this one."""
    read_stored_flags: Callable[[DateRange], Mapping[date, Collection[str]]] | None = None
    """Returns the flags of each stored nonzero value in a range, so that one without a load state is protected too."""

    def has_same_rows(self, entry: LoadStateEntry) -> bool:
        """Return whether `entry` was loaded under a definition that selects the same rows as this one."""
        stored_hash = entry.definition_hash
        return has_same_rows(stored_hash, self.definition_hash) or stored_hash in self.compatible_hashes


def find_pending_dates(
    target: LoadTarget, state: LoadState, run: RunRequest, time_zone: ZoneInfo, now: datetime
) -> set[date]:
    """Return the dates of `target` that `run` must fetch. Only dates that have ended in `time_zone` are pending."""
    policy, last_complete_date = target.policy, get_last_complete_date(now, time_zone)
    run_date = min(last_complete_date, get_last_complete_date(run.logical_time, time_zone))
    if isinstance(policy, SnapshotPolicy):
        return set() if run.is_backfill else {run_date}  # a run for past dates must not replace the present

    definition_hash = target.definition_hash
    if run.is_reload:
        dates = set(_resolve_requested_range(run, policy, time_zone, last_complete_date))
        # Even a reload of one date replaces the rows of another definition, so that no series mixes two.
        dates |= {day for day, entry in state.items() if not has_same_rows(entry.definition_hash, definition_hash)}
    elif run_date < min(policy.history_start, last_complete_date):  # triggered with a logical date before the history
        dates = set(DateRange(policy.get_lookback_start(run_date + DAY), run_date))
    else:
        dates = _find_recent_and_missing_dates(policy, state, time_zone, run_date)
        dates |= {day for day, entry in state.items() if entry.definition_hash != definition_hash}
    return {day for day in dates if EARLIEST_DATE <= day <= last_complete_date and day in policy.bounds}


def split_into_chunks(
    dates: Collection[date], get_period: Callable[[date], DateRange], max_days: int
) -> list[DateRange]:
    """Return ranges that contain all `dates`, newest first. Each has at most `max_days` days, or only one period.

    A range also spans the gaps between its dates, because one request for a range costs less than several.
    """
    chunks: list[DateRange] = []
    for _, group in groupby(sorted(dates, reverse=True), get_period):
        period_dates = list(group)
        if chunks and len(extended := DateRange(period_dates[-1], chunks[-1].last)) <= max_days:
            chunks[-1] = extended
        else:
            chunks.append(DateRange(period_dates[-1], period_dates[0]))
    return chunks


def _resolve_requested_range(
    run: RunRequest, policy: LookbackPolicy, time_zone: ZoneInfo, last_complete_date: date
) -> DateRange:
    last_date = min(run.end_date or last_complete_date, last_complete_date)
    first_date = run.start_date or policy.get_lookback_start(last_date + DAY)
    if first_date > last_complete_date:
        raise Problem(
            f"start_date ({first_date}) has not ended yet in {time_zone.key}.",
            f"Only complete days are loaded: pick {last_complete_date} or an earlier day.",
        )
    return DateRange(first_date, last_date)


def _find_recent_and_missing_dates(
    policy: LookbackPolicy, state: LoadState, time_zone: ZoneInfo, last_date: date
) -> set[date]:
    """Return the lookback, and every earlier date that has not been fetched since it left the lookback."""
    lookback = DateRange(policy.get_lookback_start(last_date + DAY), last_date)
    lookback_start_at = {
        fetched_at: policy.get_lookback_start(get_local_date(fetched_at, time_zone))
        for fetched_at in {entry.fetched_at for entry in state.values()}
    }
    return {
        day
        for day in DateRange(policy.history_start, last_date)
        if day in lookback or day not in state or day >= lookback_start_at[state[day].fetched_at]
    }
