"""The arguments of a dlt destination, from an entry of `publish` and the fields of its Airflow connection."""

import base64
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from webfunnel.problems import Problem

BIGQUERY_SCOPE = "https://www.googleapis.com/auth/bigquery"
SNOWFLAKE_EXTRAS = ("database", "warehouse", "role", "authenticator", "token", "workload_identity_provider")

DestinationArguments = dict[str, Any]


@dataclass(frozen=True)
class ConnectionFields:
    """An Airflow connection, without Airflow."""

    conn_id: str
    host: str | None = None
    port: int | None = None
    schema: str | None = None
    login: str | None = None
    password: str | None = field(default=None, repr=False)
    extras: Mapping[str, Any] = field(default_factory=dict, repr=False)


def build_duckdb_arguments(path: Path, dataset: str) -> DestinationArguments:
    """Return the arguments for the database file `path`."""
    # DuckDB names the catalog after the file, and rejects a name that is both a catalog and a schema.
    if path.name.partition(".")[0].lower() == dataset:
        raise Problem(
            f"DuckDB cannot tell the file {path.name} from the dataset {dataset}.",
            "Give the file another name, such as analytics.duckdb, or set another `dataset`.",
        )
    if not path.parent.is_dir():
        raise Problem(f"The directory {path.parent} does not exist.", "Create it, or correct `path`.")
    return {"credentials": str(path.absolute())}


def build_postgres_arguments(connection: ConnectionFields) -> DestinationArguments:
    """Return the arguments for a Postgres connection, whose extras are libpq parameters such as `sslmode`."""
    # dlt requires a password, which a server with certificate or trust authentication ignores.
    return {"credentials": {"password": "-", **_get_server_fields(connection), "query": dict(connection.extras)}}


def build_bigquery_arguments(
    connection: ConnectionFields, get_credentials: Callable[[str, Sequence[str]], Any]
) -> DestinationArguments:
    """Return the arguments for a Google Cloud connection. The project is its Project Id, or else that of its key."""
    from dlt.common.configuration.specs.gcp_credentials import GcpDefaultCredentials, GcpServiceAccountCredentials
    from google.auth.credentials import AnonymousCredentials

    extras = _strip_legacy_prefix(connection.extras, "google_cloud_platform")
    is_emulated = bool(os.environ.get("BIGQUERY_EMULATOR_HOST"))
    google_credentials = (
        AnonymousCredentials() if is_emulated else get_credentials(connection.conn_id, [BIGQUERY_SCOPE])
    )
    email = getattr(google_credentials, "service_account_email", "")
    key_project = email.partition("@")[2].removesuffix(".iam.gserviceaccount.com") if ".iam." in email else None
    if not (project := extras.get("project") or key_project):
        raise Problem(f"The connection {connection.conn_id} names no Google Cloud project.", "Set its Project Id.")
    credentials = GcpServiceAccountCredentials(project_id=project)
    # The subclass accepts only a service account's key, and this method any credentials, such as impersonated ones.
    GcpDefaultCredentials.parse_native_representation(credentials, google_credentials)
    return {"credentials": credentials, "project_id": project, **_drop_blanks({"location": extras.get("location")})}


def build_snowflake_arguments(connection: ConnectionFields) -> DestinationArguments:
    """Return the arguments for a Snowflake connection with a password, a key pair or a token."""
    extras = _strip_legacy_prefix(connection.extras, "snowflake")
    if missing_names := [name for name in ("account", "database") if not extras.get(name)]:
        raise Problem(
            f"The connection {connection.conn_id} has no {' and no '.join(missing_names)}.",
            "Set `account` and `database` in its extra.",
        )
    credentials = {
        "host": ".".join(filter(None, [extras["account"], extras.get("region")])),
        "username": connection.login,
        "private_key": _decode_private_key(extras.get("private_key_content")),
        "private_key_path": extras.get("private_key_file"),
        **{name: extras.get(name) for name in SNOWFLAKE_EXTRAS},
    }
    has_key = credentials["private_key"] or credentials["private_key_path"]
    credentials["private_key_passphrase" if has_key else "password"] = connection.password
    return {"credentials": _drop_blanks(credentials), "keep_staged_files": False}


def build_generic_arguments(connection: ConnectionFields) -> DestinationArguments:
    """Return the connection's fields and extras as dlt's credentials, or its extra `credentials` if it has one."""
    fields = {**_get_server_fields(connection), **connection.extras}
    return {"credentials": connection.extras.get("credentials") or fields}


def _get_server_fields(connection: ConnectionFields) -> dict[str, Any]:
    return _drop_blanks(
        {
            "host": connection.host,
            "port": connection.port,
            "database": connection.schema,
            "username": connection.login,
            "password": connection.password,
        }
    )


def _decode_private_key(content: str | None) -> str | None:
    """Return the key as dlt takes it: PEM, or base64 of DER. Airflow stores PEM, or base64 of PEM."""
    if not content or "-----BEGIN" in content:
        return content
    decoded = base64.b64decode(content)
    return decoded.decode() if decoded.lstrip().startswith(b"-----BEGIN") else content


def _strip_legacy_prefix(extras: Mapping[str, Any], connection_type: str) -> dict[str, Any]:
    return {name.removeprefix(f"extra__{connection_type}__"): value for name, value in extras.items()}


def _drop_blanks(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "")}
