import json
import re
import signal
import threading
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote

import psutil
import pytest

from sandbox.events import make_events
from sandbox.stack.process import wait_until
from tests.smtp_relay import delay_smtp_reply
from tests.support import Database, generate_events, is_step_call, list_dates

DAG = "web_funnel"
DEFAULT_RUN_TIMEOUT_MINUTES = 26 * 60
SECOND_PROPERTY_ID = 789


def match_step_filter(filter_text):
    return lambda call: is_step_call(call) and filter_text in str(call.reports[0].dimension_filter)


def test_a_scheduled_run_on_an_empty_warehouse_explains_how_to_add_a_step(site):
    assert (site.first_run["run_type"], site.first_run_state) == ("scheduled", "success")
    [mail] = site.first_run_emails
    assert (mail.subject, mail.to) == ("web_funnel succeeded: no steps to load", ["team@example.com"])
    assert ".funnel_steps (name, ga_filter)" in mail.text


def test_it_stores_the_daily_users_of_the_real_shards(site, shared_data):
    expected = json.loads((shared_data / "ga4-export/expected.json").read_text())["daily_users"]
    site.property.set_events(shared_data / "ga4-export/merch-store")
    site.configure(history_start="2020-12-19")
    steps = {name: site.db.add_step(name, f"ga:eventAction=={name}") for name in expected}
    assert site.run_funnel_dag(logical_date=datetime(2021, 1, 10, 6, 30, tzinfo=UTC)) == "success"
    for name, expected_counts in expected.items():
        stored = site.db.read_daily_visitors(steps[name])
        assert sorted(stored) == list_dates(date(2020, 12, 19), date(2021, 1, 9))
        assert {day: stored[date.fromisoformat(day)] for day in expected_counts} == expected_counts


def test_a_run_labels_its_tasks_sends_one_email_and_emits_an_asset_event_only_for_changes(site):
    site.db.add_step("Visited", "")
    bought = site.db.add_step("<b>Bought</b> {{ 1/0 }}")
    assert site.run_funnel_dag() == "success"
    assert site.get_step_states() == {"Visited": "success", "<b>Bought</b> {{ 1/0 }}": "success"}
    assert set(site.db.read_daily_visitors(bought).values()) == {3}
    [mail] = site.inbox.list_messages()
    assert mail.subject == f"web_funnel succeeded: 2 steps loaded through {site.today - timedelta(days=1)}"
    assert "23.1%" in mail.text
    assert "&lt;b&gt;Bought&lt;/b&gt; {{ 1/0 }}" in mail.html
    assert [event["extra"]["rows_changed"] > 80 for event in site.list_asset_events()] == [True]

    before = site.db.read_all_visitor_rows()
    assert site.run_funnel_dag() == "success"
    assert (site.db.read_all_visitor_rows(), site.list_asset_events(), len(site.inbox.list_messages())) == (
        before,
        [],
        2,
    )


def test_the_trigger_form_refetches_its_range_for_the_selected_steps(site):
    selected, other = site.db.add_step("Selected"), site.db.add_step("Other")
    site.run_funnel_dag()
    site.set_events(buyers=4)
    first, last = site.today - timedelta(days=30), site.today - timedelta(days=28)
    assert site.run_funnel_dag({"start_date": str(first), "end_date": str(last), "steps": ["Selected"]}) == "success"
    assert sorted(
        day for day, visitors in site.db.read_daily_visitors(selected).items() if visitors == 4
    ) == list_dates(first, last)
    assert set(site.db.read_daily_visitors(other).values()) == {3}


def test_failed_steps_are_named_in_one_email_while_the_others_load(site):
    good = site.db.add_step("Good")
    site.db.add_step("Typo", "evntName==purchase")
    site.db.add_step("Elsewhere", property_id=999)
    site.db.add_step("Flaky", "eventName==page_view")
    site.ga.inject_failure("truncated_response", when=match_step_filter("page_view"))
    assert site.run_funnel_dag() == "failed"
    assert site.get_step_states() == {"Good": "success", "Typo": "failed", "Elsewhere": "failed", "Flaky": "success"}
    assert {task["rendered_map_index"]: task["try_number"] for task in site.list_task_instances("load_step")} == {
        "Good": 1,
        "Typo": 1,
        "Elsewhere": 1,
        "Flaky": 2,
    }
    assert set(site.db.read_daily_visitors(good).values()) == {3}
    assert len(site.list_asset_events()) == 1
    [mail] = site.inbox.list_messages()
    assert (mail.subject, mail.to) == ("web_funnel failed: Typo, Elsewhere", ["on-call@example.com"])
    for expected_text in (
        "eventName",
        "as a Viewer",
        f"{site.airflow.url}/dags/web_funnel/runs/",
        "tasks/load_step/mapped/1",
    ):
        assert expected_text in mail.text
        assert expected_text in mail.html


def test_a_failed_lookup_is_emailed(site):
    site.db.add_step("Bought")
    assert site.run_funnel_dag({"steps": ["Bough"]}) == "failed"
    [mail] = site.inbox.list_messages()
    assert mail.subject == "web_funnel failed: the lookup of steps"
    assert "Did you mean Bought?" in mail.text


