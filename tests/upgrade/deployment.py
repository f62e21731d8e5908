"""A deployment with every kind of load, which the released commit and the current code operate in turn.

Nothing here imports the library: it is driven through DAG ids, the command, the settings file and SQL.
"""

import io
import json
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import psycopg
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from psycopg import sql

from sandbox.ads import build_shop_account
from sandbox.events import Event, make_events
from sandbox.export import convert_to_intraday, write_shard
from sandbox.shop import generate_shop_events
from sandbox.stack import build_airflow_environment

CHECKOUT = Path(__file__).parents[2]
RELEASED_COMMIT = "17f370c"
DAG_IDS = ("web_funnel", "ga4_reports", "google_ads", "ga4_export", "funnel_analyses")
TIMEOUT_SECONDS = 1200
PROPERTY_ID, HIGH_CARDINALITY_PROPERTY_ID = 123, 456

# Ages are in days before today. A daily run requests at most 44 days: its lookback, extended to whole months.
MAX_REVISION_AGE = 45
RETENTION_AGE = 75
HISTORY_AGE = 120
IMPORTED_AGES = (400, 100, 2)
EXPIRED_SHARD_AGES = (101, 100)
RETAINED_SHARD_AGES = (60, 3)
INTRADAY_SHARD_AGE = 2
NEW_SHARD_AGE = 1

STEPS_CSV = """\
funnel_step_id,funnel,name,ga_filter,source_table,date_column,user_column
1,Shop,Visited,,,,
2,Shop,Viewed,"{""field"": ""eventName"", ""in_list"": [""view_item"", ""add_to_cart""]}",,,
3,Legacy,Registered,ga:eventAction==Start Registration,,,
4,Legacy,Product page,ga:pagePath=~^/p,,,
5,Legacy,Paid,,public.payments,paid_at,customer_id
"""
USER_QUERY = "select date, event_name, count(*) as events from {{ events }} group by date, event_name"


