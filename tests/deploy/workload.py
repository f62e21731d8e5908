"""Five properties with a funnel and three reports each, and the measurements taken while Airflow loads them."""

import json
import shutil
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import psutil

from sandbox.events import Event, make_events
from sandbox.ga4.quota import BUCKET_SIZES
from sandbox.stack.process import wait_until
from tests.support import ROOT, Database, is_step_call, list_dates

PROPERTY_IDS = (101, 102, 103, 104, 105)
BUSIEST_PROPERTY_ID = PROPERTY_IDS[0]
GA4_CONCURRENCY_LIMIT = BUCKET_SIZES["concurrent_requests"]
CONCURRENT_STEP_COUNT = GA4_CONCURRENCY_LIMIT + 2  # steps of one property that run at once
WORKER_SLOTS = 10  # fewer than the concurrent tasks, so that both workers are needed
TIMEOUT_SECONDS = 1800
REPORTS = [
    {"name": "totals", "metrics": ["eventCount"], "dimensions": ["date"]},
    {"name": "events", "metrics": ["totalUsers"], "dimensions": ["date", "eventName"]},
    {"name": "people", "metrics": ["totalUsers"], "dimensions": ["date"]},
]
TABLES = ["funnel_step_visitors", "funnel_step_period_visitors", "load_ledger", "ga4_property_days"]
TABLES += [f"report_{report['name']}" for report in REPORTS]
DAG_IDS = ("ga4_reports", "web_funnel")
UNLIMITED_DAG_ID = "web_funnel_unlimited"
UNLIMITED_DAG_FILE = f"""
# The Airflow DAG web_funnel, without the limit on concurrent GA4 calls.
from dataclasses import replace

from webfunnel.ga4 import quota
from webfunnel.orchestration.dag_factory import create_dags
from webfunnel.orchestration.registry import FUNNEL, SOURCES

quota.MAX_CONCURRENT_CALLS = 1000
SOURCES["{UNLIMITED_DAG_ID}"] = replace(FUNNEL, dag_id="{UNLIMITED_DAG_ID}")
dags = create_dags("{UNLIMITED_DAG_ID}")
"""


def compute_visitor_count(step, day):
    """Return a count that differs between steps and days, so that a value in the wrong row is detected."""
    return 1 + (step + day.toordinal()) % 7


