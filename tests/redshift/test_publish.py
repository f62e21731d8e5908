import json
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal

import psycopg
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from sandbox.redshift.server import ROLE_ARN
from tests.redshift.support import Publisher
from tests.support import generate_events, make_march_date
from webfunnel.problems import Problem
from webfunnel.publish.changes import MAX_DATE_RANGES, build_date_condition
from webfunnel.publish.redshift import staging
from webfunnel.publish.relations import read_catalog
from webfunnel.reports.source import ReportSource

METRIC_COLUMNS = (
    "funnel_step_id, period, period_start, through, name, visitors, conversion, drop_off, provisional, loaded_at"
)
COST_QUERY = ("date, campaign_id, campaign_name, cost, conversions::float, loaded_at", "ads_campaign_daily")


@pytest.fixture
def funnel_publisher(funnel, fake_redshift, s3):
    funnel.options["history_start"] = make_march_date(1)
    return Publisher(funnel, fake_redshift, s3)


def test_the_first_run_publishes_the_history_and_the_views_join_cost_to_steps(funnel_publisher, funnel):
    funnel.options["funnels"] = {"by_campaign": ["main"]}
    funnel.add_step("Visited", "")
    funnel.add_step()
    funnel.run_jobs()
    funnel_publisher.insert_cost(make_march_date(10), "12.345678")
    assert funnel.execute_sql("select count(*) from redshift_due") == [(0,)]
    funnel_publisher.options |= {"iam_role": ROLE_ARN, "region": "eu-west-1", "prefix": "a/b/"}
    assert funnel_publisher.publish()["funnel_step_visitors"] == 2 * 17
    assert len(funnel_publisher.assert_same_rows(METRIC_COLUMNS, "funnel_figures")) == 2 * (17 + 4 + 1)
    assert funnel_publisher.assert_same_rows("name, cost, visitors", "funnel_campaign_daily")[1] == (
        "Visited",
        Decimal("12.345678"),
        0,
    )
    with funnel.open_context() as context:
        views = read_catalog(context.db, include_analyses=False).views
    row_counts = {view.name: funnel_publisher.assert_same_rows("count(*)", view.name) for view in views}
    assert [(0,)] not in [row_counts[f"funnel_{name}"] for name in ("daily", "weekly", "monthly", "campaign_daily")]
    assert funnel_publisher.redshift.execute_sql("select to_regclass('analyses')") == [(None,)]
    assert funnel_publisher.list_staged_keys() == []

    funnel_publisher.fake_redshift.statements.clear()
    funnel.run_jobs()
    assert funnel_publisher.publish() == {}
    assert [statement for statement in funnel_publisher.fake_redshift.statements if "begin" in statement] == []


