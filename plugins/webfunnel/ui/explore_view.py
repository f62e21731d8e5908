"""The Explore view: build an analysis in a form, and run it on the event store.

Its routes are synchronous, so FastAPI runs them in its thread pool. On BigQuery, which bills for a query, only a POST
runs an analysis: a GET, such as a shared link, shows the estimate.
"""

import time
from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import JSONResponse, RedirectResponse

from webfunnel.analyses.api import SPEC_CLASSES
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.fields import FIELD_NAMES
from webfunnel.analyses.measures import MEASURE_NAMES
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import AnalysisSpec, list_keys
from webfunnel.engines.engine import is_dataset
from webfunnel.export.engine_factory import get_export_settings
from webfunnel.problems import Problem, format_suggestion
from webfunnel.ui import explore_worker
from webfunnel.ui.backend import ANALYSES_DAG
from webfunnel.ui.explore_form import INITIAL_TEXTS, ExploreForm
from webfunnel.ui.explore_results import build_result_data, list_specs
from webfunnel.ui.explore_runner import ExploreBusyError, run_operation
from webfunnel.ui.explore_worker import Result
from webfunnel.ui.request_context import RequestContext, build_context_dependency

MAX_TABLE_ROWS = 100
SUGGESTION_CACHE_SECONDS = 3_600
CONTROL_PARAMETERS = ("kind", "run", "pipeline")
KIND_TITLES = {"top": "Top values"}
STATIC_SUGGESTIONS = {
    "events": [],
    "fields": sorted(FIELD_NAMES),
    "measures": sorted(MEASURE_NAMES),
    "users": ["user_pseudo_id", "user_id", "stitched", "sessionId"],
}

ExploreContext = Annotated[RequestContext, build_context_dependency("trigger", ANALYSES_DAG, sections=["export"])]
router = APIRouter()

_suggestions_by_store: dict[tuple[object, str], tuple[float, dict[str, list[str]]]] = {}


@router.get("/explore")
@router.post("/explore")
def show_explore(context: ExploreContext) -> Response:
    """Return the form and, if it was submitted, its result, its estimate or its error."""
    form = _read_form(context)
    values: dict[str, Any] = dict.fromkeys(["error", "result", "estimated_bytes", "command"]) | {"form": form}
    if "run" not in context.request.query_params:
        return _render_view(context, values)
    try:
        spec = form.build_spec()
        values |= _build_equivalents(context, form, form)  # shown with an error too: the command has no limits
        if _needs_confirmation(context):
            values["estimated_bytes"] = _run_operation(
                context, partial(explore_worker.estimate_bytes, list_specs(spec))
            )
            return _render_view(context, values)
        results = _run_analyses(context, form, list_specs(spec))
    except Problem as error:
        return _render_view(context, values | {"error": error}, 429 if isinstance(error, ExploreBusyError) else 400)
    result = results[0]
    values |= _build_equivalents(context, form, form.replace_period(result.days)) | {
        "result": result,
        "analysis": {"provisional": result.provisional, "split_by": ", ".join(list_keys(getattr(spec, "by", None)))},
        "definition": {"Counts": getattr(spec, "count", "count")},
        "data": build_result_data(spec, results, _read_provisional_dates(context) if result.provisional else ()),
    }
    return _render_view(context, values)


@router.get("/explore.csv")
@router.post("/explore.csv")
def download_result(context: ExploreContext) -> Response:
    """Return the rows that the equivalent command prints, with a column that says whether they are provisional."""
    form = _read_form(context)
    if _needs_confirmation(context):
        return RedirectResponse(_build_url(context, "/explore", form), 303)
    try:
        [result] = _run_analyses(context, form, [form.build_spec()])
    except Problem as error:
        raise HTTPException(429 if isinstance(error, ExploreBusyError) else 400, str(error)) from None
    rows = ([*(row[column] for column in result.columns), result.provisional] for row in result.rows)
    return context.render_csv(f"{form.kind} {result.days}", [*result.columns, "provisional"], rows)


@router.get("/explore/suggestions")
def list_suggestions(context: ExploreContext) -> Response:
    """Return the recent values for the form's suggestion lists, by the id of the list."""
    key = (context.pipeline.directory, get_export_settings(context.settings).store)
    expires_at, suggestions = _suggestions_by_store.get(key, (0, {}))
    if time.monotonic() >= expires_at:
        suggestions = _run_operation(context, explore_worker.list_suggestions)
        _suggestions_by_store[key] = (time.monotonic() + SUGGESTION_CACHE_SECONDS, suggestions)
    return JSONResponse(suggestions)


def _read_form(context: RequestContext) -> ExploreForm:
    parameters = context.request.query_params
    if (kind := parameters.get("kind", "funnel")) not in SPEC_CLASSES:
        hint = format_suggestion(kind, SPEC_CLASSES, f"The kinds are {', '.join(SPEC_CLASSES)}.")
        raise HTTPException(404, f"There is no analysis of the kind {kind!r}. {hint}")
    texts = {name: parameters.getlist(name) for name in parameters if name not in CONTROL_PARAMETERS}
    return ExploreForm(kind, texts if texts or "run" in parameters else INITIAL_TEXTS.get(kind, {}))


def _is_billed(context: RequestContext) -> bool:
    return is_dataset(get_export_settings(context.settings).store)


def _needs_confirmation(context: RequestContext) -> bool:
    return _is_billed(context) and context.request.method != "POST"


def _run_operation(context: RequestContext, operation: Callable[[StoredEvents], Result]) -> Result:
    return run_operation(operation, context.settings, context.backend.connections)


def _run_analyses(context: RequestContext, form: ExploreForm, specs: list[AnalysisSpec]) -> list[AnalysisResult]:
    if _is_billed(context):
        context.write_audit_entry("explore", ANALYSES_DAG, {"command": form.format_command(context.pipeline.name)})
    return _run_operation(context, partial(explore_worker.run_analyses, specs))


def _read_provisional_dates(context: RequestContext) -> list[date]:
    with context.open_warehouse() as db:
        return [row.date for row in db.execute_file("ui/export_days") if row.provisional]


def _build_equivalents(context: RequestContext, form: ExploreForm, dated_form: ExploreForm) -> dict[str, object]:
    """Return the URLs and the command of `dated_form`, and the settings entry of `form`, whose period may move."""
    try:
        entry = form.format_entry()
    except Problem as error:
        entry = f"# {error}"
    return {
        "view_url": _build_url(context, "/explore", dated_form),
        "csv_url": _build_url(context, "/explore.csv", dated_form),
        "command": dated_form.format_command(context.pipeline.name),
        "entry": entry,
    }


def _build_url(context: RequestContext, path: str, form: ExploreForm) -> str:
    url = context.build_url(path)
    return f"{url}{'&' if '?' in url else '?'}{urlencode(form.query_parameters)}"


def _render_view(context: RequestContext, values: dict[str, Any], status: int = 200) -> Response:
    return context.render_template(
        f"behaviour_{values['form'].kind}" if values.get("data") else "explore",
        status=status,
        layout="explore.html.jinja",
        kinds={kind: KIND_TITLES.get(kind, kind.capitalize()) for kind in SPEC_CLASSES},
        suggestions=STATIC_SUGGESTIONS,
        is_billed=_is_billed(context),
        initial_names=INITIAL_TEXTS.get(values["form"].kind, {}),
        max_table_rows=MAX_TABLE_ROWS,
        **values,
    )
