"""Call the Data API through the official client, with quota limits and retries."""

import logging
import os
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import grpc
from google.analytics.data_v1beta import (
    BatchRunReportsRequest,
    BetaAnalyticsDataClient,
    CheckCompatibilityRequest,
    Compatibility,
    RunPivotReportRequest,
    RunReportRequest,
)
from google.analytics.data_v1beta.services.beta_analytics_data.transports import (
    BetaAnalyticsDataGrpcTransport,
)
from google.api_core.exceptions import GoogleAPICallError
from google.api_core.gapic_v1.routing_header import to_grpc_metadata
from google.api_core.grpc_helpers import wrap_errors
from google.auth.credentials import Credentials
from tenacity import Retrying, retry_if_exception

from webfunnel.dates import Clock
from webfunnel.ga4.errors import (
    AuthenticationError,
    ConcurrencyLimitError,
    RequestTimeoutError,
    ServerError,
    translate_api_error,
)
from webfunnel.ga4.fields import Field, decode_fields
from webfunnel.ga4.pages import Page, build_page, decode_page
from webfunnel.ga4.quota import SERVER_ERROR_HINT, STANDARD_QUOTA, NullLimiter, QuotaLimiter
from webfunnel.ga4.responses import Report, decode_report
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import RangeTooLargeError
from webfunnel.problems import RetryableError, RetryAfterError
from webfunnel.settings import Settings

if TYPE_CHECKING:
    from webfunnel.credentials import ConnectionStore

log = logging.getLogger(__name__)

SCOPE = "https://www.googleapis.com/auth/analytics.readonly"
RUN_REPORT_METHOD = "/google.analytics.data.v1beta.BetaAnalyticsData/RunReport"
REPORTS_PER_BATCH = 5
MAX_ROWS = 250_000
TIMEOUT_SECONDS = 180
MAX_LIGHT_REQUEST_DAYS = 93  # a longer range may cause a timeout or a server error
# The delay before each retry. Each error type has its own count, and other types are not retried here.
RETRY_DELAYS_SECONDS: dict[type[BaseException], tuple[float, ...]] = {
    ConcurrencyLimitError: (1, 2, 4, 8),
    ServerError: (2, 8),
    AuthenticationError: (0,),
}

Request = dict[str, Any]
Result = TypeVar("Result")
ApiMethod = Callable[[BetaAnalyticsDataClient], Result]


class ApiConnection(NamedTuple):
    """The official client, and the credentials whose account an access error names."""

    client: BetaAnalyticsDataClient
    credentials: Credentials | None = None


def open_api_connection(get_credentials: Callable[[], Credentials], endpoint: str | None) -> ApiConnection:
    """Return a connection to `GA4_EMULATOR_HOST` if it is set, or else to `endpoint` (None for Google's default)."""
    if emulator := os.environ.get("GA4_EMULATOR_HOST"):
        options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        channel = grpc.insecure_channel(emulator, options)
        return ApiConnection(BetaAnalyticsDataClient(transport=BetaAnalyticsDataGrpcTransport(channel=channel)))
    credentials = get_credentials()
    client = BetaAnalyticsDataClient(credentials=credentials, client_options={"api_endpoint": endpoint})
    return ApiConnection(client, credentials)


