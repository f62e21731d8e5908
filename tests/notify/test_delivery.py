"""What reaches the inbox when the mail server, or one of a run's last tasks, fails."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sandbox.stack import Mailpit
from tests.smtp_relay import delay_smtp_reply
from webfunnel.loads.results import ErrorDetails, LoadResult
from webfunnel.notify.report import FailedTask, RunReport
from webfunnel.orchestration.notifications import delivery, undelivered
from webfunnel.orchestration.notifications.collection import collect_run_report
from webfunnel.orchestration.registry import FUNNEL
from webfunnel.orchestration.tasks import send_email_after_timeout
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Pipeline, Settings

TEAM, ON_CALL = "team@example.com", "on-call@example.com"
SETTINGS = Settings(property_id=1, notify={"on_success": [TEAM], "on_failure": [ON_CALL]})
DAILY = replace(FUNNEL, plan_task_id="look_up", load_task_id="load", empty_message="Nothing to do.")
POLLING = replace(DAILY, is_polling=True)


@pytest.fixture
def smtp(inbox, variables, scratch_directory, monkeypatch):
    """Return a function that switches between the mail server and one that was never started."""
    stopped_server = Mailpit(scratch_directory / "stopped_mail")

    def switch_server(*, up):
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", (inbox if up else stopped_server).airflow_connection)

    switch_server(up=True)
    return switch_server


def build_dag_run(run_id, clear_count=0):
    return SimpleNamespace(dag_id="dag", run_id=run_id, run_type="scheduled", start_date=None, clear_number=clear_count)


def finish_run(run_id, cause=None, registration=DAILY, settings=SETTINGS, clear_count=0):
    failed = [FailedTask("Bought", ErrorDetails(cause=cause, hint="Fix it."), "log")] if cause else []
    report = RunReport(dag_id="dag", run_url=f"http://airflow/dags/dag/runs/{run_id}", noun="step", failed_tasks=failed)
    context = {"dag_run": build_dag_run(run_id, clear_count), "run_id": run_id}
    delivery.send_run_notifications(context, settings, registration, report)


def finish_runs_during_outage(smtp, *runs, registration=DAILY):
    smtp(up=False)
    for run, cause in runs:
        with pytest.raises(RetryableError, match="mail server"):
            finish_run(run, cause, registration)
    smtp(up=True)


def test_the_next_email_reports_undelivered_failures_to_the_failure_recipients(smtp, inbox):
    finish_runs_during_outage(smtp, ("monday", "<No access>."), ("monday", "<No access>."), ("tuesday", "No quota."))
    finish_run("wednesday")
    finish_run("thursday")
    late, normal = inbox.list_messages()
    assert late.subject == "dag succeeded: no steps to load; 2 earlier emails not sent"
    assert (late.to, normal.to) == ([TEAM, ON_CALL], [TEAM])
    assert "Bought: <No access>. Fix it.\r\n  That run: http://airflow/dags/dag/runs/monday" in late.text
    for fragment in ("&lt;No access&gt;", "No quota.", "runs/tuesday"):
        assert fragment in late.html
    assert "NOT SENT" not in normal.text


def test_a_successful_retry_leaves_no_undelivered_email(smtp, inbox):
    finish_runs_during_outage(smtp, ("monday", "No access."))
    finish_run("monday", "No access.")
    finish_run("tuesday")
    assert [mail.subject for mail in inbox.list_messages()] == ["dag failed: Bought", "dag succeeded: no steps to load"]


def test_a_polling_failure_that_passed_during_the_outage_is_mailed_once(smtp, inbox):
    finish_runs_during_outage(smtp, (1, "Half a file."), (2, "Half a file."), (3, None), registration=POLLING)
    finish_run(4, registration=POLLING)
    finish_run(5, registration=POLLING)
    [mail] = inbox.list_messages()
    assert (mail.to, mail.text.count("Half a file.")) == ([ON_CALL], 1)


def test_a_long_outage_keeps_failures_before_successes(smtp, inbox, monkeypatch):
    monkeypatch.setattr(undelivered, "MAX_UNDELIVERED_EMAILS", 2)
    finish_runs_during_outage(smtp, (1, "No access."), (2, None), (3, None))
    finish_run(4)
    [mail] = inbox.list_messages()
    assert [f"runs/{run}" in mail.text for run in (1, 2, 3)] == [True, False, True]


def test_one_rejected_address_does_not_make_every_poll_mail_the_others(smtp, inbox):
    settings = Settings(property_id=1, notify={"to": [TEAM, "gone@example.org"]})
    with pytest.raises(Problem, match="rejected gone"):
        finish_run(1, "Half a file.", POLLING, settings)
    finish_run(2, "Half a file.", POLLING, settings)
    assert len(inbox.list_messages()) == 1


def test_a_retry_after_the_email_went_out_sends_nothing_but_a_cleared_run_does(smtp, inbox):
    for run in ("monday", "tuesday", "monday"):
        finish_run(run)
    assert len(inbox.list_messages()) == 2
    finish_run("monday", clear_count=1)
    assert len(inbox.list_messages()) == 3


def test_an_email_that_the_server_never_confirmed_is_not_sent_again_and_the_next_has_its_summary(
    smtp, inbox, monkeypatch
):
    with delay_smtp_reply(inbox, timeout=2) as slow:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(slow))
        with pytest.raises(RetryableError, match="timed out"):
            finish_run("monday", "No access.")
    smtp(up=True)
    with pytest.raises(Problem, match="did not confirm"):
        finish_run("monday", "No access.")
    finish_run("tuesday")
    monday, tuesday = inbox.list_messages()
    assert (monday.subject, tuesday.text.count("No access.")) == ("dag failed: Bought", 1)


def test_an_email_that_the_server_rejected_outright_can_be_tried_again(smtp, inbox):
    with pytest.raises(Problem, match="rejected gone"):
        finish_run("monday", settings=Settings(property_id=1, notify={"to": ["gone@example.org"]}))
    finish_run("monday")
    assert len(inbox.list_messages()) == 1


def build_context(states, failures=()):
    def xcom_pull(task_ids, key=None, **_):
        has_error = key == "failure" and task_ids in failures
        return {"map_index": -1, "value": {"cause": "It broke.", "remedy": "Fix it."}} if has_error else None

    return {
        "ti": SimpleNamespace(get_task_states=lambda **_: {"r": {"look_up": "success"} | states}, xcom_pull=xcom_pull),
        "dag": SimpleNamespace(dag_id="dag"),
        "dag_run": build_dag_run("r"),
        "run_id": "r",
        "params": {},
        "reason": "task_failure",
    }


@pytest.mark.parametrize("task_id", ["announce_changes", "note_announcement"])
def test_a_failed_asset_task_is_a_failure_of_the_run(task_id):
    [failed] = collect_run_report(build_context({task_id: "failed"}, [task_id]), POLLING).failed_tasks
    assert (failed.error.cause, failed.log_url.rpartition("/")[2]) == ("It broke.", task_id)


@pytest.fixture
def callback(tmp_path):
    path = tmp_path / "webfunnel.yaml"
    path.write_text(json.dumps({"property_id": 1, "notify": {"on_success": [TEAM], "on_failure": [ON_CALL]}}))
    return lambda context: send_email_after_timeout(DAILY, Pipeline(path), context)


def test_the_callback_reports_only_an_email_task_that_was_killed(smtp, inbox, callback):
    callback(build_context({"send_email": "failed"}, ["send_email"]))
    assert inbox.list_messages() == []
    callback(build_context({"send_email": "failed"}))
    assert [(mail.subject, mail.to) for mail in inbox.list_messages()] == [("dag failed: sending the email", [ON_CALL])]


@pytest.mark.parametrize(("state", "reason"), [("failed", "task_failure"), ("skipped", "timed_out")])
def test_the_callback_sends_nothing_for_an_email_task_that_was_stopped_after_sending(
    smtp, inbox, callback, state, reason
):
    finish_run("r")
    callback(build_context({"send_email": state}) | {"reason": reason})
    assert len(inbox.list_messages()) == 1


def test_an_error_while_reading_the_values_does_not_prevent_the_email(smtp, inbox):
    registration = replace(DAILY, extend_report=lambda report, settings: 1 / 0)
    report = RunReport(dag_id="dag", noun="step", results=[LoadResult(name="Bought")])
    delivery.send_run_notifications({"dag_run": build_dag_run("monday")}, SETTINGS, registration, report)
    [mail] = inbox.list_messages()
    assert "could not be read for this report. Unexpected ZeroDivisionError" in mail.text
