"""Publishing without Airflow, with real Postgres, Amazon's clients, and fake Redshift and S3 servers."""

from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import redshift_connector

from tests.support import Database
from webfunnel.publish.redshift.cluster import open_cluster
from webfunnel.publish.redshift.publisher import publish_changes
from webfunnel.settings.redshift import RedshiftSettings
from webfunnel.warehouse.db import open_warehouse


class Publisher:
    """Publishes the `postgres` schema to a new schema and bucket of the fake servers."""

    def __init__(self, postgres, fake_redshift, s3):
        self.postgres, self.fake_redshift, self.s3 = postgres, fake_redshift, s3
        self.redshift = Database(fake_redshift.url)
        self.bucket = self.redshift.schema.replace("_", "-")
        self.options = {"bucket": self.bucket, "schema": self.redshift.schema}
        self.retry_delays = []
        s3.client.create_bucket(Bucket=self.bucket)

    @contextmanager
    def open_sessions(self):
        """Yield the warehouse session, the Redshift session and the S3 client."""
        connect = partial(redshift_connector.connect, **self.fake_redshift.driver_options)
        with (
            open_warehouse(self.postgres.connect, self.postgres.schema) as db,
            open_cluster(connect, RedshiftSettings(**self.options), timeout_seconds=60) as cluster,
        ):
            yield db, replace(cluster, sleep=self.retry_delays.append), self.s3.client

    def publish(self):
        """Publish the pending changes and return the number of rows sent, by table name."""
        with self.open_sessions() as sessions:
            return publish_changes(*sessions)

    def list_staged_keys(self):
        """Return the keys of all objects in the staging bucket."""
        return self.s3.list_keys(self.bucket)

    def assert_same_rows(self, columns, table):
        """Assert that Postgres and Redshift return the same rows, and return them sorted."""
        statement = f"select {columns} from {table}"
        expected_rows = sorted(self.postgres.execute_sql(statement), key=repr)
        assert sorted(self.redshift.execute_sql(statement), key=repr) == expected_rows
        return expected_rows

    def insert_cost(self, day, cost, campaign_id=1, name="Brand"):
        """Insert one row into `ads_campaign_daily` in Postgres."""
        self.postgres.execute_sql(
            "insert into ads_campaign_daily "
            "(date, customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions) "
            "values (%s, '1234567890', %s, %s, 100, 5, %s, 'USD', 0.5)",
            *(day, campaign_id, name, cost),
        )
