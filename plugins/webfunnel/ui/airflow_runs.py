"""Read a DAG's runs, and the errors of their tasks, from Airflow's database."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, cast
from urllib.parse import quote

from airflow.models import DagModel, DagRun, TaskInstance, TaskReschedule
from airflow.models.dagbag import DBDagBag
from airflow.models.xcom import XComModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from webfunnel.dates import get_current_time
from webfunnel.loads.results import ErrorDetails
from webfunnel.orchestration.failures import FAILURE_KEY, RESCHEDULE_KEY, RUN_FAILED_HINT
from webfunnel.orchestration.notifications.collection import EMAIL_TASK_ID, TASK_KILLED
from webfunnel.orchestration.registry import SOURCES
from webfunnel.ui.backend import DagState, TaskFailure

UNFINISHED_RUN_STATES = ("queued", "running")
WAITING_TASK_STATES = ("up_for_reschedule", "up_for_retry")
ACTIVE_TASK_STATES = ("scheduled", "queued", "running")
PLAN_TASK_IDS = {source.plan_task_id for source in SOURCES.values()}
MAX_TASKS = 200
DOUBLE_CLICK_INTERVAL = timedelta(seconds=5)
UNKNOWN_ERROR = ErrorDetails(cause="The task did not succeed.", hint="Its log has the cause.")


def read_dag_state(session: Session, dag_id: str) -> DagState | None:
    """Return the DAG's state, or None if Airflow does not have the DAG."""
    dag = session.get(DagModel, dag_id)
    if dag is None or dag.is_stale:
        return None
    runs = select(DagRun.state, DagRun.run_after, DagRun.run_id).where(DagRun.dag_id == dag_id)
    unfinished_runs = session.execute(
        runs.where(DagRun.state.in_(UNFINISHED_RUN_STATES)).order_by(DagRun.run_after)
    ).all()
    run = next(iter(unfinished_runs), None) or session.execute(runs.order_by(DagRun.run_after.desc()).limit(1)).first()
    if not run:
        return DagState(dag.is_paused)
    state = "waiting" if run.state == "running" and _is_waiting(session, dag_id, run.run_id) else run.state
    return DagState(dag.is_paused, state, run.run_after, _build_run_path(dag_id, run.run_id), len(unfinished_runs))


def has_equal_run(session: Session, dag_id: str, conf: Mapping[str, str], requested_at: datetime) -> bool:
    """Return whether a manual run with `conf` is queued, or was created within `DOUBLE_CLICK_INTERVAL` and runs.

    An older running one does not count: it has planned its jobs, so it would miss a later edit.
    """
    runs = select(DagRun.state, DagRun.run_after, DagRun.conf).where(
        DagRun.dag_id == dag_id, DagRun.run_type == "manual", DagRun.state.in_(UNFINISHED_RUN_STATES)
    )
    return any(
        (run.conf or {}) == conf
        and run.run_after <= get_current_time() + DOUBLE_CLICK_INTERVAL  # not one that is deferred to a later time
        and (run.state == "queued" or run.run_after >= requested_at - DOUBLE_CLICK_INTERVAL)
        for run in session.execute(runs)
    )


