"""Policies for the DAG files, checked in a separate process."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT
from webfunnel.orchestration.preload import MODULES

PARSE_SCRIPT = """
import json, pathlib, runpy, sys
import airflow.sdk

connections = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and connections.append(event))
import psycopg
psycopg.Connection.connect = lambda *args, **options: connections.append("postgres")
loaded_by_airflow = set(sys.modules)

files = [*pathlib.Path("dags").glob("*.py"), *pathlib.Path("plugins").glob("*.py")]
dags = [dag for file in files for dag in runpy.run_path(str(file)).get("dags", ())]
print(json.dumps({
    "connections": connections,
    "modules": sorted(set(sys.modules) - loaded_by_airflow),
    "dags": {
        dag.dag_id: {
            "doc": dag.doc_md,
            "tasks": dag.task_ids,
            "params": list(dag.params),
            "schedule": [str(getattr(dag.timetable, key, None)) for key in ("_expression", "_timezone")],
            "timeouts": [bool(task.execution_timeout) for task in dag.tasks],
        }
        for dag in dags
    },
}))
"""
ALL_SOURCES = """
property_id: 1
schedule: {hour: 7, time_zone: Europe/Oslo}
reports: [a]
analyses: [a]
export: {source: my-project.analytics_1, store: my-project.webfunnel, subscription: projects/p/subscriptions/s}
ads: {customer_ids: [123-456-7890]}
publish: [{destination: bigquery, connection: google}]
"""


def parse_dags(settings, tmp_path):
    (tmp_path / "settings.yaml").write_text(settings)
    environment = os.environ | {"WEBFUNNEL_CONFIG": str(tmp_path / "settings.yaml")}
    command = [sys.executable, "-c", PARSE_SCRIPT]
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    return parse_dags(ALL_SOURCES, tmp_path_factory.mktemp("dags"))


def test_the_dags_are_these_each_with_a_runbook_and_timeouts(parsed):
    assert sorted(parsed["dags"]) == [
        "funnel_analyses",
        "ga4_export",
        "ga4_reports",
        "google_ads",
        "web_funnel",
        "webfunnel_check",
        "webfunnel_erase",
        "webfunnel_verify",
    ]
    for dag in parsed["dags"].values():
        assert dag["doc"].strip().startswith("###")
        assert set(dag["timeouts"]) == {True}


def test_every_dag_with_tables_publishes_and_assets_add_no_task(parsed):
    dags = parsed["dags"]
    assert dags["web_funnel"]["tasks"] == ["look_up_steps", "load_step", "publish", "announce_changes", "send_email"]
    assert all("publish" in dags[dag_id]["tasks"] for dag_id in ("ga4_reports", "google_ads", "funnel_analyses"))
    assert "publish" not in dags["ga4_export"]["tasks"]


def test_a_dag_without_settings_is_not_created(tmp_path):
    assert sorted(parse_dags("property_id: 1", tmp_path)["dags"]) == [
        "web_funnel",
        "webfunnel_check",
        "webfunnel_verify",
    ]


def test_the_schedule_is_a_setting_and_the_form_has_its_fields(parsed):
    dag = parsed["dags"]["web_funnel"]
    assert dag["schedule"] == ["0 7 * * *", "Europe/Oslo"]
    assert dag["params"] == ["start_date", "end_date", "steps", "replace_imported"]


def test_parsing_opens_no_connection_and_imports_no_google_client(parsed):
    assert parsed["connections"] == []
    client_packages = ("google", "grpc", "airflow.providers.google", "duckdb", "pyarrow", "sqlglot", "boto3")
    client_packages += ("dlt", "openlineage", "airflow.providers.openlineage", "airflow.providers.postgres")
    assert [module for module in parsed["modules"] if module.startswith(client_packages)] == []
    assert "webfunnel.settings" in parsed["modules"]


def test_airflow_discovers_every_dag_file():
    """In its default safe mode, Airflow parses only files that contain both of these words."""
    for path in (ROOT / "dags").glob("*.py"):
        assert all(word in path.read_text().lower() for word in ("airflow", "dag")), path


def list_imported_modules(code):
    script = f"import json, sys\n{code}\nprint(json.dumps(list(sys.modules)))"
    process = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    return set(json.loads(process.stdout.splitlines()[-1]))


def test_the_plugin_preloads_in_the_scheduler_and_nowhere_else():
    plugin = "import runpy; sys.argv = ['airflow', {!r}]; runpy.run_path('plugins/webfunnel_plugin.py')"
    assert set(MODULES) <= list_imported_modules(plugin.format("scheduler"))
    assert [module for module in list_imported_modules(plugin.format("tasks")) if module.startswith("webfunnel")] == []


def test_a_step_in_a_fresh_interpreter_imports_only_what_it_uses():
    modules = list_imported_modules(
        "import webfunnel.funnel.source, webfunnel.orchestration.hooks.google, webfunnel.orchestration.tasks"
    )
    unused = ("airflow.providers.google.common", "airflow.providers.smtp.hooks", "pyarrow")
    assert [module for module in modules if module.startswith(unused)] == []
