"""The cost of the default breakdowns in a daily run of `web_funnel`: CPU time, tasks, GA4 calls and tokens."""

from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil
from rich.table import Table

from benchmarks.dag_runs import measure_dag_run
from benchmarks.funnel.cpu import FunnelEnvironment, open_funnel_environment
from sandbox.stack import Airflow
from webfunnel.settings.funnels import DEFAULT_BREAKDOWNS


class RunCost(NamedTuple):
    """What one run used. Postgres serves both Airflow's database and the warehouse."""

    airflow_seconds: float
    postgres_seconds: float
    call_count: float
    token_count: float


def compare_breakdowns(step_count: int, repeat_count: int) -> Table:
    """Return a table of runs without and with the default breakdowns, measured alternately."""
    samples: dict[tuple[str, ...], list[RunCost]] = {(): [], DEFAULT_BREAKDOWNS: []}
    with open_funnel_environment() as environment, environment.run_airflow("local", has_plugin=True) as airflow:
        environment.activate_steps(step_count)
        environment.set_breakdowns(DEFAULT_BREAKDOWNS)
        measure_dag_run(airflow, "web_funnel", step_count)  # a warm-up, which loads the history
        for _ in range(repeat_count):
            for dimensions, costs in samples.items():
                environment.set_breakdowns(dimensions)
                costs.append(_measure_run(environment, airflow, step_count))
    without, default = (RunCost(*map(median, zip(*costs, strict=True))) for costs in samples.values())
    airflow_ratio, total_ratio = default.airflow_seconds / without.airflow_seconds, sum(default[:2]) / sum(without[:2])
    table = Table(
        *("Breakdowns", "Airflow CPU s", "Postgres CPU s", "GA4 calls", "Tokens"),
        title=f"A daily run of {step_count} steps, in {step_count} mapped tasks either way",
        caption=f"Median of {repeat_count}. CPU ratio: {airflow_ratio:.2f}, or {total_ratio:.2f} with Postgres",
    )
    for label, cost in (("none", without), ("default", default)):
        table.add_row(label, *(f"{seconds:.1f}" for seconds in cost[:2]), *(f"{count:.0f}" for count in cost[2:]))
    return table


def _measure_run(environment: FunnelEnvironment, airflow: Airflow, step_count: int) -> RunCost:
    quota = environment.ga4_property.quota
    environment.ga4.calls.clear()
    tokens_before, postgres_seconds_before = quota.remaining["tokens_per_day"], _read_postgres_seconds(environment)
    usage = measure_dag_run(airflow, "web_funnel", step_count)
    return RunCost(
        usage.cpu_seconds,
        _read_postgres_seconds(environment) - postgres_seconds_before,
        len(environment.ga4.calls),
        tokens_before - quota.remaining["tokens_per_day"],
    )


def _read_postgres_seconds(environment: FunnelEnvironment) -> float:
    postmaster = psutil.Process(int((environment.directory / "postgres/postgres.pid").read_text().split()[0]))
    seconds = 0.0
    for process in (postmaster, *postmaster.children()):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])  # its own time, and that of its reaped children
    return seconds
