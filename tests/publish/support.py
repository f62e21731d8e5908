"""Publishing through dlt without Airflow's processes: real Postgres, and real DuckDB or Postgres as destinations."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import duckdb

from tests.support import Database
from webfunnel.orchestration.hooks.publish import publish_pipeline
from webfunnel.settings import Pipeline

INSERT_COST = """
insert into ads_campaign_daily
    (date, customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions)
values (%s, '1234567890', 1, %s, 100, 5, %s, 'USD', 0.5)
"""
INSERT_FUNNEL = """
insert into funnel_steps (name) values ('Visited'), ('Bought');
insert into funnel_step_visitors (date, funnel_step_id, visitors, doubts)
select '2026-03-01'::date + n, funnel_step_id, 1000 + n - 333 * funnel_step_id, '{sampled}'
from funnel_steps, generate_series(0, 2) as n;
insert into funnel_step_period_visitors (period, period_start, funnel_step_id, visitors)
select period, '2026-03-01', funnel_step_id, 9000 / funnel_step_id
from funnel_steps, unnest('{week,month}'::text[]) as period;
insert into funnel_step_campaign_days
    (date, funnel_step_id, complete, metric, provisional, doubts, definition, superseded)
select '2026-03-01', funnel_step_id, true, 'totalUsers', false, '{}', '1', false from funnel_steps;
insert into funnel_step_campaign_visitors (date, funnel_step_id, customer_id, campaign_id, visitors)
values ('2026-03-01', 1, '1234567890', 1, 7)
"""


class DuckDBDestination:
    def __init__(self, path):
        self.path, self.entry = path, {"destination": "duckdb", "path": path.name}
        self.name = f"duckdb:{path.name}/webfunnel"

    def execute_sql(self, statement):
        with duckdb.connect(self.path) as connection:
            connection.execute("create schema if not exists webfunnel; use webfunnel")
            return connection.execute(statement).fetchall()


class PostgresDestination(Database):
    def __init__(self, url):
        super().__init__(url)
        self.entry = {"destination": "postgres", "connection": "replica", "dataset": self.schema}
        self.name = f"postgres:replica/{self.schema}"


class Publisher:
    """A migrated warehouse with a settings file. Its connection `warehouse` must be in the environment."""

    def __init__(self, warehouse_url, directory):
        self.warehouse, self.pipeline = Database(warehouse_url), Pipeline(directory / "webfunnel.yaml")
        self.warehouse.migrate()

    def configure(self, *destinations, **settings):
        entries = [destination.entry for destination in destinations]
        values = {"property_id": 1, "schema": self.warehouse.schema, "publish": entries, **settings}
        self.pipeline.path.write_text(json.dumps(values))

    def run(self):
        """Do what the publish task does, and return its result."""
        return publish_pipeline(self.pipeline, ["redshift", "publish"])

    def publish(self):
        """Publish without errors, and return the row counts, which must be the same in every destination."""
        result = self.run()
        result.raise_errors()
        row_counts, *other_row_counts = result.row_counts.values()
        assert all(counts == row_counts for counts in other_row_counts)
        return row_counts

    def insert_cost(self, day, cost, name="Brand"):
        self.warehouse.execute_sql(INSERT_COST, day, name, cost)

    def assert_same_rows(self, destinations, statement, digit_count=None):
        """Assert that `statement` returns the same rows everywhere, to `digit_count` decimals, and return them."""
        expected_rows = _normalize_rows(self.warehouse.execute_sql(statement), digit_count)
        for destination in destinations:
            rows = _normalize_rows(destination.execute_sql(statement), digit_count)
            assert rows == expected_rows, f"{destination.name} has {rows}, not {expected_rows}"
        return expected_rows


def _normalize_rows(rows, digit_count):
    def normalize_value(value):
        if isinstance(value, list):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, datetime) and value.tzinfo:
            return value.astimezone(UTC)
        if isinstance(value, Decimal | float) and digit_count:
            return round(float(value), digit_count)
        return value.normalize() if isinstance(value, Decimal) else value

    return sorted((tuple(map(normalize_value, row)) for row in rows), key=repr)
