"""Table assets, OpenLineage events and the publish task, in a real Airflow that has the OpenLineage provider."""

import json
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sandbox.events import make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Airflow
from sandbox.stack.process import wait_until
from tests.support import PROPERTY_ID, ROOT, generate_events, make_march_date
from webfunnel.orchestration.registry import SOURCES

pytestmark = pytest.mark.slow

OPENLINEAGE_PACKAGES = (
    "apache-airflow-providers-openlineage",
    "openlineage-integration-common",
    "openlineage-python",
    "openlineage-sql",
)
CONSUMER_DAG_ID = "refresh_pages"


def format_consumer_dag(uri):
    """Return the DAG of docs/downstream.md, scheduled on `uri`."""
    example = (ROOT / "docs/downstream.md").read_text().partition("```python")[2].partition("```")[0]
    return re.sub('postgres://[^"]+', uri, example)


@pytest.fixture(scope="module")
def openlineage_overlay(tmp_path_factory):
    """A directory that adds the provider to this environment, through PYTHONPATH."""
    directory = tmp_path_factory.mktemp("openlineage")
    install = [Path(sys.executable).with_name("uv"), "pip", "install", "--quiet", "--python", sys.executable]
    subprocess.run([*install, "--no-deps", "--target", directory, *OPENLINEAGE_PACKAGES], check=True)
    return directory


def read_completed_events(path):
    """Return the inputs and outputs of each task's last COMPLETE event, as datasets by namespace and name."""
    events = [json.loads(line) for line in path.read_text().splitlines()]
    return {
        event["job"]["name"]: [
            {(dataset["namespace"], dataset["name"]): dataset for dataset in event[side]}
            for side in ("inputs", "outputs")
        ]
        for event in events
        if event["eventType"] == "COMPLETE"
    }


def test_a_run_publishes_triggers_a_tables_consumer_and_reports_its_lineage(
    database,
    duckdb_destination,
    warehouse_url,
    metadata_server,
    inbox,
    scratch_directory,
    openlineage_overlay,
    tmp_path,
):
    now, lineage_file = datetime.now(UTC), tmp_path / "lineage.jsonl"
    today, namespace = now.date(), f"postgres://127.0.0.1:{urlsplit(warehouse_url).port}"
    uri = f"{namespace}/warehouse/{database.schema}/funnel_step_visitors"
    settings = {
        "property_id": PROPERTY_ID,
        "schema": database.schema,
        "history_start": str(today - timedelta(days=30)),
        "schedule": {"hour": (now.hour + 12) % 24},
        "funnels": {"breakdowns": []},
        "notify": {"to": ["team@example.com"]},
        "publish": [duckdb_destination.entry],
    }
    (tmp_path / "webfunnel.yaml").write_text(json.dumps(settings))
    (dags_directory := tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "dags/web_funnel.py", dags_directory)
    (dags_directory / "consumer.py").write_text(format_consumer_dag(uri))
    database.migrate()
    database.add_step()
    with FakeGA4Server() as ga:
        ga.add_property(PROPERTY_ID, make_events(generate_events(today - timedelta(days=40), today)))
        transport = {"type": "file", "log_file_path": str(lineage_file), "append": True}
        environment = {
            "AIRFLOW_CONN_SMTP_DEFAULT": inbox.airflow_connection,
            "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
            "AIRFLOW__OPENLINEAGE__DISABLED": "False",
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "GA4_EMULATOR_HOST": ga.host,
            "PYTHONPATH": str(openlineage_overlay),
            "WEBFUNNEL_CONFIG": str(tmp_path / "webfunnel.yaml"),
        }
        metadata_url = metadata_server.create_database("lineage")
        with Airflow(scratch_directory / "lineage", metadata_url, environment, dags_directory) as airflow:
            airflow.wait_for_dag(CONSUMER_DAG_ID)
            airflow.unpause_dag(CONSUMER_DAG_ID)
            airflow.wait_for_dag("web_funnel")
            airflow.unpause_dag("web_funnel")
            assert wait_until(lambda: airflow.list_runs("web_funnel"), 120)
            assert (
                airflow.wait_for_run("web_funnel", airflow.list_runs("web_funnel")[0]["dag_run_id"], 900) == "success"
            )
            assert wait_until(lambda: airflow.list_runs(CONSUMER_DAG_ID), 60)
            events_by_task = read_completed_events(lineage_file)
            deleted_date = today - timedelta(days=25)
            database.execute_sql("delete from funnel_step_visitors where date = %s", deleted_date)
            assert airflow.wait_for_run("web_funnel", airflow.trigger_run("web_funnel"), 900) == "success"
            asset_events = airflow.api.get("/assets/events?order_by=timestamp").json()["asset_events"]
            consumer_logs = (airflow.home / f"logs/dag_id={CONSUMER_DAG_ID}").rglob("*.log")
            assert any("'whole_table': True" in log.read_text() for log in consumer_logs)

    first_extra, second_extra = [event["extra"] for event in asset_events if event["uri"] == uri]
    assert (len(first_extra["dates"]) >= 29, first_extra["whole_table"]) == (True, True)
    assert (second_extra["dates"][0], second_extra["whole_table"]) == (str(deleted_date), False)
    assert len(second_extra["dates"]) < 5
    assert sum(event["name"] == "webfunnel.funnel_step_visitors" for event in asset_events) == 2

    assert f"Rows published to {duckdb_destination.name}: funnel_" in inbox.list_messages()[-1].text
    totals = "select count(*), sum(visitors) from funnel_daily"
    assert duckdb_destination.execute_sql(totals) == database.execute_sql(totals)

    table = (namespace, f"warehouse.{database.schema}.funnel_step_visitors")
    inputs, outputs = events_by_task["web_funnel.load_step"]
    assert ("ga4://analyticsdata.googleapis.com", f"properties/{PROPERTY_ID}") in inputs
    fields = outputs[table]["facets"]["schema"]["fields"]
    assert [(field["name"], field["type"]) for field in fields[:2]] == [("date", "date"), ("funnel_step_id", "bigint")]
    inputs, outputs = events_by_task["web_funnel.publish"]
    assert table in inputs
    assert (f"duckdb://{duckdb_destination.path}", "analytics.webfunnel.funnel_step_visitors") in outputs


