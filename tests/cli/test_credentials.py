"""Each kind of Google connection, with a generated key, against the fake server over TLS."""

import json
import os
import subprocess
import sys

import pytest

from sandbox.events import make_events
from sandbox.ga4 import FakeGA4Server
from sandbox.ga4.auth import FakeGoogleAuthServer
from tests.support import PROPERTY_ID

READER, ROBOT = "reader@sandbox.example", "robot@sandbox.example"
READ_ONLY = "https://www.googleapis.com/auth/analytics.readonly"
# Runs in a subprocess, because gRPC reads its trusted certificates once. Impersonation is kept on loopback.
COMMAND = """
import sys, google.auth.iam
google.auth.iam._IAM_DOMAIN = sys.argv[1]
from webfunnel.cli.app import app
app(["check"])
"""


@pytest.fixture
def auth(tmp_path):
    with FakeGoogleAuthServer(tmp_path) as auth:
        auth.viewers.add(READER)
        yield auth


@pytest.fixture
def tls_ga4_server(auth, configure):
    with FakeGA4Server(auth=auth) as ga:
        ga.add_property(PROPERTY_ID, make_events([]))
        configure(ga4={"endpoint": ga.host})
        yield ga


@pytest.fixture
def write_key_file(auth, tmp_path):
    def write_key(email):
        (tmp_path / "key.json").write_text(json.dumps(auth.create_key(email)))
        return tmp_path / "key.json"

    return write_key


@pytest.fixture
def run_check(webfunnel, auth, tls_ga4_server, monkeypatch):
    monkeypatch.delenv("GA4_EMULATOR_HOST")

    def run_with_connection(extra, **environment):
        environment |= {
            "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps({"conn_type": "google_cloud_platform", "extra": extra}),
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(auth.ca_file),
            "REQUESTS_CA_BUNDLE": str(auth.ca_file),
            "CLOUDSDK_CONFIG": str(auth.ca_file.parent),
        }
        command = [sys.executable, "-c", COMMAND, auth.host]
        process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
        return process.stdout + process.stderr

    return run_with_connection


@pytest.mark.parametrize("credential_type", ["key file", "inline key", "default credentials", "impersonation"])
def test_ga_is_read_with_the_read_only_scope(run_check, write_key_file, tls_ga4_server, credential_type):
    key = write_key_file(ROBOT if credential_type == "impersonation" else READER)
    if credential_type == "default credentials":
        output = run_check({}, GOOGLE_APPLICATION_CREDENTIALS=str(key))
    elif credential_type == "inline key":
        output = run_check({"keyfile_dict": key.read_text(), "scope": "https://www.googleapis.com/auth/bigquery"})
    else:
        output = run_check(
            {"key_path": str(key), "impersonation_chain": READER if credential_type == "impersonation" else ""}
        )
    assert "ok   GA4 property 123" in output
    assert {call.caller for call in tls_ga4_server.calls} == {READER}
    assert all(READ_ONLY in call.scopes for call in tls_ga4_server.calls)
    assert credential_type == "impersonation" or tls_ga4_server.calls[0].scopes == (READ_ONLY,)


def test_an_account_without_access_is_named(run_check, write_key_file):
    assert f"add {ROBOT} as a Viewer" in run_check({"key_path": str(write_key_file(ROBOT))})


def test_a_revoked_key_is_not_recorded_as_a_server_error(run_check, auth, funnel):
    revoked = auth.create_key(ROBOT) | {"private_key_id": "deleted", "client_email": "deleted@sandbox.example"}
    assert "did not accept the credentials" in run_check({"keyfile_dict": revoked, "impersonation_chain": READER})
    assert funnel.execute_sql("select server_errors from ga4_properties") == [([],)]


@pytest.mark.parametrize("field", ["key_path", "keyfile_dict"])
def test_a_key_in_the_wrong_field_or_truncated_is_never_printed(run_check, write_key_file, field):
    key = write_key_file(READER).read_text()
    output = run_check({field: key if field == "key_path" else key[:-40]})
    assert "gives no Google credentials" in output
    assert json.loads(key)["private_key"].splitlines()[3] not in output


def test_the_emulator_is_sent_no_credentials(webfunnel, funnel):
    webfunnel("check")
    assert [call.metadata.get("authorization") for call in funnel.ga.calls] == [None, None]
