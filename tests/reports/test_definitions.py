from datetime import date, timedelta

import pytest
from google.analytics.data_v1beta import Metadata
from hypothesis import given
from hypothesis import strategies as st

from webfunnel.ga4.fields import build_catalog, decode_fields
from webfunnel.ga4.periods import TIME_DIMENSION_FORMATS, format_period_label, get_period_range, parse_period_start
from webfunnel.problems import Problem
from webfunnel.reports.query import build_report_query
from webfunnel.reports.spec import parse_report_spec
from webfunnel.settings import Settings
from webfunnel.settings.named_entries import load_presets

PRESETS = load_presets("webfunnel.reports")
VALID_REPORT = {"name": "good", "dimensions": ["date"], "metrics": ["sessions"]}


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"dimensions": ["pagepath"]}, "no dimension called pagepath. Did you mean pagePath?"),
        ({"dimensions": ["sessions"], "metrics": ["totalUsers"]}, "sessions is a metric, not a dimension"),
        ({"dimensions": ["customEvent:plan"]}, "Admin > Custom definitions"),
        ({"dimensions": ["date"] * 10}, "GA allows 9"),
        ({"metrics": ["keyEvents", "conversions"]}, "the field keyEvents twice"),
        ({"metrics": [{"name": "sessions", "column": "date"}]}, "the column date twice"),
        ({"metrics": [{"name": "sessions", "type": "money"}]}, "metrics.type cannot be 'money'"),
        ({"metrics": [{"name": "sessions", "format": "#,###"}]}, "such as 0.00"),
        ({"metrics": [{"name": "sessions", "colum": "x"}]}, "Did you mean column?"),
        ({"dimensions": [{"name": "date", "format": "%Y"}]}, "use type text"),
        ({"order_by": ["session"]}, "Did you mean sessions?"),
        ({"filter": "pagePth==/"}, "pagePath"),
        ({"metric": ["sessions"]}, "Did you mean metrics?"),
        ({"date_ranges": [{"start_date": "2015-08-13"}]}, "from 2015-08-14 on"),
        ({"date_ranges": [{"start_date": "today", "end_date": "yesterday"}]}, "after its end"),
        ({"date_ranges": [{"start_date": "yesterday"}] * 5}, "List up to 4"),
        ({"date_ranges": [{"name": "a", "start_date": "yesterday"}] * 2}, "the date range a twice"),
        ({"limit": -1}, "or 0 for all"),
        ({"name": "My Report"}, "lower-case"),
        ({"name": "pagez", "dimensions": [], "metrics": []}, "is not a preset"),
    ],
)
def test_invalid_report_fails_only_its_own_job_without_a_request(funnel, reports, change, expected_message):
    funnel.options["reports"] = [VALID_REPORT, VALID_REPORT | {"name": "bad"} | change]
    run = funnel.create_run_request()
    valid_job, invalid_job = reports.plan_jobs(run)
    with pytest.raises(Problem) as error:
        reports.run_job(run, invalid_job)
    assert expected_message in str(error.value)
    assert reports.list_requests() == []
    assert reports.run_job(run, valid_job).rows_changed == 45


def test_duplicate_name_and_unknown_selection_are_rejected(funnel, reports):
    funnel.options["reports"] = [VALID_REPORT, VALID_REPORT]
    [job] = reports.plan_jobs(funnel.create_run_request())
    with pytest.raises(Problem, match="the report good is listed 2 times"):
        reports.run_job(funnel.create_run_request(), job)
    with pytest.raises(Problem, match="Did you mean good"):
        reports.plan_jobs(funnel.create_run_request(), ["god"])


def test_entry_keys_override_a_preset():
    name = next(iter(PRESETS))
    preset, overridden = (
        parse_report_spec(name, "test entry"),
        parse_report_spec({"name": name, "lookback_days": "30"}, "test entry"),
    )
    assert preset.metrics
    assert overridden == preset.model_copy(update={"lookback_days": 30})


def test_every_preset_is_valid_under_the_recorded_metadata(shared_data):
    metadata = Metadata.pb(Metadata.from_json((shared_data / "ga4-api/metadata-property-0.json").read_text()))
    catalog = build_catalog(decode_fields(metadata))
    assert (catalog.metric_types["purchaseRevenue"], catalog.aliases["conversions"]) == ("currency", "keyEvents")
    for name in PRESETS:
        query = build_report_query(parse_report_spec(name, name), Settings(property_id=1), catalog)
        assert query.period_column
        assert query.warnings == ()


def test_metadata_entries_need_only_a_name():
    metadata = Metadata.pb()(dimensions=[{"api_name": "date"}], metrics=[{"api_name": "customEvent:levelUpXP"}])
    spec = parse_report_spec(VALID_REPORT | {"metrics": ["customEvent:levelUpXP"]}, "test entry")
    [column] = build_report_query(spec, Settings(property_id=1), build_catalog(decode_fields(metadata))).metrics
    assert (column.name, column.type) == ("custom_event_level_up_xp", "float")


@given(st.sampled_from(list(TIME_DIMENSION_FORMATS)), st.dates(date(2015, 8, 14), date(2040, 1, 1)))
def test_label_names_exactly_the_days_of_its_period(dimension, day):
    period = get_period_range(dimension, day)
    assert parse_period_start(dimension, format_period_label(dimension, day)).date() == period.first
    assert {format_period_label(dimension, period_date) for period_date in period} == {
        format_period_label(dimension, day)
    }
    adjacent_labels = {
        format_period_label(dimension, period.first - timedelta(1)),
        format_period_label(dimension, period.last + timedelta(1)),
    }
    assert format_period_label(dimension, day) not in adjacent_labels


def test_preset_is_enabled_by_its_name(funnel, reports):
    funnel.options["reports"] = ["traffic_by_source"]
    reports.run_jobs()
    columns = "date, session_source, sessions, engagement_rate"
    assert reports.read_rows(columns, table="report_traffic_by_source")[-1] == (date(2026, 3, 17), "(direct)", 13, 1)
