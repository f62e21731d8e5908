"""Filters over events: parse them, compile them to SQL with the Data API's semantics, and test them for overlap."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import combinations

from webfunnel.analyses.fields import FIELD_NAMES
from webfunnel.analyses.specs import EventSelector
from webfunnel.engines.dialects import Dialect
from webfunnel.filters import FieldCatalog, read_step_filter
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
    OneOf,
    Or,
    Pattern,
)

_STRING_PREDICATES = {
    "begins_with": "starts_with({}, {})",
    "ends_with": "ends_with({}, {})",
    "contains": "strpos({}, {}) > 0",
}


def parse_selector(selector: EventSelector, field_map: Mapping[str, str]) -> Expression | None:
    """Return the expression of an event name or a filter. A string without an operator is an event name."""
    if isinstance(selector, str) and selector.strip() and set(selector).isdisjoint("=!<>{,;"):
        return Condition("eventName", OneOf((selector.strip(),), case_sensitive=True))
    return parse_event_filter(selector, field_map)


def parse_event_filter(event_filter: EventSelector | None, field_map: Mapping[str, str]) -> Expression | None:
    """Return the expression of a filter over event fields, or None if the filter is empty."""
    common = FieldCatalog.load_standard()
    catalog = FieldCatalog(
        common.dimensions | FIELD_NAMES, common.metrics, common.aliases, accepts_any_custom_field=True
    )
    return read_step_filter(event_filter, catalog, field_map)


def compile_expression(expression: Expression | None, compile_field: Callable[[str], str], dialect: Dialect) -> str:
    """Return `expression` as a SQL predicate.

    `compile_field` must return SQL that is never null. The predicate is then never null, so it can be negated.
    """
    match expression:
        case None:
            return "true"
        case And(operands) | Or(operands):
            operator = " and " if isinstance(expression, And) else " or "
            return f"({operator.join(compile_expression(operand, compile_field, dialect) for operand in operands)})"
        case Not(condition):
            return f"(not {compile_expression(condition, compile_field, dialect)})"
        case Condition("platform", OneOf() | Pattern() as criterion):  # the export has ANDROID, the Data API Android
            criterion = replace(criterion, case_sensitive=False)
            return f"({_compile_criterion(compile_field('platform'), criterion, dialect)})"
        case Condition(field, criterion):
            return f"({_compile_criterion(compile_field(field), criterion, dialect)})"


def _compile_criterion(field_sql: str, criterion: Criterion, dialect: Dialect) -> str:
    number_sql = dialect.sql.try_cast(field_sql, dialect.sql.float())
    match criterion:
        case Empty():
            return f"{field_sql} in {dialect.quote_strings(['', NOT_SET])}"
        case Comparison(operator, limit):
            return f"coalesce({number_sql} {operator} {limit}, false)"
        case Between(low, high):
            return f"coalesce({number_sql} between {low} and {high}, false)"
        case Pattern("regex" | "full_regex" as kind, pattern, case_sensitive):
            regex = f"^(?:{pattern})$" if kind == "full_regex" else pattern
            return str(dialect.sql.matches_regex(field_sql, regex if case_sensitive else f"(?i){regex}"))
    normalize_case = "{}".format if criterion.case_sensitive else "lower({})".format
    if isinstance(criterion, OneOf):
        literals = ", ".join(normalize_case(dialect.quote_string(value)) for value in criterion.values)
        return f"{normalize_case(field_sql)} in ({literals})"
    literal = normalize_case(dialect.quote_string(criterion.value))
    return _STRING_PREDICATES[criterion.kind].format(normalize_case(field_sql), literal)


def can_overlap(expressions: Iterable[Expression | None]) -> bool:
    """Return False only if no event can match two of `expressions`. Such a funnel has a cheaper query."""
    name_sets = map(_infer_event_names, expressions)
    return any(not left or not right or left & right for left, right in combinations(name_sets, 2))


def list_event_names(expressions: Iterable[Expression | None]) -> frozenset[str] | None:
    """Return the lower-case names of the events that can match any of `expressions`, or None for any name."""
    name_sets = list(map(_infer_event_names, expressions))
    return frozenset[str]().union(*filter(None, name_sets)) if name_sets and all(name_sets) else None


def _infer_event_names(expression: Expression | None) -> frozenset[str] | None:
    """Return the lower-case names that a matching event can have, or None if it can have any name."""
    match expression:
        case Condition("eventName", OneOf(values)) if all(map(str.isascii, values)):
            return frozenset(map(str.lower, values))
        case And(operands):
            return next(filter(None, map(_infer_event_names, operands)), None)
        case Or(operands):
            return list_event_names(operands)
    return None
