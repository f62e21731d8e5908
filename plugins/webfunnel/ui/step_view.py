"""The step form: describe a step while it is edited, preview it, and save it."""

from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Annotated
from uuid import UUID, uuid4

from fastapi import APIRouter, Form, HTTPException, Response

from webfunnel.funnel.descriptions import StepDescription, describe_steps
from webfunnel.funnel.preview import DailyPreview, StepPreview, preview_days, preview_step
from webfunnel.funnel.step_edits import (
    StepChange,
    StepNotFoundError,
    add_step,
    lock_steps,
    read_step,
    reject_invalid_fields,
    update_step,
)
from webfunnel.funnel.step_sync import FileFunnels
from webfunnel.funnel.steps import NEW_STEP, read_steps
from webfunnel.funnel.validation import create_step_validator
from webfunnel.ga4.client import create_ga4_client
from webfunnel.problems import Problem
from webfunnel.ui.backend import FUNNEL_DAG
from webfunnel.ui.form_saves import FormSave, read_form_save, write_form_save
from webfunnel.ui.request_context import FunnelEditContext, RequestContext, translate_query_timeout
from webfunnel.ui.step_form import EditConflictError, StepFields, StepForm, merge_edit
from webfunnel.ui.steps_view import StepId, get_status_code, reject_read_only_step
from webfunnel.warehouse.db import Warehouse

PostedStepForm = Annotated[StepForm, Form()]
router = APIRouter()


@dataclass
class StepFormState:
    """Everything that the form shows. Rendering it needs no warehouse, so the user's input survives any error."""

    step_id: int | None
    submitted: StepFields
    original: StepFields | None
    form_id: UUID = field(default_factory=uuid4)
    funnels: Sequence[str] = ()
    tables: Sequence[str] = ()
    description: StepDescription | None = None
    reloads_history: bool = False
    preview: StepPreview | None = None
    daily_previews: Sequence[DailyPreview] = ()
    error: Problem | None = None
    conflict: EditConflictError | None = None

    def load_earlier_save(self, db: Warehouse) -> FormSave | None:
        """Return this form's latest save, if any. It replaces `original`, because further edits start from it."""
        save = read_form_save(db, self.form_id)
        if save and self.original:
            self.original = save.submitted
        return save

    def load_description(self, context: RequestContext, db: Warehouse) -> None:
        """Set the step's description, whether saving reloads its history, and the suggested funnels and tables."""
        self.funnels = _list_editable_funnels(context, db)
        self.tables = context.settings.funnels.tables
        try:
            steps = [fields.apply_source_to(NEW_STEP) for fields in (self.submitted, self.original) if fields]
        except Problem as error:
            self.description = StepDescription(error=error)
            return
        descriptions = describe_steps(db, context.settings, steps)
        self.description = descriptions[0]
        self.reloads_history = descriptions[0].definition_hash != descriptions[-1].definition_hash

    def load_preview(self, context: RequestContext, db: Warehouse) -> None:
        """Set the step's visitors in the last seven days, in total and by day."""
        step = self.submitted.apply_source_to(NEW_STEP)
        hint = f"An index on {step.date_column} may help. You can still save the step: a run has a longer timeout."
        with (
            translate_query_timeout(str(step.source_table), hint) if step.is_from_table else nullcontext(),
            closing(create_ga4_client(context.create_load_context(db))) as client,
        ):
            arguments = (db, client, context.settings, step, context.backend.get_current_time())
            self.preview, self.daily_previews = preview_step(*arguments), preview_days(*arguments)

    def render_form(self, context: RequestContext) -> Response:
        """Return the form, with the status code of its error."""
        return context.render_template("step", status=get_status_code(self.error), state=self)


@router.get("/steps/new")
def show_new_step_form(context: FunnelEditContext, funnel: str | None = None) -> Response:
    """Return an empty form for a step of `funnel`, or else of the remembered or the first funnel."""
    with context.open_warehouse() as db:
        default_funnel = "" if context.settings.funnels.steps_file else NEW_STEP.funnel
        funnels = _list_editable_funnels(context, db) or [default_funnel]
        funnel = funnel or context.select_funnel_name(None, funnels) or funnels[0]
        state = StepFormState(None, StepFields(funnel=funnel), None)
        state.load_description(context, db)
    return state.render_form(context)


@router.post("/steps/new")
def submit_new_step(context: FunnelEditContext, form: PostedStepForm) -> Response:
    """Add or preview the submitted step."""
    return _handle_submission(context, StepFormState(None, form.submitted, None, form.form_id), form.action)


