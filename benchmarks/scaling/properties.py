"""A first load and a daily run of many properties, through `FunnelSource` but without a scheduler."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from statistics import median
from typing import Any
from unittest.mock import patch

import psutil
import psycopg
from rich.table import Table

from benchmarks.load_context import create_load_context
from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Postgres, create_temporary_directory
from webfunnel.dates import DAY, DateRange
from webfunnel.funnel.source import FunnelSource, StepJob
from webfunnel.loads.source import serialize_jobs
from webfunnel.settings import Settings
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

STEPS_PER_PROPERTY = 10
FIRST_LOAD_TIME = datetime(2026, 3, 17, 6, tzinfo=UTC)
EVENT_DATES = DateRange(FIRST_LOAD_TIME.date() - 365 * DAY, FIRST_LOAD_TIME.date() + DAY)
SAMPLED_TASK_COUNT = 50  # every task of five properties
STEP_KEY_COLUMNS = {
    "funnel_step_visitors": "funnel_step_id",
    "funnel_step_period_visitors": "funnel_step_id",
    "load_ledger": "item",
}


@dataclass
class TaskRunner:
    """Runs tasks in this process. A task's CPU time is its thread's plus its Postgres session's."""

    warehouse_url: str
    now: datetime = FIRST_LOAD_TIME
    connection_count: int = 0
    task_cpu_seconds: list[float] = field(default_factory=list)

    @contextmanager
    def open_source(self) -> Iterator[FunnelSource]:
        """Open the source as a task does, and afterwards append that task's CPU time to `task_cpu_seconds`."""
        thread_seconds_before = time.thread_time()
        with open_warehouse(self._connect, "webfunnel") as db:
            apply_migrations(db)
            with closing(FunnelSource(create_load_context(db, Settings(property_id=1), lambda: self.now))) as source:
                yield source
            postgres_seconds = sum(psutil.Process(db.connection.info.backend_pid).cpu_times()[:2])
        self.task_cpu_seconds.append(time.thread_time() - thread_seconds_before + postgres_seconds)

    def plan_jobs(self) -> list[str]:
        """Run the planning task, and return its XCom value."""
        with self.open_source() as source:
            return serialize_jobs(source.plan_jobs().jobs)

    def run_jobs(self, serialized_jobs: Sequence[str]) -> None:
        """Run each job as a separate task."""
        for serialized_job in serialized_jobs:
            with self.open_source() as source:
                source.run_job(StepJob.model_validate_json(serialized_job))

    def execute_sql(self, statement: str, *values: object) -> Any:
        """Execute `statement` outside any task, and return the first value of its result, if it has one."""
        with psycopg.connect(self.warehouse_url, options="-c search_path=webfunnel") as connection:
            cursor = connection.execute(statement, values)
            return cursor.fetchall()[0][0] if cursor.description else None

    def _connect(self) -> psycopg.Connection[Any]:
        self.connection_count += 1
        return psycopg.connect(self.warehouse_url)


def compare_property_counts(property_counts: Sequence[int], repeat_count: int) -> Table:
    """Return each measurement at each property count, and its growth from the first count to the last."""
    with create_temporary_directory() as directory, Postgres(directory, durable=False) as postgres:
        columns = [
            _measure_properties(postgres.create_database(f"properties_{count}"), count, repeat_count)
            for count in property_counts
        ]
    headings = [f"{count} properties" for count in property_counts]
    table = Table("", *headings, "Growth", title=f"{STEPS_PER_PROPERTY} steps a property")
    for name in columns[0]:
        values = [column[name] for column in columns]
        cells = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in values]
        table.add_row(name, *cells, f"{values[-1] / values[0]:.1f}")
    return table


