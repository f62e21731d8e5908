"""The step form's fields, and the merge of concurrent edits. Fields are text, so any input can be shown again."""

import re
from dataclasses import replace
from typing import Annotated, Literal
from uuid import UUID, uuid4

from pydantic import AfterValidator, BaseModel, Field, Json

from webfunnel.funnel.steps import Step
from webfunnel.problems import Problem
from webfunnel.settings.values import PROPERTY_ID_HINT, normalize_name

# Normalizes the line breaks that a browser submits, and replaces NUL, which Postgres cannot store.
Text = Annotated[str, AfterValidator(lambda text: re.sub(r"\r\n?", "\n", text).replace("\0", "\ufffd"))]
Line = Annotated[Text, AfterValidator(lambda text: text.replace("\n", "").strip())]
Name = Annotated[Line, AfterValidator(normalize_name)]

# Each group is merged as a unit: a mix of two users' source fields would define a step that neither entered.
FIELD_GROUPS = {
    "name": ("name",),
    "funnel": ("funnel",),
    "source": ("source", "ga_filter", "property_id", "source_table", "date_column", "user_column"),
}


class StepFields(BaseModel):
    name: Name = ""
    funnel: Name = ""
    source: Literal["ga", "table"] = "ga"
    ga_filter: Text = ""
    property_id: Line = ""
    source_table: Line = ""
    date_column: Line = ""
    user_column: Line = ""

    @staticmethod
    def from_step(step: Step) -> "StepFields":
        """Return the fields that the form shows for `step`."""
        values = {name: str(getattr(step, name) or "") for name in StepFields.model_fields if name != "source"}
        return StepFields(source="table" if step.is_from_table else "ga", **values)

    def clear_unused_source(self) -> "StepFields":
        """Return these fields without those of the source that is not selected, which are never stored."""
        unused_names = ("source_table", "date_column", "user_column") if self.source == "ga" else ("ga_filter",)
        return self.model_copy(update=dict.fromkeys(unused_names, ""))

    def find_changed_groups(self, other: "StepFields") -> set[str]:
        """Return the names of the `FIELD_GROUPS` that differ from `other`."""
        return {
            group
            for group, names in FIELD_GROUPS.items()
            if any(getattr(self, name) != getattr(other, name) for name in names)
        }

    def apply_source_to(self, step: Step) -> Step:
        """Return `step` with the property, and the filter or table, of these fields."""
        if not re.fullmatch(r"([1-9][0-9]{0,17})?", self.property_id):
            raise Problem(f"{self.property_id[:40]!r} is not a property id.", PROPERTY_ID_HINT)
        step = replace(step, property_id=int(self.property_id) if self.property_id else None)
        if self.source == "ga":
            return replace(step, ga_filter=self.ga_filter, source_table=None, date_column=None, user_column=None)
        table = self.source_table
        return replace(
            step, ga_filter=None, source_table=table, date_column=self.date_column, user_column=self.user_column
        )

    def apply_to(self, step: Step) -> Step:
        """Return `step` with the groups that these fields change. The others keep their stored whitespace."""
        changed_groups = self.find_changed_groups(StepFields.from_step(step))
        if "name" in changed_groups:
            step = replace(step, name=self.name)
        if "funnel" in changed_groups:
            step = replace(step, funnel=self.funnel)
        return self.apply_source_to(step) if "source" in changed_groups else step


class StepForm(StepFields):
    action: Literal["save", "try"] = "save"
    original: Json[StepFields] | None = Field(None, alias="seen")
    """The stored step when the form was opened."""
    form_id: UUID = Field(default_factory=uuid4)
    """The same in every submission of one opened form."""

    @property
    def submitted(self) -> StepFields:
        return StepFields(**{name: getattr(self, name) for name in StepFields.model_fields})


class EditConflictError(Problem):
    """Another user changed the same field group. `merged` has the submitted values, and that user's other changes."""

    def __init__(self, stored: StepFields, merged: StepFields) -> None:
        super().__init__(
            "Another user or browser tab changed this step while you were editing, so nothing was saved.",
            "Your input is below. Save again to replace the stored version.",
        )
        self.stored, self.merged = stored, merged


def merge_edit(original: StepFields, submitted: StepFields, step: Step) -> Step:
    """Return the stored `step` with the changes from `original` to `submitted`, or raise `EditConflictError`."""
    stored, edited_groups = StepFields.from_step(step), submitted.find_changed_groups(original)
    if not edited_groups and stored != submitted:  # "Saved" would be false: the form's values are not the stored ones
        raise EditConflictError(stored, submitted)
    edited_names = [name for group in edited_groups for name in FIELD_GROUPS[group]]
    merged = stored.model_copy(update={name: getattr(submitted, name) for name in edited_names})
    if edited_groups & stored.find_changed_groups(original) & stored.find_changed_groups(submitted):
        raise EditConflictError(stored, merged)
    return merged.apply_to(step)
