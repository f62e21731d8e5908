"""A local Redis server, as Celery's broker."""

import subprocess
from pathlib import Path

from sandbox.stack.directories import create_traversable_directory, read_or_create_secret, write_private_file
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.programs import get_executable_path
from sandbox.stack.service import Service

PACKAGES = ("redis-server 8.*",)


class Redis(Service):
    """Stores its queues in `directory`. Uses `port` if it is free."""

    def __init__(self, directory: Path, port: int | None = None) -> None:
        self.directory = create_traversable_directory(directory.resolve())
        self.port = find_free_port(port)
        self._password = read_or_create_secret(self.directory / "redis.password")
        self.url = f"redis://:{self._password}@{HOST}:{self.port}/0"
        config_path = self.directory / "redis.conf"
        write_private_file(
            config_path, f"bind {HOST}\nport {self.port}\nrequirepass {self._password}\nappendonly yes\n"
        )
        self._server = Process("redis", self.directory, [get_executable_path("redis-server", PACKAGES), config_path])

    def start(self) -> None:
        self._server.start()
        self._server.wait_until(self._is_responding)

    def stop(self) -> None:
        self._server.stop()

    def _is_responding(self) -> bool:
        ping = [str(get_executable_path("redis-cli", PACKAGES)), "-h", HOST, "-p", str(self.port), "ping"]
        return b"PONG" in subprocess.run(ping, env={"REDISCLI_AUTH": self._password}, capture_output=True).stdout
