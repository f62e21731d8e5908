from functools import partial

import psycopg
import pytest

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, list_dates, make_march_date
from webfunnel.filters import FieldCatalog
from webfunnel.funnel import step_loads
from webfunnel.funnel.preview import preview_step
from webfunnel.funnel.steps import build_step_query, read_steps
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.problems import Problem, RetryAfterError


@pytest.fixture
def step(funnel):
    """From 2 March on, two returning users pay twice a day, and one new user once."""
    funnel.execute_sql("create table payments (day date, at timestamptz, wall timestamp, payer text, shop text)")
    funnel.execute_sql(
        "insert into payments select day, day + interval '12h', day + interval '12h', payer, 'only' "
        "from generate_series('2026-03-02'::date, '2026-03-17', '1 day') as day, "
        "unnest(array['a', 'a', 'b', 'b', day::text, '', null]) as payer"
    )
    return funnel.add_table_step("Paid", "payments", "day", "payer")


def test_users_are_distinct_by_day_week_and_month_without_a_ga4_request(funnel, step):
    result = funnel.run_jobs()["Paid"]
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(make_march_date(2), make_march_date(17)), 3)
    assert funnel.read_period_visitors(step, "week") == {
        make_march_date(2): 2 + 7,
        make_march_date(9): 2 + 7,
        make_march_date(16): 2 + 2,
    }
    assert funnel.read_period_visitors(step, "month") == {make_march_date(1): 2 + 16}
    assert (funnel.ga.calls, result.warnings) == ([], [])
    before = funnel.read_all_visitor_rows()
    assert funnel.run_jobs()["Paid"].rows_changed == 0
    assert funnel.read_all_visitor_rows() == before


def test_one_funnel_combines_ga4_and_table_steps(funnel, step):
    funnel.add_step("Visited", "", position=1)
    funnel.run_jobs()
    statement = (
        "select name, visitors, round(conversion, 2)::float, metric from funnel_daily where date = %s order by step"
    )
    assert funnel.execute_sql(statement, make_march_date(10)) == [
        ("Visited", 13, None, "totalUsers"),
        ("Paid", 3, 0.23, "tableUsers"),
    ]
    assert funnel.execute_sql("select count(conversion) from funnel_weekly where name = 'Paid'") == [(3,)]


def test_missing_data_is_not_stored_as_zero(funnel, step):
    funnel.execute_sql("delete from payments where day in ('2026-03-11', '2026-03-15', '2026-03-16', '2026-03-17')")
    funnel.execute_sql("insert into payments (day, payer) values ('2999-01-01', 'typo')")
    [warning] = funnel.run_jobs()["Paid"].warnings
    assert "payments has no rows from 2026-03-15 on" in warning
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(make_march_date(2), make_march_date(14)), 3) | {
        make_march_date(11): 0
    }

    funnel.execute_sql("insert into payments (day, payer) values ('2026-03-18', 'today')")
    funnel.execute_sql("delete from payments where day = '2026-03-12' or (day = '2026-03-13' and payer = 'a')")
    funnel.run_jobs()
    assert [funnel.read_daily_visitors(step)[make_march_date(day)] for day in range(12, 18)] == [0, 2, 3, 0, 0, 0]
    assert funnel.read_period_visitors(step, "month", "through")[make_march_date(1)] == make_march_date(17)

    before = funnel.read_all_visitor_rows()
    funnel.execute_sql("truncate payments")
    funnel.run_jobs()
    assert funnel.read_all_visitor_rows() == before


def test_changed_definition_reloads_and_excludes_missing_days_from_the_views(funnel, step):
    funnel.run_jobs()
    funnel.execute_sql("delete from payments where day < '2026-03-04'; update funnel_steps set user_column = 'shop'")
    [warning] = funnel.run_jobs()["Paid"].warnings
    assert "no rows for 2 days of the old definition" in warning
    assert dict(funnel.execute_sql("select date, visitors from funnel_daily")) == dict.fromkeys(
        list_dates(make_march_date(4), make_march_date(17)), 1
    )


def test_ga4_step_can_become_a_table_step_and_back(funnel, step):
    table = funnel.execute_sql("select source_table from funnel_steps")[0][0]
    convert_to_ga4 = "update funnel_steps set (source_table, date_column, user_column) = (null, null, null)"
    funnel.execute_sql(convert_to_ga4)
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set (source_table, date_column, user_column) = (%s, 'day', 'payer')", table)
    funnel.run_jobs()
    assert funnel.execute_sql("select distinct visitors, metric from funnel_daily") == [(3, "tableUsers")]
    funnel.execute_sql(convert_to_ga4)
    funnel.run_jobs()
    assert funnel.execute_sql("select visitors, count(*) from funnel_daily group by 1") == [(13, 45)]


