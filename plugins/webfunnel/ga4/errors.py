"""Translate Data API errors into `Problem` types, which determine whether and when to retry."""

from datetime import datetime, timedelta

from google.api_core import exceptions

from webfunnel.ga4.quota import SERVER_ERROR_HINT, get_daily_quota_reset
from webfunnel.problems import Problem, RetryableError, RetryAfterError
from webfunnel.settings.values import PROPERTY_ID_HINT

# Hourly tokens are replenished gradually, and a rejected request costs none.
HOURLY_QUOTA_RETRY_DELAY = timedelta(minutes=20)
CONCURRENCY_RETRY_DELAY = timedelta(minutes=2)
# gRPC reports these as 503 too, although the request never reached GA4.
NETWORK_ERROR_MESSAGES = (
    "failed to connect",
    "dns",
    "errors resolving",
    "socket closed",
    "connection reset",
    "handshake",
    "timed out",
    "broken pipe",
    "stream removed",
    "max retries exceeded",
)
CREDENTIAL_ERROR_MESSAGE = "metadata from plugin failed"


class ConcurrencyLimitError(RetryAfterError):
    """The property has too many concurrent requests, most likely from another tool."""


class ServerError(Problem):
    """A 500 or 503. Ten in an hour lock the Cloud project out of the property."""


class RequestTimeoutError(RetryableError):
    """The request exceeded its deadline."""


class AuthenticationError(Problem):
    """Google rejected the credentials, or issued no access token for them."""


class IncompatibleFieldsError(Problem):
    """The request has fields that GA4 cannot combine."""


def translate_api_error(
    error: exceptions.GoogleAPICallError, property_id: int, now: datetime, account: str | None = None
) -> Problem:
    """Return the `Problem` for `error`. `account` is the email address to name in an access error.

    Its cause quotes the service's message and reason.
    """
    message = " ".join(str(error.message).split()).rstrip(".")
    casefolded_message = message.casefold()
    if error.reason:
        message += f" (reason {error.reason})"
    if isinstance(error, exceptions.TooManyRequests):
        return _build_quota_error(message, property_id, now)
    if isinstance(error, exceptions.GatewayTimeout):
        return RequestTimeoutError(
            f"The GA4 request for property {property_id} timed out: {message}.",
            "If it recurs, check the worker's network.",
        )
    is_server_error = isinstance(error, exceptions.ServerError)
    if isinstance(error, exceptions.Cancelled) or (
        is_server_error and any(text in casefolded_message for text in NETWORK_ERROR_MESSAGES)
    ):
        return RetryableError(
            f"GA4 cannot be reached: {message}.", "Check that the worker can reach *.googleapis.com on port 443."
        )
    if isinstance(error, exceptions.Unauthorized) or CREDENTIAL_ERROR_MESSAGE in casefolded_message:
        return AuthenticationError(
            f"Google did not accept the credentials: {message}.",
            "Check that the Google connection's key has not been deleted or disabled, and that the "
            "worker's clock is correct. To impersonate, the caller needs the Service Account Token Creator role.",
        )
    if isinstance(error, exceptions.Forbidden):
        return _build_access_error(error.reason or "", message, property_id, account or "the account's email address")
    if isinstance(error, exceptions.ClientError):
        return _build_request_error(message)
    return ServerError(f"GA4 returned a server error: {message}.", SERVER_ERROR_HINT)


def _build_request_error(message: str) -> Problem:
    cause = f"GA4 rejected the request: {message}."
    if "funnel steps" in message.casefold():
        return Problem(cause, "Filter the step on another field, or compute the funnel from the BigQuery export.")
    error_type = IncompatibleFieldsError if "compatible" in message.casefold() else Problem
    return error_type(cause, "Fix the definition, and test it with `webfunnel check`.")


def _build_quota_error(message: str, property_id: int, now: datetime) -> RetryAfterError:
    hint = "Other tools share this quota: see Admin > Data API quota history in GA4."
    if "concurrent" in message.casefold():
        return ConcurrencyLimitError(
            f"Property {property_id} has too many concurrent requests: {message}.", hint, now + CONCURRENCY_RETRY_DELAY
        )
    if "day" in message.casefold():
        return RetryAfterError(
            f"Property {property_id} has used up its daily GA quota: {message}.", hint, get_daily_quota_reset(now)
        )
    return RetryAfterError(
        f"Property {property_id} has used up its hourly GA quota: {message}.", hint, now + HOURLY_QUOTA_RETRY_DELAY
    )


def _build_access_error(reason: str, message: str, property_id: int, account: str) -> Problem:
    if reason == "SERVICE_DISABLED" or "it is disabled" in message:
        return Problem(
            f"The Google Analytics Data API is disabled in the credentials' Cloud project: {message}.",
            "Enable it with `gcloud services enable analyticsdata.googleapis.com`, and wait a few minutes.",
        )
    if reason == "ACCESS_TOKEN_SCOPE_INSUFFICIENT" or "authentication scopes" in message:
        return Problem(
            f"The Google credentials were issued without the Analytics scope: {message}.",
            "Add https://www.googleapis.com/auth/analytics.readonly to the scopes of the machine or the "
            "gcloud login, or set impersonation_chain or a key in the Google connection.",
        )
    if "sufficient permissions for this property" in message:
        return Problem(
            f"The Google account has no access to GA4 property {property_id}, or there is no such property: {message}.",
            f"In GA4, under Admin > Property access management, add {account} as a Viewer. "
            f"If it already has that role, check the property id. {PROPERTY_ID_HINT}",
        )
    if reason == "USER_PROJECT_DENIED" or "serviceusage.services.use" in message:
        hint = (
            "Grant the account the Service Usage Consumer role on the credentials' quota project, "
            "or choose another quota project."
        )
    elif reason == "SECURITY_POLICY_VIOLATED" or "vpcServiceControls" in message:
        hint = "A VPC Service Controls perimeter blocks the request. Send this message to its administrator."
    else:
        hint = "Check the credentials' Cloud project and its organization's policies for the cause in this message."
    return Problem(f"Google denied the request for GA4 property {property_id}: {message}.", hint)
