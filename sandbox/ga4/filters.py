"""Compiles a FilterExpression or FunnelFilterExpression to a SQL condition with bound parameters."""

from collections.abc import Callable
from typing import Any

import re2
from google.analytics.data_v1beta.types import Filter

from sandbox.ga4.errors import build_invalid_argument_error, build_unsupported_error

_Match = Filter.StringFilter.MatchType
_Operation = Filter.NumericFilter.Operation

_STRING_PREDICATES = {
    _Match.MATCH_TYPE_UNSPECIFIED: "{} = {}",
    _Match.EXACT: "{} = {}",
    _Match.BEGINS_WITH: "starts_with({}, {})",
    _Match.ENDS_WITH: "ends_with({}, {})",
    _Match.CONTAINS: "contains({}, {})",
}
_REGEX_FUNCTIONS = {_Match.FULL_REGEXP: "regexp_full_match", _Match.PARTIAL_REGEXP: "regexp_matches"}
_OPERATORS = {
    _Operation.EQUAL: "=",
    _Operation.LESS_THAN: "<",
    _Operation.LESS_THAN_OR_EQUAL: "<=",
    _Operation.GREATER_THAN: ">",
    _Operation.GREATER_THAN_OR_EQUAL: ">=",
}


class Bindings:
    """The parameters of one statement. Calling the instance stores a value and returns its placeholder."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def __call__(self, value: object) -> str:
        self.values.append(value)
        return f"${len(self.values)}"


def compile_filter(expression: Any, get_field_sql: Callable[[str], str], bind: Bindings) -> str:
    """Return the SQL condition for `expression`. `get_field_sql` maps a field name to its SQL expression."""
    match kind := expression.WhichOneof("expr"):
        case "and_group" | "or_group":
            parts = [compile_filter(part, get_field_sql, bind) for part in getattr(expression, kind).expressions]
            if not parts:
                raise build_invalid_argument_error("A FilterExpressionList must have at least one expression.")
            return "(" + (" and " if kind == "and_group" else " or ").join(parts) + ")"
        case "not_expression":
            return f"(not {compile_filter(expression.not_expression, get_field_sql, bind)})"
        case "funnel_event_filter":
            if expression.funnel_event_filter.HasField("funnel_parameter_filter_expression"):
                raise build_unsupported_error("funnelParameterFilterExpression")
            return f"{get_field_sql('eventName')} = {bind(expression.funnel_event_filter.event_name)}"
        case "filter" | "funnel_field_filter":
            leaf = getattr(expression, kind)
            predicate = _compile_leaf(leaf, get_field_sql(leaf.field_name), bind)
            # A non-numeric string fails a numeric filter, and therefore matches its negation.
            return f"coalesce({predicate}, false)"
    raise build_invalid_argument_error(
        "A FilterExpression must have one of andGroup, orGroup, notExpression or filter."
    )


def _compile_leaf(leaf: Any, field: str, bind: Bindings) -> str:
    text, number = f"({field})::varchar", f"try_cast({field} as double)"
    match leaf.WhichOneof("one_filter"):
        case "string_filter":
            return _compile_string_filter(leaf.string_filter, text, bind)
        case "in_list_filter":
            if not leaf.in_list_filter.values:
                raise build_invalid_argument_error("An inListFilter must have at least one value.")
            case_function = "" if leaf.in_list_filter.case_sensitive else "lower"
            values = ", ".join(f"{case_function}({bind(value)})" for value in leaf.in_list_filter.values)
            return f"{case_function}({text}) in ({values})"
        case "numeric_filter":
            if leaf.numeric_filter.operation not in _OPERATORS:
                raise build_invalid_argument_error("A numericFilter must have an operation.")
            operator = _OPERATORS[leaf.numeric_filter.operation]
            return f"{number} {operator} {bind(_get_numeric_value(leaf.numeric_filter.value))}"
        case "between_filter":
            low, high = (
                _get_numeric_value(leaf.between_filter.from_value),
                _get_numeric_value(leaf.between_filter.to_value),
            )
            return f"{number} between {bind(low)} and {bind(high)}"
        case "empty_filter":
            return f"{text} in ('', '(not set)')"
    raise build_invalid_argument_error(f"The filter on {leaf.field_name} has no condition.")


def _compile_string_filter(string_filter: Any, text: str, bind: Bindings) -> str:
    if string_filter.match_type in _REGEX_FUNCTIONS:
        _check_regex(string_filter.value)
        options = "c" if string_filter.case_sensitive else "i"
        return f"{_REGEX_FUNCTIONS[string_filter.match_type]}({text}, {bind(string_filter.value)}, '{options}')"
    case_function = "" if string_filter.case_sensitive else "lower"
    return _STRING_PREDICATES[string_filter.match_type].format(
        f"{case_function}({text})", f"{case_function}({bind(string_filter.value)})"
    )


def _check_regex(pattern: str) -> None:
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern, options)
    except re2.error:
        raise build_invalid_argument_error(f"Invalid regular expression: {pattern}") from None


def _get_numeric_value(value: Any) -> float:
    if not (field_name := value.WhichOneof("one_value")):
        raise build_invalid_argument_error("A NumericValue must have an int64Value or a doubleValue.")
    return float(getattr(value, field_name))
