"""The errors of the GA4 Data API, with Google's messages where they are known."""

from collections.abc import Mapping
from dataclasses import dataclass

from grpc import StatusCode

DOCS_URL = "https://developers.google.com/analytics/devguides/reporting/data/v1"
SERVICE = "analyticsdata.googleapis.com"
PROJECT_NUMBER = 123456789012


@dataclass
class ApiError(Exception):
    """An error that the server returns as a gRPC status."""

    code: StatusCode
    message: str
    reason: str | None = None  # sent as an ErrorInfo detail


def build_invalid_argument_error(message: str) -> ApiError:
    """Return an INVALID_ARGUMENT error with `message`."""
    return ApiError(StatusCode.INVALID_ARGUMENT, message)


def build_unsupported_error(feature: str) -> ApiError:
    """Return an UNIMPLEMENTED error for a feature that GA4 has and the fake server lacks."""
    return ApiError(StatusCode.UNIMPLEMENTED, f"The fake server does not support {feature}.")


def reject_unsupported_features(features: Mapping[str, object]) -> None:
    """Raise UNIMPLEMENTED for the first name in `features` whose value is true."""
    for feature, is_requested in features.items():
        if is_requested:
            raise build_unsupported_error(feature)


def build_incompatible_error(field: str) -> ApiError:
    """Return the error for a request in which `field` is incompatible with another field."""
    return build_invalid_argument_error(
        f"Please remove {field} to make the request compatible. The request's dimensions & metrics are incompatible."
    )


_HOURLY_REFILL_HINT = "These quota tokens will return in under an hour."
_QUOTA_MESSAGES = {
    "tokens_per_day": "Exhausted property tokens per day. These quota tokens will return in under a day.",
    "tokens_per_hour": f"Exhausted property tokens per hour. {_HOURLY_REFILL_HINT}",
    "tokens_per_project_per_hour": f"Exhausted property tokens for a project per hour. {_HOURLY_REFILL_HINT}",
    "concurrent_requests": "Exhausted concurrent requests quota.",
    "server_errors_per_project_per_hour": f"Exhausted server errors quota. {_HOURLY_REFILL_HINT}",
    "potentially_thresholded_requests_per_hour": (
        "Exhausted potentially thresholded requests quota. This quota will refresh in under an hour."
    ),
}


def build_quota_error(bucket: str) -> ApiError:
    """Return the RESOURCE_EXHAUSTED error for the quota bucket named `bucket`."""
    return ApiError(StatusCode.RESOURCE_EXHAUSTED, f"{_QUOTA_MESSAGES[bucket]} To learn more, see {DOCS_URL}/quotas")


def build_permission_error() -> ApiError:
    """Return the error for a property that does not exist or that the caller cannot view."""
    return ApiError(
        StatusCode.PERMISSION_DENIED,
        "User does not have sufficient permissions for this property. "
        f"To learn more about Property ID, see {DOCS_URL}/property-id.",
    )


def build_api_disabled_error() -> ApiError:
    """Return the error for a Cloud project in which the Data API is disabled."""
    return ApiError(
        StatusCode.PERMISSION_DENIED,
        f"Google Analytics Data API has not been used in project {PROJECT_NUMBER} before or it is disabled. "
        "Enable it by visiting "
        f"https://console.developers.google.com/apis/api/{SERVICE}/overview?project={PROJECT_NUMBER} "
        "then retry. If you enabled this API recently, wait a few minutes for the action to propagate "
        "to our systems and retry.",
        "SERVICE_DISABLED",
    )


def build_quota_project_error() -> ApiError:
    """Return the error for a caller that may not use its quota project."""
    return ApiError(
        StatusCode.PERMISSION_DENIED,
        f"Caller does not have required permission to use project {PROJECT_NUMBER}.",
        "USER_PROJECT_DENIED",
    )


def build_service_perimeter_error() -> ApiError:
    """Return the error for a request that VPC Service Controls blocks."""
    return ApiError(
        StatusCode.PERMISSION_DENIED,
        "Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: a1b2c3",
        "SECURITY_POLICY_VIOLATED",
    )


def build_scope_error() -> ApiError:
    """Return the error for a token without a required OAuth scope."""
    return ApiError(
        StatusCode.PERMISSION_DENIED,
        "Request had insufficient authentication scopes.",
        "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
    )


_CREDENTIALS_HINT = "Expected OAuth 2 access token, login cookie or other valid authentication credential."


def build_missing_credentials_error() -> ApiError:
    """Return the error for a request without a bearer token."""
    return ApiError(
        StatusCode.UNAUTHENTICATED, f"Request is missing required authentication credential. {_CREDENTIALS_HINT}"
    )


def build_invalid_credentials_error() -> ApiError:
    """Return the error for an invalid or expired bearer token."""
    return ApiError(StatusCode.UNAUTHENTICATED, f"Request had invalid authentication credentials. {_CREDENTIALS_HINT}")
