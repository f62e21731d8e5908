"""Reads the nodes of the Data API's own `FilterExpression`, whose keys may be in camelCase or snake_case."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from webfunnel.filters.errors import FilterError, join_with_or, quote_excerpt
from webfunnel.problems import find_close_matches

_EXPRESSION_KEYS = ("and_group", "or_group", "not_expression", "filter")
API_EXPRESSION_KEYS = (*_EXPRESSION_KEYS, "andGroup", "orGroup", "notExpression")
_CONDITION_KEYS = ("string_filter", "in_list_filter", "numeric_filter", "between_filter", "empty_filter")
# In the order of the enum's numbers, which the REST client sends in place of the names.
_MATCH_TYPES = {
    "MATCH_TYPE_UNSPECIFIED": "equals",
    "EXACT": "equals",
    "BEGINS_WITH": "begins_with",
    "ENDS_WITH": "ends_with",
    "CONTAINS": "contains",
    "FULL_REGEXP": "full_regex",
    "PARTIAL_REGEXP": "regex",
}
_OPERATIONS = {
    "OPERATION_UNSPECIFIED": None,
    "EQUAL": "between",  # `equals` would compare a dimension as text
    "LESS_THAN": "less_than",
    "LESS_THAN_OR_EQUAL": "at_most",
    "GREATER_THAN": "greater_than",
    "GREATER_THAN_OR_EQUAL": "at_least",
}


def convert_api_expression(node: Mapping[str, object], location: str) -> dict[str, Any]:
    """Return the tree node that is equivalent to a `FilterExpression`. Its operands are not converted."""
    key, value = _select_one(_read_message(node, _EXPRESSION_KEYS, location), _EXPRESSION_KEYS, location)
    if key == "filter":
        return _convert_filter(value, location)
    if key == "not_expression":
        return {"not": value}
    return {key.removesuffix("_group"): _read_message(value, ["expressions"], location).get("expressions")}


def _convert_filter(node: object, location: str) -> dict[str, Any]:
    message = _read_message(node, ["field_name", *_CONDITION_KEYS], location)
    if not message.get("field_name"):
        raise FilterError.from_location(location, "the filter has no fieldName", "Add one, such as eventName.")
    key, condition = _select_one(message, _CONDITION_KEYS, location)
    return {"field": message["field_name"], **_convert_condition(key, condition, location)}


def _convert_condition(key: str, node: object, location: str) -> dict[str, Any]:
    match key:
        case "string_filter":
            message = _read_message(node, ["match_type", "value", "case_sensitive"], location)
            match_type = _read_enum("matchType", message.get("match_type", 0), _MATCH_TYPES, location)
            return {match_type: message.get("value"), "case_sensitive": message.get("case_sensitive", False)}
        case "in_list_filter":
            message = _read_message(node, ["values", "case_sensitive"], location)
            return {"in_list": message.get("values"), "case_sensitive": message.get("case_sensitive", False)}
        case "numeric_filter":
            message = _read_message(node, ["operation", "value"], location)
            match_type = _read_enum("operation", message.get("operation", ""), _OPERATIONS, location)
            number = _read_number(message.get("value"), location)
            return {match_type: [number, number] if match_type == "between" else number}
        case "between_filter":
            message = _read_message(node, bounds := ["from_value", "to_value"], location)
            return {"between": [_read_number(message.get(bound), location) for bound in bounds]}
    _read_message(node or {}, [], location)
    return {"empty": True}


def _read_message(node: object, keys: Sequence[str], location: str) -> dict[str, Any]:
    """Return the mapping `node` with its keys in snake_case. Raise `FilterError` if it has any other than `keys`."""
    api_names = list(map(_format_camel_case, keys))
    hint = f"Its keys are {', '.join(api_names)}." if keys else "Write emptyFilter: {}."
    if not isinstance(node, Mapping):
        raise FilterError.from_location(location, f"a mapping is expected in place of {quote_excerpt(str(node))}", hint)
    keys_by_form = {form: key for key, api_name in zip(keys, api_names, strict=True) for form in (key, api_name)}
    message = {}
    for form, value in node.items():
        if form not in keys_by_form:
            matches = find_close_matches(str(form), api_names, count=1)
            cause = f"the key {quote_excerpt(str(form))} is unknown"
            raise FilterError.from_location(location, cause, f"Use {matches[0]}." if matches else hint)
        if keys_by_form[form] in message:
            raise FilterError.from_location(location, f"the key {form} occurs in both of its forms", "Remove one.")
        message[keys_by_form[form]] = value
    return message


def _select_one(message: Mapping[str, Any], keys: Sequence[str], location: str) -> tuple[str, Any]:
    present_keys = [key for key in keys if key in message]
    if len(present_keys) != 1:
        raise FilterError.from_location(
            location,
            f"exactly one of {join_with_or(map(_format_camel_case, keys))} is required, not {len(present_keys)}",
            "To combine several, list them in the expressions of an andGroup or an orGroup.",
        )
    return present_keys[0], message[present_keys[0]]


def _read_enum(key: str, value: object, match_types: Mapping[str, str | None], location: str) -> str:
    names_by_number = {str(number): name for number, name in enumerate(match_types)}
    if match_type := match_types.get(names_by_number.get(str(value), str(value))):
        return match_type
    hint = f"Use {join_with_or(list(match_types)[1:])}."
    raise FilterError.from_location(location, f"{key} cannot be {quote_excerpt(str(value))}", hint)


def _read_number(node: object, location: str) -> object:
    keys = ["int64_value", "double_value"]
    return _select_one(_read_message(node, keys, location), keys, location)[1]


def _format_camel_case(key: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), key)
