"""The export and its analyses under a real scheduler and triggerer, triggered by Pub/Sub."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from sandbox import audit_log
from sandbox.events import Event, make_events
from sandbox.export import write_shard
from sandbox.pubsub import FakePubSubServer
from sandbox.stack import Airflow
from sandbox.stack.process import wait_until
from tests.support import PROPERTY_ID, Database, get_midnight

SUBSCRIPTION = "projects/my-project/subscriptions/ga4-export"
EXPORT, ANALYSES, ERASE = "ga4_export", "funnel_analyses", "webfunnel_erase"


class Site:
    def __init__(self, directory, airflow, pubsub, db):
        self.directory, self.airflow, self.pubsub, self.db = directory, airflow, pubsub, db
        self.day = datetime.now(UTC).date() - timedelta(days=2)

    def write_export_shard(self, kind, buyers):
        events = [
            Event(self.day, f"user{index}", name) for index in range(buyers) for name in ("page_view", "purchase")
        ]
        write_shard(self.directory / "source", f"{kind}_{self.day:%Y%m%d}", make_events(events))

    def publish_load_message(self, log_format="new"):
        """Publish a Pub/Sub message, and return the final state of the run that it triggers."""
        earlier_run_count, sent_at = len(self.airflow.list_runs(EXPORT)), time.monotonic()
        self.pubsub.publish(
            SUBSCRIPTION, audit_log.build_load_entry(f"1.analytics_{PROPERTY_ID}.events_{self.day:%Y%m%d}", log_format)
        )
        assert wait_until(lambda: len(self.airflow.list_runs(EXPORT)) > earlier_run_count, 30)
        print(f"A run was created {time.monotonic() - sent_at:.1f} s after its message.")
        run = max(self.airflow.list_runs(EXPORT), key=lambda run: run["queued_at"])
        assert run["run_type"] == "asset_triggered"
        return self.airflow.wait_for_run(EXPORT, run["dag_run_id"])

    def read_export_state(self):
        return self.db.execute_sql("select source_table, provisional, events from export_days")

    def wait_for_buyers(self, count):
        query = "select users from analysis_funnels where step = 2 and entry_date is null"
        return wait_until(lambda: self.db.execute_sql(query) == [(count,)], 60)

    def list_asset_event_dates(self):
        events = self.airflow.api.get(f"/assets/events?source_dag_id={EXPORT}").json()["asset_events"]
        return [event["extra"]["dates"] for event in events]


@pytest.fixture
def site(scratch_directory, metadata_server, warehouse_url, inbox, tmp_path):
    db = Database(warehouse_url)
    settings = {
        "property_id": PROPERTY_ID,
        "schema": db.schema,
        "schedule": {"hour": (datetime.now(UTC).hour + 12) % 24},
        "notify": {"on_success": ["team@example.com"], "on_failure": ["on-call@example.com"]},
        "tasks": {"retries": 0},
        "export": {"source": "./source", "store": "./store", "subscription": SUBSCRIPTION, "every_minutes": 1440},
        "analyses": [{"name": "Buying", "kind": "funnel", "steps": ["page_view", "purchase"]}],
    }
    (tmp_path / "webfunnel.yaml").write_text(json.dumps(settings))
    with FakePubSubServer(SUBSCRIPTION) as pubsub:
        environment = {
            "AIRFLOW_CONN_SMTP_DEFAULT": inbox.airflow_connection,
            "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.2",
            "PUBSUB_EMULATOR_HOST": pubsub.host,
            "WEBFUNNEL_CONFIG": str(tmp_path / "webfunnel.yaml"),
        }
        database = metadata_server.create_database("airflow_export")
        with Airflow(scratch_directory / "airflow_export", database, environment, triggerer=True) as airflow:
            yield Site(tmp_path, airflow, pubsub, db)


@pytest.mark.slow
def test_from_a_late_intraday_table_to_a_rewritten_daily_one(site, inbox):
    airflow, daily_table = site.airflow, f"events_{site.day:%Y%m%d}"
    site.write_export_shard("events_intraday", buyers=1)
    for dag in (ANALYSES, EXPORT):
        airflow.wait_for_dag(dag)
        airflow.unpause_dag(dag)
    assert wait_until(lambda: airflow.list_runs(EXPORT), 60)
    [first_run] = airflow.list_runs(EXPORT)
    assert (first_run["run_type"], airflow.wait_for_run(EXPORT, first_run["dag_run_id"])) == ("scheduled", "success")
    assert site.read_export_state() == [(f"events_intraday_{site.day:%Y%m%d}", True, 2)]
    assert site.wait_for_buyers(1)

    for unrelated_message in (b"junk", audit_log.build_load_entry("1.another.events_20260101")):
        site.pubsub.publish(SUBSCRIPTION, unrelated_message)
    assert wait_until(lambda: not site.pubsub.list_unacknowledged(SUBSCRIPTION), 60)
    assert site.publish_load_message() == "success"  # nothing has changed, and the date is still late
    assert len(airflow.list_runs(EXPORT)) == 2
    assert [(mail.subject, mail.to) for mail in inbox.list_messages()] == [
        (f"ga4_export: {site.day} is late", ["on-call@example.com"])
    ]

    site.write_export_shard("events", buyers=3)
    assert site.publish_load_message("old") == "success"
    assert site.read_export_state() == [(daily_table, False, 6)]
    assert site.wait_for_buyers(3)

    inbox.clear()
    (site.directory / "source" / f"{daily_table}.parquet").write_bytes(b"half a file")
    assert [site.publish_load_message(), site.publish_load_message()] == ["failed", "failed"]
    [mail] = inbox.list_messages()
    assert "extract it again" in mail.text

    site.write_export_shard("events", buyers=2)
    assert site.publish_load_message() == "success"
    assert site.read_export_state() == [(daily_table, False, 4)]
    assert site.wait_for_buyers(2)
    assert site.list_asset_event_dates() == [[str(site.day)]] * 3
    assert [file.name for file in (site.directory / "store/events").iterdir()] == [f"{site.day}.parquet"]
    assert len(inbox.list_messages()) == 1

    midnight = get_midnight(site.day)
    assert airflow.wait_for_run(EXPORT, airflow.start_backfill(EXPORT, midnight, midnight)) == "success"
    assert site.list_asset_event_dates() == [[str(site.day)]] * 4
    dates = {"from_date": midnight.isoformat(), "to_date": midnight.isoformat()}
    assert airflow.api.post("/backfills", json={"dag_id": ANALYSES, **dates}).is_client_error

    airflow.wait_for_dag(ERASE)
    assert airflow.wait_for_run(ERASE, airflow.trigger_run(ERASE, {"user_pseudo_ids": ["user0"]})) == "success"
    assert site.read_export_state() == [(daily_table, False, 2)]
