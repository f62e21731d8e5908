"""CPU time of all Airflow processes for a daily run of `web_funnel`, compared with an empty DAG and a baseline DAG.

The empty DAG also runs with the plugin, which shows the plugin's overhead on unrelated DAGs.
The other two read their connections from Airflow's database, authenticate with a service account
key, and call the fake GA4 server over TLS. Postgres and the fake server are not measured.
"""

import json
import multiprocessing
import platform
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Literal

import psycopg
from rich.table import Table

from benchmarks.dag_runs import PARSE_ONCE_VARIABLES, RunUsage, measure_dag_run, unpause_dag
from sandbox.ga4 import FakeGA4Server
from sandbox.ga4.auth import ANALYTICS_SCOPES, FakeGoogleAuthServer
from sandbox.ga4.property import Property
from sandbox.shop import generate_shop_events
from sandbox.stack import Airflow, CeleryAirflow, Mailpit, Postgres, Redis, create_temporary_directory
from sandbox.stack.airflow_settings import DAGS_DIRECTORY, PLUGINS_DIRECTORY
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

SERVICE_ACCOUNT = "reader@sandbox.example"
EVENT_NAMES = ("page_view", "view_item", "add_to_cart", "start_registration", "begin_checkout")
CREATE_BASELINE_TABLE = (
    "create table baseline_visitors (date date, funnel_step_id int, visitors int, unique (date, funnel_step_id))"
)
TaskMode = Literal["local", "interpreter", "celery"]
DeployedDags = Sequence[tuple[Airflow, str]]


@dataclass(frozen=True)
class FunnelEnvironment:
    """The services, files and connections that the compared Airflow instances share."""

    directory: Path
    postgres: Postgres
    warehouse_url: str
    variables: dict[str, str]
    connections: list[dict[str, object]]
    ga4: FakeGA4Server
    ga4_property: Property

    def set_breakdowns(self, dimensions: Sequence[str]) -> None:
        """Set `funnels.breakdowns` for the next runs."""
        settings_file = self.directory / "settings.yaml"
        settings = json.loads(settings_file.read_text()) | {"funnels": {"breakdowns": list(dimensions)}}
        settings_file.write_text(json.dumps(settings))

    @contextmanager
    def deploy_dags(self, mode: TaskMode) -> Iterator[DeployedDags]:
        """Start one Airflow with the plugin and one without. Yield each DAG id with its Airflow, in table order."""
        with (
            self.run_airflow(mode, has_plugin=True) as with_plugin,
            self.run_airflow(mode, has_plugin=False) as without_plugin,
        ):
            yield [
                (without_plugin, "empty"),
                (with_plugin, "empty"),
                (without_plugin, "baseline"),
                (with_plugin, "web_funnel"),
            ]

    def activate_steps(self, step_count: int) -> None:
        """Insert any of the first `step_count` steps that are missing, and deactivate all others."""
        steps = [
            (index + 1, f"Step {index}", f"eventName=={EVENT_NAMES[index % 5]}", f"Funnel {index // 5}")
            for index in range(step_count)
        ]
        with psycopg.connect(self.warehouse_url) as warehouse, warehouse.cursor() as cursor:
            cursor.executemany(
                "insert into webfunnel.funnel_steps values (%s, %s, %s, %s) on conflict (funnel_step_id) do nothing",
                steps,
            )
            cursor.execute("update webfunnel.funnel_steps set active = funnel_step_id <= %s", [step_count])

    @contextmanager
    def run_airflow(self, mode: TaskMode, *, has_plugin: bool) -> Iterator[Airflow]:
        """Run an Airflow whose plugin loading and start method are at their defaults."""
        name = f"{mode}_with_plugin" if has_plugin else mode
        home, database_url = self.directory / name, self.postgres.create_database(name)
        variables = self.variables | {
            "AIRFLOW__CORE__EXECUTE_TASKS_NEW_PYTHON_INTERPRETER": str(mode == "interpreter"),
            "AIRFLOW__CORE__LAZY_LOAD_PLUGINS": "True",
        }
        options: dict[str, Any] = {
            "env": variables,
            "dags_folder": self.directory / "dags",
            "plugins_folder": PLUGINS_DIRECTORY if has_plugin else self.directory / "no_plugins",
        }
        airflow: Airflow
        with ExitStack() as resources:
            if mode == "celery":
                redis = resources.enter_context(Redis(self.directory / f"{name}_redis"))
                airflow = resources.enter_context(CeleryAirflow(home, database_url, redis.url, slots=4, **options))
            else:
                airflow = resources.enter_context(Airflow(home, database_url, **options))
            for connection in self.connections:
                airflow.api.post("/connections", json=connection).raise_for_status()
            for dag_id in ("empty", "web_funnel" if has_plugin else "baseline"):
                unpause_dag(airflow, dag_id, is_scheduled=False)
            yield airflow


def scale_step_counts(scale: float) -> tuple[int, int]:
    """Return the small and the large step count: 20 and 200 at `scale=1`."""
    return max(round(20 * scale), 1), max(round(200 * scale), 2)


def measure_local_executor(step_counts: Sequence[int], repeat_count: int) -> Iterator[Table]:
    """Yield a table for each step count, then one for the first step count with a new interpreter for each task."""
    with open_funnel_environment() as environment:
        with environment.deploy_dags("local") as dags:
            mode_label = f"by LocalExecutor ({multiprocessing.get_start_method()})"
            yield from _compare_step_counts(environment, dags, mode_label, step_counts, repeat_count)
        with environment.deploy_dags("interpreter") as dags:
            measure_dag_run(*dags[0], 1)  # a warm-up: the end of Airflow's startup would be attributed to its first run
            environment.activate_steps(step_counts[0])
            yield _compare_dags(dags, "in a new interpreter", step_counts[0], 1, 1)


