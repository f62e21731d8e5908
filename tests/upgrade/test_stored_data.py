"""What the released commit stored survives a run of the current code, after the sources have lost their older dates.

A change that must refetch history needs its reason in CHANGELOG.md, and an exception here.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass

import pytest

from sandbox.ads import FakeAdsServer
from sandbox.ga4 import FakeGA4Server
from tests.upgrade.deployment import (
    CHECKOUT,
    EXPIRED_SHARD_AGES,
    IMPORTED_AGES,
    MAX_REVISION_AGE,
    NEW_SHARD_AGE,
    RETENTION_AGE,
    Deployment,
    extract_release,
)

pytestmark = pytest.mark.slow

# The relations that must hold rows for dates that the sources have lost, and their date columns.
HISTORY_RELATIONS = {
    "funnel_step_visitors": "date",
    "funnel_step_period_visitors": "period_start",
    "funnel_daily": "date",
    "funnel_weekly": "period_start",
    "funnel_monthly": "period_start",
    "funnel_figures": "period_start",
    "funnel_step_campaign_days": "date",
    "funnel_step_campaign_visitors": "date",
    "funnel_campaign_daily": "date",
    "ga4_property_days": "date",
    "report_traffic_by_source": "date",
    "report_pages": "date",
    "report_monthly": "year_month",
    "report_high_cardinality": "date",
    "ga4_other_rows": "first_day",
    "ads_campaign_daily": "date",
    "ads_keyword_daily": "date",
    "ads_devices": "date",
    "analyses": "first_day",
    "analysis_funnels": "entry_date",
    "analysis_funnel_users": "reached_at",
    "analysis_segments": "date",
}
UNDATED_RELATIONS = (
    "funnel_steps",
    "report_snapshot",
    "ads_accounts",
    "ads_snapshot",
    "analysis_top_values",
    "analysis_flows",
)
# A run may rewrite a recent row. An analysis is recomputed from the event store, and its notes are prose.
IGNORED_COLUMNS = {"loaded_at", "version", "notes"}


@dataclass
class StoredState:
    warehouse: dict
    event_store: dict


@dataclass
class Upgrade:
    deployment: Deployment
    before: StoredState
    after: StoredState

    def format_date(self, age):
        return self.deployment.get_date(age).isoformat()


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory, metadata_server, warehouse_server):
    """Run both versions. Afterwards, the fake servers' request logs hold only the current code's requests."""
    release_directory = extract_release(tmp_path_factory.mktemp("release"))
    database_urls = metadata_server.create_database("upgrade"), warehouse_server.create_database("upgrade")
    with FakeGA4Server() as ga4_server, FakeAdsServer() as ads_server:
        deployment = Deployment(tmp_path_factory.mktemp("deployment"), *database_urls, ga4_server, ads_server)
        deployment.create_sources()
        deployment.install_release(release_directory)
        deployment.run_dags(release_directory)
        before = StoredState(deployment.read_warehouse(), deployment.read_event_store())

        deployment.expire_source_history()
        deployment.disable_breakdowns()
        deployment.write_export_shard(NEW_SHARD_AGE)
        ga4_server.calls.clear()
        ads_server.calls.clear()
        deployment.run_dags(CHECKOUT)
    after = StoredState(deployment.read_warehouse(), deployment.read_event_store())
    # The release did not load revenue by campaign, so its history is new.
    after.warehouse["load_ledger"] = [row for row in after.warehouse["load_ledger"] if row["kind"] != "funnel_revenue"]
    return Upgrade(deployment, before, after)


def assert_same_rows(rows_before, rows_after, ignored_columns=()):
    """Compare two multisets of rows on the columns of `rows_before`, so that a migration may add columns."""
    assert rows_before, "The released commit stored no rows to compare."
    columns = sorted(rows_before[0].keys() - ignored_columns)

    def count_rows(rows):
        return Counter(json.dumps({column: row[column] for column in columns}, default=str) for row in rows)

    expected, actual = count_rows(rows_before), count_rows(rows_after)
    assert {"missing": list(expected - actual), "added": list(actual - expected)} == {"missing": [], "added": []}


def select_rows_before(rows, column, cutoff_date):
    return [row for row in rows if row[column] and row[column] < cutoff_date]


def test_the_release_stored_every_kind_of_history(upgrade):
    warehouse, cutoff_date = upgrade.before.warehouse, upgrade.format_date(RETENTION_AGE)
    for relation, column in HISTORY_RELATIONS.items():
        assert select_rows_before(warehouse[relation], column, cutoff_date), relation
    for view, column in [("funnel_daily", "date"), ("funnel_weekly", "through"), ("funnel_monthly", "through")]:
        expired_rows = select_rows_before(warehouse[view], column, cutoff_date)
        assert {row["funnel_step_id"] for row in expired_rows if row["visitors"]} == {1, 2, 3, 4, 5}, view
    assert {row["date_range"] for row in warehouse["report_snapshot"]} == {"expired", "recent"}
    imported_dates = {row["date"] for row in warehouse["funnel_daily"] if row["imported"]}
    assert imported_dates == {upgrade.format_date(age) for age in IMPORTED_AGES}
    assert {row["kind"] for row in warehouse["analyses"]} == {"funnel", "segment", "top", "flows"}
    assert {row["source"] for row in warehouse["analyses"]} == {"export", "ga4", "people"}
    assert upgrade.before.event_store.keys() >= {
        f"{table}/{upgrade.format_date(age)}.parquet"
        for table in ("events", "overwritten", "appended")
        for age in EXPIRED_SHARD_AGES
    }


@pytest.mark.parametrize("relation", [*HISTORY_RELATIONS, *UNDATED_RELATIONS])
def test_warehouse_rows_are_unchanged(upgrade, relation):
    assert_same_rows(upgrade.before.warehouse[relation], upgrade.after.warehouse[relation], IGNORED_COLUMNS)


def test_no_rows_are_archived(upgrade):
    assert [name for name in upgrade.after.warehouse if re.search(r"__v\d+$", name)] == []


def test_event_store_rows_are_unchanged(upgrade):
    for partition, rows in upgrade.before.event_store.items():
        # Where the shard remains, the channel group is now derived.
        assert_same_rows(rows, upgrade.after.event_store[partition], {"session_default_channel_group"})


def test_export_dates_are_flattened_again_unless_their_shard_has_expired(upgrade):
    new_date, rows_after = upgrade.format_date(NEW_SHARD_AGE), upgrade.after.warehouse["export_days"]
    earlier_rows = select_rows_before(rows_after, "date", new_date)
    assert_same_rows(upgrade.before.warehouse["export_days"], earlier_rows, {"loaded_at"})
    expired_dates = set(map(upgrade.format_date, EXPIRED_SHARD_AGES))
    daily_rows = [row for row in rows_after if not row["provisional"]]
    assert {row["date"] for row in daily_rows if row["store_format"] == 1} == expired_dates
    assert all(upgrade.after.event_store[f"sessions/{row['date']}.parquet"] for row in rows_after)
    assert upgrade.after.event_store[f"overwritten/{new_date}.parquet"]


@pytest.mark.parametrize("relation", ["load_ledger", "ga4_report_days", "ads_query_days"])
def test_the_load_state_of_history_is_unchanged(upgrade, relation):
    """This includes `fetched_at`, and so covers table steps, which have no request log."""
    cutoff_date = upgrade.format_date(MAX_REVISION_AGE)
    assert_same_rows(
        select_rows_before(upgrade.before.warehouse[relation], "date", cutoff_date),
        select_rows_before(upgrade.after.warehouse[relation], "date", cutoff_date),
    )


def test_every_item_is_loaded_again_under_its_stored_key(upgrade):
    rows_before, rows_after = upgrade.before.warehouse["load_ledger"], upgrade.after.warehouse["load_ledger"]
    last_fetched_at = max(row["fetched_at"] for row in rows_before)

    def collect_keys(rows):
        return {(row["kind"], row["item"], row["definition"]) for row in rows}

    assert collect_keys(row for row in rows_after if row["fetched_at"] > last_fetched_at) == collect_keys(rows_before)


def test_no_history_is_requested_from_ga4(upgrade):
    requests = [
        (date_range.start_date, date_range.end_date, [dimension.name for dimension in report.dimensions])
        for call in upgrade.deployment.ga4_server.calls
        for report in call.reports
        for date_range in report.date_ranges
        if [metric.name for metric in report.metrics] != ["purchaseRevenue"]  # the release did not load it
    ]

    def is_incremental(_start_date, end_date, dimensions):
        # Every run requests all the ranges of report_snapshot, and the dates on which each property has any data.
        is_coverage_request = dimensions == ["date"] and end_date >= upgrade.format_date(0)
        return dimensions != ["browser"] and not is_coverage_request

    incremental_requests = [request for request in requests if is_incremental(*request)]
    assert incremental_requests
    assert [request for request in incremental_requests if request[0] < upgrade.format_date(MAX_REVISION_AGE)] == []


def test_no_history_is_requested_from_google_ads(upgrade):
    # The queries FROM customer and customer_client list the accounts, and the dates on which they have any data.
    queries = [call.query for call in upgrade.deployment.ads_server.calls if " FROM customer" not in call.query]
    assert queries
    for query in queries:
        dates = re.findall(r"\d{4}-\d\d-\d\d", query)
        assert len(dates) >= 2, f"The query has no date range: {query}"
        assert min(dates) >= upgrade.format_date(MAX_REVISION_AGE), query