def list_task_failures(session: Session, dag_id: str, since: datetime) -> list[TaskFailure]:
    """Return the tasks that wait for another attempt, and those that failed after `since`, newest first."""
    unfinished_run_ids = select(DagRun.run_id).where(DagRun.dag_id == dag_id, DagRun.state.in_(UNFINISHED_RUN_STATES))
    conditions = [
        TaskInstance.state.in_(WAITING_TASK_STATES) & TaskInstance.run_id.in_(unfinished_run_ids),
        (TaskInstance.state == "failed") & (TaskInstance.end_date >= since),
    ]
    query = select(TaskInstance).where(TaskInstance.dag_id == dag_id).order_by(TaskInstance.updated_at.desc())
    tasks = [task for condition in conditions for task in session.scalars(query.where(condition).limit(MAX_TASKS))]
    xcoms, dag_bag, failures = _read_error_xcoms(session, dag_id, tasks), DBDagBag(), []
    for task in tasks:
        error = _find_error(task, xcoms)
        if task.task_id == EMAIL_TASK_ID and error.hint == RUN_FAILED_HINT:
            continue  # it failed only to fail its run, and the causes are listed
        map_path = f"/mapped/{task.map_index}" if task.map_index >= 0 else ""
        failures.append(
            TaskFailure(
                name=(map_path and task.rendered_map_index) or task.task_id,
                failed_at=cast(datetime, task.end_date or task.updated_at),
                error=error,
                log_path=f"{_build_run_path(dag_id, task.run_id)}/tasks/{task.task_id}{map_path}",
                next_attempt_at=_read_next_attempt(session, task, dag_bag),
                is_planning=task.task_id in PLAN_TASK_IDS,
            )
        )
    return sorted(failures, key=lambda failure: failure.failed_at, reverse=True)


def _build_run_path(dag_id: str, run_id: str) -> str:
    return f"/dags/{dag_id}/runs/{quote(run_id, safe='')}"


def _is_waiting(session: Session, dag_id: str, run_id: str) -> bool:
    query = select(TaskInstance.state).where(TaskInstance.dag_id == dag_id, TaskInstance.run_id == run_id).distinct()
    states = set(session.scalars(query))
    return states.isdisjoint(ACTIVE_TASK_STATES) and not states.isdisjoint(WAITING_TASK_STATES)


def _read_error_xcoms(session: Session, dag_id: str, tasks: Sequence[TaskInstance]) -> dict[tuple[object, ...], Any]:
    """Return the newest row of each error XCom, by run id, task id, map index and key."""
    if not tasks:
        return {}
    key_columns = [getattr(XComModel, name) for name in ("run_id", "task_id", "map_index", "key")]
    # Airflow 3.4 keeps the XComs of each attempt, and a retrying task is already the next attempt.
    attempt_columns = [XComModel.task_instance_id] if hasattr(XComModel, "task_instance_id") else []
    query = (
        select(*key_columns, XComModel.value, *attempt_columns)
        .where(XComModel.dag_id == dag_id, XComModel.key.in_((FAILURE_KEY, RESCHEDULE_KEY)))
        .where(XComModel.run_id.in_({task.run_id for task in tasks}))
        .order_by(XComModel.timestamp)
        .execution_options(include_all_attempts=True)
    )
    return {tuple(row[: len(key_columns)]): row for row in session.execute(query)}


def _find_error(task: TaskInstance, xcoms: Mapping[tuple[object, ...], Any]) -> ErrorDetails:
    is_rescheduled = task.state == "up_for_reschedule"
    row = xcoms.get((task.run_id, task.task_id, task.map_index, RESCHEDULE_KEY if is_rescheduled else FAILURE_KEY))
    if row is None or (task.state == "failed" and getattr(row, "task_instance_id", task.id) != task.id):
        return UNKNOWN_ERROR if is_rescheduled else TASK_KILLED
    # With a custom XCom backend, the stored value is only a reference.
    return ErrorDetails.model_validate(row.value["value"]) if isinstance(row.value, dict) else UNKNOWN_ERROR


def _read_next_attempt(session: Session, task: TaskInstance, dag_bag: DBDagBag) -> datetime | None:
    if task.state == "up_for_reschedule":
        return session.scalar(select(func.max(TaskReschedule.reschedule_date)).where(TaskReschedule.ti_id == task.id))
    if task.state != "up_for_retry":
        return None
    dag = dag_bag.get_dag_for_run(task.dag_run, session=session)
    if not dag or not dag.has_task(task.task_id):
        return None
    task.task = dag.get_task(task.task_id)  # has the retry delay
    return task.next_retry_datetime()
