"""The latest save of each step form.

A browser submits one form several times: on a double click, and after Back. Its `seen` field is then outdated by
its own earlier save, which must be told apart from another user's edit.
"""

from typing import NamedTuple
from uuid import UUID

from webfunnel.ui.step_form import StepFields
from webfunnel.warehouse.db import Warehouse


class FormSave(NamedTuple):
    step_id: int
    submitted: StepFields
    stored: StepFields
    """The step after the save. It differs from `submitted` if another user's changes were merged."""
    completed_action: str


def read_form_save(db: Warehouse, form_id: UUID) -> FormSave | None:
    """Return the form's latest save, or None if it has none."""
    if not (row := db.fetch_one("ui/read_form_save", form_id=form_id)):
        return None
    submitted, stored = map(StepFields.model_validate_json, (row.submitted_fields, row.stored_fields))
    return FormSave(row.funnel_step_id, submitted, stored, row.completed_action)


def write_form_save(db: Warehouse, form_id: UUID, save: FormSave) -> None:
    """Store `save` as the form's latest, for 7 days."""
    db.execute_file(
        "ui/write_form_save",
        form_id=form_id,
        funnel_step_id=save.step_id,
        submitted_fields=save.submitted.model_dump_json(),
        stored_fields=save.stored.model_dump_json(),
        completed_action=save.completed_action,
    )
