"""Translates a syntax tree into an expression with GA4 field names and values."""

from collections.abc import Mapping, Sequence

from webfunnel.filters.catalog import FieldCatalog
from webfunnel.filters.criteria import build_dimension_criterion, build_metric_criteria
from webfunnel.filters.errors import FilterError
from webfunnel.filters.expression import (
    Between,
    Comparison,
    Condition,
    Criterion,
    Expression,
    Number,
    OneOf,
    Pattern,
    build_conjunction,
    build_disjunction,
    negate_expression,
)
from webfunnel.filters.fields import Field, resolve_field
from webfunnel.filters.syntax import SyntaxNode, Term
from webfunnel.filters.ua_values import translate_numeric_criterion, translate_text_criterion

_FRACTION_METRICS = {"bounceRate", "engagementRate", "sessionKeyEventRate", "userKeyEventRate"}


def translate_node(node: SyntaxNode, catalog: FieldCatalog, field_map: Mapping[str, str]) -> Expression:
    """Return the expression for `node`. Raise `FilterError` if a field or value cannot be translated."""
    if isinstance(node, Term):
        field = resolve_field(node, catalog, field_map)
        source_values = tuple(value for value in node.values if isinstance(value, str))
        return build_disjunction(
            Condition(field.name, criterion, field.is_metric, location=node.location, source_values=source_values)
            for criterion in _translate_criteria(node, field)
        )
    operands = [translate_node(operand, catalog, field_map) for operand in node.operands]
    if node.operator == "not":
        return negate_expression(operands[0])
    return build_conjunction(operands) if node.operator == "and" else build_disjunction(operands)


def _translate_criteria(term: Term, field: Field) -> Sequence[Criterion]:
    """Return the GA4 criteria whose disjunction is equivalent to `term`."""
    if field.is_metric:
        criteria = [translate_numeric_criterion(criterion, field) for criterion in build_metric_criteria(term)]
        if field.name in _FRACTION_METRICS and (max_value := max(map(_get_max_value, criteria))) > 1:
            raise FilterError.from_location(
                term.location,
                f"{field.name} ranges from 0 to 1 in GA4, but is compared with {max_value}",
                "Write 50% as 0.5 after a GA4 name, and as 50 after ga:bounceRate.",
            )
        return criteria
    criterion = build_dimension_criterion(term)
    return translate_text_criterion(criterion, field, term) if isinstance(criterion, OneOf | Pattern) else [criterion]


def _get_max_value(criterion: Comparison | Between) -> Number:
    return criterion.number if isinstance(criterion, Comparison) else criterion.high
