"""The Explore form, generated from an analysis's options, and its conversion to a spec, a command and an entry."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import zip_longest
from textwrap import indent
from typing import Any, get_args

import yaml

from webfunnel.analyses.api import SPEC_CLASSES
from webfunnel.analyses.saved import KINDS
from webfunnel.analyses.specs import AnalysisSpec, EventSelector, Keys, Option, get_flag, parse_duration
from webfunnel.dates import DateRange
from webfunnel.problems import Problem
from webfunnel.settings.validation import validate_section

MAIN_OPTION_COUNT = 4
OTHER_MAIN_OPTIONS = ("last", "first_day", "last_day")
# These replace the result with a list of users, which has no chart and is usually too long for the view.
HIDDEN_OPTIONS = ("reached", "dropped")
LABELS = {"first_day": "From", "last_day": "To", "user": "Count as a user"}
# The values of a new form, where the option's default would give a poor chart.
INITIAL_TEXTS = {"funnel": {"times": ["on"]}, "flows": {"branches": ["5"]}}
SUGGESTIONS_BY_NAME = {"sum": "measures", "user": "users"}
PARSERS: dict[type, tuple[str, Callable[[str], object], str]] = {
    bool: ("checkbox", lambda text: text.lower() not in ("0", "false", "off", "no"), ""),
    int: ("number", int, "Use an integer."),
    date: ("date", date.fromisoformat, "Use a YYYY-MM-DD date."),
    timedelta: ("text", parse_duration, ""),
}
"""By the option's type: the input's type, the parser of its text, and the hint for a `ValueError`."""


@dataclass(frozen=True)
class FormField:
    """An option, and the text of its inputs."""

    option: Option
    texts: Sequence[str]

    @property
    def name(self) -> str:
        return self.option.name

    @property
    def label(self) -> str:
        return LABELS.get(self.name, self.name.replace("_", " ").capitalize())

    @property
    def input_type(self) -> str:
        return self._parser[0]

    @property
    def part_names(self) -> Sequence[str]:
        """The names of the inputs of one value. A list of named tuples has one per member."""
        return next((member._fields for member in get_args(self.option.type) if hasattr(member, "_fields")), [""])

    @property
    def rows(self) -> list[tuple[str, ...]]:
        """The texts of each value that is not blank."""
        texts = iter(text.strip() for text in self.texts)
        return list(filter(any, zip_longest(*[texts] * len(self.part_names), fillvalue="")))

    @property
    def placeholder(self) -> str:
        default = self.option.default
        return f"{default.days}d" if isinstance(default, timedelta) else str(default) * isinstance(default, str | int)

    def get_suggestions_name(self, part_name: str) -> str | None:
        """Return the id of the `<datalist>` for one of the inputs."""
        if self.option.type == Keys:
            return "fields"
        if part_name:
            return "events" if part_name == "event" else None
        # Only an event selector can be a mapping.
        return (
            "events"
            if _contains_type(self.option.type, get_args(EventSelector)[1])
            else SUGGESTIONS_BY_NAME.get(self.name)
        )

    def parse_value(self) -> Any:
        """Return the option's value. The field must not be blank."""
        _, parse, hint = self._parser
        values = []
        for row in self.rows:
            if not all(row):
                raise Problem(f"{self.name} has an incomplete row.", f"Give each of {', '.join(self.part_names)}.")
            try:
                values.append(row if row[1:] else parse(row[0]))
            except ValueError:
                raise Problem(f"{self.name} cannot be {row[0]!r}.", hint) from None
        # The spec rejects several values for an option that takes one.
        return values if values[1:] or (self.option.is_list and self.option.type != Keys) else values[0]

    @property
    def _parser(self) -> tuple[str, Callable[[str], object], str]:
        types = set(get_args(self.option.type) or [self.option.type]) - {type(None)}
        return next((parser for value_type, parser in PARSERS.items() if types == {value_type}), ("text", str, ""))