@pytest.mark.slow
def test_a_warehouse_that_is_down_is_emailed_without_its_password(site, warehouse_server):
    warehouse_server.stop()
    try:
        assert site.run_funnel_dag() == "failed"
    finally:
        warehouse_server.start()
    [mail] = site.inbox.list_messages()
    assert "The warehouse cannot be reached" in mail.text
    password = site.warehouse_url.split(":")[2].partition("@")[0]
    assert "The warehouse cannot be reached" in site.read_logs()
    assert password not in mail.text + mail.html + site.read_logs()


def test_a_step_killed_during_its_write_is_emailed_by_name_and_stores_no_rows(site):
    good, killed = site.db.add_step("Good"), site.db.add_step("Killed")
    site.db.execute_sql(f"""
        create function delay_write() returns trigger language plpgsql
        as $$ begin perform pg_sleep(2); return new; end $$;
        create trigger delay_write before insert on load_ledger for each row
        when (new.item = '{killed}') execute function delay_write()
    """)
    site.run_id = site.airflow.trigger_run(DAG)
    for attempt in (1, 2):

        def is_writing(attempt=attempt):
            sleeping_session_count = site.db.execute_sql(
                "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
            )
            tasks = [task for task in site.list_task_instances("load_step") if task["map_index"] == 1]
            return sleeping_session_count != [(0,)] and (tasks[0]["state"], tasks[0]["try_number"]) == (
                "running",
                attempt,
            )

        assert wait_until(is_writing, 60)
        psutil.Process(site.list_task_instances("load_step")[1]["pid"]).send_signal(signal.SIGKILL)
        site.db.execute_sql("select pg_terminate_backend(pid, 5000) from pg_stat_activity where wait_event = 'PgSleep'")
    assert site.airflow.wait_for_run(DAG, site.run_id) == "failed"
    assert site.db.read_daily_visitors(killed) == {} != site.db.read_daily_visitors(good)
    [mail] = site.inbox.list_messages()
    assert mail.subject == "web_funnel failed: Killed"
    assert "it was killed" in mail.text


def test_a_run_that_times_out_is_emailed(site):
    site.db.add_step("Good")
    site.db.add_step("Stuck", "eventName==page_view")
    release = threading.Event()
    site.ga.before_response = lambda call: match_step_filter("page_view")(call) and release.wait(60)
    site.set_run_timeout(0.25)
    try:
        assert site.run_funnel_dag() == "failed"
        assert wait_until(site.inbox.list_messages, 60)
    finally:
        release.set()
        site.set_run_timeout(DEFAULT_RUN_TIMEOUT_MINUTES)
    [mail] = site.inbox.list_messages()
    assert mail.subject == "web_funnel failed: Stuck"
    assert "The run timed out" in mail.text


@pytest.mark.slow
def test_a_run_that_times_out_in_its_email_sends_no_second_one_until_it_is_cleared(site):
    api = site.airflow.api

    def has_callback_finished():
        undelivered = api.get("/variables/webfunnel_web_funnel_unsent")
        return undelivered.is_success and quote(site.run_id) in undelivered.json()["value"]

    with delay_smtp_reply(site.inbox, timeout=300) as relay_connection:
        connection = relay_connection | {"connection_id": "slow", "extra": json.dumps(relay_connection["extra"])}
        api.post("/connections", json=connection).raise_for_status()
        site.configure(connections={"smtp": "slow"})
        site.run_id = site.airflow.trigger_run(DAG)
        assert wait_until(site.inbox.list_messages, 60)
        try:
            site.set_run_timeout(0.01)
            assert wait_until(lambda: has_callback_finished() or site.inbox.list_messages()[1:], 60)
        finally:
            site.configure()
            site.set_run_timeout(DEFAULT_RUN_TIMEOUT_MINUTES)
        assert len(site.inbox.list_messages()) == 1

    api.post(f"/dags/{DAG}/dagRuns/{quote(site.run_id)}/clear", json={"dry_run": False}).raise_for_status()
    assert site.airflow.wait_for_run(DAG, site.run_id) == "success"
    assert len(site.inbox.list_messages()) == 2


def test_a_step_that_must_wait_is_rescheduled(site):
    step = site.db.add_step()
    site.db.execute_sql("insert into ga4_properties (property_id) values (123)")

    def record_expiring_server_errors(call):
        if call.reports and not is_step_call(call):
            site.db.execute_sql(
                "update ga4_properties set server_errors = array_fill(now() - interval '3592 s', '{5}')"
            )

    site.ga.before_response = record_expiring_server_errors
    site.run_id = site.airflow.trigger_run(DAG)
    assert wait_until(
        lambda: [task["state"] for task in site.list_task_instances("load_step")] == ["up_for_reschedule"], 60
    )
    assert site.airflow.wait_for_run(DAG, site.run_id) == "success"
    assert (
        site.list_task_instances("load_step")[0]["try_number"],
        set(site.db.read_daily_visitors(step).values()),
    ) == (1, {3})


