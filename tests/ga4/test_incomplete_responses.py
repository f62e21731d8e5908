"""Responses that succeed without a usable value never become a 0."""

import pytest

from tests.support import PROPERTY_ID, is_step_call, make_march_date
from webfunnel.ga4.planning import GA4Property
from webfunnel.problems import RetryableError
from webfunnel.reports.source import ReportSource


def test_empty_response_with_a_reason_stores_no_zero_and_shows_the_reason(funnel):
    stored_step = funnel.add_step("Stored")
    funnel.run_jobs()
    stored_visitors = funnel.read_daily_visitors(stored_step)
    new_step = funnel.add_step("New")
    funnel.clock.advance(hours=1)
    funnel.ga.inject_failure("empty_reason", times=None, when=is_step_call)
    results = funnel.run_jobs()
    assert funnel.read_daily_visitors(stored_step) == stored_visitors != {}
    assert funnel.read_daily_visitors(new_step) == funnel.read_period_visitors(new_step, "month") == {}
    for name in ("Stored", "New"):
        assert sum("The data is not available" in warning for warning in results[name].warnings) == 1


def test_empty_response_with_a_reason_keeps_the_rows_of_a_report(funnel):
    funnel.source_type = ReportSource
    funnel.options["reports"] = [{"name": "daily", "dimensions": ["date"], "metrics": ["totalUsers"]}]
    funnel.run_jobs()
    funnel.clock.advance(hours=1)
    funnel.ga.inject_failure("empty_reason", times=None, when=lambda call: call.method == "RunReport")
    assert any("The data is not available" in warning for warning in funnel.run_jobs()["daily"].warnings)
    assert funnel.execute_sql("select count(*) from report_daily") == [(45,)]


def test_access_check_shows_the_reason_for_an_empty_response(funnel):
    funnel.ga.inject_failure("empty_reason")
    with funnel.open_source() as source:
        result = GA4Property(source.context, source.client, PROPERTY_ID).check_access()
    assert "The data is not available" in str(result)


def test_truncation_without_dates_in_the_property_wide_query_fails_no_step(funnel):
    step = funnel.add_step()
    funnel.ga.inject_failure("undated_truncation", times=None, when=lambda call: not is_step_call(call))
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(17)] == 3


@pytest.mark.parametrize(
    ("failure", "text"), [("nan_metric", "NaN"), ("infinite_metric", "Infinity"), ("unset_metric", "")]
)
def test_count_that_is_not_a_number_fails_the_step(funnel, failure, text):
    step = funnel.add_step()
    funnel.ga.inject_failure(failure, when=is_step_call)
    with pytest.raises(RetryableError, match=f"returned '{text}' for totalUsers, which is not a finite number"):
        funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {}


@pytest.mark.parametrize("failure", ["nan_metric", "infinite_metric", "unset_metric"])
@pytest.mark.parametrize("metric", ["totalUsers", {"name": "totalUsers", "type": "integer"}])
def test_metric_that_is_not_a_number_is_null_in_a_report(funnel, failure, metric):
    funnel.source_type = ReportSource
    funnel.options["reports"] = [{"name": "daily", "dimensions": ["date"], "metrics": [metric, "eventCount"]}]
    funnel.ga.inject_failure(failure, when=lambda call: call.method == "RunReport")
    funnel.run_jobs()
    statement = "select count(total_users), sum(total_users), count(event_count) from report_daily"
    assert funnel.execute_sql(statement) == [(44, 44 * 13, 45)]
