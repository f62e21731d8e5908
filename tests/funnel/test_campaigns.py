from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from sandbox.events import SCHEMA, Event, make_events
from tests.support import generate_events, list_dates, make_march_date
from webfunnel.funnel.steps import find_unused_campaign_splits, read_steps
from webfunnel.ga4 import client
from webfunnel.problems import Problem

ACCOUNT = "1234567890"
BRAND, UNPAID, UNVISITED = 20_000_000_001, 2, 3


def make_campaign_events(campaign_id, events):
    click = {"google_ads_campaign": {"customer_id": ACCOUNT, "campaign_id": str(campaign_id)}}
    rows = [row | {"session_traffic_source_last_click": click} for row in make_events(events).to_pylist()]
    return pa.Table.from_pylist(rows, SCHEMA)


def set_campaign_events(funnel, unpaid=True):
    """Each day, the brand campaign has four users, of whom one buys, and another campaign has one."""
    month = list_dates(make_march_date(1), make_march_date(31))
    brand = [Event(day, f"brand{n}") for day in month for n in range(1, 4)]
    brand += [Event(day, "brand0", "purchase", revenue=25.025) for day in month]
    others = make_campaign_events(UNPAID, [Event(day, "other") for day in month if unpaid])
    funnel.site.set_events(
        pa.concat_tables([make_events(generate_events()), make_campaign_events(BRAND, brand), others])
    )


@pytest.fixture
def shop(funnel):
    set_campaign_events(funnel)
    funnel.options |= {"funnels": {"by_campaign": ["main"]}, "history_start": make_march_date(1)}
    funnel.add_step("Visited", "")
    funnel.add_step("Bought")
    for account, campaign, name, cost, currency in (
        (ACCOUNT, BRAND, "Brand", "10.01", "USD"),
        ("555", UNVISITED, "Unvisited", "700", "JPY"),
    ):
        funnel.execute_sql(
            "insert into ads_campaign_daily "
            "(date, customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions) "
            "values (%s, %s, %s, %s, 100, 5, %s, %s, 0)",
            *(make_march_date(10), account, campaign, name, cost, currency),
        )
    return funnel


def read_campaign_view(funnel, columns, day=10):
    statement = f"select {columns} from funnel_campaign_daily where date = %s order by campaign_id, funnel, step"
    return funnel.execute_sql(statement, make_march_date(day))


def test_view_joins_spend_and_visitors_and_keeps_unmatched_rows(shop):
    shop.run_jobs()
    assert read_campaign_view(
        shop, "campaign_id, name, impressions, clicks, cost, currency, visitors, cost_per_visitor"
    ) == [
        (UNPAID, "Visited", None, None, None, None, 1, None),
        (UNPAID, "Bought", None, None, None, None, 0, None),
        (UNVISITED, "Visited", 100, 5, 700, "JPY", 0, None),
        (UNVISITED, "Bought", None, None, None, "JPY", 0, None),
        (BRAND, "Visited", 100, 5, Decimal("10.01"), "USD", 4, Decimal("2.5025")),
        (BRAND, "Bought", None, None, None, "USD", 1, Decimal("10.01")),
    ]
    assert read_campaign_view(shop, "campaign_name, cost, visitors, provisional", day=17)[-1] == (
        "Brand",
        None,
        1,
        True,
    )
    assert [result.rows_changed for result in shop.run_jobs().values()] == [0] * 4


def test_view_cost_sums_to_the_spend_with_any_number_of_split_funnels(shop):
    total = "select currency, sum(cost), sum(clicks) from {} where cost is not null group by 1 order by 1"
    spend = shop.execute_sql(total.format("ads_campaign_daily"))
    assert shop.execute_sql(total.format("funnel_campaign_daily")) == spend
    shop.add_step("Arrived", "", funnel="another")
    shop.add_step("Not split", "", funnel="plain")
    shop.execute_sql("create table payments as select current_date as day, 1 as payer")
    shop.add_table_step("Paid", "payments", "day", "payer")
    shop.options["funnels"]["by_campaign"].append("another")
    shop.run_jobs()
    assert read_campaign_view(shop, "name, campaign_cost")[-3:] == [
        (n, Decimal("10.01")) for n in ("Arrived", "Visited", "Bought")
    ]
    assert shop.execute_sql(total.format("funnel_campaign_daily")) == spend
    shop.execute_sql("update funnel_steps set active = false where name = 'Arrived'")
    assert shop.execute_sql(total.format("funnel_campaign_daily")) == spend


