import json
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sandbox.events import Event

PAGES = ["--dimensions", "date,pageTitle", "--metrics", "eventCount", "--metrics", "purchaseRevenue"]
TITLES = ["=1+1", 'say "hi",\tor \\N', "\x1b[2J[red]"]


@pytest.fixture
def yesterday(webfunnel, funnel):
    day = funnel.clock.now.date() - timedelta(days=1)
    events = [Event(day, "a", "purchase", params={"page_title": title}, revenue=0.1) for title in TITLES]
    funnel.set_events([*events, events[0]])
    return day


def test_fields_searches_names_and_descriptions_and_tolerates_a_typo(webfunnel):
    assert "metric (currency)" in webfunnel("fields", "REVENUE")
    assert "keyEvents" in webfunnel("fields", "conversions")
    assert "pagePath" in webfunnel("fields", "pagePaht")
    assert "sessions" not in webfunnel("fields", "pagePath")
    assert "No field mentions" in webfunnel("fields", "zzzz", fails=True)


def test_table_is_sorted_escapes_text_and_lists_its_quality_flags(webfunnel, yesterday):
    lines = webfunnel("report", *PAGES, "--order-by", "eventCount desc", "--limit", 2).splitlines()
    assert lines[0].split() == ["property_id", "date", "page_title", "event_count", "purchase_revenue", "currency"]
    assert lines[1].split()[:4] == ["123", str(yesterday), "=1+1", "2"]
    assert lines[2].split()[2] == r"\x1b[2J[red]"
    assert lines[3:] == [
        f"2 rows, for {yesterday - timedelta(days=29)} to {yesterday}.",
        "Provisional, as GA may revise a day for 48 hours.",
    ]


def test_csv_json_and_parquet_hold_the_same_rows(webfunnel, yesterday):
    for extension in ("csv", "json", "parquet"):
        webfunnel("report", *PAGES, "--from", "yesterday", "-o", f"out.{extension}")
    as_json = json.loads(Path("out.json").read_text(), parse_float=Decimal)
    as_parquet = pq.read_table("out.parquet").to_pylist()
    assert [(row["page_title"], row["event_count"]) for row in as_json] == [(TITLES[2], 1), ("=1+1", 2), (TITLES[1], 1)]
    assert [row | {"date": str(row["date"])} for row in as_parquet] == as_json
    assert as_parquet[0]["date"] == yesterday
    assert f"123,{yesterday},'=1+1,2,0.2" in Path("out.csv").read_text()


def test_an_empty_report_is_a_valid_file(webfunnel):
    for extension in ("json", "parquet"):
        webfunnel("report", *PAGES, "--filter", "eventName==never", "-o", f"out.{extension}")
    assert json.loads(Path("out.json").read_text()) == pq.read_table("out.parquet").to_pylist() == []


def test_load_stores_a_saved_or_an_ad_hoc_report_as_the_dag_would(webfunnel, configure, funnel):
    configure(reports=[{"name": "saved", "dimensions": ["date"], "metrics": ["totalUsers"]}])
    assert "report_saved: 20 rows fetched, 20 changed" in webfunnel("report", "saved", "--load")
    assert "report_saved: 14 rows fetched, 0 changed" in webfunnel("report", "saved", "--load")
    assert "report_saved: 3 rows fetched" in webfunnel("report", "saved", "--load", "--from", "3daysAgo")
    assert "Load it under a new name" in webfunnel("report", "saved", "--load", "--limit", 1, fails=True)
    webfunnel("report", "mine", "--dimensions", "eventName", "--metrics", "totalUsers", "--load")
    assert funnel.execute_sql("select event_name, total_users from report_mine order by 1") == [
        ("page_view", 10),
        ("purchase", 60),
    ]
    assert "saved " in webfunnel("report", "--list")


