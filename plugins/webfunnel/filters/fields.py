"""Resolves a GA4 or Universal Analytics field name to a GA4 field."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from webfunnel.filters.catalog import FieldCatalog
from webfunnel.filters.errors import UnknownFieldError, join_with_or, quote_excerpt
from webfunnel.filters.syntax import Term
from webfunnel.filters.ua_names import (
    DEPRECATED_FIELDS,
    NUMBERED_CUSTOM_FIELDS,
    REAL_TIME_FIELDS,
    REMOVED_FIELDS,
    RENAMED_FIELDS,
)
from webfunnel.problems import find_close_matches

_SCOPE_BY_PREFIX = {"customEvent": "event", "customUser": "user", "customItem": "item"}


@dataclass(frozen=True)
class Field:
    """A resolved GA4 field. `ua_name` is set if the term's values are Universal Analytics values to translate."""

    name: str
    is_metric: bool
    ua_name: str | None = None


def resolve_field(term: Term, catalog: FieldCatalog, field_map: Mapping[str, str]) -> Field:
    """Return the GA4 field that `term` refers to. Raise `UnknownFieldError` if `catalog` has no such field."""
    # A standard GA4 name is never read as a Universal Analytics name, even if this property lacks the field.
    if catalog.resolve_name(term.field_name) or FieldCatalog.load_standard().resolve_name(term.field_name):
        return _get_catalog_field(term.field_name, term, catalog)
    ua_name = _normalize_ua_name(term.field_name)
    default_name = RENAMED_FIELDS.get(ua_name, ua_name)
    overrides = {_normalize_ua_name(name): target for name, target in field_map.items()}
    if ua_name not in overrides:
        _reject_untranslatable_field(ua_name, term)
    field = _get_catalog_field(overrides.get(ua_name, default_name), term, catalog)
    has_ua_values = field.name == default_name or ua_name not in overrides
    return Field(field.name, field.is_metric, ua_name if has_ua_values else None)


def _normalize_ua_name(name: str) -> str:
    prefix, _, unprefixed_name = name.partition(":")
    if prefix == "ga" or (prefix == "rt" and unprefixed_name in REAL_TIME_FIELDS):
        name = unprefixed_name
    return DEPRECATED_FIELDS.get(name, name)


def _reject_untranslatable_field(ua_name: str, term: Term) -> None:
    name_template = re.sub(r"\d+", "XX", ua_name)
    if name_template in NUMBERED_CUSTOM_FIELDS:
        raise UnknownFieldError.from_location(
            term.location,
            f"{quote_excerpt(term.field_name)} is a numbered custom field, but GA4 identifies custom fields by name",
            f'Map it to a GA4 field in the setting field_map, such as "ga:{ua_name}": customEvent:author.',
        )
    if name_template in REMOVED_FIELDS:
        raise UnknownFieldError.from_location(
            term.location,
            f"{quote_excerpt(term.field_name)} is a Universal Analytics field that has no equivalent in GA4",
            f"The closest GA4 field is {REMOVED_FIELDS[name_template]}, which is defined differently: "
            "rewrite the condition.",
        )


def _get_catalog_field(name: str, term: Term, catalog: FieldCatalog) -> Field:
    if resolved_name := catalog.resolve_name(name):
        return Field(resolved_name, catalog.is_metric(resolved_name))
    raise _build_unknown_field_error(name, term, catalog)


def _build_unknown_field_error(name: str, term: Term, catalog: FieldCatalog) -> UnknownFieldError:
    field_label = quote_excerpt(term.field_name)
    if name != term.field_name.removeprefix("ga:"):
        field_label += f" maps to {quote_excerpt(name)}, which"
    prefix, _, parameter = name.partition(":")
    if prefix in _SCOPE_BY_PREFIX and not catalog.accepts_any_custom_field:
        return UnknownFieldError.from_location(
            term.location,
            f"{field_label} is not registered on this property",
            "In Google Analytics, open Admin > Custom definitions and create a custom dimension with "
            f"{_SCOPE_BY_PREFIX[prefix]} scope for {quote_excerpt(parameter)}; it has no values for earlier dates. "
            f"{_suggest_custom_dimensions(parameter, catalog)}",
        )
    catalog_label = "GA4" if catalog.accepts_any_custom_field else "this property"
    return UnknownFieldError.from_location(
        term.location, f"{field_label} is not a field of {catalog_label}", _suggest_fields(name, term, catalog)
    )


def _is_custom_field(name: str) -> bool:
    return name.partition(":")[0] in _SCOPE_BY_PREFIX


def _suggest_custom_dimensions(parameter: str, catalog: FieldCatalog) -> str:
    custom_dimensions = sorted(filter(_is_custom_field, catalog.dimensions))
    if not custom_dimensions:
        return "The property has no custom dimensions yet."
    closest_dimensions = find_close_matches(parameter, custom_dimensions, cutoff=0)
    return f"Or use the closest registered dimension: {join_with_or(closest_dimensions)}."


def _suggest_fields(name: str, term: Term, catalog: FieldCatalog) -> str:
    """Return a hint that lists the valid names closest to `name`, with the prefixes that a filter needs."""
    ga4_names = {ga4_name: ga4_name for ga4_name in sorted(catalog.dimensions | catalog.metrics)}
    custom_names = {ga4_name.partition(":")[2]: ga4_name for ga4_name in filter(_is_custom_field, ga4_names)}
    ua_names = {ua_name: f"ga:{ua_name}" for ua_name, target in RENAMED_FIELDS.items() if catalog.resolve_name(target)}
    # For a name that both APIs have, suggest the one from the API that the term uses.
    has_ua_prefix = term.field_name.lower().startswith(("ga:", "rt:"))
    suggestions = custom_names | (ga4_names | ua_names if has_ua_prefix else ua_names | ga4_names)
    unprefixed_name = name.rpartition(":")[2][:100]
    close_matches = find_close_matches(unprefixed_name, suggestions) or find_close_matches(
        unprefixed_name, suggestions, count=1, cutoff=0
    )
    if not close_matches:
        return "Check that the property's metadata lists its fields."
    return f"The closest valid field is {join_with_or(suggestions[match] for match in close_matches)}."
