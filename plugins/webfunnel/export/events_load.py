"""The load of one date's events: flatten its shard into the event store, then record that in the warehouse."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import date, datetime

from webfunnel.dates import get_day_range
from webfunnel.engines.engine import EVENTS, Engine
from webfunnel.engines.shards import EVENT_KINDS, Shard, ShardNotFoundError, TableName, TableNameSet, select_best_shards
from webfunnel.export.engine_factory import get_export_settings
from webfunnel.export.flatten import ShardProfile, flatten_shard, profile_daily_shard
from webfunnel.export.plan import compute_shard_version, may_be_partial, needs_load
from webfunnel.export.state import (
    PartitionStats,
    StoredDay,
    fetch_partition_stats,
    get_date_lock_name,
    read_stored_days,
    read_verified_days,
    record_day,
)
from webfunnel.export.suppression import read_suppression_filter
from webfunnel.loads.context import LoadContext
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.results import LoadResult
from webfunnel.problems import RetryableError

MAX_READ_ATTEMPTS = len(EVENT_KINDS)  # each attempt reads the best table that remains
PARTIAL_SHARD_HINT = (
    "Its files may be a partial copy, so the stored events are kept. "
    "If the files are complete, load them by triggering the DAG with that date as start_date and end_date."
)


@dataclass(frozen=True)
class Partition:
    """One date of the event store, which the warehouse has yet to record."""

    shard: Shard
    stats: PartitionStats
    profile: ShardProfile
    row_count: int
    """The rows of the shard, without those of erased users."""


@dataclass(frozen=True)
class RejectedShard:
    """A shard that did not replace its date, because it has fewer rows and may be a partial copy."""

    shard: Shard
    row_count: int
    stored: StoredDay


@dataclass(frozen=True)
class EventsLoad:
    """The `Load` of one date. Its fetch writes the event store, so it must run with `lock_during_fetch`.

    If the task is killed before the write, the warehouse keeps the previous version, and the date stays pending.
    """

    context: LoadContext
    engine: Engine
    day: date

    @property
    def name(self) -> str:
        return str(self.day)

    @property
    def lock_names(self) -> Sequence[str]:
        return [get_date_lock_name(self.day)]

    def fetch(self, started_at: datetime, resources: ExitStack) -> Partition | RejectedShard | None:
        """Replace the date in the event store if it is still pending. Return None if there is nothing to record."""
        for _ in range(MAX_READ_ATTEMPTS):
            with suppress(ShardNotFoundError):  # Google deletes the intraday table when it creates the daily one
                return self._flatten_best_shard()
        raise RetryableError(
            f"Export tables for {self.day} were deleted during each of {MAX_READ_ATTEMPTS} read attempts.",
            "The next run retries the date.",
        )

    def is_current(self) -> bool:
        """Return True: the event store has changed, so its record must follow. An edit changes the expected version."""
        return True

    def write(self, fetched: Partition | RejectedShard | None) -> LoadResult:
        if not fetched:
            return LoadResult(name=self.name)
        db, now, shard = self.context.db, self.context.clock(), fetched.shard
        shard_version = compute_shard_version(shard, get_export_settings(self.context.settings))
        if isinstance(fetched, RejectedShard):
            db.execute_file("export/record_rejected_shard", date=self.day, version=shard_version)
            cause = f"{shard.name} has {fetched.row_count:,} rows, and {fetched.stored.event_count:,} are stored."
            return LoadResult(name=self.name, warnings=[f"{cause} {PARTIAL_SHARD_HINT}"])
        stats, profile = fetched.stats, fetched.profile
        # An intraday table can grow between its profile and its flattening.
        record_day(db, shard, shard_version, stats, max(0, fetched.row_count - stats.event_count), now)
        return _build_result(shard.name, stats, profile)

    def _flatten_best_shard(self) -> Partition | RejectedShard | None:
        context, engine, day = self.context, self.engine, self.day
        export = get_export_settings(context.settings)
        shards = engine.list_shards(TableNameSet(TableName(kind, day) for kind in EVENT_KINDS))
        if not (shard := select_best_shards(shards).get(day)):
            return None
        stored = read_verified_days(context.db, engine).get(day)
        if not stored and (shard.name.is_provisional or not shard.is_complete):
            stored = self._record_stored_daily_events()
        if not needs_load(shard, stored, export, context.run, context.clock()):
            return None
        relation = engine.read_shard(shard)
        profile = profile_daily_shard(engine, relation, shard)
        suppression = read_suppression_filter(context.db, engine)
        row_count = profile.total_row_count - suppression.count_rows(relation)
        if stored and not context.run.is_reload and may_be_partial(shard, row_count, stored, export):
            return RejectedShard(shard, row_count, stored)
        flatten_shard(engine, suppression.omit_rows(relation), shard.name, profile)
        return Partition(shard, fetch_partition_stats(engine, day), profile, row_count)

    def _record_stored_daily_events(self) -> StoredDay | None:
        """Record the stored events if they came from a daily table, whose record a restored warehouse may lack."""
        stats = fetch_partition_stats(self.engine, self.day) if self.engine.get_store_versions([self.day]) else None
        if not stats or not stats.event_count or stats.is_provisional:
            return None
        db, now = self.context.db, self.context.clock()
        # No shard has the empty version, so the daily table is loaded again.
        record_day(db, Shard(TableName(EVENTS, self.day), now, "", (), is_complete=False), "", stats, 0, now)
        return read_stored_days(db)[self.day]


def _build_result(table: TableName, stats: PartitionStats, profile: ShardProfile) -> LoadResult:
    day = table.day
    result = LoadResult(
        name=str(day),
        days={DayStatus.LOADED: [get_day_range(day)]},
        rows_changed=stats.event_count,
        summary=f"{stats.event_count:,} events from {table}, {stats.events_without_user:,} of them without a user",
    )
    if table.is_provisional:
        result.quality_flags = {"not_daily": [get_day_range(day)]}
    if other_date_row_count := profile.total_row_count - profile.row_counts[day]:
        result.warnings = [
            f"Rows of {table} with another event_date, which are stored under {day}: {other_date_row_count:,}."
        ]
    return result
