"""A Slack incoming webhook, from its connection. The webhook's URL is a secret, so no error quotes it."""

from collections.abc import Mapping
from http import HTTPStatus
from http.client import HTTPException, InvalidURL
from typing import Any
from urllib.error import URLError

from airflow.providers.slack.hooks.slack_webhook import SlackWebhookHook
from slack_sdk.errors import SlackRequestError
from slack_sdk.webhook import WebhookClient, WebhookResponse

from webfunnel.orchestration.hooks.connections import find_connection
from webfunnel.orchestration.notifications.idempotency import UnconfirmedDeliveryError
from webfunnel.problems import Problem, RetryableError

MAX_REPLY_LENGTH = 200
EMPTY_MESSAGE_REPLIES = {"no_text", "invalid_payload", "missing_text_or_fallback_or_attachments"}
URL_HINT = "Put the URL of an active incoming webhook in the connection's Webhook Token (its password)."


class SlackWebhook:
    """The webhook of one connection."""

    def __init__(self, conn_id: str) -> None:
        self._conn_id = conn_id
        if not (find_connection(conn_id, "Slack Incoming Webhook").password or "").strip():
            raise Problem(f"The connection {conn_id} has no webhook.", URL_HINT)
        # By default, the client posts again after a reset connection, which can duplicate the message.
        self._client: WebhookClient = SlackWebhookHook(slack_webhook_conn_id=conn_id, retry_handlers=[]).client

    def post_message(self, payload: Mapping[str, Any]) -> None:
        """Post the message, or raise an error with Slack's reply."""
        if (response := self._post_payload(payload)).status_code != HTTPStatus.OK:
            raise self._translate_reply(response)

    def check_configuration(self) -> tuple[str, bool]:
        """Test the webhook with an empty message, which Slack rejects only after it has validated the URL."""
        response = self._post_payload({"text": ""})
        if response.status_code != HTTPStatus.OK and response.body.strip() not in EMPTY_MESSAGE_REPLIES:
            raise self._translate_reply(response)
        return f"the webhook of the connection {self._conn_id} responds", False

    def _post_payload(self, payload: Mapping[str, Any]) -> WebhookResponse:
        subject = f"The Slack webhook of the connection {self._conn_id}"
        try:
            return self._client.send_dict(dict(payload))
        except URLError as error:  # raised only until the request has been sent
            hint = "Check the connection's URL and proxy, and the worker's network."
            raise RetryableError(f"{subject} cannot be reached: {error.reason}.", hint) from None
        except (SlackRequestError, InvalidURL, ValueError):
            raise Problem(f"{subject} is not a valid URL.", URL_HINT) from None
        except (OSError, HTTPException) as error:
            hint = "If it recurs, raise the connection's timeout."
            raise UnconfirmedDeliveryError(f"{subject} did not reply ({type(error).__name__}).", hint) from None

    def _translate_reply(self, response: WebhookResponse) -> Problem:
        # A proxy's error page may repeat the URL, whose last segment is the token.
        token = self._client.url.rstrip("/").rpartition("/")[2]
        status, reply = response.status_code, " ".join(response.body.replace(token, "***").split())[:MAX_REPLY_LENGTH]
        cause = f"Slack rejected the request of the connection {self._conn_id} ({status} {reply})."
        if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            return RetryableError(cause, "This is a transient error of Slack; no configuration change is needed.")
        return Problem(cause, URL_HINT)
