import pytest

from sandbox.events import Event
from tests.support import generate_events, make_march_date
from webfunnel.dates import DateRange
from webfunnel.ui.backend import DagState
from webfunnel.ui.charts import build_sparkline

MISSING_VALUE = "\N{EN DASH}"
MARKUP_NAME = '=<b>"a"</b></script>&amp;%{x}'


@pytest.fixture
def loaded(funnel):
    extra = [Event(make_march_date(day), f"regular{n}", "purchase") for day in (15, 16) for n in range(2)]
    funnel.set_events(generate_events(visitors=16, buyers=4) + extra)
    steps = funnel.add_step("Visited", ""), funnel.add_step("Bought")
    funnel.run_jobs()
    return steps


def test_an_empty_install_explains_each_next_step(page, funnel):
    assert "Add the first step" in page.get("/").text
    funnel.add_step()
    assert "Load now" in page.get("/").text
    page.backend.dag = DagState(is_paused=True)
    assert "Unpause it" in page.get("/").text
    page.backend.dag = None
    assert "does not have the DAG" in page.get("/").text
    page.get("/funnel.csv", 404)


def test_the_view_opens_on_the_latest_final_day_with_rates_changes_and_trends(page, loaded):
    document = page.get("/")
    assert "main · Sunday 15 Mar 2026 Independent counts" in document.text
    assert document.get_rows() == [
        ["1", "Visited", "", "20", "", "", "", "+0.0%", "+0.0%", ""],
        ["2", "Bought", "", "6", "30.0%", "14", "30.0%", "+50.0%", "+50.0%", ""],
    ]
    assert [node.attributes["style"] for node in document.find_all("i")] == [
        "width:100.00%",
        "width:100.00%",
        "width:30.00%",
    ]
    visitors, conversion = document.get_charts()
    assert visitors["lines"][1]["values"] == [4] * 27 + [6]
    assert (conversion["dates"][-1], conversion["lines"][0]["values"][-2:]) == ("2026-03-15", [0.2, 0.3])
    [url] = [node.attributes["href"] for node in document.find_all("a") if "data-copy" in node.attributes]
    assert url == "/airflow/webfunnel/?funnel=main&period=day&date=2026-03-15"


def test_stale_data_shows_a_warning(page, funnel, loaded):
    assert "Nothing is loaded after" not in page.get("/").text
    funnel.clock.advance(days=3)
    assert "Nothing is loaded after 17 Mar 2026" in page.get("/").text


def test_a_provisional_day_is_flagged_and_not_compared(page, loaded):
    document = page.get("/", date="2026-03-16")
    assert document.get_rows()[1] == [
        "2",
        "Bought provisional",
        "",
        "6",
        "30.0%",
        "14",
        "30.0%",
        MISSING_VALUE,
        MISSING_VALUE,
        "",
    ]
    assert document.get_charts()[0]["lines"][0]["notes"][-2:] == ["", "provisional"]


def test_a_week_counts_distinct_users_and_a_provisional_month_compares_equal_ranges(page, loaded):
    assert page.get("/", period="week").get_rows()[0][3] == str(16 + 7 * 4)
    month = page.get("/", period="month", date="2026-03-09")
    assert "through 17 Mar 2026" in month.text
    assert "2026-03-01 to 2026-03-15, with the same weekdays, 2026-02-01 to 2026-02-15" in month.text
    assert month.get_rows()[1][7] == f"{(15 * 4 + 2) / (15 * 4) - 1:+.1%}"


def test_quality_flags_gaps_and_an_old_definition_show_on_their_values(page, funnel, loaded):
    visited, bought = loaded
    change = "update funnel_step_visitors set {} where funnel_step_id = %s and date = %s"
    funnel.execute_sql(change.format("doubts = '{sampled}'"), bought, make_march_date(14))
    funnel.execute_sql(change.format("superseded = true"), visited, make_march_date(14))
    assert page.get("/").get_rows()[1][7] == "vs sampled +50.0%"
    assert [row[1:6] for row in page.get("/", date="2026-03-14").get_rows()] == [
        ["Visited", "", "no data", "", ""],
        ["Bought sampled", "", "4", MISSING_VALUE, MISSING_VALUE],
    ]
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==login' where funnel_step_id = %s", bought)
    assert [row[1] for row in page.get("/").get_rows()] == ["Visited", "Bought old definition"]


@pytest.mark.parametrize("period", ["day", "week", "month"])
def test_the_download_agrees_with_the_warehouse_view(page, funnel, loaded, period):
    rows = page.download_csv("/funnel.csv", period=period, date="2026-03-15")
    stored = funnel.execute_sql(
        "select period_start::text, name, visitors::text, conversion::float, coalesce(drop_off::text, '')"
        " from funnel_figures where period = %s and period_start between %s and %s order by period_start desc, step",
        *(period, make_march_date(15 - 27) if period == "day" else make_march_date(-100), make_march_date(15)),
    )
    assert len(rows) == len(stored) > 2
    for row, (start, name, visitors, conversion, drop_off) in zip(rows, stored, strict=True):
        assert (row["period_start"], row["name"], row["visitors"], row["drop_off"]) == (start, name, visitors, drop_off)
        assert float(row["conversion"] or -1) == pytest.approx(-1 if conversion is None else conversion)


