"""The load state in `load_ledger`: per item and date, when it was fetched, under which definition, with what result."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from psycopg.types.json import Jsonb

from webfunnel.loads.day_status import DayStatus
from webfunnel.warehouse.db import Warehouse


class LoadKey(NamedTuple):
    """Identifies an item's load state, by the columns `kind` and `item`."""

    kind: str
    item: str

    @property
    def lock_name(self) -> str:
        return f"{self.kind} {self.item}"


@dataclass(frozen=True)
class LoadStateEntry:
    """The latest recorded fetch of one date."""

    definition_hash: str
    fetched_at: datetime
    status: DayStatus
    quality_flags: Collection[str] = ()
    """Of the stored rows."""
    row_count: int | None = None
    """The number of stored rows that described the date after its last write, if they have been counted."""

    @property
    def has_rows(self) -> bool:
        return self.status in (DayStatus.LOADED, DayStatus.RETAINED)


LoadState = Mapping[date, LoadStateEntry]


def compute_fingerprint(*parts: object) -> str:
    """Return a hash of JSON values. Hashes are stored, so changing this function or its inputs reloads all history."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def has_same_rows(definition_hash: str, other_hash: str) -> bool:
    """Return whether two definitions select the same rows, although possibly with different value columns.

    A definition hash is one fingerprint, or two joined by a dot: that of the rows, and that of the value columns.
    """
    return definition_hash.partition(".")[0] == other_hash.partition(".")[0]


def read_load_state(db: Warehouse, key: LoadKey) -> LoadState:
    """Return the entry of every recorded date of the item."""
    state: dict[date, LoadStateEntry] = {}
    for row in db.execute_file("loads/read_load_state", kind=key.kind, item=key.item):
        state |= dict.fromkeys(
            row.dates, LoadStateEntry(row.definition, row.fetched_at, DayStatus(row.outcome), row.doubts, row.row_count)
        )
    return state


def write_load_state(db: Warehouse, key: LoadKey, state: LoadState) -> None:
    """Insert or replace the entries of the dates in `state`."""
    rows = [
        {
            "date": str(day),
            "definition": entry.definition_hash,
            "fetched_at": entry.fetched_at.isoformat(),
            "outcome": entry.status,
            "doubts": sorted(entry.quality_flags),
        }
        for day, entry in state.items()
    ]
    db.execute_file("loads/write_load_state", kind=key.kind, item=key.item, entries=Jsonb(rows))


def save_row_counts(db: Warehouse, key: LoadKey, row_counts: Mapping[date, int]) -> None:
    """Store the row count of each date in `row_counts` that has an entry."""
    dates, counts = list(row_counts), list(row_counts.values())
    db.execute_file("loads/save_row_counts", kind=key.kind, item=key.item, dates=dates, row_counts=counts)


def delete_load_state(db: Warehouse, key: LoadKey, dates: Collection[date]) -> None:
    """Make `dates` pending, as if they had never been loaded."""
    db.execute_file("loads/delete_load_state", kind=key.kind, item=key.item, dates=list(dates))


def delete_state_of_dropped_tables(db: Warehouse, kind: str) -> None:
    """Make the history of dropped tables pending again. The items of `kind` must start with their table's name."""
    db.execute_file("loads/delete_state_of_dropped_tables", kind=kind)
