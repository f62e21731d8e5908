"""The Redshift check of `webfunnel check`: exercises every privilege that publishing requires, and persists nothing."""

from typing import Any
from uuid import uuid4

from webfunnel.publish.changes import acquire_publish_lock
from webfunnel.publish.redshift.cluster import Cluster
from webfunnel.publish.redshift.replica import load_staging_table
from webfunnel.publish.redshift.staging import open_staging_area
from webfunnel.publish.relations import read_catalog
from webfunnel.warehouse.db import Warehouse


def check_publish_privileges(db: Warehouse, cluster: Cluster, s3: Any) -> tuple[str, bool]:
    """Create a table in a transaction that is rolled back, then COPY one row through S3 into a temporary table.

    Returns a summary and whether it is a warning, which it is if the S3 step was skipped because another run holds
    the publish lock. Raises `Problem` if a step fails.
    """
    settings = cluster.settings
    cluster.execute("begin")
    cluster.create_schema_if_missing()
    cluster.execute("create table {table} (probe integer)", table=cluster.qualify_name(f"probe_{uuid4().hex}"))
    cluster.execute("rollback")
    table_count = len(read_catalog(db, include_analyses=False).tables)
    summary = f"the {table_count} tables can be created in schema {settings.cluster_schema}"
    with acquire_publish_lock(db, wait=False) as lock:
        if not lock:
            return f"{summary}; the bucket was not checked, because a run is publishing", True
        with (
            open_staging_area(db, s3, settings) as staging_area,
            load_staging_table(cluster, {"probe": "integer"}, staging_area.upload_rows([b"1\n"])),
        ):
            return f"{summary}, and COPY reads s3://{settings.bucket}/{settings.prefix}", False
