"""Starts the gRPC server of each fake service."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import grpc

# Exceeds every concurrency quota, so that excess calls are rejected instead of queued.
THREAD_COUNT = 64


def start_server(
    address: str, handlers: Sequence[grpc.GenericRpcHandler], tls: grpc.ServerCredentials | None = None
) -> tuple[grpc.Server, str]:
    """Start a server on `address` and return it with its loopback address. Port 0 selects a free port."""
    server = grpc.server(ThreadPoolExecutor(THREAD_COUNT), handlers, options=[("grpc.so_reuseport", 0)])
    port = server.add_secure_port(address, tls) if tls else server.add_insecure_port(address)
    server.start()
    return server, f"127.0.0.1:{port}"
