import subprocess
import sys

import pytest
from google.analytics.data_v1beta.types import RunReportRequest

from webfunnel.filters import MAX_NESTING, build_ga4_filters


def serialize_and_parse_request(filters):
    request_type = RunReportRequest.pb()
    return request_type.FromString(request_type(**filters).SerializeToString())


def build_string_filter(match_type, case_sensitive=False):
    return {"string_filter": {"match_type": match_type, "value": "Y", "case_sensitive": case_sensitive}}


def build_numeric_filter(operation, **value):
    return {"numeric_filter": {"operation": operation, "value": value}}


@pytest.mark.parametrize(
    ("leaf", "expected"),
    [
        ({"equals": "Y"}, build_string_filter("EXACT", case_sensitive=True)),
        ({"equals": "Y", "case_sensitive": False}, build_string_filter("EXACT")),
        ({"begins_with": "Y"}, build_string_filter("BEGINS_WITH")),
        ({"ends_with": "Y"}, build_string_filter("ENDS_WITH")),
        ({"contains": "Y", "case_sensitive": True}, build_string_filter("CONTAINS", case_sensitive=True)),
        ({"regex": "Y"}, build_string_filter("PARTIAL_REGEXP")),
        ({"full_regex": "Y"}, build_string_filter("FULL_REGEXP")),
        ({"in_list": ["a", "b"]}, {"in_list_filter": {"values": ["a", "b"], "case_sensitive": True}}),
        ({"empty": True}, {"empty_filter": {}}),
        ({"greater_than": 0}, build_numeric_filter("GREATER_THAN", int64_value=0)),
        ({"at_least": 0.5}, build_numeric_filter("GREATER_THAN_OR_EQUAL", double_value=0.5)),
        ({"less_than": 2}, build_numeric_filter("LESS_THAN", int64_value=2)),
        ({"at_most": 2}, build_numeric_filter("LESS_THAN_OR_EQUAL", int64_value=2)),
        (
            {"between": [1, 2.5]},
            {"between_filter": {"from_value": {"int64_value": 1}, "to_value": {"double_value": 2.5}}},
        ),
    ],
)
def test_every_match_type_is_serialized(read_expression, leaf, expected):
    filters = build_ga4_filters(read_expression({"field": "customEvent:x", **leaf}))
    assert filters == {"dimension_filter": {"filter": {"field_name": "customEvent:x", **expected}}}
    assert [serialize_and_parse_request(filters).dimension_filter.filter.WhichOneof("one_filter")] == list(expected)


def test_dimensions_and_metrics_are_split_into_separate_filters(read_expression):
    city = {"filter": {"field_name": "city", **build_string_filter("CONTAINS")}}
    region = {"filter": {"field_name": "region", **build_string_filter("CONTAINS")}}
    assert build_ga4_filters(read_expression("city=@Y,region=@Y;sessions==5;region!@Y")) == {
        "dimension_filter": {
            "and_group": {"expressions": [{"or_group": {"expressions": [city, region]}}, {"not_expression": region}]}
        },
        "metric_filter": {"filter": {"field_name": "sessions", **build_numeric_filter("EQUAL", int64_value=5)}},
    }


def test_blank_filter_adds_no_request_fields():
    assert build_ga4_filters(None) == {}


def test_filter_at_max_nesting_round_trips_through_protobuf(read_expression):
    tree = "city==a;city==b,ga:campaign!@not set"
    for level in range(MAX_NESTING):
        tree = {"and" if level % 2 else "or": [tree, f"hour>{level}"]}
    group = serialize_and_parse_request(build_ga4_filters(read_expression(tree))).dimension_filter
    for level in reversed(range(MAX_NESTING)):
        group, leaf = (group.and_group if level % 2 else group.or_group).expressions
        assert leaf.filter.numeric_filter.value.int64_value == level
    assert group.and_group.expressions[0].filter.string_filter.value == "a"


def test_reading_a_simple_filter_does_not_import_slow_modules():
    script = (
        "import sys; from webfunnel.filters import *;"
        "build_ga4_filters(read_step_filter('ga:eventAction==Sign Up', FieldCatalog.load_standard()));"
        "print([name for name in ('airflow', 'google.protobuf', 'grpc', 're2') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
