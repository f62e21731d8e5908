"""The GA4 gRPC server, with call recording and failure injection."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

import grpc
import pyarrow as pa
from google.analytics.data_v1alpha.types import RunFunnelReportRequest
from google.analytics.data_v1beta import types
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from sandbox.failure_queue import FailureQueue
from sandbox.ga4 import errors
from sandbox.ga4.auth import FakeGoogleAuthServer
from sandbox.ga4.compatibility import check_compatibility
from sandbox.ga4.errors import ApiError, build_invalid_argument_error
from sandbox.ga4.failures import CORRUPT_RUNNERS, ERROR_FACTORIES, ReportRunner, is_applicable
from sandbox.ga4.fields import FieldCatalog
from sandbox.ga4.funnel import run_funnel_report
from sandbox.ga4.metadata import build_metadata
from sandbox.ga4.pivots import run_pivot_report
from sandbox.ga4.property import Property
from sandbox.ga4.report import run_report
from sandbox.grpc_server import start_server

SERVICES: dict[str, dict[str, Any]] = {
    "google.analytics.data.v1beta.BetaAnalyticsData": {
        "RunReport": types.RunReportRequest,
        "BatchRunReports": types.BatchRunReportsRequest,
        "RunPivotReport": types.RunPivotReportRequest,
        "GetMetadata": types.GetMetadataRequest,
        "CheckCompatibility": types.CheckCompatibilityRequest,
    },
    "google.analytics.data.v1alpha.AlphaAnalyticsData": {"RunFunnelReport": RunFunnelReportRequest},
}


@dataclass
class Call:
    """One recorded request."""

    method: str
    reports: list[Any]  # raw RunReportRequest protobufs
    metadata: dict[str, str]
    property_id: int = 0
    status: str = "IN_FLIGHT"
    caller: str | None = None
    scopes: tuple[str, ...] = ()


class FakeGA4Server:
    """Serves the properties added with `add_property` on `host`, inside a `with` block."""

    def __init__(
        self, clock: Callable[[], datetime] | None = None, port: int = 0, auth: FakeGoogleAuthServer | None = None
    ) -> None:
        self.calls: list[Call] = []
        self.latency_seconds = 0.0
        self.before_response: Callable[[Call], object] | None = None
        self.host = f"127.0.0.1:{port}"
        self._clock = clock or partial(datetime.now, UTC)
        self._auth = auth
        self._properties: dict[int, Property] = {}
        self._failures: FailureQueue[Call, str] = FailureQueue()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._stopping.clear()
        handlers = [
            grpc.method_handlers_generic_handler(service, self._build_handlers(service)) for service in SERVICES
        ]
        tls = self._auth.build_grpc_credentials() if self._auth else None
        self._server, self.host = start_server(self.host, handlers, tls)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._server.stop(grace=None).wait()

    def add_property(
        self,
        property_id: int,
        events: pa.Table | Path,
        time_zone: str = "UTC",
        custom_dimensions: Sequence[str] = (),
        custom_metrics: Mapping[str, str] | None = None,
    ) -> Property:
        """Create or replace the property `property_id` and return it.

        Custom fields are named by their event parameter. `custom_metrics` maps each to a type such as TYPE_INTEGER.
        """
        catalog = FieldCatalog(custom_dimensions, custom_metrics)
        self._properties[property_id] = Property(events, time_zone, catalog, self._clock)
        return self._properties[property_id]

    def inject_failure(self, kind: str, times: int | None = 1, when: Callable[[Call], bool] | None = None) -> None:
        """Fail the next `times` calls that match `when`; with `times=None`, every one until `clear_failures`."""
        if kind not in (kinds := [*ERROR_FACTORIES, *CORRUPT_RUNNERS]):
            raise ValueError(f"Unknown failure kind={kind!r}; use one of {', '.join(kinds)}")
        self._failures.add(kind, times, lambda call: is_applicable(kind, call.reports) and (when is None or when(call)))

    def clear_failures(self) -> None:
        """Remove all injected failures."""
        self._failures.clear()

    def _build_handlers(self, service: str) -> dict[str, grpc.RpcMethodHandler]:
        return {
            method: grpc.unary_unary_rpc_method_handler(
                partial(self._handle_call, method),
                request.pb().FromString,
                lambda response: response.SerializeToString(),
            )
            for method, request in SERVICES[service].items()
        }

    def _handle_call(self, method: str, request: Any, context: grpc.ServicerContext) -> Any:
        reports = [request] if method == "RunReport" else list(getattr(request, "requests", []))
        call = Call(method, reports, dict(context.invocation_metadata()))
        self.calls.append(call)
        try:
            response = self._serve_request(call, request)
        except ApiError as error:
            call.status = error.code.name
            return context.abort_with_status(_build_status(error))
        except Exception:
            call.status = "UNKNOWN"
            raise
        call.status = "OK"
        return response

    def _serve_request(self, call: Call, request: Any) -> Any:
        call.property_id = _parse_property_id(call.method, request)
        if self._auth:
            call.caller, call.scopes = self._auth.authenticate_bearer(call.metadata.get("authorization"))
            self._auth.check_scopes(call.scopes)
        if call.method == "GetMetadata" and call.property_id == 0:
            return build_metadata(FieldCatalog(), request.name, set())
        ga4_property = self._properties.get(call.property_id)
        if ga4_property is None or (self._auth and call.caller not in self._auth.viewers):
            raise errors.build_permission_error()
        with (ga4_property.funnel_quota if call.method == "RunFunnelReport" else ga4_property.quota).acquire_slot():
            self._stopping.wait(self.latency_seconds)
            failure = self._failures.pop_matching(call) or ""
            if failure in ERROR_FACTORIES:
                raise ERROR_FACTORIES[failure]()
            response = _build_response(ga4_property, call, request, CORRUPT_RUNNERS.get(failure, run_report))
            if self.before_response:
                self.before_response(call)
            return response


def _parse_property_id(method: str, request: Any) -> int:
    name, suffix = (request.name, "/metadata") if method == "GetMetadata" else (request.property, "")
    if match := re.fullmatch(f"properties/([0-9]+){suffix}", name):
        return int(match[1])
    provided_id = name.removeprefix("properties/").removesuffix(suffix)
    raise build_invalid_argument_error(f"Invalid property ID: {provided_id}. A numeric Property ID is required.")


def _build_response(ga4_property: Property, call: Call, request: Any, report_runner: ReportRunner) -> Any:
    if call.method == "GetMetadata":
        ga4_property.quota.consume_tokens(1)
        return build_metadata(ga4_property.catalog, request.name, ga4_property.restricted_metrics)
    if call.method == "CheckCompatibility":
        return check_compatibility(ga4_property, request)
    if call.method == "RunFunnelReport":
        return run_funnel_report(ga4_property, request)
    if call.method == "RunPivotReport":
        return run_pivot_report(ga4_property, request)
    if call.method == "RunReport":
        return report_runner(ga4_property, request)
    if not call.reports:
        raise build_invalid_argument_error("A batch must contain at least one request.")
    if len(call.reports) > 5:
        raise build_invalid_argument_error("Batch requests are limited to 5 requests.")
    if any(report.property not in ("", request.property) for report in call.reports):
        raise build_invalid_argument_error(
            "The property of each request must be unspecified or the same as the batch's."
        )
    return types.BatchRunReportsResponse.pb()(
        kind="analyticsData#batchRunReports", reports=[report_runner(ga4_property, report) for report in call.reports]
    )


def _build_status(error: ApiError) -> grpc.Status:
    status = status_pb2.Status(code=error.code.value[0], message=error.message)
    if error.reason:
        metadata = {"service": errors.SERVICE, "consumer": f"projects/{errors.PROJECT_NUMBER}"}
        info = error_details_pb2.ErrorInfo(reason=error.reason, domain="googleapis.com", metadata=metadata)
        status.details.add().Pack(info)
    return rpc_status.to_status(status)
