import pytest

from tests.funnel.test_breakdowns import DATES, generate_device_events
from webfunnel.funnel.comparison import Estimate, estimate_conversion, estimate_difference
from webfunnel.funnel.metrics import PeriodMetric

MOBILE, DESKTOP = "deviceCategory==mobile", "deviceCategory==desktop"


@pytest.fixture
def shop(funnel):
    funnel.set_events(generate_device_events())
    funnel.options |= {"funnels": {"breakdowns": ["deviceCategory", "browser"]}, "history_start": DATES[0]}
    steps = funnel.add_step("Visited", ""), funnel.add_step("Bought")
    funnel.run_jobs()
    return steps


def estimate_rate(count, total, quality_flags=()):
    return estimate_conversion(PeriodMetric(count), PeriodMetric(total, quality_flags=quality_flags))


@pytest.mark.parametrize(
    ("first", "second", "expected_interval"),
    [
        ((56, 70), (48, 80), (0.0524, 0.3339)),
        ((9, 10), (3, 10), (0.1705, 0.8090)),
        ((0, 10), (0, 20), (-0.1611, 0.2775)),
    ],
)
def test_the_interval_of_a_difference_is_newcombes(first, second, expected_interval):
    difference = estimate_difference(estimate_rate(*first), estimate_rate(*second))
    assert difference.interval == pytest.approx(expected_interval, abs=1e-4)
    assert difference.excludes_zero == (expected_interval[0] > 0)


def test_a_rate_above_one_or_of_inexact_counts_has_no_interval():
    assert [estimate_rate(3, 2), estimate_rate(1, 2, ("sampled",)), estimate_rate(1, 0)] == [
        Estimate(1.5),
        Estimate(0.5),
        None,
    ]
    assert estimate_difference(estimate_rate(3, 2), estimate_rate(1, 2)) == Estimate(1.0)


def test_a_segment_filters_the_table_the_charts_and_the_links(page, shop):
    options = [node.attributes["value"] for node in page.get("/").find_all("option")]
    assert options[:5] == ["main", "", DESKTOP, MOBILE, "deviceCategory==tablet"]
    document = page.get("/", segment=MOBILE)
    assert [row[1:8] for row in document.get_rows()] == [
        ["Visited", "", "4", "", "", "", "+0.0%"],
        ["Bought", "", "1", "25.0%", "3", "25.0%", "+0.0%"],
    ]
    assert set(document.get_charts()[1]["lines"][0]["values"]) == {0.25}
    assert all("segment=deviceCategory%3D%3Dmobile" in url for url in document.list_urls("a") if "period=" in url)
    assert page.get("/", segment="deviceCategory==tablet").get_rows()[1][3:5] == ["0", "0.0%"]
    assert "Did you mean browser?" in page.get("/", 404, segment="browsr==Safari").text
    page.get("/", 400, segment="mobile")


def test_two_segments_of_a_week_are_compared_with_intervals(page, shop):
    query = {"period": "week", "segment": MOBILE, "compare": DESKTOP}
    document = page.get("/", **query)
    assert "Daily visitors summed" in document.text
    assert document.get_rows(1)[1] == [
        *("Bought", "7", "25.0% 12.7% to 43.4%", "21", "30.0% 20.5% to 41.5%"),
        "-5.0 points -21.9 to +15.7, not significant",
    ]
    rows = [row for row in page.download_csv("/funnel.csv", **query) if row["period_start"] == "2026-03-09"]
    assert [(row["value"], row["daily_visitors_summed"], row["conversion_lower_bound"][:5]) for row in rows] == [
        *(("mobile", "28", ""), ("mobile", "7", "0.126"), ("desktop", "70", ""), ("desktop", "21", "0.205"))
    ]
    assert "Nothing is compared" in page.get("/", segment=MOBILE, compare="browser==Chrome").text


def test_a_segments_gaps_and_flags_are_not_hidden_in_its_sum(page, funnel, shop):
    update = "update funnel_step_breakdown_days set {} where date = %s and funnel_step_id = %s"
    funnel.execute_sql(update.format("complete = false, doubts = '{other_row}'"), "2026-03-10", shop[1])
    assert page.get("/", period="week", segment=MOBILE).get_rows()[1][1:4] == ["Bought other row", "", "7"]
    assert page.get("/", period="week", segment="deviceCategory==tablet").get_rows()[1][3] == "no data"
    month = page.get("/", period="month", segment=MOBILE)
    assert month.get_rows()[0][1:4] == ["Visited provisional", "", "68"]
    funnel.execute_sql(update.format("superseded = true"), "2026-03-11", shop[0])
    assert "No data for Visited." in page.get("/", period="week", segment=MOBILE).text
