"""The errors of the Google Ads API, in Google's wire format."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from grpc import StatusCode

STATUS_BY_CATEGORY = {
    "authentication_error": StatusCode.UNAUTHENTICATED,
    "authorization_error": StatusCode.PERMISSION_DENIED,
    "quota_error": StatusCode.RESOURCE_EXHAUSTED,
    "internal_error": StatusCode.INTERNAL,
}


@dataclass
class ApiError(Exception):
    category: str
    """Empty for a transport-level error, which has no GoogleAdsFailure."""
    code: str
    message: str
    retry_seconds: int = 0

    @property
    def status(self) -> StatusCode:
        """The gRPC status code of this error."""
        if not self.category:
            return StatusCode[self.code]
        return STATUS_BY_CATEGORY.get(self.category, StatusCode.INVALID_ARGUMENT)

    def build_trailers(self, version: str) -> list[tuple[str, Any]]:
        """Return the trailing metadata that contains the GoogleAdsFailure for the API `version`."""
        if not self.category:
            return []
        error: dict[str, Any] = {"error_code": {self.category: self.code}, "message": self.message}
        if self.retry_seconds:
            delay = {"rate_scope": "ACCOUNT", "retry_delay": {"seconds": self.retry_seconds}}
            error["details"] = {"quota_error_details": delay}
        failure = import_module(f"google.ads.googleads.{version}.errors").GoogleAdsFailure.pb()(errors=[error])
        key = f"google.ads.googleads.{version}.errors.googleadsfailure-bin"
        return [(key, failure.SerializeToString()), ("request-id", "sandbox")]


def build_query_error(code: str, message: str) -> ApiError:
    """Return a `query_error` with `code` and `message`."""
    return ApiError("query_error", code, message)


FAILURES = {
    "unavailable": ("", "UNAVAILABLE", "The service is currently unavailable."),
    "deadline": ("", "DEADLINE_EXCEEDED", "Deadline expired before operation could complete."),
    "internal": ("internal_error", "INTERNAL_ERROR", "An internal error has occurred."),
    "quota": ("quota_error", "RESOURCE_EXHAUSTED", "Too many requests."),
    "no_access": ("authorization_error", "USER_PERMISSION_DENIED", "User doesn't have permission to access customer."),
    "not_approved": ("authorization_error", "CLOUD_PROJECT_NOT_APPROVED_FOR_PRODUCTION", "Test accounts only."),
    "date_range": ("date_range_error", "REQUESTED_DATE_GRANULARITY_NOT_SUPPORTED", "Unsupported date range."),
    "sunset": ("request_error", "UNSUPPORTED_VERSION", "This version is deprecated."),
}
