"""dlt's BigQuery destination on the emulator."""

import json
from decimal import Decimal

import pytest

from sandbox.bigquery.server import PROJECT
from tests.publish.support import INSERT_FUNNEL
from tests.support import make_march_date


class BigQueryDestination:
    def __init__(self, server, dataset):
        self.client, self.dataset = server.create_client(), dataset
        self.entry = {"destination": "bigquery", "connection": "bigquery", "dataset": dataset}
        self.name = f"bigquery:bigquery/{dataset}"

    def execute_sql(self, statement):
        rows = self.client.query(statement.replace(" from ", f" from {self.dataset}.")).result()
        return [tuple(row.values()) for row in rows]


@pytest.mark.slow
def test_history_views_and_changed_dates_are_published(publisher, bigquery_server, monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", bigquery_server.host)
    monkeypatch.setenv("AIRFLOW_CONN_BIGQUERY", json.dumps({"conn_type": "generic", "extra": {"project": PROJECT}}))
    destination = BigQueryDestination(bigquery_server, publisher.warehouse.schema)
    publisher.configure(destination)
    publisher.warehouse.execute_sql(INSERT_FUNNEL)
    for day in (1, 2, 3):
        publisher.insert_cost(make_march_date(day), "99999999999999.999999")
    publisher.publish()
    costs = "select date, campaign_name, cost, conversions, loaded_at from ads_campaign_daily"
    assert publisher.assert_same_rows([destination], costs)[0][2] == Decimal("99999999999999.999999")
    for view in ("funnel_daily", "funnel_weekly", "funnel_monthly"):
        assert publisher.assert_same_rows([destination], f"select * from {view}", digit_count=6)
    assert publisher.assert_same_rows([destination], "select date, name, cost, visitors from funnel_campaign_daily")

    publisher.warehouse.execute_sql(
        "delete from funnel_step_visitors where date = '2026-03-02';"
        "update ads_campaign_daily set cost = 1 where date = '2026-03-03'"
    )
    assert publisher.publish() == {"ads_campaign_daily": 1, "funnel_step_visitors": 0}
    assert len(publisher.assert_same_rows([destination], costs)) == 3
    assert len(publisher.assert_same_rows([destination], "select date, visitors from funnel_daily")) == 4
    publisher.warehouse.execute_sql("alter table ads_campaign_daily add column budget numeric(9, 2) default 1.5")
    publisher.publish()
    publisher.assert_same_rows([destination], "select date, budget from ads_campaign_daily")
