"""The median wall time of each view, because the target is a response time. Requests and bare queries alternate."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psycopg
from psycopg import sql
from psycopg.rows import dict_row
from rich.table import Table

from benchmarks.page.views import VIEWS, View
from sandbox.stack import Airflow, Postgres, create_temporary_directory
from webfunnel.dates import DAY, get_current_time
from webfunnel.funnel.descriptions import compute_definition_hashes
from webfunnel.funnel.steps import read_steps
from webfunnel.settings import Pipeline, Settings
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

MAX_RATIO, MAX_SECONDS = 5, 0.3


def measure_views(step_count: int, repeat_count: int) -> Table:
    """Return the latency of each view and of its bare query, on a funnel of `step_count` steps."""
    title = f"The web UI: {step_count} steps in one funnel, five years of dates"
    table = Table("View", "Rows", "Bare query, ms", "View, ms", "Ratio", "Within 5 times or 300 ms", title=title)
    yesterday = get_current_time().date() - DAY
    with run_seeded_airflow(step_count) as (airflow, connection):
        for view in VIEWS:
            request_view = partial(airflow.api.get, f"{airflow.url}/webfunnel{view.path.format(yesterday=yesterday)}")
            table.add_row(view.path, *_measure_view(view, request_view, connection, 3 * repeat_count))
    return table


@contextmanager
def run_seeded_airflow(step_count: int) -> Iterator[tuple[Airflow, psycopg.Connection[Any]]]:
    """Yield an Airflow whose warehouse has five years of rows, and a connection to that warehouse."""
    with create_temporary_directory() as directory, Postgres(directory / "postgres", durable=False) as postgres:
        url, settings_file = postgres.create_database("warehouse"), directory / "webfunnel.yaml"
        settings = {
            "property_id": 1,
            "history_start": str(get_current_time().date() - timedelta(days=1826)),
            "analyses": [{"name": "funnel"}],
            "ads": {"customer_ids": ["123-456-7890"]},
            "export": {"source": str(directory / "shards"), "store": str(directory / "store")},
        }
        settings_file.write_text(json.dumps(settings))
        _seed_warehouse(url, Settings.for_pipeline(Pipeline(), settings), step_count)
        (directory / "dags").mkdir()  # empty, so that no DAG is parsed during the requests
        variables = {"AIRFLOW_CONN_WAREHOUSE": url, "WEBFUNNEL_CONFIG": str(settings_file)}
        with (
            Airflow(
                directory / "airflow", postgres.create_database("airflow"), variables, directory / "dags"
            ) as airflow,
            psycopg.connect(url, options="-c search_path=webfunnel", autocommit=True) as connection,
        ):
            yield airflow, connection


def _measure_view(
    view: View, request_view: Callable[[], httpx.Response], connection: psycopg.Connection[Any], repeat_count: int
) -> list[str]:
    response_text = request_view().raise_for_status().text  # also the warm-up
    cursor = connection.cursor(row_factory=dict_row)
    row_count = len(cursor.execute(view.bare_query).fetchall())
    expected_rows_query = f"select * from ({view.bare_query}) as bare where {view.expected_rows_condition}"
    expected_texts = [view.expected_text_template.format(**row) for row in cursor.execute(expected_rows_query)]
    if not expected_texts or any(text not in response_text for text in expected_texts):
        raise AssertionError(f"{view.path} does not show the values of its bare query.")
    samples = [
        (_measure_seconds(lambda: connection.execute(view.bare_query).fetchall()), _measure_seconds(request_view))
        for _ in range(repeat_count)
    ]
    query_seconds, view_seconds = map(statistics.median, zip(*samples, strict=True))
    return [
        f"{row_count:,}",
        f"{1000 * query_seconds:.1f}",
        f"{1000 * view_seconds:.0f}",
        f"{view_seconds / query_seconds:.1f}",
        "yes" if view_seconds <= max(MAX_RATIO * query_seconds, MAX_SECONDS) else "NO",
    ]


def _measure_seconds(function: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    function()
    return time.perf_counter() - started_at


def _seed_warehouse(url: str, settings: Settings, step_count: int) -> None:
    with open_warehouse(partial(psycopg.connect, url), settings.warehouse_schema) as db:
        apply_migrations(db)
        cursor = db.connection.cursor()
        cursor.execute(sql.SQL("set search_path = {}").format(sql.Identifier(db.schema)))
        steps = [
            (f"Step {number}", f"eventName==event_{number};pagePath=~^/shop/{number}")
            for number in range(1, step_count + 1)
        ]
        cursor.executemany("insert into funnel_steps (name, ga_filter) values (%s, %s)", steps)
        hashes_by_step = compute_definition_hashes(db, settings, read_steps(db))
        cursor.execute("create temporary table definitions (funnel_step_id bigint, definition text)")
        cursor.executemany(
            "insert into definitions values (%s, %s)",
            [(step.funnel_step_id, definition_hash) for step, definition_hash in hashes_by_step.items()],
        )
        cursor.execute(Path(__file__).with_name("seed.sql").read_bytes())
        cursor.execute("vacuum")
