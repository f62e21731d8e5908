"""`webfunnel --pipeline`, and the settings sections that each command needs."""

import json
import re
from copy import copy
from datetime import timedelta
from functools import partial

import pytest

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, make_march_date

BLOG_PROPERTY_ID = 456
DAILY_REPORT = {"name": "daily", "dimensions": ["date"], "metrics": ["totalUsers"]}


@pytest.fixture
def configure_blog(tmp_path):
    def write_settings(**settings):
        defaults = {"property_id": BLOG_PROPERTY_ID, "notify": {"to": ["blog@example.com"]}}
        (tmp_path / "settings.blog.yaml").write_text(json.dumps(defaults | settings))

    return write_settings


@pytest.fixture
def blog(webfunnel, funnel, configure_blog):
    """The pipeline `blog`, in its default schema. Its property has 5 users a day, and the default pipeline's has 13."""
    today = funnel.clock.now.date()
    events = make_events(generate_events(today - timedelta(days=20), today, visitors=4, buyers=1))
    funnel.ga.add_property(BLOG_PROPERTY_ID, events)
    configure_blog(reports=[DAILY_REPORT])
    harness = copy(funnel)
    harness.schema, harness.options = "webfunnel_blog", funnel.options | {"property_id": BLOG_PROPERTY_ID}
    yield harness
    harness.execute_sql("drop schema if exists webfunnel_blog cascade")


@pytest.fixture
def run_blog(webfunnel, blog):
    return partial(webfunnel, "--pipeline", "blog")


def test_steps_and_show_use_only_the_selected_pipeline(webfunnel, funnel, run_blog, blog):
    assert run_blog("migrate").startswith("Applied 0001_funnel")
    webfunnel("steps", "add", "Shopper", "")
    assert "Add one with: webfunnel --pipeline blog steps add" in run_blog("steps", "list")
    run_blog("steps", "add", "Reader", "")
    assert funnel.execute_sql("select funnel_step_id, name from funnel_steps") == [(1, "Shopper")]
    assert blog.execute_sql("select funnel_step_id, name from funnel_steps") == [(1, "Reader")]
    assert webfunnel("steps", "list").split()[-4:] == ["(all", "visitors)", "123", "yes"]
    assert run_blog("steps", "list").split()[-5:] == ["Reader", "(all", "visitors)", "456", "yes"]
    assert webfunnel("steps", "try", "main").startswith("Shopper: 31 ")
    assert run_blog("steps", "try", "main").startswith("Reader: 11 ")

    funnel.run_jobs()
    assert run_blog("show") == "No data yet: run the web_funnel__blog DAG.\n"
    blog.run_jobs()
    step_pattern = re.compile(r"(\w+) +█+ +(\d+)")
    assert set(step_pattern.findall(webfunnel("show"))) == {("Shopper", "13")}
    assert set(step_pattern.findall(run_blog("show"))) == {("Reader", "5")}


def test_reports_with_one_name_load_into_separate_schemas(webfunnel, funnel, configure, run_blog, blog):
    configure(reports=[DAILY_REPORT, DAILY_REPORT | {"name": "shop_only"}])
    assert "20 rows fetched, 20 changed" in run_blog("report", "daily", "--load")
    assert funnel.execute_sql("select to_regclass('report_daily')") == [(None,)]
    assert "20 rows fetched, 20 changed" in webfunnel("report", "daily", "--load")
    statement = "select distinct property_id, total_users from report_daily"
    assert funnel.execute_sql(statement) == [(PROPERTY_ID, 13)]
    assert blog.execute_sql(statement) == [(BLOG_PROPERTY_ID, 5)]
    assert "shop_only" not in run_blog("report", "--list")
    assert "No report is called shop_only" in run_blog("report", "shop_only", "--load", fails=True)


def test_check_covers_one_pipeline_and_names_the_command_for_the_others(webfunnel, funnel, run_blog):
    funnel.add_step("Invalid", "pagePth==/")
    run_blog("steps", "add", "Reader", "")
    default_output, blog_output = webfunnel("check", fails=True), run_blog("check")
    for text in (f"schema {funnel.schema}", "GA4 property 123", "Step Invalid", "`webfunnel --pipeline blog check`"):
        assert (text in default_output, text in blog_output) == (True, False), text
    for text in ("schema webfunnel_blog", "GA4 property 456", "Step Reader", "Report daily", "`webfunnel check`"):
        assert (text in default_output, text in blog_output) == (False, True), text


def test_check_warns_of_a_settings_file_with_an_invalid_name(webfunnel, tmp_path):
    for name in ("settings.my site.yaml", "settings.eu.shop.yaml", "settings.yaml.new", "other.name.yaml"):
        (tmp_path / name).write_text("property_id: 1")
    lines = [line for line in webfunnel("check").splitlines() if "Pipelines" in line]
    assert [line.partition(" is ignored. Rename it to settings.NAME.yaml")[0] for line in lines] == [
        "warn Pipelines: 'settings.eu.shop.yaml'",
        "warn Pipelines: 'settings.my site.yaml'",
    ]


def test_analyses_read_the_event_store_of_the_selected_pipeline(webfunnel, run_blog, configure_blog, duckdb_export):
    duckdb_export.write_source_table("events_20260301", generate_events(make_march_date(1), make_march_date(1)))
    duckdb_export.run_jobs()
    configure_blog(export=duckdb_export.export_options, ads={"customer_ids": []})
    assert "2026-03-01,13,13" in run_blog("segment", "--format", "csv")
    assert "The settings have no `export`" in webfunnel("segment", fails=True)


@pytest.mark.parametrize(
    "command", ["check", "migrate", "show", "steps list", "report --list", "ads fields", "segment"]
)
def test_an_unknown_pipeline_is_rejected_with_a_suggestion(webfunnel, configure_blog, command):
    configure_blog()
    output = webfunnel("--pipeline", "blgo", *command.split(), fails=True)
    assert output == "Error: There is no pipeline called 'blgo'.\nDid you mean blog?\n"


def test_a_pipeline_that_names_the_schema_of_another_is_rejected(webfunnel, funnel, configure_blog):
    configure_blog(schema=funnel.schema)
    output = webfunnel("--pipeline", "blog", "steps", "add", "Reader", "", fails=True)
    assert "Give each pipeline its own schema" in output
    assert funnel.execute_sql("select name from funnel_steps") == []


def test_init_rejects_a_pipeline(webfunnel, tmp_path):
    assert "create webfunnel.blog.yaml" in webfunnel("--pipeline", "blog", "init", "home", fails=True)
    assert not (tmp_path / "home").exists()


def test_an_invalid_section_stops_only_the_commands_that_use_it(webfunnel, configure):
    configure(ads={"customer_ids": []})
    for command in ("show", "migrate", "steps add Bought eventName==purchase", "report --metrics totalUsers", "fields"):
        webfunnel(*command.split())
    for command in ("ads query --list", "ads fields", "check"):
        assert "customer_ids" in webfunnel(*command.split(), fails=True)

    configure(ga4={"quota_reserve": 2})
    for command in ("show", "steps list", "steps export", "ads query --list"):
        webfunnel(*command.split())
    for command in ("steps try main", "report --metrics totalUsers", "fields"):
        assert "quota_reserve" in webfunnel(*command.split(), fails=True)
