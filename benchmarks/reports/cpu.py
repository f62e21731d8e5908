"""CPU time to load one large report into Postgres, compared with a bare COPY, a baseline loader and tap-ga4.

Each load is a new process, measured in full, together with all of Postgres. The fake server is not
measured and has no latency, so the ratios compare CPU time, not the duration of a real load.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rich.table import Table

from benchmarks.load_environment import (
    FIRST_LOAD,
    RELOAD,
    USAGE_HEADINGS,
    WEBFUNNEL_EXECUTABLE,
    FakeServerSpec,
    LoadEnvironment,
    LoadUsage,
    compute_medians,
    open_load_environment,
)
from benchmarks.reports import dag, tap
from benchmarks.reports.rows import DAY_COUNT, DIMENSIONS, METRICS, REPORT_TABLE
from benchmarks.reports.verification import verify_report_table

LOWER_BOUND, BASELINE, TAP = "Bare COPY", "Baseline", "tap-ga4, extraction only"
LIBRARY, COMMAND, DAG = "webfunnel, library", "webfunnel, command", "webfunnel, whole DAG run"
HEADINGS = ("Loader", "Load", *USAGE_HEADINGS)
SETTINGS = {"reports": [{"name": "big", "dimensions": DIMENSIONS, "metrics": list(METRICS)}]}
FAKE_SERVER = FakeServerSpec("benchmarks.reports.server", "GA4_EMULATOR_HOST")

CREATE_PLAIN_TABLE = """
create table plain_report (
    property_id bigint, date date, page_path text, session_source text, device_category text, country text,
    sessions numeric, screen_page_views numeric, purchase_revenue numeric, engagement_rate double precision,
    currency text, loaded_at timestamptz default now(),
    primary key (property_id, date, page_path, session_source, device_category, country)
)
"""
COPY_ROWS = (
    r"\copy plain_report (property_id, date, page_path, session_source, device_category, country, "
    "sessions, screen_page_views, purchase_revenue, engagement_rate, currency) from rows.tsv (encoding 'utf8')"
)


@dataclass(frozen=True)
class Loader:
    """A command that loads the report into `table`."""

    command: Sequence[str]
    table: str = REPORT_TABLE
    create_statement: str | None = None
    """For a loader that does not create its own table."""
    load_kinds: Sequence[str] = (FIRST_LOAD, RELOAD)
    fetches_rows: bool = True


def compare_loaders(row_count: int, repeat_count: int) -> Table:
    """Return the usage of every loader on a report of `row_count` rows."""
    with open_load_environment(row_count, DAY_COUNT, SETTINGS, {}, FAKE_SERVER) as environment:
        usages = measure_loaders(environment, (LOWER_BOUND, LIBRARY, COMMAND), repeat_count)
        usages |= measure_loaders(environment, [BASELINE], 1)
        usages |= {(DAG, kind): usage for kind, usage in dag.measure_dag_loads(environment, repeat_count).items()}
        usages[TAP, FIRST_LOAD] = tap.measure_extraction(environment)
    title = f"Seconds to load {row_count:,} report rows; median of {repeat_count}, the baseline and tap-ga4 once"
    table = Table(*HEADINGS, "Baseline ÷", "tap-ga4 ÷", "÷ COPY", title=title)
    for (name, load_kind), usage in usages.items():
        ratios = []
        if name in (LIBRARY, COMMAND, DAG):
            ratios = [
                usages[BASELINE, load_kind].cpu_seconds / usage.cpu_seconds,
                usages[TAP, FIRST_LOAD].cpu_seconds / usage.cpu_seconds,
                usage.cpu_seconds / usages[LOWER_BOUND, FIRST_LOAD].cpu_seconds,
            ]
        table.add_row(name, load_kind, *usage.format_cells(), *(f"{ratio:.2f}" for ratio in ratios))
    return table


def compare_sizes(small_row_count: int, large_row_count: int, repeat_count: int) -> Table:
    """Return the usage on a small report, which shows the fixed cost, and on a large one, which shows the memory."""
    title = f"Seconds to load a small report (median of {repeat_count}) and a large one (once)"
    table = Table("Rows", *HEADINGS, title=title)
    cases = [(small_row_count, (BASELINE, LIBRARY, COMMAND), repeat_count), (large_row_count, (LIBRARY, COMMAND), 1)]
    for row_count, loader_names, sample_count in cases:
        with open_load_environment(row_count, DAY_COUNT, SETTINGS, {}, FAKE_SERVER) as environment:
            for (name, load_kind), usage in measure_loaders(environment, loader_names, sample_count).items():
                table.add_row(f"{row_count:,}", name, load_kind, *usage.format_cells())
    return table


def measure_loaders(
    environment: LoadEnvironment, loader_names: Sequence[str], repeat_count: int
) -> dict[tuple[str, str], LoadUsage]:
    """Return the median usage by loader and load kind. The loaders alternate, so that noise affects all of them."""
    samples = defaultdict(list)
    loaders = _build_loaders(environment)
    for name in list(loader_names) * repeat_count:
        loader = loaders[name]
        if loader.create_statement:
            environment.warehouse.execute(loader.create_statement)
        for load_kind in loader.load_kinds:
            usage = environment.measure_command(loader.command, fetches_rows=loader.fetches_rows)
            verify_report_table(environment, loader.table)
            samples[name, load_kind].append(usage)
        environment.warehouse.execute(f"drop table {loader.table}")
    return compute_medians(samples)


def _build_loaders(environment: LoadEnvironment) -> dict[str, Loader]:
    first_date = str(environment.first_date)
    copy_command = environment.build_psql_command(COPY_ROWS)
    baseline_command = [sys.executable, "-m", "benchmarks.reports.baseline", first_date]
    return {
        LOWER_BOUND: Loader(copy_command, "plain_report", CREATE_PLAIN_TABLE, [FIRST_LOAD], fetches_rows=False),
        BASELINE: Loader(baseline_command, "plain_report", CREATE_PLAIN_TABLE),
        LIBRARY: Loader([sys.executable, "-m", "benchmarks.reports.library", first_date]),
        COMMAND: Loader([WEBFUNNEL_EXECUTABLE, "report", "big", "--load", "--from", first_date]),
    }
