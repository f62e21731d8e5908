"""A local Postgres server."""

import os
import pwd
import shutil
import signal
from pathlib import Path
from urllib.parse import quote

import psycopg
from psycopg import sql

from sandbox.stack.directories import create_traversable_directory, is_root, read_or_create_secret
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.programs import get_executable_path
from sandbox.stack.service import Service

SUPERUSER = "postgres"
FAST_SHUTDOWN = signal.SIGINT


class Postgres(Service):
    """Stores its data in `directory`. Uses `port` if it is free; `durable=False` trades crash safety for speed."""

    def __init__(self, directory: Path, port: int | None = None, durable: bool = True) -> None:
        self.directory = create_traversable_directory(directory.resolve())
        self.port = find_free_port(port)
        self._durable = durable
        self._data_directory = self.directory / "pgdata"
        self._password_file = self.directory / "postgres.password"
        self._password = read_or_create_secret(self._password_file)
        self._user = pwd.getpwnam("nobody") if is_root() else None

        settings = {
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            "timezone": "UTC",
        }
        if not durable:
            settings |= {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}
        self._command: list[str | Path] = [get_executable_path("postgres"), "-D", self._data_directory]
        self._command += [f"--{name}={value}" for name, value in settings.items()]
        self._server = Process("postgres", self.directory, self._command, user=self._user, stop_signal=FAST_SHUTDOWN)

    def get_url(self, name: str) -> str:
        """Return the superuser's URL of the database `name`."""
        return f"postgresql://{SUPERUSER}:{self._password}@{HOST}:{self.port}/{quote(name, safe='')}"

    def create_database(self, name: str) -> str:
        """Create the database unless it exists, and return its URL."""
        with psycopg.connect(self.get_url("postgres"), autocommit=True) as connection:
            if not connection.execute("select 1 from pg_database where datname = %s", [name]).fetchone():
                connection.execute(sql.SQL("create database {}").format(sql.Identifier(name)))
        return self.get_url(name)

    def start(self) -> None:
        if not self._data_directory.exists():
            self._create_cluster()
        self._server.stop()
        self.port = find_free_port(self.port)
        self._server.command = [*self._command, f"--port={self.port}"]
        self._server.start()
        self._server.wait_until(self._is_accepting_connections)

    def stop(self) -> None:
        self._server.stop()

    def _create_cluster(self) -> None:
        # Built in a staging directory and renamed, so that an interrupted start leaves no incomplete cluster.
        staging_directory = self._data_directory.with_suffix(".draft")
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        if self._user:
            for path in (staging_directory, self._password_file):
                os.chown(path, self._user.pw_uid, self._user.pw_gid)
        options = [
            f"--pgdata={staging_directory}",
            f"--username={SUPERUSER}",
            f"--pwfile={self._password_file}",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--locale-provider=builtin",
            "--builtin-locale=C.UTF-8",
            *([] if self._durable else ["--no-sync", "--set=scram_iterations=1"]),
        ]
        Process("initdb", self.directory, [get_executable_path("initdb"), *options], user=self._user).run()
        staging_directory.rename(self._data_directory)

    def _is_accepting_connections(self) -> bool:
        try:
            psycopg.connect(self.get_url("postgres"), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True
