"""Airflow with Celery workers: the layout of docker-compose.yaml, as plain processes."""

from pathlib import Path
from typing import Any

from sandbox.stack.airflow import START_TIMEOUT_SECONDS, Airflow
from sandbox.stack.process import Process

# Also set in docker-compose.yaml. The worker then preloads even where the package's entry point is not installed.
WORKER_SETTINGS = {"AIRFLOW__CORE__LAZY_LOAD_PLUGINS": "False"}


class CeleryAirflow(Airflow):
    """Each of `workers` runs up to `slots` tasks. The other arguments are those of `Airflow`."""

    def __init__(
        self, home: Path, database_url: str, broker_url: str, workers: int = 2, slots: int = 8, **options: Any
    ) -> None:
        super().__init__(home, database_url, **options)
        self._environment |= {
            "AIRFLOW__CELERY__BROKER_URL": broker_url,
            "AIRFLOW__CELERY__WORKER_CONCURRENCY": str(slots),
            "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
            "AIRFLOW__CORE__PARALLELISM": str(workers * slots),
        }
        self._worker_names = [f"worker-{worker_number}" for worker_number in range(1, workers + 1)]

    @property
    def workers(self) -> list[Process]:
        return [self._components[name] for name in self._worker_names]

    def start(self) -> None:
        super().start()
        for name in self._worker_names:
            self._start_component(self._create_worker(name))
        for worker in self.workers:
            _wait_until_ready(worker)

    def _create_worker(self, name: str) -> Process:
        command: list[str | Path] = [*self._airflow_command, "celery", "worker"]
        command += ["--celery-hostname", name, "--pid", self.home / f"{name}.lock"]
        command += ["--skip-serve-logs"]  # the log server would listen on every interface
        return Process(name, self.home, command, WORKER_SETTINGS | self.environment, grace_seconds=1)


def _wait_until_ready(worker: Process) -> None:
    worker.wait_until(lambda: f"celery@{worker.name} ready" in worker.log.read_text(), START_TIMEOUT_SECONDS)
