from datetime import date

import pyarrow as pa
import pytest
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from sandbox.bigquery import FakeBigQueryServer
from sandbox.events import Event, make_events

SHARD = "my-project.analytics_1.events_20250301"
DAY = date(2025, 3, 1)
EVENTS = make_events([Event(DAY, "a", "view", params={"n": 7}), Event(DAY, "a", "buy"), Event(DAY, None, "view")])


@pytest.fixture(scope="module")
def server():
    with FakeBigQueryServer() as server:
        server.load_table(SHARD, EVENTS)
        server.create_client().create_dataset("store")
        yield server


@pytest.fixture
def client(server, monkeypatch):
    server.reset()
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", server.host)
    with bigquery.Client("my-project", AnonymousCredentials()) as client:
        yield client


def fetch_rows(client, sql):
    return [tuple(row.values()) for row in client.query(sql).to_arrow(create_bqstorage_client=False).to_pylist()]


def write_query_result(client, destination, select, **options):
    defaults = {
        "write_disposition": "WRITE_TRUNCATE",
        "time_partitioning": bigquery.TimePartitioning(field="day"),
        "clustering_fields": ["n"],
    }
    config = bigquery.QueryJobConfig(destination=f"my-project.store.{destination}", **defaults | options)
    return client.query(select, config).result()


def build_numbers_query(day, *values):
    return f"SELECT DATE '2025-03-0{day}' AS day, n FROM UNNEST({list(values)}) AS n"


def test_load_preserves_nested_fields_and_reload_updates_modified(server, client):
    table = "other-project.new_dataset.events_20250302"
    server.load_table(table, EVENTS.slice(0, 1))
    before = client.get_table(table)
    server.load_table(table, EVENTS)
    after = client.get_table(table)
    assert (before.num_rows, after.num_rows, after.modified > before.modified) == (1, 3, True)
    assert client.list_rows(after).to_arrow(create_bqstorage_client=False).to_pylist() == EVENTS.to_pylist()
    assert [item.table_id for item in client.list_tables("other-project.new_dataset")] == ["events_20250302"]
    assert server.requests == []


def test_a_write_to_a_partition_creates_the_table_and_replaces_only_that_day(client):
    write_query_result(client, "days$20250301", build_numbers_query(1, 1, 2))
    write_query_result(client, "days$20250302", build_numbers_query(2, 3))
    assert write_query_result(client, "days$20250301", build_numbers_query(1, 4)).total_rows == 1
    write_query_result(client, "days$20250302", build_numbers_query(2, 5), write_disposition="WRITE_APPEND")
    assert fetch_rows(client, "SELECT n FROM store.days ORDER BY day, n") == [(4,), (3,), (5,)]
    write_query_result(client, "days$20250301", build_numbers_query(1, 0) + " WHERE FALSE")
    table = client.get_table("store.days")
    assert (table.time_partitioning.field, table.clustering_fields, table.num_rows) == ("day", ["n"], 2)


@pytest.mark.parametrize(
    ("select", "options", "message"),
    [
        (build_numbers_query(2, 9), {}, "Some rows belong to different partitions"),
        (build_numbers_query(1, "text"), {}, "Field n has changed type"),
        (f"SELECT *, 1 AS extra FROM ({build_numbers_query(1, 9)})", {}, "Cannot add fields"),
        (build_numbers_query(1, 9), {"clustering_fields": ["day"]}, "Incompatible table partitioning"),
    ],
)
def test_rejected_write_leaves_the_partition_unchanged(client, select, options, message):
    schema = [bigquery.SchemaField("day", "DATE"), bigquery.SchemaField("n", "INT64")]
    table = bigquery.Table("my-project.store.unchanged", schema)
    table.time_partitioning, table.clustering_fields = bigquery.TimePartitioning(field="day"), ["n"]
    client.create_table(table, exists_ok=True)
    write_query_result(client, "unchanged$20250301", build_numbers_query(1, 1))
    with pytest.raises(exceptions.BadRequest, match=message):
        write_query_result(client, "unchanged$20250301", select, **options)
    assert fetch_rows(client, "SELECT n FROM store.unchanged") == [(1,)]


def test_nested_rows_are_written_from_a_query_with_parameters(client):
    select = f"""
        SELECT @day AS day, batch_event_index AS n,
            ARRAY(SELECT AS STRUCT p.key, p.value.int_value FROM UNNEST(event_params) AS p WHERE p.key = 'n') AS params
        FROM `{SHARD}` QUALIFY ROW_NUMBER() OVER (PARTITION BY event_name ORDER BY batch_event_index) = 1
    """
    write_query_result(
        client, "nested$20250301", select, query_parameters=[bigquery.ScalarQueryParameter("day", "DATE", DAY)]
    )
    assert fetch_rows(client, "SELECT params FROM store.nested ORDER BY n") == [
        ([{"key": "n", "int_value": 7}],),
        ([],),
    ]


@pytest.mark.parametrize(
    "run_query",
    [
        lambda client, *job: client.query(*job).result(),
        lambda client, sql, config: client.query_and_wait(sql, job_config=config),
    ],
)
def test_maximum_bytes_billed_is_recorded_and_enforced(server, client, run_query):
    server.set_bytes_per_query(1000)
    assert run_query(client, "SELECT 1", bigquery.QueryJobConfig(maximum_bytes_billed=1000)).total_rows == 1
    with pytest.raises(exceptions.GoogleAPICallError, match=r"bytes billed: 999\. 1000 or higher") as raised:
        run_query(client, "SELECT 1", bigquery.QueryJobConfig(maximum_bytes_billed=999))
    assert raised.value.errors[0]["reason"] == "bytesBilledLimitExceeded"
    assert [request["query"]["maximumBytesBilled"] for request in server.requests] == ["1000", "999"]


@pytest.mark.parametrize("status", [403, 404, 503])
def test_injected_failure_applies_once_to_the_matching_call(server, client, status):
    server.inject_failure(status, when=lambda call: call.path.endswith("/events_20250301"))
    client.get_dataset("store", retry=None)
    with pytest.raises(exceptions.GoogleAPICallError) as raised:
        client.get_table(SHARD, retry=None)
    assert (raised.value.code, client.get_table(SHARD).num_rows) == (status, 3)


def test_callback_can_drop_a_table_before_its_query_runs(server, client):
    server.load_table("my-project.store.dropped", pa.table({"n": [1]}))
    server.before_response(lambda call: call.configuration and server.drop_table("my-project.store.dropped"))
    with pytest.raises(exceptions.NotFound, match="dropped"):
        fetch_rows(client, "SELECT n FROM store.dropped")