@dataclass
class GA4Client:
    """Makes requests on one lazily opened connection. API errors are raised as `Problem`."""

    connect: Callable[[], ApiConnection]
    quota: QuotaLimiter | NullLimiter
    low_priority: bool = False
    sleep: Callable[[float], None] = time.sleep
    _connection: ApiConnection | None = field(default=None, init=False)
    _warnings: list[str] = field(default_factory=list, init=False)

    def run_reports(
        self,
        property_id: int,
        requests: Sequence[Request],
        *,
        low_priority: bool = False,
        can_split: bool = False,
        allow_partial: bool = False,
    ) -> list[Report]:
        """Return one report per request, in as few batch calls as possible. Requests are `RunReportRequest` fields.

        With `allow_partial`, a truncation that names no dates flags the report, instead of raising `RetryableError`.
        """
        return [
            report
            for start in range(0, len(requests), REPORTS_PER_BATCH)
            for report in self._run_batch(
                property_id, requests[start : start + REPORTS_PER_BATCH], low_priority, can_split, allow_partial
            )
        ]

    def fetch_page(
        self, property_id: int, request: Request, *, low_priority: bool = False, can_split: bool = False
    ) -> Page:
        """Return one page of a report. `request` must contain `offset` and `limit`."""
        name = f"properties/{property_id}"
        message = RunReportRequest.pb()(property=name, return_property_quota=True, **request).SerializeToString()

        def run_report(client: Any) -> Any:
            # Uses the client's channel, but leaves the response serialized for the columnar decoder.
            method = wrap_errors(client.transport.grpc_channel.unary_unary(RUN_REPORT_METHOD))
            return method(message, timeout=TIMEOUT_SECONDS, metadata=[to_grpc_metadata({"property": name})])

        body = self._call_with_retries(property_id, run_report, low_priority, can_split)
        page, response = decode_page(body, request["offset"], request["limit"])
        self._save_quota(property_id, [response])
        self._record_warnings(page.report)
        return page

    def fetch_pivot_page(self, property_id: int, request: Request) -> Page:
        """Return all rows of a pivot report. `request` holds `RunPivotReportRequest` fields."""
        message = RunPivotReportRequest(request, property=f"properties/{property_id}", return_property_quota=True)
        response = self._call_report_method(
            property_id, lambda client: client.run_pivot_report(message, timeout=TIMEOUT_SECONDS)
        )
        # A dimension that only the filter uses is in no pivot, and has no column.
        pivoted_names = {name for pivot in message.pivots for name in pivot.field_names}
        dimensions = [dimension.name for dimension in message.dimensions if dimension.name in pivoted_names]
        page = build_page(response, response.rows, dimensions)
        self._record_warnings(page.report)
        return page

    def fetch_totals_page(self, property_id: int, request: Request) -> Page:
        """Return the totals of a report's metrics as one row without dimensions, or no row if the report is empty."""
        options = {"limit": 1, "metric_aggregations": ["TOTAL"], "return_property_quota": True}
        message = RunReportRequest(request | options, property=f"properties/{property_id}")
        response = self._call_report_method(
            property_id, lambda client: client.run_report(message, timeout=TIMEOUT_SECONDS)
        )
        page = build_page(response, [row for row in response.totals if row.metric_values], [])
        self._record_warnings(page.report)
        return page

    def fetch_funnel_table(self, property_id: int, request: Request) -> Any:
        """Return a raw protobuf `FunnelSubReport`. `request` holds `RunFunnelReportRequest` fields.

        Funnel reports have separate token buckets, so their remaining quota is not stored.
        """
        # Imported on demand: the alpha package is large and rarely needed.
        from google.analytics.data_v1alpha import AlphaAnalyticsDataClient, RunFunnelReportRequest
        from google.analytics.data_v1alpha.services.alpha_analytics_data import transports

        message = RunFunnelReportRequest.pb()(property=f"properties/{property_id}", **request)

        def run_funnel_report(client: Any) -> Any:
            transport = transports.AlphaAnalyticsDataGrpcTransport(channel=client.transport.grpc_channel)
            alpha_client = AlphaAnalyticsDataClient(transport=transport)
            return alpha_client.run_funnel_report(RunFunnelReportRequest.wrap(message), timeout=TIMEOUT_SECONDS)

        response = self._call_with_retries(property_id, run_funnel_report)
        return type(response).pb(response).funnel_table

    def fetch_fields(self, property_id: int) -> list[Field]:
        """Return the property's dimensions and metrics."""
        name = f"properties/{property_id}/metadata"
        response = self._call_with_retries(
            property_id, lambda client: client.get_metadata(name=name, timeout=TIMEOUT_SECONDS)
        )
        return list(decode_fields(type(response).pb(response)))

    def fetch_incompatible_fields(self, property_id: int, request: Request) -> set[str]:
        """Return the fields that cannot be added to `request`.

        Raises `IncompatibleFieldsError` if the fields of `request` are incompatible with each other.
        """
        message = CheckCompatibilityRequest(request, property=f"properties/{property_id}")
        response = self._call_with_retries(
            property_id, lambda client: client.check_compatibility(message, timeout=TIMEOUT_SECONDS)
        )
        entries = [(entry.dimension_metadata, entry.compatibility) for entry in response.dimension_compatibilities]
        entries += [(entry.metric_metadata, entry.compatibility) for entry in response.metric_compatibilities]
        return {metadata.api_name for metadata, compatibility in entries if compatibility == Compatibility.INCOMPATIBLE}

    def pop_warnings(self) -> list[str]:
        """Return the distinct warnings of the responses since the last call of this method."""
        warnings, self._warnings = self._warnings, []
        return warnings

    def close(self) -> None:
        """Close the connection. The next request opens a new one."""
        if self._connection:
            self._connection.client.transport.close()
            self._connection = None

    def _run_batch(
        self, property_id: int, requests: Sequence[Request], low_priority: bool, can_split: bool, allow_partial: bool
    ) -> list[Report]:
        batch = BatchRunReportsRequest.pb()(
            property=f"properties/{property_id}",
            requests=[{"limit": MAX_ROWS, "return_property_quota": True} | request for request in requests],
        )
        request = BatchRunReportsRequest.wrap(batch)
        response = self._call_with_retries(
            property_id,
            lambda client: client.batch_run_reports(request, timeout=TIMEOUT_SECONDS),
            low_priority,
            can_split,
        )
        responses = type(response).pb(response).reports
        self._save_quota(property_id, responses)
        reports = [decode_report(response, allow_partial=allow_partial) for response in responses]
        for report_request, report in zip(batch.requests, reports, strict=True):
            self._record_warnings(report)
            expected_row_count = report.get_page_row_count(report_request.offset, report_request.limit)
            if len(report.rows) != expected_row_count:
                raise RetryableError(
                    f"GA4 returned {len(report.rows)} of {expected_row_count} rows for property {property_id}, "
                    "so nothing was written.",
                    SERVER_ERROR_HINT,
                )
        return reports

    def _call_report_method(self, property_id: int, method: ApiMethod[Any]) -> Any:
        """Return the raw protobuf response, after storing its remaining quota."""
        wrapper = self._call_with_retries(property_id, method)
        response = type(wrapper).pb(wrapper)
        self._save_quota(property_id, [response])
        return response

    def _call_with_retries(
        self, property_id: int, method: ApiMethod[Result], low_priority: bool = False, can_split: bool = False
    ) -> Result:
        """With `can_split`, a server error or timeout raises `RangeTooLargeError` instead of being retried."""
        if can_split and self.quota.had_server_errors(property_id):
            raise RangeTooLargeError(MAX_LIGHT_REQUEST_DAYS)
        remaining_delays = {error_type: list(delays) for error_type, delays in RETRY_DELAYS_SECONDS.items()}

        def pop_delay(state: Any) -> float:
            return remaining_delays[type(state.outcome.exception())].pop(0) * random.uniform(0.75, 1.25)

        retrying = Retrying(
            retry=retry_if_exception(lambda error: bool(remaining_delays.get(type(error)))),
            wait=pop_delay,
            before_sleep=lambda _: self.close(),  # a new channel also gets a new access token
            sleep=self.sleep,
        )
        return retrying(lambda: self._call_once(property_id, method, low_priority, can_split))

    def _call_once(self, property_id: int, method: ApiMethod[Result], low_priority: bool, can_split: bool) -> Result:
        connection = self._connection = self._connection or self.connect()
        with self.quota.acquire_slot(property_id, low_priority=low_priority or self.low_priority):
            try:
                return method(connection.client)
            except GoogleAPICallError as api_error:
                account = getattr(connection.credentials, "service_account_email", None)
                error = translate_api_error(api_error, property_id, self.quota.clock(), account)
                if isinstance(error, ServerError):
                    self.quota.save_server_error(property_id)
                elif type(error) is RetryAfterError:  # an exhausted bucket, unlike the subclass ConcurrencyLimitError
                    self.quota.save_quota_error(property_id, error)
        if can_split and isinstance(error, ServerError | RequestTimeoutError):
            raise RangeTooLargeError(MAX_LIGHT_REQUEST_DAYS)
        raise error

    def _record_warnings(self, report: Report) -> None:
        for warning in report.warnings:
            if warning not in self._warnings:
                log.warning(warning)
                self._warnings.append(warning)

    def _save_quota(self, property_id: int, responses: Sequence[Any]) -> None:
        remaining: dict[str, int] = {}
        for response in responses:
            for bucket, status in response.property_quota.ListFields():
                if bucket.name in STANDARD_QUOTA:
                    remaining[bucket.name] = min(status.remaining, remaining.get(bucket.name, status.remaining))
        if remaining:
            self.quota.save_remaining(property_id, remaining)


def create_ga4_client(context: LoadContext) -> GA4Client:
    """Return a client that connects at its first request. The caller closes it."""
    quota = QuotaLimiter(context.db, context.clock, context.settings.ga4.quota_reserve)
    connect = partial(_open_configured_connection, context.settings, context.connections)
    return GA4Client(connect, quota, context.run.is_reload, context.sleep)


def create_standalone_client(settings: Settings, connections: "ConnectionStore", clock: Clock) -> GA4Client:
    """Return a client that uses no warehouse, and so shares no quota state. The caller closes it."""
    return GA4Client(partial(_open_configured_connection, settings, connections), NullLimiter(clock))


def _open_configured_connection(settings: Settings, connections: "ConnectionStore") -> ApiConnection:
    return open_api_connection(
        lambda: connections.get_google_credentials(settings.connections.google, [SCOPE]), settings.ga4.endpoint
    )
