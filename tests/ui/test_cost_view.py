from decimal import Decimal

import pytest

from sandbox.ads import Account, FakeAdsServer
from tests.ads.support import Advertiser, generate_spend
from tests.support import make_march_date
from webfunnel.filters import FieldCatalog
from webfunnel.funnel.steps import build_step_query, read_steps

MISSING_VALUE = "\N{EN DASH}"
LOADED_DAYS = {"first": "2026-03-01", "last": "2026-03-02"}


@pytest.fixture
def spend(funnel):
    steps = funnel.add_step("Visited", ""), funnel.add_step("Bought")
    rows = [("1", 1, "<Brand>", "USD", day, 30) for day in (1, 2)] + [("2", 2, "Euro", "EUR", 1, 7)]
    for customer, campaign, name, currency, day, cost in rows:
        values = (make_march_date(day), customer, campaign, name, cost, currency)
        funnel.execute_sql("insert into ads_campaign_daily values (%s, %s, %s, %s, 100, 10, %s, %s, 0)", *values)
    funnel.execute_sql(
        "insert into load_ledger values ('ads', 'ads_campaign_daily 2', '2026-03-02', '', now(), 'quiet', '{}')"
    )
    return steps


def insert_campaign_split(funnel, step, day, visitors, quality_flags=()):
    with funnel.open_context() as context:
        [stored] = read_steps(context.db, step)
        values = (
            make_march_date(day),
            step,
            list(quality_flags),
            build_step_query(stored, context.settings, FieldCatalog.load_standard()).definition_hash,
        )
    funnel.execute_sql(
        "insert into funnel_step_campaign_days values (%s, %s, true, 'totalUsers', false, %s, %s, false)", *values
    )
    for campaign, count in visitors.items():
        funnel.execute_sql(
            "insert into funnel_step_campaign_visitors values (%s, %s, '1', %s, %s)",
            make_march_date(day),
            step,
            campaign,
            count,
        )


def test_the_view_reports_missing_spend_or_a_missing_split(page, funnel, spend):
    assert "No spend in these days" in page.get("/cost", last="2026-01-01").text
    document = page.get("/cost")
    assert "funnels.by_campaign" in document.text
    assert len(document.get_rows()) == len(page.download_csv("/cost.csv")) == 2
    for path in ("/cost", "/cost.csv"):
        error_page = page.get(path, 400, first="2026-03-02", last="2026-03-01")
        assert "span 1 to 366 days" in error_page.text
        assert [node.attributes["value"] for node in error_page.find_all("input")] == ["2026-03-02", "2026-03-01"]
    page.get("/cost", 400, first="2020-01-01")


def test_cost_is_counted_once_in_its_own_currency_and_only_against_known_visitors(page, funnel, spend):
    visited, bought = spend
    insert_campaign_split(funnel, visited, 1, {1: 4, 9: 5})
    insert_campaign_split(funnel, visited, 2, {1: 8})
    insert_campaign_split(funnel, bought, 1, {1: 2}, ["sampled"])
    document = page.get("/cost", **LOADED_DAYS)
    assert "Visitors are missing on 2026-03-02 for Bought." in document.text
    assert "Spend is missing" not in document.text
    assert document.get_rows() == [
        ["<Brand> 1 · 1", "200", "20", "60.00 USD", "5.00 12 visitors", "su 15.00 2 visitors"],
        ["Euro 2 · 2", "100", "10", "7.00 EUR", f"{MISSING_VALUE} 0 visitors", f"su {MISSING_VALUE} 0 visitors"],
        [
            "Campaign 9 1 · 9",
            MISSING_VALUE,
            MISSING_VALUE,
            f"{MISSING_VALUE} no spend",
            f"n {MISSING_VALUE} 5 visitors",
            f"su {MISSING_VALUE} 0 visitors",
        ],
    ]
    assert document.find_all("tfoot")[0].text == "All in EUR 100 10 7.00 All in USD 200 20 60.00"
    rows = [row for row in page.download_csv("/cost.csv", **LOADED_DAYS) if row["currency"] == "USD"]
    assert sum(Decimal(row["cost"] or 0) for row in rows) == 60
    assert [(row["cost_per_daily_visitor"], row["marks"]) for row in rows] == [
        ("5.000000", ""),
        ("15.000000", "sampled unknown_days"),
    ]


def test_visitors_under_an_old_definition_are_flagged(page, funnel, spend):
    for step in spend:
        insert_campaign_split(funnel, step, 1, {1: 3})
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==refund' where name = 'Bought'")
    day = {"first": "2026-03-01", "last": "2026-03-01"}
    assert page.get("/cost", **day).get_rows()[0][-2:] == ["10.00 3 visitors", "d 10.00 3 visitors"]
    assert [row["marks"] for row in page.download_csv("/cost.csv", **day)[:2]] == ["", "old_definition"]


