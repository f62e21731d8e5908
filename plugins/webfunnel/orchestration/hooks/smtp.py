"""The mail server, from its SMTP connection."""

import smtplib
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parseaddr

from airflow.providers.smtp.hooks.smtp import SmtpHook
from airflow.sdk.exceptions import AirflowException

from webfunnel.orchestration.hooks.connections import find_connection
from webfunnel.orchestration.private_api import get_smtp_client
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Settings

SmtpReplies = Mapping[str, tuple[int, bytes]]
"""The server's status code and text, by address."""
FIRST_ERROR_CODE, FIRST_PERMANENT_ERROR_CODE = 400, 500
LOGIN_REQUIRED_CODE = 530


@contextmanager
def open_smtp_session(settings: Settings) -> Iterator[tuple[smtplib.SMTP, str]]:
    """Open an authenticated session. Yields it with the sender's address."""
    conn_id = settings.connections.smtp
    extras = find_connection(conn_id, "SMTP").extra_dejson
    for flag in ("disable_ssl", "disable_tls"):
        # The hook treats any string as true, and would send the password unencrypted.
        if str(extras.get(flag)).casefold() == "false" and extras[flag]:
            raise Problem(
                f'{flag} is the text "{extras[flag]}" in the connection {conn_id}, which Airflow reads as true.',
                "Remove it, or write false without quotes.",
            )
    if not (sender := settings.notify.sender or extras.get("from_email")):
        raise Problem(
            "There is no address to send from.",
            f"Set From email in the connection {conn_id}, or notify.sender in the settings.",
        )
    try:
        with SmtpHook(conn_id) as hook:
            yield get_smtp_client(hook), sender
    except smtplib.SMTPRecipientsRefused as error:
        raise build_recipients_error(error.recipients) from error
    except smtplib.SMTPResponseException as error:
        raise _translate_smtp_reply(error, conn_id, sender) from error
    except ssl.SSLCertVerificationError as error:
        raise Problem(
            f"The certificate of the mail server of the connection {conn_id} is not trusted: {error}.",
            "Use the host name in the certificate. For a private authority, set SSL_CERT_FILE on the workers.",
        ) from error
    except (OSError, AirflowException) as error:
        raise RetryableError(
            f"The mail server of the connection {conn_id} cannot be used: {str(error).rstrip('.')}.",
            "Check its host and port. Port 587 needs Disable SSL, port 465 needs Disable TLS, "
            "and a server without encryption needs both.",
        ) from error


def _translate_smtp_reply(error: smtplib.SMTPResponseException, conn_id: str, sender: str) -> Problem:
    reply = _format_reply(error.smtp_code, error.smtp_error)
    if "STARTTLS" in reply.upper():
        subject, hint = f"the unencrypted session of the connection {conn_id}", "Turn off Disable TLS in it."
    elif isinstance(error, smtplib.SMTPAuthenticationError) or error.smtp_code == LOGIN_REQUIRED_CODE:
        subject, hint = f"the login of the connection {conn_id}", "Check its login and password."
    elif isinstance(error, smtplib.SMTPSenderRefused):
        subject, hint = f"the sender {sender}", "Set notify.sender to an address that the connection's login may use."
    elif isinstance(error, smtplib.SMTPDataError):
        subject, hint = "the message", "Check the server's size limit, spam policy and sender verification."
    else:
        subject, hint = f"the session of the connection {conn_id}", "Check the server's policy for this worker."
    error_type = Problem if error.smtp_code >= FIRST_PERMANENT_ERROR_CODE else RetryableError
    return error_type(f"The mail server rejected {subject} ({reply}).", hint)


def _format_reply(code: int, text: bytes | str) -> str:
    return f"{code} {' '.join((text.decode(errors='replace') if isinstance(text, bytes) else text).split())}"


def build_recipients_error(rejections: SmtpReplies) -> Problem:
    """Return an error that quotes the server's reply for each rejected address."""
    replies = [f"{address} ({_format_reply(*reply)})" for address, reply in rejections.items()]
    return Problem(f"The mail server rejected {', '.join(replies)}.", "Fix the addresses under `notify`.")


def check_smtp(settings: Settings) -> tuple[str, bool]:
    """Test that the server accepts the sender and every recipient, without sending an email."""
    failure_recipients = settings.notify.get_recipients(failed=True)
    if not (failure_recipients or settings.notify.slack or settings.notify.notifiers):
        raise Problem(
            "A failed run has no email recipients, and there is no other channel.",
            "Add `notify: {to: [you@example.com]}` to the settings, or notify.slack.",
        )
    recipients = dict.fromkeys(failure_recipients + settings.notify.get_recipients(failed=False))
    with open_smtp_session(settings) as (server, sender):
        server.ehlo_or_helo_if_needed()
        code, text = server.mail(parseaddr(sender)[1])
        if code >= FIRST_ERROR_CODE:
            raise smtplib.SMTPSenderRefused(code, text, sender)
        replies = {address: server.rcpt(address) for address in recipients}
        server.rset()
    if rejections := {address: reply for address, reply in replies.items() if reply[0] >= FIRST_ERROR_CODE}:
        raise build_recipients_error(rejections)
    return f"the server accepts mail from {sender} to {', '.join(recipients)}", False
