"""Builds validated criteria from parsed terms, and evaluates text criteria as GA4 does."""

import re
from collections.abc import Callable
from typing import Any, get_args

from webfunnel.filters.errors import FilterError, quote_excerpt
from webfunnel.filters.expression import (
    REGEX_KINDS,
    Between,
    Comparison,
    Criterion,
    Empty,
    Number,
    OneOf,
    Operator,
    Pattern,
    PatternKind,
)
from webfunnel.filters.syntax import Scalar, Term

_EXACT_MATCH_TYPES = ("equals", "in_list")
_PATTERN_KINDS: tuple[PatternKind, ...] = get_args(PatternKind)
_COMPARISON_OPERATORS: dict[str, Operator] = {"greater_than": ">", "at_least": ">=", "less_than": "<", "at_most": "<="}
MATCH_TYPES = (*_EXACT_MATCH_TYPES, *_PATTERN_KINDS, *_COMPARISON_OPERATORS, "between", "empty")

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII)
# A double represents every integer up to this value exactly.
_MAX_SAFE_INTEGER = 2**53 - 1
_CONTROL_OR_SURROGATE = re.compile(r"[\x00-\x08\x0a-\x1f\ud800-\udfff]")


def build_dimension_criterion(term: Term) -> Criterion:
    """Return the criterion of a term on a dimension. Raise `FilterError` if a value is invalid."""
    if term.match_type == "empty":
        return Empty()
    if term.match_type in _EXACT_MATCH_TYPES:
        values = dict.fromkeys(_require_text(value, term) for value in term.values)
        return OneOf(tuple(values), case_sensitive=term.case_sensitive is not False)
    for kind in _PATTERN_KINDS:
        if term.match_type == kind:
            return _build_pattern(kind, term)
    return _build_range(term)


def build_metric_criteria(term: Term) -> list[Comparison | Between]:
    """Return the criteria of a term on a metric, to be joined by OR: GA4 has no list filter for numbers."""
    if term.match_type in _EXACT_MATCH_TYPES:
        return [Comparison("=", _parse_number(value, term)) for value in term.values]
    if term.match_type in (*_PATTERN_KINDS, "empty"):
        raise FilterError.from_location(
            term.location,
            f"{quote_excerpt(term.field_name)} is a metric, so it does not support the match type {term.match_type}",
            "Compare the metric with a number: == != > < >= or <=.",
        )
    return [_build_range(term)]


def normalize_number(number: Number) -> Number:
    """Return an integral `number` as an int, so that 10 and 10.0 have the same canonical text."""
    return int(number) if number == int(number) else number


def build_matcher(criterion: OneOf | Pattern) -> Callable[[str], bool]:
    """Return a predicate that tests whether a dimension value satisfies `criterion`."""
    normalize_case: Callable[[str], str] = str if criterion.case_sensitive else str.lower
    if isinstance(criterion, OneOf):
        values = set(map(normalize_case, criterion.values))
        return lambda text: normalize_case(text) in values
    if criterion.kind in REGEX_KINDS:
        regex = _compile_regex(criterion.value, criterion.case_sensitive)
        find_match = regex.search if criterion.kind == "regex" else regex.fullmatch
        return lambda text: find_match(text) is not None
    substring = normalize_case(criterion.value)
    if criterion.kind == "begins_with":
        return lambda text: normalize_case(text).startswith(substring)
    if criterion.kind == "ends_with":
        return lambda text: normalize_case(text).endswith(substring)
    return lambda text: substring in normalize_case(text)


def _build_pattern(kind: PatternKind, term: Term) -> Pattern:
    value = _require_text(term.values[0], term)
    if not value:
        raise FilterError.from_location(term.location, f"{kind} has an empty value", "Add a value, or use empty: true.")
    if kind in REGEX_KINDS:
        _validate_regex(value, term.location)
    return Pattern(kind, value, case_sensitive=term.case_sensitive is True)


def _build_range(term: Term) -> Comparison | Between:
    numbers = [_parse_number(value, term) for value in term.values]
    if term.match_type in _COMPARISON_OPERATORS:
        return Comparison(_COMPARISON_OPERATORS[term.match_type], numbers[0])
    low, high = numbers
    if low > high:
        raise FilterError.from_location(
            term.location, f"the lower bound {low} exceeds the upper bound {high}", "Swap the bounds."
        )
    return Between(low, high)


def _require_text(value: Scalar, term: Term) -> str:
    if not isinstance(value, str):
        raise FilterError.from_location(
            term.location,
            f"the value of the dimension {quote_excerpt(term.field_name)} must be a string, not a number",
            "Put the value in quotes, which preserve its format: YAML reads an unquoted 010 as 8.",
        )
    if _CONTROL_OR_SURROGATE.search(value):
        raise FilterError.from_location(
            term.location,
            f"the value {quote_excerpt(value)} contains a line break or another unprintable character",
            "Remove the character. Join conditions with ; or , and inside double quotes write a backslash twice.",
        )
    return value


def _parse_number(value: Scalar, term: Term) -> Number:
    if isinstance(value, str) and not _NUMBER.fullmatch(value.strip()):
        raise FilterError.from_location(
            term.location, f"{quote_excerpt(value)} is not a number", "Use a decimal number, such as 100 or 0.25."
        )
    number = float(value.strip()) if isinstance(value, str) else value
    if not abs(number) <= _MAX_SAFE_INTEGER:  # The negated comparison also rejects NaN.
        raise FilterError.from_location(
            term.location,
            f"the value for {quote_excerpt(term.field_name)} is out of range",
            f"Use a number from -{_MAX_SAFE_INTEGER:,} to {_MAX_SAFE_INTEGER:,}.",
        )
    return normalize_number(number)


def _validate_regex(pattern: str, location: str) -> None:
    """Raise `FilterError` if RE2, which GA4 uses, rejects `pattern`. Python's `re` accepts a different syntax."""
    import re2

    try:
        _compile_regex(pattern, case_sensitive=False)
    except re2.error as error:
        reason = bytes(error.args[0]).decode(errors="replace")
        raise FilterError.from_location(
            location,
            f"{quote_excerpt(pattern)} is not a valid regular expression: {quote_excerpt(reason)}",
            "Use RE2 syntax, which has no lookaround or backreferences. To exclude a pattern, use !~.",
        ) from None


def _compile_regex(pattern: str, case_sensitive: bool) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.case_sensitive = case_sensitive
    return re2.compile(pattern, options)
