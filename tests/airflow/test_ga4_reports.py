from datetime import timedelta

from sandbox.events import make_events
from tests.support import PROPERTY_ID, generate_events, get_midnight

DAG = "ga4_reports"


def test_the_scheduler_maps_one_task_per_report_and_property_and_sends_one_email(site):
    site.ga.add_property(456, make_events(generate_events(site.today - timedelta(days=60), site.today, buyers=7)))
    events = {"name": "events", "dimensions": ["date", "eventName"], "metrics": ["totalUsers"]}
    reports = [events | {"property_id": [PROPERTY_ID, 456]}, {"name": "typo", "metrics": ["sesions"]}, {"name": "a b"}]
    top_events = {"name": "top", "metrics": ["half=totalUsers/2"], "pivots": ["eventName:1"], "totals": True}
    site.configure(reports=[*reports, top_events, {"name": "retention_weekly", "cohort": {"periods": 2}}])
    run_id, state = site.run_dag(DAG)
    assert state == "failed"
    tasks = site.airflow.list_task_instances(DAG, run_id)
    assert {task["rendered_map_index"]: task["state"] for task in tasks if task["task_id"] == "load_report"} == {
        "events (123)": "success",
        "events (456)": "success",
        "top": "success",
        "top__totals": "success",
        "retention_weekly": "success",
        "typo": "failed",
        "a b": "failed",
    }
    buyers = "select distinct property_id, total_users from report_events where event_name = 'purchase' order by 1"
    assert site.db.execute_sql(buyers) == [(PROPERTY_ID, 3), (456, 7)]
    assert site.db.execute_sql("select count(*) from report_top, report_top__totals") == [(1,)]
    [mail] = site.inbox.list_messages()
    assert mail.subject == "ga4_reports failed: typo, a b"
    assert "Did you mean sessions?" in mail.text

    site.set_events(buyers=4)
    day = site.today - timedelta(days=30)
    run_id = site.airflow.trigger_run(DAG, {"reports": ["events"], "start_date": str(day), "end_date": str(day)})
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    assert site.db.execute_sql("select date from report_events where total_users = 4") == [(day,)]
    assert "report_events: 2 rows fetched, 1 changed" in site.inbox.list_messages()[-1].html

    site.set_events(buyers=5)
    site.inbox.clear()
    last = day + timedelta(days=2)
    run_id = site.airflow.start_backfill(DAG, get_midnight(day), get_midnight(last), {"reports": ["events"]})
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    reloaded = "select min(date), max(date), count(*) from report_events where total_users = 5"
    assert site.db.execute_sql(reloaded) == [(day, last, 3)]
    [mail] = site.inbox.list_messages()
    assert f"Backfill of {day} to {last}." in mail.text
