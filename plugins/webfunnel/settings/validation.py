"""Validate a section of the settings. A field's description is the hint for an invalid value."""

from collections.abc import Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from webfunnel.problems import Problem, format_suggestion

BLANK_VALUES = ("", "null", "~")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_blank_values(cls, values: Any) -> Any:
        """A key with nothing after its colon keeps its default."""
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if value not in BLANK_VALUES}


SectionType = TypeVar("SectionType", bound=Section)


def validate_section(model: type[SectionType], values: object, location: str) -> SectionType:
    """Return `values` as a `model`, or raise one error that starts with `location` and names each invalid key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        errors = [translate_validation_error(model, details) for details in error.errors()]
        raise combine_errors(location, errors) from None


def combine_errors(location: str, errors: Sequence[Problem]) -> Problem:
    """Return one error with every cause, after `location`, and every distinct hint."""
    causes, hints = (error.cause for error in errors), dict.fromkeys(error.hint for error in errors)
    return Problem(f"{location}: {' '.join(causes)}", " ".join(hints))


def translate_validation_error(model: type[Section], details: ErrorDetails) -> Problem:
    """Return one of pydantic's errors in terms of the settings file's keys."""
    names = [part for part in details["loc"] if isinstance(part, str)]
    key, hint = ".".join(names), None
    section: type[Section] | None = model
    for name in names:
        if section is None:
            break
        fields = _get_fields_by_key(section)
        if name not in fields:
            hint = format_suggestion(name, fields, f"The keys here are {', '.join(fields)}.")
            return Problem(f"{key} is not a setting.", hint)
        hint, section = fields[name].description, find_section_type(fields[name].annotation)
    if section and details["type"] == "model_type":
        keys = ", ".join(_get_fields_by_key(section))
        return Problem(f"{key or 'It'} must hold `key: value` lines.", f"Its keys are {keys}.")
    if details["type"] == "missing":
        reason = "is missing"
    elif {"connections", "connection"}.intersection(names):
        reason = "is not a connection id"  # the value may be a DSN with a password
    else:
        reason = f"cannot be {details['input']!r}"
    return Problem(f"{key} {reason}.", hint or f"{details['msg']}.")


def find_section_type(annotation: Any) -> type[Section] | None:
    """Return the first `Section` subclass in a type annotation, if it has one."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(find_section_type, get_args(annotation))), None)


def _get_fields_by_key(section: type[Section]) -> dict[str, FieldInfo]:
    return {field.alias or attribute: field for attribute, field in section.model_fields.items()}
