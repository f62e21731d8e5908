"""The web UI in Airflow's API server, with Airflow's authentication, connections, runs and audit log."""

import json
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from airflow.api.common.trigger_dag import trigger_dag
from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import bearer_scheme, get_user
from airflow.configuration import conf
from airflow.models import DagModel, Log
from airflow.utils.session import create_session
from airflow.utils.types import DagRunTriggeredByType
from fastapi import HTTPException, Request
from sqlalchemy import select

from webfunnel import dates
from webfunnel.orchestration.hooks.connections import AirflowConnections
from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
from webfunnel.settings import Settings
from webfunnel.ui.airflow_runs import has_equal_run, list_task_failures, read_dag_state
from webfunnel.ui.app import create_app
from webfunnel.ui.backend import DagState, Permission, TaskFailure
from webfunnel.warehouse.db import Warehouse

DAG_ACCESS_BY_PERMISSION: dict[Permission, tuple[Any, DagAccessEntity | None]] = {
    "read": ("GET", None),
    "read_xcoms": ("GET", DagAccessEntity.XCOM),
    "edit": ("PUT", None),
    "trigger": ("POST", DagAccessEntity.RUN),
}
CONNECT_TIMEOUT_SECONDS = 5


class AirflowBackend:
    """The `PageBackend` of the API server."""

    base_url: str = conf.get("api", "base_url", fallback="")
    connections = AirflowConnections()

    async def get_user(self, request: Request) -> Any | None:
        try:
            return await get_user(request, None, await bearer_scheme(request))
        except HTTPException:
            return None

    def has_permission(self, user: Any, permission: Permission, dag_id: str) -> bool:
        method, entity = DAG_ACCESS_BY_PERMISSION[permission]
        details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
        return get_auth_manager().is_authorized_dag(method=method, access_entity=entity, details=details, user=user)

    def get_current_time(self) -> datetime:
        return dates.get_current_time()

    def open_warehouse(self, settings: Settings) -> AbstractContextManager[Warehouse]:
        # Without a timeout, an unreachable host would block a thread of the API server for minutes.
        return open_warehouse_session(settings, connect_timeout_seconds=CONNECT_TIMEOUT_SECONDS)

    def read_dag_state(self, dag_id: str) -> DagState | None:
        with create_session() as session:
            return read_dag_state(session, dag_id)

    def list_task_failures(self, dag_id: str, since: datetime) -> list[TaskFailure]:
        with create_session() as session:
            return list_task_failures(session, dag_id, since)

    def trigger_dag(self, user: Any, dag_id: str, conf: Mapping[str, str]) -> bool:
        requested_at = self.get_current_time()
        # The row lock serializes the requests of a double click, also across API servers. The session is not the
        # thread's shared one, which Airflow commits while it creates a run.
        with create_session(scoped=False) as session:
            session.execute(select(DagModel.dag_id).where(DagModel.dag_id == dag_id).with_for_update())
            if has_equal_run(session, dag_id, conf, requested_at):
                return False
            trigger_dag(
                dag_id,
                conf=dict(conf),
                triggered_by=DagRunTriggeredByType.UI,
                triggering_user_name=user.get_name(),
                session=session,
            )
        return True

    def write_audit_entry(self, user: Any, event: str, dag_id: str, details: Mapping[str, object]) -> None:
        with create_session() as session:
            session.add(Log(event=event, owner=user.get_name(), dag_id=dag_id, extra=json.dumps(details)))


app = create_app(AirflowBackend())