def measure_celery_executor(step_counts: Sequence[int], repeat_count: int) -> Iterator[Table]:
    """Yield a table for each step count, on two Celery workers at Airflow's default settings."""
    with open_funnel_environment() as environment, environment.deploy_dags("celery") as dags:
        yield from _compare_step_counts(environment, dags, "by two Celery workers", step_counts, repeat_count)


def _compare_step_counts(
    environment: FunnelEnvironment, dags: DeployedDags, mode_label: str, step_counts: Sequence[int], repeat_count: int
) -> Iterator[Table]:
    """Yield a table for each step count. The baseline DAG is repeated only at the first."""
    for index, step_count in enumerate(step_counts):
        environment.activate_steps(step_count)
        for airflow, dag_id in dags:  # a warm-up, which also loads the history of the new steps
            if dag_id == "web_funnel" or not airflow.list_runs(dag_id):
                measure_dag_run(airflow, dag_id, step_count)
        yield _compare_dags(dags, mode_label, step_count, repeat_count, repeat_count if index == 0 else 1)


def _compare_dags(
    dags: DeployedDags, mode_label: str, step_count: int, repeat_count: int, baseline_repeat_count: int
) -> Table:
    samples: list[list[RunUsage]] = [[] for _ in dags]
    for iteration in range(repeat_count):
        for usages, (airflow, dag_id) in zip(samples, dags, strict=True):
            if dag_id != "baseline" or iteration < baseline_repeat_count:
                usages.append(measure_dag_run(airflow, dag_id, step_count))
    medians = [RunUsage(*map(median, zip(*usages, strict=True))) for usages in samples]
    empty, empty_with_plugin, baseline, web_funnel = (usage.cpu_seconds for usage in medians)
    table = Table(
        *("DAG", "Plugin", "CPU s", "Wall s", "CPU ratios"),
        title=f"A daily run of {step_count} steps, with tasks started {mode_label}",
        caption=f"Python {platform.python_version()}. Median of {repeat_count}; baseline: {baseline_repeat_count}",
    )
    ratios = (
        "",
        f"{empty_with_plugin / empty:.2f} of empty without the plugin",
        "",
        f"{web_funnel / baseline:.2f} of baseline, {web_funnel / empty:.2f} of empty, "
        f"{web_funnel / empty_with_plugin:.2f} of empty with the plugin",
    )
    for (_, dag_id), has_plugin, usage, ratio in zip(dags, ("no", "yes") * 2, medians, ratios, strict=True):
        table.add_row(dag_id, has_plugin, f"{usage.cpu_seconds:.1f}", f"{usage.wall_seconds:.0f}", ratio)
    return table


@contextmanager
def open_funnel_environment() -> Iterator[FunnelEnvironment]:
    """Start Postgres, an SMTP server and the fake Google servers, and write the DAG files and the settings."""
    with ExitStack() as resources:
        directory = resources.enter_context(create_temporary_directory())
        postgres = resources.enter_context(Postgres(directory / "postgres", durable=False))
        mailpit = resources.enter_context(Mailpit(directory / "mail"))
        auth = resources.enter_context(FakeGoogleAuthServer(directory))
        ga4 = resources.enter_context(FakeGA4Server(auth=auth))
        auth.viewers.add(SERVICE_ACCOUNT)
        today = datetime.now(UTC).date()
        ga4_property = ga4.add_property(
            1, generate_shop_events(today - timedelta(days=400), today, visitors_per_day=60)
        )
        quota = ga4_property.quota
        quota.remaining.update({bucket: 10**9 for bucket in quota.remaining if "tokens" in bucket})

        shutil.copytree(Path(__file__).with_name("dags"), directory / "dags")
        shutil.copy(DAGS_DIRECTORY / "web_funnel.py", directory / "dags")
        settings = {
            "property_id": 1,
            "notify": {"to": ["data@example.com"]},
            "ga4": {"endpoint": ga4.host},
            "funnels": {"breakdowns": []},  # the baseline DAG loads none
        }
        (directory / "settings.yaml").write_text(json.dumps(settings))
        warehouse_url = postgres.create_database("warehouse")
        connect = partial(psycopg.connect, warehouse_url)
        with open_warehouse(connect, "webfunnel") as db:
            apply_migrations(db)
        with connect() as warehouse:
            warehouse.execute(CREATE_BASELINE_TABLE)
            login = {"host": warehouse.info.host, "port": postgres.port, "login": warehouse.info.user}
            login |= {"password": warehouse.info.password, "schema": "warehouse"}
        smtp = json.loads(mailpit.airflow_connection)
        google_extra = {"keyfile_dict": json.dumps(auth.create_key(SERVICE_ACCOUNT)), "scope": ANALYTICS_SCOPES[0]}
        connections: list[dict[str, object]] = [
            {"connection_id": "warehouse", "conn_type": "postgres", **login},
            {"connection_id": "smtp_default", **smtp, "extra": json.dumps(smtp["extra"])},
            {
                "connection_id": "google_cloud_default",
                "conn_type": "google_cloud_platform",
                "extra": json.dumps(google_extra),
            },
        ]
        variables = {
            **PARSE_ONCE_VARIABLES,
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
            # On a loaded machine, the API server's first response can exceed the default and fail the task.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
            "GA4_ENDPOINT": ga4.host,
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(auth.ca_file),
            "REQUESTS_CA_BUNDLE": str(auth.ca_file),
            "WEBFUNNEL_CONFIG": str(directory / "settings.yaml"),
        }
        yield FunnelEnvironment(directory, postgres, warehouse_url, variables, connections, ga4, ga4_property)
