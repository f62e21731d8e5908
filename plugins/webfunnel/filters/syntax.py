"""The syntax tree that both parsers return, and the size limits that they enforce.

Field names and values in a syntax tree are not yet resolved or translated.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from webfunnel.filters.errors import FilterError

MAX_LENGTH = 10_000
MAX_NESTING = 20
MAX_CONDITIONS = 200

LogicalOperator: TypeAlias = Literal["and", "or", "not"]
Scalar: TypeAlias = str | int | float


@dataclass(frozen=True)
class Term:
    """One parsed condition. `match_type` is a tree key, such as `equals`; text operators are mapped to these keys."""

    location: str
    field_name: str
    match_type: str
    values: tuple[Scalar, ...]
    case_sensitive: bool | None = None


@dataclass(frozen=True)
class Group:
    """A logical operator and its operands. `not` has exactly one operand."""

    operator: LogicalOperator
    operands: tuple["SyntaxNode", ...]


SyntaxNode: TypeAlias = Term | Group


def iter_terms(node: SyntaxNode) -> Iterator[Term]:
    """Yield the terms of `node` in source order."""
    if isinstance(node, Term):
        yield node
    else:
        for operand in node.operands:
            yield from iter_terms(operand)


def validate_length(character_count: int, location: str) -> None:
    """Raise `FilterError` if `character_count` exceeds `MAX_LENGTH`."""
    if character_count > MAX_LENGTH:
        raise FilterError.from_location(
            location,
            f"the filter is longer than {MAX_LENGTH:,} characters",
            "Shorten the filter, for example by replacing many values with one pattern.",
        )


def validate_condition_count(condition_count: int, location: str) -> None:
    """Raise `FilterError` if `condition_count` exceeds `MAX_CONDITIONS`."""
    if condition_count > MAX_CONDITIONS:
        raise FilterError.from_location(
            location,
            f"the filter has more than {MAX_CONDITIONS} conditions",
            "Combine the values of one field into an in_list or a pattern.",
        )


def build_nesting_error(location: str) -> FilterError:
    """Return the error for a filter that exceeds `MAX_NESTING`."""
    return FilterError.from_location(
        location,
        f"the filter is nested more than {MAX_NESTING} levels deep",
        'Flatten the tree: an "and" or "or" list takes any number of filters.',
    )
