"""Slack and Airflow's notifiers, through their real clients, against a loopback server."""

import json
from urllib.request import Request, urlopen

import pytest
from airflow.sdk import BaseNotifier

from sandbox.stack.ports import HOST
from sandbox.stack.webhook import SLACK_PATH, SLACK_TOKEN, FakeWebhookServer
from tests.notify.test_delivery import POLLING, TEAM, finish_run
from tests.notify.test_email import RUN_URL, read_summaries
from webfunnel.loads.results import ErrorDetails
from webfunnel.notify.report import FailedTask, RunReport
from webfunnel.notify.slack import compose_slack_message
from webfunnel.orchestration.hooks.slack import SlackWebhook
from webfunnel.orchestration.notifications.channels import check_channels
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Pipeline, Settings, read_settings_file

PROVIDER_NOTIFIER = "airflow.providers.slack.notifications.slack_webhook.SlackWebhookNotifier"


class PagerNotifier(BaseNotifier):
    template_fields = ("summary",)

    def __init__(self, port: int, summary="{{ webfunnel.subject }}", is_urgent=True, code: str | int = ""):
        super().__init__()
        self.url, self.summary = f"http://{HOST}:{port:d}/pager", summary
        self.options = {"is_urgent": is_urgent, "code": code}

    def notify(self, context):
        payload = {"summary": self.summary, "failed": context["webfunnel"]["failed"], **self.options}
        urlopen(Request(self.url, json.dumps(payload).encode())).close()


