"""The credentials of a Google Ads connection."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os.path import isfile
from pathlib import Path
from typing import Any

from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import service_account
from google.oauth2.credentials import Credentials as UserCredentials

from webfunnel.ads.errors import REAUTHENTICATE_HINT
from webfunnel.credentials import ConnectionStore, load_google_key
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Settings
from webfunnel.settings.ads import normalize_customer_id

SCOPES = ("https://www.googleapis.com/auth/adwords",)
TOKEN_URI = "https://oauth2.googleapis.com/token"
OAUTH_FIELDS = ("client_id", "client_secret", "refresh_token")


@dataclass(frozen=True)
class AdsCredentials:
    """What authenticates a call. All fields are None for an emulator."""

    oauth: Credentials | None = None
    developer_token: str | None = field(default=None, repr=False)
    login_customer_id: str | None = None


def load_ads_credentials(settings: Settings, connections: ConnectionStore, conn_id: str) -> AdsCredentials:
    """Return refreshed credentials, from a connection in either of the formats that Airflow's GoogleAdsHook reads."""
    extras = connections.get_extras(conn_id, "Google Ads")
    fields = {name: value for name, value in (extras.get("google_ads_client") or extras).items() if value}
    if fields.keys() & OAUTH_FIELDS:
        credentials = _build_user_credentials(conn_id, fields)
    else:
        credentials = _load_key(conn_id, fields) or connections.get_google_credentials(
            settings.connections.google, SCOPES
        )
        if email := fields.get("impersonated_email"):
            credentials = _impersonate_user(conn_id, credentials, email)
    _refresh_access_token(conn_id, credentials)
    developer_token, login_customer_id = fields.get("developer_token"), fields.get("login_customer_id")
    return AdsCredentials(
        credentials,
        developer_token and str(developer_token).strip(),
        login_customer_id and normalize_customer_id(login_customer_id),
    )


def _build_user_credentials(conn_id: str, fields: Mapping[str, Any]) -> Credentials:
    if missing_names := [name for name in OAUTH_FIELDS if name not in fields]:
        raise Problem(f"The connection {conn_id} has no {missing_names[0]}.", f"It needs {', '.join(OAUTH_FIELDS)}.")
    secrets = {name: str(fields[name]).strip() for name in OAUTH_FIELDS}
    return UserCredentials(None, token_uri=fields.get("token_uri", TOKEN_URI), **secrets)


def _load_key(conn_id: str, fields: Mapping[str, Any]) -> Credentials | None:
    """Return the credentials of the connection's own service account key, or None if it has no key."""
    key_file = fields.get("json_key_file_path")
    # GoogleAdsHook requires some json_key_file_path even if it takes the key from the Google Cloud connection.
    if "impersonated_email" in fields and not isfile(key_file or ""):  # noqa: PTH113 (it may be too long for a path)
        key_file = None
    key_path = fields.get("key_path") or key_file
    if not (key := fields.get("keyfile_dict") or (key_path and Path(str(key_path)))):
        return None
    try:
        return load_google_key(key, SCOPES)
    except ValueError as error:
        raise Problem(
            f"The key in the connection {conn_id} cannot be used ({error}).",
            "Set json_key_file_path to a JSON key file on every worker, or keyfile_dict to its contents.",
        ) from None


def _impersonate_user(conn_id: str, credentials: Credentials, email: str) -> Credentials:
    if not isinstance(credentials, service_account.Credentials):
        raise Problem(
            f"The connection {conn_id} has an impersonated_email but no key.",
            "Add a service account key, or remove impersonated_email.",
        )
    delegated_credentials: Credentials = credentials.with_subject(email)
    return delegated_credentials


def _refresh_access_token(conn_id: str, credentials: Credentials) -> None:
    """Fetch the token before the first call, in which gRPC would report rejected credentials as an outage."""
    try:
        credentials.refresh(Request())
    except (RefreshError, TransportError) as error:
        reason = str(error.args[0]).rstrip(".")
        if isinstance(error, TransportError) or error.retryable:
            hint = "Check that the worker can reach oauth2.googleapis.com on port 443."
            raise RetryableError(f"Google's token endpoint cannot be reached: {reason}.", hint) from None
        raise Problem(f"Google did not accept the credentials of {conn_id}: {reason}.", REAUTHENTICATE_HINT) from None
