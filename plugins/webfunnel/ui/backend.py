"""The interface through which the web UI reaches Airflow. `airflow_backend.py` implements it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

from fastapi import Request

from webfunnel.credentials import ConnectionStore
from webfunnel.loads.results import ErrorDetails
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

# The base ids, which are those of the default pipeline. `Pipeline.qualify_name` returns another pipeline's.
FUNNEL_DAG = "web_funnel"
REPORTS_DAG = "ga4_reports"
EXPORT_DAG = "ga4_export"
ANALYSES_DAG = "funnel_analyses"
ADS_DAG = "google_ads"
BASE_DAG_IDS = (FUNNEL_DAG, REPORTS_DAG, EXPORT_DAG, ANALYSES_DAG, ADS_DAG)

Permission = Literal["read", "read_xcoms", "edit", "trigger"]


@dataclass(frozen=True)
class DagState:
    """Whether a DAG is paused, and its oldest unfinished run or else its latest one."""

    is_paused: bool
    run_state: str | None = None
    """Airflow's state, or "waiting" for a run that has only rescheduled or retrying tasks to execute."""
    run_at: datetime | None = None
    run_path: str | None = None
    unfinished_run_count: int = 0


@dataclass(frozen=True)
class TaskFailure:
    """A task that has failed, or that waits for another attempt."""

    name: str
    failed_at: datetime
    error: ErrorDetails
    log_path: str
    next_attempt_at: datetime | None = None
    """None if the task has no attempts left."""
    is_planning: bool = False
    """Whether it is the task that plans the run, without which no item loads."""


class PageBackend(Protocol):
    """Every `dag_id` here is a full id, with its pipeline's suffix."""

    base_url: str
    """Airflow's public URL, or an empty string if it is not set."""

    @property
    def connections(self) -> ConnectionStore: ...

    async def get_user(self, request: Request) -> Any | None:
        """Return the authenticated user, or None."""

    def has_permission(self, user: Any, permission: Permission, dag_id: str) -> bool:
        """Return whether `user` has `permission` on the DAG."""

    def get_current_time(self) -> datetime:
        """Return the current time in UTC."""

    def open_warehouse(self, settings: Settings) -> AbstractContextManager[Warehouse]:
        """Open a session on the warehouse schema of `settings`."""

    def read_dag_state(self, dag_id: str) -> DagState | None:
        """Return the DAG's state, or None if Airflow does not have the DAG."""

    def list_task_failures(self, dag_id: str, since: datetime) -> list[TaskFailure]:
        """Return the tasks that wait for another attempt, and those that failed after `since`, newest first."""

    def trigger_dag(self, user: Any, dag_id: str, conf: Mapping[str, str]) -> bool:
        """Create a run in the name of `user`. Return False instead if an equal run is queued or has just started."""

    def write_audit_entry(self, user: Any, event: str, dag_id: str, details: Mapping[str, object]) -> None:
        """Add an entry to Airflow's audit log."""
