"""The detection, on counts that the tests compute. `benchmarks/diagnosis` measures it on noisy ones."""

from collections import Counter
from dataclasses import replace
from datetime import date
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import list_dates
from webfunnel.dates import DAY
from webfunnel.funnel.detection import BreakdownHistory, StepHistory, detect_drops
from webfunnel.funnel.findings import format_finding, format_headline
from webfunnel.funnel.steps import NEW_STEP

LAST_DATE = date(2026, 1, 5)
DIMENSIONS = ("deviceCategory", "browser", "sessionDefaultChannelGroup")
USERS_BY_CLIENT = {
    ("desktop", "Chrome"): 300,
    ("desktop", "Safari"): 50,
    ("mobile", "Chrome"): 55,
    ("mobile", "Safari"): 100,
}
RATES_BY_CHANNEL = {"Direct": 0.3, "Paid Search": 0.1}


def build_funnel(traffic=None, conversion=None, day_count=30, drop_dates=(LAST_DATE,), provisional_dates=()):
    """Return three steps. On `drop_dates`, the factors by segment apply to the first step and to the second's rate."""
    dates = list_dates(LAST_DATE - (day_count - 1) * DAY, LAST_DATE)
    cells_by_step = [Counter(), Counter(), Counter()]
    for day, (client, users), (channel, rate) in product(dates, USERS_BY_CLIENT.items(), RATES_BY_CHANNEL.items()):
        cell, count = (*client, channel), users
        for cells, step_rate, factors in zip(cells_by_step, (1, rate, 0.5), (traffic, conversion, None), strict=True):
            count *= step_rate
            for segment, factor in (factors or {}).items():
                count *= factor if day in drop_dates and segment in (*cell, "all") else 1
            cells[day, cell] = count

    def sum_cells(cells, value=None):
        return {
            day: round(
                sum(
                    cells[day, (*client, channel)] for client, channel in all_cells if value in (None, *client, channel)
                )
            )
            for day in dates
        }

    all_cells = list(product(USERS_BY_CLIENT, RATES_BY_CHANNEL))
    values = (("desktop", "mobile"), ("Chrome", "Safari"), tuple(RATES_BY_CHANNEL))
    histories = []
    for index, (name, cells) in enumerate(zip(("Visited", "Added to cart", "Bought"), cells_by_step, strict=True)):
        breakdowns = {}
        for dimension, dimension_values in zip(DIMENSIONS, values, strict=True):
            segments = {value: sum_cells(cells, value) for value in dimension_values}
            totals = {day: sum(counts[day] for counts in segments.values()) for day in dates}
            breakdowns[dimension] = BreakdownHistory(totals, segments, provisional_dates)
        breakdowns["country"] = BreakdownHistory(totals, {"France": totals}, provisional_dates)
        step = replace(NEW_STEP, funnel_step_id=index, name=name)
        histories.append(
            StepHistory(step, sum_cells(cells), sum_cells(cells_by_step[0]), provisional_dates, breakdowns)
        )
    return histories


def detect_findings(histories):
    return detect_drops(histories, len(histories), [LAST_DATE])


def list_causes(**options):
    return [(finding.name, finding.kind, finding.value) for finding in detect_findings(build_funnel(**options))]


@pytest.mark.parametrize("day_count", [10, 30])
def test_segment_drop_is_one_finding_at_its_step(day_count):
    [finding] = detect_findings(build_funnel(conversion={"mobile": 14 / 62}, day_count=day_count))
    assert format_finding(finding) == (
        "Added to cart: mobile had 14 visitors on 5 January, where 62 were expected. Other devices were normal."
    )


@pytest.mark.parametrize("segment", ["mobile", "Safari", "desktop", "Direct"])
def test_of_correlated_segments_the_cause_is_named(segment):
    assert list_causes(conversion={segment: 0.1}) == [("Added to cart", "conversion", segment)]


def test_drop_in_all_segments_names_none():
    [finding] = detect_findings(build_funnel(conversion={"all": 0.4}))
    assert format_headline(finding) == (
        "Added to cart: all segments fell to 81 visitors on 5 January, where 202 were expected"
    )


def test_segment_that_fell_more_than_the_rest_does_not_call_the_rest_normal():
    findings = detect_findings(build_funnel(conversion={"all": 0.5, "mobile": 0}))
    assert [finding.kind for finding in findings] == ["all_segments", "conversion"]
    assert format_finding(findings[1]).endswith("Other devices fell too, but less.")


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"traffic": {"Paid Search": 8}}, id="a channel with a low conversion grew"),
        pytest.param({"traffic": {"Paid Search": 4}, "conversion": {"Paid Search": 0.25}}, id="bots"),
    ],
)
def test_change_of_mix_is_not_a_conversion_drop(options):
    assert list_causes(**options) == [("Added to cart", "mix", "Paid Search")]


def test_lost_traffic_is_reported_at_the_first_step_only():
    assert list_causes(traffic={"mobile": 0.1}) == [("Visited", "traffic", "mobile")]


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="no change"),
        pytest.param({"traffic": {"all": 0.3}}, id="the whole site fell"),
        pytest.param({"traffic": {"all": 4}, "conversion": {"all": 0.25}}, id="site traffic spike"),
        pytest.param({"traffic": {"desktop": 3}}, id="another segment's traffic rose"),
        pytest.param({"conversion": {"desktop": 3}}, id="another segment's conversion rose"),
        pytest.param({"conversion": {"mobile": 0.8}}, id="a small decrease"),
        pytest.param({"conversion": {"mobile": 0}, "day_count": 7}, id="too little history"),
        pytest.param(
            {"conversion": {"mobile": 0}, "drop_dates": [LAST_DATE - 7 * weeks * DAY for weeks in range(5)]},
            id="a weekday pattern",
        ),
    ],
)
def test_expected_variation_has_no_finding(options):
    assert list_causes(**options) == []


