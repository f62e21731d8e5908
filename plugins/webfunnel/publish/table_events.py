"""The asset events of tables: which tables have changed since their last event, and on which dates."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import NamedTuple

from psycopg import sql

from webfunnel.publish.changes import ASSETS_DESTINATION, delete_published_changes, track_changes
from webfunnel.publish.relations import Relation, get_dag_id, read_catalog
from webfunnel.settings import SettingsFile
from webfunnel.warehouse.db import Warehouse

EMITTED_VERSION = "emitted"


class TableEvent(NamedTuple):
    uri: str
    dates: list[date]
    """The changed dates or, if `is_whole_table`, all dates that the table has."""
    is_whole_table: bool


def read_table_events(db: Warehouse, dag_id: str) -> tuple[list[TableEvent], dict[str, list[int]]]:
    """Return the pending events of the tables that the DAG loads, and the argument for `mark_events_emitted`.

    The first call enables change tracking. Its events cover whole tables, except those that have no rows.
    """
    tables = [table for table in read_catalog(db).tables if get_dag_id(table.name) == dag_id]
    pending_changes = track_changes(db, ASSETS_DESTINATION, [table.name for table in tables])
    events, change_ids = [], {}
    for table in tables:
        changes = pending_changes[table.name]
        if changes.dates == []:
            continue
        change_ids[table.name] = changes.change_ids
        uri = f"{get_server_uri(db)}/{db.connection.info.dbname}/{db.schema}/{table.name}"
        if changes.dates:
            events.append(TableEvent(uri, changes.dates, is_whole_table=False))
        elif (dates := _list_dates(db, table)) or changes.published_version:
            events.append(TableEvent(uri, list(filter(None, dates)), is_whole_table=True))
    return events, change_ids


def mark_events_emitted(db: Warehouse, change_ids: Mapping[str, Sequence[int]], settings_file: SettingsFile) -> None:
    """Record that the changes with `change_ids`, which are listed by table, have their events."""
    with db.transaction():
        for name, ids in change_ids.items():
            db.execute_file(
                "publish/mark_published",
                destination=ASSETS_DESTINATION,
                name=name,
                version=EMITTED_VERSION,
                change_ids=ids,
            )
    delete_published_changes(db, settings_file)


def get_server_uri(db: Warehouse) -> str:
    """Return `postgres://host:port`, with which both Airflow's asset URIs and OpenLineage's namespaces start."""
    host = db.connection.info.host
    host = "localhost" if host.startswith(("/", "@")) else f"[{host}]" if ":" in host else host
    return f"postgres://{host}:{db.connection.info.port}"


def _list_dates(db: Warehouse, table: Relation) -> list[date | None]:
    date_column = sql.Identifier(table.date_column) if table.date_column else sql.NULL
    rows = db.execute_template("publish/list_dates", table=sql.Identifier(table.name), date_column=date_column)
    return [day for (day,) in rows]
