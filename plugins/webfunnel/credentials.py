"""The interface through which sources get credentials, and the parser of Google's JSON keys."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from google.auth.credentials import Credentials
from google.auth.crypt import RSASigner
from google.oauth2 import credentials as user_credentials
from google.oauth2 import service_account

TOKEN_URI = "https://oauth2.googleapis.com/token"


class ConnectionStore(Protocol):
    """Connections by id. `webfunnel.orchestration.hooks.connections` implements it with Airflow's."""

    def get_extras(self, conn_id: str, connection_type: str) -> Mapping[str, Any]:
        """Return a connection's extra fields. `connection_type` is named in the error if it does not exist."""

    def get_google_credentials(self, conn_id: str, scopes: Sequence[str]) -> Credentials:
        """Return the credentials of a Google Cloud connection."""


def load_google_key(key: Mapping[str, Any] | str | Path, scopes: Sequence[str]) -> Credentials:
    """Return the credentials of a service account's or an authorized user's JSON key: a mapping, text or a file.

    Raises `ValueError` with a message that never quotes the key, or the path, which may be a misplaced key.
    """
    try:
        content = key.read_bytes() if isinstance(key, Path) else key
        fields = content if isinstance(content, Mapping) else json.loads(content)
        if fields.get("type") == "authorized_user" or "refresh_token" in fields:
            # Its scopes were fixed at sign-in, and requesting others makes the refresh fail.
            return user_credentials.Credentials(
                None,
                token_uri=fields.get("token_uri", TOKEN_URI),
                quota_project_id=fields.get("quota_project_id"),
                **{name: fields[name] for name in ("client_id", "client_secret", "refresh_token")},
            )
        # A key that passed through an environment variable has escaped line breaks.
        pem = fields["private_key"].replace("\\n", "\n").encode()
        # Validating the RSA primes would be a fifth of a task's CPU time, and Google verifies the signature.
        private_key = load_pem_private_key(pem, password=None, unsafe_skip_rsa_key_validation=True)
        signer = RSASigner(private_key, fields.get("private_key_id"))
        return service_account.Credentials(signer, fields["client_email"], fields["token_uri"], scopes)
    except OSError as error:
        raise ValueError(f"its key file: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, UnsupportedAlgorithm):
        raise ValueError("it does not hold a service account's key or an authorized user's") from None
