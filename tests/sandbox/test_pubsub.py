import asyncio
import json

import pytest
from google.api_core.exceptions import NotFound
from google.auth.credentials import AnonymousCredentials
from google.pubsub_v1 import SubscriberAsyncClient, SubscriberClient

from sandbox import audit_log
from sandbox.pubsub import FakePubSubServer

SUBSCRIPTION = "projects/p/subscriptions/export-loads"
TABLE = "p.analytics_1.events_20250301"
TABLE_PATH = "projects/p/datasets/analytics_1/tables/events_20250301"


@pytest.fixture
def pubsub(monkeypatch):
    with FakePubSubServer(SUBSCRIPTION, ack_deadline_seconds=0.9) as server:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", server.host)
        yield server


def test_only_unacknowledged_messages_are_redelivered(pubsub):
    for data in (b"one", b"two", b"three"):
        pubsub.publish(SUBSCRIPTION, data)
    with SubscriberClient(credentials=AnonymousCredentials()) as client:
        first, second = client.pull(subscription=SUBSCRIPTION, max_messages=2).received_messages
        client.acknowledge(subscription=SUBSCRIPTION, ack_ids=[first.ack_id])
        assert pubsub.list_unacknowledged(SUBSCRIPTION) == [b"two", b"three"]
        received_data = []
        while second.message.data not in received_data:
            received_data += [
                received.message.data
                for received in client.pull(subscription=SUBSCRIPTION, max_messages=9).received_messages
            ]
        assert set(received_data) == {b"two", b"three"}
        with pytest.raises(NotFound, match="resource=other"):
            client.pull(subscription="projects/p/subscriptions/other", max_messages=1)


def test_the_async_client_waits_for_a_message(pubsub):
    async def receive_message():
        async with SubscriberAsyncClient(credentials=AnonymousCredentials()) as client:
            asyncio.get_running_loop().call_later(0.1, pubsub.publish, SUBSCRIPTION, b"late")
            [received] = (await client.pull(subscription=SUBSCRIPTION, max_messages=5)).received_messages
            await client.acknowledge(subscription=SUBSCRIPTION, ack_ids=[received.ack_id])
            return received.message.data

    assert asyncio.run(receive_message()) == b"late"
    assert pubsub.list_unacknowledged(SUBSCRIPTION) == []


def parse_payload(entry):
    return json.loads(entry)["protoPayload"]


def test_old_format_entry_has_the_keys_of_a_recorded_entry(shared_data):
    recorded = json.loads((shared_data / "ga4-export" / "audit-log-v1-jobcompleted.json").read_text())
    entry = json.loads(audit_log.build_read_entry(TABLE, "old"))
    job, recorded_job = (
        log_entry["protoPayload"]["serviceData"]["jobCompletedEvent"]["job"] for log_entry in (entry, recorded)
    )
    assert (entry.keys(), job.keys()) == (recorded.keys(), recorded_job.keys())
    assert job["jobStatus"] == recorded_job["jobStatus"]


def test_failed_load_has_the_same_destination_as_a_successful_load():
    successful_job, failed_job = (
        parse_payload(build_entry(TABLE, "old"))["serviceData"]["jobCompletedEvent"]["job"]
        for build_entry in (audit_log.build_load_entry, audit_log.build_failed_load_entry)
    )
    assert successful_job["jobConfiguration"] == failed_job["jobConfiguration"]
    assert (bool(successful_job["jobStatus"]["error"]), bool(failed_job["jobStatus"]["error"])) == (False, True)
    job = parse_payload(audit_log.build_failed_load_entry(TABLE))["metadata"]["jobChange"]["job"]
    assert (job["jobConfig"]["loadConfig"]["destinationTable"], "errorResult" in job["jobStatus"]) == (TABLE_PATH, True)


def test_new_format_entries_differ_by_event_type():
    entries = {
        "tableCreation": audit_log.build_load_entry(TABLE),
        "tableDataChange": audit_log.build_load_entry(TABLE, rewritten=True),
        "tableDeletion": audit_log.build_deletion_entry(TABLE),
        "tableDataRead": audit_log.build_read_entry(TABLE),
    }
    for event, entry in entries.items():
        assert (parse_payload(entry)["resourceName"], set(parse_payload(entry)["metadata"])) == (
            TABLE_PATH,
            {"@type", event},
        )
