"""The fields of one API version, read from the library's protobuf descriptors."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from webfunnel.ads.library import get_row_type

FieldKind = Literal["text", "integer", "float", "numeric", "boolean", "date", "enum", "money", "millionths", "json"]

MICROS_KINDS = ("money", "millionths")
# These are in micros, although their names lack the suffix.
IMPLICIT_MICROS = re.compile(
    r"average_(cost|cpc|cpe|cpm|cpv)|active_view_cpm|trueview_average_cpv|benchmark_average_max_cpc"
    r"|(control_)?cost_per_(all_conversions|conversion|(current_model_attributed|platform_comparable)_conversion)"
    r"|effective_target_cpc|estimated_add_cost_at_first_position_cpc"
)
NON_MONETARY_MICROS = re.compile(r"(fraction|rate|ratio|percent_cpc_bid|conversion)_micros$|\.percent_cpc\.")
# Counts that are sent as doubles, and amounts in currency units. They are stored as decimals, so that sums are exact.
DECIMAL_METRICS = re.compile(
    r"metrics\.(?!.*(_per_|_rate))\w*(conversions|conversions?_value|lifetime_value)(_by_\w+)?"
)
# If unset, these are 0. Any other metric may be undefined, such as the cost per click without clicks.
ZERO_DEFAULT_METRICS = re.compile(
    r"metrics\.(impressions|clicks|interactions|engagements|cost_micros|(all_)?conversions(_value)?)"
)
DATE_FIELDS = ("segments.date", "segments.week", "segments.month", "segments.quarter")
# By `FieldDescriptor.type`: double, float, int64, int32, bool, string and enum.
SCALAR_KINDS: dict[int, FieldKind] = {
    1: "float",
    2: "float",
    3: "integer",
    5: "integer",
    8: "boolean",
    9: "text",
    14: "enum",
}


@dataclass(frozen=True)
class Field:
    """A GAQL field, such as `campaign.name`."""

    name: str
    path: tuple[Any, ...]
    """The protobuf field descriptors that lead from a row to the value."""

    @property
    def leaf(self) -> Any:
        """The descriptor of the value itself."""
        return self.path[-1]

    @property
    def owner(self) -> str:
        """The first part of the name: a resource, `metrics` or `segments`."""
        return self.name.partition(".")[0]

    @property
    def kind(self) -> FieldKind:
        return "json" if self.leaf.is_repeated else self.item_kind

    @property
    def item_kind(self) -> FieldKind:
        """The kind of a repeated field's items, or else the field's own."""
        kind, leaf_name = SCALAR_KINDS.get(self.leaf.type, "json"), self.name.rpartition(".")[2]
        if kind in ("integer", "float") and (leaf_name.endswith("_micros") or IMPLICIT_MICROS.fullmatch(leaf_name)):
            return "millionths" if NON_MONETARY_MICROS.search(self.name) else "money"
        if kind == "float" and DECIMAL_METRICS.fullmatch(self.name):
            return "numeric"
        return "date" if self.name in DATE_FIELDS else kind

    @property
    def is_group(self) -> bool:
        """Whether the field is a message that only contains other fields, such as `ad_group_criterion.keyword`."""
        return bool(self.leaf.message_type) and not self.leaf.is_repeated

    @property
    def is_zero_when_unset(self) -> bool:
        return bool(ZERO_DEFAULT_METRICS.fullmatch(self.name))

    @property
    def enum_names(self) -> dict[int, str]:
        return {value.number: value.name for value in self.leaf.enum_type.values}


@dataclass(frozen=True, eq=False)
class AdsFieldCatalog:
    """The names and types of all fields. Which fields are compatible is known only to the API."""

    version: str
    fields: Mapping[str, Field]
    resources: frozenset[str]


@cache
def build_catalog(version: str) -> AdsFieldCatalog:
    """Return the catalog of an API version, without a request."""
    row = get_row_type(version).DESCRIPTOR
    fields = {field.name: field for owner in row.fields for field in _iter_fields((owner,), owner.name)}
    return AdsFieldCatalog(version, fields, frozenset(row.fields_by_name) - {"metrics", "segments"})


def _iter_fields(path: tuple[Any, ...], prefix: str) -> Iterator[Field]:
    for child in path[-1].message_type.fields:
        name = f"{prefix}.{child.name.removesuffix('_')}"  # the library renames `type` to `type_`
        yield Field(name, (*path, child))
        # A change event contains a copy of every other resource, which can only be selected whole.
        if child.message_type and not child.is_repeated and child not in path and prefix != "change_event":
            yield from _iter_fields((*path, child), name)
