"""The expression type: a filter with GA4 field names and values, independent of its source format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

NOT_SET = "(not set)"

Number: TypeAlias = int | float
PatternKind: TypeAlias = Literal["begins_with", "ends_with", "contains", "regex", "full_regex"]
Operator: TypeAlias = Literal["=", "<", "<=", ">", ">="]

REGEX_KINDS = ("regex", "full_regex")


@dataclass(frozen=True)
class OneOf:
    """Matches any of `values`. An exact match has a single value."""

    values: tuple[str, ...]
    case_sensitive: bool


@dataclass(frozen=True)
class Pattern:
    """Matches text by prefix, suffix, substring or RE2 regex."""

    kind: PatternKind
    value: str
    case_sensitive: bool


@dataclass(frozen=True)
class Comparison:
    """Compares the field with `number`."""

    operator: Operator
    number: Number


@dataclass(frozen=True)
class Between:
    """Matches numbers from `low` to `high`, inclusive."""

    low: Number
    high: Number


@dataclass(frozen=True)
class Empty:
    """Matches "" and "(not set)"."""


Criterion: TypeAlias = OneOf | Pattern | Comparison | Between | Empty


@dataclass(frozen=True)
class Condition:
    """A criterion applied to one GA4 field."""

    # The source location and untranslated values are used only in messages, so equality ignores them.
    location: str = field(default="", compare=False, kw_only=True)
    source_values: tuple[str, ...] = field(default=(), compare=False, kw_only=True)

    field: str
    criterion: Criterion
    is_metric: bool = False


@dataclass(frozen=True)
class Not:
    """A negated condition. `negate_expression` negates groups by De Morgan's laws."""

    operand: Condition


@dataclass(frozen=True)
class And:
    """Matches if every operand matches."""

    operands: tuple["Expression", ...]


@dataclass(frozen=True)
class Or:
    """Matches if any operand matches."""

    operands: tuple["Expression", ...]


Expression: TypeAlias = And | Or | Not | Condition


def build_conjunction(operands: Iterable[Expression]) -> Expression:
    """Return `operands` joined by AND, with nested ANDs flattened. A single operand is returned unchanged."""
    return _build_flat_group(And, operands)


def build_disjunction(operands: Iterable[Expression]) -> Expression:
    """Return `operands` joined by OR, with nested ORs flattened. A single operand is returned unchanged."""
    return _build_flat_group(Or, operands)


def _build_flat_group(group_type: type[And] | type[Or], operands: Iterable[Expression]) -> Expression:
    flattened: list[Expression] = []
    for operand in operands:
        flattened.extend(operand.operands if isinstance(operand, group_type) else [operand])
    return flattened[0] if len(flattened) == 1 else group_type(tuple(flattened))


def negate_expression(expression: Expression) -> Expression:
    """Return the negation of `expression`, with `Not` applied only to conditions."""
    match expression:
        case And(operands):
            return build_disjunction(map(negate_expression, operands))
        case Or(operands):
            return build_conjunction(map(negate_expression, operands))
        case Not(condition):
            return condition
        case Condition():
            return Not(expression)


def _iter_leaves(expression: Expression | None) -> Iterator[Not | Condition]:
    if isinstance(expression, And | Or):
        for operand in expression.operands:
            yield from _iter_leaves(operand)
    elif expression is not None:
        yield expression


def iter_conditions(expression: Expression | None) -> Iterator[Condition]:
    """Return an iterator over the conditions of `expression`, including negated ones, in source order."""
    return (leaf.operand if isinstance(leaf, Not) else leaf for leaf in _iter_leaves(expression))


def collect_included_values(expression: Expression | None) -> dict[str, list[str]]:
    """Return the untranslated values of the text conditions that are not negated, by dimension."""
    values_by_dimension: dict[str, list[str]] = {}
    for leaf in _iter_leaves(expression):
        if isinstance(leaf, Condition) and isinstance(leaf.criterion, OneOf | Pattern):
            values_by_dimension.setdefault(leaf.field, []).extend(leaf.source_values)
    return {dimension: list(dict.fromkeys(values)) for dimension, values in values_by_dimension.items()}
