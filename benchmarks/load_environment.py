"""A warehouse and a fake server for a load of one size, and the resource usage of the commands that use them."""

import json
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple, TypeVar

import psutil
import psycopg

from benchmarks.resource_usage import parse_resource_usage, wrap_command
from sandbox.stack import Postgres, StackError, build_airflow_environment, create_temporary_directory
from sandbox.stack.directories import CHECKOUT
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process, wait_until
from sandbox.stack.programs import get_executable_path

WEBFUNNEL_EXECUTABLE = str(Path(sys.executable).with_name("webfunnel"))
FIRST_LOAD, RELOAD = "first", "reload"
USAGE_HEADINGS = ("CPU", "Client", "Postgres", "Wall", "Peak MB")
OTHER_SESSIONS_QUERY = "select from pg_stat_activity where backend_type = 'client backend' and pid != pg_backend_pid()"
SERVER_START_TIMEOUT_SECONDS = 600

Key = TypeVar("Key")


class LoadUsage(NamedTuple):
    """The resources of one load. `cpu_seconds` is the sum of the client's and Postgres's."""

    cpu_seconds: float
    client_seconds: float
    postgres_seconds: float
    wall_seconds: float
    peak_bytes: float

    def format_cells(self) -> list[str]:
        """Return the table cells for `USAGE_HEADINGS`."""
        *durations, peak_bytes = self
        return [*(f"{seconds:.2f}" for seconds in durations), f"{peak_bytes / 1e6:.0f}" if peak_bytes else ""]


def compute_medians(samples: Mapping[Key, Iterable[LoadUsage]]) -> dict[Key, LoadUsage]:
    """Return, for each key, the median of each field of its samples."""
    return {key: LoadUsage(*map(median, zip(*usages, strict=True))) for key, usages in samples.items()}


class FakeServerSpec(NamedTuple):
    """A fake server that runs as `python -m MODULE ROW_COUNT FIRST_DATE PORT`.

    It creates `served.txt` when it is ready, and appends the row count of each response.
    """

    module: str
    host_variable: str
    """The environment variable that directs a client to it."""


@dataclass(frozen=True)
class LoadEnvironment:
    """The dependencies of a command that loads `row_count` rows, dated from `first_date` through yesterday."""

    row_count: int
    first_date: date
    directory: Path
    variables: dict[str, str]
    warehouse_url: str
    warehouse: psycopg.Connection[Any]
    postmaster: psutil.Process

    def run_command(self, command: Sequence[str]) -> str:
        """Run `command` without measuring it, and return its standard output."""
        result = subprocess.run(command, cwd=self.directory, env=self.variables, capture_output=True, text=True)
        if result.returncode:
            raise StackError(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def measure_command(self, command: Sequence[str], *, fetches_rows: bool = True) -> LoadUsage:
        """Run `command` and return its usage. If `fetches_rows`, it must fetch every row from the fake server."""
        self.flush_warehouse()
        served_file = self.directory / "served.txt"
        served_file.write_text("")
        client = Process("client", self.directory, wrap_command(command), self.variables)
        postgres_seconds_before = self.read_postgres_cpu_seconds()
        client.run()
        postgres_seconds = self.read_postgres_cpu_seconds() - postgres_seconds_before
        # A reload that fetched nothing would also leave the expected rows in the table.
        if fetches_rows and (fetched_count := sum(map(int, served_file.read_text().split()))) < self.row_count:
            raise client.build_error(f"fetched {fetched_count} of {self.row_count} rows")
        client_seconds, wall_seconds, peak_bytes = parse_resource_usage(self.read_command_log())
        return LoadUsage(client_seconds + postgres_seconds, client_seconds, postgres_seconds, wall_seconds, peak_bytes)

    def read_command_log(self) -> str:
        """Return the standard error of the last measured command, followed by its resource usage."""
        return (self.directory / "client.log").read_text()

    def build_psql_command(self, statement: str) -> list[str]:
        """Return the command that executes `statement` in the warehouse."""
        return [str(get_executable_path("psql")), "--no-psqlrc", "--command", statement, self.warehouse_url]

    def flush_warehouse(self) -> None:
        """Vacuum and checkpoint, so that the previous load's deferred work is not attributed to the next load."""
        self.warehouse.execute("vacuum analyze")
        self.warehouse.execute("checkpoint")

    def read_postgres_cpu_seconds(self) -> float:
        """Return the user and system time of all of Postgres's processes, running or reaped."""
        if not wait_until(lambda: not self.warehouse.execute(OTHER_SESSIONS_QUERY).rowcount, 60):
            raise StackError("a warehouse session was still open 60 seconds after its client exited")
        while True:
            with suppress(psutil.NoSuchProcess):  # its time has just been added to the postmaster's, so count again
                cpu_times = [process.cpu_times() for process in (self.postmaster, *self.postmaster.children())]
                return sum(time.user + time.system + time.children_user + time.children_system for time in cpu_times)
            if not self.postmaster.is_running():
                raise StackError("Postgres has stopped")


@contextmanager
def open_load_environment(
    row_count: int,
    day_count: int,
    settings: Mapping[str, object],
    extra_variables: Mapping[str, str],
    fake_server: FakeServerSpec | None = None,
) -> Iterator[LoadEnvironment]:
    """Start a migrated warehouse and `fake_server`, for `row_count` rows over the last `day_count` dates.

    `settings` are added to webfunnel's settings, and `extra_variables` to the commands' environment.
    """
    first_date = datetime.now(UTC).date() - timedelta(days=day_count)
    with ExitStack() as resources:
        directory = resources.enter_context(create_temporary_directory())
        postgres = resources.enter_context(Postgres(directory / "postgres"))
        postmaster = psutil.Process(int((directory / "postgres/postgres.pid").read_text().split()[0]))
        url, settings_file = postgres.create_database("warehouse"), directory / "settings.yaml"
        settings_file.write_text(json.dumps({"property_id": 1, "history_start": str(first_date), **settings}))
        variables = build_airflow_environment(directory / "airflow", postgres.create_database("airflow")) | {
            "AIRFLOW_CONN_WAREHOUSE": url.replace("postgresql:", "postgres:", 1),
            "PYTHONPATH": str(CHECKOUT),
            "WEBFUNNEL_CONFIG": str(settings_file),
            **extra_variables,
        }
        warehouse = resources.enter_context(psycopg.connect(url, autocommit=True))
        environment = LoadEnvironment(row_count, first_date, directory, variables, url, warehouse, postmaster)
        environment.run_command([WEBFUNNEL_EXECUTABLE, "migrate"])
        if fake_server:
            resources.enter_context(_run_fake_server(environment, fake_server))
        yield environment


@contextmanager
def _run_fake_server(environment: LoadEnvironment, spec: FakeServerSpec) -> Iterator[None]:
    port = find_free_port()
    environment.variables[spec.host_variable] = f"{HOST}:{port}"
    command = [sys.executable, "-m", spec.module, str(environment.row_count), str(environment.first_date), str(port)]
    server = Process("fake_server", environment.directory, command, environment.variables)
    try:
        server.start()
        server.wait_until((environment.directory / "served.txt").exists, SERVER_START_TIMEOUT_SECONDS)
        yield
    finally:
        server.stop()
