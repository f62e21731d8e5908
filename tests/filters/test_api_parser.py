import json

import pytest
from google.analytics.data_v1beta import FilterExpression

from webfunnel.filters import build_ga4_filters

TREES = [
    {"and": ["country==France", {"or": ["pagePath=@shop", {"not": "pagePath=~^/a"}]}]},
    {"field": "pagePath", "begins_with": "/A", "case_sensitive": True},
    {"or": [{"field": "pagePath", "ends_with": "a"}, {"field": "pagePath", "full_regex": "a.*"}]},
    {"field": "country", "in_list": ["France", "Spain"], "case_sensitive": False},
    {"field": "country", "empty": False},
    {"and": ["sessions>1", "sessions>=2", "sessions<9", "sessions<=8.5", "totalUsers<>1_2.5"]},
]


def build_filter(field="country", **condition):
    return {"filter": {"fieldName": field, **condition}}


@pytest.mark.parametrize("uses_snake_case", [False, True])
@pytest.mark.parametrize("uses_enum_numbers", [False, True])
def test_json_of_the_official_client_reads_as_the_same_filter(read_expression, uses_snake_case, uses_enum_numbers):
    for expression in map(read_expression, TREES):
        [message] = map(FilterExpression, build_ga4_filters(expression).values())
        text = FilterExpression.to_json(
            message, preserving_proto_field_name=uses_snake_case, use_integers_for_enums=uses_enum_numbers
        )
        assert read_expression(text) == read_expression(json.loads(text)) == expression


def test_defaults_are_those_of_the_api(read_expression):
    expected = read_expression({"field": "country", "equals": "france", "case_sensitive": False})
    assert read_expression(build_filter(stringFilter={"value": "france"})) == expected
    assert read_expression("filter:\n  field_name: country\n  in_list_filter: {values: [france]}") == expected


def test_equal_compares_a_dimension_as_a_number(read_expression):
    source = build_filter("hour", numericFilter={"operation": "EQUAL", "value": {"int64Value": 7}})
    assert read_expression(source) == read_expression("hour<>7_7")


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ({"andGroup": {"expressions": []}}, "at least one filter"),
        ({"andGroup": ["country==France"]}, "a mapping is expected"),
        ({"andGrop": {}}, "Use andGroup"),
        ({"filter": {}, "notExpression": {}}, "exactly one of andGroup"),
        ({"filter": {"stringFilter": {"value": "a"}}}, "no fieldName"),
        (build_filter(), "exactly one of stringFilter"),
        (build_filter(stringFilter={"value": "a", "matchTyp": "EXACT"}), "Use matchType"),
        (build_filter(stringFilter={"value": "a", "matchType": "REGEXP"}), "PARTIAL_REGEXP"),
        (build_filter(stringFilter={"matchType": "EXACT"}), "has no value"),
        (build_filter(field_name="city", emptyFilter={}), "both of its forms"),
        (build_filter("sessions", numericFilter={"value": {"int64Value": 1}}), "operation cannot be"),
        (build_filter("sessions", numericFilter={"operation": "EQUAL", "value": 1}), "int64Value, doubleValue"),
    ],
)
def test_invalid_expression_names_the_cause(get_error_message, source, expected_message):
    assert expected_message in get_error_message(source)
