"""Parses a filter tree: `and`, `or` and `not` nodes whose leaves are filter text or single-condition mappings.

A node may also be a `FilterExpression` of the Data API.
"""

from collections.abc import Mapping
from typing import Any, get_args

from webfunnel.filters.api_parser import API_EXPRESSION_KEYS, convert_api_expression
from webfunnel.filters.criteria import MATCH_TYPES
from webfunnel.filters.errors import FilterError, join_with_or, quote_excerpt
from webfunnel.filters.syntax import (
    MAX_NESTING,
    Group,
    LogicalOperator,
    Scalar,
    SyntaxNode,
    Term,
    build_nesting_error,
    iter_terms,
    validate_condition_count,
    validate_length,
)
from webfunnel.filters.text_parser import parse_text
from webfunnel.problems import find_close_matches

_LOGICAL_OPERATORS: tuple[LogicalOperator, ...] = get_args(LogicalOperator)
_VALID_KEYS = (*_LOGICAL_OPERATORS, "field", "case_sensitive", *MATCH_TYPES)
_ROOT_LOCATION = "the root of the tree"


def parse_tree(tree: object) -> SyntaxNode:
    """Return the syntax tree of a filter made of mappings, lists and strings. Raise `FilterError` if it is invalid."""
    return _TreeParser().parse_node(tree, path="", depth=0)


class _TreeParser:
    """Enforces the size limits during parsing, because a mapping with shared branches can expand exponentially."""

    def __init__(self) -> None:
        self._condition_count = 0
        self._character_count = 0

    def parse_node(self, node: object, path: str, depth: int) -> SyntaxNode:
        """Return the syntax tree of `node`, which is at `path` inside `depth` groups."""
        location = path or _ROOT_LOCATION
        if isinstance(node, str):
            validate_length(len(node), location)
            return self._enforce_limits(parse_text(node, path))
        if not isinstance(node, Mapping) or not node:
            raise FilterError.from_location(
                location,
                "a filter is expected here",
                'Write filter text, or a mapping with the key "and", "or", "not" or "field". '
                'A list goes under "and" or "or".',
            )
        if any(key in node for key in API_EXPRESSION_KEYS):
            node = convert_api_expression(node, location)
        _validate_keys(node, location)
        for operator in _LOGICAL_OPERATORS:
            if operator in node:
                return self._parse_group(operator, node, path, depth + 1)
        return self._enforce_limits(_parse_leaf(node, location))

    def _parse_group(self, operator: LogicalOperator, node: Mapping[str, object], path: str, depth: int) -> Group:
        if len(node) > 1:
            raise FilterError.from_location(
                path or _ROOT_LOCATION,
                f'"{operator}" must be the only key of its mapping',
                'Move the keys into separate items of an "and" or "or" list.',
            )
        path = f"{path}.{operator}" if path else operator
        if depth > MAX_NESTING:
            raise build_nesting_error(path)
        value = node[operator]
        if operator == "not":
            return Group(operator, (self.parse_node(value, path, depth),))
        if not isinstance(value, list | tuple) or not value:
            raise FilterError.from_location(
                path,
                f'"{operator}" requires a list of at least one filter',
                "Add the list, or remove the key. To match all visitors, leave the whole filter blank.",
            )
        operands = (self.parse_node(item, f"{path}[{index}]", depth) for index, item in enumerate(value))
        return Group(operator, tuple(operands))

    def _enforce_limits(self, node: SyntaxNode) -> SyntaxNode:
        """Add the size of `node` to the running totals, validate them, and return `node`."""
        for term in iter_terms(node):
            self._condition_count += 1
            self._character_count += len(term.field_name)
            self._character_count += sum(1 + len(value) if isinstance(value, str) else 1 for value in term.values)
            validate_condition_count(self._condition_count, term.location)
            validate_length(self._character_count, term.location)
        return node


def _validate_keys(node: Mapping[Any, object], location: str) -> None:
    for key in node:
        if key not in _VALID_KEYS:
            close_matches = find_close_matches(str(key), (*_VALID_KEYS, *API_EXPRESSION_KEYS), count=1)
            raise FilterError.from_location(
                location,
                f"the key {quote_excerpt(str(key))} is unknown",
                f"Use {join_with_or(close_matches or _VALID_KEYS)}.",
            )


def _parse_leaf(node: Mapping[str, object], location: str) -> SyntaxNode:
    field_name = node.get("field")
    match_types = [key for key in node if key in MATCH_TYPES]
    if not isinstance(field_name, str) or not field_name:
        raise FilterError.from_location(
            location, "the condition has no field name", "Add a field name, such as field: eventName."
        )
    if len(match_types) != 1:
        raise FilterError.from_location(
            location,
            f"a condition requires exactly one match type, but has {len(match_types)}",
            f'Use one of {join_with_or(match_types or MATCH_TYPES)}. To combine several, list conditions under "and".',
        )
    [match_type] = match_types
    if match_type == "empty":
        term = Term(location, field_name, match_type, ())
        return term if _parse_boolean(node, match_type, location) else Group("not", (term,))
    case_sensitive = _parse_boolean(node, "case_sensitive", location) if "case_sensitive" in node else None
    return Term(location, field_name, match_type, _parse_values(match_type, node[match_type], location), case_sensitive)


def _parse_boolean(node: Mapping[str, object], key: str, location: str) -> bool:
    value = node[key]
    if not isinstance(value, bool | str) or str(value).lower() not in ("true", "false"):
        raise FilterError.from_location(location, f"{key} is not a boolean", f"Set {key} to true or false.")
    return str(value).lower() == "true"


def _parse_values(match_type: str, value: object, location: str) -> tuple[Scalar, ...]:
    if match_type not in ("in_list", "between"):
        return (_require_scalar(match_type, value, location),)
    if not isinstance(value, list | tuple) or not value or (match_type == "between" and len(value) != 2):
        example = "[10, 50]" if match_type == "between" else "[login, sign_up]"
        expected_items = "two numbers" if match_type == "between" else "at least one value"
        raise FilterError.from_location(
            location, f"{match_type} requires a list of {expected_items}", f"Use the format {match_type}: {example}."
        )
    return tuple(_require_scalar(match_type, item, location) for item in value)


def _require_scalar(match_type: str, value: object, location: str) -> Scalar:
    if isinstance(value, Scalar) and not isinstance(value, bool):
        return value
    actual = "no value" if value is None else f"a value of type {type(value).__name__}"
    raise FilterError.from_location(
        location, f"{match_type} requires a string or a number, but has {actual}", "Write the value in quotes."
    )
