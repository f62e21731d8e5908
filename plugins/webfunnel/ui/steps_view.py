"""The Steps view: list, reorder, activate, deactivate and delete the steps of every funnel."""

from dataclasses import asdict
from itertools import groupby
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Path, Query, Response

from webfunnel.funnel.descriptions import describe_steps
from webfunnel.funnel.step_edits import delete_step, read_step_ids_with_history, set_step_active, swap_steps
from webfunnel.funnel.step_sync import FileFunnels
from webfunnel.funnel.steps import read_steps
from webfunnel.funnel.validation import create_step_validator
from webfunnel.problems import Problem, RetryableError
from webfunnel.ui.backend import FUNNEL_DAG
from webfunnel.ui.request_context import FunnelEditContext, FunnelReadContext, RequestContext
from webfunnel.warehouse.db import Warehouse

StepId = Annotated[int, Path(gt=-(2**63), lt=2**63)]
CompletedAction = Literal["added", "saved", "redefined", "activated", "deactivated", "deleted", "up", "down"]

router = APIRouter()


@router.get("/steps")
def list_steps(
    context: FunnelReadContext,
    completed_action: Annotated[CompletedAction | None, Query(alias="done")] = None,
    step_id: Annotated[int | None, Query(alias="step")] = None,
    merged: bool = False,
) -> Response:
    """Return the view, with a confirmation of `completed_action` on the step.

    `merged` is set if a save kept another user's changes.
    """
    return _render_steps(context, completed_action, step_id, is_merged=merged)


@router.post("/steps/{step_id}/move")
def move_step(
    context: FunnelEditContext,
    step_id: StepId,
    direction: Literal["up", "down"],
    neighbour_id: Annotated[int, Form(alias="past", gt=-(2**63), lt=2**63)],
) -> Response:
    """Swap the step with its neighbour in `direction`."""
    try:
        with context.open_warehouse() as db:
            reject_read_only_step(context, db, step_id)
            is_changed = swap_steps(db, *((neighbour_id, step_id) if direction == "up" else (step_id, neighbour_id)))
    except Problem as error:
        return _render_steps(context, error=error)
    if is_changed:
        context.write_audit_entry("webfunnel_move_step", FUNNEL_DAG, {"step": step_id, direction: neighbour_id})
    return context.redirect_to("/steps", done=direction, step=step_id)


@router.post("/steps/{step_id}/active")
def set_active(context: FunnelEditContext, step_id: StepId, active: Annotated[bool, Form()]) -> Response:
    """Activate or deactivate the step."""
    try:
        with context.open_warehouse() as db:
            reject_read_only_step(context, db, step_id)
            validate_step = create_step_validator(context.create_load_context(db))
            is_changed = set_step_active(db, step_id, validate_step, active=active)
    except Problem as error:
        return _render_steps(context, error=error)
    if is_changed:
        context.write_audit_entry("webfunnel_switch_step", FUNNEL_DAG, {"step": step_id, "active": active})
    return context.redirect_to("/steps", done="activated" if active else "deactivated", step=step_id)


@router.post("/steps/{step_id}/delete")
def delete_unloaded_step(context: FunnelEditContext, step_id: StepId) -> Response:
    """Delete the step, unless it has counts."""
    try:
        with context.open_warehouse() as db:
            reject_read_only_step(context, db, step_id)
            step = delete_step(db, step_id)
    except Problem as error:
        return _render_steps(context, error=error)
    if step:
        context.write_audit_entry("webfunnel_delete_step", FUNNEL_DAG, asdict(step))
    return context.redirect_to("/steps", done="deleted", step=step_id)


def reject_read_only_step(context: RequestContext, db: Warehouse, step_id: int) -> None:
    """Raise a `Problem` if the steps file defines the step's funnel."""
    FileFunnels(db, context.settings).reject_edit(*(step.funnel for step in read_steps(db, step_id)))


def get_status_code(error: Problem | None) -> int:
    """Return the HTTP status code of an edit that ended with `error`."""
    return 200 if error is None else 503 if isinstance(error, RetryableError) else 409


def _render_steps(
    context: RequestContext,
    completed_action: CompletedAction | None = None,
    step_id: int | None = None,
    error: Problem | None = None,
    *,
    is_merged: bool = False,
) -> Response:
    with context.open_warehouse() as db:
        steps = read_steps(db)
        rows = zip(steps, describe_steps(db, context.settings, steps), strict=True)
        file_funnels = FileFunnels(db, context.settings)
        step_ids_with_history = read_step_ids_with_history(db)
    return context.render_template(
        "steps",
        status=get_status_code(error),
        funnels={funnel: list(funnel_rows) for funnel, funnel_rows in groupby(rows, lambda row: row[0].funnel)},
        completed_action=completed_action,
        changed_step=next((step for step in steps if step.funnel_step_id == step_id), None),
        is_merged=is_merged,
        file_funnels=file_funnels,
        step_ids_with_history=step_ids_with_history,
        error=error,
        refresh_url=context.build_url("/steps") if error else None,
    )
