"""The syntax tree that basic mode, GAQL and SQL are all parsed into. Its names are not resolved yet."""

from dataclasses import dataclass
from typing import NamedTuple

from webfunnel.problems import Problem

MAX_CHARACTERS = 100_000
MAX_LIMIT = 2**31 - 1
# The cause and the hint, by feature.
UNSUPPORTED_FEATURES = {
    "OR": (
        "Google Ads combines conditions only with AND, so it cannot run OR.",
        "For several values of one field use IN (...). Otherwise write two queries.",
    ),
    "JOIN": (
        "Google Ads reads one resource at a time, so it cannot run a join, a union or a subquery.",
        "Select the fields of a parent directly, such as campaign.name from ad_group, or join in the warehouse.",
    ),
    "GROUP": (
        "Google Ads has no grouping: it sums the metrics by the resource and the selected segments.",
        "Remove GROUP BY, HAVING, DISTINCT and aggregates and select only the segments to group by, "
        "or group in the warehouse.",
    ),
}


class QuerySyntaxError(Problem):
    """The text is invalid for one parser, and may be valid for the other."""


class BareWord(str):
    """An unquoted value, such as ENABLED. It is never a string literal: in SQL it would be a column reference."""


class SelectedField(NamedTuple):
    """One item of SELECT."""

    name: str
    """`*` selects the resource's default fields."""
    alias: str | None = None


class Condition(NamedTuple):
    """One conjunct of WHERE."""

    name: str
    operator: str
    values: tuple[str, ...] = ()
    """Without quotes or escapes. The field's type determines their GAQL format."""


class SortKey(NamedTuple):
    """One item of ORDER BY."""

    name: str
    descending: bool = False


@dataclass(frozen=True)
class Selection:
    """A parsed query."""

    resource: str
    fields: tuple[SelectedField, ...]
    conditions: tuple[Condition, ...] = ()
    order: tuple[SortKey, ...] = ()
    limit: int | None = None
    parameters: tuple[tuple[str, str], ...] = ()


def build_feature_error(feature: str) -> Problem:
    """Return the error for a key of `UNSUPPORTED_FEATURES`."""
    return Problem(*UNSUPPORTED_FEATURES[feature])


def validate_query_length(text: str) -> None:
    """Raise if `text` is longer than `MAX_CHARACTERS`."""
    if len(text) > MAX_CHARACTERS:
        raise Problem(
            f"The query has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,} characters.",
            "Split it into several queries.",
        )


def parse_limit(text: str) -> int:
    """Return the row count of a LIMIT clause."""
    if not (text.isascii() and text.isdigit() and len(text) <= 10 and 0 < int(text) <= MAX_LIMIT):
        raise Problem(f"LIMIT cannot be {text[:40]}.", "Give a positive integer, or omit LIMIT for all rows.")
    return int(text)
