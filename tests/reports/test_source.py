"""Job planning, checks and previews."""

import pytest

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.problems import Problem
from webfunnel.reports.preview import preview_report
from webfunnel.reports.spec import DateRangeSpec, parse_report_spec

SESSIONS = {"dimensions": ["date"], "metrics": ["sessions"]}


def test_unreadable_property_gets_a_job_without_a_plan_that_fails_alone(reports):
    reports.define(**SESSIONS, property_id=[999, PROPERTY_ID])
    run = reports.create_run_request()
    unreadable_job, readable_job = reports.plan_jobs(run)
    assert unreadable_job.load_plan is None
    with pytest.raises(Problem, match="999"):
        reports.run_job(run, unreadable_job)
    assert reports.run_job(run, readable_job).rows_changed == 45


def test_job_of_an_invalid_report_loads_it_once_the_settings_are_fixed(reports):
    reports.define(**SESSIONS, limt=1)
    run = reports.create_run_request()
    [job] = reports.plan_jobs(run)
    reports.define(**SESSIONS)
    assert reports.run_job(run, job).rows_changed == 45


@pytest.mark.parametrize("change", [{"name": "renamed"}, {"property_id": 456}])
def test_job_that_was_removed_from_the_settings_writes_nothing(reports, change):
    reports.define(**SESSIONS)
    run = reports.create_run_request()
    [job] = reports.plan_jobs(run)
    reports.define(**SESSIONS | change)
    assert reports.run_job(run, job).warnings == [DEFINITION_CHANGED_WARNING]
    assert reports.read_column_types() == {}


def test_checks_report_each_error_without_loading(reports):
    reports.options["reports"] = [
        {"name": "test", **SESSIONS},
        {"name": "renamed", "metrics": ["conversions"]},
        {"name": "typo", "metrics": ["sesions"]},
        {"name": "reversed", "metrics": ["sessions"], "date_ranges": [{"start_date": "today"}]},
        {"name": "invalid", "metrics": ["sessions"], "limt": 1},
        {"name": "unreadable", "metrics": ["sessions"], "property_id": 999},
    ]
    with reports.open_source() as source:
        statuses = {result.subject: result.status for result in source.run_checks()}
    assert statuses == {
        f"GA4 property {PROPERTY_ID}": "ok",
        "Report test": "ok",
        "Report renamed": "warn",
        "Report typo": "FAIL",
        "Report reversed": "FAIL",
        "Report invalid": "FAIL",
        "GA4 property 999": "FAIL",
    }
    assert reports.read_column_types() == {}


def test_preview_has_the_rows_of_every_property_and_stores_nothing(funnel, reports):
    funnel.ga.add_property(456, make_events(generate_events(buyers=7)))
    spec = parse_report_spec({"name": "test", "property_id": [PROPERTY_ID, 456], **SESSIONS}, "test entry")
    with (
        reports.open_context() as context,
        preview_report(context, spec, DateRangeSpec(start_date="yesterday")) as preview,
    ):
        assert list(preview.spool.iter_rows()) == [["123", "2026-03-17", "13"], ["456", "2026-03-17", "17"]]
    assert preview.row_count == 2
    assert preview.date_ranges == [DateRange(make_march_date(17), make_march_date(17))]
    assert preview.quality_flags == ["provisional"]
    assert reports.read_column_types() == {}
