"""CPU time of the analyses compared with ClickHouse, and the resource usage of their commands."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from statistics import median
from typing import Any, override

from rich.table import Table

from benchmarks.analyses.engine_queries import COMMON_STEPS
from benchmarks.analyses.raw_files import compare_on_raw_files
from benchmarks.analyses.stores import (
    build_shards_with_more_users,
    build_store,
    build_store_with_bot,
    build_store_with_more_users,
)
from benchmarks.export.shards import REAL_SHARDS_DIRECTORY, generate_shards
from benchmarks.load_environment import WEBFUNNEL_EXECUTABLE
from benchmarks.resource_usage import measure_resource_usage
from sandbox.stack.environments import create_environment
from webfunnel.analyses.api import run_analysis
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.specs import AnalysisSpec, Flows, Funnel, Segment
from webfunnel.engines.duckdb_engine import SESSION_SETTINGS, DuckDBEngine

SPECS_BY_COMMAND: dict[str, AnalysisSpec] = {
    f"funnel {' '.join(COMMON_STEPS)} --window 1d": Funnel(COMMON_STEPS, timedelta(days=1)),
    "segment --event page_view --by deviceCategory": Segment(["page_view"], by="deviceCategory"),
    "flows --first view_item --depth 4": Flows("view_item", 4),
}
EVENTS_PER_COPY = 1_000_000  # so that 20 million generated events go with about 15 million real ones
BARE_SCRIPT = """
import duckdb, json, sys
for sql in json.load(open(sys.argv[1])):
    print(duckdb.execute(sql).fetchall())
"""


def measure_analyses(event_count: int, repeat_count: int) -> Iterator[Table]:
    """Yield the tables for `event_count` generated events and, if they are present, for the real shards."""
    generated_store = build_store(generate_shards(event_count, day_count=30))
    yield compare_with_clickhouse(f"{event_count:,} generated events", generated_store, repeat_count)
    if REAL_SHARDS_DIRECTORY.exists():
        real_store = build_store(REAL_SHARDS_DIRECTORY)
        yield compare_with_clickhouse("The real shards", real_store, 3 * repeat_count)
        yield compare_with_bare_script(real_store, 3 * repeat_count)
    yield compare_store_sizes(generated_store, event_count)
    title = f"--events on {event_count:,} generated events"
    yield compare_on_raw_files(title, generate_shards(event_count, day_count=30), repeat_count, has_batch_columns=True)
    if REAL_SHARDS_DIRECTORY.exists():
        factor = max(1, event_count // EVENTS_PER_COPY)
        shards = build_shards_with_more_users(REAL_SHARDS_DIRECTORY, factor)
        title = f"--events on {factor} copies of the real shards, which have no batch columns"
        yield compare_on_raw_files(title, shards, repeat_count, has_batch_columns=False)


def compare_with_clickhouse(title: str, store: Path, repeat_count: int) -> Table:
    """Return both engines' CPU seconds for each analysis. Raises `AssertionError` if their results differ."""

    def measure_engine(python: str | Path, engine: str) -> Any:
        command = [str(python), "-m", "benchmarks.analyses.engine_queries", engine, str(store), str(repeat_count)]
        return json.loads(subprocess.check_output(command))

    webfunnel_results = measure_engine(sys.executable, "webfunnel")
    clickhouse_results = measure_engine(create_environment("chdb", "chdb==4.6.0"), "clickhouse")
    table = Table("Analysis", "ClickHouse, CPU s", "webfunnel", "Ratio", title=title)
    for name, (seconds, user_counts) in webfunnel_results.items():
        clickhouse_seconds, expected_counts = clickhouse_results[name]
        if user_counts != expected_counts:
            raise AssertionError(f"{name}: webfunnel counts {user_counts[-9:]}, ClickHouse {expected_counts[-9:]}")
        table.add_row(name, f"{clickhouse_seconds:.2f}", f"{seconds:.2f}", f"{seconds / clickhouse_seconds:.2f}")
    return table


def compare_with_bare_script(store: Path, repeat_count: int) -> Table:
    """Return the wall time of each command on the real shards, and of a script that only executes the same SQL."""
    table = Table("Command", "Bare script, wall s", "Command", "Ratio", "On --events", title="The real shards' store")
    for arguments, spec in SPECS_BY_COMMAND.items():
        with tempfile.NamedTemporaryFile("w") as queries_file:
            json.dump(_record_queries(store, spec), queries_file)
            queries_file.flush()
            commands = [
                [sys.executable, "-c", BARE_SCRIPT, queries_file.name],
                [WEBFUNNEL_EXECUTABLE, *arguments.split(), "--store", str(store)],
                [WEBFUNNEL_EXECUTABLE, *arguments.split(), "--events", str(REAL_SHARDS_DIRECTORY)],
            ]
            samples = [
                [measure_resource_usage(command).wall_seconds for command in commands] for _ in range(repeat_count)
            ]
        script_seconds, store_seconds, shard_seconds = map(median, zip(*samples, strict=True))
        values = (script_seconds, store_seconds, store_seconds / script_seconds, shard_seconds)
        table.add_row(arguments, *(f"{value:.2f}" for value in values))
    return table


def compare_store_sizes(store: Path, event_count: int) -> Table:
    """Return each command's usage on `store`, on a copy with one very active user, and on a larger copy."""
    bot_event_count = event_count // 20
    stores = {
        f"{event_count:,} events": store,
        f"{bot_event_count:,} of them by a bot": build_store_with_bot(store, bot_event_count),
        f"{5 * event_count:,} events": build_store_with_more_users(store, factor=5),
    }
    table = Table("Command", *stores, title="Commands by store size: CPU s, and peak MB")
    for arguments in (*SPECS_BY_COMMAND, f"{next(iter(SPECS_BY_COMMAND))} --times --by country"):
        command = [WEBFUNNEL_EXECUTABLE, *arguments.split(), "--store"]
        usages = [measure_resource_usage([*command, path]) for path in stores.values()]
        table.add_row(arguments, *(f"{usage.cpu_seconds:.1f} s, {usage.peak_bytes / 1e6:.0f} MB" for usage in usages))
    return table


def _record_queries(store: Path, spec: AnalysisSpec) -> list[str]:
    queries = [SESSION_SETTINGS]

    class RecordingEngine(DuckDBEngine):
        @override
        def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
            queries.append(sql)
            return super().fetch_rows(sql)

    with closing(RecordingEngine(store, store)) as engine:
        run_analysis(StoredEvents(engine), spec)
    return queries
