"""Formats an expression as English text for the commands and the web UI."""

from webfunnel.filters.errors import join_with_or, quote_text
from webfunnel.filters.expression import (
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

# The affirmative and the negated verb.
_PATTERN_VERBS = {
    "begins_with": ("begins with", "does not begin with"),
    "ends_with": ("ends with", "does not end with"),
    "contains": ("contains", "does not contain"),
    "regex": ("matches", "does not match"),
    "full_regex": ("fully matches", "does not fully match"),
}
_OPERATOR_LABELS = {"=": "", "<": "less than ", "<=": "at most ", ">": "more than ", ">=": "at least "}


def describe_filter(expression: Expression | None) -> str:
    """Return `expression` as text, such as `city is "York" AND hour is not "09"`."""
    match expression:
        case None:
            return "all visitors"
        case And(operands):
            return " AND ".join(map(_describe_operand, operands))
        case Or(operands):
            return " OR ".join(map(_describe_operand, operands))
        case Not(condition):
            return f"{condition.field} {_describe_predicate(condition, negated=True)}"
        case Condition():
            return f"{expression.field} {_describe_predicate(expression, negated=False)}"


def _describe_operand(expression: Expression) -> str:
    return f"({describe_filter(expression)})" if isinstance(expression, And | Or) else describe_filter(expression)


def _describe_predicate(condition: Condition, negated: bool) -> str:
    verb = "is not" if negated else "is"
    match condition.criterion:
        case OneOf(values, case_sensitive):
            return f"{verb} {_describe_values(values, case_sensitive)}"
        case Pattern(kind, value, case_sensitive):
            return f"{_PATTERN_VERBS[kind][negated]} {_describe_values((value,), case_sensitive)}"
        case Comparison(operator, number):
            return f"{verb} {_OPERATOR_LABELS[operator]}{number}"
        case Between(low, high):
            return f"{verb} between {low} and {high}"
        case Empty():
            return f"{verb} empty"


def _describe_values(values: tuple[str, ...], case_sensitive: bool) -> str:
    return join_with_or(map(quote_text, values)) + ("" if case_sensitive else " (any case)")
