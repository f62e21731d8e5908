"""The measured process: the publisher's export from Postgres to S3. It keeps its files, so that they can be verified.

Usage: upload WAREHOUSE_URL BUCKET NULL_MARKER.
"""

import sys
from functools import partial

import boto3
import psycopg

from webfunnel.publish.redshift.export import open_redshift_snapshot
from webfunnel.publish.redshift.staging import StagingArea
from webfunnel.warehouse.db import open_warehouse

if __name__ == "__main__":
    warehouse_url, bucket, null_marker = sys.argv[1:]
    staging_area = StagingArea(boto3.client("s3"), bucket, "bench/", null_marker)
    with (
        open_warehouse(partial(psycopg.connect, warehouse_url), "webfunnel") as db,
        open_redshift_snapshot(db, "ads_campaign_daily") as snapshot,
    ):
        staging_area.upload_rows(snapshot.iter_csv_records(snapshot.pending_dates, null_marker))
