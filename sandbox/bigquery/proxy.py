"""An HTTP proxy for the emulator, with call recording, limits on bytes billed and failure injection."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit

from sandbox.failure_queue import FailureQueue
from sandbox.stack.ports import HOST

Json = dict[str, Any]
HttpResponse = tuple[int, dict[str, str], bytes]

FAILURES = {
    403: ("accessDenied", "PERMISSION_DENIED", "Access Denied: {}: Permission denied (or it may not exist)."),
    404: ("notFound", "NOT_FOUND", "Not found: {}"),
    503: ("backendError", "UNAVAILABLE", "The service is currently unavailable."),
}
# The fields of a `jobs.query` request that configure the job instead of the query.
JOB_OPTIONS = ("dryRun", "labels", "jobTimeoutMs")


@dataclass(frozen=True)
class Call:
    method: str
    path: str  # such as /projects/p/datasets/d/tables/t
    configuration: Json | None  # of the job that the call starts, in the format of `jobs.insert`


class Proxy(ThreadingHTTPServer):
    def __init__(self, emulator_port: int) -> None:
        super().__init__((HOST, 0), _Handler)
        self.calls: list[Call] = []
        self.failures: FailureQueue[Call, int] = FailureQueue()
        self.bytes_per_query = 0
        self.before_response: Callable[[Call], object] | None = None
        self._emulator_port = emulator_port
        self._rejected_jobs: dict[str, Json] = {}

    def build_response(self, method: str, target: str, headers: dict[str, str], body: bytes) -> HttpResponse:
        """Record the request and return an injected failure, a billing error or the emulator's response."""
        path = unquote(urlsplit(target).path).removeprefix("/bigquery/v2")
        starts_job = method == "POST" and path.endswith(("/jobs", "/queries")) and "=multipart" not in target
        payload = json.loads(body) if starts_job else {}
        call = Call(method, path, _extract_configuration(payload) if starts_job else None)
        self.calls.append(call)
        if self.before_response:
            self.before_response(call)
        if status := self.failures.pop_matching(call):
            reason, name, message = FAILURES[status]
            return _build_error_response(status, name, {"reason": reason, "message": message.format(path.lstrip("/"))})
        if rejection := self._enforce_billing_limit(call, payload) or self._get_rejected_job_response(path):
            return rejection
        with closing(HTTPConnection(HOST, self._emulator_port)) as emulator:
            emulator.request(method, target, body, headers)
            response = emulator.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def _enforce_billing_limit(self, call: Call, payload: Json) -> HttpResponse | None:
        """Return the error for a query that exceeds `maximumBytesBilled`, otherwise None.

        `jobs.query` is rejected immediately. `jobs.insert` is accepted, and its job fails.
        """
        configuration = call.configuration or {}
        max_bytes_billed = int(configuration.get("query", {}).get("maximumBytesBilled") or 0)
        if not 0 < max_bytes_billed < self.bytes_per_query or configuration.get("dryRun"):
            return None
        error = {
            "reason": "bytesBilledLimitExceeded",
            "message": f"Query exceeded limit for bytes billed: {max_bytes_billed}. "
            f"{self.bytes_per_query} or higher required.",
        }
        if "configuration" not in payload:
            return _build_error_response(400, "INVALID_ARGUMENT", error)
        job = payload | {"status": {"state": "DONE", "errorResult": error, "errors": [error]}}
        self._rejected_jobs[payload["jobReference"]["jobId"]] = job
        return _build_json_response(200, job)

    def _get_rejected_job_response(self, path: str) -> HttpResponse | None:
        collection, _, job_id = path.rpartition("/")
        if not (job := self._rejected_jobs.get(job_id)):
            return None
        if collection.endswith("/jobs"):
            return _build_json_response(200, job)
        return _build_error_response(400, "INVALID_ARGUMENT", job["status"]["errorResult"])


def _extract_configuration(payload: Json) -> Json:
    if "query" not in payload:
        return dict(payload.get("configuration", {}))
    query = {key: value for key, value in payload.items() if key not in JOB_OPTIONS}
    return {"query": query} | {key: payload[key] for key in JOB_OPTIONS if key in payload}


def _build_error_response(code: int, status: str, error: Json) -> HttpResponse:
    details = {"code": code, "status": status, "message": error["message"], "errors": [error | {"domain": "global"}]}
    return _build_json_response(code, {"error": details})


def _build_json_response(status: int, content: Json) -> HttpResponse:
    return status, {"content-type": "application/json"}, json.dumps(content).encode()


class _Handler(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        """Pass a request of any method to the proxy and send its response."""
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.build_response(self.command, self.path, dict(self.headers), body)
        self.send_response_only(status)
        for name, value in (headers | {"content-length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815 (http.server looks these names up)
