"""Interrupt one task: exhaust the source's quota, or terminate the task's Postgres session."""

from contextlib import contextmanager
from itertools import count
from typing import Literal, NamedTuple
from unittest.mock import patch

import psycopg


class Fault(NamedTuple):
    """`index` counts the task's requests to the source, or its SQL statements for `kill_at_statement`, from 0."""

    kind: Literal["quota", "kill_at_request", "kill_at_statement"]
    index: int


@contextmanager
def inject_fault(harness, fault):
    """Apply `fault`, which may be None, to the task that runs in the block. A task that ends earlier is unaffected."""
    indexes, backend_pids = count(), []

    def kill_at_index(kind):
        if fault and fault.kind == kind and next(indexes) == fault.index:
            harness.execute_sql("select pg_terminate_backend(%s, 10000)", backend_pids[0])

    class CountingCursor(psycopg.Cursor):
        def execute(self, *arguments, **options):
            kill_at_index("kill_at_statement")
            return super().execute(*arguments, **options)

    def open_connection():
        connection = harness.connect(cursor_factory=CountingCursor)
        backend_pids.append(connection.info.backend_pid)
        return connection

    if fault and fault.kind == "quota":
        harness.inject_quota_error(when=lambda _: next(indexes) >= fault.index)
    try:
        with (
            patch.object(harness, "open_connection", open_connection),
            patch.object(harness.server, "before_response", lambda _: kill_at_index("kill_at_request")),
        ):
            yield
    finally:
        harness.server.clear_failures()
