"""The warehouse session, from its Postgres connection."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import psycopg
from airflow.providers.postgres.hooks.postgres import PostgresHook

from webfunnel import dates
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.orchestration.hooks.connections import AirflowConnections, find_connection
from webfunnel.settings import Pipeline, Settings, load_settings
from webfunnel.settings.loading import OPTIONAL_SECTIONS
from webfunnel.warehouse.db import ConnectionFactory, Warehouse, open_warehouse
from webfunnel.warehouse.migrate import apply_migrations


def create_warehouse_connector(settings: Settings, connect_timeout_seconds: int | None = None) -> ConnectionFactory:
    """Return a function that connects. The connection's own `connect_timeout` overrides `connect_timeout_seconds`."""
    connection = find_connection(settings.connections.warehouse, "Postgres")
    if connect_timeout_seconds:
        extras = {"connect_timeout": connect_timeout_seconds} | json.loads(connection.extra or "{}")
        connection.extra = json.dumps(extras)
    hook = PostgresHook(connection=connection)
    return lambda: cast(psycopg.Connection[Any], hook.get_conn())


@contextmanager
def open_warehouse_session(settings: Settings, connect_timeout_seconds: int | None = None) -> Iterator[Warehouse]:
    """Open a session, after applying any pending migrations."""
    with open_warehouse(create_warehouse_connector(settings, connect_timeout_seconds), settings.warehouse_schema) as db:
        apply_migrations(db)
        yield db


@contextmanager
def open_load_context(
    pipeline: Pipeline, sections: Collection[str] = OPTIONAL_SECTIONS, run: RunRequest | None = None
) -> Iterator[LoadContext]:
    """Read the pipeline's settings, of which `sections` must be valid, and open its warehouse.

    `run` defaults to a run that was requested now, without parameters.
    """
    read_settings = partial(load_settings, pipeline, sections)
    settings, now = read_settings(), dates.get_current_time()
    with open_warehouse_session(settings) as db:
        run = run or RunRequest(logical_time=now, requested_at=now)
        yield LoadContext(db, settings, run, AirflowConnections(), dates.get_current_time, read_settings)
