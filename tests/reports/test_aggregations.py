"""Pivots, totals and metric expressions."""

from decimal import Decimal

import pytest

from sandbox.events import Event
from tests.support import generate_events, make_march_date
from webfunnel.filters import FieldCatalog
from webfunnel.problems import Problem
from webfunnel.reports.query import build_report_query
from webfunnel.reports.spec import parse_report_spec
from webfunnel.settings import Settings

DAY = make_march_date(17)
VISITS = [
    Event(DAY, user, country=country, device=device, browser=browser)
    for user, country, device, browser in [
        ("a", "France", "desktop", "Chrome"),
        ("a", "France", "mobile", "Chrome"),
        ("b", "France", "mobile", "Chrome"),
        ("c", "France", "tablet", "Safari"),
        ("d", "Spain", "mobile", "Chrome"),
        ("e", "Spain", "desktop", "Safari"),
        ("f", "Italy", "mobile", "Chrome"),
    ]
]
TOTALS = "report_test__totals"


def build_query(**report):
    spec = parse_report_spec({"name": "test"} | report, "The report")
    return build_report_query(spec, Settings(property_id=1), FieldCatalog.load_standard())


def test_pivots_keep_the_top_values_of_each(funnel, reports):
    funnel.set_events(VISITS)
    reports.define(
        dimensions=["deviceCategory", "country"],
        metrics=["totalUsers"],
        pivots=["country:2", "deviceCategory:2"],
        totals=True,
    )
    reports.run_jobs()
    assert reports.read_rows("country, device_category, total_users") == [
        ("France", "desktop", 1),
        ("France", "mobile", 2),
        ("Spain", "desktop", 1),
        ("Spain", "mobile", 1),
    ]
    assert reports.read_rows("total_users", table=TOTALS) == [(6,)]


def test_pivot_in_the_api_form_with_a_filter_on_other_fields(funnel, reports):
    funnel.set_events(VISITS)
    pivot = {
        "fieldNames": ["country"],
        "limit": 2,
        "offset": 1,
        "orderBys": [{"dimension": {"dimensionName": "country"}}],
    }
    chrome = {"filter": {"fieldName": "browser", "stringFilter": {"value": "chrome"}}}
    reports.define(metrics=["totalUsers"], pivots=[pivot], dimensionFilter=chrome, metric_filter="eventCount>0")
    reports.run_jobs()
    assert reports.read_rows("country, total_users") == [("Italy", 1), ("Spain", 1)]


def test_totals_of_an_incremental_report_count_each_user_once_per_period(funnel, reports):
    funnel.set_events(VISITS)
    reports.define(dimensions=["date", "deviceCategory"], metrics=["totalUsers"], totals=True)
    assert list(reports.run_jobs()) == ["test", "test__totals"]
    assert sum(count for (count,) in reports.read_rows("total_users")) == 7
    assert reports.read_rows("date, total_users", table=TOTALS) == [(DAY, 6)]


def test_totals_of_a_snapshot_apply_the_metric_filter_but_not_the_limit(funnel, reports):
    funnel.set_events(VISITS)
    ranges = [
        {"name": "recent", "startDate": "7daysAgo"},
        {"name": "empty", "start_date": "9daysAgo", "end_date": "8daysAgo"},
    ]
    reports.define(
        dimensions=["country"], metrics=["totalUsers"], filter="totalUsers>1", date_ranges=ranges, limit=1, totals=True
    )
    reports.run_jobs()
    assert reports.read_rows("country, total_users") == [("France", 3)]
    assert reports.read_rows("date_range, total_users", table=TOTALS) == [("recent", 5)]


def test_expression_is_a_column_that_filters_and_other_expressions_can_use(funnel, reports):
    funnel.set_events([*VISITS, Event(DAY, "a", "purchase", revenue=30.0, country="France")])
    reports.define(
        dimensions=["date", "country"],
        metrics=[
            "revenuePerUser = purchaseRevenue / totalUsers",
            {"name": "doubled", "expression": "2*revenuePerUser"},
        ],
        filter="revenuePerUser>1",
    )
    reports.run_jobs()
    assert reports.read_rows("country, revenue_per_user, doubled, currency") == [("France", 10, 20, "USD")]


def test_changed_expression_archives_the_rows_and_reloads_them(funnel, reports):
    funnel.set_events(generate_events(visitors=1, buyers=1))
    for divisor in (2, 4):
        metric = {"name": "share", "expression": f"totalUsers/{divisor}", "format": "0.0"}
        reports.define(dimensions=["date"], metrics=[metric])
        reports.run_jobs()
    assert reports.read_rows("share") == [(Decimal("0.5"),)] * 45
    assert reports.read_rows("share", table="report_test__v1") == [(1,)] * 45


def test_spaces_and_deprecated_names_do_not_change_an_expression():
    queries = [build_query(metrics=[f"rate={text}"]) for text in ("keyEvents/sessions", " conversions / sessions")]
    assert queries[0].definition_hash == queries[1].definition_hash


def test_changed_pivot_is_another_definition():
    assert len({build_query(metrics=["sessions"], pivots=f"country:{limit}").definition_hash for limit in (5, 6)}) == 2


@pytest.mark.parametrize(
    ("report", "expected_message"),
    [
        *(
            ({"metrics": [f"x={text}"]}, "expression of x is invalid")
            for text in ["sessions/", "sessions**2", "(sessions", "1+2", "", "sessions(2)", "sessions^2", "sessions 2"]
        ),
        ({"metrics": ["x=sesions/2"]}, "Did you mean sessions"),
        ({"metrics": ["x=country/2"]}, "country is a dimension"),
        ({"metrics": ["sessions=totalUsers/2"]}, "cannot be the name of an expression"),
        ({"dimensions": [{"name": "x", "expression": "country"}]}, "expression is not a setting"),
        ({"pivots": "country"}, "pivots.limit is missing"),
        ({"pivots": "country:1000,city:1000"}, "limits is 1,000,000"),
        ({"pivots": "country:5,country:5"}, "pivot field country twice"),
        ({"pivots": "country:5", "limit": 3}, "pivots cannot have limit"),
        ({"pivots": "country:5", "dimensions": ["country", "city"]}, "city is in no pivot"),
        ({"pivots": "contry:5", "dimensions": ["country"]}, "Did you mean country"),
        (
            {"pivots": [{"field_names": "city", "limit": 1, "order_by": "country"}, "country:5"]},
            "cannot be sorted by country",
        ),
        ({"name": "a" * 41, "totals": True}, "up to 40 characters"),
        (
            {"dimension_filter": "country==France", "dimensionFilter": "country==Spain"},
            "dimensionFilter is not a setting",
        ),
    ],
)
def test_invalid_definition_names_the_cause(report, expected_message):
    with pytest.raises(Problem, match=expected_message):
        build_query(**{"metrics": ["sessions"]} | report)


def test_totals_per_period_reject_a_metric_filter():
    with pytest.raises(Problem, match="filter on the metric sessions"):
        build_query(dimensions=["date", "city"], metrics=["sessions"], filter="sessions>5").build_totals_query(
            by_period=True
        )