def test_loads_imports_edits_and_superseded_rows_are_published_by_date(funnel_publisher, funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    funnel_publisher.publish()
    funnel.set_events(generate_events(buyers=4))
    funnel.run_jobs()
    assert funnel_publisher.publish()["funnel_step_visitors"] == 9
    funnel.execute_sql(
        "insert into funnel_step_visitors (date, funnel_step_id, visitors) values ('2019-01-01', %s, 7)", step
    )
    funnel.execute_sql("update funnel_steps set name = 'Paid'")
    assert funnel_publisher.publish() == {"funnel_step_visitors": 1, "funnel_steps": 1}
    funnel.set_events(generate_events(first=make_march_date(5)))
    funnel.execute_sql("update funnel_steps set ga_filter = ''")
    funnel.run_jobs()
    funnel_publisher.publish()
    assert len(funnel_publisher.assert_same_rows("date", "funnel_step_visitors where superseded")) == 4
    funnel_publisher.assert_same_rows(METRIC_COLUMNS, "funnel_figures")


def test_an_altered_or_archived_report_retains_its_table_and_dependent_views(funnel_publisher, funnel):
    def load_and_publish(**report):
        funnel.options["reports"] = [{"name": "events", "dimensions": ["date", "eventName"]} | report]
        with funnel.open_context() as context, closing(ReportSource(context)) as source:
            [job] = source.plan_jobs().jobs
            source.run_job(job)
        return funnel_publisher.publish()

    assert load_and_publish(metrics=["eventCount"])["report_events"] == 2 * 17
    funnel_publisher.redshift.execute_sql("create view user_view as select sum(event_count) from report_events")
    load_and_publish(metrics=["eventCount", {"name": "totalUsers", "column": 'All "users" %s'}])
    assert funnel_publisher.redshift.execute_sql('select max("all ""users"" %s") from report_events') == [(10,)]
    row_counts = load_and_publish(
        dimensions=["yearMonth", {"name": "eventName", "column": "what"}], metrics=["eventCount"]
    )
    assert list(row_counts) == ["report_events"]
    assert len(funnel_publisher.assert_same_rows("year_month, what, event_count::int", "report_events")) == 2
    assert len(funnel_publisher.redshift.execute_sql("select * from report_events")[0]) == len(
        funnel.execute_sql("table report_events")[0]
    )
    assert funnel_publisher.redshift.execute_sql("table user_view") == [(13 * 17,)]


def test_deletes_date_changes_and_truncation_are_published_and_empty_dates_skip_copy(publisher):
    for day in (1, 2, 3):
        publisher.insert_cost(make_march_date(day), day)
    publisher.publish()
    publisher.fake_redshift.statements.clear()
    publisher.postgres.execute_sql("delete from ads_campaign_daily where cost = 2")
    assert publisher.publish() == {"ads_campaign_daily": 0}
    assert [statement for statement in publisher.fake_redshift.statements if "manifest" in statement] == []
    publisher.postgres.execute_sql("update ads_campaign_daily set date = '2026-03-20' where cost = 3")
    assert publisher.publish() == {"ads_campaign_daily": 1}
    assert len(publisher.assert_same_rows(*COST_QUERY)) == 2
    publisher.postgres.execute_sql("truncate ads_campaign_daily")
    publisher.publish()
    assert publisher.assert_same_rows(*COST_QUERY) == []


def test_unsupported_types_are_converted_and_a_recreated_table_is_republished(publisher):
    columns = "hour timestamp, labels text[], more jsonb, id uuid, share numeric, rate float, loaded_at timestamptz"
    publisher.postgres.execute_sql(f"create table ads_odd ({columns}); create table ads_odd__v1 (like ads_odd)")
    publisher.postgres.execute_sql(
        "create table ads_budget (like ads_odd); insert into ads_layouts values ('ads_odd', '{}')"
    )
    assert publisher.publish().keys() & {"ads_odd", "ads_odd__v1", "ads_budget"} == {"ads_odd"}
    row = """('2026-03-01 23:59', '{"a,b",NULL}', '{"k": "v"}', gen_random_uuid(), 2/3.0, 0.1::float + 0.2, now())"""
    for change in (row, "(null)"):
        publisher.postgres.execute_sql(f"insert into ads_odd values {change}")
        publisher.publish()
        publisher.assert_same_rows("hour, more::text, id::text, rate, loaded_at", "ads_odd")
    [(labels, share)] = publisher.redshift.execute_sql("select labels, share from ads_odd where hour is not null")
    assert (json.loads(labels), share) == (["a,b", None], Decimal("0.666666666667"))
    publisher.postgres.execute_sql("drop table ads_odd; create table ads_odd as select 5 as share, now() as loaded_at")
    publisher.publish()
    publisher.postgres.execute_sql("update ads_odd set share = 6")
    publisher.publish()
    assert [row[0] for row in publisher.assert_same_rows("share, loaded_at", "ads_odd")] == [6]


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(names=st.lists(st.none() | st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=30))
@example(names=[None, "", " ", "\\N", "NULL", "\\.", 'a,"b"\r\nc\\', "'); drop", "é" * 32_767 + "x"])
def test_text_is_published_unchanged_and_null_differs_from_empty(publisher, monkeypatch, names):
    monkeypatch.setattr(staging, "FILE_SIZE_BYTES", 500)
    publisher.postgres.execute_sql("create table if not exists ads_names (n bigint, name text, loaded_at timestamptz)")
    publisher.postgres.execute_sql(
        "truncate ads_names, ads_layouts; insert into ads_layouts values ('ads_names', '{}')"
    )
    publisher.postgres.execute_sql(
        "insert into ads_names select n, x from unnest(%s::text[]) with ordinality as t (x, n)", names
    )
    publisher.publish()
    assert [name for (name,) in publisher.redshift.execute_sql("select name from ads_names order by n")] == names


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [("campaign_name = repeat('é', 32768)", "campaign_name has 65,536 bytes"), ("conversions = 1e30", "does not fit")],
)
def test_an_oversized_value_is_not_truncated_and_fails_only_its_table(publisher, change, expected_message):
    publisher.insert_cost(make_march_date(1), 1)
    publisher.publish()
    publisher.postgres.execute_sql(f"update ads_campaign_daily set cost = 2, {change}")
    publisher.postgres.add_step()
    with pytest.raises(Problem, match=f"^ads_campaign_daily: .*{expected_message}"):
        publisher.publish()
    assert publisher.redshift.execute_sql("select cost, name from ads_campaign_daily, funnel_steps") == [(1, "Bought")]
    publisher.postgres.execute_sql("update ads_campaign_daily set campaign_name = 'Short', conversions = 1")
    assert publisher.publish() == {"ads_campaign_daily": 1}


def test_change_tracking_requires_no_additional_privilege_from_writers(publisher):
    publisher.publish()
    role = publisher.postgres.schema
    publisher.postgres.execute_sql(f"create role {role}; grant usage on schema {role} to {role}")
    publisher.postgres.execute_sql(f"grant insert on funnel_steps to {role}")
    publisher.postgres.execute_sql(f"set role {role}; insert into funnel_steps (name) values ('Inserted by role')")
    assert publisher.publish() == {"funnel_steps": 1}


@settings(max_examples=30)
@given(offsets=st.sets(st.integers(0, 400), min_size=1))
@example(offsets=set(range(0, 400, 2)))
def test_the_date_condition_is_bounded_and_selects_every_pending_date(warehouse_url, offsets):
    pending_dates = {date(2026, 1, 1) + timedelta(days=offset) for offset in offsets}
    condition = build_date_condition("hour", pending_dates).as_string()
    hours = "generate_series('2025-12-30 23:30'::timestamp, '2027-03-01', '1 day') as hour"
    with psycopg.connect(warehouse_url) as connection:
        rows = connection.execute(f"select hour::date from {hours} where {condition}").fetchall()
    selected_dates = {day for (day,) in rows}
    assert condition.count(" or ") < MAX_DATE_RANGES
    assert selected_dates == pending_dates if len(pending_dates) <= MAX_DATE_RANGES else selected_dates >= pending_dates
