"""Debian's PgBouncer, in transaction mode, in front of a local Postgres server."""

import os
import pwd
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from sandbox.stack.directories import create_traversable_directory, is_root, write_private_file
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.service import Service


def find_pgbouncer() -> str | None:
    """Return the path of the program, or None if it is not installed."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer(Service):
    """Serves the database of `postgres_url` at `url`. Consecutive transactions run in different server sessions."""

    def __init__(self, directory: Path, postgres_url: str) -> None:
        directory, server, port = create_traversable_directory(directory), urlsplit(postgres_url), find_free_port()
        self.url = postgres_url.replace(f"{HOST}:{server.port}", f"{HOST}:{port}")
        users_file, settings_file = directory / "users.txt", directory / "pgbouncer.ini"
        write_private_file(users_file, f'"{server.username}" "{server.password}"\n')
        write_private_file(
            settings_file,
            f"[databases]\n* = host={HOST} port={server.port}\n[pgbouncer]\n"
            f"listen_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {users_file}\n"
            "pool_mode = transaction\nserver_round_robin = 1\n",
        )
        user = pwd.getpwnam("nobody") if is_root() else None  # PgBouncer does not run as root
        if user:
            for path in (users_file, settings_file):
                os.chown(path, user.pw_uid, user.pw_gid)
        self._server = Process("pgbouncer", directory, [find_pgbouncer() or "pgbouncer", settings_file], user=user)

    def start(self) -> None:
        self._server.start()
        self._server.wait_until(self._accepts_connections)

    def stop(self) -> None:
        self._server.stop()

    def _accepts_connections(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True