@pytest.fixture
def lineage(openlineage_overlay, monkeypatch):
    """The lineage module, imported into this process with the provider."""
    import airflow.providers

    monkeypatch.syspath_prepend(openlineage_overlay)
    provider_paths = [*airflow.providers.__path__, str(openlineage_overlay / "airflow/providers")]
    monkeypatch.setattr(airflow.providers, "__path__", provider_paths)
    return import_module("webfunnel.orchestration.lineage")


def list_names(datasets):
    return [f"{dataset.namespace} {dataset.name}" for dataset in datasets]


def test_each_source_and_destination_has_its_standard_name(
    lineage, publisher, postgres_destination, warehouse_url, tmp_path, monkeypatch
):
    def build_lineage(dag_id, job, *written_tables):
        result = lineage.build_load_lineage(SOURCES[dag_id], publisher.pipeline, job, written_tables)
        return list_names(result.inputs), list_names(result.outputs)

    server, schema = f"postgres://127.0.0.1:{urlsplit(warehouse_url).port}", publisher.warehouse.schema
    snowflake = {"conn_type": "generic", "extra": {"account": "org-acct", "database": "dwh"}}
    monkeypatch.setenv("AIRFLOW_CONN_SNOWFLAKE", json.dumps(snowflake))
    monkeypatch.setenv("AIRFLOW_CONN_REDSHIFT_DEFAULT", "redshift://main.abc.eu-west-1.redshift.amazonaws.com/dev")
    publisher.configure(
        ads={"customer_ids": ["123-456-7890"]},
        export={"source": "my-project.analytics_1", "store": "my-project.store"},
        analyses=[{"name": "pages", "kind": "flows"}, {"name": "plans", "kind": "top", "by": "a", "people": "crm.csv"}],
        publish=[postgres_destination.entry, {"destination": "snowflake", "connection": "snowflake"}],
        redshift={"bucket": "staging"},
    )
    step_id = publisher.warehouse.add_step("Paid", None, source_table="shop.orders", date_column="a", user_column="b")
    step_job = {"name": "Paid", "key": str(step_id), "property_id": 1}
    assert build_lineage("web_funnel", step_job)[0][-1] == f"{server} warehouse.shop.orders"
    assert build_lineage("ga4_reports", {"property_id": 7})[0] == ["ga4://analyticsdata.googleapis.com properties/7"]
    assert build_lineage("google_ads", {}, "ads_campaign_daily", "ads_listings") == (
        ["googleads://googleads.googleapis.com customers/1234567890"],
        [f"{server} warehouse.{schema}.ads_campaign_daily"],
    )
    assert build_lineage("funnel_analyses", {"name": "pages"})[0] == ["bigquery my-project.store.events"]
    assert build_lineage("funnel_analyses", {"name": "plans"})[0] == [f"file {tmp_path}/crm.csv"]

    destinations = [postgres_destination.name, "snowflake:snowflake/webfunnel", "Redshift"]
    result = lineage.build_publish_lineage(publisher.pipeline, {name: ["funnel_steps"] for name in destinations})
    assert list_names(result.outputs) == [
        f"{server} replica.{postgres_destination.schema}.funnel_steps",
        "snowflake://org-acct DWH.WEBFUNNEL.FUNNEL_STEPS",
        "redshift://main.eu-west-1:5439 dev.webfunnel.funnel_steps",
    ]


def test_the_export_names_its_store_tables_and_its_warehouse_copy(lineage, duckdb_export, warehouse_url, monkeypatch):
    export, day = duckdb_export, make_march_date(16)
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    export.write_source_table("events_20260316", generate_events(day, day))
    export.add_query("totals", "select date, count(*) as event_count from {{ events }} group by date", warehouse=True)
    export.pipeline.path.write_text(json.dumps({**export.options, "schema": export.schema}, default=str))
    [job] = export.plan_jobs()
    with export.open_source() as source:
        source.run_job(job)
    written_tables = source.context.db.written_tables
    result = lineage.build_load_lineage(SOURCES["ga4_export"], export.pipeline, {"day": str(day)}, written_tables)
    assert list_names(result.inputs) == [f"file {export.directory}/source/events_*"]
    field_names = {
        re.split("[./]", dataset.name)[-1]: [field.name for field in dataset.facets["schema"].fields]
        for dataset in result.outputs
    }
    assert list(field_names) == ["query_totals", "events", "sessions", "totals"]
    assert "event_count" in field_names["query_totals"]
    assert "user_pseudo_id" in field_names["events"]
