"""The warehouse session, which executes the files of `include/sql` by name."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import cache
from importlib.resources import files
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import namedtuple_row, tuple_row

from webfunnel.problems import Problem, RetryableError

ConnectionFactory = Callable[[], psycopg.Connection[Any]]

CONNECTION_SQLSTATES = ("08", "28", "57P")  # connection, authorization, and server shutdown or start-up
TRANSIENT_ERROR_HINTS = {
    "40": "It conflicted with another transaction. If it recurs, find what else writes to webfunnel's tables.",
    "53": "Check the server's free disk space, memory and connections.",
    "55P03": "Another session holds a lock. If it recurs, end the idle transactions in pg_stat_activity.",
    "57014": "The statement was canceled. If it recurs, raise statement_timeout for the connection's user.",
    "58": "Check the server's log and its storage.",
}


@cache
def read_sql(name: str) -> str:
    """Return the text of `include/sql/<name>.sql`."""
    return files("webfunnel.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


class Warehouse:
    """A Postgres connection whose search path is `schema`. A statement outside `transaction()` commits by itself.

    It keeps no state in the server's session, so it works behind a transaction pooler such as PgBouncer.
    Use `connection` directly only inside `transaction()`.
    """

    def __init__(self, connect: ConnectionFactory, schema: str) -> None:
        self.connect = connect
        self.schema = schema
        self.written_tables: set[str] = set()
        """The tables whose rows this session has replaced, for lineage."""
        self.connection = connect()
        self.connection.autocommit = True
        self.connection.prepare_threshold = None
        # Advisory locks serialize writers only if each statement sees the previous lock holder's commit.
        self.connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self._transaction_settings = sql.SQL(read_sql("warehouse/configure_transaction")).format(
            schema=sql.Identifier(schema)
        )

    def execute_file(self, file_name: str, /, **values: object) -> psycopg.Cursor[Any]:
        """Execute a SQL file with `values` as bound parameters, and return a cursor of named tuples."""
        with self._ensure_transaction():
            return self.connection.cursor(row_factory=namedtuple_row).execute(read_sql(file_name), values)

    def fetch_one(self, file_name: str, /, **values: object) -> Any:
        """Execute a SQL file with `values` as bound parameters, and return its first row, or None."""
        return self.execute_file(file_name, **values).fetchone()

    def execute_template(self, file_name: str, /, **fragments: sql.Composable) -> psycopg.Cursor[Any]:
        """Execute a SQL file with `fragments` in its `{placeholders}`, and return a cursor of tuples.

        Use this for identifiers and expressions, which cannot be bound as parameters.
        """
        statement = sql.SQL(read_sql(file_name)).format(**fragments)
        with self._ensure_transaction():
            return self.connection.cursor(row_factory=tuple_row).execute(statement)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block in a transaction, or in a savepoint if a transaction is open."""
        is_outermost = not self._is_in_transaction
        with self.connection.transaction():
            if is_outermost:
                self.connection.execute(self._transaction_settings)
            yield

    def acquire_advisory_lock(self, name: str) -> None:
        """Block until this schema's advisory lock `name` is acquired. It is released when the transaction ends."""
        self.execute_file("warehouse/acquire_advisory_lock", name=f"{self.schema} {name}")

    def try_acquire_advisory_lock(self, name: str) -> bool:
        """Acquire the lock of `acquire_advisory_lock` if it is free, and return whether it was."""
        return bool(self.fetch_one("warehouse/try_acquire_advisory_lock", name=f"{self.schema} {name}").is_acquired)

    def limit_statement_time(self, seconds: float) -> None:
        """Cancel any later statement after `seconds`, lock waits included, or at the user's own shorter timeout."""
        timeout_seconds = min(seconds, self.fetch_one("warehouse/read_statement_timeout").seconds or seconds)
        self._transaction_settings += sql.SQL("set local statement_timeout = {};").format(round(timeout_seconds * 1000))

    def close(self) -> None:
        """Close the connection, which rolls back any open transaction."""
        self.connection.close()

    @property
    def _is_in_transaction(self) -> bool:
        return self.connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE

    def _ensure_transaction(self) -> AbstractContextManager[None]:
        return nullcontext() if self._is_in_transaction else self.transaction()


@contextmanager
def open_warehouse(connect: ConnectionFactory, schema: str) -> Iterator[Warehouse]:
    """Yield a session on `schema`, and close it on exit. Database errors are translated to `Problem`."""
    try:
        with closing(Warehouse(connect, schema)) as db:
            yield db
    except psycopg.DatabaseError as error:
        raise _translate_database_error(error, schema) from error


def _translate_database_error(error: psycopg.DatabaseError, schema: str) -> Problem:
    """Return an error that quotes Postgres's message, and is retryable if its SQLSTATE class is transient."""
    message, sqlstate = str(error).partition("\n")[0].rstrip("."), error.sqlstate or ""
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return Problem(
            f"The warehouse denied access: {message}.",
            f"Allow the connection's user to create the schema {schema}, or make it that schema's owner. "
            "It also needs the database's TEMPORARY privilege.",
        )
    if isinstance(error, psycopg.OperationalError) and (not sqlstate or sqlstate.startswith(CONNECTION_SQLSTATES)):
        return RetryableError(
            f"The warehouse cannot be reached: {message}.",
            "Check that Postgres is running, and the host, port, database and login of the warehouse connection.",
        )
    cause = f"The warehouse rejected a statement: {message} (SQLSTATE {sqlstate or 'unknown'})."
    for sqlstate_prefix, hint in TRANSIENT_ERROR_HINTS.items():
        if sqlstate.startswith(sqlstate_prefix):
            return RetryableError(cause, hint)
    if sqlstate.startswith("54"):
        return Problem(cause, "The data exceeds a limit of Postgres. Load fewer or shorter columns.")
    return Problem(
        cause, f"Check that the database is writable, and that webfunnel's tables in schema {schema} were not altered."
    )
