"""One authenticated request: its pipeline and settings, the user's permissions, and its URLs and responses."""

import io
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Annotated
from urllib.parse import quote, unquote, urlencode

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from psycopg.errors import QueryCanceled

from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings import Pipeline, Settings, SettingsFile, list_pipelines, load_settings, read_settings_file
from webfunnel.tabular.csv_files import write_csv_rows
from webfunnel.ui.assets import get_asset_path
from webfunnel.ui.backend import (
    ADS_DAG,
    ANALYSES_DAG,
    BASE_DAG_IDS,
    FUNNEL_DAG,
    REPORTS_DAG,
    DagState,
    PageBackend,
    Permission,
)
from webfunnel.ui.templating import TEMPLATES
from webfunnel.warehouse.db import Warehouse

STATEMENT_TIMEOUT_SECONDS = 15
COOKIE_PREFIX = "webfunnel_"
FUNNEL_COOKIE = f"{COOKIE_PREFIX}funnel"
FUNNEL_COOKIE_MAX_AGE_SECONDS = 365 * 86_400


@contextmanager
def translate_query_timeout(subject: str, hint: str) -> Iterator[None]:
    """Raise a cancelled statement as a `Problem` that names `subject`."""
    try:
        yield
    except QueryCanceled:
        cause = f"{subject} timed out: the web UI limits a statement to {STATEMENT_TIMEOUT_SECONDS} seconds."
        raise Problem(cause, hint) from None


def build_airflow_url(request: Request, path: str) -> str:
    """Return `path` under Airflow's root, which may be a prefix. The app is mounted one level below that root."""
    return str(request.scope.get("root_path", "")).rpartition("/")[0] + path


