"""Change tracking in Postgres: which dates of each table each destination lacks.

Triggers record each change in the transaction that makes it, so loads, imports and manual SQL are all tracked.
The warehouse's `redshift_due`, `redshift_tables` and `redshift_*` triggers serve every destination.
"""

from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, datetime

from psycopg import sql

from webfunnel.dates import DAY, DateRange, group_consecutive_dates
from webfunnel.publish.relations import Relation, read_relations
from webfunnel.settings import Settings, SettingsFile
from webfunnel.settings.loading import DESTINATION_SECTIONS, WHOLE_FILE
from webfunnel.warehouse.db import Warehouse

MAX_DATE_RANGES = 50
PUBLISH_LOCK_NAME = "redshift"
REDSHIFT_DESTINATION = "redshift"
ASSETS_DESTINATION = "assets"
"""Airflow's asset events, which are tracked like a destination that every pipeline has."""


@dataclass(frozen=True)
class PendingChanges:
    """What one destination lacks of one relation."""

    destination: str
    name: str
    is_tracked: bool
    """Whether the table has its triggers."""
    owner_id: str
    """A random id that distinguishes this warehouse's table from another of that name. Empty until registered."""
    published_version: str | None
    """None if the destination's content is unknown."""
    published_at: datetime | None
    change_ids: list[int]
    dates: list[date] | None
    """Sorted. None if the whole table is pending, and empty if nothing is."""


@dataclass(frozen=True)
class TableSnapshot:
    """A table's columns and pending changes. Inside `open_snapshots`, `db` reads rows from the same snapshot."""

    db: Warehouse
    table: Relation
    changes: PendingChanges

    @property
    def pending_dates(self) -> list[date] | None:
        """None if the whole table is pending, as when it has lost its date column since the changes."""
        return None if self.changes.dates and not self.table.date_column else self.changes.dates


def list_destinations(settings: Settings) -> list[str]:
    """Return the names under which changes are tracked for `redshift` and the entries of `publish`."""
    names = dict.fromkeys(entry.format_name(settings.pipeline) for entry in settings.publish)
    return [REDSHIFT_DESTINATION, *names] if settings.redshift else list(names)


def read_pending_changes(db: Warehouse, destination: str, names: Collection[str]) -> dict[str, PendingChanges]:
    """Return what `destination` lacks of each of the relations `names`. It does not enable change tracking."""
    return {
        row.name: PendingChanges(
            destination=destination,
            name=row.name,
            is_tracked=row.is_tracked,
            owner_id=row.owner or "",
            published_version=row.version,
            published_at=row.published_at,
            change_ids=row.change_ids,
            dates=row.days if row.is_tracked and row.version and not row.is_whole_table else None,
        )
        for row in db.execute_file("publish/read_pending_changes", destination=destination, names=list(names))
    }


def track_changes(db: Warehouse, destination: str, table_names: Collection[str]) -> dict[str, PendingChanges]:
    """Enable change tracking for `destination` where it is not enabled, and return the pending changes by table."""
    pending_changes = read_pending_changes(db, destination, table_names)
    if all(changes.is_tracked and changes.owner_id for changes in pending_changes.values()):
        return pending_changes
    for name, changes in pending_changes.items():
        if not changes.is_tracked:
            db.execute_template("publish/enable_change_tracking", table=sql.Identifier(name), name=sql.Literal(name))
    register_relations(db, destination, table_names)
    return read_pending_changes(db, destination, table_names)


def register_relations(db: Warehouse, destination: str, names: Collection[str]) -> None:
    """Give each relation an owner id and a row for its version in `destination`, unless it has them."""
    db.execute_file("publish/register_relations", destination=destination, names=list(names))


@contextmanager
def open_snapshots(db: Warehouse, destination: str, table_names: Collection[str]) -> Iterator[list[TableSnapshot]]:
    """Enable change tracking, and yield a snapshot of each table inside one read-only repeatable-read transaction."""
    track_changes(db, destination, table_names)
    with db.transaction():
        db.execute_template("publish/begin_snapshot", tables=sql.SQL(", ").join(map(sql.Identifier, table_names)))
        tables, pending_changes = read_relations(db, table_names), read_pending_changes(db, destination, table_names)
        yield [TableSnapshot(db, tables[name], pending_changes[name]) for name in table_names]


def mark_published(db: Warehouse, changes: PendingChanges, version: str) -> None:
    """Record that the destination has `changes`, as `version`. Later changes remain pending.

    Call it after the snapshot is closed and the destination has committed.
    """
    db.execute_file(
        "publish/mark_published",
        destination=changes.destination,
        name=changes.name,
        version=version,
        change_ids=changes.change_ids,
    )


def mark_whole_tables_pending(db: Warehouse, destination: str, names: Collection[str]) -> None:
    """Make the relations `names` pending in full for `destination`."""
    db.execute_file("publish/clear_versions", destination=destination, names=list(names))


def delete_published_changes(db: Warehouse, settings_file: SettingsFile) -> None:
    """Delete the changes that every destination in the settings has. A removed one's tables become pending in full.

    Does nothing while a run is publishing, or if invalid settings may hide a destination.
    """
    if not settings_file.errors.keys().isdisjoint([WHOLE_FILE, *DESTINATION_SECTIONS]):
        return
    destinations = [ASSETS_DESTINATION, *list_destinations(settings_file.partial_settings)]
    with db.transaction():
        if db.try_acquire_advisory_lock(PUBLISH_LOCK_NAME):
            db.execute_file("publish/delete_published_changes", destinations=destinations)


@dataclass(frozen=True)
class PublishLock:
    """The lock that serializes publishers, so that older rows never overwrite newer rows."""

    session: Warehouse
    """Holds it in an open transaction, while the publisher's own session commits its progress."""

    def verify(self) -> None:
        """Raise `psycopg.OperationalError` if the lock was lost with its session."""
        self.session.connection.execute("select")


@contextmanager
def acquire_publish_lock(db: Warehouse, *, wait: bool = True) -> Iterator[PublishLock | None]:
    """Hold the publish lock during the block. With `wait=False`, yields None if another publisher has it."""
    with closing(Warehouse(db.connect, db.schema)) as session, session.transaction():
        if wait:
            session.acquire_advisory_lock(PUBLISH_LOCK_NAME)
        yield PublishLock(session) if session.try_acquire_advisory_lock(PUBLISH_LOCK_NAME) else None


def build_date_condition(date_column: str | None, dates: Collection[date] | None) -> sql.Composable:
    """Return a Postgres and Redshift condition on the ranges of `dates`, or on every row if an argument is None."""
    if dates is None or date_column is None:
        return sql.SQL("true")
    template = sql.SQL("({0} >= {1} and {0} < {2})")
    return sql.SQL(" or ").join(
        template.format(sql.Identifier(date_column), start, end) for start, end in list_date_bounds(dates)
    )


def list_date_bounds(dates: Collection[date]) -> list[tuple[date, date]]:
    """Return the inclusive start and exclusive end of each range of consecutive `dates`, which suit timestamps too.

    Above `MAX_DATE_RANGES` ranges, the oldest are merged, so the result also covers their gaps.
    """
    date_ranges = group_consecutive_dates(dates)
    if len(date_ranges) > MAX_DATE_RANGES:
        merged_range = DateRange(date_ranges[0].first, date_ranges[-MAX_DATE_RANGES].last)
        date_ranges = [merged_range, *date_ranges[1 - MAX_DATE_RANGES :]]
    return [(date_range.first, date_range.last + DAY) for date_range in date_ranges]
