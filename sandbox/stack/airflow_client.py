"""A client of a running Airflow's REST API."""

from abc import ABC, abstractmethod
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

import httpx

from sandbox.stack.process import StackError, wait_until

Record = dict[str, Any]
FINISHED_STATES = ("success", "failed")


class AirflowClient(ABC):
    api: httpx.Client
    started_at: datetime

    @abstractmethod
    def check_running(self) -> None:
        """Raise `StackError` if a component has exited, so that no caller waits for it."""

    def get_dag(self, dag_id: str) -> Record:
        """Return the DAG's record."""
        return self._call_api("GET", f"/dags/{dag_id}")

    def wait_for_dag(self, dag_id: str, timeout: float = 120) -> None:
        """Wait until the DAG has been parsed since this start."""

        def list_import_errors() -> list[Record]:
            errors = self._fetch_all_pages("/importErrors", "import_errors")
            return [error for error in errors if self.is_since_start(error["timestamp"])]

        def is_parsed() -> bool:
            dag = self.api.get(f"/dags/{dag_id}").json()
            return self.is_since_start(dag.get("last_parsed_time")) and not dag["has_import_errors"]

        def is_parsed_or_failed() -> bool:
            self.check_running()
            return is_parsed() or any(PurePath(error["filename"]).stem == dag_id for error in list_import_errors())

        wait_until(is_parsed_or_failed, timeout)
        if not is_parsed():
            traces = [f"{error['filename']}:\n{error['stack_trace']}" for error in list_import_errors()]
            raise StackError("\n".join([f"Airflow did not load the DAG {dag_id}.", *traces]))

    def unpause_dag(self, dag_id: str) -> None:
        """Let the scheduler create runs of the DAG."""
        self._call_api("PATCH", f"/dags/{dag_id}", json={"is_paused": False})

    def trigger_run(self, dag_id: str, conf: Record | None = None, logical_date: datetime | None = None) -> str:
        """Start a manual run and return its id."""
        body = {"conf": conf or {}, "logical_date": logical_date.isoformat() if logical_date else None}
        return str(self._call_api("POST", f"/dags/{dag_id}/dagRuns", json=body)["dag_run_id"])

    def start_backfill(self, dag_id: str, from_time: datetime, to_time: datetime, conf: Record | None = None) -> str:
        """Send the request of Airflow's backfill form, with its defaults, and return the id of the one run."""
        self.wait_for_backfills(dag_id)
        earlier_run_count = len(self.list_runs(dag_id))
        body = {
            "dag_id": dag_id,
            "from_date": from_time.astimezone(UTC).isoformat(),
            "to_date": to_time.astimezone(UTC).isoformat(),
            "reprocess_behavior": "none",
            "max_active_runs": 1,
            "run_backwards": False,
            "dag_run_conf": conf,
        }
        self._call_api("POST", "/backfills", json=body)
        [run] = [run for run in self.list_runs(dag_id)[earlier_run_count:] if run["run_type"] == "backfill"]
        return str(run["dag_run_id"])

    def wait_for_backfills(self, dag_id: str, timeout: float = 120) -> None:
        """Wait until the DAG accepts another backfill. The scheduler closes finished ones every 30 seconds."""

        def are_backfills_completed() -> bool:
            backfills = self._call_api("GET", "/backfills", params={"dag_id": dag_id})["backfills"]
            return all(backfill["completed_at"] for backfill in backfills)

        if not wait_until(are_backfills_completed, timeout):
            raise StackError(f"A backfill of {dag_id} is still active after timeout={timeout:g} seconds.")

    def list_runs(self, dag_id: str) -> list[Record]:
        """Return the DAG's runs, in the order of their creation."""
        return self._fetch_all_pages(f"/dags/{dag_id}/dagRuns", "dag_runs")

    def fail_run(self, dag_id: str, run_id: str) -> None:
        """Mark the run as failed."""
        self._call_api("PATCH", _build_run_path(dag_id, run_id), json={"state": "failed"})

    def wait_for_run(self, dag_id: str, run_id: str, timeout: float = 300) -> str:
        """Wait until the run has finished, and return its state."""

        def get_state() -> str:
            self.check_running()
            return str(self._call_api("GET", _build_run_path(dag_id, run_id))["state"])

        if not wait_until(lambda: get_state() in FINISHED_STATES, timeout):
            tasks = [
                f"{task['task_id']}[{task['map_index']}]: {task['state']}"
                for task in self.list_task_instances(dag_id, run_id)
            ]
            raise StackError("\n".join([f"{run_id} is still {get_state()} after timeout={timeout:g} seconds.", *tasks]))
        return get_state()

    def list_task_instances(self, dag_id: str, run_id: str) -> list[Record]:
        """Return the run's task instances."""
        return self._fetch_all_pages(f"{_build_run_path(dag_id, run_id)}/taskInstances", "task_instances")

    def is_since_start(self, timestamp: str | None) -> bool:
        """Return whether `timestamp` is from this start of Airflow, rather than from an earlier one."""
        return timestamp is not None and datetime.fromisoformat(timestamp) >= self.started_at

    def _fetch_all_pages(self, path: str, key: str) -> list[Record]:
        records: list[Record] = []
        while True:
            page = self._call_api("GET", path, params={"order_by": "id", "limit": 100, "offset": len(records)})
            records += page[key]
            if not page[key] or len(records) >= page["total_entries"]:
                return records

    def _call_api(self, method: str, path: str, **options: Any) -> Record:
        response = self.api.request(method, path, **options)
        if not response.is_success:
            raise StackError(f"{method} {path} returned status {response.status_code}: {response.text}")
        return dict(response.json())


def _build_run_path(dag_id: str, run_id: str) -> str:
    return f"/dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"
