"""Compile basic mode, GAQL and SQL queries to GAQL."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.ads import grammar
from tests.ads.support import API_VERSION
from webfunnel.ads.fields import build_catalog
from webfunnel.ads.gaql import parse_gaql
from webfunnel.ads.names import derive_column_name, load_data_file, resolve_resource
from webfunnel.ads.query import build_ads_query
from webfunnel.ads.simple_sql import parse_sql
from webfunnel.ads.spec import parse_query, parse_query_spec
from webfunnel.problems import Problem

TODAY = date(2026, 3, 18)
LAST_WEEK = "segments.date BETWEEN '2026-03-11' AND '2026-03-17'"


def compile_query(text, stored=False):
    return build_ads_query(parse_query(text), build_catalog(API_VERSION), stored=stored)


def compile_to_gaql(text):
    query = compile_query(text)
    return query.build_gaql(query.resolve_dates(TODAY, 7))


@pytest.mark.parametrize(
    "text",
    [
        "SELECT campaign.id, campaign.name FROM campaign",
        "SELECT customer.id FROM customer",
        "SELECT campaign.id FROM campaign WHERE campaign.status IN (ENABLED, PAUSED)",
        "SELECT campaign.id FROM campaign WHERE campaign.name NOT LIKE 'a[_]%'",
        r"SELECT campaign.id FROM campaign WHERE campaign.name REGEXP_MATCH '(?i)it\'s \\d+ OR more'",
        "SELECT campaign.id FROM campaign WHERE campaign.labels CONTAINS NONE ('customers/1/labels/2')",
        "SELECT ad_group.type FROM ad_group WHERE ad_group.cpc_bid_micros IS NOT NULL PARAMETERS include_drafts = true",
        "SELECT segments.month FROM customer WHERE segments.month BETWEEN '2020-01-01' AND '2020-06-01'",
        f"SELECT metrics.ctr FROM campaign WHERE metrics.average_cpc > 5 AND {LAST_WEEK} ORDER BY metrics.ctr LIMIT 5",
    ],
)
def test_gaql_is_sent_unchanged(text):
    assert compile_to_gaql(text) == text


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("[Device] <> 'Computers'", "segments.device != DESKTOP"),
        ("Device IN ('Tablets with full browsers', 'mobile')", "segments.device IN (TABLET, MOBILE)"),
        ("NOT (CampaignStatus IN ('removed'))", "campaign.status NOT IN (REMOVED)"),
        ("CampaignName NOT LIKE '%it''s \\ OR%'", r"campaign.name NOT LIKE '%it\'s \\ OR%'"),
        ("(Cost >= 0.07 AND (CampaignId = '12'))", "metrics.cost_micros >= 70000 AND campaign.id = 12"),
        ("AverageCpc BETWEEN -1 AND 2.5 -- cheap", "metrics.average_cpc BETWEEN -1000000 AND 2500000"),
        ("metrics.cost > 5 AND cost_micros > 5", "metrics.cost_micros > 5000000 AND metrics.cost_micros > 5"),
        ("Name LIKE '[[]Brand[]] 5[%]%'", "campaign.name LIKE '[[]Brand[]] 5[%]%'"),
        ("c.Ctr > .5 AND c.Name IS NOT NULL;", "metrics.ctr > 0.5 AND campaign.name IS NOT NULL"),
    ],
)
def test_sql_conditions_are_translated(condition, expected):
    table = "GoogleAdWords.[CampaignPerformance] AS c"
    assert compile_to_gaql(f"select Clicks from {table} where {condition}").endswith(
        f"WHERE {expected} AND {LAST_WEEK}"
    )


@pytest.mark.parametrize(
    ("condition", "first", "last"),
    [
        ("StartDate = '2026-01-05' AND EndDate = '20260107'", "2026-01-05", "2026-01-07"),
        ("StartDate >= '2026-03-01'", "2026-03-01", "2026-03-17"),
        ("EndDate = '2026-01-31'", "2026-01-25", "2026-01-31"),
        ("EndDate = '2030-01-01'", "2026-03-11", "2030-01-01"),
        ("Date > '2026-01-01' AND Date < '2026-01-04'", "2026-01-02", "2026-01-03"),
        ("Date IN ('2026-01-09', '2026-01-01', '2026-01-05')", "2026-01-01", "2026-01-09"),
        ("segments.date DURING LAST_30_DAYS", "2026-02-16", "2026-03-17"),
        ("segments.date DURING LAST_MONTH", "2026-02-01", "2026-02-28"),
        ("segments.date DURING THIS_WEEK_SUN_TODAY", "2026-03-15", "2026-03-18"),
        ("segments.date DURING LAST_BUSINESS_WEEK", "2026-03-09", "2026-03-13"),
    ],
)
def test_date_conditions_are_sent_as_a_fixed_range(condition, first, last):
    assert compile_to_gaql(f"SELECT Clicks FROM campaign WHERE {condition}").endswith(f"BETWEEN '{first}' AND '{last}'")


def test_basic_mode_compiles_to_the_same_query_as_sql():
    basic = {"name": "a", "resource": "keyword_view", "filters": ["clicks > 1", "segments.device = MOBILE"], "limit": 9}
    query = build_ads_query(parse_query_spec(basic, "").parse_selection(), build_catalog(API_VERSION), stored=False)
    assert query == compile_query("SELECT * FROM KeywordsPerformance WHERE Clicks > 1 AND Device = 'Mobile' LIMIT 9")
    assert [column.name for column in query.fetched_columns][:4] == [
        "date",
        "ad_group_id",
        "criterion_id",
        "keyword_text",
    ]
    assert query.fetched_columns[-1].name == "device"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("SELECT Date, Clicks, CampaignName FROM AdGroupPerformance", "date ad_group_id"),
        ("SELECT Date, CampaignName FROM GeoPerformance", "date country_criterion_id location_type campaign_id"),
        ("SELECT Id AS ad, Device FROM AdPerformance", "ad device ad_group_id"),
        ("SELECT asset.name FROM asset", "asset_resource_name"),
        ("SELECT ExternalCustomerId, customer.id FROM AccountPerformance", ""),
    ],
)
def test_a_stored_query_is_keyed_by_its_ids_and_segments(text, key):
    assert list(compile_query(text, stored=True).table_schema["key"]) == ["customer_id", *key.split()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT Clicks FROM campaign WHERE Clicks > 1 OR Cost > 1", "only with AND"),
        ("SELECT campaign.id FROM campaign WHERE (campaign.id = 1 OR campaign.id = 2)", "only with AND"),
        ("SELECT a.Clicks FROM campaign a LEFT JOIN ad_group b ON a.Id = b.CampaignId", "one resource at a time"),
        ("SELECT campaign.id FROM campaign, ad_group", "one resource at a time"),
        ("SELECT Id FROM campaign WHERE Id IN (SELECT CampaignId FROM ad_group)", "one resource at a time"),
        ("SELECT Device, Clicks FROM campaign GROUP BY Device", "no grouping"),
        ("SELECT SUM(Clicks) FROM campaign", "no grouping"),
        ("SELECT DISTINCT Device FROM campaign", "no grouping"),
        ("SELECT Cost / Clicks FROM campaign", "Calculate in the warehouse"),
        ("SELECT Name -> '' FROM campaign", "cannot run '->'"),
        ("SELECT Clicks FROM campaign LIMIT 5 OFFSET 5", "OFFSET"),
        ("SELECT Clicks FROM campaign LIMIT 0", "LIMIT cannot be 0"),
        ("SELECT Clicks FROM campaign WHERE NOT (Clicks > 1 AND Cost > 1)", "Compare a field"),
        ("SELECT Clicks FROM campaign WHERE Name LIKE 'a!%' ESCAPE '!'", "cannot run"),
        ("SELECT Clicks FROM campaign WHERE Name = NULL", "cannot run 'NULL'"),
        ("SELECT Clicks FROM ad_group WHERE CampaignName != AdGroupName", "cannot compare one field with another"),
        ("SELECT Clicks FROM campaign WHERE Name IN ('a', TRUE)", "Put text in single quotes"),
        ("SELECT Clicks FROM campaign WHERE Name LIKE '%[Brand]%'", "write [[] for ["),
        ("SELECT Cost AS [a b], Impressions Clicks FROM campaign", "lacks a comma before 'Clicks'"),
        ("SELECT metrics.impressions [clicks] FROM campaign", "lacks a comma before 'clicks'"),
        ("SELECT Clicks FROM campaign; DROP TABLE campaign", "not one SELECT"),
        ("SELECT Clicks FROM campaign WHERE Name = 'open", "not closed"),
        ("SELECT campaign.id FROM campaign WHERE campaign.id ~ 1", "'~' where an operator should be"),
        ("SELECT Clics FROM campaign", "Did you mean Clicks"),
        ("SELECT Clicks FROM CampainPerformance", "Did you mean CampaignPerformance"),
        ("SELECT AveragePosition FROM campaign", "Use TopImpressionPercentage"),
        ("SELECT StartDate FROM campaign", "only sets the query's date range"),
        ("SELECT Clicks FROM campaign WHERE Device = 'Fridge'", "It is one of"),
        ("SELECT Clicks FROM campaign WHERE Clicks = '1 AND x'", "Give a number"),
        ("SELECT Clicks FROM campaign WHERE StartDate = '2026-02-30'", "not a date"),
        ("SELECT Clicks FROM campaign WHERE StartDate = '2026-02-03' AND EndDate = '2026-02-01'", "after its end"),
        ("SELECT Clicks AS currency FROM campaign", "two columns called currency"),
        (f"SELECT Clicks AS {'x' * 64} FROM campaign", "cannot be a column's name"),
        pytest.param(f"SELECT {'(' * 999}Clicks{')' * 999} FROM campaign", "8 deep", id="parentheses"),
        pytest.param(f"SELECT Id FROM campaign WHERE Id = {'- ' * 9999} 1", "cannot be parsed", id="signs"),
        pytest.param(f"SELECT Id FROM campaign WHERE {'Id = 1 AND ' * 5000} Id = 1", "limit of 500", id="ands"),
        pytest.param("SELECT campaign.id '" + "\\'" * 49_000, "where FROM should be", id="quotes"),
        pytest.param("x" * 100_001, "100,000 characters", id="length"),
    ],
)
def test_an_unsupported_query_is_rejected_with_the_reason(text, message):
    with pytest.raises(Problem, match=re.escape(message)):
        compile_to_gaql(text)


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("money", "cost_micros average_cpc average_cpm average_cost cost_per_conversion trueview_average_cpv"),
        ("millionths", "hotel_commission_rate_micros"),
        ("numeric", "conversions all_conversions conversions_value conversions_value_by_conversion_date"),
        ("float", "ctr conversions_value_per_cost value_per_conversion cost_per_conversion_p_value"),
    ],
)
def test_metrics_have_the_expected_kind(kind, names):
    assert {build_catalog(API_VERSION).fields[f"metrics.{name}"].kind for name in names.split()} == {kind}


def test_an_amount_with_its_own_currency_adds_the_currency_field():
    assert compile_to_gaql("SELECT Price FROM shopping_product") == (
        "SELECT shopping_product.price_micros, shopping_product.currency_code FROM shopping_product"
    )


@pytest.mark.parametrize("alias", ["day", "date", "[Day]", '"Day"', "'Day'", "`Day`", "end", "first"])
def test_a_column_alias_may_use_any_quoting(alias):
    assert (
        compile_query(f"SELECT Date AS {alias} FROM campaign").fetched_columns[0].name == alias.strip("[]\"'`").lower()
    )


def test_legacy_names_are_accepted_even_if_they_are_sql_keywords():
    names = [*load_data_file("old_names")["fields"], "Date", "Week", "Month", "Year", "Name", "BiddingStrategyType"]
    *_, last_column = columns = compile_query(f"SELECT {', '.join(names)} FROM CampaignPerformance").fetched_columns
    assert (len(columns), last_column.field_name) == (len(names), "campaign.bidding_strategy_type")
    assert compile_query("SELECT c.* FROM CampaignPerformance c") == compile_query("SELECT * FROM campaign")


def list_bundled_field_names():
    resources = [resolve_resource(name, build_catalog(API_VERSION)) for name in load_data_file("resources")]
    names = {name for resource in resources for name in (*resource.default_fields, *resource.aliases.values())}
    return names | set(load_data_file("old_names")["fields"].values())


def test_every_bundled_field_name_exists():
    assert list_bundled_field_names() - build_catalog(API_VERSION).fields.keys() == set()


def test_all_default_fields_are_selectable_in_the_recorded_catalog(shared_data):
    recorded = json.loads((shared_data / "ads" / "gaql_fields_2025-10.json").read_text())
    selectable = {name for entry in recorded for name in entry["selectable"]}
    catalog = build_catalog(API_VERSION)
    resources = [
        resolve_resource(name, catalog) for name in catalog.resources & {entry["resource"] for entry in recorded}
    ]
    assert len(resources) > 150
    bundled_names = list_bundled_field_names() | {name for resource in resources for name in resource.default_fields}
    assert bundled_names - selectable == set()
    for name in selectable & catalog.fields.keys():
        assert compile_query(f"SELECT {name} AS value FROM campaign").fetched_columns[0].field_name == name


def test_every_selectable_field_has_a_valid_and_distinct_column_name(shared_data):
    catalog = build_catalog(API_VERSION)
    for entry in json.loads((shared_data / "ads" / "gaql_fields_2025-10.json").read_text()):
        names_by_column = defaultdict(list)
        for name in sorted(catalog.fields.keys() & entry["selectable"]):
            names_by_column[derive_column_name(name, catalog.fields[name])].append(name)
        assert [name for name in names_by_column if not re.fullmatch("[a-z][a-z0-9_]{0,62}", name)] == []
        for names in (names for names in names_by_column.values() if len(names) > 1):
            columns = compile_query(f"SELECT {', '.join(names)} FROM campaign").fetched_columns
            assert len({column.name for column in columns}) == len(names)
            assert names == ["metrics.cross_device_conversions_value", "metrics.cross_device_conversions_value_micros"]


def test_long_column_names_are_shortened_to_distinct_names():
    fields = build_catalog(API_VERSION).fields.values()
    names = [(field.owner, derive_column_name(field.name, field)) for field in fields if len(field.name) > 70]
    assert len(set(names)) == len(names) > 146
    assert max(len(name) for _, name in names) <= 63


def test_a_shortened_column_name_is_stable():
    field_name = "campaign.video_campaign_settings.video_ad_inventory_control.allow_in_stream"
    assert (
        compile_query(f"SELECT {field_name} FROM campaign").fetched_columns[0].name
        == "settings_video_ad_inventory_control_allow_in_stream_d1554d"
    )


QUERY_TOKENS = """SELECT FROM WHERE AND OR NOT IN IS NULL LIKE BETWEEN DURING ORDER BY DESC LIMIT AS PARAMETERS
    CONTAINS ANY
    CASE WHEN END CAST INTERVAL WITH ON TRUE campaign campaign.id campaign.labels Clicks Cost Device Date StartDate
    [Name] [] "x" * , . ; ( ) ( ) = < >= <> - + ? :a @ $ { } 0 1 1e999 2.5 0x1F '' 'a' '2026-01-01' ' " \\ /* -- TODAY
    """.split()  # noqa: SIM905
PREFIXES = ["", "SELECT", "SELECT Clicks FROM", "SELECT Clicks FROM campaign", "SELECT campaign.id FROM campaign WHERE"]
PREFIXES += [f"SELECT * FROM campaign WHERE {name}" for name in ("Date", "Cost", "Name", "Device =", "Date >")]


@settings(max_examples=1500)
@given(st.sampled_from(PREFIXES), st.lists(st.sampled_from(QUERY_TOKENS) | st.text(max_size=3), max_size=8))
def test_any_text_raises_a_problem_or_compiles_to_valid_gaql(prefix, tokens):
    with suppress(Problem):
        assert grammar.parse_gaql(compile_to_gaql(" ".join([prefix, *tokens]))).resource


@given(st.text(st.characters(min_codepoint=32, exclude_categories=["Cs"]) | st.sampled_from("'\"\\ "), max_size=30))
def test_string_literals_are_preserved_in_both_languages(value):
    as_sql, as_gaql = value.replace("'", "''"), value.replace("\\", "\\\\").replace('"', '\\"')
    for text in (
        f"SELECT Id FROM CampaignPerformance WHERE Name = '{as_sql}'",
        f'SELECT campaign.id FROM campaign WHERE campaign.name = "{as_gaql}"',
    ):
        assert grammar.parse_gaql(compile_to_gaql(text)).conditions == [("campaign.name", "=", [value])]


NAMES = st.sampled_from(["Clicks", "campaign.id", "Date", "ad_group_ad.ad.type"])
PREDICATES = st.sampled_from(
    ["= 1", "!= 'a b'", ">= -2.5", "NOT IN (1, 2)", "NOT LIKE '%'", "IS NOT NULL", "BETWEEN 1 AND 2"]
)


@given(st.lists(NAMES, min_size=1), st.lists(st.tuples(NAMES, PREDICATES), max_size=5), NAMES, st.integers(1, 10**6))
def test_the_two_parsers_agree_where_their_languages_overlap(fields, conditions, order, limit):
    where = f"WHERE {' AND '.join(map(' '.join, conditions))}" if conditions else ""
    text = f"SELECT {', '.join(fields)} FROM campaign {where} ORDER BY {order} DESC LIMIT {limit}"
    assert parse_sql(text) == parse_gaql(text)
    assert len(parse_sql(text).conditions) == len(conditions)


SQL_CONDITIONS = [
    ("Clicks >= 7", "metrics.clicks", ">=", None, [7]),
    ("Clicks = 0", "metrics.clicks", "=", "!=", [0]),
    ("Cost < 2.5", "metrics.cost_micros", "<", None, [2_500_000]),
    ("Id NOT IN (3, 4)", "campaign.id", "NOT IN", "IN", [3, 4]),
    ("[Name] LIKE 'a AND b%'", "campaign.name", "LIKE", "NOT LIKE", ["a AND b%"]),
    ("c.Name <> '-- or'", "campaign.name", "!=", "=", ["-- or"]),
    ("Name IS NOT NULL", "campaign.name", "IS NOT NULL", "IS NULL", []),
]


@given(st.lists(st.tuples(st.sampled_from(SQL_CONDITIONS), st.integers(0, 3)), min_size=1, max_size=5), st.data())
def test_nested_conditions_keep_their_meaning(cases, data):
    where, expected = "", []
    for (text, field, operator, negated_operator, values), depth in cases:
        whitespace = data.draw(st.sampled_from([" ", "\n\t", " /* AND Clicks = 1 */ ", " -- NOT\n"]))
        wrapped = f"{'NOT (' if negated_operator else '('}" * depth + text + ")" * depth
        where = f"({where}){whitespace}AND{whitespace}{wrapped}" if where else wrapped
        expected.append((field, negated_operator if negated_operator and depth % 2 else operator, values))
    *conditions, date_condition = grammar.parse_gaql(
        compile_to_gaql(f"SELECT Id, Clicks FROM CampaignPerformance c WHERE {where}")
    ).conditions
    assert (conditions, date_condition.name) == (expected, "segments.date")


@pytest.mark.parametrize("prefix", ["SELECT Id FROM campaign WHERE ", "SELECT campaign.id FROM campaign WHERE "])
@pytest.mark.parametrize("fragment", ["(", "NOT ", "- ", "'", "\\'", "/*", "[", "9", "CASE WHEN "])
def test_invalid_text_of_maximum_length_gives_a_short_error(prefix, fragment):
    with pytest.raises(Problem) as raised:
        compile_to_gaql(prefix + fragment * (99_000 // len(fragment)))
    assert len(str(raised.value)) < 500
