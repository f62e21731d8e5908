"""Format a condition as GAQL, with literals of the field's type."""

import re
from decimal import Decimal

from webfunnel.ads.fields import MICROS_KINDS, Field
from webfunnel.ads.names import normalize_name, resolve_legacy_name
from webfunnel.ads.ranges import parse_date, parse_range_name
from webfunnel.ads.selection import BareWord, Condition
from webfunnel.problems import Problem, format_suggestion

NUMBER = re.compile(r"-?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2})?")
LIKE_PATTERN = re.compile(r"(?:[^\[\]]|\[[\[\]%_]\])*+")
MICROS_PER_UNIT = 10**6


def format_condition(condition: Condition, field: Field) -> str:
    """Return `condition` as GAQL, or raise if a value is invalid for `field`."""
    literals = [_format_literal(value, condition, field) for value in condition.values]
    if condition.operator.endswith(("IN", "ANY", "ALL", "NONE")):
        return f"{field.name} {condition.operator} ({', '.join(literals)})"
    return f"{field.name} {condition.operator} {' AND '.join(literals)}".rstrip()


def _format_literal(value: str, condition: Condition, field: Field) -> str:
    if condition.operator == "DURING":
        return parse_range_name(value)
    match field.item_kind:
        case "enum":
            return _format_enum(value, condition, field)
        case "boolean":
            if value.upper() not in ("TRUE", "FALSE", "1", "0"):
                raise _build_value_error(value, condition, "Give TRUE or FALSE.")
            return "TRUE" if value.upper() in ("TRUE", "1") else "FALSE"
        case "date":
            return f"'{parse_date(value)}'"
        case "text" | "json":
            return _format_string(value, condition)
    return _format_number(value, condition, field)


def _format_string(value: str, condition: Condition) -> str:
    if isinstance(value, BareWord):
        hint = "Put text in single quotes. Google Ads cannot compare one field with another."
        raise _build_value_error(value, condition, hint)
    if re.search(r"[\x00-\x1f\ud800-\udfff]", value):
        hint = "A GAQL string cannot contain a line break or another control character."
        raise _build_value_error(value, condition, hint)
    # SQL dialects read [ab] as literal text or as a character class. GAQL supports neither.
    if condition.operator.endswith("LIKE") and not LIKE_PATTERN.fullmatch(value):
        hint = "In LIKE, write [[] for [ and []] for ]. For a character class, use REGEXP_MATCH."
        raise _build_value_error(value, condition, hint)
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def _format_number(value: str, condition: Condition, field: Field) -> str:
    if not NUMBER.fullmatch(value):
        raise _build_value_error(value, condition, "Give a number.")
    # `Cost > 5` is in currency units, like the column. A full GAQL name takes micros, as in GAQL.
    is_gaql_name = "." in condition.name and normalize_name(condition.name) == normalize_name(field.name)
    is_in_units = not is_gaql_name and not normalize_name(condition.name).endswith("micros")
    number = Decimal(value) * (MICROS_PER_UNIT if field.item_kind in MICROS_KINDS and is_in_units else 1)
    return str(int(number)) if number == int(number) else f"{number:f}"


def _format_enum(value: str, condition: Condition, field: Field) -> str:
    names = {normalize_name(name): name for name in field.enum_names.values()}
    for candidate in (value, resolve_legacy_name("labels", value) or ""):
        if name := names.get(normalize_name(candidate)):
            return name
    hint = format_suggestion(value[:100], names.values(), f"It is one of {', '.join(names.values())}.")
    raise _build_value_error(value, condition, hint)


def _build_value_error(value: str, condition: Condition, hint: str) -> Problem:
    return Problem(f"{condition.name} cannot be {value[:60]!r}.", hint)
