"""Publication of every pending change to Redshift. A change that is not committed there remains pending."""

import json
from contextlib import closing
from typing import Any
from uuid import uuid4

from webfunnel.loads.state import compute_fingerprint
from webfunnel.publish.changes import PublishLock, acquire_publish_lock, build_date_condition, mark_published
from webfunnel.publish.errors import RelationErrors
from webfunnel.publish.redshift.cluster import Cluster
from webfunnel.publish.redshift.export import open_redshift_snapshot
from webfunnel.publish.redshift.replica import PublicationRecord, RedshiftReplica
from webfunnel.publish.redshift.staging import StagingArea, open_staging_area
from webfunnel.publish.relations import read_catalog, read_view_queries
from webfunnel.warehouse.db import Warehouse


def publish_changes(db: Warehouse, cluster: Cluster, s3: Any) -> dict[str, int]:
    """Publish every table that has pending changes, then the views. Return the number of rows sent, by table name.

    A failing table does not stop the others: one `Problem` that lists every failure is raised at the end.
    """
    row_counts: dict[str, int] = {}
    errors = RelationErrors()
    with acquire_publish_lock(db) as lock, open_staging_area(db, s3, cluster.settings) as staging_area:
        assert lock
        replica, catalog = RedshiftReplica.from_cluster(cluster), read_catalog(db, include_analyses=False)
        for table_name in catalog.table_names:
            with errors.collect(table_name):
                if (row_count := _publish_table(db, lock, replica, staging_area, table_name)) is not None:
                    row_counts[table_name] = row_count
        for view in errors.iter_unaffected_views(catalog.views):
            with errors.collect(view.name):
                query = read_view_queries()[view.name]
                replica.define_view(view.name, query, version=compute_fingerprint(query))
    errors.raise_if_any()
    return row_counts


def _publish_table(
    db: Warehouse, lock: PublishLock, replica: RedshiftReplica, staging_area: StagingArea, table_name: str
) -> int | None:
    """Publish the table's pending dates and return the number of rows sent, or None if nothing is pending."""
    with open_redshift_snapshot(db, table_name) as snapshot:
        changes, column_types_json = snapshot.changes, json.dumps(snapshot.column_types)
        # The record differs if the table is new or was altered, or if the cluster was restored or replaced.
        expected_record = (table_name, changes.owner_id, column_types_json, changes.published_version)
        is_in_sync = replica.get_record(table_name, changes.owner_id) == expected_record
        if is_in_sync and not changes.change_ids:
            return None
        dates = snapshot.pending_dates if is_in_sync else None
        with closing(snapshot.iter_csv_records(dates, staging_area.null_marker)) as csv_records:
            staged_rows = staging_area.upload_rows(csv_records)
    record = PublicationRecord(table_name, changes.owner_id, column_types_json, version=uuid4().hex)
    date_condition = build_date_condition(snapshot.redshift_date_column, dates)
    # If the publish lock was lost during the upload, another run may already have published newer rows.
    replica.replace_rows(record, date_condition, staged_rows, before_write=lock.verify)
    mark_published(db, changes, record.version)
    return staged_rows.row_count if staged_rows else 0
