"""A proxy that presents a Postgres database as Redshift to Amazon's driver."""

import json
import os
import re
import socket
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from io import BufferedIOBase
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from sandbox.failure_queue import FailureQueue
from sandbox.redshift.copy import StatementError, translate_copy
from sandbox.redshift.limits import LimitChecker, normalize_statement
from sandbox.stack.ports import HOST
from sandbox.stack.service import Service

ROLE_ARN = "arn:aws:iam::123456789012:role/sandbox"
SNAPSHOT_ISOLATION = r"-c default_transaction_isolation=repeatable\ read"
NO_PARAMETERS = b"\0\0"


def _encode_message(message_type: bytes, body: bytes) -> bytes:
    return message_type + struct.pack("!i", len(body) + 4) + body


PASSWORD_REQUEST = _encode_message(b"R", struct.pack("!i", 3))
AUTHENTICATION_FAILED = _encode_message(b"E", b"SFATAL\0C28000\0Mpassword authentication failed\0\0")
AUTHENTICATION_OK = _encode_message(b"R", struct.pack("!i", 0)) + _encode_message(b"Z", b"I")


class FakeRedshiftServer(Service):
    """Stores its tables in the Postgres database at `url`, and rejects statements that violate a Redshift limit."""

    def __init__(self, url: str, s3: Any) -> None:
        self.url, self.s3 = url, s3
        self.roles = {"default", ROLE_ARN}
        self.statements: list[str] = []
        self.violations: list[tuple[str, str]] = []
        self.before_statement: Callable[[str], object] | None = None
        self._failures: FailureQueue[str, StatementError] = FailureQueue()
        self._postgres = conninfo_to_dict(url)

    def inject_failure(self, pattern: str, message: str, detail: str = "", times: int = 1) -> None:
        """Fail the next `times` statements that match the regular expression `pattern`."""
        self._failures.add(StatementError(message, detail), times, re.compile(pattern).search)

    @property
    def driver_options(self) -> dict[str, Any]:
        """The keyword arguments for `redshift_connector.connect`."""
        login = {"user": self._postgres["user"], "password": self._postgres["password"]}
        return {"host": HOST, "port": self.port, "database": self._postgres["dbname"], "ssl": False, **login}

    @property
    def airflow_connection(self) -> str:
        """The Airflow connection for this server, as JSON."""
        options = self.driver_options
        login = {"login": options["user"], "password": options["password"], "schema": options["database"]}
        return json.dumps({"conn_type": "redshift", "host": HOST, "port": self.port, **login, "extra": {"ssl": False}})

    def start(self) -> None:
        """Start the proxy and set `port`."""
        serve_session = self._serve_session

        class SessionHandler(StreamRequestHandler):
            disable_nagle_algorithm = True

            def handle(self) -> None:
                with suppress(OSError):
                    serve_session(self.request, self.rfile)

        self._server = ThreadingTCPServer((HOST, 0), SessionHandler)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self) -> None:
        """Stop the proxy."""
        self._server.shutdown()
        self._server.server_close()

    def _serve_session(self, client: socket.socket, incoming: BufferedIOBase) -> None:
        _read_body(incoming)  # the start-up message, whose parameters Postgres would reject
        client.sendall(PASSWORD_REQUEST)
        incoming.read(1)
        if _read_body(incoming).rstrip(b"\0").decode() != self._postgres["password"]:
            client.sendall(AUTHENTICATION_FAILED)
            return
        with (
            closing(psycopg.connect(self.url, sslmode="disable", options=SNAPSHOT_ISOLATION)) as session,
            socket.socket(fileno=os.dup(session.fileno())) as postgres,
        ):
            postgres.setblocking(True)
            client.sendall(AUTHENTICATION_OK)
            Thread(target=_relay_responses, args=(postgres, client), daemon=True).start()
            try:
                for message in self._translate_messages(incoming):
                    postgres.sendall(message)
            finally:
                postgres.shutdown(socket.SHUT_RDWR)

    def _translate_messages(self, incoming: BufferedIOBase) -> Iterator[bytes]:
        """Yield the client's messages, rewritten for Postgres.

        The driver prepares a statement once (P) and binds it on every execution (B), so it is checked at each bind.
        """
        checker, prepared = LimitChecker(), {}
        while message_type := incoming.read(1):
            body = _read_body(incoming)
            if message_type == b"P":
                name, text, _ = body.split(b"\0", 2)
                prepared[name] = text.decode()
                if normalize_statement(prepared[name]).startswith("copy "):
                    body = name + b"\0do $$ begin end $$\0" + NO_PARAMETERS
            elif message_type == b"B" and (
                replacement := self._rewrite_statement(prepared[body.split(b"\0")[1]], checker)
            ):
                yield _encode_message(b"P", b"\0" + replacement.encode() + b"\0" + NO_PARAMETERS)
                body = b"\0\0" + NO_PARAMETERS * 3
            yield _encode_message(message_type, body)

    def _rewrite_statement(self, statement: str, checker: LimitChecker) -> str | None:
        """Record `statement` and return the SQL to run instead of it, or None to run it unchanged."""
        self.statements.append(statement)
        if self.before_statement:
            self.before_statement(statement)
        try:
            if violations := checker.find_violations(statement):
                self.violations += [(limit, statement) for limit in violations]
                raise StatementError(f"Not in Redshift: {'; '.join(violations)}.")
            if injected_error := self._failures.pop_matching(statement):
                raise injected_error
            return (
                translate_copy(statement, self.s3, self.roles)
                if normalize_statement(statement).startswith("copy ")
                else None
            )
        except StatementError as error:
            message, detail, *_ = (*error.args, "")
            raise_block = sql.SQL("begin raise using errcode = 'XX000', message = {}, detail = {}; end")
            return sql.SQL("do {}").format(raise_block.format(message, detail).as_string()).as_string()


def _read_body(incoming: BufferedIOBase) -> bytes:
    return incoming.read(max(0, int.from_bytes(incoming.read(4)) - 4))


def _relay_responses(postgres: socket.socket, client: socket.socket) -> None:
    with suppress(OSError):
        while data := postgres.recv(65_536):
            client.sendall(data)
        client.shutdown(socket.SHUT_RDWR)
