"""Slack and a notifier, from a real task and from the DAG's failure callback, without email."""

import pytest

from sandbox.stack.process import wait_until
from sandbox.stack.webhook import SLACK_PATH, SLACK_TOKEN, FakeWebhookServer
from tests.airflow.test_web_funnel import DEFAULT_RUN_TIMEOUT_MINUTES
from tests.notify.test_channels import PROVIDER_NOTIFIER, get_text

pytestmark = pytest.mark.slow


@pytest.fixture
def server(site):
    with FakeWebhookServer() as webhook_server:
        url = f"http://127.0.0.1:{webhook_server.port}{SLACK_PATH}"
        connection = {"connection_id": "slack_data", "conn_type": "slackwebhook", "password": url}
        site.airflow.api.post("/connections", json=connection).raise_for_status()
        arguments = {"slack_webhook_conn_id": "slack_data", "text": "{{ dag.dag_id }} / {{ webfunnel.subject }}"}
        site.configure(
            notify={"slack": "slack_data", "notifiers": [{"class": PROVIDER_NOTIFIER, "arguments": arguments}]}
        )
        site.db.add_step("Bought {{ 1/0 }}")
        yield webhook_server
        site.airflow.api.delete("/connections/slack_data")


def test_each_channel_gets_one_report_although_the_task_is_retried(site, server):
    server.faults.append((503, "unavailable"))
    assert site.run_funnel_dag() == "success"
    [(_, notification), (_, message)] = server.messages
    assert notification["text"] == f"web_funnel / {message['text']}"
    assert "Bought {{ 1/0 }}" in get_text(message)
    assert [task["try_number"] for task in site.list_task_instances("send_email")] == [2]
    assert site.inbox.list_messages() == []
    assert SLACK_TOKEN not in site.read_logs()


def test_the_callback_serves_each_channel_after_a_timeout(site, server):
    site.set_run_timeout(0.01)
    try:
        assert site.run_funnel_dag() == "failed"
        assert wait_until(lambda: len(server.messages) == 2, 120)
    finally:
        site.set_run_timeout(DEFAULT_RUN_TIMEOUT_MINUTES)
    assert "The run timed out" in get_text(server.messages[0][1])
    assert server.messages[1][1]["text"].startswith("web_funnel / web_funnel failed")
