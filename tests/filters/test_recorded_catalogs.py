import json
import re

import pytest

from webfunnel.filters import FieldCatalog, UnknownFieldError, iter_conditions
from webfunnel.filters.ua_names import (
    DEPRECATED_FIELDS,
    NUMBERED_CUSTOM_FIELDS,
    REAL_TIME_FIELDS,
    REMOVED_FIELDS,
    RENAMED_FIELDS,
)


@pytest.fixture(scope="module")
def ga4_metadata(shared_data):
    return json.loads((shared_data / "ga4-api" / "metadata-property-0.json").read_text())


@pytest.fixture(scope="module")
def ua_columns(shared_data):
    columns = json.loads((shared_data / "ga4-api" / "ua-columns.json").read_text())
    return {column["name"].removeprefix("ga:"): column for column in columns}


@pytest.fixture(scope="module")
def translated_conditions(read_expression, ua_columns):
    """Return the condition for `ga:NAME>50`, by name, for every Universal Analytics field that can be translated."""
    conditions_by_name = {}
    for name in ua_columns:
        if name in RENAMED_FIELDS or name in DEPRECATED_FIELDS or FieldCatalog.load_standard().resolve_name(name):
            try:
                [conditions_by_name[name]] = iter_conditions(read_expression(f"ga:{name}>50"))
            except UnknownFieldError:
                assert DEPRECATED_FIELDS.get(name, name) in REMOVED_FIELDS
    return conditions_by_name


def test_standard_catalog_matches_the_recorded_metadata(ga4_metadata):
    catalog = FieldCatalog.load_standard()
    assert catalog.dimensions == {entry["apiName"] for entry in ga4_metadata["dimensions"]}
    assert catalog.metrics == {entry["apiName"] for entry in ga4_metadata["metrics"]}
    assert catalog.aliases == {
        alias: entry["apiName"]
        for entry in ga4_metadata["dimensions"] + ga4_metadata["metrics"]
        for alias in entry.get("deprecatedApiNames", [])
    }


def test_every_target_is_a_current_ga4_name(ga4_metadata):
    current_names = {entry["apiName"] for entry in ga4_metadata["dimensions"] + ga4_metadata["metrics"]}
    targets = {*RENAMED_FIELDS.values(), *REMOVED_FIELDS.values()}
    assert targets - current_names == {"customEvent:event_category", "customEvent:event_label"}


def test_every_source_is_a_ua_name(ua_columns):
    name_templates = {re.sub(r"\d+", "XX", name) for name in ua_columns}
    assert {*RENAMED_FIELDS, *DEPRECATED_FIELDS, *REAL_TIME_FIELDS} <= set(ua_columns)
    assert {*REMOVED_FIELDS, *NUMBERED_CUSTOM_FIELDS} <= name_templates


def test_translation_preserves_field_types_and_converts_percentages_to_fractions(ua_columns, translated_conditions):
    assert set(RENAMED_FIELDS) < set(translated_conditions)
    for name, condition in translated_conditions.items():
        assert condition.is_metric == (ua_columns[name]["type"] == "METRIC"), name
        assert condition.criterion.number == (0.5 if ua_columns[name]["dataType"] == "PERCENT" else 50), name


def test_deprecated_names_map_to_their_recorded_replacements(ua_columns, translated_conditions):
    replacements = {name: column.get("replacedBy", "").removeprefix("ga:") for name, column in ua_columns.items()}
    supported_replacements = {
        name: replacement
        for name, replacement in replacements.items()
        if replacement in translated_conditions or replacement in REMOVED_FIELDS
    }
    assert supported_replacements == DEPRECATED_FIELDS
