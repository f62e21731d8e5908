"""Add, edit, reorder and delete steps, for the web UI and the commands. Each change is one transaction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from typing import NamedTuple, cast

from webfunnel.funnel.steps import MAX_NAME_LENGTH, Step, read_steps, validate_step_count
from webfunnel.problems import Problem
from webfunnel.settings.values import normalize_name
from webfunnel.warehouse.db import Warehouse

StepValidator = Callable[[Step], object]
"""Raises a `Problem` if the step's filter or table cannot be loaded. It may call GA4."""


class StepChange(NamedTuple):
    old: Step | None
    """None for a step that is added."""
    new: Step


class StepNotFoundError(Problem):
    def __init__(self, step_id: int) -> None:
        super().__init__(f"The step with id {step_id} has been deleted.", "Nothing was changed.")


def read_step(db: Warehouse, step_id: int) -> Step:
    """Return the stored step, or raise `StepNotFoundError`."""
    if not (steps := read_steps(db, step_id)):
        raise StepNotFoundError(step_id)
    return steps[0]


def add_step(db: Warehouse, step: Step, default_property_id: int) -> list[Step]:
    """Add `step` at its `position`, counted from 1, and return the steps of its funnel in order.

    The caller validates its filter or table beforehand, so that no lock is held during a call to GA4.
    """
    reject_invalid_fields(StepChange(None, step))
    with lock_steps(db):
        step = normalize_names(StepChange(None, step), read_steps(db))
        step_ids = _list_step_ids(db, step.funnel)
        step_id = _store_change(db, StepChange(None, step), default_property_id)
        if step.position:  # the other steps are numbered too, because a step without a position sorts last
            step_ids.insert(step.position - 1, step_id)
            db.execute_file("funnel/number_steps", step_ids=step_ids)
        return [stored_step for stored_step in read_steps(db) if stored_step.funnel == step.funnel]


def update_step(
    db: Warehouse, step_id: int, edit: Callable[[Step], Step], default_property_id: int | None = None
) -> tuple[Step, Step]:
    """Store the result of `edit`, which receives the locked step, and return the step before and after.

    The caller validates a changed filter or table beforehand, so that no lock is held during a call to GA4.
    """
    with _lock_step(db, step_id) as old:
        new = normalize_names(StepChange(old, edit(old)), read_steps(db))
        if new.funnel != old.funnel:
            new = replace(new, position=None)
        reject_invalid_fields(StepChange(old, new))
        _store_change(db, StepChange(old, new), default_property_id)
        return old, new


def set_step_active(db: Warehouse, step_id: int, validate_step: StepValidator, *, active: bool) -> bool:
    """Deactivate a step, or activate it if it is valid. Return whether that changed it."""
    if active:
        validate_step(read_step(db, step_id))
    old, new = update_step(db, step_id, lambda step: replace(step, active=active))
    return old != new


def swap_steps(db: Warehouse, first_id: int, second_id: int) -> bool:
    """Put `second_id` before `first_id`, or return False if it already is. They must be adjacent."""
    with _lock_step(db, first_id) as step:
        step_ids = _list_step_ids(db, step.funnel)
        index = step_ids.index(first_id)
        if step_ids[:index][-1:] == [second_id]:
            return False
        if step_ids[index + 1 : index + 2] != [second_id]:
            raise Problem("The order changed after this page was loaded, so no step was moved.", "Check the order.")
        step_ids[index : index + 2] = [second_id, first_id]
        db.execute_file("funnel/number_steps", step_ids=step_ids)
        return True


def delete_step(db: Warehouse, step_id: int) -> Step | None:
    """Delete a step that has no counts, and return it. Return None if it is already deleted."""
    with suppress(StepNotFoundError), _lock_step(db, step_id) as step:
        if step_id in read_step_ids_with_history(db):
            raise Problem(f"The step {step.name!r} has counts, so it was not deleted.", "Deactivate it instead.")
        db.execute_file("funnel/delete_step", funnel_step_id=step_id)
        return step
    return None


def read_step_ids_with_history(db: Warehouse) -> set[int]:
    """Return the ids of the steps that have loaded or imported counts."""
    return {row.funnel_step_id for row in db.execute_file("funnel/list_steps_with_history")}


@contextmanager
def lock_steps(db: Warehouse) -> Iterator[None]:
    """Run the block in a transaction, during which no other function of this module changes a step."""
    with db.transaction():
        db.acquire_advisory_lock("steps")
        yield


@contextmanager
def _lock_step(db: Warehouse, step_id: int) -> Iterator[Step]:
    with lock_steps(db):
        db.execute_file("funnel/lock_step_for_update", funnel_step_id=step_id)
        yield read_step(db, step_id)


