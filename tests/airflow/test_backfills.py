"""Backfills of `web_funnel` on a real scheduler, through the form's REST call and the CLI."""

import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest

from tests.support import get_midnight, list_dates

DAG = "web_funnel"


def run_backfill(site, from_time, to_time, conf=None):
    site.run_id = site.airflow.start_backfill(DAG, from_time, to_time, conf)
    return site.airflow.wait_for_run(DAG, site.run_id)


def find_dates_with_count(site, step, visitor_count):
    return sorted(day for day, count in site.db.read_daily_visitors(step).items() if count == visitor_count)


def test_90_days_of_10_steps_are_one_run_beside_a_daily_run_and_a_repeat_fetches_again(site):
    steps = [site.db.add_step(f"Step {number}") for number in range(10)]
    first, last = site.today - timedelta(days=110), site.today - timedelta(days=21)
    assert site.run_funnel_dag({"start_date": str(first)}) == "success"
    next_scheduled_time = site.airflow.get_dag(DAG)["next_dagrun_run_after"]

    site.set_events(buyers=4)
    site.inbox.clear()
    ignored_conf = {"start_date": str(last), "end_date": str(last)}
    run_id = site.airflow.start_backfill(DAG, get_midnight(first), get_midnight(last), ignored_conf)
    assert site.run_funnel_dag() == "success"
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    for step in steps:
        assert set(find_dates_with_count(site, step, 4)) >= set(list_dates(first, last))
    assert len(site.inbox.list_messages()) == 2
    assert site.property.peak_concurrency <= 5

    site.set_events(buyers=5)
    site.inbox.clear()
    assert run_backfill(site, get_midnight(first), get_midnight(last)) == "success"
    for step in steps:
        assert find_dates_with_count(site, step, 5) == list(list_dates(first, last))
    assert [task["state"] for task in site.list_task_instances("load_step")] == ["success"] * 10
    [mail] = site.inbox.list_messages()
    assert f"Backfill of {first} to {last}." in mail.text
    assert site.airflow.get_dag(DAG)["next_dagrun_run_after"] == next_scheduled_time


@pytest.mark.slow
def test_a_range_from_another_time_zone_that_ends_today_loads_through_yesterday(site):
    step = site.db.add_step()
    first = site.today - timedelta(days=5)
    assert run_backfill(site, get_midnight(first, ZoneInfo("Asia/Tokyo")), datetime.now(UTC)) == "success"
    assert find_dates_with_count(site, step, 3) == list(
        list_dates(first - timedelta(days=1), site.today - timedelta(days=1))
    )


@pytest.mark.slow
def test_a_failed_backfill_of_one_day_sends_one_email_and_can_be_cleared(site):
    step = site.db.add_step()
    day = site.today - timedelta(days=150)
    site.configure(connections={"warehouse": "mistyped"})
    assert run_backfill(site, get_midnight(day), get_midnight(day) + timedelta(hours=1)) == "failed"
    [mail] = site.inbox.list_messages()
    assert "no connection called mistyped" in mail.text
    assert f"Backfill of {day}." in mail.text

    site.configure()
    clear_path = f"/dags/{DAG}/dagRuns/{quote(site.run_id, safe='')}/clear"
    site.airflow.api.post(clear_path, json={"dry_run": False}).raise_for_status()
    assert site.airflow.wait_for_run(DAG, site.run_id) == "success"
    assert site.db.read_daily_visitors(step) == {day: 3}
    assert len(site.inbox.list_messages()) == 2


def test_the_cli_creates_one_run_with_both_dates_included(site):
    step = site.db.add_step()
    first, last = site.today - timedelta(days=9), site.today - timedelta(days=7)
    site.airflow.wait_for_backfills(DAG)
    earlier_run_count = len(site.airflow.list_runs(DAG))
    options = ["--dag-id", DAG, "--from-date", str(first), "--to-date", str(last)]
    command = [site.python, "-m", "airflow", "backfill", "create", *options]
    subprocess.run(command, env=site.airflow.environment, check=True)
    [run] = site.airflow.list_runs(DAG)[earlier_run_count:]
    assert site.airflow.wait_for_run(DAG, run["dag_run_id"]) == "success"
    assert site.db.read_daily_visitors(step) == dict.fromkeys(list_dates(first, last), 3)


def test_a_dry_run_lists_one_run(site):
    from_time, to_time = (get_midnight(site.today + timedelta(days=offset)).isoformat() for offset in (-90, 1))
    form = {"dag_id": DAG, "from_date": from_time, "to_date": to_time}
    assert site.airflow.api.post("/backfills/dry_run", json=form).raise_for_status().json()["total_entries"] == 1


def test_the_calendar_plans_one_run_a_day(site):
    params = {"granularity": "hourly", "logical_date_gte": get_midnight(site.today - timedelta(days=365)).isoformat()}
    response = site.airflow.api.get(f"{site.airflow.url}/ui/calendar/{DAG}", params=params)
    planned = [run for run in response.raise_for_status().json()["dag_runs"] if run["state"] == "planned"]
    times = [datetime.fromisoformat(run["date"]) for run in planned]
    assert {time.hour for time in times} <= {site.hour}
    # Airflow plans to the end of the year of the latest run.
    assert len(times) >= (site.today.replace(month=12, day=31) - site.today).days % 364


def test_marking_future_tasks_reaches_the_scheduled_run(site):
    scheduled_time = datetime.fromisoformat(site.first_run["logical_date"])
    assert site.run_funnel_dag(logical_date=scheduled_time - timedelta(days=3, minutes=1)) == "success"
    path = f"/dags/{DAG}/dagRuns/{quote(site.run_id, safe='')}/taskInstances/look_up_steps/dry_run"
    response = site.airflow.api.patch(path, json={"new_state": "failed", "include_future": True})
    run_ids = {task["dag_run_id"] for task in response.raise_for_status().json()["task_instances"]}
    assert run_ids == {site.run_id, site.first_run["dag_run_id"]}
