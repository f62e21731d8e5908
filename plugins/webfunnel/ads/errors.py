"""Translate Google Ads API errors into permanent, transient and quota errors, each with a hint."""

from datetime import datetime, timedelta
from typing import Any

from google.api_core import exceptions

from webfunnel.ads.library import get_failure_type
from webfunnel.ads.ranges import RETENTION_MONTHS
from webfunnel.problems import Problem, RetryableError, RetryAfterError
from webfunnel.settings.ads import CUSTOMER_ID_HINT

DEFAULT_QUOTA_DELAY = timedelta(minutes=5)
REAUTHENTICATE_HINT = (
    "Get a new refresh token, or check that the service account's key still exists. "
    "The tokens of an OAuth app in Testing status expire after 7 days."
)
VERSION_HINT = "Google has sunset this API version. Upgrade google-ads, and raise or remove ads.api_version."
ACCESS_LEVEL_HINT = (
    "The credentials' Cloud project may only read test accounts. Apply to Google for a higher access level."
)
QUERY_HINT = "Fix the query: `webfunnel ads fields --resource NAME` lists the fields that a resource allows."
# By Google Ads error code, or else by HTTP status.
HINTS = {
    "USER_PERMISSION_DENIED": "Add the connection's user or service account under Admin > Access and security. "
    "If its access comes through a manager account, set login_customer_id to that manager.",
    "CUSTOMER_NOT_ENABLED": "The account is closed, or its setup is incomplete. Remove it from the settings.",
    "CUSTOMER_NOT_FOUND": CUSTOMER_ID_HINT,
    "INVALID_CUSTOMER_ID": CUSTOMER_ID_HINT,
    "NOT_ADS_USER": "Add the connection's user or service account in Google Ads, under Admin > Access and security.",
    "UNSUPPORTED_VERSION": VERSION_HINT,
    "DEVELOPER_TOKEN_PARAMETER_MISSING": "Add developer_token to the Ads connection.",
    "DEVELOPER_TOKEN_INVALID": "Fix or remove the Ads connection's developer_token.",
    "DEVELOPER_TOKEN_NOT_APPROVED": ACCESS_LEVEL_HINT,
    "CLOUD_PROJECT_NOT_APPROVED_FOR_PRODUCTION": ACCESS_LEVEL_HINT,
    "REQUESTED_DATE_GRANULARITY_NOT_SUPPORTED": f"Google retains daily and weekly data for {RETENTION_MONTHS} months. "
    "Use a later start date, or select segments.month instead.",
    "401": REAUTHENTICATE_HINT,
    "403": "Check the access of the connection's user, and that the API is enabled in its Cloud project.",
}


class StreamInterruptedError(RetryableError):
    """An outage, possibly after some rows have arrived. A stream cannot be resumed, so the request must be repeated."""


class DateRangeError(Problem):
    """Google rejected the request's dates, as it does those beyond its retention limit."""


def translate_api_error(error: exceptions.GoogleAPICallError, version: str, account: str, now: datetime) -> Problem:
    """Return the `Problem` for a failed call on `account`, quoting Google's message."""
    details = _read_error_details(error, version)
    messages = [detail.message for detail in details] or [str(error.message)]
    message = " ".join(" ".join(messages).split()).rstrip(".")
    if isinstance(error, exceptions.TooManyRequests):
        delays = [detail.details.quota_error_details.retry_delay.ToTimedelta() for detail in details]
        return RetryAfterError(
            f"The Google Ads quota is used up: {message}.",
            "Try again later. If it recurs, load fewer queries, or apply to Google for a higher access level.",
            now + (max(delays, default=None) or DEFAULT_QUOTA_DELAY),
        )
    if isinstance(error, exceptions.GatewayTimeout):
        return RetryableError(
            f"The Google Ads request for {account} timed out, so its rows were discarded.",
            "If it recurs, raise ads.timeout_seconds or narrow the query.",
        )
    if isinstance(error, exceptions.MethodNotImplemented):
        return Problem(f"Google Ads does not serve API version {version}.", VERSION_HINT)
    if isinstance(error, exceptions.ServerError | exceptions.Cancelled | exceptions.Aborted):
        return StreamInterruptedError(
            f"The Google Ads request for {account} was interrupted, so its rows were discarded: {message}.",
            "If it recurs, check that the worker can reach googleads.googleapis.com on port 443.",
        )
    code_names = [
        code.name
        for detail in details
        for code_field, number in detail.error_code.ListFields()
        if (code := code_field.enum_type.values_by_number.get(number))
    ]
    hint = next(filter(None, map(HINTS.get, [*code_names, f"{error.code}"])), QUERY_HINT)
    code_suffix = f" ({code_names[0]})" if code_names else ""
    is_about_dates = any(detail.error_code.HasField("date_range_error") for detail in details)
    error_type = DateRangeError if is_about_dates else Problem
    return error_type(f"Google Ads rejected the request for {account}: {message}{code_suffix}.", hint)


def _read_error_details(error: exceptions.GoogleAPICallError, version: str) -> list[Any]:
    trailers = dict(error.response.trailing_metadata() or ()) if error.response is not None else {}
    failure = trailers.get(f"google.ads.googleads.{version}.errors.googleadsfailure-bin", b"")
    return list(get_failure_type(version).FromString(failure).errors)
