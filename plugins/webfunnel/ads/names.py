"""Resolve resource and field names, which may be full GAQL names, short names, or legacy AdWords API names."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from webfunnel.ads.columns import MAX_NAME_BYTES
from webfunnel.ads.fields import MICROS_KINDS, AdsFieldCatalog, Field
from webfunnel.problems import Problem, format_suggestion

DEFAULT_METRICS = tuple(
    f"metrics.{name}" for name in ("impressions", "clicks", "cost_micros", "conversions", "conversions_value")
)
MAX_QUOTED_LENGTH = 120
FIELDS_HINT = "See `webfunnel ads fields`."


@dataclass(frozen=True)
class Resource:
    """A resource to select from. `resources.yaml` documents the attributes."""

    name: str
    identity: Sequence[str]
    defaults: Sequence[str]
    metrics: Sequence[str] = DEFAULT_METRICS
    parents: Sequence[str] = ()
    old_names: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)

    @property
    def default_fields(self) -> list[str]:
        return [*(["segments.date"] if self.metrics else []), *self.identity, *self.defaults, *self.metrics]

    def is_segmented_by(self, owner: str) -> bool:
        """Return whether selecting a field of `owner` can give several rows per item of this resource."""
        return owner not in (self.name, "customer", "metrics", *self.parents)


@cache
def load_data_file(name: str) -> dict[str, Any]:
    """Return the content of this package's file `<name>.yaml`."""
    return dict(yaml.load(files("webfunnel.ads").joinpath(f"{name}.yaml").read_bytes(), yaml.BaseLoader))


def normalize_name(name: str) -> str:
    """Return `name` without case and separators, for comparison."""
    return re.sub(r"[\s_.-]", "", name).casefold()


def resolve_legacy_name(section: str, name: str) -> str | None:
    """Return the value of `name` in a section of `old_names.yaml`, if it has one."""
    return _index_legacy_names(section).get(normalize_name(name))


def resolve_resource(name: str, catalog: AdsFieldCatalog) -> Resource:
    """Return the resource with the current or legacy `name`."""
    definitions = load_data_file("resources")
    current_names = {resource: resource for resource in sorted(catalog.resources)}
    for resource, definition in definitions.items():
        current_names |= dict.fromkeys(definition.get("old_names", ()), resource)
    index = {normalize_name(alias): resource for alias, resource in current_names.items()}
    if not (current_name := index.get(normalize_name(name).removesuffix("report"))):
        quoted_name = name[:MAX_QUOTED_LENGTH]
        hint = format_suggestion(quoted_name, current_names, FIELDS_HINT)
        raise Problem(f"Google Ads {catalog.version} has no resource called {quoted_name}.", hint)
    identity = [f"{current_name}.resource_name"]
    if current_name in definitions:
        return Resource(current_name, **{"identity": identity} | definitions[current_name])
    # Only a resource's own attributes are always compatible with it.
    attributes = (f"{current_name}.{attribute}" for attribute in ("id", "name", "type", "status"))
    defaults = [attribute for attribute in attributes if attribute in catalog.fields]
    return Resource(current_name, identity, defaults, metrics=())


def resolve_field(name: str, resource: Resource, catalog: AdsFieldCatalog) -> Field:
    """Return the field that `name` refers to in a query on `resource`."""
    if name in catalog.fields:
        return catalog.fields[name]
    normalized_name = normalize_name(name)
    aliases = {normalize_name(alias): field_name for alias, field_name in resource.aliases.items()}
    current_name = aliases.get(normalized_name) or resolve_legacy_name("fields", name)
    if current_name and current_name in catalog.fields:
        return catalog.fields[current_name]
    for owner in [""] if "." in name else ["metrics", "segments", resource.name, ""]:
        for suffix in ("", "micros"):
            if match := _index_fields(catalog).get(normalize_name(owner) + normalized_name + suffix):
                return match
    quoted_name = name[:MAX_QUOTED_LENGTH]
    raise Problem(
        f"Google Ads {catalog.version} has no field called {quoted_name}.",
        resolve_legacy_name("retired", name) or _suggest_field(quoted_name, resource, catalog),
    )


def search_fields(search_text: str, catalog: AdsFieldCatalog) -> dict[Field, list[str]]:
    """Return the fields whose current or legacy name contains `search_text`, each with its legacy names."""
    legacy_names = defaultdict(list)
    for legacy_name, current_name in load_data_file("old_names")["fields"].items():
        legacy_names[current_name].append(legacy_name)
    substring = normalize_name(search_text)
    return {
        field: legacy_names[name]
        for name, field in sorted(catalog.fields.items())
        if not field.is_group and any(substring in normalize_name(alias) for alias in (name, *legacy_names[name]))
    }


def derive_column_name(selected_name: str, field: Field) -> str:
    """Return a legacy or short `selected_name` in snake case, or the field's full name without a redundant prefix."""
    if "." not in selected_name:
        name = re.sub(r"[\s.-]+|(?<=[a-z0-9])(?=[A-Z])", "_", selected_name.strip()).lower()
    else:
        name = re.sub(r"^(metrics|segments|\w+_view|ad_group_criterion)\.|^ad_group_ad\.(?=ad\.)", "", field.name)
        name = field.name if name == "resource_name" else name
    return shorten_column_name(name.replace(".", "_").removesuffix("_micros" if field.kind in MICROS_KINDS else ""))


def shorten_column_name(name: str) -> str:
    """Return `name` if it fits in `MAX_NAME_BYTES`, or else its last words followed by a hash of the whole name."""
    if len(name) <= MAX_NAME_BYTES:
        return name
    suffix = f"_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    _, _, last_words = name[len(suffix) - MAX_NAME_BYTES - 1 :].partition("_")
    return last_words + suffix


def _suggest_field(name: str, resource: Resource, catalog: AdsFieldCatalog) -> str:
    owners = {resource.name, "metrics", "segments", name.partition(".")[0]}
    valid_names = [field.name for field in catalog.fields.values() if field.owner in owners]
    if "." not in name:
        valid_names = [*map(_format_short_name, valid_names), *load_data_file("old_names")["fields"]]
    return format_suggestion(name, valid_names, FIELDS_HINT)


def _format_short_name(field_name: str) -> str:
    """Return a field's name in the legacy style, such as `AverageCpc`."""
    return re.sub(r"[._]", "", re.sub(r"^(metrics|segments)\.|_micros$", "", field_name).title())


@cache
def _index_fields(catalog: AdsFieldCatalog) -> dict[str, Field]:
    # If two fields have the same normalized name, the one with the shorter owner takes precedence.
    fields = sorted(catalog.fields.values(), key=lambda field: -len(field.owner))
    return {normalize_name(field.name): field for field in fields}


@cache
def _index_legacy_names(section: str) -> dict[str, str]:
    return {normalize_name(name): value for name, value in load_data_file("old_names")[section].items()}