class RequestContext:
    """Methods take a base DAG id, such as `web_funnel`, and apply it to the selected pipeline."""

    def __init__(self, request: Request, sections: Collection[str] = ()) -> None:
        """`sections` are the optional settings sections that the view reads. Errors in the others are ignored."""
        self.request = request
        self.backend: PageBackend = request.app.state.backend
        self.user = request.state.user
        self._sections = sections
        self._root_path = str(request.scope.get("root_path", ""))
        self._has_dag_permission = cache(partial(self.backend.has_permission, self.user))
        self._funnel_to_remember: str | None = None

    @cached_property
    def readable_pipelines(self) -> list[Pipeline]:
        """The pipelines of which the user may read at least one DAG."""
        return [
            pipeline
            for pipeline in self._pipelines_by_name.values()
            if any(self._has_dag_permission("read", pipeline.qualify_name(dag_id)) for dag_id in BASE_DAG_IDS)
        ]

    @cached_property
    def selected_pipeline(self) -> Pipeline | None:
        """The pipeline that the request addresses, or None if there is none. Error pages are rendered without one."""
        name = self.request.query_params.get("pipeline", "")
        pipeline = self._pipelines_by_name.get(name)
        # A write never falls back to another pipeline, where its step id would name another step.
        if name or self.request.method != "GET":
            return pipeline
        # Nor does a link into the default pipeline. Only Airflow's navigation link, to the bare root, does.
        is_root_url = self.request.url.path.endswith("/") and not self.request.query_params
        return next(iter(self.readable_pipelines), pipeline) if is_root_url or not pipeline else pipeline

    @property
    def pipeline(self) -> Pipeline:
        """The selected pipeline. Raises an HTTP error that names only readable pipelines if there is none."""
        if self.selected_pipeline:
            return self.selected_pipeline
        name = self.request.query_params.get("pipeline")
        if not name and not self.readable_pipelines:
            raise HTTPException(403, "This needs permission to read one of webfunnel's DAGs.")
        if not name:
            raise HTTPException(404, "There is no default pipeline. Add the query parameter pipeline=NAME.")
        readable_names = [pipeline.name for pipeline in self.readable_pipelines if pipeline.name]
        hint = format_suggestion(name, readable_names, "Its settings file may have been renamed.")
        raise HTTPException(404, f"There is no pipeline called {name!r}. {hint}")

    @cached_property
    def settings(self) -> Settings:
        return self.settings_file.require_sections(self._sections)

    @cached_property
    def settings_file(self) -> SettingsFile:
        return read_settings_file(self.pipeline)

    @cached_property
    def tabs(self) -> dict[str, str]:
        """The paths of the views that are configured and that the user may read, by title."""
        if not self.selected_pipeline:
            return {}
        is_configured, can_read = self.settings_file.is_configured, partial(self.has_permission, "read")
        tabs = [
            ("Funnel", "/", can_read(FUNNEL_DAG)),
            ("Behaviour", "/behaviour", can_read(ANALYSES_DAG) and is_configured("analyses")),
            ("Explore", "/explore", self.has_permission("trigger", ANALYSES_DAG) and is_configured("export")),
            ("Retention", "/retention", can_read(REPORTS_DAG) and is_configured("reports")),
            ("Cost", "/cost", can_read(FUNNEL_DAG) and can_read(ADS_DAG) and is_configured("ads")),
            ("Steps", "/steps", can_read(FUNNEL_DAG)),
            ("Health", "/health", True),
        ]
        return {title: path for title, path, is_visible in tabs if is_visible}

    @contextmanager
    def open_warehouse(self) -> Iterator[Warehouse]:
        """Open the pipeline's warehouse with a statement timeout, so that no query occupies an API server thread."""
        with self.backend.open_warehouse(self.settings) as db:
            db.limit_statement_time(STATEMENT_TIMEOUT_SECONDS)
            hint = "It may be busy, or another session may hold a lock. Try again shortly."
            with translate_query_timeout("The warehouse", hint):
                yield db

    def create_load_context(self, db: Warehouse) -> LoadContext:
        """Return the context of a run that is requested now, without parameters."""
        clock = self.backend.get_current_time
        run = RunRequest(logical_time=(now := clock()), requested_at=now)
        reload_settings = partial(load_settings, self.pipeline, self._sections)
        return LoadContext(db, self.settings, run, self.backend.connections, clock, reload_settings)

    def get_dag_id(self, base_dag_id: str) -> str:
        """Return the DAG's id in the selected pipeline."""
        return self.pipeline.qualify_name(base_dag_id)

    def has_permission(self, permission: Permission, base_dag_id: str) -> bool:
        """Return whether the user has `permission` on the DAG."""
        return bool(self._has_dag_permission(permission, self.get_dag_id(base_dag_id)))

    def require_permission(self, permission: Permission, base_dag_id: str) -> None:
        """Raise a 403 error unless the user has `permission` and may read the DAG, whose data every response shows."""
        for required_permission in (permission, "read"):
            if not self.has_permission(required_permission, base_dag_id):
                dag_id = self.get_dag_id(base_dag_id)
                raise HTTPException(403, f"This needs permission to {required_permission} the DAG {dag_id}.")

    def read_dag_state(self, base_dag_id: str) -> DagState | None:
        """Return the DAG's state, or None if Airflow does not have the DAG."""
        return self.backend.read_dag_state(self.get_dag_id(base_dag_id))

    def write_audit_entry(self, event: str, base_dag_id: str, details: Mapping[str, object]) -> None:
        """Add an entry for the user and the DAG to Airflow's audit log."""
        self.backend.write_audit_entry(self.user, event, self.get_dag_id(base_dag_id), details)

    def select_funnel_name(self, requested_name: str | None, funnels: Collection[str]) -> str | None:
        """Return `requested_name`, which the page then remembers, or else the remembered one if it is in `funnels`."""
        if requested_name is None:
            remembered_name = unquote(self.request.cookies.get(self.pipeline.qualify_name(FUNNEL_COOKIE), ""))
            return remembered_name if remembered_name in funnels else None
        if requested_name in funnels:
            self._funnel_to_remember = requested_name
        return requested_name

    def build_url(self, path: str, **query: object) -> str:
        """Return the URL of a route in the selected pipeline. Parameters that are None are omitted."""
        query = {"pipeline": self.pipeline.name or None, **query}
        query_string = urlencode({name: value for name, value in query.items() if value is not None})
        return self.build_shared_url(path) + (f"?{query_string}" if query_string else "")

    def build_shared_url(self, path: str) -> str:
        """Return the URL of a route without a pipeline."""
        return self._root_path + path

    def build_asset_url(self, name: str) -> str:
        """Return the URL of a static file."""
        return self.build_shared_url(get_asset_path(name))

    def build_airflow_url(self, path: str) -> str:
        """Return the URL of one of Airflow's own pages."""
        return build_airflow_url(self.request, path)

    def render_template(self, name: str, /, *, status: int = 200, **values: object) -> Response:
        """Return an HTML response. The template receives `values`, and this object as `context`."""
        response = HTMLResponse(TEMPLATES.get_template(f"{name}.html.jinja").render(context=self, **values), status)
        if self._funnel_to_remember:
            response.set_cookie(
                self.pipeline.qualify_name(FUNNEL_COOKIE),
                quote(self._funnel_to_remember, safe=""),
                max_age=FUNNEL_COOKIE_MAX_AGE_SECONDS,
                path=self._root_path or "/",
                httponly=True,
            )
        return response

    def render_csv(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
        """Return a CSV download. Its file name is `name`, after the name of the pipeline."""
        buffer = io.StringIO()
        write_csv_rows(buffer, header, rows)
        file_name = f"{self.pipeline.name} {name}.csv" if self.pipeline.name else f"{name}.csv"
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"}
        # Excel reads a file as UTF-8 only if it starts with a byte order mark.
        return Response(buffer.getvalue().encode("utf-8-sig"), 200, headers, "text/csv")

    def redirect_to(self, path: str, **query: object) -> Response:
        """Return a 303 redirect to a route in the selected pipeline."""
        return RedirectResponse(self.build_url(path, **query), 303)

    @cached_property
    def _pipelines_by_name(self) -> dict[str, Pipeline]:
        return {pipeline.name: pipeline for pipeline in list_pipelines()}


def build_context_dependency(permission: Permission, *base_dag_ids: str, sections: Collection[str] = ()) -> object:
    """Return a FastAPI dependency that provides the `RequestContext` if the user has `permission` on each DAG."""

    def create_context(request: Request) -> RequestContext:
        context = RequestContext(request, sections)
        for base_dag_id in base_dag_ids:
            context.require_permission(permission, base_dag_id)
        return context

    return Depends(create_context)


UserContext = Annotated[RequestContext, build_context_dependency("read")]
FunnelReadContext = Annotated[RequestContext, build_context_dependency("read", FUNNEL_DAG, sections=["funnels"])]
FunnelEditContext = Annotated[RequestContext, build_context_dependency("edit", FUNNEL_DAG, sections=["funnels", "ga4"])]
