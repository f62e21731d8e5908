"""A first publication creates every table, so each test covers one life cycle instead of one rule."""

from decimal import Decimal

import pytest

from tests.publish.support import INSERT_FUNNEL
from tests.support import make_march_date
from webfunnel.publish.dlt import export
from webfunnel.publish.relations import read_catalog
from webfunnel.warehouse.db import open_warehouse

COSTS = "select date, campaign_name, cost, conversions, loaded_at from ads_campaign_daily"
TEXTS = [None, "", " ", "\\N", "NULL", "\\.", 'a,"b"\r\nc\\', "'); drop table x; --", "%s {0} 日本語 😀"]


@pytest.fixture
def destinations(publisher, duckdb_destination, postgres_destination):
    publisher.configure(duckdb_destination, postgres_destination)
    return [duckdb_destination, postgres_destination]


def test_history_views_changed_dates_and_erasures_are_published(publisher, destinations, monkeypatch):
    monkeypatch.setattr(export, "BATCH_ROW_COUNT", 4)
    warehouse = publisher.warehouse
    warehouse.execute_sql(INSERT_FUNNEL)
    warehouse.execute_sql(
        "insert into analyses (analysis, kind, source, provisional, notes, version) "
        "values ('buy', 'funnel', 'export', false, '{}', '1');"
        "insert into analysis_funnel_users (analysis, user_key, step, reached_at, furthest_step) "
        "values ('buy', 'erased', 1, now(), 1), ('buy', 'retained', 1, now(), 1)"
    )
    for day, name in enumerate(TEXTS, 1):
        publisher.insert_cost(make_march_date(day), "12.345678", name)
    warehouse.execute_sql("update ads_campaign_daily set cost = 99999999999999.999999 where date = '2026-03-09'")
    row_counts = publisher.publish()
    assert (row_counts["ads_campaign_daily"], row_counts["funnel_step_visitors"]) == (9, 6)
    assert max(row[2] for row in publisher.assert_same_rows(destinations, COSTS)) == Decimal("99999999999999.999999")
    with open_warehouse(warehouse.connect, warehouse.schema) as db:
        for relation in read_catalog(db).relations:
            publisher.assert_same_rows(destinations, f"select * from {relation.name}", digit_count=9)
    assert len(publisher.assert_same_rows(destinations, "select date, name from funnel_daily where step = 2")) == 3

    warehouse.execute_sql(
        "update ads_campaign_daily set cost = 0.000001 where date = '2026-03-01';"
        "update ads_campaign_daily set date = '2026-04-01' where date = '2026-03-03';"
        "delete from funnel_step_visitors where date = '2026-03-02';"
        "delete from analysis_funnel_users where user_key = 'erased'"
    )
    assert publisher.publish() == {"ads_campaign_daily": 2, "analysis_funnel_users": 1, "funnel_step_visitors": 0}
    assert len(publisher.assert_same_rows(destinations, COSTS)) == 9
    assert len(publisher.assert_same_rows(destinations, "select date, visitors from funnel_daily")) == 4
    assert publisher.assert_same_rows(destinations, "select user_key from analysis_funnel_users") == [("retained",)]
    for destination in destinations:
        dataset = destination.entry.get("dataset", "webfunnel")
        tables = f"select table_name from information_schema.tables where table_schema = '{dataset}_dlt_staging'"
        assert destination.execute_sql(tables) == []
    assert warehouse.execute_sql("select count(*) from redshift_due") == [(0,)]

    monkeypatch.delenv("AIRFLOW_CONN_REPLICA")
    destinations[0].path.unlink()
    assert publisher.publish() == {}
    assert not destinations[0].path.exists()


def test_columns_follow_and_a_dropped_or_restored_table_is_refilled(publisher, destinations):
    warehouse, columns = publisher.warehouse, 'hour timestamp, rate float, "Größe %s" numeric, labels text[], id uuid'
    warehouse.execute_sql(
        f"create table ads_odd ({columns}); insert into ads_layouts values ('ads_odd', '{{}}');"
        "insert into ads_odd values ('2026-03-01 23:59', 0.1::float + 0.2, 2 / 3.0, '{\"a,b\",NULL}', null),"
        "('2026-03-02', '-infinity', null, null, gen_random_uuid())"
    )
    publisher.insert_cost(make_march_date(1), 1)
    publisher.insert_cost(make_march_date(2), 2)
    publisher.publish()
    publisher.assert_same_rows(destinations, "select hour, rate, labels, id::text from ads_odd")
    for destination in destinations:
        assert destination.execute_sql('select max("größe__s") from ads_odd') == [(Decimal("0.666666666667"),)]

    warehouse.execute_sql("alter table ads_campaign_daily add column budget numeric(9, 2) default 1.5")
    warehouse.execute_sql("update ads_odd set rate = 1 where hour < '2026-03-02'")
    assert publisher.publish() == {"ads_campaign_daily": 2, "ads_odd": 1}
    assert len(publisher.assert_same_rows(destinations, "select date, budget from ads_campaign_daily")) == 2
    assert len(publisher.assert_same_rows(destinations, "select hour, rate from ads_odd")) == 2

    warehouse.execute_sql('alter table ads_odd drop column "Größe %s", alter column rate type text')
    for destination in destinations:
        destination.execute_sql("drop view funnel_daily; drop table ads_accounts; delete from ads_campaign_daily")
        destination.execute_sql("delete from _dlt_loads where load_id = (select max(load_id) from _dlt_loads)")
    assert publisher.publish() == {"ads_accounts": 0, "ads_campaign_daily": 2, "ads_odd": 2}
    for relation_name in ("ads_accounts", "ads_campaign_daily", "funnel_daily"):
        publisher.assert_same_rows(destinations, f"select * from {relation_name}")
    assert [len(destination.execute_sql("select * from ads_odd")[0]) for destination in destinations] == [4, 4]
    publisher.assert_same_rows(destinations, "select hour, rate from ads_odd")