class Workload:
    def __init__(self, directory, ga, warehouse_url, inbox, step_count):
        self.directory, self.ga, self.warehouse_url, self.inbox = directory, ga, warehouse_url, inbox
        # It is noon in this time zone, so that no day ends between the two loads.
        self.time_zone = f"Etc/GMT{datetime.now(UTC).hour - 12:+}"
        today = datetime.now(ZoneInfo(self.time_zone)).date()
        self.days = list_dates(today - timedelta(days=20), today - timedelta(days=1))
        busiest_step_count = max(CONCURRENT_STEP_COUNT, step_count // len(PROPERTY_IDS))
        other_property_ids = sorted(islice(cycle(PROPERTY_IDS[1:]), step_count - busiest_step_count))
        self.steps = dict(enumerate([BUSIEST_PROPERTY_ID] * busiest_step_count + other_property_ids, start=1))
        self.settings_file = directory / "webfunnel.yaml"
        environment = {
            "AIRFLOW_CONN_SMTP_DEFAULT": inbox.airflow_connection,
            "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
            "GA4_EMULATOR_HOST": ga.host,
            "WEBFUNNEL_CONFIG": str(self.settings_file),
        }
        self.options = {"env": environment, "dags_folder": _write_dags(directory / "dags")}
        self.reset_state()

    def reset_state(self):
        self.db = Database(self.warehouse_url)
        self.db.migrate()
        for step, property_id in self.steps.items():
            self.db.add_step(f"Step {step}", f"eventName==e{step}", funnel=str(property_id), property_id=property_id)
        self.sites = {
            property_id: self.ga.add_property(property_id, self._generate_events(property_id), self.time_zone)
            for property_id in PROPERTY_IDS
        }
        self.ga.calls.clear()
        self.inbox.clear()
        settings = {
            "property_id": BUSIEST_PROPERTY_ID,
            "schema": self.db.schema,
            "history_start": str(self.days[0]),
            "funnels": {"breakdowns": []},
            "reports": [report | {"property_id": PROPERTY_IDS} for report in REPORTS],
            "notify": {"to": ["team@example.com"]},
        }
        self.settings_file.write_text(json.dumps(settings))

    def run_dags(self, airflow, force_concurrency=False):
        """Run both DAGs concurrently, and return the results."""
        self.reset_state()
        for dag in DAG_IDS:
            _unpause_dag(airflow, dag)
        cpu_before, blocked_calls = airflow.get_cpu_seconds(), None
        if force_concurrency:
            with self._block_responses() as pending_calls:
                runs = {"ga4_reports": airflow.trigger_run("ga4_reports")}
                assert wait_until(lambda: len(pending_calls) == len(REPORTS), 150)
                runs["web_funnel"] = self._start_concurrent_steps(airflow, "web_funnel")
                blocked_calls = list(pending_calls)
        else:
            runs = {dag: airflow.trigger_run(dag) for dag in DAG_IDS}
        return SimpleNamespace(
            states={dag: airflow.wait_for_run(dag, run, TIMEOUT_SECONDS) for dag, run in runs.items()},
            cpu_seconds=airflow.get_cpu_seconds() - cpu_before,
            tasks=[task for dag, run in runs.items() for task in airflow.list_task_instances(dag, run)],
            tables={table: self._read_rows(table) for table in TABLES},
            subjects=sorted(mail.subject for mail in self.inbox.list_messages()),
            peaks={property_id: site.peak_concurrency for property_id, site in self.sites.items()},
            statuses={call.status for call in self.ga.calls},
            blocked_calls=blocked_calls,
        )

    def measure_unlimited_peak(self, airflow):
        """Return the peak number of concurrent GA4 calls for the same steps, without the concurrency limit."""
        self.reset_state()
        _unpause_dag(airflow, UNLIMITED_DAG_ID)
        with self._block_responses():
            run = self._start_concurrent_steps(airflow, UNLIMITED_DAG_ID)
        airflow.fail_run(UNLIMITED_DAG_ID, run)
        return self.sites[BUSIEST_PROPERTY_ID].peak_concurrency

    def list_listening_addresses(self):
        """Return the listening addresses of all descendants of this process."""
        listening = set()
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                listening |= {
                    connection.laddr
                    for connection in process.net_connections()
                    if connection.status == psutil.CONN_LISTEN
                }
        return listening

    @contextmanager
    def _block_responses(self):
        """Block the busiest property's report calls, so that they accumulate however slow the machine is."""
        pending_calls, released = [], threading.Event()

        def block_call(call):
            if call.property_id == BUSIEST_PROPERTY_ID and (call.method == "RunReport" or is_step_call(call)):
                pending_calls.append("step" if is_step_call(call) else "report")
                released.wait()

        self.ga.before_response = block_call
        try:
            yield pending_calls
        finally:
            self.ga.before_response = None
            released.set()

    def _start_concurrent_steps(self, airflow, dag):
        run = airflow.trigger_run(dag)

        def are_steps_running():
            time.sleep(1)
            tasks = [task for task in airflow.list_task_instances(dag, run) if task["state"] == "running"]
            steps = [
                task for task in tasks if task["task_id"] == "load_step" and task["map_index"] < CONCURRENT_STEP_COUNT
            ]
            [[session_count]] = self.db.execute_sql(
                "select count(*) - 1 from pg_stat_activity where datname = current_database()"
            )
            return len(steps) == CONCURRENT_STEP_COUNT and session_count >= len(tasks)

        assert wait_until(are_steps_running, 150)
        # Allow time for the running steps to make their calls.
        wait_until(lambda: self.sites[BUSIEST_PROPERTY_ID].peak_concurrency > GA4_CONCURRENCY_LIMIT, 10)
        return run

    def _generate_events(self, property_id):
        return make_events(
            Event(day, f"visitor{visitor}", f"e{step}")
            for step in (step for step, step_property_id in self.steps.items() if step_property_id == property_id)
            for day in self.days
            for visitor in range(compute_visitor_count(step, day))
        )

    def _read_rows(self, table):
        row = "to_jsonb(stored) - 'loaded_at' - 'fetched_at'"
        return [values for (values,) in self.db.execute_sql(f"select {row} from {table} as stored order by 1")]


def inspect_worker(worker):
    """Return the state of a worker's main process and its pool, from which its tasks were forked."""
    main_process = psutil.Process(worker.pid)
    processes = [main_process, *main_process.children()]
    return SimpleNamespace(
        task_count=worker.log.read_text().count("Executing workload in Celery"),
        has_imported_grpc=any("cygrpc" in mapped.path for mapped in main_process.memory_maps()),
        has_grpc_threads=any(map(has_grpc_threads, processes)),
        remote_ports={
            connection.raddr.port
            for process in processes
            for connection in process.net_connections()
            if connection.raddr
        },
    )


def has_grpc_threads(process):
    """Return whether gRPC has started its threads, as it does with a channel or server. A fork loses them."""
    return any(name.read_text() == "event_engine\n" for name in Path(f"/proc/{process.pid}/task").glob("*/comm"))


def _unpause_dag(airflow, dag):
    airflow.wait_for_dag(dag)
    airflow.unpause_dag(dag)


def _write_dags(directory):
    directory.mkdir(parents=True)
    for dag in DAG_IDS:
        shutil.copy(ROOT / "dags" / f"{dag}.py", directory)
    (directory / f"{UNLIMITED_DAG_ID}.py").write_text(UNLIMITED_DAG_FILE)
    return directory
