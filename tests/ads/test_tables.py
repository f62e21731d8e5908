"""The tables of configured queries, and their schema changes."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from sandbox.ads import Account, build_shop_account, make_fact
from sandbox.shop import generate_shop_events
from tests.ads.support import CUSTOMER_ID, generate_spend, is_campaign_call
from tests.support import make_march_date
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.settings.named_entries import load_presets

PRESETS = load_presets("webfunnel.ads")
CLICKS_QUERY = "SELECT Date, Clicks FROM CampaignPerformance"


def test_every_preset_loads_and_their_costs_agree(ads):
    ads.server.add_account(build_shop_account(generate_shop_events(make_march_date(14), make_march_date(17))))
    ads.options["queries"] = list(PRESETS)
    assert [name for name, result in ads.run_jobs().items() if isinstance(result, Exception)] == []
    cost = {name: ads.execute_sql(f"select sum(cost) from ads_{name}")[0][0] for name in PRESETS}
    assert cost["campaign_daily"] == cost["account_daily"] == cost["ad_group_daily"] == cost["ad_daily"]
    assert cost["campaign_daily"] > cost["place_daily"] == cost["landing_page_daily"] > cost["keyword_daily"]
    assert cost["keyword_daily"] == cost["search_term_daily"] > 0
    assert ads.execute_sql("select distinct keyword_text, keyword_match_type from ads_keyword_daily order by 1") == [
        ("hiking gear", "PHRASE"),
        ("shop example", "PHRASE"),
    ]


def test_matillion_sql_keeps_its_column_names(ads):
    query = """SELECT [Date] AS day, CampaignName, [Device] AS my_device, Clicks, Cost, AverageCpc
        FROM CampaignPerformance WHERE Device = 'Mobile devices with full browsers'
        AND StartDate = '2026-03-01' AND EndDate = '2026-03-02'"""
    ads.run_query(query=query)
    assert ads.execute_sql(
        "select day, campaign_id, campaign_name, my_device, clicks, cost, average_cpc from ads_mine"
    ) == [(make_march_date(day), 1, "Campaign 1", "MOBILE", 2, Decimal("0.4"), Decimal("0.2")) for day in (1, 2)]


@pytest.mark.parametrize("other_fields", ["", ", segments.date, metrics.clicks"])
def test_the_currency_can_be_selected_under_its_built_in_name(ads, other_fields):
    ads.account.currency = "EUR"
    ads.run_query(query=f"SELECT customer.currency_code AS currency{other_fields} FROM customer")
    assert ads.execute_sql("select distinct currency from ads_mine") == [("EUR",)]


def test_values_are_stored_exactly(ads):
    name = "Tab\there \\N 'größe' 🎒\nnew line\r\\"
    urls = ['https://a.example/?q="x"\\']
    ids = {"ad_group__id": 2**40, "ad_group_ad__ad__id": 2**62}
    ads.account.facts = [
        make_fact(make_march_date(1), 1, 3, 2**63 - 1, campaign__name=name, ad_group_ad__ad__final_urls=urls, **ids),
        make_fact(make_march_date(2), 1, 0, -5, segments__device=99, metrics__conversions=1e-7, **ids),
    ]
    fields = "date, device, campaign.name, ad_group_ad.ad.final_urls, cost, ctr, conversions, campaign.end_date_time"
    ads.run_query(resource="ad_group_ad", fields=fields)
    columns = "ad_id, device, campaign_name, ad_final_urls::json, cost, ctr, conversions, campaign_end_date_time"
    assert ads.execute_sql(f"select {columns} from ads_mine order by date") == [
        (2**62, "DESKTOP", name, urls, Decimal("9223372036854.775807"), 0.1, 0, None),
        (2**62, "UNKNOWN", "Campaign 1", [], Decimal("-0.000005"), None, Decimal("1e-7"), None),
    ]


def test_recorded_rows_keep_their_totals(ads, shared_data):
    rows = list(csv.DictReader((shared_data / "ads" / "ad_group_stats_data.csv").read_text().splitlines()))
    ads.account.facts = [
        make_fact(
            date.fromisoformat(row["date"]).replace(year=2025),
            int(row["campaign_id"]),
            int(row["clicks"]),
            int(row["cost_micros"]),
            ad_group__id=int(row["id"]),
            segments__device=row["device"],
            segments__ad_network_type=row["ad_network_type"],
            metrics__conversions=float(row["conversions"]),
        )
        for row in rows
    ]
    query = "SELECT Date, Device, AdNetworkType2, Cost, Conversions FROM AdGroupPerformance"
    ads.run_query(query=query, history_start="2025-01-01")
    cost, conversions = (sum(Decimal(row[name]) for row in rows) for name in ("cost_micros", "conversions"))
    assert ads.execute_sql("select count(*), sum(cost), sum(conversions) from ads_mine") == [
        (15, cost / 10**6, conversions)
    ]


def test_a_new_metric_adds_a_column_and_reloads_the_history(ads):
    ads.run_query(query=CLICKS_QUERY)
    result = ads.run_query(query=CLICKS_QUERY.replace("Clicks", "Clicks, Cost"))
    assert (result.warnings, ads.execute_sql("select count(*), count(cost) from ads_mine")) == ([], [(152, 152)])


@pytest.mark.parametrize(
    ("query", "row_count"),
    [
        (f"{CLICKS_QUERY} WHERE CampaignId = 2", 76),
        (CLICKS_QUERY.replace("Clicks", "Device, Clicks"), 228),
        (CLICKS_QUERY.replace("Clicks", "Cost"), 152),
        (f"{CLICKS_QUERY} LIMIT 3", 3),
    ],
)
def test_any_other_change_archives_the_stored_rows(ads, query, row_count):
    ads.run_query(query=CLICKS_QUERY)
    rows_before = ads.execute_sql("select * from ads_mine order by 2, 3")
    assert "152 rows of ads_mine were moved to ads_mine__v1" in ads.run_query(query=query).warnings[0]
    assert ads.execute_sql("select * from ads_mine__v1 order by 2, 3") == rows_before
    assert ads.execute_sql("select count(*) from ads_mine") == [(row_count,)]


def test_an_interrupted_stream_after_a_change_leaves_the_table_unchanged(ads):
    ads.run_query(query=CLICKS_QUERY)
    rows_before = ads.execute_sql("select * from ads_mine order by 2, 3")
    ads.server.inject_failure("unavailable", None, when=is_campaign_call, after_batches=1)
    assert "was interrupted" in ads.run_query(query=CLICKS_QUERY.replace("Clicks", "Device, Cost")).cause
    assert ads.execute_sql("select * from ads_mine order by 2, 3") == rows_before
    assert ads.execute_sql("select to_regclass('ads_mine__v1')") == [(None,)]


def test_an_account_that_fails_after_a_change_keeps_no_old_rows_and_is_backfilled(ads):
    other_account = ads.server.add_account(Account("1110000000", generate_spend()))
    ads.options |= {
        "customer_ids": [CUSTOMER_ID, other_account.customer_id],
        "queries": [{"name": "mine", "query": CLICKS_QUERY}],
    }
    ads.run_jobs(["mine"])
    ads.options["queries"][0]["query"] += " WHERE CampaignId = 2"
    ads.server.inject_failure("no_access", None, when=lambda call: call.customer_id == other_account.customer_id)
    ads.run_jobs(["mine"])
    assert ads.execute_sql("select distinct customer_id, campaign_id from ads_mine") == [(CUSTOMER_ID, 2)]
    ads.server.clear_failures()
    ads.run_jobs(["mine"])
    assert ads.execute_sql("select count(*) from ads_mine group by customer_id") == [(76,), (76,)]


def test_accounts_create_a_table_and_fetch_concurrently(ads):
    ads.server.add_account(Account("1110000000", generate_spend()))
    ads.options |= {"customer_ids": [CUSTOMER_ID, "1110000000"], "queries": [{"name": "mine", "query": CLICKS_QUERY}]}

    def load_concurrently():
        run = ads.create_run_request()
        with ThreadPoolExecutor() as pool:
            return [
                result.rows_changed
                for result in pool.map(lambda job: ads.run_job(run, job), ads.plan_jobs(run, ["mine"]))
            ]

    assert load_concurrently() == [152, 152]
    both_streaming = threading.Barrier(2, timeout=20)
    ads.server.before_response = lambda call: is_campaign_call(call) and both_streaming.wait()
    assert load_concurrently() == [0, 0]


def test_an_edit_during_the_load_writes_nothing(ads):
    def edit_query(call):
        if "metrics.all_conversions" in call.query:
            ads.options["queries"] = [{"name": "mine", "query": f"{CLICKS_QUERY} WHERE Clicks > 5"}]

    ads.server.before_response = edit_query
    assert ads.run_query(query=CLICKS_QUERY).warnings == [DEFINITION_CHANGED_WARNING]
    assert ads.execute_sql("select to_regclass('ads_mine')") == [(None,)]


def test_a_query_that_becomes_a_snapshot_after_planning_is_planned_again(ads):
    ads.options["queries"] = [{"name": "mine", "query": CLICKS_QUERY}]
    run = ads.create_run_request()
    [job] = ads.plan_jobs(run, ["mine"])
    ads.options["queries"][0]["query"] = "SELECT Clicks FROM CampaignPerformance"
    assert ads.run_job(run, job).rows_changed == 2
    assert ads.execute_sql("select date from load_ledger") == [(make_march_date(17),)]


def test_a_dropped_table_is_recreated_with_its_history(ads):
    ads.run_query(query=CLICKS_QUERY)
    ads.execute_sql("drop table ads_mine")
    assert ads.run_query(query=CLICKS_QUERY).rows_changed == 152


def test_a_query_cannot_use_a_built_in_table(ads):
    ads.options["queries"] = [
        {"name": "accounts", "query": CLICKS_QUERY},
        {"name": "campaign_daily", "query": CLICKS_QUERY},
    ]
    results = ads.run_jobs()
    assert "already exists" in results["accounts (123-456-7890)"].cause
    assert "cannot be changed" in results["campaign_daily"].cause


def test_a_query_without_the_date_is_a_snapshot_of_the_last_thirty_days(ads):
    top_campaign_spec = {
        "resource": "campaign",
        "fields": ["metrics.clicks"],
        "order_by": "metrics.clicks desc",
        "limit": 1,
    }
    ads.run_query(**top_campaign_spec)
    ads.clock.advance(days=1)
    ads.run_query(**top_campaign_spec)
    expected = [(1, 210, date(2026, 2, 17), make_march_date(18))]
    assert ads.execute_sql("select campaign_id, clicks, first_day, last_day from ads_mine") == expected

    assert list(ads.run_jobs(["mine"], logical_time=ads.clock().replace(day=10)).popitem()[1].days) == [
        DayStatus.STALE_FETCH
    ]
    assert ads.run_jobs(["mine"], is_backfill=True, start_date=make_march_date(1), end_date=make_march_date(17)) == {}
    ads.account.facts = []
    assert list(ads.run_query(**top_campaign_spec).days) == [DayStatus.PENDING]
    assert ads.execute_sql("select campaign_id, clicks, first_day, last_day from ads_mine") == expected


def test_an_inactive_accounts_zero_rows_can_be_reloaded(ads):
    ads.account.facts = [make_fact(date(2025, 1, 1), campaign, 1, 1) for campaign in range(1500)]
    assert [ads.run_query(query="SELECT Clicks FROM campaign").rows_changed for _ in range(2)] == [1500, 0]


def test_an_end_date_before_history_start_still_loads_thirty_days(ads):
    ads.account.facts = generate_spend(date(2025, 5, 1), date(2025, 7, 31))
    assert ads.run_query(query=f"{CLICKS_QUERY} WHERE EndDate = '2025-06-30'").rows_changed == 60


def test_an_attribute_query_has_no_dates_and_deletes_removed_rows(ads):
    ads.account.facts = [{"label.id": 1, "label.name": "Brand"}, {"label.id": 2, "label.name": "Sale"}]
    ads.run_query(resource="label")
    del ads.account.facts[0]
    ads.run_query(resource="label")
    assert ads.execute_sql("select label_id, label_name from ads_mine") == [(2, "Sale")]
    assert "segments" not in ads.list_sent_queries("label")[-1]


def test_click_view_is_requested_per_date_and_for_90_days(ads):
    days = [date(2025, 11, 1), make_march_date(1), make_march_date(5)]
    ads.account.facts = [make_fact(day, 1, 1, 1, ad_group__id=7, click_view__gclid=f"click {day}") for day in days]
    ads.run_query(resource="ClickPerformance", history_start="2025-10-01")
    assert ads.execute_sql("select date from ads_mine order by 1") == [(make_march_date(1),), (make_march_date(5),)]
    assert len(ads.list_sent_queries("click_view")) == 2


def test_click_view_rejects_order_and_limit_over_several_dates(ads):
    ads.account.facts = [
        make_fact(make_march_date(day), 1, 1, 1, ad_group__id=7, click_view__gclid=f"c{day}") for day in (1, 5)
    ]
    query = "SELECT Gclid FROM ClickPerformance {} ORDER BY Date DESC LIMIT 1"
    assert "one date per request" in ads.run_query(query=query.format("")).cause
    ads.run_query(query=query.format("WHERE Date = '2026-03-05'"))
    assert ads.execute_sql("select gclid from ads_mine") == [("c5",)]


def test_an_empty_response_retains_a_snapshot_that_filters_on_months(ads):
    query = "SELECT Month, Clicks FROM AccountPerformance WHERE Month = '2026-02-01'"
    ads.run_query(query=query)
    ads.account.facts = []
    assert list(ads.run_query(query=query).days) == [DayStatus.PENDING]
    assert ads.execute_sql("select month, clicks from ads_mine") == [(date(2026, 2, 1), 280)]
