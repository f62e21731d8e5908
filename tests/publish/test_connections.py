"""The mapping of Airflow's connections, through dlt's own validation. Nothing here opens a connection."""

import base64
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from webfunnel.orchestration.hooks.publish import build_destination_arguments
from webfunnel.problems import Problem
from webfunnel.publish.dlt.dataset import create_destination, transpile_statement
from webfunnel.publish.relations import read_view_queries
from webfunnel.settings import Pipeline
from webfunnel.settings.publish import PublishEntry
from webfunnel.settings.validation import validate_section

SNOWFLAKE_EXTRAS = {"account": "xy123", "region": "eu-west-1", "database": "DWH", "warehouse": "XS", "role": "LOADER"}


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


def format_key(private_key, encoding=serialization.Encoding.PEM, passphrase=None):
    encryption = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    return private_key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, encryption)


@pytest.fixture
def resolve_configuration(monkeypatch):
    """A function that returns dlt's configuration for a destination and the fields of its connection."""

    def resolve(destination_type, options=None, **fields):
        monkeypatch.setenv("AIRFLOW_CONN_TARGET", json.dumps({"conn_type": "generic", **fields}))
        entry = PublishEntry(destination=destination_type, connection="target", options=options or {})
        destination = create_destination(destination_type, build_destination_arguments(entry, Pipeline()))
        return destination.configuration(destination.spec()._bind_dataset_name("webfunnel"))

    return resolve


def test_snowflake_with_a_password(resolve_configuration):
    configuration = resolve_configuration("snowflake", login="etl", password="p@ss/word", extra=SNOWFLAKE_EXTRAS)
    expected_parameters = {"account": "xy123.eu-west-1", "user": "etl", "password": "p@ss/word"}
    expected_parameters |= {"database": "DWH", "warehouse": "XS", "role": "LOADER"}
    assert configuration.credentials.to_connector_params().items() >= expected_parameters.items()
    assert configuration.keep_staged_files is False
    with pytest.raises(Problem, match="target has no account and no database"):
        resolve_configuration("snowflake", login="etl", password="secret")


@pytest.mark.parametrize("key_format", ["pem", "base64", "file"])
def test_snowflake_with_an_encrypted_key(resolve_configuration, private_key, tmp_path, key_format):
    pem = format_key(private_key, passphrase=b"passphrase")
    (tmp_path / "key.p8").write_bytes(pem)
    key_extras = {
        "pem": {"private_key_content": pem.decode()},
        "base64": {"private_key_content": base64.b64encode(pem).decode()},
        "file": {"extra__snowflake__private_key_file": str(tmp_path / "key.p8")},
    }[key_format]
    extras = SNOWFLAKE_EXTRAS | key_extras
    credentials = resolve_configuration("snowflake", login="etl", password="passphrase", extra=extras).credentials
    parameters = credentials.to_connector_params()
    assert (parameters["private_key"], parameters["password"]) == (
        format_key(private_key, serialization.Encoding.DER),
        None,
    )


def test_snowflake_views_have_upper_case_names_and_keep_the_decimals_of_rates():
    client = SimpleNamespace(
        capabilities=create_destination("snowflake", {}).capabilities(),
        make_qualified_table_name_path=lambda name, quote: ["WEBFUNNEL", name],
    )
    figures = transpile_statement(read_view_queries()["funnel_figures"], client)
    assert 'CAST("THIS"."VISITORS" AS DECIMAL(38, 12)) / NULLIF("PREVIOUS"."VISITORS", 0)' in figures
    campaigns = transpile_statement(read_view_queries()["funnel_campaign_daily"], client)
    assert 'FROM "CAMPAIGN_DAYS" AS "DAYS"' in campaigns
    assert 'JOIN "WEBFUNNEL"."ADS_CAMPAIGN_DAILY" AS "SPEND"' in campaigns


@pytest.mark.parametrize(("extras", "expected_project"), [({}, "key-project"), ({"project": "other"}, "other")])
def test_bigquery_uses_the_connections_key_and_project(resolve_configuration, private_key, extras, expected_project):
    email = "etl@key-project.iam.gserviceaccount.com"
    key = {"client_email": email, "private_key": format_key(private_key).decode(), "token_uri": "http://127.0.0.1:1"}
    configuration = resolve_configuration("bigquery", {"location": "EU"}, extra={"keyfile_dict": key, **extras})
    credentials = configuration.credentials.to_native_credentials()
    assert (configuration.project_id, configuration.location) == (expected_project, "EU")
    assert (credentials.service_account_email, credentials.scopes) == (
        email,
        ["https://www.googleapis.com/auth/bigquery"],
    )


def test_postgres_passes_libpq_parameters_only(resolve_configuration):
    extras = {"sslmode": "require", "cursor": "dictcursor"}
    fields = {"host": "db", "port": 6432, "schema": "dwh", "login": "etl", "password": "p@ss", "extra": extras}
    assert resolve_configuration("postgres", **fields).credentials.to_native_representation() == (
        "postgresql://etl:p%40ss@db:6432/dwh?connect_timeout=15&sslmode=require"
    )


def test_the_credentials_of_other_destinations_are_passed_through(resolve_configuration):
    fields = {"host": "ch", "schema": "dwh", "login": "etl", "password": "secret", "extra": {"http_port": 8443}}
    credentials = resolve_configuration("clickhouse", **fields).credentials
    assert (credentials.host, credentials.database, credentials.username) == ("ch", "dwh", "etl")
    assert (credentials.password, credentials.http_port) == ("secret", 8443)
    credentials = resolve_configuration("redshift", extra={"credentials": "redshift://etl:secret@rs/dwh"}).credentials
    assert (credentials.host, credentials.password) == ("rs", "secret")


@pytest.mark.parametrize(
    ("entry", "expected_message"),
    [
        ({"destination": "duckdb"}, "path is missing"),
        ({"destination": "bigquery"}, "connection is missing"),
        ({"destination": "postgres", "connection": "a", "path": "b"}, "path cannot be 'b'"),
        ({"destination": "postgres", "connection": "postgres://etl:secret@db"}, "connection is not a connection id"),
    ],
)
def test_an_invalid_entry_names_its_key(entry, expected_message):
    with pytest.raises(Problem, match=expected_message) as error:
        validate_section(PublishEntry, entry, "publish")
    assert "secret" not in str(error.value)


def test_a_named_pipeline_has_its_own_default_dataset():
    entry = PublishEntry(destination="bigquery", connection="google")
    assert entry.format_name(Pipeline(name="blog")) == "bigquery:google/webfunnel_blog"


def test_the_publisher_turns_telemetry_off_and_imports_neither_dlt_nor_arrow(monkeypatch):
    monkeypatch.delenv("RUNTIME__DLTHUB_TELEMETRY")
    script = (
        "import os, sys, webfunnel.publish.dlt.publisher;"
        "print(os.environ['RUNTIME__DLTHUB_TELEMETRY'], {'dlt', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "false set()\n"
