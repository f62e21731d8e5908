"""Read and write steps as YAML: a mapping from each funnel's name to its steps, in order."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from webfunnel.funnel.import_files import StepLine, ValidationErrors, parse_property_id
from webfunnel.funnel.steps import NEW_STEP, Step
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings.validation import BLANK_VALUES
from webfunnel.settings.values import normalize_name
from webfunnel.settings.yaml_parser import TextLoader, find_truncated_values, parse_yaml
from webfunnel.tabular.cell_parsers import parse_boolean

YAML_SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 5_000_000
COLUMNS_BY_KEY = {
    "name": "name",
    "key": "step_key",
    "filter": "ga_filter",
    "table": "source_table",
    "date_column": "date_column",
    "user_column": "user_column",
    "property_id": "property_id",
    "active": "active",
}
PARSERS_BY_KEY = {"property_id": parse_property_id, "active": parse_boolean}
FORMAT_HINT = "Write each funnel's name with a colon, and below it one `- {name: ..., filter: ...}` per step."


class StepYaml(NamedTuple):
    funnels: list[str]
    """Includes the funnels that have no steps."""
    lines: list[StepLine]


class _LocatedMapping(dict[Any, Any]):
    line_number: int


class _StepLoader(TextLoader):
    truncatable_value = re.compile("")  # any value, because names such as `Step #1` are common

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = _LocatedMapping(super().construct_mapping(node, deep))
        mapping.line_number = node.start_mark.line + 1
        return mapping

    def construct_scalar(self, node: Any) -> str:
        # YAML drops a tag or an anchor, so `filter: !pagePath==/` would count all visitors.
        start = node.start_mark
        first_character = start.buffer[start.pointer : node.end_mark.pointer][:1]
        if first_character == "!" or (first_character == "&" and not node.value):
            reason = f"a value that starts with {first_character} needs quotes"
            raise yaml.MarkedYAMLError(problem=reason, problem_mark=start)
        return super().construct_scalar(node)


def is_yaml_path(path: Path) -> bool:
    """Return whether the file's extension is that of YAML."""
    return path.suffix.lower() in YAML_SUFFIXES


def read_step_yaml(path: Path) -> StepYaml:
    """Return the file's funnels and steps, or raise one error that lists every invalid entry."""
    document, errors, lines = _read_document(path), ValidationErrors(), []
    for funnel_errors in find_truncated_values(document).values():
        errors += [f"{path}: {error}" for error in funnel_errors]
    funnels = [normalize_name(funnel).strip() for funnel in document]
    for funnel, entries in zip(funnels, document.values(), strict=True):
        if not isinstance(entries, list):
            errors.append(f"{path}: the funnel {funnel!r} must be a list of steps, or [] for none. {FORMAT_HINT}")
            continue
        for position, entry in enumerate(entries, 1):
            is_mapping = isinstance(entry, _LocatedMapping)
            location = f"{path}, line {entry.line_number}" if is_mapping else f"{path}, step {position} of {funnel!r}"
            with errors.collect_at(location):
                values = _parse_entry(entry) | {"funnel": funnel, "position": position}
                lines.append(StepLine(location, values, is_complete=True))
    errors.raise_if_any()
    return StepYaml(funnels, lines)


def format_step_yaml(steps: Sequence[Step]) -> str:
    """Return `steps`, which are in funnel order, as a document that `read_step_yaml` reads. Defaults are omitted."""
    document: dict[str, list[dict[str, object]]] = {}
    for step in steps:
        values = {key: getattr(step, column) for key, column in COLUMNS_BY_KEY.items()} | {
            "filter": None if step.is_from_table else (step.ga_filter or "").strip(),
            "active": None if step.active else False,
        }
        document.setdefault(step.funnel, []).append({key: value for key, value in values.items() if value is not None})
    return yaml.safe_dump(document, allow_unicode=True, sort_keys=False, width=float("inf"))


def _read_document(path: Path) -> Mapping[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise Problem(f"The file is larger than {MAX_FILE_BYTES:,} bytes.", "Check the path.")
        document = parse_yaml(content, _StepLoader)
    except OSError as error:
        raise Problem(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    except Problem as error:
        raise Problem(f"{path}: {error.cause}", error.hint) from None
    # An empty file is an error, so that a failed deployment does not deactivate every step.
    if not isinstance(document, dict):
        raise Problem(f"{path} {'is not a mapping of funnels' if document else 'is empty'}.", FORMAT_HINT)
    return document


def _parse_entry(entry: object) -> dict[str, Any]:
    """Return the value of every column that an entry sets. A key that is omitted has its default."""
    if not isinstance(entry, dict):
        raise ValueError(f"a step must have the keys name and filter. {FORMAT_HINT}")
    for key in entry:
        if key not in COLUMNS_BY_KEY:
            hint = format_suggestion(key, COLUMNS_BY_KEY, f"The keys are {', '.join(COLUMNS_BY_KEY)}.")
            quoting_hint = "" if entry[key] else " Inside { }, put quotes around a value that has a comma."
            raise ValueError(f"{key!r} is not a key of a step. {hint}{quoting_hint}")
    if "filter" not in entry and entry.get("table", "") in BLANK_VALUES:
        raise ValueError("a step needs a filter or a table. Use `filter: ''` to count all visitors.")
    return {column: _parse_value(key, entry.get(key, "")) for key, column in COLUMNS_BY_KEY.items()}


def _parse_value(key: str, value: object) -> object:
    if key == "filter" and isinstance(value, dict | list):  # a filter tree, which the warehouse stores as JSON
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str):
        raise ValueError(f"{key} must be text, not a list or a mapping. Put quotes around it.")
    if "\0" in value:
        raise ValueError(f"{key} must not contain a NUL character.")
    if (text := value.strip()) in BLANK_VALUES and key != "name":
        return getattr(NEW_STEP, COLUMNS_BY_KEY[key])
    try:
        return PARSERS_BY_KEY[key](text) if key in PARSERS_BY_KEY else text
    except ValueError as error:
        raise ValueError(f"{key} {text!r} {error}.") from None
