"""The only uses of Airflow's private names. Neither has a public equivalent in the Task SDK or the provider."""

import smtplib
from typing import Any, cast

from airflow.sdk._shared.secrets_masker import redact


def redact_secrets(text: str) -> str:
    """Return `text` without the secrets that Airflow masks in logs."""
    return str(redact(text))


def get_smtp_client(hook: Any) -> smtplib.SMTP:
    """Return the session of an open `SmtpHook`, whose own send method has no text part and resends after any error."""
    return cast(smtplib.SMTP, hook._smtp_client)
