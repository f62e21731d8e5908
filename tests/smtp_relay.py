"""An SMTP relay that forwards each message to the mail server, and withholds the server's confirmation."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from sandbox.stack.ports import HOST


@contextmanager
def delay_smtp_reply(mail_server, timeout):
    """Yield the fields of an Airflow connection to the relay, with a timeout of `timeout` seconds."""
    is_stopping = threading.Event()

    class Relay(BaseRequestHandler):
        def handle(self):
            with socket.create_connection((HOST, mail_server.smtp_port)) as server, suppress(OSError):
                threading.Thread(target=self.forward_client_data, args=[server], daemon=True).start()
                while (reply := server.recv(4096)) and b"queued" not in reply:
                    self.request.sendall(reply)
                is_stopping.wait()

        def forward_client_data(self, server):
            with suppress(OSError):
                while client_data := self.request.recv(65536):
                    server.sendall(client_data)

    with ThreadingTCPServer((HOST, 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.05]).start()
        connection = json.loads(mail_server.airflow_connection)
        try:
            yield connection | {"port": relay.server_address[1], "extra": connection["extra"] | {"timeout": timeout}}
        finally:
            is_stopping.set()
            relay.shutdown()
