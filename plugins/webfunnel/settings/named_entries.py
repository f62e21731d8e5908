"""Lists of named entries in the settings, such as reports. Each is validated alone, so that an error stops no other."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import yaml
from pydantic import BeforeValidator

from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings.models import Settings
from webfunnel.settings.validation import SectionType, validate_section

Spec = TypeVar("Spec")


def _coerce_to_list(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_coerce_to_list)
"""For a list field that also accepts one value, or `a, b`."""


class NamedEntries(dict[str, Spec | Problem]):
    """Each entry's spec, or its error, by name."""

    def __init__(self, entries: Mapping[str, Spec | Problem], noun: str, list_hint: str) -> None:
        super().__init__(entries)
        self.noun = noun
        self.list_hint = list_hint

    def get_spec(self, name: str) -> Spec:
        """Return the spec called `name`, or raise its error."""
        self.select_names([name])
        if isinstance(spec := self[name], Problem):
            raise spec
        return spec

    def select_names(self, selected_names: Collection[str]) -> list[str]:
        """Return `selected_names`, or all names if it is empty, in the order of the settings."""
        for name in selected_names:
            if name not in self:
                hint = format_suggestion(name, self, self.list_hint)
                raise Problem(f"The settings have no {self.noun} called {name}.", hint)
        return [name for name in self if not selected_names or name in selected_names]


def read_entries(
    settings: Settings, entries: Sequence[Any], parse_entry: Callable[[Any, str], Spec], *, noun: str, list_hint: str
) -> NamedEntries[Spec]:
    """Parse each of `entries`. `parse_entry` also receives the entry's location, for its error messages."""
    names = [_get_entry_name(entry, number) for number, entry in enumerate(entries, 1)]
    name_counts = Counter(names)
    specs: dict[str, Spec | Problem] = {}
    for name, entry in dict(zip(names, entries, strict=True)).items():
        location = f"{settings.pipeline.path}: the {noun} {name}"
        try:
            if name_counts[name] > 1:
                raise Problem(f"{location} is listed {name_counts[name]} times.", "Rename or remove all but one.")
            specs[name] = parse_entry(entry, location)
        except Problem as error:
            specs[name] = error
    return NamedEntries(specs, noun, list_hint)


@cache
def load_presets(package: str) -> Mapping[str, Mapping[str, Any]]:
    """Return the entries of `presets.yaml` in `package`, by name."""
    return dict(yaml.load(files(package).joinpath("presets.yaml").read_bytes(), yaml.BaseLoader))


def parse_entry_with_presets(
    model: type[SectionType], entry: Any, location: str, *, package: str, defining_keys: Sequence[str], list_hint: str
) -> SectionType:
    """Return the spec of `entry`. One without any of `defining_keys` names a preset, which its other keys override."""
    values = {"name": entry} if isinstance(entry, str) else entry
    spec = validate_section(model, values, location)
    if any(getattr(spec, key) for key in defining_keys):
        return spec
    presets = load_presets(package)
    if values["name"] not in presets:
        hint = format_suggestion(values["name"], presets, f"Add `{defining_keys[0]}`. {list_hint}")
        raise Problem(f"{location} has no {' or '.join(defining_keys)}, and is not a preset.", hint)
    overrides = {key: value for key, value in values.items() if key in spec.model_fields_set - set(defining_keys)}
    return validate_section(model, {**presets[values["name"]], **overrides}, location)


def _get_entry_name(entry: object, number: int) -> str:
    name = entry.get("name") if isinstance(entry, dict) else entry
    return name if name and isinstance(name, str) else f"number {number}"
