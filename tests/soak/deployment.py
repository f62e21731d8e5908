"""The deployment under test, with a secret in each connection, and its sources."""

import json
import secrets
from datetime import UTC, datetime, time
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pyarrow.compute as pc

from sandbox.ads import FakeAdsServer, build_shop_account
from sandbox.ads.auth import FakeAdsAuthServer
from sandbox.ga4 import FakeGA4Server
from sandbox.stack import Postgres
from sandbox.stack.directories import CHECKOUT
from tests.soak.clock import CLOCK_VARIABLE, SharedClock
from tests.soak.source_data import FIRST_DAY, HISTORY_START, TIME_ZONE
from tests.soak.stack import SHORT_TIMEOUT_SETTINGS, KillableAirflow, MailpitWithLogin, execute_query
from tests.support import PROPERTY_ID
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

VIEWER_ADDRESS = "reader@sandbox.example"
ON_CALL_ADDRESS = "on-call@example.com"
SCHEMA = "webfunnel"
FILTERS = (
    "eventName==view_item",
    "ga:eventAction==Add To Cart",
    "pagePath=~^/(basket|register);deviceCategory!=tablet",
)
SETTINGS = {
    "property_id": PROPERTY_ID,
    "schema": SCHEMA,
    "history_start": str(HISTORY_START),
    "notify": {"on_success": ["team@example.com"], "on_failure": [ON_CALL_ADDRESS]},
    "tasks": {"retries": 1, "retry_delay_seconds": 1},
    "funnels": {"tables": ["app.sign_ups"], "by_campaign": ["main"]},
    "reports": [{"name": "pages", "dimensions": ["date", "pagePath"], "metrics": ["sessions", "eventCount"]}],
    "export": {"source": "./source", "store": "./store", "every_minutes": 1440},
    "analyses": [{"name": "Buying", "kind": "funnel", "steps": ["view_item", "add_to_cart"], "window": "1d"}],
    "ads": {"customer_ids": ["123-456-7890"]},
}
INSERT_STEPS = """
insert into {schema}.funnel_steps (name, ga_filter, source_table, date_column, user_column)
values ('Browsed', %s, null, null, null), ('Signed up', null, 'app.sign_ups', 'day', 'person')
"""
REPLACE_SIGN_UPS = """
with deleted as (delete from app.sign_ups)
insert into app.sign_ups select to_date(unnest(%s::text[]), 'YYYYMMDD'), unnest(%s::text[])
"""


def get_run_time(day):
    return datetime.combine(day, time(6, 0, 30), UTC)


class Deployment:
    def __init__(self, directory, source_data, exit_stack):
        self.directory, self.source_data, self.today = directory, source_data, FIRST_DAY
        self.clock = SharedClock(directory / "clock")
        self.clock.advance_to(get_run_time(FIRST_DAY))
        self.warehouse = exit_stack.enter_context(Postgres(directory / "warehouse"))
        self.warehouse_url = self.warehouse.create_database("warehouse")
        self.execute_sql("create schema app; create table app.sign_ups (day date, person text)")
        self.inbox = exit_stack.enter_context(MailpitWithLogin(directory / "mail"))

        self.auth = exit_stack.enter_context(FakeAdsAuthServer(directory / "auth"))
        self.auth.viewers.add(VIEWER_ADDRESS)
        self.ga = exit_stack.enter_context(FakeGA4Server(self.clock, auth=self.auth))
        self.property = self.ga.add_property(PROPERTY_ID, source_data.get_events(), TIME_ZONE)
        self.ads = exit_stack.enter_context(FakeAdsServer(self.clock, auth=self.auth))
        self.ads.batch_size = 20
        self.update_sources()

        settings = SETTINGS | {
            # 12 hours from now, so that the scheduler starts no run of its own.
            "schedule": {"hour": (datetime.now(UTC).hour + 12) % 24, "time_zone": "UTC"},
            "ga4": {"endpoint": self.ga.host},
            "ads": SETTINGS["ads"] | {"endpoint": self.ads.host},
        }
        (directory / "webfunnel.yaml").write_text(json.dumps(settings))
        self.filter = FILTERS[0]
        self.add_steps(SCHEMA)

        metadata = exit_stack.enter_context(Postgres(directory / "metadata", durable=False))
        self.airflow = KillableAirflow(
            directory / "airflow",
            metadata.create_database("airflow"),
            SHORT_TIMEOUT_SETTINGS | self._build_environment(),
            plugins_folder=Path(__file__).with_name("plugins"),
        )
        exit_stack.enter_context(self.airflow)

    def execute_sql(self, statement, *values):
        return execute_query(self.warehouse_url, statement, *values)

    def connect(self):
        return psycopg.connect(self.warehouse_url)

    def add_steps(self, schema):
        with open_warehouse(self.connect, schema) as db:
            apply_migrations(db)
        self.execute_sql(INSERT_STEPS.format(schema=schema), self.filter)

    def update_sources(self):
        """Make every source return its data for `today`."""
        events, past_events = self.source_data.get_events(), self.source_data.get_events(before=self.today)
        self.property.set_events(events)
        self.ads.add_account(build_shop_account(past_events, time_zone=TIME_ZONE))
        self.source_data.write_export(self.directory / "source", self.today)
        sign_ups = past_events.filter(pc.field("event_name") == "sign_up")
        self.execute_sql(REPLACE_SIGN_UPS, sign_ups["event_date"].to_pylist(), sign_ups["user_pseudo_id"].to_pylist())

    @property
    def secrets(self):
        """The configured secrets and the access tokens issued for them, each with its description."""
        access_tokens = {call.metadata["authorization"].split()[-1] for call in [*self.ga.calls, *self.ads.calls]}
        return self._configured_secrets | dict.fromkeys(access_tokens, "an access token")

    def _build_environment(self):
        key, smtp_password = self.auth.create_key(VIEWER_ADDRESS), secrets.token_hex(12)
        grant = self.auth.create_refresh_token(VIEWER_ADDRESS) | {"developer_token": secrets.token_hex(11)}
        self._configured_secrets = {
            **dict.fromkeys(key["private_key"].splitlines()[2:-2], "the Google key"),
            **{grant[name]: f"the Ads {name}" for name in ("client_secret", "refresh_token", "developer_token")},
            smtp_password: "the SMTP password",
            urlsplit(self.warehouse_url).password: "the warehouse's password",
        }
        connections = {
            "GOOGLE_CLOUD_DEFAULT": {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": json.dumps(key)}},
            "GOOGLE_ADS_DEFAULT": {"conn_type": "google_ads", "extra": grant},
            "SMTP_DEFAULT": json.loads(self.inbox.airflow_connection) | {"login": "soak", "password": smtp_password},
        }
        return {f"AIRFLOW_CONN_{name}": json.dumps(fields) for name, fields in connections.items()} | {
            "AIRFLOW_CONN_WAREHOUSE": self.warehouse_url,
            "GA4_EMULATOR_HOST": "",
            "GOOGLE_ADS_EMULATOR_HOST": "",
            "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(self.auth.ca_file),
            "REQUESTS_CA_BUNDLE": str(self.auth.ca_file),
            "PYTHONPATH": str(CHECKOUT),
            "WEBFUNNEL_CONFIG": str(self.directory / "webfunnel.yaml"),
            CLOCK_VARIABLE: str(self.clock.file),
        }
