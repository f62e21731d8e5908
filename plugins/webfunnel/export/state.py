"""The export's load state: `export_days` has each date's load, and `export_follow_ups` its post-load steps.

A post-load step is a post-load query, named by its table, the sessions table, or the asset event.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, NamedTuple, cast

from webfunnel.dates import get_day_range
from webfunnel.engines.engine import EVENTS, Engine
from webfunnel.engines.shards import Shard, TableName
from webfunnel.engines.store_format import STORE_FORMAT
from webfunnel.loads.state import compute_fingerprint
from webfunnel.warehouse.db import Warehouse

ASSET_EVENT_STEP, SESSIONS_STEP = "(asset event)", "(sessions)"


@dataclass(frozen=True)
class StoredDay:
    """The latest recorded load of one date."""

    source_table: TableName
    shard_version: str
    store_version: str
    loaded_at: datetime
    store_format: int
    is_complete: bool
    """`Shard.is_complete` of the shard that was loaded."""
    rejected_version: str | None
    """The version of a later shard that did not replace the date, because it seemed to be a partial copy."""
    event_count: int
    duplicate_count: int
    post_load_versions: Mapping[str, str]
    """The version that each post-load step last processed, by the step's name."""

    @property
    def load_version(self) -> str:
        """Changes with every load, so that the post-load steps also follow the reload of an unchanged shard."""
        return compute_fingerprint(self.shard_version, self.loaded_at.timestamp())


class PartitionStats(NamedTuple):
    """What the event store contains for one date."""

    event_count: int
    events_without_user: int
    is_provisional: bool
    has_inferred_sources: bool
    store_format: int
    store_version: str | None


class StepOutput(NamedTuple):
    """The partition that a post-load step wrote. `table` is None if that is not in the event store."""

    table: str | None
    row_count: int


def get_date_lock_name(day: date) -> str:
    """Return the advisory lock that serializes all writes to the partitions of `day`."""
    return f"export {day}"


def fetch_partition_stats(engine: Engine, day: date) -> PartitionStats:
    """Return the statistics of the events that are stored for `day`."""
    [row] = engine.fetch_rows(
        engine.dialect.render("partition_stats", events=engine.build_events_sql(get_day_range(day)))
    )
    return PartitionStats._make((*row, engine.get_store_versions([day]).get(day)))


def fetch_step_output(engine: Engine, table: str, day: date) -> StepOutput:
    """Return the output of the step that has just written the partition `day` of `table`."""
    [(row_count,)] = engine.fetch_rows(f"select count(*) from {engine.read_partitions(table, get_day_range(day)).sql}")
    return StepOutput(table, row_count)


def record_day(
    db: Warehouse, shard: Shard, shard_version: str, stats: PartitionStats, duplicate_count: int, loaded_at: datetime
) -> None:
    """Insert or replace the row of the shard's date in `export_days`."""
    db.execute_file(
        "export/record_day",
        date=shard.name.day,
        source_table=str(shard.name),
        provisional=shard.name.is_provisional,
        events=stats.event_count,
        events_without_user=stats.events_without_user,
        duplicates=duplicate_count,
        session_sources="approximate" if stats.has_inferred_sources else "last_click",
        source_modified_at=shard.modified_at,
        source_parts=len(shard.parts),
        version=shard_version,
        store_version=stats.store_version,
        loaded_at=loaded_at,
        store_format=stats.store_format if stats.event_count else STORE_FORMAT,  # all events may have been erased
        source_complete=shard.is_complete,
    )


def read_stored_days(db: Warehouse) -> dict[date, StoredDay]:
    """Return the recorded load of every date."""
    return {
        stored_date: StoredDay(cast(TableName, TableName.parse(source_table)), *columns)
        for stored_date, source_table, *columns in db.execute_file("export/read_days")
    }


def read_verified_days(db: Warehouse, engine: Engine) -> dict[date, StoredDay]:
    """Return the result of `read_stored_days`, without the dates and the steps whose rows the event store has lost."""
    stored_days = read_stored_days(db)
    store_versions = engine.get_store_versions(stored_days)
    event_counts = engine.count_partition_rows(EVENTS, {day: stored.event_count for day, stored in stored_days.items()})
    lost_steps = _find_lost_steps(db, engine)
    return {
        day: replace(
            stored,
            post_load_versions={
                name: version for name, version in stored.post_load_versions.items() if (name, day) not in lost_steps
            },
        )
        for day, stored in stored_days.items()
        if store_versions.get(day) == stored.store_version and (day in event_counts or not stored.event_count)
    }


def count_unrecorded_outputs(db: Warehouse, engine: Engine) -> None:
    """Save the row counts that earlier releases did not record, so that later checks need only metadata."""
    for table, outputs in _read_outputs(db).items():
        if unknown_counts := {output.date: None for output in outputs if output.row_count is None}:
            for day, row_count in engine.count_partition_rows(table, unknown_counts).items():
                db.execute_file(
                    "export/save_output_row_count", table=table, date=day, row_count=row_count, overwrite=False
                )


def record_post_load_step(db: Warehouse, name: str, day: date, version: str, output: StepOutput | None = None) -> None:
    """Record that the post-load step `name` has processed `version` of `day`."""
    table, row_count = output or (None, None)
    db.execute_file(
        "export/record_post_load_step", name=name, date=day, version=version, table=table, row_count=row_count
    )


def find_dates_pending_asset_event(db: Warehouse) -> dict[date, str]:
    """Return the load version of each date that has changed since its last asset event, in date order."""
    return {
        day: stored.load_version
        for day, stored in sorted(read_stored_days(db).items())
        if stored.post_load_versions.get(ASSET_EVENT_STEP) != stored.load_version
    }


def _read_outputs(db: Warehouse) -> dict[str, list[Any]]:
    outputs_by_table = defaultdict(list)
    for output in db.execute_file("export/read_outputs"):
        outputs_by_table[output.store_table].append(output)
    return outputs_by_table


def _find_lost_steps(db: Warehouse, engine: Engine) -> set[tuple[str, date]]:
    lost_steps = set()
    for table, outputs in _read_outputs(db).items():
        row_counts = engine.count_partition_rows(table, {output.date: output.row_count for output in outputs})
        lost_steps |= {
            (output.name, output.date) for output in outputs if output.row_count != 0 and output.date not in row_counts
        }
    return lost_steps
