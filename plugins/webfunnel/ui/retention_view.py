"""The Retention view: a cohort report as a heat map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from webfunnel.ga4.properties import read_cached_catalog
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.problems import Problem, format_suggestion
from webfunnel.reports.query import build_report_query
from webfunnel.reports.retention import USERS_METRIC, Retention, read_retention
from webfunnel.reports.spec import ReportSpec, read_report_specs
from webfunnel.ui.backend import REPORTS_DAG
from webfunnel.ui.heat_maps import HeatMap
from webfunnel.ui.request_context import RequestContext, build_context_dependency

CSV_HEADER = ("property_id", "segment", "cohort", "period", "users", "rate", "marks")

ReportsReadContext = Annotated[RequestContext, build_context_dependency("read", REPORTS_DAG, sections=["reports"])]
router = APIRouter()


class RetentionQuery(BaseModel):
    report: str | None = None
    property_id: int | None = None
    segment: str | None = Field(None, pattern=r"^[^\x00]*$")


@dataclass(frozen=True)
class RetentionViewModel:
    report_names: Sequence[str]
    spec: ReportSpec
    property_ids: Sequence[int]
    property_id: int
    retention: Retention

    @property
    def heat_map(self) -> HeatMap:
        assert self.spec.cohort
        return HeatMap(self.spec.cohort.unit, self.retention.cohorts)


@router.get("/retention")
def show_retention(context: ReportsReadContext, query: Annotated[RetentionQuery, Query()]) -> Response:
    """Return the view."""
    return context.render_template("retention", view=_read_view_model(context, query), REPORTS_DAG=REPORTS_DAG)


@router.get("/retention.csv")
def download_retention(context: ReportsReadContext, query: Annotated[RetentionQuery, Query()]) -> Response:
    """Return one CSV row per cohort and period."""
    if not (view := _read_view_model(context, query)):
        return context.render_csv("retention", CSV_HEADER, [])
    rows = [
        (
            *(view.property_id, view.retention.segment, cohort.first_date, period, cell.users),
            round(cell.users / cohort.size, 6) if cohort.size else None,
            " ".join([*["provisional"] * cell.is_unfinished, *cohort.quality_flags]),
        )
        for cohort in view.retention.cohorts
        for period, cell in sorted(cohort.cells.items())
    ]
    return context.render_csv(view.spec.name, CSV_HEADER, rows)


def _read_view_model(context: RequestContext, query: RetentionQuery) -> RetentionViewModel | None:
    settings = context.settings
    all_specs = read_report_specs(settings)
    specs = {
        name: spec
        for name, spec in all_specs.items()
        if isinstance(spec, ReportSpec) and spec.cohort and any(metric.name == USERS_METRIC for metric in spec.metrics)
    }
    if not (name := query.report or next(iter(specs), None)):
        return None
    if isinstance(error := all_specs.get(name), Problem):
        raise error
    if name not in specs:
        hint = format_suggestion(name, specs, f"It needs `cohort` and the metric {USERS_METRIC}.")
        raise HTTPException(404, f"There is no cohort report called {name!r}. {hint}")
    spec, property_ids = specs[name], specs[name].get_property_ids(settings)
    if (property_id := query.property_id or property_ids[0]) not in property_ids:
        raise HTTPException(404, f"The report {name} is not loaded for the property {property_id}.")
    retention = Retention()
    with context.open_warehouse() as db, db.transaction():
        if catalog := read_cached_catalog(db, property_id):
            report_query, time_zone = (
                build_report_query(spec, settings, catalog),
                get_time_zone(db, settings, property_id),
            )
            retention = read_retention(db, report_query, property_id, time_zone, query.segment)
    return RetentionViewModel(list(specs), spec, property_ids, property_id, retention)
