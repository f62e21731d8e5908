"""Delivery to a mail server that requires STARTTLS and a login, as on port 587."""

import json
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox.stack.mailpit import Mailpit, SmtpSecurity
from sandbox.stack.ports import HOST
from tests.notify.test_delivery import SETTINGS, TEAM, finish_run
from webfunnel.orchestration.hooks.smtp import check_smtp
from webfunnel.problems import Problem

PASSWORD = "correct-horse"


def write_certificate(certificate_path, key_path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=mail")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(HOST))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    certificate_path.write_bytes(certificate.public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))


@pytest.fixture(scope="module")
def secure_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("starttls")
    security = SmtpSecurity(directory / "certificate.pem", directory / "key.pem", "airflow", PASSWORD)
    write_certificate(security.certificate_path, security.key_path)
    with Mailpit(directory, security=security) as server:
        yield server


@pytest.fixture
def secure_inbox(secure_server, variables, monkeypatch):
    secure_server.clear()
    monkeypatch.setenv("SSL_CERT_FILE", str(secure_server.directory / "certificate.pem"))
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", secure_server.airflow_connection)
    return secure_server


def test_the_check_passes_and_the_email_arrives(secure_inbox):
    assert "the server accepts mail" in check_smtp(SETTINGS)[0]
    finish_run("monday")
    assert [mail.to for mail in secure_inbox.list_messages()] == [[TEAM]]


@pytest.mark.parametrize(
    ("changes", "extra_changes", "expected_message"),
    [
        ({"password": "mistyped-horse"}, {}, "rejected the login.*Check its login and password"),
        ({"login": None, "password": None}, {}, "530 .*Check its login and password"),
        ({}, {"disable_tls": True}, "Turn off Disable TLS"),
        ({}, {"disable_ssl": False}, "Port 587 needs Disable SSL"),
    ],
)
def test_a_wrong_connection_names_its_fix(secure_inbox, monkeypatch, changes, extra_changes, expected_message):
    connection = json.loads(secure_inbox.airflow_connection) | changes
    connection["extra"] |= extra_changes
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    for operation in (lambda: check_smtp(SETTINGS), lambda: finish_run("monday")):
        with pytest.raises(Problem, match=expected_message) as raised:
            operation()
        assert "horse" not in str(raised.value)
    assert secure_inbox.list_messages() == []


def test_an_untrusted_certificate_is_rejected(secure_inbox, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(Problem, match=r"certificate verify failed.*SSL_CERT_FILE"):
        finish_run("monday")
    assert secure_inbox.list_messages() == []
