"""The current code stores the same keys, fingerprints and table layouts as the released commit 17f370c.

A changed value makes every deployment reload its history, or archive the rows that its source no longer has.
Each case in `fingerprints/` has an input, and under `expected` what that commit stored for it. Fix the code, not the
value, unless CHANGELOG.md gives the reason for the reload.
"""

import json
import os
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from sandbox.ads import Account, FakeAdsServer, make_fact
from sandbox.events import Event, make_events
from sandbox.ga4 import FakeGA4Server
from webfunnel.analyses.source import AnalysisSource
from webfunnel.cli.app import app
from webfunnel.export.plan import COPY_TIMEOUT
from webfunnel.loads.source import Job

PROPERTY_ID = 123
CUSTOM_DIMENSIONS = ["event_category", "event_label", "author"]
LOAD_TIME = datetime(2026, 3, 18, 6, tzinfo=UTC)
# A shard's version includes its size and modification time, so both are fixed.
SHARD_MODIFIED_AT = datetime(2026, 3, 11, tzinfo=UTC)
SHARD_ROW = '{"event_date":"20260310","event_timestamp":"1773144000000000","event_name":"%s","user_pseudo_id":"a"}\n'


def parametrize_cases(file_stem):
    cases = yaml.safe_load((Path(__file__).parent / "fingerprints" / f"{file_stem}.yaml").read_text(encoding="utf-8"))
    return pytest.mark.parametrize("case", cases.values(), ids=cases.keys())


def read_load_state(database):
    """Return each distinct kind, item and definition of load_ledger."""
    return [
        list(row)
        for row in database.execute_sql(
            "select distinct kind, item, definition from load_ledger where kind <> 'funnel_revenue' order by 1, 2"
        )
    ]


def read_managed_table(database, layouts_table):
    [(table_name, layout)] = database.execute_sql(f"select table_name, layout from {layouts_table}")
    return {"load_ledger": read_load_state(database), "table_name": table_name, "layout": layout}


@pytest.fixture
def load_step(funnel):
    """A function that loads a case's step, and returns what is stored for it."""

    def load_case(case):
        events = make_events([Event(date(2026, 3, 16), "a", "purchase")])
        for property_id in (PROPERTY_ID, 456):
            funnel.ga.add_property(property_id, events, custom_dimensions=CUSTOM_DIMENSIONS)
        funnel.options |= {"history_start": date(2026, 3, 16)} | case.get("settings", {})
        # The table's name is a fingerprint input, so it cannot be in the test's randomly named schema.
        funnel.execute_sql(
            "create or replace view public.fingerprint_payments as select 'a' as customer_id, "
            "date '2026-03-16' as paid_on, timestamp '2026-03-16 12:00' as paid_local, "
            "timestamptz '2026-03-16 12:00Z' as paid_at"
        )
        funnel.add_step(**{"ga_filter": None} | case["step"])
        funnel.run_jobs()
        tables = ("funnel_step_visitors", "funnel_step_period_visitors", "funnel_step_campaign_days")
        rows = {table: funnel.execute_sql(f"select distinct metric, definition from {table}") for table in tables}
        return {"load_ledger": read_load_state(funnel)} | {
            table: [list(row) for row in rows[table]] for table in tables if rows[table]
        }

    return load_case


@pytest.fixture(scope="module")
def fake_servers():
    """Serve GA4 and Google Ads on the real clock, which the command uses, and yield the variables that select them."""
    recent_dates = [datetime.now(UTC).date() - timedelta(days=age) for age in range(4)]
    with FakeGA4Server() as ga4_server, FakeAdsServer() as ads_server:
        events = make_events(Event(recent_date, "a") for recent_date in recent_dates)
        for property_id in (PROPERTY_ID, 456):
            ga4_server.add_property(property_id, events, custom_dimensions=CUSTOM_DIMENSIONS)
        ads_server.add_account(
            Account("1234567890", [make_fact(recent_date, 1, 5, 10) for recent_date in recent_dates])
        )
        yield {"GA4_EMULATOR_HOST": ga4_server.host, "GOOGLE_ADS_EMULATOR_HOST": ads_server.host}


