"""Whole runs of `ga4_export` and `funnel_analyses`, under a real scheduler."""

import json
from collections.abc import Sequence
from datetime import timedelta

from rich.table import Table

from benchmarks.dag_runs import PARSE_ONCE_VARIABLES, RunUsage, measure_dag_run, unpause_dag
from benchmarks.export.shards import FIRST_DATE, generate_shards
from sandbox.stack import Airflow, Postgres, create_temporary_directory

EVENTS_PER_DAY = 10_000
ANALYSES: list[dict[str, object]] = [
    {"name": "Funnel", "kind": "funnel", "steps": ["view_item", "add_to_cart", "purchase"], "window": "1d"},
    {"name": "Segment", "kind": "segment", "by": "deviceCategory"},
    {"name": "Flows", "kind": "flows", "first": "view_item"},
]


def measure_dag_runs(day_counts: Sequence[int]) -> Table:
    """Return the usage of the first load, of a run without pending dates and of the analyses, for each export size."""
    title = f"CPU s of all Airflow processes, and wall s, at {EVENTS_PER_DAY:,} events a date"
    table = Table("Dates", "ga4_export, first load", "No pending dates", "funnel_analyses, 3 analyses", title=title)
    for day_count in day_counts:
        usages = _measure_runs(day_count)
        table.add_row(str(day_count), *(f"{usage.cpu_seconds:.1f} ({usage.wall_seconds:.0f})" for usage in usages))
    return table


def _measure_runs(day_count: int) -> list[RunUsage]:
    shards_directory = generate_shards(day_count * EVENTS_PER_DAY, day_count)
    with create_temporary_directory() as directory, Postgres(directory / "postgres", durable=False) as postgres:
        settings = {
            "property_id": 1,
            "history_start": str(FIRST_DATE + timedelta(days=day_count)),  # so that the scheduled run loads nothing
            "export": {"source": str(shards_directory), "store": "./store", "every_minutes": 1440},
            "analyses": [analysis | {"days": day_count} for analysis in ANALYSES],
        }
        (settings_file := directory / "webfunnel.yaml").write_text(json.dumps(settings))
        variables = {
            "AIRFLOW_CONN_WAREHOUSE": postgres.create_database("warehouse"),
            **PARSE_ONCE_VARIABLES,
            "WEBFUNNEL_CONFIG": str(settings_file),
        }
        with Airflow(directory / "airflow", postgres.create_database("airflow"), variables) as airflow:
            unpause_dag(airflow, "ga4_export")
            first_run = measure_dag_run(airflow, "ga4_export", day_count, {"start_date": str(FIRST_DATE)})
            idle_run = measure_dag_run(airflow, "ga4_export", 0)
            unpause_dag(airflow, "funnel_analyses")
            return [first_run, idle_run, measure_dag_run(airflow, "funnel_analyses", len(ANALYSES))]
