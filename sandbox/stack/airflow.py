"""Airflow's components as separate processes, as in production.

`airflow standalone` would be shorter, but its log servers listen on every interface.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
import psycopg
from psycopg import sql

from sandbox.stack.airflow_client import AirflowClient
from sandbox.stack.airflow_settings import ADMIN, DAGS_DIRECTORY, PLUGINS_DIRECTORY, VIEWER, build_airflow_environment
from sandbox.stack.directories import read_or_create_secret, write_private_file
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.service import Service

START_TIMEOUT_SECONDS = 300
PRINT_VERSION = "from importlib.metadata import version; print(version('apache-airflow-core'))"


class Airflow(Service, AirflowClient):
    """`database_url` names a Postgres database. `env` overrides any setting; `port` is used if it is free."""

    def __init__(
        self,
        home: Path,
        database_url: str,
        env: Mapping[str, str] | None = None,
        dags_folder: Path = DAGS_DIRECTORY,
        plugins_folder: Path = PLUGINS_DIRECTORY,
        port: int | None = None,
        python: str | Path = sys.executable,
        triggerer: bool = False,
    ) -> None:
        self.home = home.resolve()
        self.port = find_free_port(port)
        self._environment = build_airflow_environment(home, database_url, dags_folder, plugins_folder)
        self._overrides = dict(env or {})
        self.database_url = database_url
        self._python = Path(python).absolute()
        # The console script, as in production: a fork server imports it, but skips the module of `python -m airflow`.
        self._airflow_command = (self._python, self._python.with_name("airflow"))
        self._with_triggerer = triggerer
        self._components: dict[str, Process] = {}
        self._exit_stack = ExitStack()

        self.username = ADMIN
        self.password = read_or_create_secret(self.home / "admin.password", size_bytes=8)
        self.passwords = {
            ADMIN: self.password,
            VIEWER: read_or_create_secret(self.home / "viewer.password", size_bytes=8),
        }
        self._passwords_file = self.home / "passwords.json"
        write_private_file(self._passwords_file, json.dumps(self.passwords))

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        return {
            **self._environment,
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self._passwords_file),
            **self._overrides,
        }

    @property
    def processes(self) -> dict[str, psutil.Process]:
        return {name: psutil.Process(component.pid) for name, component in self._components.items()}

    def get_cpu_seconds(self) -> float:
        """Return the user and system time of the components and their descendants, running or reaped."""
        total = 0.0
        for component in self.processes.values():
            for process in (component, *component.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    times = process.cpu_times()
                    total += times.user + times.system + times.children_user + times.children_system
        return total

    def migrate(self) -> None:
        """Run `airflow db migrate`, unless a table comment records that it has run for this Airflow version."""
        version = subprocess.check_output([self._python, "-c", PRINT_VERSION], text=True).strip()
        expected_comment = f"Migrated for Airflow {version}"
        with psycopg.connect(self.database_url, autocommit=True) as database:
            cursor = database.execute("select obj_description(to_regclass('alembic_version'), 'pg_class')")
            if cursor.fetchone() != (expected_comment,):
                self._create_component("db", "migrate").run()
                database.execute(sql.SQL("comment on table alembic_version is {}").format(expected_comment))

    def start(self) -> None:
        self.stop()
        self.migrate()
        self.started_at = datetime.now(UTC)
        self.port = find_free_port(self.port)  # it may have been taken during the migration
        self.api = self._exit_stack.enter_context(
            httpx.Client(base_url=f"{self.url}/api/v2", timeout=60, trust_env=False)
        )
        api_server = self._launch_component("api-server")
        self._launch_component("dag-processor")
        api_server.wait_until(lambda: api_server.is_listening(self.port) and self._try_login(), START_TIMEOUT_SECONDS)

        # Started after the API server, because a pending task fails if it cannot reach it.
        self._launch_component("scheduler", "--skip-serve-logs")
        if self._with_triggerer:
            self._launch_component("triggerer", "--skip-serve-logs")
        for name in self._components.keys() - {"api-server"}:
            self._wait_for_heartbeat(name)

    def stop(self) -> None:
        self._components = {}
        self._exit_stack.close()

    def check_running(self) -> None:
        for component in self._components.values():
            component.check_running()

    def _create_component(self, name: str, *arguments: str) -> Process:
        command: list[str | Path] = [*self._airflow_command, name, *arguments]
        # A short grace period: the state is in Postgres, and a scheduler would wait for its tasks.
        return Process(name, self.home, command, self.environment, grace_seconds=1)

    def _launch_component(self, name: str, *arguments: str) -> Process:
        return self._start_component(self._create_component(name, *arguments))

    def _start_component(self, component: Process) -> Process:
        self._components[component.name] = component
        self._exit_stack.callback(component.stop)
        component.start()
        return component

    def _try_login(self) -> bool:
        login = {"username": self.username, "password": self.password}
        try:
            response = self.api.post(f"{self.url}/auth/token", json=login).raise_for_status()
        except httpx.HTTPError:
            return False
        self.api.headers["Authorization"] = f"Bearer {response.json()['access_token']}"
        return True

    def _wait_for_heartbeat(self, name: str) -> None:
        key = name.replace("-", "_")

        def has_heartbeat() -> bool:
            return self.is_since_start(self._call_api("GET", "/monitor/health")[key][f"latest_{key}_heartbeat"])

        self._components[name].wait_until(has_heartbeat, START_TIMEOUT_SECONDS)
