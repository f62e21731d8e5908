"""Ports on the loopback interface."""

import socket

HOST = "127.0.0.1"


def find_free_port(preferred: int | None = None) -> int:
    """Return `preferred` if nothing listens on it, otherwise any free port."""
    try:
        probe = socket.create_server((HOST, preferred or 0))
    except OSError:
        probe = socket.create_server((HOST, 0))
    with probe:
        return int(probe.getsockname()[1])