def test_enabling_the_split_loads_history_and_leaves_step_counts_unchanged(shop):
    funnel_options = shop.options.pop("funnels")
    assert list(shop.run_jobs()) == ["Visited", "Bought"]
    assert [call for call in shop.ga.calls if "GoogleAds" in str(call.reports)] == []
    step_rows = shop.read_all_visitor_rows()
    shop.options["funnels"] = funnel_options
    jobs = {job.name: job.days for job in shop.plan_jobs(shop.create_run_request())}
    assert (jobs["Bought"], jobs["Bought by campaign"]) == ("2026-03-09 to 2026-03-17", "2026-03-01 to 2026-03-17")
    shop.run_jobs()
    split = shop.execute_sql("select * from funnel_campaign_daily order by 1, 3, 6")
    del shop.options["funnels"]
    shop.run_jobs()
    assert shop.read_all_visitor_rows() == step_rows
    assert shop.execute_sql("select * from funnel_campaign_daily order by 1, 3, 6") == split
    assert split[0][0] == make_march_date(1)


def test_changed_filter_reloads_the_split_or_excludes_it_from_the_view(shop):
    shop.run_jobs()
    shop.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view' where name = 'Bought'")
    shop.run_jobs()
    assert read_campaign_view(shop, "visitors", day=1)[-1] == (3,)
    del shop.options["funnels"]
    shop.execute_sql("update funnel_steps set ga_filter = 'eventName==purchase' where name = 'Bought'")
    shop.run_jobs()
    assert shop.execute_sql("select distinct name from funnel_campaign_daily") == [("Visited",)]


def test_reload_removes_campaigns_restores_deleted_days_and_retains_missing_days(shop):
    shop.run_jobs()
    set_campaign_events(shop, unpaid=False)
    shop.execute_sql("delete from funnel_step_campaign_days where date = '2026-03-08'")
    shop.run_jobs()
    assert shop.execute_sql("select max(date) from funnel_campaign_daily where campaign_id = %s", UNPAID) == [
        (make_march_date(7),)
    ]
    assert read_campaign_view(shop, "visitors", day=8) == [(4,), (1,)]
    shop.set_events(generate_events(last=date(2026, 2, 20)))
    shop.run_jobs()
    assert read_campaign_view(shop, "visitors")[-2:] == [(4,), (1,)]


def test_spend_on_a_day_without_ga4_data_has_null_visitors(shop):
    shop.set_events(generate_events(last=make_march_date(9)))
    shop.run_jobs()
    assert read_campaign_view(shop, "visitors") == [(None,)] * 4


def test_quality_flags_are_stored_and_a_campaign_possibly_in_other_is_null(shop):
    shop.site.thresholded = True
    assert "thresholded" in shop.run_jobs()["Bought by campaign"].quality_flags
    assert (UNVISITED, 0, ["thresholded"]) in read_campaign_view(shop, "campaign_id, visitors, doubts")
    shop.site.thresholded, shop.site.other_row = False, True
    shop.run_jobs()
    assert (UNVISITED, 0, ["thresholded"]) in read_campaign_view(shop, "campaign_id, visitors, doubts")
    shop.execute_sql("delete from funnel_step_campaign_days where date = '2026-03-10'")
    shop.run_jobs()
    assert (UNVISITED, None, ["other_row"]) in read_campaign_view(shop, "campaign_id, visitors, doubts")


def test_sampled_or_oversized_response_is_refetched_in_shorter_ranges(shop, monkeypatch):
    shop.site.sample_above_events = 18 * 5
    shop.run_jobs()
    exact = "select distinct visitors, doubts from funnel_campaign_daily where step = 1 and campaign_id = %s"
    assert shop.execute_sql(exact, BRAND) == [(4, [])]
    shop.site.sample_above_events = 10**6
    job = shop.plan_jobs()[2]
    monkeypatch.setattr(client, "MAX_ROWS", 7)
    assert shop.run_job(shop.create_run_request(), job).rows_changed == 0
    monkeypatch.setattr(client, "MAX_ROWS", 2)
    with pytest.raises(Problem, match="GA4 has 3 campaigns on 2026-03-09"):
        shop.run_job(shop.create_run_request(), job)


