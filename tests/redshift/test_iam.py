"""A Redshift connection with `{"iam": true}`, with Amazon's driver."""

import json

import pytest
from botocore.client import BaseClient

from webfunnel.orchestration.hooks.redshift import check_redshift
from webfunnel.settings import Settings
from webfunnel.warehouse.db import open_warehouse


@pytest.mark.parametrize(
    ("iam_extras", "expected_operation"),
    [
        ({"iam": True}, "GetClusterCredentials"),
        ({"iam": True, "is_serverless": True, "serverless_work_group": "default"}, "GetCredentials"),
    ],
)
def test_the_driver_signs_in_with_the_temporary_password(publisher, monkeypatch, iam_extras, expected_operation):
    connection = json.loads(publisher.fake_redshift.airflow_connection)
    login, password = connection["login"], connection.pop("password")
    operations, make_api_call = [], BaseClient._make_api_call

    def issue_password(client, operation, parameters):
        """Moto cannot issue the password that the fake cluster expects."""
        if client.meta.service_model.service_name == "s3":
            return make_api_call(client, operation, parameters)
        operations.append(operation)
        return {"DbUser": login, "DbPassword": password, "dbUser": login, "dbPassword": password}

    monkeypatch.setattr(BaseClient, "_make_api_call", issue_password)
    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", publisher.s3.airflow_connection)
    connection["extra"] = connection.get("extra", {}) | iam_extras
    monkeypatch.setenv("AIRFLOW_CONN_REDSHIFT_DEFAULT", json.dumps(connection))
    with open_warehouse(publisher.postgres.connect, publisher.postgres.schema) as db:
        summary, _ = check_redshift(Settings(property_id=1, redshift=publisher.options), db)
    assert "COPY reads" in summary
    assert operations == [expected_operation]