@router.post("/steps/explain")
def explain_step(context: FunnelEditContext, form: PostedStepForm) -> Response:
    """Return the HTML fragment that describes the submitted step."""
    state = StepFormState(None, form.submitted, form.original, form.form_id)
    with context.open_warehouse() as db:
        state.load_earlier_save(db)
        state.load_description(context, db)
    return context.render_template("step_description", state=state)


@router.get("/steps/{step_id}")
def show_step_form(context: FunnelEditContext, step_id: StepId) -> Response:
    """Return the form of a stored step. For a read-only step, redirect to the list, which says why."""
    with context.open_warehouse() as db:
        if not (steps := read_steps(db, step_id)):
            raise HTTPException(404, f"There is no step with id {step_id}.")
        if steps[0].funnel in FileFunnels(db, context.settings):
            return context.redirect_to("/steps")
        fields = StepFields.from_step(steps[0])
        state = StepFormState(step_id, fields, fields)
        state.load_description(context, db)
    return state.render_form(context)


@router.post("/steps/{step_id}")
def submit_step(context: FunnelEditContext, step_id: StepId, form: PostedStepForm) -> Response:
    """Save or preview the changes to a stored step."""
    if form.original is None:
        raise HTTPException(400, "The form has no `seen` field with the version of the step that it changes.")
    return _handle_submission(context, StepFormState(step_id, form.submitted, form.original, form.form_id), form.action)


def _list_editable_funnels(context: RequestContext, db: Warehouse) -> list[str]:
    file_funnels = FileFunnels(db, context.settings)
    return [funnel for funnel in dict.fromkeys(step.funnel for step in read_steps(db)) if funnel not in file_funnels]


def _handle_submission(context: RequestContext, state: StepFormState, action: str) -> Response:
    try:
        with context.open_warehouse() as db:
            try:
                state.load_earlier_save(db)
                if action == "save":
                    return _save_step(context, db, state)
                state.load_preview(context, db)
            except EditConflictError as conflict:
                state.error = state.conflict = conflict
                state.submitted, state.original, state.form_id = conflict.merged, conflict.stored, uuid4()
            except StepNotFoundError as error:
                state.error = Problem(error.cause, "Your input is below. Save it to add it as a new step.")
                state.step_id = state.original = None
            except Problem as error:
                state.error = error
            state.load_description(context, db)
    except Problem as error:
        state.error = error
    return state.render_form(context)


def _save_step(context: RequestContext, db: Warehouse, state: StepFormState) -> Response:
    submitted = state.submitted.clear_unused_source()
    if state.step_id is not None:
        reject_read_only_step(context, db, state.step_id)
    FileFunnels(db, context.settings).reject_edit(submitted.funnel)
    if not state.original:
        reject_invalid_fields(StepChange(None, submitted.apply_to(NEW_STEP)))
    if not state.original or "source" in submitted.find_changed_groups(state.original):
        validate_step = create_step_validator(context.create_load_context(db), check_access=True)
        validate_step(submitted.apply_source_to(NEW_STEP))  # before the lock is taken, because it may call GA4
    with lock_steps(db):
        save = state.load_earlier_save(db)  # again, because the first request of a double click may have just saved
        if not (save and save.submitted == submitted and _is_still_stored(db, save)):
            save = _store_step(context, db, state, submitted)
            write_form_save(db, state.form_id, save)
    is_merged = save.stored != save.submitted
    return context.redirect_to("/steps", done=save.completed_action, step=save.step_id, merged=is_merged or None)


def _is_still_stored(db: Warehouse, save: FormSave) -> bool:
    return StepFields.from_step(read_step(db, save.step_id)) == save.stored


def _store_step(context: RequestContext, db: Warehouse, state: StepFormState, submitted: StepFields) -> FormSave:
    property_id = context.settings.property_id
    if state.step_id is None or state.original is None:
        new = max(add_step(db, submitted.apply_to(NEW_STEP), property_id), key=lambda step: step.funnel_step_id)
        context.write_audit_entry("webfunnel_add_step", FUNNEL_DAG, asdict(new))
        return FormSave(new.funnel_step_id, submitted, StepFields.from_step(new), "added")
    old, new = update_step(db, state.step_id, partial(merge_edit, state.original, submitted), property_id)
    if old != new:
        context.write_audit_entry("webfunnel_edit_step", FUNNEL_DAG, {"before": asdict(old), "after": asdict(new)})
    before, after = describe_steps(db, context.settings, [old, new])
    completed_action = "saved" if before.definition_hash == after.definition_hash else "redefined"
    return FormSave(new.funnel_step_id, submitted, StepFields.from_step(new), completed_action)