def test_names_stay_text_in_the_page_the_charts_and_the_download(page, funnel, loaded):
    funnel.execute_sql("update funnel_steps set name = %s, funnel = %s", MARKUP_NAME, MARKUP_NAME)
    document = page.get("/", funnel=MARKUP_NAME)
    assert document.get_rows()[0][1] == MARKUP_NAME
    assert document.get_charts()[0]["lines"][0]["name"] == '=&lt;b&gt;"a"&lt;/b&gt;&lt;/script&gt;&amp;amp;%&#123;x}'
    assert page.download_csv("/funnel.csv")[0]["name"] == f"'{MARKUP_NAME}"
    assert page.get("/steps").get_rows()[0][1] == MARKUP_NAME


def test_an_invalid_query_parameter_shows_its_error(page, loaded):
    assert "Did you mean main?" in page.get("/", 404, funnel="mian").text
    for query in ({"period": "year"}, {"date": "0001-01-01"}, {"date": "9999-12-31"}, {"date": "soon"}):
        assert f"{next(iter(query))} is not valid" in page.get("/", 400, **query).text
    assert page.get("/", date="2019-01-01").get_rows()[0][3] == "no data"


def test_a_sparkline_has_a_gap_at_a_missing_value_and_a_baseline_of_zero():
    assert build_sparkline([2, 4, None, 0, 1]) == (
        "M0.0 10.0L25.0 0.0h0M75.0 20.0L100.0 15.0h0",
        "M0.0 10.0L25.0 0.0V20H0.0zM75.0 20.0L100.0 15.0V20H75.0z",
    )


def test_a_running_month_is_compared_with_the_same_weekdays(page, funnel):
    saturdays = [day for day in DateRange(make_march_date(1), make_march_date(45)) if day.weekday() == 5]
    funnel.set_events(generate_events() + [Event(day, f"weekend{n}") for day in saturdays for n in range(20)])
    funnel.add_step("Visited", "")
    funnel.clock.advance(days=20)  # 1 to 4 April include a Saturday, and 1 to 4 March do not
    funnel.run_jobs()
    month = page.get("/", period="month", date="2026-04-01")
    assert "2026-04-01 to 2026-04-04, with the same weekdays, 2026-03-04 to 2026-03-07" in month.text
    assert month.get_rows()[0][7] == "+0.0%"


def test_during_a_ga4_outage_the_view_opens_on_the_last_day_that_every_step_has(page, funnel, loaded):
    funnel.execute_sql(
        "create table orders as select day::date, 1 as buyer "
        "from generate_series(date '2026-02-01', '2026-04-01', '1 day') day"
    )
    funnel.add_table_step("Paid", "orders", "day", "buyer")
    document = page.get("/")
    assert "No data for Paid." in document.text
    assert "The latest final day" not in document.text

    funnel.clock.advance(days=9)
    funnel.run_jobs(["Paid"])
    document = page.get("/")
    assert "main · Sunday 15 Mar 2026 Independent counts The latest final day." in document.text
    assert "Nothing is loaded after 17 Mar 2026 for Visited, Bought." in document.text
    assert [row[3] for row in document.get_rows()] == ["20", "6", "1"]
    assert "main · 9 Mar 2026 to 15 Mar 2026" in page.get("/", period="week").text
    assert "No data for Visited, Bought." in page.get("/", date="2026-03-20").text

    funnel.execute_sql("delete from funnel_step_visitors where date = '2026-03-15' and funnel_step_id = %s", loaded[1])
    assert "main · Saturday 14 Mar 2026" in page.get("/").text


def test_the_links_to_newer_weeks_and_the_presets_include_last_week(page, funnel):
    funnel.add_step()
    funnel.clock.advance(days=-1)  # on Tuesday, last week is provisional and this week has one day
    funnel.run_jobs()
    document = page.get("/", period="week")
    assert "The latest final week. Newer: 9 Mar 2026 to 15 Mar 2026, 16 Mar 2026 to 22 Mar 2026" in document.text
    urls = {node.text: node.attributes.get("href") for node in document.find_all("a")}
    assert urls["9 Mar 2026 to 15 Mar 2026"] == urls["Last week"]
    assert urls["Last week"].endswith("period=week&date=2026-03-09")
    assert urls["Last month"].endswith("period=month&date=2026-02-01")


def test_the_selected_funnel_is_remembered(page, funnel, loaded):
    funnel.execute_sql("update funnel_steps set funnel = 'shop' where name = 'Bought'")
    assert page.get("/").get_rows()[0][1] == "Visited"
    page.get("/cost", funnel="shop")
    assert page.get("/").get_rows()[0][1] == "Bought"
