"""A fake server for Pub/Sub's Pull and Acknowledge. The official clients connect through `PUBSUB_EMULATOR_HOST`."""

import itertools
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.pubsub_v1 import types

from sandbox.grpc_server import start_server
from sandbox.stack.ports import HOST
from sandbox.stack.service import Service

LONG_POLL_SECONDS = 1.0


@dataclass
class _Message:
    id: str
    data: bytes
    published_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    leased_until: float = 0


class FakePubSubServer(Service):
    """Serves subscriptions by full name, `projects/P/subscriptions/S`. An unknown name returns NOT_FOUND.

    A message that is pulled and not acknowledged within `ack_deadline_seconds` is redelivered.
    """

    def __init__(self, *subscriptions: str, ack_deadline_seconds: float = 10) -> None:
        self.host = f"{HOST}:0"
        self._ack_deadline_seconds = ack_deadline_seconds
        self._backlogs: dict[str, list[_Message]] = {name: [] for name in subscriptions}
        self._ids = itertools.count(1)
        self._changed = threading.Condition()

    def start(self) -> None:
        """Start the gRPC server and set `host`."""
        methods: dict[str, Any] = {
            "Pull": (self._pull_messages, types.PullRequest),
            "Acknowledge": (self._acknowledge_messages, types.AcknowledgeRequest),
        }
        handlers = {
            name: grpc.unary_unary_rpc_method_handler(method, request.deserialize, _serialize_response)
            for name, (method, request) in methods.items()
        }
        service = grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", handlers)
        self._server, self.host = start_server(self.host, [service])

    def stop(self) -> None:
        """Stop the gRPC server and cancel active calls."""
        self._server.stop(grace=None).wait()

    def publish(self, subscription: str, data: bytes) -> None:
        """Append a message with `data` to `subscription`, which is created if it does not exist."""
        with self._changed:
            self._backlogs.setdefault(subscription, []).append(_Message(str(next(self._ids)), data))
            self._changed.notify_all()

    def list_unacknowledged(self, subscription: str) -> list[bytes]:
        """Return the data of the messages in `subscription` that have not been acknowledged."""
        with self._changed:
            return [message.data for message in self._backlogs[subscription]]

    def _pull_messages(self, request: Any, context: grpc.ServicerContext) -> Any:
        backlog = self._get_backlog(request.subscription, context)
        if request.max_messages < 1:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "A required argument is missing (argument=max_messages).")
        with self._changed:
            available_messages = self._changed.wait_for(
                lambda: [message for message in backlog if message.leased_until <= time.monotonic()],
                timeout=0 if request.return_immediately else LONG_POLL_SECONDS,
            )[: request.max_messages]
            for message in available_messages:
                message.leased_until = time.monotonic() + self._ack_deadline_seconds
        received = [
            {
                "ack_id": message.id,
                "message": {"data": message.data, "message_id": message.id, "publish_time": message.published_at},
            }
            for message in available_messages
        ]
        return types.PullResponse.pb()(received_messages=received)

    def _acknowledge_messages(self, request: Any, context: grpc.ServicerContext) -> Any:
        backlog = self._get_backlog(request.subscription, context)
        if not request.ack_ids:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "You have not specified an ack ID in the request.")
        with self._changed:
            backlog[:] = [message for message in backlog if message.id not in request.ack_ids]
        return Empty()

    def _get_backlog(self, subscription: str, context: grpc.ServicerContext) -> list[_Message]:
        if subscription not in self._backlogs:
            name = subscription.rpartition("/")[2]
            context.abort(grpc.StatusCode.NOT_FOUND, f"Resource not found (resource={name}).")
        return self._backlogs[subscription]


def _serialize_response(response: Any) -> bytes:
    return bytes(response.SerializeToString())
