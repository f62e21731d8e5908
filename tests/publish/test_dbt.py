import json
import os
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest
import yaml
from click.testing import CliRunner

from sandbox.stack.environments import create_environment
from sandbox.stack.programs import get_executable_path
from tests.support import PROPERTY_ID, make_march_date
from webfunnel.cli.app import app
from webfunnel.publish.dbt import build_freshness
from webfunnel.reports.source import ReportSource

TEMPLATE_COLUMN = "Users {{ 1 / 0 }}"


@pytest.fixture
def write_sources(funnel, warehouse_url, tmp_path, monkeypatch):
    """A function that runs the command on a warehouse with one step and one report, and returns its result."""
    report = {"name": "events", "dimensions": ["date", "eventName"]}
    report["metrics"] = ["eventCount", {"name": "totalUsers", "column": TEMPLATE_COLUMN}]
    funnel.options |= {"history_start": make_march_date(10), "reports": [report]}
    funnel.add_step()
    funnel.run_jobs()
    with funnel.open_context() as context, closing(ReportSource(context)) as source:
        source.run_job(source.plan_jobs().jobs[0])
    (tmp_path / "settings.yaml").write_text(json.dumps({"property_id": PROPERTY_ID, "schema": funnel.schema}))
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "settings.yaml"))
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, ["dbt", "sources", *arguments], catch_exceptions=False)


def test_sources_have_descriptions_and_freshness_and_replace_only_their_own_file(write_sources, funnel, tmp_path):
    assert write_sources().output == write_sources("-o", ".").output == "Wrote sources.yml.\n"
    [source] = yaml.safe_load((tmp_path / "sources.yml").read_text())["sources"]
    tables = {table["name"]: table for table in source["tables"]}
    assert (source["name"], source["schema"]) == ("webfunnel", funnel.schema)
    assert [name for name, table in tables.items() if not table["description"]] == []
    assert tables["report_events"]["description"] == "One row per property_id, date, event_name."
    columns = {column["name"]: column for column in tables["report_events"]["columns"]}
    assert columns["event_count"]["description"] == "The source's field eventCount."
    names_with_freshness = {name for name, table in tables.items() if "config" in table}
    assert names_with_freshness >= {"funnel_step_visitors", "report_events"}
    assert names_with_freshness.isdisjoint(["funnel_steps", "ads_campaign_daily", "funnel_daily"])

    assert "schema: analytics\n" in write_sources("-o", "-", "--schema", "analytics").output
    (tmp_path / "sources.yml").write_text("version: 2\n")
    assert "this command did not write it" in write_sources().output
    assert (tmp_path / "sources.yml").read_text() == "version: 2\n"


@pytest.mark.parametrize(
    ("cron_expression", "expected_hours"),
    [("0 6 * * *", [30, 54]), ("0 * * * *", [30, 54]), ("0 6 * * 1-5", [78, 150])],
)
def test_freshness_allows_for_the_longest_interval_of_the_schedule(cron_expression, expected_hours):
    freshness = build_freshness(cron_expression, datetime(2026, 3, 18, tzinfo=UTC))
    assert [freshness[name]["count"] for name in ("warn_after", "error_after")] == expected_hours


@pytest.mark.slow
def test_dbt_postgres_builds_a_model_and_checks_freshness(write_sources, funnel, warehouse_url, tmp_path):
    # dbt-core 1.12 downloads a binary from outside the package index when it is installed. 1.11 needs Python 3.13.
    python = get_executable_path("python", ("python 3.13.*",))
    dbt = create_environment("dbt", "dbt-postgres==1.11.*", "dbt-core==1.11.*", base=python).with_name("dbt")
    server = psycopg.conninfo.conninfo_to_dict(warehouse_url)
    target = {"password": "", **server, "type": "postgres", "port": int(server["port"]), "schema": funnel.schema}
    (tmp_path / "profiles.yml").write_text(json.dumps({"shop": {"target": "dev", "outputs": {"dev": target}}}))
    project = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
    (tmp_path / "dbt_project.yml").write_text(json.dumps(project))
    assert write_sources("-o", "models/sources.yml").exit_code == 0
    (tmp_path / "models/buyers.sql").write_text("select sum(visitors) from {{ source('webfunnel', 'funnel_daily') }}")

    def run_dbt(*arguments):
        environment = os.environ | {"DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(tmp_path)}
        return subprocess.run([dbt, *arguments], env=environment, capture_output=True, text=True)

    build = run_dbt("--warn-error", "run")
    assert build.returncode == 0, build.stdout + build.stderr
    assert funnel.execute_sql("table buyers") == [(3 * 8,)]
    manifest = json.loads((tmp_path / "target/manifest.json").read_text())
    assert TEMPLATE_COLUMN in manifest["sources"]["source.shop.webfunnel.report_events"]["columns"]

    funnel.execute_sql("update report_events set loaded_at = now() - interval '3 days'")
    assert run_dbt("source", "freshness").returncode == 1
    results = json.loads((tmp_path / "target/sources.json").read_text())["results"]
    statuses = {result["unique_id"].rpartition(".")[2]: result["status"] for result in results}
    assert (statuses.pop("report_events"), statuses["funnel_step_visitors"]) == ("error", "pass")
    assert set(statuses.values()) == {"pass"}
