"""CPU time and memory to load one large Ads query into Postgres.

Each load is a new process that reads Airflow's connections, measured in full, together with all of
Postgres. The fake server is not measured and has no latency.
"""

import json
import sys
from collections import defaultdict

from rich.table import Table

from benchmarks.ads.query import COLUMNS, CUSTOMER_ID, DAY_COUNT, QUERY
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
from sandbox.stack import StackError

BASELINE, COMMAND = "GoogleAdsHook, executemany", "webfunnel ads query --load"
SETTINGS = {"ads": {"customer_ids": [CUSTOMER_ID], "queries": [{"name": "big", "query": QUERY}]}}
CREDENTIALS = dict.fromkeys(["client_id", "client_secret", "refresh_token"], "unused")
VARIABLES = {"AIRFLOW_CONN_GOOGLE_ADS_DEFAULT": json.dumps({"conn_type": "google_ads", "extra": CREDENTIALS})}
FAKE_SERVER = FakeServerSpec("benchmarks.ads.server", "GOOGLE_ADS_EMULATOR_HOST")

QUERY_TABLE = "webfunnel.ads_big"
COUNT_DIFFERENCES = f"""
select count(*) filter (where actual.date is null or expected.date is null), count(*)
from (select *, ({COLUMNS})::text as line from {QUERY_TABLE}) as actual
full join (select *, ({COLUMNS})::text as line from plain_ads) as expected using (line)
""".replace("conversions,", "trim_scale(conversions),")


def compare_loaders(row_count: int, repeat_count: int) -> Table:
    """Return the usage of both loaders at `row_count`, and webfunnel's at two other sizes, to show memory growth."""
    title = f"Seconds to load Ads rows; median of {repeat_count}, the hook and the other sizes once"
    table = Table("Rows", "Loader", "Load", *USAGE_HEADINGS, "Hook ÷", title=title)
    with open_load_environment(row_count, DAY_COUNT, SETTINGS, VARIABLES, FAKE_SERVER) as environment:
        usages = measure_command_loads(environment, repeat_count)
        baseline_usages = measure_baseline_loads(environment)
    for load_kind, usage in usages.items():
        ratio = baseline_usages[load_kind].cpu_seconds / usage.cpu_seconds
        table.add_row(f"{row_count:,}", BASELINE, load_kind, *baseline_usages[load_kind].format_cells())
        table.add_row(f"{row_count:,}", COMMAND, load_kind, *usage.format_cells(), f"{ratio:.2f}")
    for other_row_count in (DAY_COUNT, 3 * row_count):
        with open_load_environment(other_row_count, DAY_COUNT, SETTINGS, VARIABLES, FAKE_SERVER) as environment:
            for load_kind, usage in measure_command_loads(environment, 1).items():
                table.add_row(f"{other_row_count:,}", COMMAND, load_kind, *usage.format_cells())
    return table


def measure_command_loads(environment: LoadEnvironment, repeat_count: int) -> dict[str, LoadUsage]:
    """Return the median usage of `webfunnel ads query --load` by load kind."""
    command = [WEBFUNNEL_EXECUTABLE, "ads", "query", "big", "--load"]
    samples = defaultdict(list)
    for _ in range(repeat_count):
        environment.warehouse.execute(f"drop table if exists {QUERY_TABLE}")
        for load_kind in (FIRST_LOAD, RELOAD):
            samples[load_kind].append(environment.measure_command(command))
            [(row_count,)] = environment.warehouse.execute(f"select count(*) from {QUERY_TABLE}").fetchall()
            if row_count != environment.row_count:
                raise StackError(f"{QUERY_TABLE} has {row_count} rows, expected {environment.row_count}")
    return compute_medians(samples)


def measure_baseline_loads(environment: LoadEnvironment) -> dict[str, LoadUsage]:
    """Return the hook's usage by load kind. Raises `StackError` unless its rows equal those in `QUERY_TABLE`."""
    environment.warehouse.execute(f"create table plain_ads (like {QUERY_TABLE} including all)")
    command = [sys.executable, "-m", "benchmarks.ads.baseline", str(environment.first_date)]
    usages = {load_kind: environment.measure_command(command) for load_kind in (FIRST_LOAD, RELOAD)}
    if (counts := environment.warehouse.execute(COUNT_DIFFERENCES).fetchone()) != (0, environment.row_count):
        raise StackError(f"The tables have (differing rows, rows) {counts}, expected (0, {environment.row_count})")
    return usages
