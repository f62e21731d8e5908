"""The Google Ads gRPC server, with call recording and failure injection."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from typing import Any, Self
from zoneinfo import ZoneInfo

import grpc
from dateutil.relativedelta import relativedelta

from sandbox.ads.account import Account, Fact
from sandbox.ads.auth import FakeAdsAuthServer
from sandbox.ads.errors import FAILURES, ApiError
from sandbox.ads.grammar import parse_gaql
from sandbox.ads.results import ADDITIVE_METRICS, RATIO_METRICS, execute_query, populate_message
from sandbox.ads.validation import DATE_SEGMENTS, RESOURCES, validate_query
from sandbox.failure_queue import FailureQueue
from sandbox.grpc_server import start_server

VERSIONS = ("v23", "v24", "v25", "v26")


@dataclass
class Call:
    """One recorded search request."""

    version: str
    customer_id: str
    query: str
    metadata: dict[str, str]
    caller: str | None = None


@dataclass
class _Failure:
    error: ApiError
    after_batches: int


class FakeAdsServer:
    """Serves the accounts added with `add_account` on `host`, inside a `with` block."""

    def __init__(
        self, clock: Callable[[], datetime] | None = None, port: int = 0, auth: FakeAdsAuthServer | None = None
    ) -> None:
        self.accounts: dict[str, Account] = {}
        self.calls: list[Call] = []
        self.batch_size = 10_000
        self.retention = relativedelta(months=37)
        self.before_response: Callable[[Call], object] | None = None
        self.transform_rows: Callable[[Call, list[Fact]], list[Fact]] = lambda _, rows: rows
        self.host = f"127.0.0.1:{port}"
        self._clock = clock or partial(datetime.now, UTC)
        self._auth = auth
        self._failures: FailureQueue[Call, _Failure] = FailureQueue()

    def __enter__(self) -> Self:
        handlers = [handler for version in VERSIONS for handler in self._build_handlers(version)]
        tls = self._auth.build_grpc_credentials() if self._auth else None
        self._server, self.host = start_server(self.host, handlers, tls)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop(0).wait()

    def add_account(self, account: Account) -> Account:
        """Give the caller direct access to `account`, and return it."""
        self.accounts[account.customer_id] = account
        return account

    def inject_failure(
        self,
        kind: str,
        times: int | None = 1,
        *,
        when: Callable[[Call], object] | None = None,
        after_batches: int = 0,
        retry_seconds: int = 0,
    ) -> None:
        """Fail the next `times` calls that match `when` with `FAILURES[kind]`; with `times=None`, every one.

        A stream sends `after_batches` batches before it fails.
        """
        self._failures.add(_Failure(ApiError(*FAILURES[kind], retry_seconds), after_batches), times, when)

    def clear_failures(self) -> None:
        """Remove all injected failures."""
        self._failures.clear()

    def _build_handlers(self, version: str) -> Iterator[Any]:
        service = f"google.ads.googleads.{version}.services.GoogleAds"
        searches = {
            "SearchStream": grpc.unary_stream_rpc_method_handler(partial(self._search_stream, version)),
            "Search": grpc.unary_unary_rpc_method_handler(partial(self._search_page, version)),
        }
        fields = {"GetGoogleAdsField": grpc.unary_unary_rpc_method_handler(partial(self._get_field, version))}
        yield grpc.method_handlers_generic_handler(f"{service}Service", searches)
        yield grpc.method_handlers_generic_handler(f"{service}FieldService", fields)

    def _search_stream(self, version: str, body: bytes, context: Any) -> Iterator[bytes]:
        with _translate_errors(version, context):
            request = _get_message_class(version, "SearchGoogleAdsStreamRequest").FromString(body)
            rows, failure = self._execute_request(version, request, context)
            batch_offsets = range(0, len(rows), self.batch_size)
            for start in batch_offsets[: failure.after_batches if failure else None]:
                yield _encode_response(
                    _get_message_class(version, "SearchGoogleAdsStreamResponse")(), rows[start:][: self.batch_size]
                )
            if failure:
                raise failure.error

    def _search_page(self, version: str, body: bytes, context: Any) -> bytes:
        with _translate_errors(version, context):
            request = _get_message_class(version, "SearchGoogleAdsRequest").FromString(body)
            if request.page_size:
                raise ApiError("request_error", "PAGE_SIZE_NOT_SUPPORTED", "Setting the page size is not supported.")
            rows, failure = self._execute_request(version, request, context)
            if failure:
                raise failure.error
            rows, start = [] if request.validate_only else rows, int(request.page_token or 0)
            end = start + self.batch_size
            page = _get_message_class(version, "SearchGoogleAdsResponse")(
                next_page_token=str(end) if end < len(rows) else ""
            )
            return _encode_response(page, rows[start:end])

    def _get_field(self, version: str, body: bytes, context: Any) -> bytes:
        with _translate_errors(version, context):
            request = _get_message_class(version, "GetGoogleAdsFieldRequest").FromString(body)
            name = request.resource_name.partition("/")[2]
            if not (resource := RESOURCES.get(name)):
                raise ApiError("request_error", "RESOURCE_NOT_FOUND", f"Unknown field: {name}.")
            field = _get_message_class(version, "GoogleAdsField", "resources")(name=name)
            field.attribute_resources.extend({"customer", *resource.attributed} - {name})
            if resource.has_metrics:
                field.metrics.extend(f"metrics.{metric}" for metric in (*ADDITIVE_METRICS, *RATIO_METRICS))
                field.segments.extend([*DATE_SEGMENTS, "segments.device", *resource.segmenting])
            return bytes(field.SerializeToString())

    def _execute_request(self, version: str, request: Any, context: Any) -> tuple[list[Fact], _Failure | None]:
        call = Call(version, request.customer_id, request.query, dict(context.invocation_metadata()))
        self.calls.append(call)
        if self._auth:
            call.caller = self._auth.authenticate_caller(call.metadata.get("authorization"))
        failure = self._failures.pop_matching(call)
        if self.before_response:
            self.before_response(call)
        account, query = self._get_account(call), parse_gaql(call.query)
        today = self._clock().astimezone(ZoneInfo(account.time_zone)).date()
        row_type = _get_message_class(version, "GoogleAdsRow").DESCRIPTOR
        validate_query(query, row_type, today, is_manager=account.clients is not None, retention=self.retention)
        return self.transform_rows(call, execute_query(account, query, today)), failure

    def _get_account(self, call: Call) -> Account:
        login_customer_id = call.metadata.get("login-customer-id", call.customer_id)
        if not re.fullmatch(r"\d{20}", call.customer_id + login_customer_id):
            raise ApiError("request_error", "INVALID_CUSTOMER_ID", "Invalid customer ID.")
        accessible_accounts = (
            self.accounts[login_customer_id].iter_hierarchy() if login_customer_id in self.accounts else ()
        )
        account = next((client for _, client in accessible_accounts if client.customer_id == call.customer_id), None)
        if not account:
            raise ApiError(*FAILURES["no_access"])
        if account.status in ("CANCELED", "CLOSED"):
            raise ApiError("authorization_error", "CUSTOMER_NOT_ENABLED", "The customer account can't be accessed.")
        return account


def _get_message_class(version: str, name: str, package: str = "services") -> Any:
    return getattr(import_module(f"google.ads.googleads.{version}.{package}"), name).pb()


def _encode_response(response: Any, rows: list[Fact]) -> bytes:
    for row in rows:
        populate_message(response.results.add(), row)
    return bytes(response.SerializeToString())


@contextmanager
def _translate_errors(version: str, context: Any) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        context.set_trailing_metadata(error.build_trailers(version))
        context.abort(error.status, "The request was rejected." if error.category else error.message)
