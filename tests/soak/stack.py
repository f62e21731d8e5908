"""A Mailpit that accepts a login, and an Airflow whose processes can be killed."""

import time
from contextlib import suppress

import psutil
import psycopg
from psycopg.rows import namedtuple_row

from sandbox.stack import Airflow, Mailpit

SHORT_TIMEOUT_SETTINGS = {
    "AIRFLOW__CORE__PARALLELISM": "5",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
    "AIRFLOW__DAG_PROCESSOR__STALE_DAG_THRESHOLD": "7200",
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "3",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": "15",
    "AIRFLOW__SCHEDULER__SCHEDULER_HEARTBEAT_SEC": "2",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "15",
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT_DETECTION_INTERVAL": "2",
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "3",
}

# The API creates only manual runs, which always send an email. A simulated day's run must behave as a scheduled one.
SCHEDULED_RUN_TRIGGER = """
create function as_scheduled() returns trigger language plpgsql as $$
begin
    new.run_type := 'scheduled';
    return new;
end $$;
create trigger as_scheduled before insert on dag_run
for each row when (starts_with(new.run_id, 'simulated_')) execute function as_scheduled()
"""


def execute_query(url, statement, *values):
    with psycopg.connect(url, row_factory=namedtuple_row) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


class MailpitWithLogin(Mailpit):
    def __init__(self, directory):
        super().__init__(directory)
        self._server.command += ["--smtp-auth-accept-any", "--smtp-auth-allow-insecure"]


class KillableAirflow(Airflow):
    def start(self):
        super().start()
        self._database = psycopg.connect(self.database_url, autocommit=True, row_factory=namedtuple_row)
        self._exit_stack.enter_context(self._database).execute(SCHEDULED_RUN_TRIGGER)

    def execute_sql(self, statement, *values):
        return self._database.execute(statement, values or None).fetchall()

    def create_scheduled_run(self, dag_id, logical_time):
        body = {"dag_run_id": f"simulated_{logical_time:%Y-%m-%d}", "logical_date": logical_time.isoformat()}
        self._call_api("POST", f"/dags/{dag_id}/dagRuns", json=body)

    def is_idle(self):
        active_runs_query = (
            "select 1 from dag_run where state in ('queued', 'running') union select 1 from asset_dag_run_queue"
        )
        return not self.execute_sql(active_runs_query)

    def find_running_tasks(self, task_ids):
        """Return the tasks' processes, by a name that is the same on every try. Only our scheduler's are included."""
        running_tasks_query = """
            select pid, concat_ws(' ', dag_id, run_id, task_id, region_index) from task_instance
            where working_set and state = 'running' and task_id = any(%s)
        """
        names = dict(self.execute_sql(running_tasks_query, list(task_ids)))
        descendants = self.processes["scheduler"].children(recursive=True) if names else ()
        return {names[process.pid]: process for process in descendants if process.pid in names}

    def kill_scheduler(self):
        """Kill the scheduler with its workers and tasks, as a host failure does, and start a new one."""
        scheduler, process = self._components["scheduler"], self.processes["scheduler"]
        for descendant in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                descendant.kill()
        scheduler.log.rename(scheduler.log.with_stem(f"scheduler-{time.time_ns()}"))
        scheduler.start()
