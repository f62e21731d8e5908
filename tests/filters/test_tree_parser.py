import json
from datetime import date

import pytest
import yaml

from webfunnel.filters import MAX_LENGTH, MAX_NESTING

TREE = {"and": ["city==York", {"not": {"or": [{"field": "hour", "equals": "09"}, "pageTitle=@🎉"]}}]}


@pytest.mark.parametrize(
    "source",
    [
        TREE,
        json.dumps(TREE, indent="\t"),
        yaml.safe_dump(TREE),
        yaml.safe_dump(TREE, default_flow_style=True),
    ],
)
def test_tree_in_any_format_equals_the_text_filter(read_expression, source):
    assert read_expression(source) == read_expression("city==York;hour!=09;pageTitle!@🎉")


@pytest.mark.parametrize("value", ["no", "on", "010", "1.10", "0x1F", "12:30", "2025-01-01", "true", "1_000"])
def test_yaml_scalars_are_not_converted(describe_source, value):
    assert describe_source(f"field: city\nequals: {value}") == f'city is "{value}"'


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('{"field": "appVersion", "equals": 1.10}', 'appVersion is "1.10"'),
        ("{field: city, equals: 'null'}", 'city is "null"'),
        ("{field: city, equals: ''}", 'city is ""'),
        ("{field: city, equals: ' a, b; #c'}", 'city is " a, b; #c"'),
        ("{field: city, in_list: [a,b], case_sensitive: False}", 'city is "a" or "b" (any case)'),
        ("{field: city, empty: false}", "city is not empty"),
        ("{field: sessions, in_list: [1, 2]}", "sessions is 1 OR sessions is 2"),
        ("# the north\nor:\n  - city==York\n  - city==Hull", 'city is "York" OR city is "Hull"'),
        ("not: city==York;hour==09", 'city is not "York" OR hour is not "09"'),
        ("not: {not: city==York}", 'city is "York"'),
        ("not: city==York,sessions>5", 'city is not "York" AND sessions is not more than 5'),
    ],
)
def test_tree_is_parsed(describe_source, source, expected):
    assert describe_source(source) == expected


@pytest.mark.parametrize(
    ("source", "location", "expected_message"),
    [
        ({"and": []}, "and", "at least one filter"),
        ({"or": "city==York"}, "or", "requires a list"),
        ({"and": ["city==York", {}]}, "and[1]", "a filter is expected"),
        ({"or": ["city==York", ""]}, "or[1], character 1", "a condition is missing"),
        ({"and": [{"not": "hour==09;cty==York"}]}, "and[0].not, character 10", "city"),
        ({"not": ["city==York"]}, "not", "a filter is expected"),
        ({"and": ["city==a"], "or": ["city==b"]}, "the root of the tree", "must be the only key"),
        ({"not": {"field": "city", "begin_with": "Y"}}, "not", "Use begins_with."),
        ({"not": {"equals": "York"}}, "not", "has no field name"),
        ({"not": {"field": "city"}}, "not", "but has 0"),
        ({"not": {"field": "city", "equals": "a", "contains": "b"}}, "not", "but has 2"),
        ({"not": {"field": "city", "in_list": []}}, "not", "at least one value"),
        ({"not": {"field": "city", "in_list": "York"}}, "not", "requires a list"),
        ({"not": {"field": "city", "contains": ""}}, "not", "empty value"),
        ({"not": {"field": "sessions", "between": [1]}}, "not", "two numbers"),
        ({"not": {"field": "sessions", "at_least": float("nan")}}, "not", "out of range"),
        ({"not": {"field": "countryId", "equals": False}}, "not", "in quotes"),
        ({"not": {"field": "hour", "equals": 8}}, "not", "in quotes"),
        ({"not": {"field": "date", "equals": date(2025, 1, 1)}}, "not", "in quotes"),
        ("not: {field: city, equals: a, case_sensitive: maybe}", "not", "true or false"),
        ("not:\n  field: city\n  equals:", "not", "no value"),
        ("not: {field: city, equals: null}", "not", "no value"),
        ("not: {field: city, equals: a, b}", "not", '"b" is unknown'),
        (r'{"not": {"field": "city", "regex": "\bYork"}}', "not", "backslash twice"),
        ("- city==York", "the root of the tree", "A list goes under"),
        ("[]", "the root of the tree", "a filter is expected"),
        ("not: city==a\nnot: city==b", "character 14", "twice"),
        ('{"not": "city==a", "not": "city==b"}', 'the key "not"', "twice"),
        ("and: [&a city==a, *a]", "character 7", "aliases"),
        ("field: city\nequals: !York", "character 21", "tags"),
        ("not: pageTitle==Order #5", "character 6", "drop the #"),
        ("and: [city==a,city==b]", "character 7", "could be the filter's OR"),
        ("and:\n- city==New\n  York", "character 8", "several lines"),
        ("not: city==a\n---\nnot: city==b", "character 1", "2 YAML documents"),
        ("# city==York", "character 1", "0 YAML documents"),
        ('{"and": ["city==a"', "character 19", "neither JSON nor YAML"),
        (r'not: "\UFFFFFFFF"', "character 1", "neither JSON nor YAML"),
    ],
)
def test_error_message_has_the_location_and_the_cause_or_hint(get_error_message, source, location, expected_message):
    message = get_error_message(source)
    assert f"at {location}:" in message
    assert expected_message in message


@pytest.mark.parametrize("convert_tree", [dict, json.dumps, yaml.safe_dump])
def test_nesting_limit(describe_source, get_error_message, convert_tree):
    tree = {"field": "city", "in_list": ["York"]}
    for _ in range(MAX_NESTING):
        tree = {"and": [tree]}
    assert describe_source(convert_tree(tree)) == 'city is "York"'
    assert "nested more than 20 levels deep" in get_error_message(convert_tree({"and": [tree]}))


@pytest.mark.parametrize("prefix", ["[", '{"not":', "{not: ", "- "])
def test_deeply_nested_text_is_rejected(get_error_message, prefix):
    assert "nested more than 20 levels deep" in get_error_message(prefix * (MAX_LENGTH // len(prefix)))


def test_exponential_cyclic_and_oversized_mappings_are_rejected(get_error_message):
    exponential_tree = "city==York"
    for _ in range(MAX_NESTING):
        exponential_tree = {"or": [exponential_tree] * 10}
    assert "more than 200 conditions" in get_error_message(exponential_tree)

    cyclic_tree = {}
    cyclic_tree["not"] = cyclic_tree
    assert "nested more than 20 levels deep" in get_error_message(cyclic_tree)

    assert "longer than 10,000" in get_error_message({"field": "city", "in_list": ["York"] * MAX_LENGTH})