@pytest.fixture
def server(variables, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    with FakeWebhookServer() as webhook_server:
        monkeypatch.setenv("AIRFLOW_CONN_SLACK_DATA", webhook_server.slack_connection)
        yield webhook_server


def build_settings(**notify):
    return Settings(property_id=1, notify=notify)


def build_pager(server, when="always", **arguments):
    arguments["port"] = str(server.port)
    return {"class": f"{__name__}.PagerNotifier", "when": when, "arguments": arguments}


def list_subjects(server):
    return [payload.get("text") or payload["summary"] for _, payload in server.messages]


def get_text(payload):
    return "\n".join(block["text"]["text"] for block in payload["blocks"] if "text" in block)


def test_slack_alone_needs_no_smtp_connection_and_posts_once_per_run(server):
    settings = build_settings(slack="slack_data")
    assert [(result.subject, result.status) for result in check_channels(settings)] == [("Slack", "ok")]
    for run_id, cause in [("monday", "No access."), ("monday", "No access."), ("tuesday", None)]:
        finish_run(run_id, cause, settings=settings)
    assert list_subjects(server) == ["dag failed: Bought", "dag succeeded: no steps to load"]
    assert "Failed: Bought\nWhy: No access.\nWhat to do: Fix it." in get_text(server.messages[0][1])


def test_the_message_has_the_funnel_and_names_stay_text(server, funnel):
    funnel.add_step("<!channel> ``` & <http://a|b>", "")
    funnel.add_step("Bought")
    results = list(funnel.run_jobs().values())
    report = RunReport(
        dag_id="web_funnel", run_url=RUN_URL, noun="step", results=results, funnels=read_summaries(funnel)
    )
    SlackWebhook("slack_data").post_message(compose_slack_message(report))
    [(_, payload)] = server.messages
    text = get_text(payload)
    assert "Bought █████ 3 23.1% +0.0%" in " ".join(text.split())
    assert "&lt;!channel&gt;" in text
    assert ("<" in text, text.count("```")) == (False, 2)
    assert f"<{RUN_URL}|The run in Airflow>" in payload["blocks"][-1]["elements"][0]["text"]


@pytest.mark.parametrize("cause_length", [1, 5_000])
def test_a_report_of_any_size_fits_slacks_limits(server, cause_length):
    tasks = [FailedTask("<" * 200, ErrorDetails(cause=f"{n}" + "&" * cause_length, hint=""), "") for n in range(300)]
    report = RunReport(dag_id="dag", run_url=RUN_URL, noun="step", failed_tasks=tasks)
    SlackWebhook("slack_data").post_message(compose_slack_message(report))
    assert "too long for Slack" in get_text(server.messages[0][1])
    assert server.messages[0][1]["blocks"][0]["text"]["text"].endswith("&lt;…")


@pytest.mark.parametrize("fault", [(429, "rate_limited"), (503, "unavailable")])
def test_a_retry_serves_only_the_channel_that_failed(server, inbox, monkeypatch, fault):
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", inbox.airflow_connection)
    settings = build_settings(to=[TEAM], slack="slack_data", notifiers=[build_pager(server)])
    server.faults.append(fault)
    with pytest.raises(RetryableError, match=fault[1]):
        finish_run("monday", settings=settings)
    finish_run("monday", settings=settings)
    finish_run("tuesday", settings=settings)
    assert [path for path, _ in server.messages] == ["/pager", SLACK_PATH, SLACK_PATH, "/pager"]
    assert {*list_subjects(server)} == {"dag succeeded: no steps to load"}
    assert len(inbox.list_messages()) == 2


def test_slack_gets_the_report_although_the_email_fails(server):
    with pytest.raises(RetryableError, match="no connection called smtp_default"):
        finish_run("monday", settings=build_settings(to=[TEAM], slack="slack_data"))
    assert len(server.messages) == 1


def test_the_next_message_lists_those_of_an_outage(server):
    settings = build_settings(slack={"connection": "slack_data", "when": "failure"})
    server.stop()
    with pytest.raises(RetryableError, match="cannot be reached"):
        finish_run("monday", "No access.", settings=settings)
    server.start()
    finish_run("tuesday", settings=settings)
    finish_run("wednesday", settings=settings)
    assert list_subjects(server) == ["dag succeeded: no steps to load; 1 earlier message not sent"]
    assert "No access." in get_text(server.messages[0][1])


@pytest.mark.parametrize("channel", ["slack", "notifiers"])
def test_an_unconfirmed_message_is_not_sent_again(server, channel):
    settings = build_settings(**{channel: "slack_data" if channel == "slack" else [build_pager(server)]})
    server.faults.append(None)
    with pytest.raises(RetryableError, match="RemoteDisconnected"):
        finish_run("monday", settings=settings)
    with pytest.raises(Problem, match="did not confirm"):
        finish_run("monday", settings=settings)
    assert len(server.messages) == 1


def test_each_channel_gets_a_polling_failure_once(server):
    settings = build_settings(slack="slack_data", notifiers=[build_pager(server), build_pager(server)])
    for run_id, cause in enumerate([None, "Half a file.", "Half a file.", None]):
        finish_run(run_id, cause, POLLING, settings)
    assert list_subjects(server) == ["dag failed: Bought"] * 3


def test_a_notifier_gets_typed_arguments_and_the_report_as_text(server):
    pager = build_pager(server, "failure", summary="{{ run_id }}: {{ webfunnel.text }}", is_urgent="false", code="007")
    finish_run("monday", settings=build_settings(notifiers=[pager]))
    finish_run("tuesday", "{{ 7*7 }}", settings=build_settings(notifiers=[pager]))
    [(_, payload)] = server.messages
    assert payload.pop("summary").startswith(
        "tuesday: dag failed: Bought\n\nFAILED: Bought\n  Log: log\nWhy: {{ 7*7 }}"
    )
    assert payload == {"failed": True, "is_urgent": False, "code": "007"}


def test_a_providers_notifier_works(server):
    arguments = {"slack_webhook_conn_id": "slack_data", "text": "{{ webfunnel.subject | e }}", "timeout": "5"}
    finish_run("monday", settings=build_settings(notifiers=[{"class": PROVIDER_NOTIFIER, "arguments": arguments}]))
    assert list_subjects(server) == ["dag succeeded: no steps to load"]


@pytest.mark.parametrize(
    ("notify", "expected_message"),
    [
        ({"slack": "other"}, "no connection called other"),
        ({"slack": "revoked"}, "403 invalid_token"),
        ({"slack": "empty"}, "has no webhook"),
        ({"notifiers": ["absent.Notifier"]}, "cannot be imported: ModuleNotFoundError"),
        ({"notifiers": ["pathlib.Path"]}, "not a subclass of BaseNotifier"),
        ({"notifiers": [PROVIDER_NOTIFIER]}, "cannot be constructed: TypeError"),
    ],
)
def test_the_check_and_the_run_name_a_wrong_channel(server, monkeypatch, notify, expected_message):
    monkeypatch.setenv("AIRFLOW_CONN_REVOKED", server.slack_connection.replace("B01", "B02"))
    monkeypatch.setenv("AIRFLOW_CONN_EMPTY", '{"conn_type": "slackwebhook"}')
    [result] = check_channels(build_settings(**notify))
    assert (result.status, expected_message in str(result)) == ("FAIL", True)
    with pytest.raises(Problem, match=expected_message):
        finish_run("monday", settings=build_settings(**notify))
    assert server.messages == []


def test_no_error_quotes_the_webhooks_url(server, tmp_path):
    server.faults.append((404, f"Cannot POST {SLACK_PATH}"))
    [result] = check_channels(build_settings(slack="slack_data"))
    assert "404 Cannot POST /services/T01/B01/***" in str(result)

    path = tmp_path / "webfunnel.yaml"
    path.write_text(f"property_id: 1\nnotify: {{to: {TEAM}, slack: 'http://{HOST}{SLACK_PATH}'}}")
    settings_file = read_settings_file(Pipeline(path))
    [error] = settings_file.errors["notify"]
    assert ("is not a connection id" in error.cause, SLACK_TOKEN in str(error)) == (True, False)
    assert settings_file.partial_settings.notify.to == (TEAM,)
