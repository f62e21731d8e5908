"""The models of the entries under `analyses` in the settings.

A model declares only the keys that exist solely in the settings, or that differ there. `_add_spec_options` generates
the rest from the analysis's spec. The names and values in `dump_definition` are inputs of the stored version.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import BeforeValidator, Field, create_model

from webfunnel.analyses.specs import (
    DEFAULT_DAYS,
    AnalysisSpec,
    Attribution,
    EventSelector,
    Exclusion,
    Flows,
    Funnel,
    Keys,
    NamedStep,
    Option,
    Retention,
    Segment,
    StepReference,
    Top,
    list_keys,
    parse_duration,
)
from webfunnel.dates import DAY, DateRange
from webfunnel.funnel.steps import get_property_id, read_steps
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings import Settings
from webfunnel.settings.named_entries import NamedEntries, read_entries
from webfunnel.settings.validation import Section, validate_section
from webfunnel.settings.values import IsoDate, normalize_name
from webfunnel.warehouse.db import Warehouse

_WRAP_IN_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
EventSelectors = Annotated[tuple[EventSelector, ...], _WRAP_IN_LIST]
_LIST_HINT = "List event names or filters."
_TYPE_HINTS: dict[object, str] = {
    bool: "Use true or false.",
    int: "Use an integer.",
    int | None: "Use an integer.",
    Keys: "Name a field, or list several.",
    Sequence[EventSelector]: _LIST_HINT,
    Sequence[StepReference]: "List the names or numbers of steps.",
    Sequence[Exclusion]: "List rules such as [view_item, purchase, remove_from_cart]: two steps and an event.",
}
_GA4_FUNNEL_KEYS = {"steps", "funnel", "source", "by", "strict", "step_window"}


class SavedAnalysisBase(Section):
    name: str = Field(pattern=r"^\S(.{0,98}\S)?$", description="Use a name of up to 100 characters.")
    kind: str
    days: int = Field(DEFAULT_DAYS, ge=1, le=3_660, description="Use a number of days from 1 to 3660.")
    first_day: IsoDate | None = Field(None, alias="from", description="Use a YYYY-MM-DD date.")
    last_day: IsoDate | None = Field(None, alias="to", description="Use a YYYY-MM-DD date.")

    spec_class: ClassVar[type[AnalysisSpec]]
    if TYPE_CHECKING:
        by: Any = None  # generated from the spec, and every spec has it

    @property
    def origin(self) -> str:
        """The value of `analyses.source`: where the analysis reads its data."""
        return "export"

    def resolve_period(self, available: DateRange) -> DateRange:
        """Return the configured date range. It defaults to the last `days` dates of `available`."""
        last_day = self.last_day or available.last
        return DateRange(self.first_day or max(available.first, last_day - (self.days - 1) * DAY), last_day)

    def dump_definition(self) -> dict[str, Any]:
        """Return the keys that the stored version hashes. An extension that has its default is not among them."""
        options = self.spec_class.list_options()
        unused = {
            option.name for option in options if option.is_extension and getattr(self, option.name) == option.default
        }
        return self.model_dump(mode="json", exclude=unused)

    def build_spec(self, days: DateRange | None, db: Warehouse, settings: Settings) -> Any:
        """Return the instance of `spec_class` that computes this analysis over `days`."""
        return self.spec_class(**self._get_spec_arguments(days))

    def _get_spec_arguments(self, days: DateRange | None) -> dict[str, Any]:
        names = {option.name for option in self.spec_class.list_options()} - {"first_day", "last_day"}
        period: dict[str, date] = {"first_day": days.first, "last_day": days.last} if days else {}
        return self.model_dump(include=names) | period


Model = TypeVar("Model", bound=SavedAnalysisBase)


def _add_spec_options(*, exclude: Collection[str] = (), **defaults: object) -> Callable[[type[Model]], type[Model]]:
    """Return a class decorator that adds a field for each option of `spec_class` that the model does not declare.

    `exclude` names the options that the settings do not accept, and `defaults` overrides the spec's defaults.
    """

    def extend_model(model: type[Model]) -> type[Model]:
        fields: dict[str, Any] = {
            option.name: _build_field(option._replace(default=defaults.get(option.name, option.default)))
            for option in model.spec_class.list_options()
            if option.name not in {*model.model_fields, *exclude}
        }
        return create_model(model.__name__, __base__=model, __module__=__name__, **fields)

    return extend_model


def _build_field(option: Option) -> tuple[Any, Any]:
    """Return the pydantic annotation and field. The description is also the hint that follows a validation error."""
    annotation, description = option.type, _TYPE_HINTS.get(option.type, option.help)
    if option.type == Keys:
        annotation = str | tuple[str, ...] | None
    elif option.is_list:
        annotation = Annotated[tuple[get_args(option.type)[0], ...], _WRAP_IN_LIST]  # type: ignore[misc]
    if option.choices:
        description = f"Use {', '.join(option.choices[:-1])} or {option.choices[-1]}."
    return annotation, Field(... if option.is_required else option.default, description=description)


@_add_spec_options(exclude=("times", "trend"))  # a saved funnel always stores both
class SavedFunnel(SavedAnalysisBase):
    spec_class = Funnel

    steps: EventSelectors = Field((), description=_LIST_HINT)  # optional, because `funnel` is the alternative
    funnel: str | None = Field(None, description="Name a funnel of funnel_steps.")
    window: str | None = None  # kept as text, because the stored version hashes the text
    keep_users: bool = Field(False, description=_TYPE_HINTS[bool])
    source: Literal["export", "ga4"] = Field("export", description="Use export, or ga4 for GA4's funnel report.")
    step_window: str | None = None

    @property
    def origin(self) -> str:
        return self.source

    def dump_definition(self) -> dict[str, Any]:
        definition = super().dump_definition()
        # Release 0.1.0 computed other results for these, so its stored versions must not match.
        if self.source == "export" and (self.by or definition["user"] == "user_id"):
            definition["revision"] = 2
        return definition

    @property
    def step_window_duration(self) -> timedelta | None:
        """The parsed value of `step_window`."""
        return parse_duration(self.step_window)

    def build_spec(self, days: DateRange | None, db: Warehouse, settings: Settings) -> Funnel:
        """Return the spec, reading the steps from `funnel_steps` if `funnel` is set."""
        if bool(self.steps) == bool(self.funnel):
            raise Problem(f"The analysis {self.name} needs either `steps` or `funnel`.", "Set exactly one of them.")
        invalid_keys = self.model_fields_set & {"step_window"}
        if self.source == "ga4":
            invalid_keys = self.model_fields_set - {*SavedAnalysisBase.model_fields, *_GA4_FUNNEL_KEYS}
            invalid_keys |= {"several fields under by"} if list_keys(self.by)[1:] else set()
        if invalid_keys:
            raise Problem(
                f"The analysis {self.name} cannot have {min(invalid_keys)} with the source {self.source}.",
                "`source: ga4` supports only `by`, `strict` and `step_window`, the maximum time between two steps.",
            )
        steps = read_funnel_steps(db, settings, self.funnel) if self.funnel else self.steps
        overrides: dict[str, Any] = {"steps": steps, "window": parse_duration(self.window), "times": True}
        return Funnel(**self._get_spec_arguments(days) | overrides)


@_add_spec_options()
class SavedSegment(SavedAnalysisBase):
    spec_class = Segment


@_add_spec_options()
class SavedTop(SavedAnalysisBase):
    spec_class = Top

    people: str | None = None

    @property
    def origin(self) -> str:
        return "people" if self.people else "export"


@_add_spec_options(depth=4)
class SavedFlows(SavedAnalysisBase):
    spec_class = Flows

    branches: int = Field(5, description=_TYPE_HINTS[int])  # never None, which bounds the number of stored rows


@_add_spec_options()
class SavedRetention(SavedAnalysisBase):
    spec_class = Retention


@_add_spec_options()
class SavedAttribution(SavedAnalysisBase):
    spec_class = Attribution

    lookback: str = Field(f"{Attribution.lookback.days}d", description="Use a duration, such as 30d.")

    def _get_spec_arguments(self, days: DateRange | None) -> dict[str, Any]:
        return super()._get_spec_arguments(days) | {"lookback": parse_duration(self.lookback)}


SavedAnalysis = SavedFunnel | SavedSegment | SavedTop | SavedFlows | SavedRetention | SavedAttribution
KINDS: dict[str, type[SavedAnalysis]] = {
    "funnel": SavedFunnel,
    "segment": SavedSegment,
    "top": SavedTop,
    "flows": SavedFlows,
    "retention": SavedRetention,
    "attribution": SavedAttribution,
}


def read_analysis_specs(settings: Settings) -> NamedEntries[SavedAnalysis]:
    """Return each entry's model, or its validation error, by name."""
    list_hint = "Add it under `analyses` in the settings."
    return read_entries(settings, settings.analyses, _validate_entry, noun="analysis", list_hint=list_hint)