def test_misspelled_funnel_name_warns(shop):
    shop.options["funnels"] = {"by_campaign": ["main", "mian"]}
    with shop.open_context() as context:
        [warning] = find_unused_campaign_splits(read_steps(context.db), context.settings)
    assert warning.endswith("'mian', which has no active GA4 step. Did you mean main?")


def test_superseded_days_are_reported_even_if_the_split_job_runs_first(shop):
    shop.ga.add_property(456, make_events(generate_events(first=make_march_date(4))))
    shop.run_jobs()
    shop.execute_sql("update funnel_steps set property_id = 456")
    run = shop.create_run_request()
    results = {job.name: shop.run_job(run, job) for job in reversed(shop.plan_jobs(run))}
    assert "no data for 3 days under the new definition" in results["Bought"].warnings[0]


@pytest.mark.parametrize("first_run_tokens", [1_000, 200_000])
def test_hidden_other_row_splits_the_range_once_the_quota_allows(shop, first_run_tokens):
    shop.site.hidden_other_row_above_days = 8
    shop.site.quota.remaining["tokens_per_day"] = first_run_tokens
    shop.run_jobs()
    shop.clock.advance(hours=12)
    shop.run_jobs()
    statement = "select visitors, doubts, count(*) from funnel_campaign_daily where step = 2 and campaign_id = %s"
    assert shop.execute_sql(f"{statement} group by 1, 2", BRAND) == [(1, [], 17)]


def test_deleted_campaign_rows_are_reloaded(shop):
    shop.run_jobs()
    shop.execute_sql("delete from funnel_step_campaign_visitors where campaign_id = %s", BRAND)
    shop.run_jobs()
    assert read_campaign_view(shop, "visitors", day=2)[-2:] == [(4,), (1,)]


def test_changed_week_start_keeps_the_split_of_lost_days(shop):
    shop.run_jobs()
    shop.set_events(generate_events(first=make_march_date(5)))
    shop.options["week_start"] = "sunday"
    shop.run_jobs()
    assert read_campaign_view(shop, "visitors", day=2)[-2:] == [(4,), (1,)]


def test_revenue_sums_once_and_has_a_return_only_in_the_currency_of_the_spend(shop):
    shop.execute_sql("update funnel_steps set ga_filter = 'eventName==page_view' where name = 'Visited'")
    shop.run_jobs()
    columns = "campaign_id, revenue, campaign_revenue, revenue_currency, return_on_ad_spend"
    assert read_campaign_view(shop, columns) == [
        (UNPAID, 0, 0, "USD", None),
        (UNPAID, None, 0, "USD", None),
        (UNVISITED, 0, 0, "USD", None),
        (UNVISITED, None, 0, "USD", None),
        (BRAND, Decimal("25.025"), Decimal("25.025"), "USD", Decimal("2.5")),
        (BRAND, None, Decimal("25.025"), "USD", Decimal("2.5")),
    ]
    assert sum("purchaseRevenue" in str(call.reports) for call in shop.ga.calls) == 1

    shop.execute_sql("delete from funnel_campaign_revenue where date = '2026-03-02'")
    shop.site.currency = "JPY"
    shop.run_jobs()
    assert shop.execute_sql("select sum(revenue) from funnel_campaign_daily") == [(17 * Decimal("25.025"),)]
    assert read_campaign_view(shop, "return_on_ad_spend")[2:] == [(0,), (0,), (None,), (None,)]
    assert read_campaign_view(shop, "revenue_currency", day=1)[-1] == ("USD",)


def test_hidden_revenue_is_null_and_does_not_fail_the_split(shop):
    shop.site.restricted_metrics = {"purchaseRevenue"}
    [warning] = shop.run_jobs()["Visited by campaign"].warnings
    assert "role hides purchaseRevenue" in warning
    assert read_campaign_view(shop, "visitors, revenue, return_on_ad_spend")[-2] == (4, None, None)
