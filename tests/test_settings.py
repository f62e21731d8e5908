import json
import re
from datetime import date

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from tests.support import ROOT
from webfunnel.ads.spec import read_query_specs
from webfunnel.analyses.saved import read_analysis_specs
from webfunnel.cli.app import app
from webfunnel.problems import Problem
from webfunnel.reports.spec import read_report_specs
from webfunnel.settings import Pipeline, Settings, find_pipeline, load_settings
from webfunnel.settings.validation import Section, find_section_type

SCHEMA = json.loads((ROOT / "include/webfunnel.schema.json").read_text())


def uncomment_lines(text):
    return re.sub(r"(?m)^# (?!yaml-language-server)", "", text)


def list_schema_errors(text):
    """As an editor reads it: with numbers, booleans and nulls, but with dates as text."""
    values = json.loads(json.dumps(yaml.safe_load(text), default=str))
    return [error.message for error in Draft202012Validator(SCHEMA).iter_errors(values)]


def list_library_errors(path):
    try:
        settings = load_settings(Pipeline(path))
    except Problem as error:
        return [error]
    entries = [*read_report_specs(settings).items(), *read_analysis_specs(settings).items()]
    entries += read_query_specs(settings).items() if settings.ads else []
    return [entry for _, entry in entries if isinstance(entry, Problem)]


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "mine.yaml").write_text(text, encoding=encoding)
        return load_settings(Pipeline(tmp_path / "mine.yaml"))

    return write_and_load


def test_the_shipped_file_holds_the_defaults():
    settings = load_settings(Pipeline(ROOT / "include/webfunnel.yaml"))
    assert settings.model_dump() == Settings(property_id=123456789).model_dump()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_as_users_type_them(load_text, encoding):
    text = """
property_id: properties/42
history_start: 20250101
week_start: Sunday
ga4:
schedule: {hour: 08, time_zone: Europe/Oslo}
notify:
  to: a@example.com; b@example.com
  on_success: []
"""
    assert list_schema_errors(text) == []
    settings = load_text(text, encoding)
    assert (settings.property_id, settings.history_start, settings.first_weekday) == (42, date(2025, 1, 1), 6)
    assert (settings.schedule.hour, settings.schedule.time_zone.key) == (8, "Europe/Oslo")
    assert settings.notify.get_recipients(failed=True) == ("a@example.com", "b@example.com")
    assert settings.notify.get_recipients(failed=False) == ()


@pytest.mark.parametrize(
    ("text", "cause", "hint"),
    [
        ("", "property_id is missing", "Admin > Property details"),
        ("property_id: G-AB12CD", "property_id cannot be 'G-AB12CD'", "measurement id"),
        ("property_id: 1\nlookback_day: 3", "lookback_day is not a setting", "Did you mean lookback_days?"),
        ("property_id: 1\nnotify: {recipients: []}", "notify.recipients is not a setting", "to, on_success"),
        ("property_id: 1\nnotify: {to: [nobody]}", "notify.to cannot be 'nobody'", "plain addresses"),
        ('property_id: 1\nnotify: {to: ["a@b.c\\nBcc: d@e.f"]}', "notify.to cannot be", "plain addresses"),
        ("property_id: 1\nnotify: a@example.com", "notify must hold `key: value` lines", "to, on_success"),
        ("property_id: 1\nschedule: {hour: 24}", "schedule.hour cannot be '24'", "0 to 23"),
        ("property_id: 1\nschedule: {time_zone: Mars}", "schedule.time_zone cannot be 'Mars'", "IANA"),
        ("property_id: 1\nhistory_start: 2015-08-13", "history_start cannot be", "from 2015-08-14 on"),
        ("property_id: 1\nhistory_start: 2025-02-30", "history_start cannot be", "YYYY-MM-DD"),
        ("property_id: 1\nschema: a;b", "schema cannot be 'a;b'", "lower-case"),
        ("property_id: 1\nproperty_id: 2", "property_id is set twice", "Fix that line"),
        ("property_id: 1\n\tschema: x", "line 2", "Fix that line"),
        (
            "property_id: 1\nreports:\n- filter: pageTitle==Order #1\n",
            "'pageTitle==Order #1' as a comment",
            "double quotes",
        ),
        ("- 1", "It must hold", "property_id"),
    ],
)
def test_invalid_settings_name_the_file_the_key_and_the_fix(load_text, text, cause, hint):
    with pytest.raises(Problem) as error:
        load_text(text)
    assert "mine.yaml" in error.value.cause
    assert cause in error.value.cause
    assert hint in error.value.hint


