"""A server that stores the JSON that is posted to it. Under /services it validates messages as Slack's webhooks do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from sandbox.stack.ports import HOST
from sandbox.stack.service import Service

SLACK_TOKEN = "a1b2c3d4e5f6"
SLACK_PATH = f"/services/T01/B01/{SLACK_TOKEN}"
MAX_BLOCK_COUNT = 50
MAX_TEXT_LENGTHS = {"header": 150, "section": 3000}


class FakeWebhookServer(Service):
    """Each entry of `faults` applies to one request: a status and a body, or None to store it and not reply."""

    def __init__(self) -> None:
        self.messages: list[tuple[str, Any]] = []
        self.faults: list[tuple[int, str] | None] = []
        self.port = 0

    @property
    def slack_connection(self) -> str:
        """The value of an `AIRFLOW_CONN_...` variable for the Slack webhook."""
        return json.dumps({"conn_type": "slackwebhook", "password": f"http://{HOST}:{self.port}{SLACK_PATH}"})

    def start(self) -> None:
        handle_request = self._handle_request

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                payload = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if reply := handle_request(self.path, payload):
                    self.send_response(reply[0])
                    self.end_headers()
                    self.wfile.write(reply[1].encode())

            def log_message(self, *_: Any) -> None:
                pass

        self._server = ThreadingHTTPServer((HOST, self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _handle_request(self, path: str, payload: Any) -> tuple[int, str] | None:
        has_fault = bool(self.faults)
        if has_fault and (reply := self.faults.pop(0)):
            return reply
        if path.startswith("/services/") and (reply := _find_slack_error(path, payload)):
            return reply
        self.messages.append((path, payload))
        return None if has_fault else (200, "ok")


def _find_slack_error(path: str, payload: dict[str, Any]) -> tuple[int, str] | None:
    blocks = payload.get("blocks", [])
    if path != SLACK_PATH:
        return 403, "invalid_token"
    if not (payload.get("text") or blocks):
        return 400, "no_text"
    text_blocks = [block for block in blocks if block["type"] in MAX_TEXT_LENGTHS]
    has_valid_texts = all(0 < len(block["text"]["text"]) <= MAX_TEXT_LENGTHS[block["type"]] for block in text_blocks)
    return None if has_valid_texts and len(blocks) <= MAX_BLOCK_COUNT else (400, "invalid_blocks")
