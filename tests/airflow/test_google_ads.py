from datetime import timedelta

from sandbox.ads import Account
from tests.ads.support import CUSTOMER_ID, generate_spend
from tests.support import get_midnight

DAG = "google_ads"


def test_the_scheduler_maps_one_task_per_account_and_query_and_sends_one_email(site):
    facts = generate_spend(site.today - timedelta(days=60), site.today)
    clients = [Account(CUSTOMER_ID, facts), Account("1110000000", facts, currency="EUR")]
    site.ads.add_account(Account("9000000000", clients=clients))
    grouped = {"name": "grouped", "query": "SELECT Device, SUM(Clicks) FROM CampaignPerformance GROUP BY Device"}
    site.configure(ads={"customer_ids": ["900-000-0000"], "queries": [grouped]})
    # The third quota error exceeds the retries within a task, so Airflow reschedules the task.
    site.ads.inject_failure("quota", 3, when=lambda call: call.customer_id == CUSTOMER_ID, retry_seconds=1)
    run_id, state = site.run_dag(DAG)
    assert state == "failed"
    tasks = [task for task in site.airflow.list_task_instances(DAG, run_id) if task["task_id"] == "load_query"]
    assert {task["rendered_map_index"]: (task["state"], task["try_number"]) for task in tasks} == {
        "campaign_daily (123-456-7890)": ("success", 1),
        "campaign_daily (111-000-0000)": ("success", 1),
        "grouped": ("failed", 1),
    }
    assert "The Google Ads quota is used up" in site.read_logs()
    clicks = "select currency, sum(clicks) from ads_campaign_daily where date < %s group by 1 order by 1"
    assert site.db.execute_sql(clicks, site.today - timedelta(days=1)) == [("EUR", 390), ("USD", 390)]
    [mail] = site.inbox.list_messages()
    assert mail.subject == "google_ads failed: grouped"
    assert "Google Ads has no grouping" in mail.text

    day = site.today - timedelta(days=50)
    run_id = site.airflow.trigger_run(
        DAG, {"reports": ["campaign_daily"], "start_date": str(day), "end_date": str(day)}
    )
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    assert site.db.execute_sql("select min(date) from ads_campaign_daily") == [(day,)]
    assert "ads_campaign_daily: 2 rows fetched, 2 changed" in site.inbox.list_messages()[-1].html

    site.inbox.clear()
    first, last = day - timedelta(days=5), day - timedelta(days=3)
    run_id = site.airflow.start_backfill(DAG, get_midnight(first), get_midnight(last), {"reports": ["campaign_daily"]})
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    assert site.db.execute_sql("select min(date), max(date) from ads_campaign_daily where date < %s", day) == [
        (first, last)
    ]
    [mail] = site.inbox.list_messages()
    assert f"Backfill of {first} to {last}." in mail.text
