import json

import pytest
from airflow.providers.amazon.aws.hooks.redshift_sql import RedshiftSQLHook

from sandbox.stack.ports import find_free_port
from webfunnel.orchestration.hooks.redshift import check_redshift
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.settings.validation import validate_section
from webfunnel.warehouse.db import open_warehouse


@pytest.fixture
def run_check(publisher, monkeypatch):
    monkeypatch.setattr(RedshiftSQLHook.get_conn.retry, "sleep", lambda _: None)

    def check_with_options(connection=(), **options):
        connection_fields = json.loads(publisher.fake_redshift.airflow_connection) | dict(connection)
        monkeypatch.setenv("AIRFLOW_CONN_REDSHIFT_DEFAULT", json.dumps(connection_fields))
        monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", publisher.s3.airflow_connection)
        settings = validate_section(Settings, {"property_id": 1, "redshift": publisher.options | options}, "settings")
        with open_warehouse(publisher.postgres.connect, publisher.postgres.schema) as db:
            return check_redshift(settings, db)

    return check_with_options


def test_a_valid_configuration_passes_through_airflow_connections_and_persists_nothing(publisher, run_check):
    summary, is_warning = run_check()
    assert (f"COPY reads s3://{publisher.bucket}/webfunnel" in summary, is_warning) == (True, False)
    assert (
        publisher.redshift.execute_sql("select 1 from pg_namespace where nspname = %s", publisher.redshift.schema) == []
    )
    assert publisher.list_staged_keys() == []


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"bucket": "no-such-bucket"}, "NoSuchBucket.*Check redshift.bucket"),
        ({"iam_role": "arn:aws:iam::123456789012:role/other"}, "not authorized to assume.*redshift.iam_role"),
        ({"connection": {"password": "not-the-password"}}, "cannot be reached: password authentication failed"),
        ({"connection": {"port": find_free_port()}}, "cannot be reached.*host, port"),
        ({"bucket": "s3://bucket"}, "without s3://"),
        ({"iam_role": "default' truncatecolumns"}, "Give the ARN"),
        ({"prefix": "it's"}, "Give a prefix"),
    ],
)
def test_each_error_has_a_hint_and_no_secret(publisher, run_check, options, expected_message):
    with pytest.raises(Problem, match=expected_message) as error_info:
        run_check(**options)
    assert "not-the-password" not in str(error_info.value)
    assert publisher.list_staged_keys() == []
