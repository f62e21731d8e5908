"""The demo's sample data: settings, a funnel, and the shop's export and payments."""

import subprocess
import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from sandbox.ads import FakeAdsServer, build_shop_account
from sandbox.export import convert_to_intraday, write_shard
from sandbox.ga4 import FakeGA4Server
from sandbox.shop import generate_shop_events

PROPERTY_ID = 123456789
TIME_ZONE = "America/Los_Angeles"
CUSTOM_DIMENSIONS = ["event_category", "event_label"]
HISTORY = timedelta(days=120)
FUTURE = timedelta(days=30)  # the fake servers return each of these dates once it has begun
EXPORTED_DAYS = 14
CART_OUTAGE = timedelta(days=4)  # it ends with the first start, so that the first email diagnoses it

SETTINGS = """\
property_id: {property_id}
history_start: {first_day}
notify:
  to: [data@example.com]
funnels:
  tables: [public.payments]
  by_campaign: [Shop]
reports:
  - retention_weekly
  - name: channels
    dimensions: [date, sessionSource, sessionMedium]
    metrics: [sessions, purchaseRevenue]
ads:
  customer_ids: [123-456-7890]
export:
  source: ./export
  store: ./store
analyses:
  - name: Checkout
    kind: funnel
    steps: [view_item, add_to_cart, begin_checkout, purchase]
    window: 1d
    by: deviceCategory
  - name: Carts by medium
    kind: segment
    events: [add_to_cart]
    by: sessionMedium
  - name: Most viewed pages
    kind: top
    events: [page_view]
    by: pagePath
  - name: From the home page
    kind: flows
    first: /
    by: page
"""

STEPS = """\
funnel,position,name,ga_filter,source_table,date_column,user_column
Shop,1,Visited,,,,
Shop,2,Viewed a product,eventName==view_item,,,
Shop,3,Added to cart,eventName==add_to_cart,,,
Shop,4,Started registration,ga:eventAction==Start Registration,,,
Shop,5,Purchased,eventName==purchase,,,
Shop,6,Paid,,public.payments,paid_at,customer_id
"""


class SampleShop:
    """Writes the shop's settings, export and payments, and creates its fake servers without starting them."""

    def __init__(self, settings: Path, warehouse_url: str) -> None:
        self.directory, today = settings.parent, datetime.now(UTC).date()
        first_day = date.fromisoformat(_read_or_create_file(self.directory / "first_day", str(today - HISTORY)))
        _read_or_create_file(settings, SETTINGS.format(property_id=PROPERTY_ID, first_day=first_day))
        events = generate_shop_events(first_day, today + FUTURE, visitors_per_day=400, time_zone=TIME_ZONE)
        self.events = break_mobile_cart(events, first_day + HISTORY - CART_OUTAGE, first_day + HISTORY)
        self.analytics, self.ads = FakeGA4Server(), FakeAdsServer()
        self.analytics.add_property(PROPERTY_ID, self.events, TIME_ZONE, custom_dimensions=CUSTOM_DIMENSIONS)
        self.ads.add_account(build_shop_account(self.events, time_zone=TIME_ZONE))
        self.update_export()
        write_payments(warehouse_url, self.events)

    def update_export(self) -> None:
        """Write the export shards up to the current time."""
        write_export(self.directory / "export", self.events, datetime.now(ZoneInfo(TIME_ZONE)))

    def add_funnel(self, environment: Mapping[str, str]) -> None:
        """Import the sample funnel on the first start only, so that later edits to its steps are preserved."""
        steps, marker_file = self.directory / "sample_steps.csv", self.directory / "sample_steps.imported"
        if not marker_file.exists():
            steps.write_text(STEPS)
            if not run_webfunnel_command(environment, "steps", "import", str(steps)):
                sys.exit(f"`webfunnel steps import {steps}` failed, so the sample funnel was not added.")
            marker_file.touch()


def break_mobile_cart(events: pa.Table, first_day: date, last_day: date) -> pa.Table:
    """Return `events` without the cart and later events of 90% of the mobile users on those dates."""
    is_lost = (
        (pc.field("event_date") >= f"{first_day:%Y%m%d}")
        & (pc.field("event_date") <= f"{last_day:%Y%m%d}")
        & (pc.field("device", "category") == "mobile")
        & pc.field("event_name").isin(["add_to_cart", "start_registration", "sign_up", "begin_checkout", "purchase"])
        & ~pc.ends_with(pc.field("user_pseudo_id"), "0")
    )
    return events.filter(~is_lost)


def run_webfunnel_command(environment: Mapping[str, str], *arguments: str) -> bool:
    """Run the `webfunnel` command with `arguments` and return whether it exited with status 0."""
    executable = Path(sys.executable).with_name("webfunnel")
    return subprocess.run([executable, *arguments], env=environment, check=False).returncode == 0


def _read_or_create_file(path: Path, text: str) -> str:
    if not path.exists():
        path.write_text(text)
    return path.read_text()


def write_export(directory: Path, events: pa.Table, now: datetime) -> None:
    """Write the daily shards through yesterday and today's intraday shard. `now` is in the shop's time zone."""
    past_events = events.filter(pc.field("event_timestamp") < int(now.timestamp()) * 10**6)
    for age_days in range(EXPORTED_DAYS + 1):
        suffix = f"{now.date() - timedelta(days=age_days):%Y%m%d}"
        rows = past_events.filter(pc.field("event_date") == suffix)
        if not age_days:
            write_shard(directory, f"events_intraday_{suffix}", convert_to_intraday(rows))
        elif not (directory / f"events_{suffix}.parquet").exists():
            write_shard(directory, f"events_{suffix}", rows)


def write_payments(warehouse_url: str, events: pa.Table) -> None:
    """Replace the rows of the shop's `payments` table with about 90% of the purchases in `events`."""
    purchases = events.filter(pc.field("event_name") == "purchase").to_pylist()
    seconds_and_users = [(row["event_timestamp"] // 10**6, row["user_pseudo_id"]) for row in purchases]
    with psycopg.connect(warehouse_url) as db:
        db.execute("create table if not exists payments (paid_at timestamptz, customer_id text); truncate payments")
        payments = [(seconds, user_id) for seconds, user_id in seconds_and_users if seconds % 10]
        db.cursor().executemany("insert into payments values (to_timestamp(%s), %s)", payments)
