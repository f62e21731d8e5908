"""Converts an expression to the filter fields of a GA4 Data API request."""

from collections.abc import Callable
from typing import Any

from webfunnel.filters.errors import FilterError
from webfunnel.filters.expression import (
    NOT_SET,
    And,
    Between,
    Comparison,
    Condition,
    Criterion,
    Empty,
    Expression,
    Not,
    Number,
    OneOf,
    Or,
    Pattern,
    build_conjunction,
    iter_conditions,
)

_MATCH_TYPES = {
    "begins_with": "BEGINS_WITH",
    "ends_with": "ENDS_WITH",
    "contains": "CONTAINS",
    "regex": "PARTIAL_REGEXP",
    "full_regex": "FULL_REGEXP",
}
_OPERATIONS = {
    "=": "EQUAL",
    "<": "LESS_THAN",
    "<=": "LESS_THAN_OR_EQUAL",
    ">": "GREATER_THAN",
    ">=": "GREATER_THAN_OR_EQUAL",
}
# Funnel reports reject the web-only page dimensions and require the unified web and app dimensions.
_FUNNEL_FIELD_NAMES = {
    "pagePath": "unifiedPagePathScreen",
    "pagePathPlusQueryString": "unifiedPageScreen",
    "pageTitle": "unifiedScreenName",
}
_ANY_EVENT = Condition("eventName", Pattern("regex", ".", case_sensitive=False))


def build_ga4_filters(expression: Expression | None) -> dict[str, Any]:
    """Return the request's `dimension_filter` and `metric_filter` as dicts, omitting either if it has no conditions."""
    expressions = split_by_field_type(expression)
    return {
        key: _serialize_expression(subexpression, _serialize_report_condition)
        for key, subexpression in expressions.items()
    }


def build_funnel_step_filter(expression: Expression | None) -> dict[str, Any]:
    """Return a `FunnelFilterExpression` as a dict. If `expression` is None, it matches every event."""
    return _serialize_expression(expression or _ANY_EVENT, _serialize_funnel_condition)


def split_by_field_type(expression: Expression | None) -> dict[str, Expression]:
    """Return the subexpressions for `dimension_filter` and `metric_filter`, by request field.

    GA4 applies the first before aggregation and the second after it, so raise `FilterError` if OR joins a dimension
    and a metric.
    """
    if expression is None:
        return {}
    operands_by_key: dict[str, list[Expression]] = {}
    for operand in expression.operands if isinstance(expression, And) else (expression,):
        by_is_metric = {condition.is_metric: condition for condition in iter_conditions(operand)}
        if len(by_is_metric) > 1:
            metric, dimension = by_is_metric[True], by_is_metric[False]
            raise FilterError.from_location(
                metric.location,
                f"GA4 cannot join the metric {metric.field} and the dimension {dimension.field} by OR",
                "Join them by AND (;), or write two filters.",
            )
        operands_by_key.setdefault("metric_filter" if True in by_is_metric else "dimension_filter", []).append(operand)
    return {key: build_conjunction(operands) for key, operands in operands_by_key.items()}


def _serialize_expression(
    expression: Expression, serialize_leaf: Callable[[Condition], dict[str, Any]]
) -> dict[str, Any]:
    match expression:
        case And(operands) | Or(operands):
            group_key = "and_group" if isinstance(expression, And) else "or_group"
            expressions = [_serialize_expression(operand, serialize_leaf) for operand in operands]
            return {group_key: {"expressions": expressions}}
        case Not(condition):
            return {"not_expression": serialize_leaf(condition)}
        case Condition():
            return serialize_leaf(expression)


def _serialize_report_condition(condition: Condition) -> dict[str, Any]:
    return {"filter": {"field_name": condition.field, **_serialize_criterion(condition.criterion)}}


def _serialize_funnel_condition(condition: Condition) -> dict[str, Any]:
    if condition.is_metric:
        raise FilterError.from_location(
            condition.location,
            f"a step of an ordered funnel cannot filter on the metric {condition.field}",
            "Use a dimension.",
        )
    criterion = condition.criterion
    if isinstance(criterion, Empty):  # Funnel reports have no `empty_filter`.
        criterion = OneOf(("", NOT_SET), case_sensitive=True)
    field_name = _FUNNEL_FIELD_NAMES.get(condition.field, condition.field)
    return {"funnel_field_filter": {"field_name": field_name, **_serialize_criterion(criterion)}}


def _serialize_criterion(criterion: Criterion) -> dict[str, Any]:
    match criterion:
        case OneOf(values, case_sensitive):
            if len(values) == 1:
                return _build_string_filter("EXACT", values[0], case_sensitive)
            return {"in_list_filter": {"values": list(values), "case_sensitive": case_sensitive}}
        case Pattern(kind, value, case_sensitive):
            return _build_string_filter(_MATCH_TYPES[kind], value, case_sensitive)
        case Comparison(operator, number):
            return {"numeric_filter": {"operation": _OPERATIONS[operator], "value": _serialize_number(number)}}
        case Between(low, high):
            return {"between_filter": {"from_value": _serialize_number(low), "to_value": _serialize_number(high)}}
        case Empty():
            return {"empty_filter": {}}


def _build_string_filter(match_type: str, value: str, case_sensitive: bool) -> dict[str, Any]:
    return {"string_filter": {"match_type": match_type, "value": value, "case_sensitive": case_sensitive}}


def _serialize_number(number: Number) -> dict[str, Number]:
    return {"int64_value" if isinstance(number, int) else "double_value": number}
