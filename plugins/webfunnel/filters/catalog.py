"""The GA4 field names that a filter may use."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

_CUSTOM_DIMENSION = re.compile(
    r"(?:custom(?:Event|User|Item|ChannelGroup)|(?:session|firstUser)CustomChannelGroup):[\w.\[\]-]+"
)
_CUSTOM_METRIC = re.compile(r"(?:(?:average|count)CustomEvent|keyEvents|(?:session|user)KeyEventRate):[\w.-]+")


@dataclass(frozen=True)
class FieldCatalog:
    """The dimensions and metrics of a GA4 property. `aliases` maps deprecated names to current names."""

    dimensions: frozenset[str]
    metrics: frozenset[str]
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    accepts_any_custom_field: bool = False
    metric_types: Mapping[str, str] = field(default_factory=dict, hash=False)

    @staticmethod
    @cache
    def load_standard() -> FieldCatalog:
        """Return the catalog of the fields that every property has. It accepts any well-formed custom field name."""
        dimensions, metrics = _read_field_names("ga4_dimensions.txt"), _read_field_names("ga4_metrics.txt")
        aliases = {alias: name for name, field_aliases in (dimensions | metrics).items() for alias in field_aliases}
        return FieldCatalog(frozenset(dimensions), frozenset(metrics), aliases, accepts_any_custom_field=True)

    def resolve_name(self, name: str) -> str | None:
        """Return the current name of the field with the name or alias `name`, or None if there is no such field."""
        for candidate in (name, self.aliases.get(name), FieldCatalog.load_standard().aliases.get(name)):
            if candidate and (self.is_dimension(candidate) or self.is_metric(candidate)):
                return candidate
        return None

    def is_dimension(self, name: str) -> bool:
        """Return whether `name` is the current name of a dimension."""
        return name in self.dimensions or self._is_accepted_custom_field(_CUSTOM_DIMENSION, name)

    def is_metric(self, name: str) -> bool:
        """Return whether `name` is the current name of a metric."""
        return name in self.metrics or self._is_accepted_custom_field(_CUSTOM_METRIC, name)

    def _is_accepted_custom_field(self, name_pattern: re.Pattern[str], name: str) -> bool:
        return self.accepts_any_custom_field and name_pattern.fullmatch(name) is not None


def _read_field_names(file_name: str) -> dict[str, list[str]]:
    """Return the aliases by field name. A line of the file is a field name followed by its aliases."""
    lines = files("webfunnel.filters").joinpath(file_name).read_text(encoding="utf-8").splitlines()
    return {name: aliases for name, *aliases in map(str.split, lines)}
