"""The canonical text of an expression.

This text is hashed into stored fingerprints, so changing it reloads the history of every step and report.
"""

import json

from webfunnel.filters.expression import (
    REGEX_KINDS,
    And,
    Between,
    Comparison,
    Condition,
    Empty,
    Expression,
    Not,
    OneOf,
    Or,
    Pattern,
)

# A logical operator with its unordered operands, or a serialized condition.
_NormalForm = tuple[str, frozenset["_NormalForm"]] | str


def canonicalize_filter(expression: Expression | None) -> str:
    """Return a text for `expression` that does not depend on its syntax, operand order or duplicate operands."""
    return "all" if expression is None else _serialize_form(_normalize_expression(expression))


def _normalize_expression(expression: Expression) -> _NormalForm:
    match expression:
        case And(operands):
            return _build_group("and", [_normalize_expression(operand) for operand in operands])
        case Or(operands):
            return _build_group("or", [_normalize_expression(operand) for operand in operands])
        case Not(condition):
            operator, predicates = _expand_condition(condition)
            return _build_group("or" if operator == "and" else "and", [f"not({predicate})" for predicate in predicates])
        case Condition():
            operator, predicates = _expand_condition(expression)
            return _build_group(operator, list(predicates))


def _expand_condition(condition: Condition) -> tuple[str, list[str]]:
    """Return a logical operator and single-value predicates, so that a list or range equals its expanded form."""
    field = condition.field
    match condition.criterion:
        case OneOf(values, case_sensitive):
            return "or", [_serialize_text_match(field, "equals", value, case_sensitive) for value in values]
        case Pattern(kind, value, case_sensitive):
            return "or", [_serialize_text_match(field, kind, value, case_sensitive)]
        case Comparison(operator, number):
            return "or", [f"{field} {operator} {json.dumps(number)}"]
        case Between(low, high):
            return "and", [f"{field} >= {json.dumps(low)}", f"{field} <= {json.dumps(high)}"]
        case Empty():
            return "or", [f"{field} empty"]


def _serialize_text_match(field: str, match_type: str, value: str, case_sensitive: bool) -> str:
    if case_sensitive:
        return f"{field} {match_type} {json.dumps(value)}"
    # Lowercasing a regex would change its meaning: \d is not \D.
    normalized_value = value if match_type in REGEX_KINDS else value.lower()
    return f"{field} {match_type}/i {json.dumps(normalized_value)}"


def _build_group(operator: str, forms: list[_NormalForm]) -> _NormalForm:
    operands: set[_NormalForm] = set()
    for form in forms:
        operands |= form[1] if isinstance(form, tuple) and form[0] == operator else {form}
    return operands.pop() if len(operands) == 1 else (operator, frozenset(operands))


def _serialize_form(form: _NormalForm) -> str:
    if isinstance(form, str):
        return form
    operator, operands = form
    return f"{operator}({', '.join(sorted(map(_serialize_form, operands)))})"