def _list_step_ids(db: Warehouse, funnel: str) -> list[int]:
    return [step.funnel_step_id for step in read_steps(db) if step.funnel == funnel]


def _normalize_name(name: str) -> str:
    """Return `name` in Unicode NFC, in which a composed and a decomposed accent are equal, without outer whitespace."""
    return normalize_name(name).strip()


def normalize_names(change: StepChange, stored_steps: Sequence[Step]) -> Step:
    """Return the new step with its name and its funnel normalized, if they changed.

    A funnel that is stored only in another form keeps that form, because the views and the settings match it exactly.
    """
    old, new = change
    name, funnel = _normalize_name(new.name), _normalize_name(new.funnel)
    stored_funnels = [step.funnel for step in stored_steps if _normalize_name(step.funnel) == funnel]
    if old and new.funnel == old.funnel:
        funnel = old.funnel
    elif stored_funnels and funnel not in stored_funnels:
        funnel = stored_funnels[0]
    return replace(new, name=old.name if old and name == _normalize_name(old.name) else name, funnel=funnel)


def validate_fields(change: StepChange) -> None:
    """Raise `ValueError` for an invalid name or source. A name that was stored with SQL may stay as it is."""
    old, new = change
    for column, label in (("name", "name"), ("funnel", "funnel name")):
        value = getattr(new, column)
        if (not old or value != getattr(old, column)) and not 0 < len(value.strip()) <= MAX_NAME_LENGTH:
            raise ValueError(f"a step needs a {label} of 1 to {MAX_NAME_LENGTH} characters.")
    if new.step_key and len(new.step_key) > MAX_NAME_LENGTH:
        raise ValueError(f"a step's key has at most {MAX_NAME_LENGTH} characters.")
    is_set = [value is not None for value in (new.source_table, new.date_column, new.user_column)]
    if any(is_set) and not all(is_set):
        raise ValueError("a table step needs its table, its date column and its user column.")
    if new.is_from_table and (new.ga_filter or "").strip():
        raise ValueError("a step has a filter or a table, not both. To filter a table, name a view of it.")


def reject_invalid_fields(change: StepChange) -> None:
    """Raise a `Problem` for an invalid name, or for an incomplete or ambiguous source."""
    try:
        validate_fields(change)
    except ValueError as error:
        raise Problem(f"Invalid step: {error}", "Nothing was stored.") from None


def fold_name(name: str) -> str:
    """Return a form of `name` in which names that differ only in case or spacing are equal."""
    return " ".join(normalize_name(name).casefold().split())


def reject_similar_funnel(funnel: str, other_funnels: Iterable[str]) -> None:
    """Raise a `Problem` if the name of the new `funnel` could be mistaken for another."""
    for other_funnel in other_funnels:
        if other_funnel != funnel and fold_name(other_funnel) == fold_name(funnel):
            raise Problem(
                f"The funnel name {funnel!r} differs from {other_funnel!r} only in case or spacing.",
                f"Use {other_funnel!r}, or choose another name.",
            )


def reject_duplicate_name(change: StepChange, other_steps: Iterable[Step], default_property_id: int | None) -> None:
    """Raise a `Problem` if the change gives a step the name of another in its funnel and on its property."""

    def get_identity(step: Step) -> tuple[object, ...]:
        return _normalize_name(step.funnel), fold_name(step.name), step.property_id or default_property_id

    old, new = change
    if old and get_identity(old) == get_identity(new):
        return
    for step in other_steps:
        if get_identity(step) == get_identity(new):
            raise Problem(f"The funnel {new.funnel} has a step called {step.name!r}.", "Choose another name.")


def _store_change(db: Warehouse, change: StepChange, default_property_id: int | None) -> int:
    """Store one step and return its id, unless it duplicates another step or exceeds the limit of active steps."""
    old, new = change
    steps = read_steps(db)
    other_steps = [step for step in steps if step.funnel_step_id != new.funnel_step_id]
    if all(step.funnel != new.funnel for step in steps):
        reject_similar_funnel(new.funnel, (step.funnel for step in other_steps))
    reject_duplicate_name(change, other_steps, default_property_id)
    step_id = upsert_step(db, new)
    if new.active and not (old and old.active):
        validate_step_count(1 + sum(step.active for step in other_steps))
    return step_id


def upsert_step(db: Warehouse, step: Step) -> int:
    """Store `step` without any validation, and return its id. An id of 0 adds a step."""
    return cast(int, db.fetch_one("funnel/upsert_step", **asdict(step)).funnel_step_id)
