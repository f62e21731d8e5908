import json
import re
import sys

import pytest

from tests.support import generate_events, make_march_date


def test_table_steps_the_export_and_analyses_are_checked(webfunnel, funnel, configure, duckdb_export):
    funnel.execute_sql("create table orders as select current_date - 1 as day, 'ada' as buyer")
    funnel.add_table_step("Paid", "orders", "day", "buyer")
    duckdb_export.write_source_table("events_20260301", generate_events(make_march_date(1), make_march_date(1)))
    analyses = [{"name": "Good", "kind": "segment"}, {"name": "Bad", "kind": "flows"}]
    configure(funnels=funnel.options["funnels"], export=duckdb_export.export_options, analyses=analyses)
    output = webfunnel("check", fails=True)
    assert "ok   Step Paid" in output
    assert "events_20260301 has 13 rows" in output
    assert [line[:18] for line in output.splitlines() if "Analysis" in line] == [
        "ok   Analysis Good",
        "FAIL Analysis Bad:",
    ]


def test_a_computed_key_needs_the_parser_and_a_field_does_not(webfunnel, configure, duckdb_export, monkeypatch):
    keys = {"Field": "country", "Key": "lower(country)"}
    configure(
        export=duckdb_export.export_options,
        analyses=[{"name": name, "kind": "top", "by": key} for name, key in keys.items()],
    )
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    monkeypatch.delitem(sys.modules, "webfunnel.analyses.keys", raising=False)
    output = webfunnel("check", fails=True)
    assert "ok   Analysis Field" in output
    assert "FAIL Analysis Key: This needs webfunnel's extra `analyses`: sqlglot is not installed." in output


def test_a_valid_configuration_passes_without_sending_or_loading(webfunnel, funnel, inbox):
    step = funnel.add_step()
    funnel.add_step("Nobody", "eventName==purchse")
    output = webfunnel("check")
    assert [line.partition(":")[0] for line in output.splitlines()] == [
        "ok   Settings",
        "ok   Email",
        "ok   Warehouse",
        "ok   Steps",
        "ok   GA4 property 123",
        "ok   Step Bought",
        "warn Step Nobody",
    ]
    assert "21 totalUsers in the last 7 days" in output
    assert 'Similar values of eventName in GA: "purchase"' in output
    assert (inbox.list_messages(), funnel.read_daily_visitors(step)) == ([], {})


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"property_id": "G-AB12CD"}, "FAIL Settings: .*a G-... measurement id"),
        ({"property_id": 999}, "FAIL GA4 property 999: .*as a Viewer"),
        ({"notify": {}}, "FAIL Email: A failed run has no email recipients"),
        ({"notify": {"to": ["unknown@example.org"]}}, "FAIL Email: The mail server rejected unknown@example.org"),
        ({"connections": {"smtp": "other"}}, "FAIL Email: Airflow has no connection called other"),
        ({"connections": {"warehouse": "other"}}, "FAIL Warehouse: Airflow has no connection called other"),
    ],
)
def test_each_settings_error_has_a_hint(webfunnel, configure, settings, expected_message):
    configure(**settings)
    assert re.search(expected_message, webfunnel("check", fails=True))


def test_a_disabled_api_prints_the_command_that_enables_it(webfunnel, funnel):
    funnel.ga.inject_failure("api_disabled", times=None)
    assert "gcloud services enable analyticsdata.googleapis.com" in webfunnel("check", fails=True)


def test_an_invalid_step_does_not_stop_the_check_of_others(webfunnel, funnel):
    funnel.add_step("Typo", "pagePth==/")
    funnel.add_step("Unregistered", "ga:eventLabel==x")
    funnel.add_step("Fine")
    lines = webfunnel("check", fails=True).splitlines()[-3:]
    assert [line.partition(":")[0] for line in lines] == ["FAIL Step Typo", "FAIL Step Unregistered", "ok   Step Fine"]


@pytest.mark.parametrize(
    ("extra", "expected_message"),
    [
        ({"disable_ssl": False}, "Port 587 needs Disable SSL"),
        ({"disable_tls": "false"}, "which Airflow reads as true"),
        ({"from_email": None}, "no address to send from"),
    ],
)
def test_each_smtp_connection_error_has_a_hint(webfunnel, inbox, monkeypatch, extra, expected_message):
    connection = json.loads(inbox.airflow_connection)
    connection["extra"] |= extra
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    assert expected_message in webfunnel("check", fails=True)


def test_a_wrong_warehouse_password_is_not_shown(webfunnel, warehouse_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "postgresql://postgres:hunter2@" + warehouse_url.partition("@")[2])
    output = webfunnel("check", fails=True)
    assert "password authentication failed" in output
    assert "hunter2" not in output


def test_migrate_prints_the_applied_migrations(webfunnel, configure, database):
    configure(schema=database.schema)
    assert webfunnel("migrate").startswith("Applied 0001_funnel")
    assert "is up to date" in webfunnel("migrate")


def test_show_prints_the_stored_funnel(webfunnel, funnel):
    assert "No data yet" in webfunnel("show")
    funnel.add_step("Visited", "")
    funnel.add_step()
    funnel.run_jobs()
    assert re.search(r"Bought +█{5} +3 +23\.1% +\+0\.0%", webfunnel("show"))
