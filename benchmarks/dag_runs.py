"""Measure a DAG run, in all of Airflow's processes."""

import time
from collections import Counter
from typing import NamedTuple

import psycopg

from sandbox.stack import Airflow, StackError
from sandbox.stack.process import wait_until

# Periodic parsing would add its CPU time to some runs and not to others.
PARSE_ONCE_VARIABLES = {"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "86400"}
RUN_TIMEOUT_SECONDS = 900
RUN_STATE_QUERY = """
select case when exists (
    select from task_instance as task
    where (task.dag_id, task.run_id) = (run.dag_id, run.run_id) and task.state = 'up_for_retry'
) then 'retrying' else state end
from dag_run as run where dag_id = %s and run_id = %s
"""


class RunUsage(NamedTuple):
    """The duration of one DAG run."""

    cpu_seconds: float
    wall_seconds: float


def unpause_dag(airflow: Airflow, dag_id: str, *, is_scheduled: bool = True) -> None:
    """Unpause a DAG. If `is_scheduled`, wait until its first scheduled run ends, so that this run is not measured."""
    airflow.wait_for_dag(dag_id)
    airflow.unpause_dag(dag_id)
    if is_scheduled:
        wait_until(lambda: airflow.list_runs(dag_id), 60)
        _wait_for_success(airflow, dag_id, airflow.list_runs(dag_id)[0]["dag_run_id"])


def measure_dag_run(
    airflow: Airflow, dag_id: str, mapped_task_count: int, conf: dict[str, str] | None = None
) -> RunUsage:
    """Trigger a run and return its usage. Raises `StackError` unless `mapped_task_count` mapped tasks succeed."""
    cpu_seconds_before, started_at = airflow.get_cpu_seconds(), time.monotonic()
    run_id = airflow.trigger_run(dag_id, {"count": mapped_task_count} if dag_id == "empty" else conf)
    _wait_for_success(airflow, dag_id, run_id)
    usage = RunUsage(airflow.get_cpu_seconds() - cpu_seconds_before, time.monotonic() - started_at)
    tasks = airflow.list_task_instances(dag_id, run_id)
    if [task["state"] for task in tasks if task["map_index"] >= 0] != ["success"] * mapped_task_count:
        state_counts = dict(Counter(f"{task['task_id']}: {task['state']}" for task in tasks))
        raise StackError(f"{dag_id} did not run {mapped_task_count} mapped tasks: {state_counts}")
    return usage


def _wait_for_success(airflow: Airflow, dag_id: str, run_id: str) -> None:
    """Raise `StackError` if the run fails or a task is retried: the retry delay would invalidate the measurement."""
    # Polling the API server would add more CPU time to slower runs, so poll Airflow's database.
    with psycopg.connect(airflow.database_url, autocommit=True) as database:

        def read_run_state() -> str:
            airflow.check_running()
            return str(database.execute(RUN_STATE_QUERY, [dag_id, run_id]).fetchall()[0][0])

        wait_until(lambda: read_run_state() not in ("queued", "running"), RUN_TIMEOUT_SECONDS)
        if (state := read_run_state()) != "success":
            task_states = {
                f"{task['task_id']}: {task['state']}" for task in airflow.list_task_instances(dag_id, run_id)
            }
            raise StackError(f"The run of {dag_id} is {state}, with {', '.join(sorted(task_states))}")
