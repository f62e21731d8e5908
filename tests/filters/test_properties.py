from hypothesis import given, settings
from hypothesis import strategies as st

from webfunnel.filters import (
    And,
    FieldCatalog,
    FilterError,
    Not,
    Or,
    build_ga4_filters,
    canonicalize_filter,
    describe_filter,
    read_filter,
    read_step_filter,
)

fast_settings = settings(derandomize=True, database=None, deadline=None, max_examples=100)

FLAGS = "abcd"
flag_terms = st.tuples(st.sampled_from(FLAGS), st.booleans())
flag_groups = st.lists(st.lists(flag_terms, min_size=1, max_size=3), min_size=1, max_size=3)
true_flags = st.sets(st.sampled_from(FLAGS))

FRAGMENTS = [
    *("city", "ga:eventAction", "ga:userType", "sessions", "customEvent:", "and: ", "not: ", "field: "),
    *("==", "!=", "=@", "=~", "<>", ">", "%3D", "1", "_", "e9", "\0", "\ud800", "- ", "\n", "? "),
    *";,\\ ()[]{}\"'#&*!|:",
]
random_texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=2), max_size=8).map("".join)
prefixes = st.sampled_from(["", "city=~", "ga:userType=@", "sessions>", "or: [", "{field: city, ", '{"not": "'])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | random_texts
leaves = st.builds(
    lambda field, match_type, value: {"field": field, match_type: value},
    st.sampled_from(["city", "sessions", "ga:userType", "ga:eventAction", "ga:bounceRate"]),
    st.sampled_from(["equals", "in_list", "regex", "contains", "between", "at_most", "empty", "and"]),
    scalars | st.lists(scalars, max_size=3),
)


def format_filter_text(groups):
    return ";".join(
        ",".join(f"customEvent:{flag}{'==' if expected_state else '!='}1" for flag, expected_state in group)
        for group in groups
    )


def evaluate_expression(expression, flags):
    if isinstance(expression, And | Or):
        combine = all if isinstance(expression, And) else any
        return combine(evaluate_expression(operand, flags) for operand in expression.operands)
    if isinstance(expression, Not):
        return not evaluate_expression(expression.operand, flags)
    return expression.field.removeprefix("customEvent:") in flags


@fast_settings
@given(st.lists(st.text("ab é,;\\%.\"'(", min_size=1), min_size=1, max_size=3))
def test_escaped_values_round_trip(read_expression, values):
    escaped = [value.replace("\\", "\\\\").replace(",", "\\,").replace(";", "\\;") for value in values]
    assert read_expression(",".join(f"city=@{value}" for value in escaped)) == read_expression(
        {"or": [{"field": "city", "contains": value} for value in values]}
    )


@fast_settings
@given(flag_groups, true_flags)
def test_or_has_higher_precedence_than_and_and_not_negates(read_expression, groups, flags):
    expected = all(any((flag in flags) == expected_state for flag, expected_state in group) for group in groups)
    assert evaluate_expression(read_expression(format_filter_text(groups)), flags) == expected
    assert evaluate_expression(read_expression({"not": format_filter_text(groups)}), flags) != expected


@fast_settings
@given(flag_groups)
def test_canonical_text_ignores_operand_order_and_source_format(read_expression, groups):
    tree = {"and": [{"or": [format_filter_text([[term]]) for term in group[::-1]]} for group in groups[::-1]]}
    assert canonicalize_filter(read_expression(tree)) == canonicalize_filter(
        read_expression(format_filter_text(groups))
    )


@settings(fast_settings, max_examples=400)
@given(st.builds(str.__add__, prefixes, random_texts) | leaves, st.sampled_from([read_filter, read_step_filter]))
def test_arbitrary_input_is_parsed_or_raises_filter_error(source, reader):
    try:
        expression = reader(source, FieldCatalog.load_standard())
    except FilterError as error:
        output = str(error)
    else:
        output = describe_filter(expression) + canonicalize_filter(expression)
        assert bool(build_ga4_filters(expression)) == bool(not isinstance(source, str) or source.strip("{} ").strip())
    assert output.isprintable()


@fast_settings
@given(prefixes, random_texts.filter(bool))
def test_long_random_input_is_parsed_or_rejected_with_a_short_message(prefix, fragment):
    try:
        read_filter(prefix + fragment * (9_900 // len(fragment)), FieldCatalog.load_standard())
    except FilterError as error:
        output = str(error)
        assert len(output) < 1_000
