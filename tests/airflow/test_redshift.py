import json

import pytest

from sandbox.redshift import FakeRedshiftServer, FakeS3Server
from sandbox.stack.process import wait_until
from tests.redshift.support import Publisher


def wait_for_task(site, should_exist):
    """Wait until the publish task is added or removed. Airflow limits how often it updates a serialized DAG."""

    def is_dag_updated():
        site.request_reparse()
        return site.airflow.api.get("/dags/web_funnel/tasks/publish_to_redshift").is_success == should_exist

    assert wait_until(is_dag_updated, 120)


@pytest.fixture
def publisher(site, warehouse_server):
    with FakeS3Server() as s3, FakeRedshiftServer(warehouse_server.create_database("redshift"), s3.client) as cluster:
        for name, service in (("aws_default", s3), ("redshift_default", cluster)):
            fields = json.loads(service.airflow_connection)
            fields |= {"connection_id": name, "extra": json.dumps(fields["extra"])}
            site.airflow.api.post("/connections", json=fields).raise_for_status()
        yield Publisher(site.db, cluster, s3)
    site.configure()
    wait_for_task(site, should_exist=False)


def test_a_failure_to_publish_is_in_the_one_email_and_the_next_run_sends_the_whole_funnel(site, publisher):
    site.db.execute_sql(
        "create table payments as select current_date - n as day, n as payer from generate_series(1, 9) as n"
    )
    payments = f"{site.db.schema}.payments"
    site.db.add_step("Visited", "")
    site.db.add_step("Paid", None, source_table=payments, date_column="day", user_column="payer")
    site.configure(redshift=publisher.options, funnels={"tables": [payments], "by_campaign": ["main"]})
    wait_for_task(site, should_exist=True)
    publisher.fake_redshift.inject_failure('insert into .*"funnel_step_visitors"', "Disk Full")

    assert site.run_funnel_dag() == "failed"
    assert site.get_step_states() == dict.fromkeys(["Visited", "Visited by campaign", "Paid"], "success")
    [mail] = site.inbox.list_messages()
    assert mail.subject == "web_funnel failed: publishing to Redshift"
    assert "funnel_step_visitors: Redshift refused: Disk Full" in mail.text
    assert "tableUsers" in mail.text
    assert "webfunnel.funnel_step_visitors" in [event["name"] for event in site.list_asset_events()]

    assert site.run_funnel_dag({"steps": ["Paid"]}) == "success"
    assert "Rows published to Redshift: funnel_step_visitors (49)" in site.inbox.list_messages()[-1].text
    assert len(publisher.assert_same_rows("date, name, visitors, conversion", "funnel_daily")) == 40 + 9
    assert (publisher.list_staged_keys(), publisher.fake_redshift.violations) == ([], [])
    assert "sandbox-secret" not in site.read_logs()
