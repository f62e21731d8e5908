"""Redshift and S3, from their Airflow connections."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from webfunnel.orchestration.hooks.connections import find_connection
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

if TYPE_CHECKING:
    from webfunnel.publish.redshift.cluster import Cluster

IAM_EXTRAS = {
    "iam",
    "cluster_identifier",
    "is_serverless",
    "serverless_work_group",
    "serverless_token_duration_seconds",
}


def publish_to_redshift(settings: Settings, db: Warehouse) -> dict[str, int]:
    """Publish every pending change, and return the row counts by table."""
    with open_redshift_session(settings) as (cluster, s3):
        from webfunnel.publish.redshift.publisher import publish_changes

        return publish_changes(db, cluster, s3)


def check_redshift(settings: Settings, db: Warehouse) -> tuple[str, bool]:
    """Copy one row through S3 into a temporary table. Return the detail, and whether it is a warning."""
    with open_redshift_session(settings) as (cluster, s3):
        from webfunnel.publish.redshift.privilege_check import check_publish_privileges

        return check_publish_privileges(db, cluster, s3)


@contextmanager
def open_redshift_session(settings: Settings) -> Iterator[tuple["Cluster", Any]]:
    """Open a session with the cluster. Yields it with an S3 client."""
    if settings.redshift is None:
        raise Problem("The settings have no `redshift`.", "Add it, with a bucket.")
    from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook
    from airflow.providers.amazon.aws.hooks.redshift_sql import RedshiftSQLHook
    from botocore.exceptions import BotoCoreError, ClientError

    from webfunnel.publish.redshift.cluster import open_cluster

    conn_ids = settings.connections
    connection = find_connection(conn_ids.redshift, "Amazon Redshift")
    # Without its connection, the hook would silently use the machine's own credentials.
    find_connection(conn_ids.aws, "Amazon Web Services")
    hook = RedshiftSQLHook(redshift_conn_id=conn_ids.redshift, aws_conn_id=conn_ids.aws)
    try:
        if (extras := connection.extra_dejson).get("iam"):
            # The hook would get a temporary password and also pass `iam` to the driver, which fails to get another.
            connection.login, connection.password, connection.port = hook.get_iam_token(connection)
            connection.extra = json.dumps({name: value for name, value in extras.items() if name not in IAM_EXTRAS})
            hook.conn = connection
        with (
            closing(AwsBaseHook(aws_conn_id=conn_ids.aws, client_type="s3").get_conn()) as s3,
            open_cluster(hook.get_conn, settings.redshift, settings.tasks.timeout_minutes * 60) as cluster,
        ):
            yield cluster, s3
    except (BotoCoreError, ClientError) as error:
        raise Problem(
            f"The connection {conn_ids.aws} gives no access to AWS: {str(error).rstrip('.')}.",
            "Check its keys or role, and its region.",
        ) from None
