"""Calls to the Google Ads API through the official client, with retries and error translation."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import grpc
from google.api_core.exceptions import GoogleAPICallError
from pydantic import BaseModel, ConfigDict
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from webfunnel.ads.credentials import AdsCredentials, load_ads_credentials
from webfunnel.ads.errors import StreamInterruptedError, translate_api_error
from webfunnel.ads.fields import AdsFieldCatalog, build_catalog
from webfunnel.ads.library import (
    create_field_service,
    create_search_service,
    create_secure_channel,
    get_batch_type,
    resolve_api_version,
)
from webfunnel.ads.spec import get_ads_settings
from webfunnel.credentials import ConnectionStore
from webfunnel.dates import Clock
from webfunnel.problems import Problem, RetryAfterError
from webfunnel.settings import Settings
from webfunnel.settings.ads import CUSTOMER_ID_HINT, AdsSettings

CHANNEL_OPTIONS = [
    ("grpc.max_metadata_size", 16 << 20),
    ("grpc.max_receive_message_length", -1),
    ("SingleThreadedUnaryStream", 1),
    # A fixed read-ahead. By default, gRPC buffers ever more of a stream that arrives faster than it is decoded.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
]
RETRY_DELAYS_SECONDS = (1, 5)
MAX_SLEEP_SECONDS = 60  # for a longer quota delay the task is rescheduled, which frees its worker

Result = TypeVar("Result")


class AccountReference(BaseModel):
    """A customer id, and how to access it. It is stored in an XCom, so it must hold no secrets."""

    model_config = ConfigDict(frozen=True)

    customer_id: str
    connection: str
    login_customer_id: str | None = None
    manager_id: str | None = None
    """The configured manager under which the account was listed."""

    def __str__(self) -> str:
        return re.sub(r"^(\d{3})(\d{3})(\d{4})$", r"\1-\2-\3", self.customer_id)


class _Session(NamedTuple):
    channel: grpc.Channel
    credentials: AdsCredentials


@dataclass
class AdsClient:
    """Keeps one gRPC channel per connection, from its first use until `close`."""

    settings: AdsSettings
    load_credentials: Callable[[str], AdsCredentials]
    """Takes a connection id. Never called if `GOOGLE_ADS_EMULATOR_HOST` is set."""
    clock: Clock
    sleep: Callable[[float], None] = time.sleep
    _sessions: dict[str, _Session] = field(default_factory=dict, init=False)

    @cached_property
    def version(self) -> str:
        return resolve_api_version(self.settings.api_version)

    @property
    def catalog(self) -> AdsFieldCatalog:
        return build_catalog(self.version)

    def stream_batches(self, account: AccountReference, gaql: str) -> Iterator[bytes]:
        """Yield the serialized batches of a query's response. The caller retries, as only it can discard batches."""
        with self._prepare_call(account) as (channel, options):
            request = {"customer_id": account.customer_id, "query": gaql}
            stream = create_search_service(self.version, channel).search_stream(request, **options)
            try:
                yield from stream
            finally:
                stream.cancel()

    def fetch_messages(self, account: AccountReference, gaql: str) -> list[Any]:
        """Return the rows of a small response, as protobuf messages."""
        parse_batch = get_batch_type(self.version).FromString
        return self.call_with_retries(
            lambda: [row for batch in self.stream_batches(account, gaql) for row in parse_batch(batch).results]
        )

    def validate_query(self, account: AccountReference, gaql: str) -> None:
        """Raise if Google rejects the query. No rows are fetched."""

        def send_request() -> None:
            with self._prepare_call(account) as (channel, options):
                request = {"customer_id": account.customer_id, "query": gaql, "validate_only": True}
                create_search_service(self.version, channel).search(request, **options)

        self.call_with_retries(send_request)

    def fetch_selectable_fields(self, account: AccountReference, resource: str) -> set[str]:
        """Return the metrics, segments and other resources that can be selected from `resource`."""
        with self._prepare_call(account) as (channel, options):
            service = create_field_service(self.version, channel)
            response = service.get_google_ads_field(resource_name=f"googleAdsFields/{resource}", **options)
        return {*response.metrics, *response.segments, *response.attribute_resources}

    def call_with_retries(self, operation: Callable[[], Result]) -> Result:
        """Return the result of `operation`, which is repeated after an interrupted stream or a short quota delay."""
        retrying = Retrying(
            retry=retry_if_exception(self._should_retry),
            stop=stop_after_attempt(len(RETRY_DELAYS_SECONDS) + 1),
            wait=self._get_retry_delay,
            sleep=self.sleep,
            reraise=True,
        )
        return retrying(operation)

    def close(self) -> None:
        """Close all channels."""
        while self._sessions:
            _, session = self._sessions.popitem()
            session.channel.close()

    def _should_retry(self, error: BaseException) -> bool:
        if isinstance(error, RetryAfterError):
            return self._get_quota_delay(error) <= MAX_SLEEP_SECONDS
        return isinstance(error, StreamInterruptedError)

    def _get_retry_delay(self, state: RetryCallState) -> float:
        if state.outcome and isinstance(error := state.outcome.exception(), RetryAfterError):
            return self._get_quota_delay(error)
        return wait_chain(*map(wait_fixed, RETRY_DELAYS_SECONDS))(state)

    def _get_quota_delay(self, error: RetryAfterError) -> float:
        return max(0, (error.retry_at - self.clock()).total_seconds())

    @contextmanager
    def _prepare_call(self, account: AccountReference) -> Iterator[tuple[grpc.Channel, dict[str, Any]]]:
        """Yield the channel and the keyword arguments of a call on `account`, and translate the call's errors."""
        if account.connection not in self._sessions:
            self._sessions[account.connection] = self._open_session(account.connection)
        channel, credentials = self._sessions[account.connection]
        login_customer_id = account.login_customer_id or credentials.login_customer_id or account.manager_id
        for customer_id in (account.customer_id, login_customer_id):
            if customer_id is not None and not re.fullmatch("[0-9]{10}", customer_id):
                raise Problem(f"{customer_id!r} is not the id of a Google Ads account.", CUSTOMER_ID_HINT)
        headers = {"developer-token": credentials.developer_token, "login-customer-id": login_customer_id}
        metadata = [(name, value) for name, value in headers.items() if value]
        try:
            yield channel, {"metadata": metadata, "timeout": self.settings.timeout_seconds}
        except GoogleAPICallError as api_error:
            error = translate_api_error(api_error, self.version, f"account {account}", self.clock())
            if isinstance(error, StreamInterruptedError):  # a failed channel backs off before it reconnects
                self._sessions.pop(account.connection).channel.close()
            raise error from None

    def _open_session(self, conn_id: str) -> _Session:
        if emulator_host := os.environ.get("GOOGLE_ADS_EMULATOR_HOST"):
            channel = grpc.insecure_channel(emulator_host, [*CHANNEL_OPTIONS, ("grpc.enable_http_proxy", 0)])
            return _Session(channel, AdsCredentials())
        credentials = self.load_credentials(conn_id)
        channel = create_secure_channel(self.version, self.settings.endpoint, credentials.oauth, CHANNEL_OPTIONS)
        return _Session(channel, credentials)


def create_ads_client(
    settings: Settings, connections: ConnectionStore, clock: Clock, sleep: Callable[[float], None] = time.sleep
) -> AdsClient:
    """Return a client that reads each connection on first use. The caller closes it."""
    return AdsClient(get_ads_settings(settings), partial(load_ads_credentials, settings, connections), clock, sleep)
