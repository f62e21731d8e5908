"""Errors of connections, the mail server and Postgres are classified by cause, and quote the service's message."""

import json
import socketserver
import threading
from contextlib import contextmanager

import psycopg
import pytest
from airflow.secrets.environment_variables import EnvironmentVariablesBackend
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2.credentials import Credentials as UserCredentials

from webfunnel.orchestration.hooks import google
from webfunnel.orchestration.hooks.connections import find_connection
from webfunnel.orchestration.hooks.smtp import open_smtp_session
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Settings
from webfunnel.warehouse.db import open_warehouse

ANALYTICS_SCOPE = "https://www.googleapis.com/auth/analytics.readonly"


def test_a_secrets_backend_timeout_is_retried(monkeypatch):
    def raise_timeout(*_, **__):
        raise TimeoutError

    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "postgres://127.0.0.1/analytics")
    assert find_connection("warehouse", "Postgres").host == "127.0.0.1"
    monkeypatch.setattr(EnvironmentVariablesBackend, "get_conn_value", raise_timeout)
    with pytest.raises(RetryableError, match="secrets backend did not respond"):
        find_connection("warehouse", "Postgres")


def test_a_failure_of_default_credentials_is_retried_but_an_invalid_key_is_not(monkeypatch):
    def raise_missing_credentials(**_):
        raise DefaultCredentialsError("Your default credentials were not found.")

    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE", json.dumps({"conn_type": "google_cloud_platform"}))
    monkeypatch.setattr("google.auth.default", raise_missing_credentials)
    with pytest.raises(RetryableError, match="default credentials were not found"):
        google.build_google_credentials("google", {}, [ANALYTICS_SCOPE])
    with pytest.raises(Problem) as error:
        google.build_google_credentials("google", {"keyfile_dict": "{}"}, [ANALYTICS_SCOPE])
    assert type(error.value) is Problem


def test_a_key_in_secret_manager_is_read_with_the_cloud_scope(monkeypatch):
    requested_scopes = []

    def record_scopes(scopes):
        requested_scopes.extend(scopes)
        raise DefaultCredentialsError("The test stops here.")

    extras = {"key_secret_name": "ga4-key"}
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE", json.dumps({"conn_type": "google_cloud_platform", "extra": extras}))
    monkeypatch.setattr("google.auth.default", record_scopes)
    with pytest.raises(Problem, match="The test stops here"):
        google.build_google_credentials("google", extras, [ANALYTICS_SCOPE])
    assert requested_scopes == [ANALYTICS_SCOPE, google.CLOUD_SCOPE]


def test_an_authorized_user_file_is_a_key(tmp_path):
    key = {
        "type": "authorized_user",
        "client_id": "a",
        "client_secret": "b",
        "refresh_token": "c",
        "quota_project_id": "d",
    }
    (tmp_path / "key.json").write_text(json.dumps(key))
    credentials = google.build_google_credentials("google", {"key_path": str(tmp_path / "key.json")}, [ANALYTICS_SCOPE])
    assert isinstance(credentials, UserCredentials)
    assert (credentials.refresh_token, credentials.quota_project_id) == ("c", "d")


@contextmanager
def serve_smtp(rejected_command, reply):
    """Serve SMTP on a loopback port, and answer `rejected_command` with `reply`. Yields an Airflow connection."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                self.wfile.write(f"{reply if line.upper().startswith(rejected_command) else '250 ok'}\r\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        extras = {"from_email": "from@example.com", "disable_ssl": True, "disable_tls": True}
        yield json.dumps({"conn_type": "smtp", "host": "127.0.0.1", "port": server.server_address[1], "extra": extras})


@pytest.mark.parametrize(
    ("command", "reply", "expected_type", "expected_subject"),
    [
        (b"MAIL", "553 5.7.1 Sender not owned by user", Problem, "the sender from@example.com"),
        (b"DATA", "554 Email address is not verified", Problem, "the message"),
        (b"DATA", "451 4.3.0 Try again later", RetryableError, "the message"),
    ],
)
def test_an_smtp_rejection_quotes_the_reply(monkeypatch, command, reply, expected_type, expected_subject):
    with serve_smtp(command, reply) as connection:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", connection)
        with pytest.raises(Problem) as error, open_smtp_session(Settings(property_id=1)) as (server, sender):
            server.sendmail(sender, ["to@example.com"], "Hello")
    assert type(error.value) is expected_type
    assert error.value.cause == f"The mail server rejected {expected_subject} ({reply})."
    assert "port" not in error.value.hint


@pytest.mark.parametrize(
    ("statements", "expected_type", "expected_message"),
    [
        (
            ["set statement_timeout = 1", "select pg_sleep(1)"],
            RetryableError,
            "statement timeout.*raise statement_timeout",
        ),
        (["do $$ begin raise 'no space left' using errcode = '53100'; end $$"], RetryableError, "no space left.*disk"),
        (["select array_fill(1, array[1, 1, 1, 1, 1, 1, 1])"], Problem, "exceeds the maximum.*limit of Postgres"),
        (["select pg_terminate_backend(pg_backend_pid())"], RetryableError, "cannot be reached"),
    ],
)
def test_only_a_lost_connection_is_a_warehouse_outage(warehouse_url, statements, expected_type, expected_message):
    def execute_statements():
        with open_warehouse(lambda: psycopg.connect(warehouse_url), "public") as db, db.transaction():
            for statement in statements:
                db.connection.execute(statement)

    with pytest.raises(Problem, match=expected_message) as error:
        execute_statements()
    assert type(error.value) is expected_type
    assert ("cannot be reached" in error.value.cause) == (expected_message == "cannot be reached")
