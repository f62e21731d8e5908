"""The Redshift session, which executes the files of `include/sql/redshift/cluster` by name."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from psycopg import sql
from redshift_connector.error import Error as DriverError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from webfunnel.problems import Problem, RetryableError
from webfunnel.settings.redshift import RedshiftSettings
from webfunnel.warehouse.db import read_sql

MAX_TRANSACTION_ATTEMPTS = 4
QUERY_CANCELED_SQLSTATE = "57014"
SERIALIZATION_CONFLICT_MESSAGE = "1023"


class SerializationConflictError(RetryableError):
    """Redshift's error 1023: the transaction was aborted because it conflicted with a concurrent transaction."""


@dataclass(frozen=True)
class Cluster:
    """A Redshift session. Statements outside `run_transaction` autocommit."""

    connection: Any
    settings: RedshiftSettings
    sleep: Callable[[float], None] = time.sleep

    def qualify_name(self, name: str) -> sql.Identifier:
        """Return the identifier of the table or view `name` in the schema `redshift.schema`."""
        return sql.Identifier(self.settings.cluster_schema, name)

    def execute_file(self, file_name: str, /, *values: object, **fragments: object) -> list[Any]:
        """Execute a SQL file as `execute` does, and return its rows."""
        return self.execute(read_sql(f"redshift/cluster/{file_name}"), *values, **fragments)

    def execute(self, template: str, /, *values: object, **fragments: object) -> list[Any]:
        """Execute `template` and return its rows.

        `values` are bound to its `%s` parameters, and `fragments` are quoted into its `{placeholders}`.
        """
        statement = sql.SQL(template).format(**fragments).as_string() if fragments else template
        with _translate_errors(), self.connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return list(cursor.fetchall()) if cursor.description else []

    def create_schema_if_missing(self) -> None:
        """Create the schema `redshift.schema` unless it exists."""
        schema = self.settings.cluster_schema
        if not self.execute_file("find_schema", schema):
            self.execute("create schema {schema}", schema=sql.Identifier(schema))

    def run_transaction(self, locked_tables: Sequence[str], operation: Callable[[], None]) -> None:
        """Call `operation` in a transaction that first locks `locked_tables`, and commit.

        After a `SerializationConflictError`, the whole transaction is retried with delays of 1, 4 and 16 seconds.
        """
        retrying = Retrying(
            retry=retry_if_exception_type(SerializationConflictError),
            stop=stop_after_attempt(MAX_TRANSACTION_ATTEMPTS),
            wait=wait_exponential(exp_base=4),
            sleep=self.sleep,
            reraise=True,
        )
        retrying(self._attempt_transaction, locked_tables, operation)

    def _attempt_transaction(self, locked_tables: Sequence[str], operation: Callable[[], None]) -> None:
        self.execute("begin")
        try:
            # A query before LOCK would take the transaction's snapshot before a concurrent writer has committed.
            self.execute("lock {tables}", tables=sql.SQL(", ").join(map(self.qualify_name, locked_tables)))
            operation()
            self.execute("commit")
        except Problem:  # any other exception closes the session, which rolls back the transaction
            self.execute("rollback")
            raise


@contextmanager
def open_cluster(connect: Callable[[], Any], settings: RedshiftSettings, timeout_seconds: float) -> Iterator[Cluster]:
    """Yield a Redshift session whose statement timeout is `timeout_seconds`, and close it on exit."""
    with _translate_errors():
        connection = connect()
    try:
        connection.autocommit = True
        cluster = Cluster(connection, settings)
        # A statement that outlived its task would retain its locks, which also block readers.
        cluster.execute("set statement_timeout to {timeout_ms}", timeout_ms=round(timeout_seconds * 1000))
        yield cluster
    finally:
        with suppress(DriverError, OSError):
            connection.close()


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (DriverError, OSError) as error:
        raise _translate_driver_error(error) from None


def _translate_driver_error(error: Exception) -> Problem:
    # A server error has the protocol's ErrorResponse fields: S is the severity, C the SQLSTATE, M the message,
    # and D the detail.
    fields = error.args[0] if error.args and isinstance(error.args[0], dict) else None
    if fields is None or fields.get("S") == "FATAL":
        reason = fields["M"] if fields else ": ".join(map(str, error.args))
        return RetryableError(
            f"Redshift cannot be reached: {reason.rstrip('.')}.",
            "Check that the cluster is running, and the host, port, database and login of the Redshift connection.",
        )
    cause = f"Redshift refused: {' '.join([*fields['M'].split(), *fields.get('D', '').split()]).rstrip('.')}."
    if fields["M"].strip() == SERIALIZATION_CONFLICT_MESSAGE:
        return SerializationConflictError(cause, "Stop the other client that writes to webfunnel's tables in Redshift.")
    if fields["C"] == QUERY_CANCELED_SQLSTATE:
        return RetryableError(
            cause, "Check for long-running queries that lock webfunnel's tables, or increase tasks.timeout_minutes."
        )
    return Problem(
        cause,
        "Check that the Redshift user owns the schema, that redshift.iam_role can read the bucket, and that no view "
        "depends on a removed column. Redshift's sys_load_error_detail lists rejected rows.",
    )