@pytest.fixture
def run_command(database, warehouse_url, fake_servers, tmp_path):
    def invoke_command(arguments, **settings):
        history_start = str(datetime.now(UTC).date() - timedelta(days=3))
        defaults = {"property_id": PROPERTY_ID, "schema": database.schema, "history_start": history_start}
        settings_path = tmp_path / "webfunnel.yaml"
        settings_path.write_text(json.dumps(defaults | settings))
        environment = fake_servers | {"WEBFUNNEL_CONFIG": str(settings_path), "AIRFLOW_CONN_WAREHOUSE": warehouse_url}
        result = CliRunner().invoke(app, arguments, env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return invoke_command


@pytest.fixture
def load_report(database, run_command):
    """A function that loads a case's report, and returns what is stored for it."""

    def load_case(case):
        run_command(["report", case["report"]["name"], "--load"], reports=[case["report"]])
        return read_managed_table(database, "ga4_report_layouts")

    return load_case


@pytest.fixture
def load_ads_query(database, run_command):
    """A function that loads a case's Google Ads query, and returns what is stored for it."""

    def load_case(case):
        ads_settings = {"customer_ids": ["123-456-7890"], "queries": [case["query"]]}
        run_command(["ads", "query", case["query"]["name"], "--load"], ads=ads_settings)
        if case["query"]["name"] == "campaign_daily":  # a migration creates its table
            return {"load_ledger": read_load_state(database)}
        return read_managed_table(database, "ads_layouts")

    return load_case


@pytest.fixture
def load_export(duckdb_export, tmp_path):
    """A function that loads a case's shard files and user queries, and returns the stored versions."""

    def load_case(case):
        duckdb_export.clock = lambda: LOAD_TIME
        for file_name in case["files"]:
            path = tmp_path / "source" / file_name
            path.write_bytes((SHARD_ROW % "page_view" + SHARD_ROW % "purchase").encode())
            os.utime(path, (SHARD_MODIFIED_AT.timestamp(), SHARD_MODIFIED_AT.timestamp()))
        (tmp_path / "query.sql").write_text("select date, count(*) as events from {{ events }} group by date")
        duckdb_export.export_options["queries"] = case.get("queries", [])
        duckdb_export.run_jobs()
        duckdb_export.clock = lambda: LOAD_TIME + COPY_TIMEOUT  # the mode `append` waits for files that may be partial
        duckdb_export.run_jobs()
        follow_ups = duckdb_export.execute_sql("select name, version from export_follow_ups where name <> '(sessions)'")
        return {
            "export_days": dict(duckdb_export.execute_sql("select source_table, version from export_days")),
            "export_follow_ups": dict(follow_ups),
        }

    return load_case


@pytest.fixture
def load_analysis(duckdb_export, load_export, funnel, tmp_path):
    """A function that computes a case's saved analysis, and returns its stored version."""

    def load_case(case):
        load_export({"files": ["events_20260310.jsonl"]})
        duckdb_export.add_step("Bought", "eventName==purchase", funnel="Shop")
        (tmp_path / "people.csv").write_text("plan\nfree\n")
        duckdb_export.options["analyses"] = [case["analysis"]]
        with duckdb_export.open_context() as context, closing(AnalysisSource(context)) as analysis_source:
            analysis_source.run_job(Job(name=case["analysis"]["name"]))
        [(kind, source, version)] = duckdb_export.execute_sql("select kind, source, version from analyses")
        return {"kind": kind, "source": source, "version": version}

    return load_case


@parametrize_cases("steps")
def test_step_fingerprints_are_unchanged(load_step, case):
    assert load_step(case) == case["expected"]


@parametrize_cases("reports")
def test_report_fingerprints_are_unchanged(load_report, case):
    assert load_report(case) == case["expected"]


@parametrize_cases("ads_queries")
def test_ads_query_fingerprints_are_unchanged(load_ads_query, case):
    assert load_ads_query(case) == case["expected"]


@parametrize_cases("export")
def test_export_versions_are_unchanged(load_export, case):
    assert load_export(case) == case["expected"]


@parametrize_cases("analyses")
def test_analysis_versions_are_unchanged(load_analysis, case):
    assert load_analysis(case) == case["expected"]