def test_load_of_one_report_leaves_the_other_saved_reports_unchanged(webfunnel, configure, funnel):
    definition = {"dimensions": ["date"], "metrics": ["totalUsers"]}
    configure(reports=[{"name": name, **definition} for name in ("first", "second", "third")] + [{"name": "invalid"}])
    webfunnel("report", "first", "--load")
    first_rows = funnel.execute_sql("select * from report_first order by date")
    webfunnel("report", "second", "--load")
    assert len(first_rows) == 20
    assert funnel.execute_sql("select * from report_first order by date") == first_rows
    assert funnel.execute_sql("select count(*), to_regclass('report_third') from report_second") == [(20, None)]
    assert "report_first: 14 rows fetched" in webfunnel("report", "first", "--load")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Name a report"),
        (["nothing_like_it"], "No report is called"),
        ([*PAGES, "--load"], "--load needs a name"),
        ([*PAGES, "--format", "parquet"], "Parquet needs a file"),
        ([*PAGES, "--from", "last week"], "NdaysAgo"),
        ([*PAGES, "-o", "missing/out.csv"], "cannot be written"),
        (["--metrics", "session"], "Did you mean sessions?"),
    ],
)
def test_invalid_options_print_a_hint(webfunnel, arguments, expected_message):
    assert expected_message in webfunnel("report", *arguments, fails=True)


def test_check_validates_reports_and_names_the_pairs_that_are_incompatible(webfunnel, configure, funnel):
    funnel.site.incompatible_pairs = {
        frozenset({"pagePath", "purchaseRevenue"}),
        frozenset({"country", "purchaseRevenue"}),
    }
    clash = {"dimensions": ["date", "pagePath"], "metrics": ["sessions", "purchaseRevenue"], "filter": "country==Peru"}
    configure(
        reports=[
            {"name": "fine", "dimensions": ["date"], "metrics": ["screenPageViews"]},
            {"name": "old", "metrics": ["conversions"]},
            {"name": "typo", "metrics": ["sesions"]},
            {"name": "clash", **clash},
            {"name": "shape", "metrics": ["sessions"], "limt": 1},
        ]
    )
    output = webfunnel("check", fails=True)
    for line in (
        "ok   Report fine: report_fine (property_id, date, screen_page_views).",
        "warn Report old: report_old (property_id, conversions). GA now calls conversions keyEvents.",
        "FAIL Report typo: The property has no metric called sesions. Did you mean sessions?",
        "FAIL Report clash: GA cannot combine country with purchaseRevenue; pagePath with purchaseRevenue.",
        "settings.yaml: the report shape: limt is not a setting. Did you mean limit?",
    ):
        assert line in output


def test_a_property_that_fails_stops_no_other(webfunnel, funnel):
    output = webfunnel("report", "mine", *PAGES, "--property-id", "999,123", "--load", fails=True)
    assert "no access to GA4 property 999" in output
    assert funnel.execute_sql("select distinct property_id from report_mine") == [(123,)]


def test_cohorts_pivots_totals_and_expressions(webfunnel, configure, funnel):
    day = funnel.clock.now.date() - timedelta(days=9)
    events = [Event(day, user, "first_visit", country=country) for user, country in ["aX", "bX", "cY"]]
    funnel.set_events([*events, Event(day + timedelta(days=7), "a", country="Y")])
    assert f"123,{day},7,1,3," in webfunnel("report", "--cohort", "daily", "--format", "csv")
    assert ",1,1,3,0.3333" in webfunnel("report", "retention_weekly", "--format", "csv")
    output = webfunnel(
        "report", "--pivot", "country:1", "--metrics", "half=totalUsers/2", "--totals", "--format", "csv"
    )
    assert output.splitlines()[:2] == ["property_id,country,half", "123,X,1.0"]
    assert "Totals: property_id 123, half 1.5." in output

    top = {"name": "top", "metrics": ["half=totalUsers/2"], "pivots": ["country:1"], "totals": True, "filter": "half>0"}
    configure(reports=["retention_weekly", top])
    assert "123,X,1" in webfunnel("report", "top", "--format", "csv")
    assert ",1,1,3,0.3333" in webfunnel("report", "retention_weekly", "--format", "csv")
    assert "report_top__totals: 1 rows fetched" in webfunnel("report", "top", "--load")
    assert "report_retention_weekly: 2 rows fetched" in webfunnel("report", "retention_weekly", "--load")
    assert "report_top__totals (property_id, half)" in webfunnel("check")
