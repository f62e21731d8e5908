"""The rows of `funnel_steps`, and the GA4 query of a step."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from webfunnel.filters import Expression, FieldCatalog, canonicalize_filter, read_step_filter
from webfunnel.loads.planner import MAX_JOBS
from webfunnel.loads.state import LoadKey, compute_fingerprint
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings import Settings
from webfunnel.settings.values import normalize_name
from webfunnel.warehouse.db import Warehouse

MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class Step:
    """One row of `funnel_steps`."""

    funnel_step_id: int
    name: str
    ga_filter: str | None
    funnel: str
    position: int | None
    property_id: int | None
    active: bool
    source_table: str | None = None
    date_column: str | None = None
    user_column: str | None = None
    step_key: str | None = None

    @property
    def is_from_table(self) -> bool:
        """Whether the step counts a warehouse table instead of GA4 events."""
        return self.source_table is not None

    @property
    def load_key(self) -> LoadKey:
        """The key of the step's load state."""
        return LoadKey("funnel_step", str(self.funnel_step_id))

    @property
    def split_load_key(self) -> LoadKey:
        """The split has its own load state, so that enabling or disabling it does not reload the step's counts."""
        return LoadKey("funnel_split", f"{self.funnel_step_id} by campaign")

    @property
    def breakdown_load_key(self) -> LoadKey:
        """The key of the load state that all of the step's breakdowns share."""
        return LoadKey("funnel_breakdown", str(self.funnel_step_id))

    @property
    def label(self) -> str:
        """The step's name, qualified by its funnel."""
        return f"{self.funnel} / {self.name}"


NEW_STEP = Step(0, "", "", "main", None, None, True)


@dataclass(frozen=True)
class StepQuery:
    """Everything that determines a GA4 step's counts. That excludes, for example, its name."""

    property_id: int
    expression: Expression | None
    metric: str
    first_weekday: int

    @property
    def definition_hash(self) -> str:
        """The stored fingerprint of the query. When it changes, the step's history is reloaded."""
        return self._hashes_by_weekday[self.first_weekday]

    @property
    def compatible_hashes(self) -> list[str]:
        """The fingerprints for the other week starts, under which days and months are the same."""
        return [value for value in self._hashes_by_weekday if value != self.definition_hash]

    @cached_property
    def _hashes_by_weekday(self) -> list[str]:
        expression = canonicalize_filter(self.expression)
        return [compute_fingerprint(self.property_id, expression, self.metric, weekday) for weekday in range(7)]


def get_property_id(step: Step, settings: Settings) -> int:
    """Return the step's property, which defaults to the one in the settings."""
    return settings.property_id if step.property_id is None else step.property_id


def build_step_query(step: Step, settings: Settings, catalog: FieldCatalog) -> StepQuery:
    """Return the query of a GA4 step. Raises `Problem` for an invalid filter or a table step."""
    if step.is_from_table:  # its empty filter would mean all visitors
        raise Problem(
            f"The step {step.name!r} counts the table {step.source_table}, not GA4 events.", "Choose a GA4 step."
        )
    expression = read_step_filter(step.ga_filter, catalog, settings.field_map)
    return StepQuery(get_property_id(step, settings), expression, settings.user_metric, settings.first_weekday)


def is_split_by_campaign(step: Step, settings: Settings) -> bool:
    """Return whether the step's visitors are also loaded by campaign."""
    return step.funnel in settings.funnels.by_campaign and not step.is_from_table


def find_unused_campaign_splits(steps: Sequence[Step], settings: Settings) -> list[str]:
    """Return a warning for each name in `funnels.by_campaign` that has no active GA4 step, such as a typo."""
    funnels = {step.funnel for step in steps if step.active and not step.is_from_table}
    return [
        f"funnels.by_campaign names {name!r}, which has no active GA4 step. "
        + format_suggestion(name, funnels, "See `webfunnel steps list`.")
        for name in settings.funnels.by_campaign
        if name not in funnels
    ]


def get_display_names(steps: Sequence[Step]) -> dict[Step, str]:
    """Return each step's name, qualified by its funnel if the name is not unique."""
    counts = Counter(step.name for step in steps)
    return {step: step.name if counts[step.name] == 1 else step.label for step in steps}


def read_steps(db: Warehouse, funnel_step_id: int | None = None) -> list[Step]:
    """Return all steps in funnel order, or only the one with `funnel_step_id`."""
    return [Step(*row) for row in db.execute_file("funnel/read_steps", funnel_step_id=funnel_step_id)]


def validate_step_count(active_count: int) -> None:
    """Raise `Problem` if `active_count` exceeds the number of jobs that one run can have."""
    if active_count > MAX_JOBS:
        raise Problem(
            f"{active_count} active steps are more than the limit of {MAX_JOBS}.",
            "Set active to false on the steps that are not needed; their history is kept.",
        )


def read_active_steps(db: Warehouse, selected_names: Sequence[str] = ()) -> list[Step]:
    """Return all active steps, or those whose name, label, id or funnel is in `selected_names`."""
    steps = [step for step in read_steps(db) if step.active]
    if selected_names := list(map(normalize_name, selected_names)):
        valid_names = {name for step in steps for name in _get_selectors(step)}
        for name in selected_names:
            if name not in valid_names:
                hint = format_suggestion(name, valid_names, "See `webfunnel steps list`.")
                raise Problem(f"No active step or funnel is named {name!r}.", hint)
        steps = [step for step in steps if _get_selectors(step).intersection(selected_names)]
    validate_step_count(len(steps))
    return steps


def _get_selectors(step: Step) -> set[str]:
    return {step.name, step.label, step.funnel, str(step.funnel_step_id)}