@pytest.mark.slow
def test_a_reschedule_after_the_run_timeout_fails_with_the_original_cause(site):
    site.db.add_step()
    site.ga.inject_failure("hourly_quota", times=None, when=is_step_call)
    site.configure(tasks={"run_timeout_minutes": 10})
    assert site.run_funnel_dag() == "failed"
    [mail] = site.inbox.list_messages()
    assert "has used up its hourly GA quota" in mail.text


def test_a_rejected_recipient_fails_the_run_and_the_rows_stay_stored(site):
    step = site.db.add_step()
    site.configure(notify={"to": ["team@example.com", "rejected@example.org"]})
    assert site.run_funnel_dag() == "failed"
    mails = site.inbox.list_messages()
    assert (len(mails), len(site.list_asset_events()), set(site.db.read_daily_visitors(step).values())) == (1, 1, {3})


def test_the_check_runs_as_a_dag(site):
    def run_check_dag():
        return site.airflow.wait_for_run("webfunnel_check", site.airflow.trigger_run("webfunnel_check"))

    site.db.add_step()
    assert run_check_dag() == "success"
    site.db.add_step("Checked typo", "evntName==purchase")
    assert run_check_dag() == "failed"
    assert "FAIL Step Checked typo" in site.read_logs()
    assert site.inbox.list_messages() == []


@pytest.mark.slow
def test_the_verification_runs_as_a_dag(site):
    def run_verify_dag():
        return site.airflow.wait_for_run("webfunnel_verify", site.airflow.trigger_run("webfunnel_verify"))

    site.db.add_step()
    assert (site.run_funnel_dag(), run_verify_dag()) == ("success", "success")
    site.db.execute_sql("update funnel_step_visitors set visitors = 999")
    assert run_verify_dag() == "failed"


@pytest.fixture
def second_pipeline(site):
    """The warehouse schema of the pipeline `shop`, which has its own property and recipients."""
    events = generate_events(site.today - timedelta(days=60), site.today, buyers=7)
    site.ga.add_property(SECOND_PROPERTY_ID, make_events(events))
    settings = site.build_settings(property_id=SECOND_PROPERTY_ID, notify={"to": ["shop@example.com"]})
    for key in ("schema", "reports", "ads"):
        del settings[key]
    settings_file = site.settings_file.with_name("webfunnel.shop.yaml")
    settings_file.write_text(json.dumps(settings))
    database = Database(site.warehouse_url)
    database.schema = "webfunnel_shop"
    database.migrate()
    site.request_reparse()
    yield database
    settings_file.unlink()


def test_a_second_pipeline_has_its_own_dag_property_schema_asset_and_recipients(site, second_pipeline):
    default_step, shop_step = site.db.add_step("Default step"), second_pipeline.add_step("Shop step")
    assert site.run_funnel_dag() == "success"
    default_rows = site.db.read_all_visitor_rows(), site.db.execute_sql("table load_ledger order by date")
    assert set(site.db.read_daily_visitors(default_step).values()) == {3}
    assert second_pipeline.read_daily_visitors(shop_step) == {}
    site.inbox.clear()
    site.ga.calls.clear()

    assert site.run_dag("web_funnel__shop")[1] == "success"
    [run] = site.airflow.list_runs("web_funnel__shop")
    last_date = datetime.fromisoformat(run["logical_date"]).date() - timedelta(days=1)
    expected_dates = list_dates(site.today - timedelta(days=40), last_date)
    assert second_pipeline.read_daily_visitors(shop_step) == dict.fromkeys(expected_dates, 7)
    assert {call.property_id for call in site.ga.calls} == {SECOND_PROPERTY_ID}
    assert (site.db.read_all_visitor_rows(), site.db.execute_sql("table load_ledger order by date")) == default_rows
    [mail] = site.inbox.list_messages()
    assert mail.subject == f"web_funnel__shop succeeded: 1 step loaded through {last_date}"
    assert mail.to == ["shop@example.com"]
    assert "Shop step" in mail.text
    assert "Default step" not in mail.text
    asset_events = site.list_asset_events("source_dag_id=web_funnel__shop")
    assert [event["name"] for event in asset_events] == ["webfunnel.funnel_step_visitors__shop"]


def test_an_invalid_ads_section_fails_only_google_ads_with_one_email_that_names_the_key(site):
    step = site.db.add_step()
    site.configure(ads={"lookback": 60})
    assert site.run_dag("google_ads")[1] == "failed"
    [mail] = site.inbox.list_messages()
    assert (mail.subject.startswith("google_ads failed"), mail.to) == (True, ["on-call@example.com"])
    assert re.search(r"ads\.lookback\b", mail.text)

    site.inbox.clear()
    assert site.run_funnel_dag() == "success"
    assert set(site.db.read_daily_visitors(step).values()) == {3}
    [mail] = site.inbox.list_messages()
    assert (mail.subject.startswith("web_funnel succeeded"), mail.to) == (True, ["team@example.com"])