def test_timestamptz_uses_the_property_time_zone_once_it_is_cached(funnel, step):
    funnel.ga.add_property(PROPERTY_ID, make_events(generate_events()), time_zone="America/Los_Angeles")
    funnel.clock.advance(hours=6)
    # 23:30 on the 7th and on the 8th in Los Angeles, whose clocks went forward between them.
    for timestamp in ("2026-03-08 07:30", "2026-03-09 06:30"):
        funnel.execute_sql("insert into payments (at, wall, payer) values (%s, %s, 'late')", f"{timestamp}Z", timestamp)
    timestamptz_step, timestamp_step = (
        funnel.add_table_step(column, "payments", column, "payer") for column in ("at", "wall")
    )

    def find_late_payment_dates(step):
        return {day for day, visitors in funnel.read_daily_visitors(step).items() if visitors == 4}

    assert "dates are in UTC" in funnel.run_jobs()["at"].warnings[0]
    assert find_late_payment_dates(timestamptz_step) == {make_march_date(8), make_march_date(9)}
    funnel.add_step()
    assert funnel.run_jobs()["at"].warnings == []
    assert (find_late_payment_dates(timestamptz_step), find_late_payment_dates(timestamp_step)) == (
        {make_march_date(7), make_march_date(8)},
        {make_march_date(8), make_march_date(9)},
    )


def test_range_within_a_month_counts_the_whole_month(funnel, step):
    funnel.run_jobs(start_date=make_march_date(5), end_date=make_march_date(6))
    assert (funnel.read_daily_visitors(step), funnel.read_period_visitors(step, "month")) == (
        {make_march_date(5): 3, make_march_date(6): 3},
        {make_march_date(1): 18},
    )


def test_imported_rows_are_kept(funnel, step):
    funnel.execute_sql(
        "insert into funnel_step_visitors (date, funnel_step_id, visitors) values ('2026-03-10', %s, 99)", step
    )
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(10)] == 99


def test_edit_during_the_count_discards_it(funnel, step, monkeypatch):
    def edit_and_count(*arguments, count=step_loads.count_users):
        funnel.execute_sql("update funnel_steps set user_column = 'shop'")
        return count(*arguments)

    monkeypatch.setattr(step_loads, "count_users", edit_and_count)
    assert funnel.run_jobs()["Paid"].warnings == [DEFINITION_CHANGED_WARNING]
    assert funnel.read_daily_visitors(step) == {}


def test_exhausted_ga4_quota_does_not_delay_a_table_step(funnel, step):
    funnel.add_step()
    funnel.ga.inject_failure("daily_quota", times=None)
    run = funnel.create_run_request()
    bought, paid = funnel.plan_jobs(run)
    assert funnel.run_job(run, paid).rows_changed
    with pytest.raises(RetryAfterError):
        funnel.run_job(run, bought)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("update funnel_steps set source_table = 'pg_catalog.pg_class'", "do not allow steps to read"),
        ("update funnel_steps set source_table = source_table || ' where true'", "Did you mean test_"),
        ("update funnel_steps set user_column = 'payer) from payments --'", "has no column"),
        ("update funnel_steps set date_column = 'shop'", "is of type text"),
        ("drop table payments", "has no table or view"),
        ("alter table payments alter payer type json using '1'", "cannot be counted"),
    ],
)
def test_invalid_table_fails_only_its_own_task(funnel, step, change, message):
    funnel.execute_sql(change)
    sibling = funnel.add_step()
    run = funnel.create_run_request()
    bought, paid = funnel.plan_jobs(run)
    with pytest.raises(Problem, match=message):
        funnel.run_job(run, paid)
    funnel.run_job(run, bought)
    assert (funnel.read_daily_visitors(step), len(funnel.read_daily_visitors(sibling))) == ({}, 45)


def test_missing_grant_is_named_in_the_error(funnel, step):
    role = funnel.schema
    funnel.execute_sql(f"create role {role} login password 'secret'; grant usage on schema {role} to {role}")
    funnel.execute_sql(f"grant all on all tables in schema {role} to {role}; revoke all on payments from {role}")
    funnel.connect = partial(funnel.connect, user=role, password="secret")
    with pytest.raises(Problem, match="SELECT on test_"):
        funnel.run_jobs()


def test_special_characters_in_names_are_quoted(funnel, step):
    funnel.execute_sql('create view "My ""%s"" {view}" as select day as "the day; --", payer as "User" from payments')
    quoted = funnel.add_table_step("Odd", 'My "%s" {view}', "the day; --", "User")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(quoted) == funnel.read_daily_visitors(step) != {}


@pytest.mark.parametrize("change", ["date_column = null", "ga_filter = 'pagePath==/'"])
def test_postgres_rejects_an_incomplete_or_filtered_table_step(funnel, step, change):
    with pytest.raises(psycopg.errors.CheckViolation, match="table_step_"):
        funnel.execute_sql(f"update funnel_steps set {change}")


def test_any_step_can_be_previewed_and_a_table_step_has_no_ga4_query(funnel, step):
    funnel.add_step()
    with funnel.open_source() as source:
        context = source.context
        paid, bought = read_steps(context.db)
        preview = partial(preview_step, context.db, source.client, context.settings, now=funnel.clock())
        assert (preview(paid).visitors, funnel.ga.calls) == (2 + 7, [])
        assert preview(bought).visitors == 21
        with pytest.raises(Problem, match="not GA4"):
            build_step_query(paid, context.settings, FieldCatalog.load_standard())
    assert funnel.read_daily_visitors(step) == {}
