from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException

from tests.support import PROPERTY_ID, make_march_date
from webfunnel.operators import GA4ReportOperator, GoogleAdsQueryOperator

REPORT = {"name": "users", "property_id": PROPERTY_ID, "dimensions": ["date"], "metrics": ["totalUsers"]}
QUERY = {"name": "spend", "customer_ids": "123-456-7890", "query": "SELECT Date, Cost FROM CampaignPerformance"}


@pytest.fixture
def run_task(funnel, tmp_path):
    """A function that renders and executes an operator. test_examples.py runs them in Airflow itself."""

    def run_operator(operator_type, params=None, **arguments):
        with DAG("mine", schedule=None, template_searchpath=str(tmp_path)) as dag:
            operator = operator_type(task_id="load", schema=funnel.schema, **arguments)
        now = funnel.clock()
        context = {
            "dag": dag,
            "dag_run": SimpleNamespace(logical_date=None, run_after=now, start_date=now, run_type="manual"),
            "params": params,
            "task_reschedule_count": 0,
            "ti": SimpleNamespace(map_index=-1, xcom_push=lambda key, value: None),
        }
        operator.render_template_fields(context)
        return operator.execute(context)

    return run_operator


def test_a_report_loads_its_history_and_then_its_lookback(run_task, funnel):
    first_result, second_result = (run_task(GA4ReportOperator, **REPORT, history_start="2026-02-01") for _ in range(2))
    assert first_result["rows_changed"] == 45
    assert second_result == {
        "table": f"{funnel.schema}.report_users",
        "rows_fetched": 14,
        "rows_changed": 0,
        "days": {"loaded": [{"first": "2026-03-04", "last": "2026-03-17"}]},
        "quality_flags": {"provisional": [{"first": "2026-03-16", "last": "2026-03-17"}]},
        "warnings": [],
    }


def test_the_arguments_of_a_report_are_templated(run_task, funnel):
    values = {
        "property_id": PROPERTY_ID,
        "metrics": "totalUsers, eventCount",
        "filter": "eventName==purchase",
        "first_date": "2026-03-02",
        "last_date": "2026-03-03",
        "limit": "",
    }
    run_task(GA4ReportOperator, values, **REPORT | {key: f"{{{{ params.{key} }}}}" for key in values})
    assert funnel.execute_sql("select date, total_users, event_count from report_users order by 1") == [
        (make_march_date(2), 3, 3),
        (make_march_date(3), 3, 3),
    ]


def test_a_failing_property_fails_the_task_after_the_others_have_loaded(run_task, funnel):
    with pytest.raises(AirflowFailException, match="999"):
        run_task(GA4ReportOperator, **REPORT | {"property_id": [999, PROPERTY_ID]}, first_date=make_march_date(17))
    assert funnel.execute_sql("select property_id from report_users") == [(PROPERTY_ID,)]


def test_an_exhausted_quota_reschedules_the_task(run_task, funnel):
    funnel.ga.inject_failure("hourly_quota", when=lambda call: call.method == "RunReport")
    with pytest.raises(AirflowRescheduleException):
        run_task(GA4ReportOperator, **REPORT)


def test_a_query_is_read_from_a_template_file_and_no_other_is_loaded(run_task, funnel, ads, tmp_path):
    (tmp_path / "spend.gaql").write_text("SELECT segments.date, metrics.{{ params.metric }} FROM campaign")
    arguments = QUERY | {"query": "spend.gaql", "first_date": "2026-03-16"}
    assert run_task(GoogleAdsQueryOperator, {"metric": "clicks"}, **arguments)["rows_changed"] == 4
    assert funnel.execute_sql("select sum(clicks) from ads_spend") == [(20,)]
    assert funnel.execute_sql("select count(*) from ads_campaign_daily") == [(0,)]


def test_a_name_alone_selects_a_preset(run_task, funnel, ads):
    run_task(GoogleAdsQueryOperator, name="campaign_daily", customer_ids=[1234567890], history_start="2026-03-01")
    assert funnel.execute_sql("select count(*) from ads_campaign_daily") == [(34,)]


@pytest.mark.parametrize(
    ("operator_type", "arguments", "message"),
    [
        (GA4ReportOperator, REPORT | {"name": "My users"}, "The task load: name cannot be 'My users'"),
        (GA4ReportOperator, REPORT | {"property_id": ""}, "The task load: property_id is missing"),
        (GA4ReportOperator, REPORT | {"first_date": "None"}, "first_date cannot be 'None'"),
        (GA4ReportOperator, REPORT | {"limit": 5, "first_date": "2026-03-01"}, "loads a snapshot"),
        (GA4ReportOperator, REPORT | {"metrics": ["sesions"]}, "Did you mean sessions"),
        (GoogleAdsQueryOperator, QUERY | {"resource": "campaign"}, "has both a query and `resource`"),
        (GoogleAdsQueryOperator, QUERY | {"customer_ids": ""}, "customer_ids is missing"),
    ],
)
def test_an_invalid_argument_fails_the_task_without_a_retry(run_task, operator_type, arguments, message):
    with pytest.raises(AirflowFailException, match=message):
        run_task(operator_type, **arguments)
