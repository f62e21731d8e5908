"""A real Airflow, with its scheduler, for all the tests in this directory."""

import json
import os
import sys
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import quote

import pytest
from pydantic import TypeAdapter

from sandbox.ads import Account, FakeAdsServer
from sandbox.events import make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Airflow
from sandbox.stack.process import wait_until
from tests.support import PROPERTY_ID, Database, generate_events

DAG = "web_funnel"


@cache
def make_site_events(today, buyers):
    return make_events(generate_events(today - timedelta(days=200), today + timedelta(days=1), buyers=buyers))


class Site:
    """A deployment: Airflow, a settings file, a warehouse and an inbox."""

    python = os.environ.get("WEBFUNNEL_TEST_PYTHON", sys.executable)

    def __init__(self, airflow, ga, ads, inbox, settings_file, warehouse_url):
        self.airflow, self.ga, self.ads, self.inbox = airflow, ga, ads, inbox
        self.settings_file, self.warehouse_url = settings_file, warehouse_url

    def reset_state(self):
        self.today = datetime.now(UTC).date()
        self.db = Database(self.warehouse_url)
        self.property = self.ga.add_property(PROPERTY_ID, make_site_events(self.today, buyers=3))
        self.ads.add_account(Account("1234567890", []))
        self.ga.clear_failures()
        self.ga.calls.clear()
        self.ga.before_response = None
        self.inbox.clear()
        self.configure()

    def set_events(self, buyers):
        self.property.set_events(make_site_events(self.today, buyers=buyers))

    def configure(self, **settings):
        """Write the default pipeline's settings file."""
        self.settings_file.write_text(json.dumps(self.build_settings(**settings)))

    def build_settings(self, tasks=(), **settings):
        defaults = {
            "property_id": PROPERTY_ID,
            "schema": self.db.schema,
            "history_start": str(self.today - timedelta(days=40)),
            "schedule": {"hour": self.hour},
            "funnels": {"breakdowns": []},
            "reports": [{"name": "totals", "metrics": ["sessions"]}],
            "ads": {"customer_ids": ["123-456-7890"]},
            "notify": {"on_success": ["team@example.com"], "on_failure": ["on-call@example.com"]},
            "tasks": {"retries": 1, "retry_delay_seconds": 0} | dict(tasks),
        }
        return defaults | settings

    # 12 hours from now, so that no scheduled run starts during a test.
    hour = (datetime.now(UTC).hour + 12) % 24

    def request_reparse(self, dag_id=DAG):
        """Make Airflow parse the DAG's file again. Callers wait for the change that they need."""
        self.airflow.api.put(f"/parseDagFile/{self.airflow.get_dag(dag_id)['file_token']}")

    def set_run_timeout(self, minutes):
        """Set the timeout and wait until the DAG has it, because a parse in progress may read the old value."""
        settings = json.loads(self.settings_file.read_text())
        settings["tasks"]["run_timeout_minutes"] = minutes
        self.settings_file.write_text(json.dumps(settings))

        def is_timeout_applied():
            self.request_reparse()
            details = self.airflow.api.get(f"/dags/{DAG}/details").json()
            return TypeAdapter(timedelta).validate_python(details["dag_run_timeout"]) == timedelta(minutes=minutes)

        assert wait_until(is_timeout_applied, 60)

    def wait_for_dag(self, dag_id):
        """Wait until the DAG exists. A settings file that adds one is read only when the DAG file is parsed."""

        def is_active():
            return self.airflow.api.get(f"/dags/{dag_id}").json().get("is_stale") is False

        assert wait_until(is_active, 120), f"{dag_id} was not created"

    def run_dag(self, dag_id):
        """Run a DAG once, and return the run's id and state. Unpausing a new DAG creates its scheduled run."""
        self.wait_for_dag(dag_id)
        if self.airflow.list_runs(dag_id):
            run_id = self.airflow.trigger_run(dag_id)
        else:
            self.airflow.unpause_dag(dag_id)
            assert wait_until(lambda: self.airflow.list_runs(dag_id), 60)
            [run_id] = [run["dag_run_id"] for run in self.airflow.list_runs(dag_id)]
        return run_id, self.airflow.wait_for_run(dag_id, run_id)

    def run_funnel_dag(self, conf=None, logical_date=None):
        self.run_id = self.airflow.trigger_run(DAG, conf, logical_date)
        return self.airflow.wait_for_run(DAG, self.run_id)

    def list_task_instances(self, task_id, run_id=None):
        tasks = self.airflow.list_task_instances(DAG, run_id or self.run_id)
        return [task for task in tasks if task["task_id"] == task_id]

    def get_step_states(self):
        return {task["rendered_map_index"]: task["state"] for task in self.list_task_instances("load_step")}

    def list_asset_events(self, query=None):
        """Return the events of the DAGs' own assets, without those of single tables. The default is the last run's."""
        query = query or f"source_dag_id={DAG}&source_run_id={quote(self.run_id)}"
        events = self.airflow.api.get(f"/assets/events?{query}").json()["asset_events"]
        return [event for event in events if event["name"].startswith("webfunnel.")]

    def read_logs(self):
        return "".join(log.read_text() for log in (self.airflow.home / "logs").glob("dag_id=*/**/*.log"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Stop Airflow after this directory's last test, because even an idle one uses a third of a core."""
    site = item.funcargs.get("running_site")
    try:
        return (yield)
    finally:
        if site and nextitem and nextitem.path.parent != item.path.parent:
            site.airflow.stop()


@pytest.fixture(scope="session")
def running_site(scratch_directory, metadata_server, warehouse_url, mail_server):
    settings_file = scratch_directory / "webfunnel.yaml"
    with FakeGA4Server() as ga, FakeAdsServer() as ads:
        environment = {
            "AIRFLOW_CONN_SMTP_DEFAULT": mail_server.airflow_connection,
            "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
            "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
            "GA4_EMULATOR_HOST": ga.host,
            "GOOGLE_ADS_EMULATOR_HOST": ads.host,
            "WEBFUNNEL_CONFIG": str(settings_file),
        }
        airflow = Airflow(
            scratch_directory / "airflow", metadata_server.create_database("airflow"), environment, python=Site.python
        )
        site = Site(airflow, ga, ads, mail_server, settings_file, warehouse_url)
        site.reset_state()
        with airflow:
            airflow.wait_for_dag(DAG)
            airflow.unpause_dag(DAG)
            assert wait_until(lambda: airflow.list_runs(DAG), 60)
            [site.first_run] = airflow.list_runs(DAG)
            site.first_run_state = airflow.wait_for_run(DAG, site.first_run["dag_run_id"])
            site.first_run_emails = mail_server.list_messages()
            yield site


@pytest.fixture
def site(running_site):
    running_site.reset_state()
    running_site.db.migrate()
    return running_site
