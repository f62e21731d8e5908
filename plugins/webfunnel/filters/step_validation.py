"""Rejects step filters that GA4 accepts but for which it returns a misleading visitor count."""

import re
from dataclasses import dataclass

from webfunnel.filters.criteria import build_matcher
from webfunnel.filters.errors import FilterError, quote_excerpt
from webfunnel.filters.expression import Condition, Expression, Not, OneOf, Or, Pattern, iter_conditions

_RANGE_RELATIVE_DIMENSIONS = {"nthMinute", "nthHour", "nthDay", "nthWeek", "nthMonth", "nthYear"}
# Recognizes a regex that only lists literal names: ^a$ and ^(a|b)$, and for full_regex also a|b.
_LITERAL_REGEX_BY_KIND = {
    "regex": re.compile(r"\^(?:([\w -]+)|\(([\w |-]+)\))\$"),
    "full_regex": re.compile(r"\^?(?:([\w |-]+)|\(([\w |-]+)\))\$?"),
}


@dataclass(frozen=True)
class _EventNames:
    """The candidate event names that a subexpression can match, and those of them that it lists explicitly."""

    allowed: frozenset[str]
    explicit: frozenset[str] = frozenset()


def validate_step_expression(expression: Expression) -> None:
    """Raise `FilterError` if `expression` uses a metric, a range-relative dimension or conflicting event names."""
    for condition in iter_conditions(expression):
        _validate_field(condition)
    names = {name for condition in iter_conditions(expression) for name in _get_literal_event_names(condition)}
    candidates = frozenset(variant for name in names for variant in (name, name.lower(), name.upper()))
    _match_event_names(expression, candidates)


def _validate_field(condition: Condition) -> None:
    if condition.is_metric:
        raise FilterError.from_location(
            condition.location,
            f"{condition.field} is a metric, so GA4 would filter on the day's total, not on individual visitors",
            "Remove the condition, or filter on a dimension such as eventName.",
        )
    if condition.field in _RANGE_RELATIVE_DIMENSIONS:
        raise FilterError.from_location(
            condition.location,
            f"{condition.field} is relative to the start of the requested date range, which differs from run to run",
            "Filter on a calendar field, such as date or hour.",
        )


def _get_literal_event_names(condition: Condition) -> tuple[str, ...]:
    if condition.field != "eventName":
        return ()
    match condition.criterion:
        case OneOf(values):
            return values
        case Pattern(kind, value) if kind in _LITERAL_REGEX_BY_KIND:
            if match := _LITERAL_REGEX_BY_KIND[kind].fullmatch(value):
                return tuple((match[1] or match[2]).split("|"))
    return ()


def _match_event_names(expression: Expression, candidates: frozenset[str]) -> _EventNames:
    """Return the `candidates` that `expression` matches.

    Raise `FilterError` if an operand of an AND lists only event names that the other operands exclude.
    """
    if isinstance(expression, Condition | Not):
        return _match_leaf_event_names(expression, candidates)
    results = [_match_event_names(operand, candidates) for operand in expression.operands]
    explicit = frozenset[str]().union(*(result.explicit for result in results))
    if isinstance(expression, Or):
        return _EventNames(frozenset[str]().union(*(result.allowed for result in results)), explicit)
    allowed = candidates.intersection(*(result.allowed for result in results))
    for operand, result in reversed(list(zip(expression.operands, results, strict=True))):
        if result.explicit and not result.explicit & allowed:
            raise _build_event_conflict_error(operand)
    return _EventNames(allowed, explicit & allowed)


def _match_leaf_event_names(leaf: Condition | Not, candidates: frozenset[str]) -> _EventNames:
    [condition] = iter_conditions(leaf)
    if condition.field != "eventName" or not isinstance(condition.criterion, OneOf | Pattern):
        return _EventNames(candidates)
    matched_names = frozenset(filter(build_matcher(condition.criterion), candidates))
    if isinstance(leaf, Not):
        return _EventNames(candidates - matched_names)
    return _EventNames(matched_names, matched_names if _get_literal_event_names(condition) else frozenset())


def _build_event_conflict_error(operand: Expression) -> FilterError:
    condition = next(filter(_get_literal_event_names, iter_conditions(operand)))
    return FilterError.from_location(
        condition.location,
        f"an event has only one name, and {quote_excerpt(_get_literal_event_names(condition)[0])} is joined by AND "
        "to a condition that excludes it",
        "To match either event, join the conditions by OR (,). To match both in sequence, define two steps.",
    )
