"""Several settings files in one Airflow, and settings files with errors."""

import pytest

from webfunnel.orchestration.dag_factory import CHECK_DAG_ID, create_dags
from webfunnel.orchestration.registry import SOURCES
from webfunnel.problems import Problem
from webfunnel.settings import find_pipeline, list_pipelines, load_settings, read_settings_file

ALL_SOURCES = """
property_id: 1
notify: {to: [team@example.com]}
reports: [a]
analyses: [a]
export: {source: ./source, store: ./store}
ads: {customer_ids: [123-456-7890]}
"""


@pytest.fixture
def write_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "webfunnel.yaml"))

    def write_file(text, name=""):
        (tmp_path / ".".join(filter(None, ["webfunnel", name, "yaml"]))).write_text(text)

    return write_file


def create_all_dags():
    return {dag.dag_id: dag for dag_id in (*SOURCES, CHECK_DAG_ID) for dag in create_dags(dag_id)}


def list_failing_sources():
    settings_file = read_settings_file(find_pipeline())
    failing_sources = []
    for dag_id, registration in SOURCES.items():
        try:
            settings_file.require_sections(registration.sections)
        except Problem:
            failing_sources.append(dag_id)
    return failing_sources


def test_each_file_has_its_own_dags_schedule_assets_and_schemas(write_settings):
    write_settings("property_id: 1")
    write_settings("property_id: 2\nschedule: {hour: 9}\nreports: [a]\nredshift: {bucket: mine}", "Shop-DE")
    dags = create_all_dags()
    assert sorted(dags) == [
        "ga4_reports__Shop-DE",
        "web_funnel",
        "web_funnel__Shop-DE",
        "webfunnel_check",
        "webfunnel_check__Shop-DE",
    ]
    default_dag, named_dag = dags["web_funnel"], dags["web_funnel__Shop-DE"]
    assert (default_dag.timetable.summary, named_dag.timetable.summary) == ("0 6 * * *", "0 9 * * *")
    assert [dag.get_task("announce_changes").outlets[0].name for dag in (default_dag, named_dag)] == [
        "webfunnel.funnel_step_visitors",
        "webfunnel.funnel_step_visitors__Shop-DE",
    ]
    settings = load_settings(named_dag.get_task("load_step").partial_kwargs["pipeline"])
    assert (settings.property_id, settings.warehouse_schema) == (2, "webfunnel_shop_de")
    assert settings.redshift.cluster_schema == "webfunnel_shop_de"


def test_analyses_are_triggered_by_the_export_of_their_own_pipeline(write_settings):
    write_settings(ALL_SOURCES, "blog")
    dags = create_all_dags()
    assert "web_funnel" not in dags
    asset, _ = dags["ga4_export__blog"].get_task("announce_changes").outlets
    assert asset.name == "webfunnel.events__blog"
    assert list(dags["funnel_analyses__blog"].timetable.asset_condition.objects) == [asset]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("schema: shared", "schema"),
        ("export: {source: ./source, store: ./store}", "export.store"),
        ("redshift: {bucket: mine, schema: shared}", "redshift.schema"),
    ],
)
def test_a_copied_file_cannot_write_to_the_destination_of_the_original(write_settings, text, key):
    write_settings(f"property_id: 1\n{text}")
    write_settings(f"property_id: 2\n{text}", "copy")
    assert load_settings(find_pipeline()).property_id == 1
    with pytest.raises(Problem, match=f"copy.yaml: {key} names the same destination as webfunnel.yaml"):
        load_settings(find_pipeline("copy"))


def test_only_valid_names_beside_the_default_file_are_pipelines(write_settings, tmp_path, monkeypatch):
    for name in ("", "shop", "production", "shop.backup", "my site"):
        write_settings("property_id: 1", name)
    assert [pipeline.name for pipeline in list_pipelines()] == ["", "production", "shop"]
    with pytest.raises(Problem, match="Did you mean shop"):
        find_pipeline("shpo")
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "webfunnel.production.yaml"))
    assert [pipeline.name for pipeline in list_pipelines()] == [""]


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_dag_ids"),
    [
        ("ads: {", "ads: {lookback: 60, ", ["google_ads"]),
        ("reports: [a]", "reports: {a: b}", ["ga4_reports"]),
        ("store: ./store", "stor: ./store", ["ga4_export", "funnel_analyses"]),
        ("notify: {", "redshift: {bucket: s3://mine}\nnotify: {", []),
        ("notify: {", "notify: {sender: nobody, ", list(SOURCES)),
        ("[team@example.com]", "[bob.example.com, team@example.com, [a]]", list(SOURCES)),
        ("[team@example.com]", "'team@example.com; bob.example.com'", list(SOURCES)),
        ("property_id: 1", "property_id: G-AB12CD\nschedule: {hour: 24}", list(SOURCES)),
    ],
)
def test_an_invalid_section_fails_only_its_dags_and_keeps_the_recipients(
    write_settings, valid_text, invalid_text, expected_dag_ids
):
    write_settings(ALL_SOURCES.replace(valid_text, invalid_text))
    assert sorted(create_all_dags()) == sorted([*SOURCES, CHECK_DAG_ID])
    assert list_failing_sources() == expected_dag_ids
    assert read_settings_file(find_pipeline()).partial_settings.notify.to == ("team@example.com",)


def test_an_unreadable_file_keeps_every_dag_and_affects_no_other_pipeline(write_settings):
    write_settings("property_id: [")
    write_settings("property_id: 2", "shop")
    assert sorted(create_all_dags()) == sorted([*SOURCES, CHECK_DAG_ID, "web_funnel__shop", "webfunnel_check__shop"])
    assert list_failing_sources() == list(SOURCES)
    assert load_settings(find_pipeline("shop")).property_id == 2


@pytest.mark.parametrize(
    ("dag_id", "redshift", "expected_upstream_task"),
    [
        ("web_funnel", "{bucket: mine}", "publish_to_redshift"),
        ("web_funnel", "{bucket: s3://invalid}", "publish_to_redshift"),
        ("web_funnel", "", "load_step"),
        ("ga4_export", "{bucket: mine}", "load_date"),
    ],
)
def test_only_a_daily_dag_publishes_and_the_email_is_last(write_settings, dag_id, redshift, expected_upstream_task):
    write_settings(f"{ALL_SOURCES}redshift: {redshift}")
    [dag] = create_dags(dag_id)
    assert dag.get_task("announce_changes").upstream_task_ids == {expected_upstream_task}
    assert [task.task_id for task in dag.leaves] == ["send_email"]


def test_a_dag_file_can_override_options(write_settings):
    write_settings("property_id: 1\ntasks: {retries: 5}")
    [dag] = create_dags("web_funnel", tags=["growth"], default_args={"owner": "analytics", "pool": "google"})
    task = dag.get_task("load_step")
    assert (set(dag.tags), task.owner, task.pool, task.retries) == ({"growth"}, "analytics", "google", 5)


def test_a_dag_file_adds_to_the_failure_callback_and_the_parameters(write_settings):
    write_settings("property_id: 1")
    [dag] = create_dags("web_funnel", on_failure_callback=print, params={"ticket": "none"})
    assert dag.on_failure_callback[0].func.__name__ == "send_email_after_timeout"
    assert dag.on_failure_callback[1:] == [print]
    assert list(dag.params) == ["start_date", "end_date", "steps", "replace_imported", "ticket"]
