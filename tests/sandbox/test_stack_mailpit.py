import smtplib
from email.message import EmailMessage

import pytest

from sandbox.stack import Mailpit


@pytest.fixture
def inbox(tmp_path):
    with Mailpit(tmp_path, allowed_recipients=r"@example\.com$") as mailpit:
        yield mailpit


def send_message(inbox, subject, to="data@example.com"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "airflow@example.com", to, subject
    message.set_content("plain")
    message.add_alternative("<b>rich</b>", subtype="html")
    with smtplib.SMTP("127.0.0.1", inbox.smtp_port, local_hostname="localhost") as smtp:
        smtp.send_message(message)


def test_a_message_is_read_back_in_parts(inbox):
    send_message(inbox, "Café")

    [mail] = inbox.list_messages()

    assert (mail.subject, mail.to) == ("Café", ["data@example.com"])
    assert (mail.text.strip(), mail.html.strip()) == ("plain", "<b>rich</b>")
    assert "From: airflow@example.com" in mail.raw


def test_multiple_pages_of_messages_are_listed_oldest_first(inbox):
    subjects = [str(number) for number in range(55)]
    for subject in subjects:
        send_message(inbox, subject)

    assert [mail.subject for mail in inbox.list_messages()] == subjects


def test_messages_persist_across_a_restart_until_cleared(inbox):
    send_message(inbox, "kept")
    inbox.stop()
    inbox.start()
    assert len(inbox.list_messages()) == 1

    inbox.clear()
    assert inbox.list_messages() == []


def test_other_recipients_are_rejected(inbox):
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        send_message(inbox, "lost", to="data@example.org")
