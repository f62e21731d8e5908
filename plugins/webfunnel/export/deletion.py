"""Deletion from the event store and from what is derived from it: the erasure of users, and the expiry of dates."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date

from psycopg import sql

from webfunnel.dates import DateRange, get_day_range
from webfunnel.engines.engine import EVENTS, SESSIONS, Engine
from webfunnel.export.state import fetch_partition_stats, fetch_step_output, get_date_lock_name, read_stored_days
from webfunnel.export.suppression import (
    DEVICE,
    ID_COLUMNS,
    USER_ID,
    USER_PSEUDO_ID,
    SuppressionFilter,
    hash_id,
    read_suppression_filter,
)
from webfunnel.export.warehouse_copies import list_copies
from webfunnel.loads.context import LoadContext
from webfunnel.warehouse.db import Warehouse

ALL_DATES = DateRange(date(2000, 1, 1), date(2100, 1, 1))


@dataclass(frozen=True)
class ErasurePlan:
    """The entries to add to the suppression list, and the stored events that they match."""

    hashes: Collection[str]
    device_count: int
    """The devices whose events without a `user_id` belong to an erased `user_id`."""
    event_counts: dict[date, int]

    def __str__(self) -> str:
        if not self.event_counts:
            return "No stored events match."
        events = f"Matching events: {sum(self.event_counts.values()):,}, on {DateRange.from_dates(self.event_counts)}."
        devices = f" They include the signed-out events of those users' devices: {self.device_count:,}."
        return events + (devices if self.device_count else "")


@dataclass
class ErasureResult:
    """What an erasure has changed."""

    row_counts: dict[str, int] = field(default_factory=dict)
    """The deleted rows by table."""
    dates: set[date] = field(default_factory=set)
    """The dates whose post-load steps must run again."""
    tables_without_ids: list[str] = field(default_factory=list)


def plan_erasure(engine: Engine, user_pseudo_ids: Iterable[str], user_ids: Iterable[str]) -> ErasurePlan:
    """Return what erasing the ids would delete. It changes nothing."""
    user_hashes = {hash_id(USER_ID, value) for value in user_ids}
    hashes = user_hashes | {hash_id(USER_PSEUDO_ID, value) for value in user_pseudo_ids}
    device_hashes = set()
    if user_hashes and engine.list_stored_dates():
        is_erased = SuppressionFilter.from_hashes(engine, user_hashes).build_id_condition(USER_ID, "first_user_id")
        query = engine.dialect.render("user_devices", events=engine.build_events_sql(ALL_DATES), condition=is_erased)
        device_hashes = {hash_id(DEVICE, device) for (device,) in engine.fetch_rows(query)}
    hashes |= device_hashes
    event_counts = _count_erased_rows(SuppressionFilter.from_hashes(engine, hashes), EVENTS)
    return ErasurePlan(hashes, len(device_hashes), event_counts or {})


def erase_rows(context: LoadContext, engine: Engine, plan: ErasurePlan) -> ErasureResult:
    """Add the plan's ids to the suppression list, and delete the rows of every id on that list.

    So it also finishes an earlier erasure that was interrupted.
    """
    db, result = context.db, ErasureResult()
    with db.transaction():
        # This waits for the loads that have read the earlier list, so that the scans below see what they write.
        db.execute_file("export/lock_suppressions")
        db.execute_file("export/add_suppressions", hashes=list(plan.hashes))
    suppression = read_suppression_filter(db, engine)
    for table in _list_store_tables(context):
        if (row_counts := _count_erased_rows(suppression, table)) is None:
            result.tables_without_ids.append(table)
        elif row_counts:
            result.row_counts[table] = sum(row_counts.values())
            result.dates.update(row_counts)
            for day in sorted(row_counts):
                _rewrite_partition(context, suppression, table, day)
    for day in sorted(_find_miscounted_dates(db, engine)):
        with _lock_date(db, day):
            _record_erasure(context, engine, day)
        result.dates.add(day)
    for table, columns in list_copies(db).items():
        if id_columns := {name: sql.Identifier(name) for name in ID_COLUMNS if name in columns}:
            fragments = dict.fromkeys(ID_COLUMNS, sql.NULL) | id_columns
            result.row_counts[table] = db.execute_template(
                "export/erase_copied_rows", table=sql.Identifier(table), **fragments
            ).rowcount
    for table, column in db.execute_file("export/list_analysis_id_columns").fetchall():
        names = {"table": sql.Identifier(table), "column": sql.Identifier(column)}
        cursor = db.execute_template(
            "export/erase_analysis_rows", is_per_user=sql.Literal(column == "user_key"), **names
        )
        result.row_counts[table] = result.row_counts.get(table, 0) + cursor.rowcount
    return result


def expire_dates(context: LoadContext, engine: Engine, last_date: date, recorded_dates: Iterable[date]) -> list[date]:
    """Delete all rows up to `last_date` from the event store and its warehouse copies, and return their dates."""
    db = context.db
    dates_by_table = {table: engine.list_stored_dates(table) for table in _list_store_tables(context)}
    dates = sorted(day for day in set(recorded_dates).union(*dates_by_table.values()) if day <= last_date)
    for day in dates:
        with _lock_date(db, day):
            for table, stored_dates in dates_by_table.items():
                if day in stored_dates:
                    engine.delete_partition(table, day)
            for table in list_copies(db):
                db.execute_template("export/delete_copied_date", table=sql.Identifier(table), date=sql.Literal(day))
            db.execute_file("export/delete_day", date=day)
    return dates


def _list_store_tables(context: LoadContext) -> list[str]:
    """Return the tables that loads write or have written, with the events first."""
    queries = context.settings.export.queries if context.settings.export else ()
    recorded_tables = sorted({output.store_table for output in context.db.execute_file("export/read_outputs")})
    return list(dict.fromkeys([EVENTS, SESSIONS, *recorded_tables, *(query.table for query in queries)]))


def _find_miscounted_dates(db: Warehouse, engine: Engine) -> set[date]:
    """Return the dates whose events an interrupted erasure has rewritten, but not recorded."""
    stored_days = read_stored_days(db)
    row_counts = engine.count_partition_rows(EVENTS, dict.fromkeys(stored_days))
    return {day for day, row_count in row_counts.items() if row_count != stored_days[day].event_count}


def _count_erased_rows(suppression: SuppressionFilter, table: str) -> dict[date, int] | None:
    """Return the number of erased users' rows on each date that has any, or None if `table` has no id column."""
    engine = suppression.engine
    if not engine.list_stored_dates(table):
        return {}
    relation = engine.read_partitions(table, ALL_DATES)
    if not suppression.applies_to(relation):
        return None
    condition = suppression.build_condition(relation)
    return dict(
        engine.fetch_rows(f"select cast(date as date), count(*) from {relation.sql} where {condition} group by 1")
    )


def _rewrite_partition(context: LoadContext, suppression: SuppressionFilter, table: str, day: date) -> None:
    db, engine = context.db, suppression.engine
    if table == EVENTS:
        # This commits first, so that the next run or erasure finds the date even if the process is then killed.
        db.execute_file("export/record_erasure", date=day, now=context.clock(), events=None, events_without_user=None)
    with _lock_date(db, day):
        rows = suppression.omit_rows(engine.read_partitions(table, get_day_range(day)))
        engine.replace_partition(table, day, f"select * from {rows.sql}")
        if table == EVENTS:
            _record_erasure(context, engine, day)
        else:
            row_count = fetch_step_output(engine, table, day).row_count
            db.execute_file("export/save_output_row_count", table=table, date=day, row_count=row_count, overwrite=True)


def _record_erasure(context: LoadContext, engine: Engine, day: date) -> None:
    stats = fetch_partition_stats(engine, day)
    counts = {"events": stats.event_count, "events_without_user": stats.events_without_user}
    context.db.execute_file("export/record_erasure", date=day, now=context.clock(), **counts)


@contextmanager
def _lock_date(db: Warehouse, day: date) -> Iterator[None]:
    with db.transaction():
        db.acquire_advisory_lock(get_date_lock_name(day))
        yield
