"""Each saved analysis's stored result, its entry in the settings, and why the result is missing or outdated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from webfunnel.analyses.saved import SavedAnalysis, read_analysis_specs
from webfunnel.dates import DAY
from webfunnel.problems import Problem
from webfunnel.ui.analysis_definitions import parse_definition
from webfunnel.ui.backend import ANALYSES_DAG, TaskFailure
from webfunnel.ui.request_context import RequestContext
from webfunnel.warehouse.db import Warehouse

MAX_FAILURE_AGE = 366 * DAY


@dataclass(frozen=True)
class AnalysisStatus:
    name: str
    row: Any
    """Its row of `analyses`, or None if it has no result."""
    definition: SavedAnalysis | None
    """Its entry in the settings, or None if that is missing or invalid."""
    settings_error: Problem | None
    failure: TaskFailure | None
    """The latest attempt to compute it, if that was unsuccessful."""

    @cached_property
    def stored_definition(self) -> SavedAnalysis | None:
        """The definition of the stored result, if that is known."""
        return parse_definition(self.row.kind, self.row.definition) if self.row else None

    @property
    def is_redefined(self) -> bool:
        stored, current = self.stored_definition, self.definition
        return bool(stored and current and stored.dump_definition() != current.dump_definition())

    @property
    def flags(self) -> list[str]:
        flags = {
            "failing": self.settings_error or self.failure,
            "old_definition": self.is_redefined,
            "missing_fields": self.row and self.row.missing_fields,
        }
        return [name for name, is_set in flags.items() if is_set]


def read_analysis_statuses(context: RequestContext, db: Warehouse) -> list[AnalysisStatus]:
    """Return the statuses of the stored analyses, ordered by kind, and then of those that are only in the settings."""
    rows = {row.analysis: row for row in db.execute_file("ui/analyses")}
    specs: dict[str, SavedAnalysis | Problem]
    try:
        specs = read_analysis_specs(context.settings_file.require_sections(["analyses"]))
    except Problem as error:
        if not rows:
            raise
        specs = dict.fromkeys(rows, error)
    since = context.backend.get_current_time() - MAX_FAILURE_AGE
    failures = context.backend.list_task_failures(context.get_dag_id(ANALYSES_DAG), since)
    dag = context.read_dag_state(ANALYSES_DAG)
    if dag and dag.run_state == "success":  # an error in planning affects every analysis, but only until then
        failures = [failure for failure in failures if not failure.is_planning]

    def build_status(name: str) -> AnalysisStatus:
        row, spec = rows.get(name), specs.get(name)
        failure = next((failure for failure in failures if failure.name == name or failure.is_planning), None)
        if failure and row and failure.failed_at < row.loaded_at:
            failure = None
        if isinstance(spec, Problem):
            return AnalysisStatus(name, row, None, spec, failure)
        return AnalysisStatus(name, row, spec, None, failure)

    return [build_status(name) for name in dict.fromkeys([*rows, *specs])]