@pytest.mark.parametrize(
    ("conversion", "is_final_finding", "is_provisional_finding"),
    [
        ({"mobile": 0.2}, True, True),
        ({"desktop": 0.62, "mobile": 1.1}, True, False),
        ({"Direct": 0.2, "Paid Search": 3.4}, True, False),
    ],
    ids=["large", "moderate", "late attribution"],
)
def test_provisional_date_needs_a_large_drop_that_is_not_in_a_channel(
    conversion, is_final_finding, is_provisional_finding
):
    assert bool(list_causes(conversion=conversion)) == is_final_finding
    findings = detect_findings(build_funnel(conversion=conversion, provisional_dates={LAST_DATE}))
    assert [format_headline(finding).endswith("(provisional)") for finding in findings] == [
        True
    ] * is_provisional_finding


@pytest.mark.parametrize("conversion", [{"mobile": 0.2}, {"all": 0.2}])
@pytest.mark.parametrize("earlier_day_count", [1, 10])
def test_continuing_drop_keeps_its_first_date_and_its_baseline(conversion, earlier_day_count):
    drop_dates = list_dates(LAST_DATE - earlier_day_count * DAY, LAST_DATE)
    [first_finding] = detect_findings(build_funnel(conversion=conversion))
    [finding] = detect_findings(build_funnel(conversion=conversion, drop_dates=drop_dates))
    assert (finding.since, finding.expected) == (drop_dates[0], pytest.approx(first_finding.expected, abs=0.2))
    assert "The drop is continuing since" in format_finding(finding)


def test_earlier_drop_that_ended_does_not_mask_a_new_one():
    [finding] = detect_findings(build_funnel(conversion={"mobile": 0.2}, drop_dates=[LAST_DATE - 7 * DAY, LAST_DATE]))
    assert (finding.value, finding.is_continuing) == ("mobile", False)


def test_value_from_ga4_stays_one_short_line():
    [finding] = detect_findings(build_funnel(conversion={"mobile": 0}))
    headline = format_headline(replace(finding, dimension="pageTitle", value="a\r\nBcc: b\x1b" + "c" * 500))
    assert headline.startswith('Added to cart: pageTitle "a\\r\\nBcc: b\\x1bccc')
    assert (headline.isprintable(), len(headline) < 200) == (True, True)


def build_single_step(last_counts, usual_count=30, last_site_count=100):
    dates = list_dates(LAST_DATE - 34 * DAY, LAST_DATE)
    visitors = dict.fromkeys(dates, usual_count) | dict(zip(dates[-len(last_counts) :], last_counts, strict=True))
    return [StepHistory(NEW_STEP, visitors, dict.fromkeys(dates, 100) | {LAST_DATE: last_site_count})]


@pytest.mark.parametrize(
    ("history_arguments", "expected_findings"),
    [
        pytest.param(([0],), [(0, 30, LAST_DATE)], id="zero"),
        pytest.param(([6],), [(6, 30, LAST_DATE)], id="a fifth"),
        pytest.param(([6, 6],), [(6, 29.3, LAST_DATE - DAY)], id="a fifth twice"),
        pytest.param(([3], 30, 10), [], id="the whole site fell"),
        pytest.param(([30], 30, 930), [], id="site traffic spike"),
        pytest.param(([22],), [], id="a small decrease"),
        pytest.param(([0], 4), [], id="one zero of a small step"),
        pytest.param(([0, 0], 4), [(0, 4, LAST_DATE - DAY)], id="two zeros of a small step"),
        pytest.param((([30] * 6 + [0]) * 5,), [], id="weekly zeros"),
    ],
)
def test_step_without_breakdowns_is_tested_against_the_site(history_arguments, expected_findings):
    findings = detect_findings(build_single_step(*history_arguments))
    assert [(finding.actual, finding.expected, finding.since) for finding in findings] == expected_findings
    assert {finding.kind for finding in findings} <= {"step"}


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_sparse_and_erratic_counts_give_only_real_drops(generator):
    all_dates, histories = list_dates(LAST_DATE - 15 * DAY, LAST_DATE), []
    for index in range(3):
        dates = [day for day in all_dates if generator.random() < 0.95]
        levels = {value: generator.choice([0, 1, 30, 10**7]) for value in "abc" if generator.random() < 0.8}
        segments = {
            value: {day: generator.choice([level] * 6 + [0, 50]) for day in dates} for value, level in levels.items()
        }
        totals = {day: sum(counts[day] for counts in segments.values()) for day in dates}
        breakdowns = {"browser": BreakdownHistory(totals, segments)}
        histories.append(StepHistory(replace(NEW_STEP, funnel_step_id=index), totals, totals, (), breakdowns))
    for finding in detect_drops(histories, len(histories), all_dates):
        assert (finding.actual <= finding.expected, finding.score > 0, finding.since <= finding.date) == (True,) * 3