def _measure_properties(warehouse_url: str, property_count: int, repeat_count: int) -> dict[str, float]:
    runner = TaskRunner(warehouse_url)
    with FakeGA4Server(clock=lambda: runner.now) as ga4, patch.dict(os.environ, GA4_EMULATOR_HOST=ga4.host):
        _add_properties(runner, ga4, property_count)
        first_jobs = runner.plan_jobs()
        measurements = {
            "First planning, CPU s": runner.task_cpu_seconds[-1],
            "First planning's XCom, kB": _compute_xcom_kilobytes(first_jobs),
        }
        _load_history(runner, first_jobs)
        row_count = runner.execute_sql("select count(*) from funnel_step_visitors where visitors = 1")
        assert row_count == property_count * STEPS_PER_PROPERTY * 365, row_count
        runner.execute_sql("analyze")

        runner.now += DAY
        for _ in range(repeat_count):
            runner.now += timedelta(seconds=1)
            ga4.calls.clear()
            jobs = runner.plan_jobs()
        assert {StepJob.model_validate_json(job).days for job in jobs} == {"2026-03-09 to 2026-03-17"}
        measurements |= {
            "Daily planning, CPU s": median(runner.task_cpu_seconds[-repeat_count:]),
            "Daily planning, GA calls": len(ga4.calls),
            "Mapped tasks": len(jobs),
            "Daily planning's XCom, kB": _compute_xcom_kilobytes(jobs),
            "That XCom times the tasks that read it, MB": _compute_xcom_kilobytes(jobs) * len(jobs) / 1000,
        }
        ga4.calls.clear()
        runner.connection_count = 0
        runner.run_jobs(jobs[:SAMPLED_TASK_COUNT])
        measurements |= {
            "A daily step, CPU ms": 1000 * sum(runner.task_cpu_seconds[-SAMPLED_TASK_COUNT:]) / SAMPLED_TASK_COUNT,
            "A daily step, GA calls": len(ga4.calls) / SAMPLED_TASK_COUNT,
            "A daily step, warehouse connections": runner.connection_count / SAMPLED_TASK_COUNT,
        }
    return measurements | {
        "Quota rows": runner.execute_sql("select count(*) from ga4_properties"),
        "Load state rows": runner.execute_sql("select count(*) from load_ledger"),
        "Warehouse tables, MB": runner.execute_sql(
            "select sum(pg_total_relation_size(relid))::float / 1e6 from pg_stat_user_tables"
        ),
    }


def _add_properties(runner: TaskRunner, ga4: FakeGA4Server, property_count: int) -> None:
    events = make_events(Event(day, "visitor", f"e{step}") for day in EVENT_DATES for step in range(STEPS_PER_PROPERTY))
    for property_id in range(1, property_count + 1):
        ga4.add_property(property_id, events)
    with runner.open_source():  # creates the tables
        pass
    runner.execute_sql(
        "insert into funnel_steps (funnel, name, ga_filter, property_id) "
        "select 'Site ' || site, 'Step ' || step, 'eventName==e' || step, site "
        "from generate_series(1, %s::int) as site, generate_series(0, %s::int - 1) as step",
        property_count,
        STEPS_PER_PROPERTY,
    )


def _load_history(runner: TaskRunner, serialized_jobs: Sequence[str]) -> None:
    """Load the first step and copy its rows to the others, which have the same values. That is much faster."""
    runner.run_jobs(serialized_jobs[:1])
    loaded_job, *other_jobs = map(StepJob.model_validate_json, serialized_jobs)
    keys = [job.key for job in other_jobs]
    definition_hashes = [job.load_plan and job.load_plan.definition_hash for job in other_jobs]
    for table, key_column in STEP_KEY_COLUMNS.items():
        runner.execute_sql(
            f"insert into {table} select copy.* "
            f"from unnest(%s::text[], %s::text[]) as step (key, definition), {table} as loaded, "
            "jsonb_populate_record(loaded, "
            f"jsonb_build_object('{key_column}', step.key, 'definition', step.definition)) as copy "
            f"where loaded.{key_column}::text = %s",
            keys,
            definition_hashes,
            loaded_job.key,
        )


def _compute_xcom_kilobytes(serialized_jobs: Sequence[str]) -> float:
    return len(json.dumps(serialized_jobs)) / 1000
