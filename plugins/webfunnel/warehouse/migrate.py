"""Schema migrations: the numbered files of `include/sql/migrations`, applied in name order."""

from importlib.resources import files

import psycopg
from psycopg import sql

from webfunnel.problems import Problem
from webfunnel.warehouse.db import Warehouse, read_sql


def apply_migrations(db: Warehouse) -> list[str]:
    """Apply the pending migrations in one transaction and return their names.

    Creates the schema if it is missing. Concurrent callers run serially under an advisory lock.
    """
    if not list_pending_migrations(db):
        return []
    with db.transaction():
        db.acquire_advisory_lock("migrations")
        # Another process may have applied them while this one waited for the lock.
        if pending_migrations := list_pending_migrations(db):
            _execute_migrations(db, pending_migrations)
    return pending_migrations


def list_migrations() -> list[str]:
    """Return the names of all migrations of this release, oldest first."""
    paths = files("webfunnel.sql").joinpath("migrations").iterdir()
    return sorted(path.name.removesuffix(".sql") for path in paths if path.name.endswith(".sql"))


def read_migration(name: str) -> str:
    """Return the SQL of the migration `name`."""
    return read_sql(f"migrations/{name}")


def list_pending_migrations(db: Warehouse) -> list[str]:
    """Return the names of the migrations that are not yet applied, oldest first.

    Raises `Problem` if the schema's version is not a migration of this release.
    """
    migrations = list_migrations()
    try:
        with db.transaction():  # a savepoint, so that the error does not abort the caller's transaction
            version = db.fetch_one("warehouse/read_version").version_num
    except psycopg.errors.UndefinedTable:
        return migrations
    if version not in migrations:
        raise Problem(
            f"The schema {db.schema} is at version {version}, "
            f"which is newer than this release's last migration, {migrations[-1]}.",
            "Upgrade webfunnel on every machine that uses this warehouse.",
        )
    return migrations[migrations.index(version) + 1 :]


def _execute_migrations(db: Warehouse, names: list[str]) -> None:
    if not db.fetch_one("warehouse/schema_exists", schema=db.schema).schema_exists:
        db.connection.execute(sql.SQL("create schema {}").format(sql.Identifier(db.schema)))
    db.execute_file("warehouse/create_version_table")
    for name in names:
        # Without parameters, psycopg accepts several statements and does not treat "%" as a placeholder.
        db.connection.execute(read_migration(name))
    db.execute_file("warehouse/write_version", version=names[-1])
