"""Compare a target's stored rows with the counts in its load state, so that deleted rows are loaded again."""

from collections.abc import Collection, Mapping
from datetime import date

from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.state import LoadState, LoadStateEntry, delete_load_state, save_row_counts, write_load_state
from webfunnel.loads.targets import LoadTarget, LookbackPolicy
from webfunnel.warehouse.db import Warehouse


def verify_row_counts(db: Warehouse, target: LoadTarget, state: LoadState, dates: Collection[date]) -> LoadState:
    """Make those of `dates` that have lost rows pending, and return the new load state. Requires the target's lock."""
    # An entry of another definition is pending already, and must remain so that its rows are archived.
    entries = {day: state[day] for day in dates if day in state and target.has_same_rows(state[day])}
    row_counts = _count_rows(target, entries)
    changed_counts = {day: count for day, count in row_counts.items() if count != entries[day].row_count}
    deleted_dates = {day for day, count in changed_counts.items() if count < (entries[day].row_count or 0)}
    if higher_counts := {day: count for day, count in changed_counts.items() if day not in deleted_dates}:
        save_row_counts(db, target.key, higher_counts)
    if not deleted_dates:
        return state

    delete_load_state(db, target.key, deleted_dates)
    # Before history_start, a date without an entry is never loaded, but one with another definition is.
    history_start = target.policy.history_start if isinstance(target.policy, LookbackPolicy) else date.min
    invalidated_entries = {
        day: LoadStateEntry("", state[day].fetched_at, DayStatus.UNAVAILABLE)
        for day in deleted_dates
        if day < history_start
    }
    write_load_state(db, target.key, invalidated_entries)
    return {day: entry for day, entry in state.items() if day not in deleted_dates} | invalidated_entries


def record_row_counts(
    db: Warehouse, target: LoadTarget, dates: Collection[date], known_counts: Mapping[date, int]
) -> None:
    """Store `known_counts`, and count and store the rows of those of `dates` that it lacks."""
    row_counts = {**known_counts, **_count_rows(target, [day for day in dates if day not in known_counts])}
    if target.count_rows and row_counts:
        save_row_counts(db, target.key, row_counts)


def _count_rows(target: LoadTarget, dates: Collection[date]) -> dict[date, int]:
    if not (target.count_rows and (date_range := DateRange.from_dates(dates))):
        return {}
    row_counts = target.count_rows(date_range)
    return {day: row_counts.get(day, 0) for day in dates}
