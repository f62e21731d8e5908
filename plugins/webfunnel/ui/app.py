"""The FastAPI app: the views, the access middleware and the error pages."""

import re
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from webfunnel.problems import Problem
from webfunnel.ui import (
    assets,
    behaviour_view,
    cost_view,
    explore_view,
    funnel_view,
    health_view,
    retention_view,
    step_view,
    steps_view,
)
from webfunnel.ui.backend import PageBackend
from webfunnel.ui.middleware import enforce_access_rules
from webfunnel.ui.request_context import RequestContext

ROUTERS = [
    module.router
    for module in (
        funnel_view,
        behaviour_view,
        explore_view,
        retention_view,
        cost_view,
        steps_view,
        step_view,
        health_view,
        assets,
    )
]


def create_app(backend: PageBackend) -> FastAPI:
    """Return the app, which reaches Airflow only through `backend`."""
    app = FastAPI(openapi_url=None)
    app.state.backend = backend
    app.middleware("http")(enforce_access_rules)
    for router in ROUTERS:
        app.include_router(router)

    @app.exception_handler(Problem)
    def handle_problem(request: Request, error: Problem) -> Response:
        return _render_error(request, 503, error.cause, error.hint)

    @app.exception_handler(HTTPException)
    def handle_http_error(request: Request, error: HTTPException) -> Response:
        # A browser loads a write's URL with GET when it restores a tab, or after a login.
        if error.status_code == 405 and request.method == "GET":
            return _redirect_to_view(request)
        return _render_error(request, error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    def handle_validation_error(request: Request, error: RequestValidationError) -> Response:
        details = error.errors()[0]
        return _render_error(request, 400, f"The parameter {details['loc'][-1]} is not valid.", f"{details['msg']}.")

    return app


def _get_view_path(request: Request) -> str:
    """Return the path of the view that the request's route belongs to, such as /steps for /steps/1/move."""
    route_path = request.url.path.removeprefix(request.scope.get("root_path", ""))
    view_name = re.split("[/.]", route_path.lstrip("/"))[0]
    return "/" if view_name == "funnel" else f"/{view_name}"


def _redirect_to_view(request: Request) -> Response:
    pipeline = request.query_params.get("pipeline")
    url = RequestContext(request).build_shared_url(_get_view_path(request))
    return RedirectResponse(f"{url}?{urlencode({'pipeline': pipeline})}" if pipeline else url, 303)


def _render_error(request: Request, status: int, cause: str, hint: str = "") -> Response:
    view_path = _get_view_path(request)
    return RequestContext(request).render_template(
        "message", status=status, cause=cause, hint=hint, view_path=view_path
    )
