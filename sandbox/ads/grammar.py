"""A GAQL parser that is as strict as Google's: no OR, `*`, aliases or expressions."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sandbox.ads.errors import build_query_error

NAME_PATTERN = r"[a-z][a-z0-9_.]*"
VALUE_PATTERN = r"""'(?:[^'\\\n]|\\['"\\])*'|"(?:[^"\\\n]|\\['"\\])*"|-?\d+(?:\.\d+)?|[A-Za-z_]\w*"""
CONDITION_PATTERNS = (
    rf"(BETWEEN) ((?:{VALUE_PATTERN}) AND (?:{VALUE_PATTERN}))",
    rf"(IN|NOT IN|CONTAINS (?:ANY|ALL|NONE)) ?\( ?((?:{VALUE_PATTERN})(?: ?, ?(?:{VALUE_PATTERN}))*) ?\)",
    r"(IS NULL|IS NOT NULL)()",
    rf"(!=|>=|<=|=|>|<|DURING|(?:NOT )?(?:LIKE|REGEXP_MATCH)) ?({VALUE_PATTERN})",
)


class Condition(NamedTuple):
    name: str
    operator: str
    values: list[Any]


@dataclass
class Query:
    fields: list[str]
    resource: str
    conditions: list[Condition] = field(default_factory=list)
    order: list[tuple[str, bool]] = field(default_factory=list)
    limit: int | None = None


def parse_gaql(text: str) -> Query:
    """Return the parsed query. Raise a `query_error` if `text` is not valid GAQL."""
    remaining_text = text.strip()

    def consume_pattern(pattern: str) -> re.Match[str] | None:
        nonlocal remaining_text
        if match := re.match(pattern.replace(" ?", r"\s*").replace(" ", r"\s+"), remaining_text, re.IGNORECASE):
            remaining_text = remaining_text[match.end() :].lstrip()
        return match

    if not (select_match := consume_pattern(rf"SELECT ({NAME_PATTERN}(?: ?, ?{NAME_PATTERN})*) FROM (\w+)")):
        raise build_query_error("UNEXPECTED_INPUT", "Error in query: unexpected input in SELECT or FROM.")
    query = Query(re.findall(NAME_PATTERN, select_match[1], re.IGNORECASE), select_match[2])
    while field_match := consume_pattern(rf"{'AND' if query.conditions else 'WHERE'} ({NAME_PATTERN})"):
        if not (operator_match := next(filter(None, map(consume_pattern, CONDITION_PATTERNS)), None)):
            raise build_query_error("BAD_OPERATOR", f"Error in query: bad condition on {field_match[1]}.")
        operator, values = " ".join(operator_match[1].upper().split()), re.findall(VALUE_PATTERN, operator_match[2])
        literals = map(_parse_literal, values[::2] if operator == "BETWEEN" else values)
        query.conditions.append(Condition(field_match[1], operator, list(literals)))
    while order := consume_pattern(rf"{', ?' if query.order else 'ORDER BY '}({NAME_PATTERN})(?: (ASC|DESC))?"):
        query.order.append((order[1], (order[2] or "").upper() == "DESC"))
    if limit := consume_pattern(r"LIMIT (\d+)"):
        query.limit = int(limit[1])
    consume_pattern(r"PARAMETERS \w+ ?= ?(true|false)( ?, ?\w+ ?= ?(true|false))*")
    if remaining_text:
        raise build_query_error("UNEXPECTED_INPUT", f"Error in query: unexpected input {remaining_text.split()[0]}.")
    return query


def _parse_literal(text: str) -> Any:
    if text[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", text[1:-1])
    if text[0] in "-0123456789":
        return float(text) if "." in text else int(text)
    return {"TRUE": True, "FALSE": False}.get(text.upper(), text)