@dataclass(frozen=True)
class ExploreForm:
    """The state of the form. A URL has the same names and texts."""

    kind: str
    texts: Mapping[str, Sequence[str]]

    @property
    def fields(self) -> list[FormField]:
        options = (option for option in SPEC_CLASSES[self.kind].list_options() if option.name not in HIDDEN_OPTIONS)
        return [FormField(option, self.texts.get(option.name, ())) for option in options]

    @property
    def main_fields(self) -> list[FormField]:
        """The fields that are always visible. A spec declares its most important options first."""
        return [
            field
            for index, field in enumerate(self.fields)
            if index < MAIN_OPTION_COUNT or field.name in OTHER_MAIN_OPTIONS
        ]

    @property
    def other_fields(self) -> list[FormField]:
        return [field for field in self.fields[MAIN_OPTION_COUNT:] if field.name not in OTHER_MAIN_OPTIONS]

    @property
    def query_parameters(self) -> list[tuple[str, str]]:
        """The parameters of the shortest URL that fills the form and runs it."""
        texts = [(field.name, text) for field in self.fields for row in field.rows for text in row]
        return [("kind", self.kind), *texts, ("run", "1")]

    def replace_period(self, days: DateRange | None) -> "ExploreForm":
        """Return the form with `days` as its period, so that its URL gives the same result later."""
        dates = {"first_day": [str(days.first)], "last_day": [str(days.last)]} if days else {}
        return replace(self, texts={**self.texts, **dates})

    def build_spec(self) -> AnalysisSpec:
        """Return the spec, or raise the first error in the form."""
        if unknown_names := sorted(self.texts.keys() - {field.name for field in self.fields}):
            raise Problem(f"Explore has no option {unknown_names[0]} for {self.kind}.", "Remove it from the URL.")
        for field in self.fields:
            if field.option.is_required and not field.rows:
                raise Problem(f"{field.label} is required.", field.option.help)
        return SPEC_CLASSES[self.kind](**{field.name: field.parse_value() for field in self.fields if field.rows})

    def format_command(self, pipeline_name: str) -> str:
        """Return the command that computes the same result. The form must be valid."""
        arguments = ["webfunnel", *(["--pipeline", pipeline_name] if pipeline_name else []), self.kind]
        steps = [step for field in self._changed_fields if field.name == "steps" for (step,) in field.rows]
        options = []
        for field in self._changed_fields:
            for row in field.rows if field.name != "steps" else ():
                options += [get_flag(field.name), *(() if field.input_type == "checkbox" else row)]
        needs_separator = any(step.startswith("-") for step in steps)
        return shlex.join([*arguments, *options, "--", *steps] if needs_separator else [*arguments, *steps, *options])

    def format_entry(self) -> str:
        """Return the entry of `analyses` that saves this analysis, or raise the reason why there is none."""
        model, entry = KINDS[self.kind], dict[str, object](name=f"My {self.kind}", kind=self.kind)
        for field in self.fields:
            if not (saved_field := model.model_fields.get(field.name)):
                continue  # a saved analysis always stores it
            value = field.parse_value() if field.rows else field.option.default
            if field.rows and isinstance(value, date | timedelta):
                value = field.rows[0][0]
            if isinstance(value, list):
                value = [list(member) if isinstance(member, tuple) else member for member in value]
            # The settings have other defaults for some options.
            if value != saved_field.default and (field.rows or isinstance(value, int)):
                entry[saved_field.alias or field.name] = value
        validate_section(model, entry, "It cannot be saved")
        text = yaml.safe_dump([entry], sort_keys=False, allow_unicode=True)
        return f"analyses:\n{indent(text, '  ')}"  # as the documented entries are indented, so that it fits among them

    @property
    def _changed_fields(self) -> list[FormField]:
        return [field for field in self.fields if field.rows and field.parse_value() != field.option.default]


def _contains_type(annotation: Any, member: Any) -> bool:
    return annotation == member or any(_contains_type(argument, member) for argument in get_args(annotation))
