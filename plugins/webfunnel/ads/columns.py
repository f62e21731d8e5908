"""Map fields to typed columns, and serialize their values as COPY text."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from typing import Any

from webfunnel.ads.fields import MICROS_KINDS, Field
from webfunnel.problems import Problem
from webfunnel.warehouse.copy_text import ESCAPES, NULL

MAX_NAME_BYTES = 63  # Postgres truncates longer identifiers
COLUMN_TYPES_BY_KIND = {"enum": "text", "json": "text", "money": "numeric", "millionths": "numeric"}
SPECIAL_CHARACTER = re.compile(r"[\\\t\n\r\0]")

Serializer = Callable[[Any], str]


@dataclass(frozen=True)
class Column:
    """A column of a query's table."""

    name: str
    type: str
    field: Field | None = None
    """None for a column that webfunnel adds, whose value is the same in all rows of a fetch."""
    is_key: bool = False

    @property
    def field_name(self) -> str:
        return self.field.name if self.field else ""


def build_column(field: Field, name: str, *, is_key: bool) -> Column:
    """Return the column that stores `field`, or raise if `name` is not a valid column name."""
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES or not name.isprintable() or not name:
        raise Problem(
            f"{name[:80]!r} cannot be a column's name, which must be 1 to {MAX_NAME_BYTES} bytes of printable text.",
            f"Write `{field.name} AS a_short_name`.",
        )
    return Column(name, COLUMN_TYPES_BY_KIND.get(field.kind, field.kind), field, is_key)


def get_value_serializer(field: Field) -> Serializer:
    """Return the function that converts a protobuf value of `field` to COPY text."""
    if field.kind == "json":
        return lambda value: json.dumps(_convert_to_json(field, value), ensure_ascii=False).translate(ESCAPES)
    if field.kind == "enum":
        enum_names = field.enum_names
        return lambda number: enum_names.get(number, "UNKNOWN")
    if field.kind in MICROS_KINDS:
        return _serialize_float_micros if field.leaf.type == field.leaf.TYPE_DOUBLE else _serialize_micros
    serializers: dict[str, Serializer] = {
        "integer": str,
        "float": lambda number: repr(number) if isfinite(number) else NULL,
        "numeric": _serialize_decimal,
        "boolean": lambda value: "true" if value else "false",
    }
    return serializers.get(field.kind, _escape_text)


def _escape_text(text: str) -> str:
    return text.translate(ESCAPES) if SPECIAL_CHARACTER.search(text) else text


def _serialize_decimal(number: float) -> str:
    if not isfinite(number):
        return NULL
    return f"{Decimal(text):f}" if "e" in (text := repr(number)) else text


def _serialize_micros(micros: int) -> str:
    if micros < 0:
        return f"-{_serialize_micros(-micros)}"
    digits = str(micros).zfill(7)
    return f"{digits[:-6]}.{digits[-6:]}"


def _serialize_float_micros(micros: float) -> str:
    return _serialize_micros(round(micros)) if isfinite(micros) else NULL


def _convert_to_json(field: Field, value: Any) -> object:
    from google.protobuf.json_format import MessageToDict

    def convert_item(item: Any) -> object:
        if field.item_kind == "enum":
            return field.enum_names.get(item, "UNKNOWN")
        if isinstance(item, bytes):
            return item.hex()
        return MessageToDict(item, preserving_proto_field_name=True) if field.item_kind == "json" else item

    return list(map(convert_item, value)) if field.leaf.is_repeated else convert_item(value)
