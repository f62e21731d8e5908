"""Airflow's connections. Airflow is imported on first use, so that a command that needs no credentials starts fast."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from webfunnel.problems import RetryableError

if TYPE_CHECKING:
    from airflow.sdk import Connection
    from google.auth.credentials import Credentials


def find_connection(conn_id: str, connection_type: str) -> "Connection":
    """Return the connection, or raise an error that says how to add one of `connection_type`."""
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException

    try:
        return cast(Connection, Connection.get(conn_id))
    except AirflowNotFoundException:
        # Airflow raises the same exception if a secrets backend or its API server fails, so a retry may succeed.
        raise RetryableError(
            f"Airflow has no connection called {conn_id}, or its secrets backend did not respond.",
            f"Add it under Admin > Connections with the type {connection_type}, or name another under "
            "`connections` in the settings.",
        ) from None


class AirflowConnections:
    """The `ConnectionStore` of tasks, commands and the web UI."""

    def get_extras(self, conn_id: str, connection_type: str) -> Mapping[str, Any]:
        return cast(Mapping[str, Any], find_connection(conn_id, connection_type).extra_dejson)

    def get_google_credentials(self, conn_id: str, scopes: Sequence[str]) -> "Credentials":
        from webfunnel.orchestration.hooks.google import build_google_credentials

        # Not `get_extras`: `extra_dejson` masks the key a second time, which is slow.
        return build_google_credentials(
            conn_id, json.loads(find_connection(conn_id, "Google Cloud").extra or "{}"), scopes
        )
