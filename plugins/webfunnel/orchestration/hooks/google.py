"""Google credentials from a Google Cloud connection."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from google.api_core.exceptions import RetryError, ServerError
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError, TransportError

from webfunnel.credentials import load_google_key
from webfunnel.problems import Problem, RetryableError

CLOUD_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
KEY_FIELDS = {"key_path", "keyfile_dict"}
# With these, the default credentials call a Cloud API first, which needs the Cloud scope.
CLOUD_API_FIELDS = {"impersonation_chain", "key_secret_name"}
IGNORED_FIELDS = {"project", "scope", "num_retries"}
# Default credentials are also reported as missing if the metadata server times out.
TRANSIENT_AUTH_ERRORS = (DefaultCredentialsError, TransportError, RetryError, ServerError)


def build_google_credentials(conn_id: str, extras: Mapping[str, Any], scopes: Sequence[str]) -> Credentials:
    """Return credentials for `scopes` from the connection's `extras`."""
    fields = {name.removeprefix("extra__google_cloud_platform__"): value for name, value in extras.items() if value}
    field_names = fields.keys() - IGNORED_FIELDS
    try:
        # Importing the provider's hook costs more than the rest of a task, and a plain key does not need it.
        if len(field_names) == 1 and field_names <= KEY_FIELDS:
            return load_google_key(fields.get("keyfile_dict") or Path(fields["key_path"]), scopes)
        return _get_provider_credentials(conn_id, [*scopes, CLOUD_SCOPE] if field_names & CLOUD_API_FIELDS else scopes)
    except Exception as error:
        # An OSError's text holds the path, which is the key itself if that was pasted into the wrong field.
        reason = f"its key file: {error.strerror}" if isinstance(error, OSError) else str(error).rstrip(".")
        raise (RetryableError if isinstance(error, TRANSIENT_AUTH_ERRORS) else Problem)(
            f"The connection {conn_id} gives no Google credentials ({reason}).",
            "Set either Keyfile Path (a file on every worker) or Keyfile JSON to a service account's JSON key. "
            "Leave both empty to use the machine's default credentials.",
        ) from None


def _get_provider_credentials(conn_id: str, requested_scopes: Sequence[str]) -> Credentials:
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

    class ScopedHook(GoogleBaseHook):
        """The provider's default scope does not cover Analytics, and the connection may serve other DAGs."""

        @property
        def scopes(self) -> Sequence[str]:
            return requested_scopes

    return ScopedHook(gcp_conn_id=conn_id).get_credentials()
