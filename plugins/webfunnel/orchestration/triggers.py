"""The trigger that starts `ga4_export` when Pub/Sub reports a new export table. It runs in Airflow's triggerer."""

import asyncio
import os
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from webfunnel.export.audit_log import parse_created_table
from webfunnel.orchestration.hooks.connections import AirflowConnections

SCOPE = "https://www.googleapis.com/auth/pubsub"
PULL_TIMEOUT_SECONDS = 20
RETRY_DELAY_SECONDS = 60


class ExportTableCreatedTrigger(BaseEventTrigger):
    """Unlike the provider's trigger, it ignores malformed messages and the tables of other datasets."""

    def __init__(self, subscription: str, dataset: str, conn_id: str) -> None:
        super().__init__()
        self.subscription, self.dataset, self.conn_id = subscription, dataset, conn_id

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"subscription": self.subscription, "dataset": self.dataset, "conn_id": self.conn_id}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while True:
            try:
                async for table_names in self._watch_subscription():
                    yield TriggerEvent({"tables": table_names})
            except Exception as error:
                self.log.warning("%s cannot be read, so only the schedule starts runs: %s", self.subscription, error)
                await asyncio.sleep(RETRY_DELAY_SECONDS)

    async def _watch_subscription(self) -> AsyncIterator[list[str]]:
        with await asyncio.to_thread(self._create_subscriber) as subscriber:
            while True:
                if table_names := await asyncio.to_thread(self._pull_table_names, subscriber):
                    yield table_names
                await asyncio.sleep(1)

    def _create_subscriber(self) -> Any:
        from google.cloud.pubsub_v1 import SubscriberClient

        if os.environ.get("PUBSUB_EMULATOR_HOST"):
            return SubscriberClient()
        return SubscriberClient(credentials=AirflowConnections().get_google_credentials(self.conn_id, [SCOPE]))

    def _pull_table_names(self, subscriber: Any) -> list[str]:
        """Acknowledge the messages at once: if one is lost, the next scheduled run finds its table."""
        from google.api_core.exceptions import DeadlineExceeded

        try:
            response = subscriber.pull(subscription=self.subscription, max_messages=1000, timeout=PULL_TIMEOUT_SECONDS)
        except DeadlineExceeded:
            return []
        if messages := response.received_messages:
            subscriber.acknowledge(subscription=self.subscription, ack_ids=[message.ack_id for message in messages])
        table_names = (parse_created_table(message.message.data, self.dataset) for message in messages)
        return sorted({str(name) for name in table_names if name})
