"""The Behaviour view: the results of the saved analyses."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, HTTPException, Response

from webfunnel.problems import format_suggestion
from webfunnel.ui import analysis_data
from webfunnel.ui.analysis_definitions import describe_definition
from webfunnel.ui.analysis_status import AnalysisStatus, read_analysis_statuses
from webfunnel.ui.backend import ANALYSES_DAG
from webfunnel.ui.heat_maps import read_retention_data
from webfunnel.ui.request_context import RequestContext, build_context_dependency
from webfunnel.warehouse.db import Warehouse


class AnalysisKind(NamedTuple):
    title: str
    read_data: Callable[[Warehouse, Any], dict[str, object]]
    columns: tuple[str, ...]


ANALYSIS_KINDS = {
    "funnel": AnalysisKind(
        "Ordered funnels",
        analysis_data.read_funnel_data,
        ("entry_date", "breakdown", "step", "name", "users", "median_seconds", "p90_seconds", "window_open"),
    ),
    "segment": AnalysisKind(
        "Segments", analysis_data.read_segment_data, ("period", "date", "value", "events", "users")
    ),
    "retention": AnalysisKind(
        "Retention", read_retention_data, ("breakdown", "cohort", "period", "users", "rate", "unfinished")
    ),
    "flows": AnalysisKind("Flows", analysis_data.read_flow_data, ("path", "users")),
    "top": AnalysisKind("Top values", analysis_data.read_top_value_data, ("rank", "value", "count")),
    "attribution": AnalysisKind(
        "Attribution", analysis_data.read_attribution_data, ("model", "value", "conversions", "revenue")
    ),
}
# A download has these only if a row has a value, which takes an option of the analysis.
OPTIONAL_COLUMNS = (
    "optional",
    "conversion_low",
    "conversion_high",
    "sum",
    "transactions",
    "sessions",
    "engaged_sessions",
)

AnalysisReadContext = Annotated[RequestContext, build_context_dependency("read", ANALYSES_DAG)]
router = APIRouter()


@router.get("/behaviour")
def show_analysis(context: AnalysisReadContext, analysis: str | None = None) -> Response:
    """Return the view of the analysis, or else of the first one."""
    with context.open_warehouse() as db, db.transaction():
        if not (statuses := read_analysis_statuses(context, db)):
            return context.render_template("behaviour_empty")
        status = _select_analysis(statuses, analysis)
        data = ANALYSIS_KINDS[status.row.kind].read_data(db, status.row) if status.row else {}
    return context.render_template(
        f"behaviour_{status.row.kind}" if status.row else "behaviour",
        statuses=statuses,
        selected=status,
        analysis=status.row,
        definition=describe_definition(saved) if (saved := status.stored_definition or status.definition) else {},
        kinds=ANALYSIS_KINDS,
        data=data,
    )


@router.get("/behaviour.csv")
def download_analysis(context: AnalysisReadContext, analysis: str | None = None) -> Response:
    """Return every row of the analysis as CSV."""
    with context.open_warehouse() as db, db.transaction():
        status = _select_analysis(read_analysis_statuses(context, db), analysis)
        if not (selected := status.row):
            raise HTTPException(404, f"The analysis {status.name!r} has no result to download.")
        rows = db.execute_file(f"ui/analysis_{selected.kind}", analysis=selected.analysis, limit=None).fetchall()
    columns = [*ANALYSIS_KINDS[selected.kind].columns, *analysis_data.list_filled_columns(rows, OPTIONAL_COLUMNS)]
    shared_cells = {"source": selected.source, "provisional": selected.provisional, "marks": " ".join(status.flags)}
    cells = ([*(getattr(row, column) for column in columns), *shared_cells.values()] for row in rows)
    return context.render_csv(selected.analysis, [*columns, *shared_cells], cells)


def _select_analysis(statuses: Sequence[AnalysisStatus], requested_name: str | None) -> AnalysisStatus:
    for status in statuses:
        if requested_name in (None, status.name):
            return status
    hint = format_suggestion(requested_name or "", (status.name for status in statuses), "It may have been renamed.")
    raise HTTPException(404, f"There is no such saved analysis. {hint}")
