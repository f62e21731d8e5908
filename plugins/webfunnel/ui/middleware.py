"""Authentication, CSRF protection and security headers. Airflow does not protect a plugin's routes."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlencode, urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from webfunnel.ui.request_context import COOKIE_PREFIX, build_airflow_url

MAX_BODY_BYTES = 1_000_000
SECURITY_HEADERS = {
    # Inline styles size the bars, and Plotly writes its own.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'self'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "private, no-cache",
}


async def enforce_access_rules(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Reject an anonymous, cross-origin or oversized request before its body is read, and add security headers."""
    request.state.user = await request.app.state.backend.get_user(request)
    response = _build_rejection(request) or await call_next(request)
    for name, value in SECURITY_HEADERS.items():
        response.headers.setdefault(name, value)
    return response


def _build_rejection(request: Request) -> Response | None:
    is_read = request.method in ("GET", "HEAD")
    if request.state.user is None:
        if is_read and "text/html" in request.headers.get("accept", ""):
            return_url = f"{request.url.path}?{request.url.query}".rstrip("?")
            return RedirectResponse(
                build_airflow_url(request, f"/api/v2/auth/login?{urlencode({'next': return_url})}"), 303
            )
        return PlainTextResponse("Log in to Airflow in another tab, then go back and try again.", 401)
    if is_read:
        return None
    if not _is_same_origin(request):
        return PlainTextResponse("A write must come from the same origin as the web UI.", 403)
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return PlainTextResponse(f"A form needs a Content-Length of at most {MAX_BODY_BYTES:,} bytes.", 413)
    return None


def _is_same_origin(request: Request) -> bool:
    """Uses headers that only a browser sets, because sibling domains also send Airflow's SameSite cookie."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    if origin := request.headers.get("origin"):  # over plain HTTP, browsers send only this
        allowed_hosts = {request.url.netloc, urlsplit(request.app.state.backend.base_url).netloc} - {""}
        return origin.partition("://")[2] in allowed_hosts
    return all(name.startswith(COOKIE_PREFIX) for name in request.cookies)  # an API client with a bearer token
