"""An SMTP server that stores the messages it receives, with a web inbox."""

import json
from dataclasses import dataclass
from pathlib import Path

import httpx

from sandbox.stack.directories import create_traversable_directory
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.programs import get_executable_path
from sandbox.stack.service import Service

SENDER = "webfunnel@example.com"


@dataclass(frozen=True)
class Mail:
    subject: str
    to: list[str]
    html: str
    text: str
    raw: str


@dataclass(frozen=True)
class SmtpSecurity:
    """What a server that requires STARTTLS and a login needs."""

    certificate_path: Path
    key_path: Path
    login: str
    password: str


class Mailpit(Service):
    """Uses the ports if they are free. Rejects recipients that do not match the regex `allowed_recipients`."""

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        smtp_port: int | None = None,
        allowed_recipients: str | None = None,
        security: SmtpSecurity | None = None,
    ) -> None:
        self.directory = create_traversable_directory(directory.resolve())
        self.port = find_free_port(port)
        self.smtp_port = find_free_port(smtp_port)
        self._security = security
        self._command: list[str | Path] = [
            get_executable_path("mailpit"),
            f"--database={self.directory / 'mailpit.db'}",
            f"--smtp-allowed-recipients={allowed_recipients or ''}",
            "--disable-version-check",
            "--smtp-disable-rdns",
        ]
        if security:
            password_path = self.directory / "passwords"
            password_path.write_text(f"{security.login}:{security.password}\n")
            self._command += [
                f"--smtp-tls-cert={security.certificate_path}",
                f"--smtp-tls-key={security.key_path}",
                f"--smtp-auth-file={password_path}",
                "--smtp-require-starttls",
            ]
        self._server = Process("mailpit", self.directory, self._command)

    @property
    def url(self) -> str:
        """The address of the web inbox."""
        return f"http://{HOST}:{self.port}"

    @property
    def airflow_connection(self) -> str:
        """The value for `AIRFLOW_CONN_SMTP_DEFAULT`."""
        extra = {"from_email": SENDER, "disable_ssl": True, "disable_tls": not self._security}
        login = {"login": self._security.login, "password": self._security.password} if self._security else {}
        return json.dumps({"conn_type": "smtp", "host": HOST, "port": self.smtp_port, "extra": extra, **login})

    def list_messages(self) -> list[Mail]:
        """Return every received message, oldest first."""
        newest_first = self._call_api("GET", "/api/v1/messages?limit=0").json()["messages"]
        return [self._read_message(summary["ID"]) for summary in reversed(newest_first)]

    def clear(self) -> None:
        """Delete every message."""
        self._call_api("DELETE", "/api/v1/messages")

    def start(self) -> None:
        self._server.stop()
        self.port, self.smtp_port = find_free_port(self.port), find_free_port(self.smtp_port)
        self._server.command = [*self._command, f"--listen={HOST}:{self.port}", f"--smtp={HOST}:{self.smtp_port}"]
        self._server.start()
        self._server.wait_until(self._is_listening)

    def stop(self) -> None:
        self._server.stop()

    def _read_message(self, message_id: str) -> Mail:
        message = self._call_api("GET", f"/api/v1/message/{message_id}").json()
        return Mail(
            subject=message["Subject"],
            to=[recipient["Address"] for recipient in message["To"] or []],
            html=message["HTML"],
            text=message["Text"],
            raw=self._call_api("GET", f"/api/v1/message/{message_id}/raw").text,
        )

    def _call_api(self, method: str, path: str) -> httpx.Response:
        # Plain HTTP: `verify=False` only saves loading the certificate store for each request.
        return httpx.request(method, self.url + path, trust_env=False, verify=False).raise_for_status()

    def _is_listening(self) -> bool:
        if not all(map(self._server.is_listening, (self.port, self.smtp_port))):
            return False
        try:
            self._call_api("GET", "/readyz")
        except httpx.HTTPError:
            return False
        return True