@pytest.mark.parametrize(
    ("text", "expected_filter"),
    [('"pageTitle==Order #1"', "pageTitle==Order #1"), ("country==France # not Spain", "country==France")],
)
def test_a_quoted_hash_is_text_and_a_spaced_one_is_a_comment(load_text, text, expected_filter):
    assert load_text(f"property_id: 1 #main\nreports:\n- filter: {text}").reports == ({"filter": expected_filter},)


@pytest.mark.parametrize(
    "text",
    [
        "connections: {warehouse: 'postgresql://admin:s3cret@db/analytics'}",
        "connections: {warehouse: host=db password=s3cret}",
        "connections: {warehouse: {password: s3cret}}",
        "connections: {warehouse: postgresql://admin:s3cret@db: [}",
        "ads: {customer_ids: [1], connection: 'google-ads://?refresh_token=s3cret'}",
    ],
)
def test_a_pasted_dsn_is_rejected_without_showing_its_password(load_text, text):
    with pytest.raises(Problem, match=r"not a connection id|not valid YAML") as error:
        load_text(f"property_id: 1\n{text}")
    assert "s3cret" not in str(error.value)


def test_a_missing_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "gone.yaml"))
    with pytest.raises(Problem, match=r"gone\.yaml: The settings file cannot be read.*WEBFUNNEL_CONFIG"):
        load_settings(find_pipeline())


def list_keys(section):
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from (f"{name}.{key}" for key in list_keys(type(field.default)))
        else:
            yield field.alias or name


def test_every_setting_is_documented():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [key for key in list_keys(Settings) if f"`{key}`" not in manual] == []


def test_the_shipped_file_shows_every_key_with_a_valid_value(tmp_path):
    def list_unset_keys(section, values):
        for name, field in section.model_fields.items():
            key, inner = field.alias or name, find_section_type(field.annotation)
            if key not in values:
                yield key
            elif inner and isinstance(values[key], dict):
                yield from list_unset_keys(inner, values[key])

    text = uncomment_lines((ROOT / "include/webfunnel.yaml").read_text())
    (tmp_path / "all.yaml").write_text(text)
    assert (list_library_errors(tmp_path / "all.yaml"), list_schema_errors(text)) == ([], [])
    alternative_keys = ["cron", "on_success", "on_failure"]  # to `hour` and `to`
    assert list(list_unset_keys(Settings, yaml.safe_load(text))) == alternative_keys


