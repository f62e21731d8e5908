"""Check that every table and every file of the store equals the reference load's."""

import json
from collections import Counter

import pyarrow.parquet as pq

from tests.soak.deployment import SCHEMA
from tests.soak.reference_load import REFERENCE_NAME
from tests.soak.source_data import EXPIRING_DATES

# These record when or how often data was fetched, not the data.
IGNORED_TABLES = {"ga4_properties", "ads_listings", "redshift_due", "redshift_tables"}
IGNORED_COLUMNS = ["loaded_at", "fetched_at", "source_modified_at", "version", "store_mark"]
LIST_TABLES = "select table_name from information_schema.tables where table_schema = %s and table_type = 'BASE TABLE'"


def read_actual_and_expected(deployment):
    """Return the simulation's rows and the reference load's, each by table or file."""
    actual = _read_rows(deployment, SCHEMA, deployment.directory / "store")
    expected = _read_rows(deployment, REFERENCE_NAME, deployment.directory / REFERENCE_NAME / "store")
    return actual, expected


def find_differences(actual, expected):
    for name in sorted(actual.keys() | expected.keys()):
        actual_rows, expected_rows = Counter(actual.get(name, ())), Counter(expected.get(name, ()))
        for verb, rows in (("has", actual_rows - expected_rows), ("lacks", expected_rows - actual_rows)):
            if rows:
                yield f"Unlike the reference load, {name} {verb} {rows.total()} rows, such as {min(rows)[:400]}"


def generate_mutations(actual, expected):
    """Yield, for each table that has rows, the inputs with one of its rows changed."""
    for name, rows in actual.items():
        if rows:
            yield f"a changed row of {name}", (actual | {name: [f"{rows[0]}1", *rows[1:]]}, expected)


def _read_rows(deployment, schema, store):
    tables = {}
    for name in {name for (name,) in deployment.execute_sql(LIST_TABLES, schema)} - IGNORED_TABLES:
        rows = deployment.execute_sql(
            f"select to_jsonb(record) - %s::text[] as row from {schema}.{name} as record", IGNORED_COLUMNS
        )
        tables[name] = [json.dumps(_normalize_retained_status(row)) for (row,) in rows]
    for file in filter(lambda path: path.is_file(), store.rglob("*")):
        tables[str(file.relative_to(store))] = list(map(str, pq.read_table(file).to_pylist()))
    return tables


def _normalize_retained_status(row):
    """Treat the load state `kept` of an expired date as `loaded`. Its values must still be equal."""
    is_retained = row.get("outcome") == "kept" and row["date"] in map(str, EXPIRING_DATES)
    return row | {"outcome": "loaded"} if is_retained else row
