"""Read a pipeline's settings file. An invalid section is an error only for the callers that need that section."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from webfunnel.problems import Problem
from webfunnel.settings.models import Settings
from webfunnel.settings.pipelines import Pipeline
from webfunnel.settings.validation import BLANK_VALUES, combine_errors, translate_validation_error
from webfunnel.settings.values import split_addresses
from webfunnel.settings.variables import build_missing_variable_error, substitute_variables
from webfunnel.settings.yaml_parser import find_truncated_values, parse_yaml

OPTIONAL_SECTIONS = frozenset({"ads", "analyses", "export", "funnels", "ga4", "publish", "redshift", "reports"})
DESTINATION_SECTIONS = ("redshift", "publish")
WHOLE_FILE = ""
PLACEHOLDER_VALUES = {"property_id": 1}


@dataclass(frozen=True)
class SettingsFile:
    """The valid part of a settings file, and the errors in the rest."""

    partial_settings: Settings
    """Has a default for each invalid value, so it is only fit to build DAGs and to address a failure email."""
    errors: Mapping[str, Sequence[Problem]]
    """By top-level key."""

    def is_configured(self, section: str) -> bool:
        """Return whether the file has `section`, valid or not. An unreadable file may have any section."""
        return WHOLE_FILE in self.errors or section in self.errors or bool(getattr(self.partial_settings, section))

    def require_sections(self, sections: Collection[str]) -> Settings:
        """Return the settings, or raise the errors in `sections` and in every key that is not an optional section."""
        ignored_keys = OPTIONAL_SECTIONS.difference(sections)
        if errors := [error for key, errors in self.errors.items() if key not in ignored_keys for error in errors]:
            raise combine_errors(str(self.partial_settings.pipeline.path), errors)
        if self.partial_settings.pipeline.name:
            _validate_destinations(self.partial_settings, sections)
        return self.partial_settings


def load_settings(pipeline: Pipeline, sections: Collection[str] = OPTIONAL_SECTIONS) -> Settings:
    """Return the pipeline's settings. The caller may use only those optional sections that it names in `sections`."""
    return read_settings_file(pipeline).require_sections(sections)


def read_settings_file(pipeline: Pipeline) -> SettingsFile:
    """Return what is valid in the pipeline's file, and the errors. It raises none of them."""
    errors: dict[str, list[Problem]] = {}
    try:
        values = _read_values(pipeline)
    except Problem as error:
        values, errors[WHOLE_FILE] = dict(PLACEHOLDER_VALUES), [error]
    else:
        errors |= find_truncated_values(values)
        errors |= _substitute_variables(values)
        _set_default_schemas(values, pipeline)
    reported_keys = set(errors)
    try:
        return SettingsFile(Settings.for_pipeline(pipeline, values), errors)
    except ValidationError as validation_error:
        for details in validation_error.errors():
            if (key := str(details["loc"][0])) not in reported_keys:
                errors.setdefault(key, []).append(translate_validation_error(Settings, details))
            _remove_invalid_value(values, details)
    defaults = {**PLACEHOLDER_VALUES, "schema": pipeline.default_schema}
    return SettingsFile(Settings.for_pipeline(pipeline, defaults | values), errors)


def _remove_invalid_value(values: dict[Any, Any], details: ErrorDetails) -> None:
    """Remove an invalid optional section whole, and from a shared one as little as possible, to keep its recipients."""
    key, *path = details["loc"]
    section = values.get(key)
    if key in OPTIONAL_SECTIONS or not path or not isinstance(section, dict):
        values.pop(key, None)
    elif key == "notify" and len(path) == 2 and path[0] in ("to", "on_success", "on_failure"):
        section[path[0]] = [address for address in split_addresses(section[path[0]]) if address != details["input"]]
    else:
        section.pop(path[0], None)


def _read_values(pipeline: Pipeline) -> dict[str, Any]:
    """Return the file's mapping, in which every scalar is text."""
    try:
        values = parse_yaml(pipeline.path.read_bytes()) or {}
    except OSError as error:
        raise Problem(
            f"The settings file cannot be read: {error.strerror}.",
            "Create it with `webfunnel init DIR`, where DIR is AIRFLOW_HOME, or set WEBFUNNEL_CONFIG to its path.",
        ) from None
    if not isinstance(values, dict):
        raise Problem("It must hold `key: value` lines.", "Start it with `property_id:` and the property's id.")
    return values


def _substitute_variables(values: dict[str, Any]) -> dict[str, list[Problem]]:
    """Replace the references to environment variables in `values`, and return the errors by top-level key."""
    errors = {}
    for key, section in values.items():
        values[key], missing_names = substitute_variables(section)
        if missing_names:
            errors[key] = [build_missing_variable_error(key, name) for name in missing_names]
    return errors


def _set_default_schemas(values: dict[str, Any], pipeline: Pipeline) -> None:
    for section in (values, values.get("redshift")):
        if isinstance(section, dict) and section.get("schema", "") in BLANK_VALUES:
            section["schema"] = pipeline.default_schema


def _validate_destinations(settings: Settings, sections: Collection[str]) -> None:
    """Reject a copied file that still names another pipeline's destination: each would overwrite the other's rows."""
    destinations = _list_destinations(settings)
    for pipeline in settings.pipeline.list_other_pipelines():
        other_file = read_settings_file(pipeline)
        other_destinations = {} if WHOLE_FILE in other_file.errors else _list_destinations(other_file.partial_settings)
        for key, destination in destinations.items():
            is_needed = key == "schema" or key.partition(".")[0] in sections
            if is_needed and other_destinations.get(key) == destination:
                raise Problem(
                    f"{settings.pipeline.path}: {key} names the same destination as {pipeline.path.name}.",
                    f"Give each pipeline its own {key}.",
                )


def _list_destinations(settings: Settings) -> dict[str, object]:
    destinations: dict[str, object] = {"schema": (settings.connections.warehouse, settings.warehouse_schema)}
    if settings.redshift:
        destinations["redshift.schema"] = (settings.connections.redshift, settings.redshift.cluster_schema)
    if settings.export:
        destinations["export.store"] = settings.pipeline.directory / settings.export.store
    return destinations
