"""Keep the funnels of `funnels.steps_file` equal to that file."""

import logging
from pathlib import Path

from webfunnel.funnel.step_edits import StepValidator, fold_name, lock_steps
from webfunnel.funnel.step_imports import ImportResult, StepImporter
from webfunnel.funnel.step_yaml import read_step_yaml
from webfunnel.loads.context import LoadContext
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

log = logging.getLogger(__name__)


class FileFunnels:
    """The funnels that the steps file defines, or defined at the last run. Only the file may change their steps."""

    def __init__(self, db: Warehouse, settings: Settings) -> None:
        self.file_name = settings.funnels.steps_file
        self.file_error: Problem | None = None
        funnels = []
        if path := get_steps_file_path(settings):
            funnels = _read_synced_funnels(db)
            try:
                funnels += read_step_yaml(path).funnels
            except Problem as error:
                self.file_error = error
        self._folded_names = set(map(fold_name, funnels))

    def __contains__(self, funnel: str) -> bool:
        return fold_name(funnel) in self._folded_names

    def reject_edit(self, *funnels: str) -> None:
        """Raise a `Problem` if the file defines one of `funnels`, because the next run would undo the edit."""
        for funnel in funnels:
            if funnel in self:
                raise Problem(f"The funnel {funnel} is read-only: {self.file_name} defines it.", "Edit that file.")


def get_steps_file_path(settings: Settings) -> Path | None:
    """Return the path of `funnels.steps_file`, or None if it is not set."""
    file_name = settings.funnels.steps_file
    return settings.pipeline.directory / Path(file_name).expanduser() if file_name else None


def sync_steps_file(
    context: LoadContext, validate_step: StepValidator, *, dry_run: bool = False
) -> ImportResult | None:
    """Import the steps file, if any, and deactivate the steps that it lacks in its current and former funnels."""
    db, path = context.db, get_steps_file_path(context.settings)
    if not path:
        db.execute_file("funnel/save_file_funnels", funnels=[])
        return None
    with lock_steps(db):
        funnels, lines = read_step_yaml(path)
        folded_names = set(map(fold_name, [*funnels, *_read_synced_funnels(db)]))
        # A step that has become invalid since it was stored fails its own load, and must not block the file.
        importer = StepImporter(
            db,
            context.settings,
            validate_step,
            should_prune=lambda step: fold_name(step.funnel) in folded_names,
            validates_unchanged_steps=False,
        )
        result = importer.import_lines(lines, (), context.clock().date(), dry_run=dry_run)
        if not dry_run:
            db.execute_file("funnel/save_file_funnels", funnels=funnels)
    for description in () if dry_run else result.descriptions:
        log.info("%s: %s", path.name, description)
    return result


def _read_synced_funnels(db: Warehouse) -> list[str]:
    return [row.funnel for row in db.execute_file("funnel/read_file_funnels")]