def _validate_entry(entry: Any, location: str) -> SavedAnalysis:
    if (kind := str(entry.get("kind") if isinstance(entry, dict) else None)) not in KINDS:
        hint = format_suggestion(kind, KINDS, f"Set `name`, and set `kind` to one of {', '.join(KINDS)}.")
        raise Problem(f"{location} has a missing or unknown kind.", hint)
    return validate_section(KINDS[kind], entry, location)


def read_funnel_steps(db: Warehouse, settings: Settings, funnel: str) -> list[NamedStep]:
    """Return the active steps of `funnel` from the table `funnel_steps`, in order."""
    active_steps = [step for step in read_steps(db) if step.active]
    if not (steps := [step for step in active_steps if step.funnel == normalize_name(funnel)]):
        hint = format_suggestion(funnel, {step.funnel for step in active_steps}, "See `webfunnel steps list`.")
        raise Problem(f"No active step is in the funnel {funnel!r}.", hint)
    for step in steps:
        if step.is_from_table or get_property_id(step, settings) != settings.property_id:
            raise Problem(
                f"The step {step.label} reads a table or another property, not the events of {settings.property_id}.",
                "List the other steps under `steps` in the analysis.",
            )
    return [NamedStep(step.name, step.ga_filter or "") for step in steps]
