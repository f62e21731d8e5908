"""Load the same report through the `ga4_reports` DAG, under a real scheduler."""

from collections import defaultdict

from benchmarks.dag_runs import PARSE_ONCE_VARIABLES, measure_dag_run, unpause_dag
from benchmarks.load_environment import FIRST_LOAD, RELOAD, LoadEnvironment, LoadUsage, compute_medians
from benchmarks.reports.rows import REPORT_TABLE
from benchmarks.reports.verification import verify_report_table
from sandbox.stack import Airflow, Postgres

DAG_ID = "ga4_reports"
SHARED_VARIABLE_NAMES = ("AIRFLOW_CONN_WAREHOUSE", "GA4_EMULATOR_HOST", "WEBFUNNEL_CONFIG")


def measure_dag_loads(environment: LoadEnvironment, repeat_count: int) -> dict[str, LoadUsage]:
    """Return the median usage by load kind. The client is all of Airflow's processes, whose memory is not measured."""
    variables = {name: environment.variables[name] for name in SHARED_VARIABLE_NAMES} | PARSE_ONCE_VARIABLES
    samples = defaultdict(list)
    with (
        Postgres(environment.directory / "metadata", durable=False) as metadata,
        Airflow(environment.directory / "scheduled", metadata.create_database("airflow"), variables) as airflow,
    ):
        unpause_dag(airflow, DAG_ID)
        for _ in range(repeat_count):
            environment.warehouse.execute(f"drop table {REPORT_TABLE}")
            for load_kind in (FIRST_LOAD, RELOAD):
                samples[load_kind].append(_measure_load(environment, airflow))
    return compute_medians(samples)


def _measure_load(environment: LoadEnvironment, airflow: Airflow) -> LoadUsage:
    environment.flush_warehouse()
    postgres_seconds_before = environment.read_postgres_cpu_seconds()
    client_seconds, wall_seconds = measure_dag_run(airflow, DAG_ID, 1, {"start_date": str(environment.first_date)})
    postgres_seconds = environment.read_postgres_cpu_seconds() - postgres_seconds_before
    verify_report_table(environment, REPORT_TABLE)
    return LoadUsage(client_seconds + postgres_seconds, client_seconds, postgres_seconds, wall_seconds, peak_bytes=0)