def test_the_schema_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    current = json.loads(CliRunner().invoke(app, ["schema"], catch_exceptions=False).stdout)
    assert current == SCHEMA, "Run `make docs`."


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ('history_start: 2025-01-01\nlookback_days: "3"\nnotify:\nreports:\nexport: ~', True),
        ("tasks: {timeout_minutes: 0.5, retries: }\nfunnels: {by_campaign: [2024]}", True),
        ("ads: {customer_ids: 1234567890, login_customer_id: 1112223333}", True),
        ("ads: {customer_ids: [1234567890, 123-456-7891], queries: [keyword_daily]}", True),
        ("ads: {customer_ids: 1, queries: [{name: a, resource: campaign, fields: 'b, c', filters: clicks > 1}]}", True),
        ("reports: [{name: 404, metrics: sessions, property_id: 5, order_by: -sessions}]", True),
        ("reports: [{name: a, metrics: [{name: sessions, column: n}], date_ranges: {start_date: 2025-01-01}}]", True),
        ("reports: [{name: a, dimensions: 'date, country', filter: {not: country==France}}]", True),
        ("analyses: [{name: 2024, kind: funnel, steps: [a, {or: [b, c]}], strict: 'yes', from: 20250101}]", True),
        ("analyses: [{name: a, kind: segment, events: purchase}]", True),
        ("lookback_day: 3", False),
        ("lookback_days: soon", False),
        ("schedule: {hour: 24}", False),
        ("week_start: someday", False),
        ("history_start: last year", False),
        ("notify: {to: [nobody]}", False),
        ("export: {source: a.b}", False),
        ("reports: [trafic_by_source]", False),
        ("reports: [{name: a, metric: [sessions]}]", False),
        ("reports: [{name: Pages, metrics: [sessions]}]", False),
        ("analyses: [{name: a, kind: top}]", False),
        ("analyses: [{name: a, kind: segment, depth: 3}]", False),
        ("analyses: [{name: a, kind: cohort}]", False),
        ("ads: {customer_ids: [1], queries: [{name: a, sql: b}]}", False),
    ],
)
def test_the_schema_and_the_library_agree(tmp_path, text, is_valid):
    (tmp_path / "mine.yaml").write_text(text := f"property_id: 1\n{text}")
    assert (not list_library_errors(tmp_path / "mine.yaml"), not list_schema_errors(text)) == (is_valid, is_valid)


def test_environment_variables_are_substituted_as_text(load_text, monkeypatch):
    monkeypatch.setenv("PROPERTY", "42")
    monkeypatch.setenv("STAGE", "")
    monkeypatch.setenv("TITLE", "a: [b] #c ${PROPERTY}")
    settings = load_text(
        "property_id: ${PROPERTY}\nschema: web_${STAGE:-test}\nlookback_days: ${UNSET_DAYS:-}\n"
        "field_map:\n  a: ${TITLE}\n  b: $${TITLE}\n  c: x${2}$"
    )
    assert (settings.property_id, settings.warehouse_schema, settings.lookback_days) == (42, "web_test", 0)
    assert settings.field_map == {"a": "a: [b] #c ${PROPERTY}", "b": "${TITLE}", "c": "x${2}$"}


@pytest.mark.parametrize("environment", [{}, {"STAGE": ""}])
def test_a_missing_variable_is_an_error_and_never_selects_the_default(load_text, monkeypatch, environment):
    monkeypatch.setattr("os.environ", environment)
    with pytest.raises(Problem) as error:
        load_text("property_id: 1\nschema: ${STAGE}")
    assert error.value.cause.endswith("mine.yaml: In schema, the environment variable STAGE is not set, or is empty.")


def test_a_missing_variable_fails_only_its_own_section(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("property_id: 1\nexport:\n  source: ${UNSET_SOURCE}\n  store: ./store")
    assert load_settings(Pipeline(path), ["reports"]).property_id == 1
    with pytest.raises(Problem, match="UNSET_SOURCE"):
        load_settings(Pipeline(path), ["export"])


@pytest.mark.parametrize(
    ("section", "expected"),
    [("{}", "0 6 * * *"), ("{hour: 0}", "0 0 * * *"), ("{cron: 30 5 * * MON-FRI}", "30 5 * * MON-FRI")],
)
def test_the_schedule_is_an_hour_or_a_cron_expression(load_text, section, expected):
    assert load_text(f"property_id: 1\nschedule: {section}").schedule.cron_expression == expected


@pytest.mark.parametrize(
    "section", ["{cron: daily}", "{cron: 0 6 30 2 *}", "{cron: 0 0 6 * * *}", "{hour: 5, cron: 0 6 * * *}"]
)
def test_an_invalid_cron_expression_is_rejected(load_text, section):
    with pytest.raises(Problem, match=r"schedule\.cron cannot be"):
        load_text(f"property_id: 1\nschedule: {section}")