def extract_release(output_directory):
    """Write the released commit's files to `output_directory`, or skip the test if git cannot supply them."""
    if not shutil.which("git"):
        pytest.skip(f"needs git to extract commit {RELEASED_COMMIT}")
    command = ["git", "archive", RELEASED_COMMIT, "dags", "plugins", "include"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False)
    if result.returncode:
        pytest.skip(f"needs commit {RELEASED_COMMIT} in the git history: {result.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(result.stdout)) as archive:
        archive.extractall(output_directory, filter="data")
    # The wheel installs include/sql as the package webfunnel.sql.
    shutil.copytree(output_directory / "include/sql", output_directory / "plugins/webfunnel/sql")
    return output_directory


def get_midday_time_zone():
    """Return a time zone in which it is now about noon, so that the date cannot change during the test."""
    return f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"


class Deployment:
    def __init__(self, directory, metadata_url, warehouse_url, ga4_server, ads_server):
        self.directory, self.metadata_url, self.warehouse_url = directory, metadata_url, warehouse_url
        self.ga4_server, self.ads_server = ga4_server, ads_server
        self.time_zone = get_midday_time_zone()
        self.today = datetime.now(ZoneInfo(self.time_zone)).date()
        self.events = generate_shop_events(
            self.get_date(HISTORY_AGE), self.get_date(1), visitors_per_day=30, time_zone=self.time_zone
        )

    def get_date(self, age):
        return self.today - timedelta(days=age)

    def build_settings(self):
        expired_range = {"start_date": self.get_date(110), "end_date": self.get_date(90)}
        period = {"from": self.get_date(max(EXPIRED_SHARD_AGES)), "to": self.get_date(min(RETAINED_SHARD_AGES))}
        return {
            "property_id": PROPERTY_ID,
            "history_start": self.get_date(HISTORY_AGE),
            "schedule": {"time_zone": self.time_zone},
            "tasks": {"retries": 0},
            "funnels": {"tables": ["public.payments"], "by_campaign": ["Shop"]},
            "reports": [
                "traffic_by_source",
                {
                    "name": "pages",
                    "dimensions": ["date", "pagePath"],
                    "metrics": [{"name": "screenPageViews", "column": "views"}],
                    "filter": "deviceCategory==mobile",
                },
                {"name": "monthly", "dimensions": ["yearMonth"], "metrics": ["totalUsers", "purchaseRevenue"]},
                {
                    "name": "high_cardinality",
                    "property_id": HIGH_CARDINALITY_PROPERTY_ID,
                    "dimensions": ["date", "pagePath"],
                    "metrics": ["eventCount"],
                },
                {
                    "name": "snapshot",
                    "dimensions": ["browser"],
                    "metrics": ["totalUsers"],
                    "date_ranges": [{"name": "expired"} | expired_range, {"name": "recent", "start_date": "7daysAgo"}],
                },
            ],
            "ads": {
                "customer_ids": ["123-456-7890"],
                "queries": [
                    "keyword_daily",
                    {"name": "devices", "query": "SELECT Date, Device, Clicks, Cost FROM CampaignPerformance"},
                    {"name": "snapshot", "query": "SELECT campaign.name, metrics.clicks FROM campaign"},
                ],
            },
            "export": {
                "source": "./source",
                "store": "./store",
                "late_after_hours": 0,
                "queries": [
                    {"table": "overwritten", "file": "query.sql"},
                    {"table": "appended", "file": "query.sql", "mode": "append"},
                ],
            },
            "analyses": [
                {"name": "Funnel", "kind": "funnel", "funnel": "Shop", "keep_users": True} | period,
                {"name": "Segment", "kind": "segment", "events": ["page_view"], "by": "deviceCategory"} | period,
                {"name": "Top", "kind": "top", "by": "pagePath"} | period,
                {"name": "Flows", "kind": "flows", "first": "page_view"} | period,
                {"name": "People", "kind": "top", "people": "public.customers", "by": "plan"},
                {"name": "GA4", "kind": "funnel", "source": "ga4", "steps": ["page_view", "view_item"], "days": 7},
            ],
        }

    def create_sources(self):
        """Write the settings, and give each source its whole history."""
        (self.directory / "webfunnel.yaml").write_text(json.dumps(self.build_settings(), default=str))
        (self.directory / "query.sql").write_text(USER_QUERY)
        self._serve_events(HISTORY_AGE)
        for age in (*EXPIRED_SHARD_AGES, *RETAINED_SHARD_AGES):
            self.write_export_shard(age)
        self.write_export_shard(INTRADAY_SHARD_AGE, intraday=True)
        self.execute_sql("create table public.customers (id, plan) as values (1, 'free'), (2, 'free'), (3, 'paid')")
        self.execute_sql(
            "create table public.payments as "
            "select now() - age * interval '24 hours' as paid_at, (age + customer)::text as customer_id "
            f"from generate_series(1, {HISTORY_AGE}) as age, generate_series(1, 3) as customer"
        )

    def disable_breakdowns(self):
        """Their first load requests history, which the tests could not tell from a reload of the stored tables."""
        settings = self.build_settings()
        settings["funnels"]["breakdowns"] = []
        (self.directory / "webfunnel.yaml").write_text(json.dumps(settings, default=str))

    def expire_source_history(self):
        """Delete the dates older than RETENTION_AGE from every source."""
        self._serve_events(RETENTION_AGE)
        for age in EXPIRED_SHARD_AGES:
            (self.directory / f"source/events_{self.get_date(age):%Y%m%d}.parquet").unlink()
        self.execute_sql(f"delete from public.payments where paid_at < '{self.get_date(RETENTION_AGE)}'")

    def _serve_events(self, max_age):
        events = self.events.filter(pc.field("event_date") >= f"{self.get_date(max_age):%Y%m%d}")
        self.ga4_server.add_property(PROPERTY_ID, events, self.time_zone)
        self.ads_server.add_account(build_shop_account(events, time_zone=self.time_zone))
        # The fake server moves the rarest tenth of any report's rows to (other), even if it has only dates.
        # The date with one user is that row, so that the other two count as dates with data.
        page_views = [
            Event(self.get_date(age), f"user{index}", page=f"/{index}")
            for age, user_count in [(110, 1), (100, 20), (1, 20)]
            if age <= max_age
            for index in range(user_count)
        ]
        ga4_property = self.ga4_server.add_property(
            HIGH_CARDINALITY_PROPERTY_ID, make_events(page_views), self.time_zone
        )
        ga4_property.other_row = True

    def write_export_shard(self, age, intraday=False):
        suffix = f"{self.get_date(age):%Y%m%d}"
        events = self.events.filter(pc.field("event_date") == suffix)
        if intraday:
            write_shard(self.directory / "source", f"events_intraday_{suffix}", convert_to_intraday(events))
        else:
            write_shard(self.directory / "source", f"events_{suffix}", events)

    def install_release(self, release_directory):
        """Create Airflow's tables, then import the steps and their values with the released `webfunnel` command."""
        rows = [f"{self.get_date(age)},3,{1000 + age}" for age in IMPORTED_AGES]
        (self.directory / "steps.csv").write_text(STEPS_CSV)
        (self.directory / "visitors.csv").write_text("\n".join(["date,funnel_step_id,visitors", *rows]))
        self._run_python(release_directory, "-m", "airflow", "db", "migrate")
        entry_point = "from webfunnel.cli.app import app; app()"
        arguments = ["steps", "import", "steps.csv", "--figures", "visitors.csv"]
        self._run_python(release_directory, "-c", entry_point, *arguments)

    def run_dags(self, code_directory):
        """Run every DAG once with the DAG files and the library in `code_directory`."""
        self._run_python(code_directory, Path(__file__).with_name("run_dags.py"), code_directory / "plugins", *DAG_IDS)

    def _run_python(self, code_directory, *arguments):
        plugins_directory = code_directory / "plugins"
        environment = build_airflow_environment(
            self.directory / "airflow", self.metadata_url, code_directory / "dags", plugins_directory
        ) | {
            "AIRFLOW_CONN_WAREHOUSE": self.warehouse_url,
            "GA4_EMULATOR_HOST": self.ga4_server.host,
            "GOOGLE_ADS_EMULATOR_HOST": self.ads_server.host,
            "PYTHONPATH": str(plugins_directory),
            "WEBFUNNEL_CONFIG": str(self.directory / "webfunnel.yaml"),
        }
        # pytest captures the output, and shows it if the command fails.
        command = [sys.executable, *arguments]
        subprocess.run(command, cwd=self.directory, env=environment, timeout=TIMEOUT_SECONDS, check=True)

    def execute_sql(self, statement):
        with psycopg.connect(self.warehouse_url, options="-c search_path=webfunnel") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def read_warehouse(self):
        """Return the rows of every table and view, as dictionaries, by relation name."""
        names = self.execute_sql("select table_name from information_schema.tables where table_schema = 'webfunnel'")
        statement = sql.SQL("select to_jsonb(relation) from {} as relation")
        return {name: [row for (row,) in self.execute_sql(statement.format(sql.Identifier(name)))] for (name,) in names}

    def read_event_store(self):
        """Return the rows of every partition, as dictionaries, by a path such as events/2026-03-01.parquet."""
        store = self.directory / "store"
        return {str(path.relative_to(store)): pq.read_table(path).to_pylist() for path in store.glob("*/*.parquet")}