def test_visitors_on_dates_without_loaded_spend_are_left_out_of_the_cost_per_visitor(page, funnel, spend):
    for day in (1, 2, 3, 4):
        insert_campaign_split(funnel, spend[0], day, {1: 5})
    days = {"first": "2026-03-01", "last": "2026-03-04"}
    document = page.get("/cost", **days)
    assert "Spend is missing on 2026-03-03 to 2026-03-04 for 1, 2." in document.text
    assert document.get_rows()[0][3:] == ["m 60.00 USD", "m 6.00 10 of 20 visitors"]
    assert "All in USD incomplete" in document.find_all("tfoot")[0].text
    row = page.download_csv("/cost.csv", **days)[0]
    assert (row["marks"], row["missing_spend_dates"]) == ("missing_spend", "2026-03-03 to 2026-03-04")
    assert (row["daily_visitors_summed"], row["matched_daily_visitors"]) == ("20", "10")
    assert (Decimal(row["matched_cost"]), Decimal(row["cost_per_daily_visitor"])) == (60, 6)
    assert "No day after 2 Mar 2026 has both" in page.get("/cost").text


def test_a_campaign_without_a_row_beside_other_has_unknown_visitors(page, funnel, spend):
    insert_campaign_split(funnel, spend[0], 1, {1: 5}, ["other_row"])
    insert_campaign_split(funnel, spend[0], 2, {}, ["other_row"])
    funnel.execute_sql("update funnel_step_campaign_days set complete = false")
    assert [row[4] for row in page.get("/cost", **LOADED_DAYS).get_rows()] == [
        "ou 6.00 5 visitors",
        f"ou {MISSING_VALUE} {MISSING_VALUE} visitors",
    ]


def test_accounts_that_never_loaded_are_named_and_a_manager_is_not(page, funnel, warehouse_url, clock, monkeypatch):
    with FakeAdsServer(clock) as server:
        monkeypatch.setenv("GOOGLE_ADS_EMULATOR_HOST", server.host)
        ads = Advertiser(warehouse_url, server, clock)
        clients = [Account("2222222222", generate_spend(), name="Shop"), Account("3333333333", name="Blog")]
        server.add_account(Account("1111111111", clients=clients))
        ads.schema, ads.options["customer_ids"] = funnel.schema, ["111-111-1111", "999-999-9999"]
        ads.run_jobs()
    funnel.options["ads"] = ads.options
    warning = "Spend is missing on 2026-03-01 to 2026-03-02 for Blog (333-333-3333), 999-999-9999."
    assert warning in page.get("/cost", **LOADED_DAYS).text
    assert [(row["customer_id"], row["marks"]) for row in page.download_csv("/cost.csv", **LOADED_DAYS)] == [
        *[("2222222222", "")] * 2,
        ("3333333333", "missing_spend"),
        ("9999999999", "missing_spend"),
    ]
    assert "999-999-9999" in page.get("/health").text

    ads.options["queries"] = [{"name": "campaign_daily", "customer_ids": ["222-222-2222"]}]
    ads.options["customer_ids"] = ["111-111-1111"]
    assert "Spend is missing" not in page.get("/cost", **LOADED_DAYS).text


def test_hundreds_of_campaigns_are_all_listed_by_cost(page, funnel):
    funnel.execute_sql(
        "insert into ads_campaign_daily select '2026-03-01', '1', id, 'C' || id, 1, 1, id, 'USD', 0 "
        "from generate_series(1, 600) id"
    )
    rows = page.get("/cost", first="2026-03-01", last="2026-03-01").get_rows()
    assert [row[3] for row in rows] == [f"{cost}.00 USD" for cost in range(600, 0, -1)]


def test_return_on_ad_spend_uses_the_dates_with_both_sides_and_one_currency(page, funnel, spend):
    funnel.execute_sql(
        "insert into funnel_campaign_revenue_days (date, property_id, complete, currency, provisional, doubts) values "
        "('2026-03-01', 123, true, 'GBP', false, '{}'), ('2026-03-02', 123, true, 'USD', false, '{}'), "
        "('2026-03-03', 123, true, 'USD', false, '{}'), ('2026-03-02', 456, true, 'USD', false, '{}')"
    )
    funnel.execute_sql(
        "insert into funnel_campaign_revenue (date, property_id, customer_id, campaign_id, revenue) values "
        "('2026-03-01', 123, '1', 1, 999), ('2026-03-02', 123, '1', 1, 75), ('2026-03-03', 123, '1', 1, 25), "
        "('2026-03-02', 123, '2', 2, 14), ('2026-03-02', 456, '1', 1, 999)"
    )
    days = {"first": "2026-03-01", "last": "2026-03-03"}
    document = page.get("/cost", **days)
    assert "Revenue is missing on 2026-03-01." in document.text
    assert [row[4:] for row in document.get_rows()] == [
        ["mu 100.00 USD", "2.50"],
        ["nmu 14.00 USD", f"{MISSING_VALUE} other currency"],
    ]
    assert document.find_all("tfoot")[0].text.endswith("60.00 100.00 USD 2.50")
    rows = page.download_csv("/cost.csv", **days)
    assert [(Decimal(row["revenue"]), row["revenue_currency"], row["return_on_ad_spend"]) for row in rows] == [
        (100, "USD", "2.500000"),
        (14, "USD", ""),
    ]
