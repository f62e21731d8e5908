# mypy: disable-error-code="import-not-found"
"""Runs local-bigquery in its own environment, patched to support partition writes. The argument is the port."""

import re
import sys
from datetime import date
from functools import partial
from importlib.resources import files
from typing import Any
from uuid import uuid4

import duckdb
import uvicorn
from local_bigquery import app
from local_bigquery.catalog import datasets, metadata, names, tabledata, tables
from local_bigquery.engine import database, results, types
from local_bigquery.errors import BigQueryError, already_exists, not_found
from local_bigquery.models import Table
from local_bigquery.sql import dialect

Reference = tuple[str, str, str]
DUCKLAKE = files("duckdb_extension_ducklake") / f"extensions/v{duckdb.__version__}/ducklake.duckdb_extension"
original_write, original_get, original_list_rows = tables.write, tables.get, tabledata.list_rows
original_list_objects = database.objects


def connect_offline(connect: Any, config: dict[str, Any] | None = None) -> Any:
    """Return a connection with the packaged ducklake extension loaded. DuckDB still verifies its signature."""
    connection = connect(config={"autoinstall_known_extensions": False})
    for setting, value in (config or {}).items():
        connection.execute(f"SET GLOBAL {setting} = ?", [value])
    connection.load_extension(str(DUCKLAKE))
    return connection


def write_table(
    cursor: Any, query: str, params: Any, reference: Reference, config: Any, *args: Any, **kwargs: Any
) -> bool:
    """Write the result of a query or load job, and return whether the table was created."""
    project, dataset, decorated_name = reference
    if dataset == tables.RESULTS:
        return bool(original_write(cursor, query, params, reference, config, *args, **kwargs))
    name, is_partition, partition = decorated_name.partition("$")
    reference = project, dataset, name
    datasets.get(project, dataset)
    stored = tables.load(*reference) if tables.exists(*reference) else None
    if stored:
        check_layout(stored, config)
    if is_partition:
        write_partition(cursor, query, params, reference, config, partition, stored)
    else:
        original_write(cursor, query, params, reference, config, *args, **kwargs)
    tables.annotate(reference, Table(lastModifiedTime=metadata.now()))
    return stored is None


def check_layout(stored: Any, config: Any) -> None:
    """Raise if the partitioning or clustering in `config` differs from that of the `stored` table."""

    def format_layout(layout: Any) -> str:
        partitioning, clustering = layout.timePartitioning, layout.clustering
        interval = (
            f"interval(type:{(partitioning.type or 'DAY').lower()},field:{partitioning.field})"
            if partitioning
            else "none"
        )
        return interval + (f" clustering({','.join(clustering.fields)})" if clustering else "")

    if (config.timePartitioning or config.clustering) and format_layout(stored) != format_layout(config):
        raise BigQueryError(
            "invalid",
            f"Incompatible table partitioning specification. "
            f"Expects partitioning specification {format_layout(stored)}, "
            f"but input partitioning specification is {format_layout(config)}",
        )


def write_partition(
    cursor: Any, query: str, params: Any, reference: Reference, config: Any, partition: str, stored: Any
) -> None:
    """Write the result of `query` to one daily partition, creating the table if it does not exist."""
    label, table = names.label(*reference), tables.name(*reference)
    if not stored and config.createDisposition == "CREATE_NEVER":
        raise not_found("Table", label)
    partition_filter = build_partition_filter(partition, (stored or config).timePartitioning)
    staged = tables.name(reference[0], tables.RESULTS, uuid4().hex)
    results.materialise(cursor, query, staged, params)
    incoming = cursor.sql(f"FROM {staged}")
    layout = tables.layout(incoming.columns, config, "WRITE_APPEND")
    if cursor.sql(f"FROM {staged} WHERE ({partition_filter}) IS NOT TRUE LIMIT 1").fetchone():
        raise BigQueryError(
            "invalid", f"Some rows belong to different partitions rather than destination partition {partition}"
        )
    with database.writing(*reference):
        if not tables.exists(*reference):
            cursor.execute(f"CREATE TABLE {table} AS FROM {staged}")
            tables.annotate(reference, layout)
            return
        check_types(reference, incoming)
        tables.evolve(cursor, reference, incoming, config.schemaUpdateOptions, "Invalid schema update. ")
        requires_empty = config.writeDisposition in (None, "WRITE_EMPTY")
        if requires_empty and cursor.sql(f"FROM {table} WHERE {partition_filter} LIMIT 1").fetchone():
            raise already_exists("Table", f"{label}${partition}")
        delete_statement = (
            "" if config.writeDisposition == "WRITE_APPEND" else f"DELETE FROM {table} WHERE {partition_filter};"
        )
        cursor.execute(f"BEGIN; {delete_statement} INSERT INTO {table} BY NAME FROM {staged}; COMMIT")


def get_table(project: str, dataset: str, name: str, *args: Any, **kwargs: Any) -> Any:
    """Return the table with a corrected row count, because the emulator's count includes deleted rows."""
    table = original_get(project, dataset, name, *args, **kwargs)
    if table.numRows in (None, "0"):
        return table
    [(row_count,)] = database.fetch(f"SELECT count(*) FROM {tables.name(project, dataset, name)}")
    return table.replace(numRows=str(row_count))


def list_objects(project: str, dataset: str, name: str | None = None) -> Any:
    """Return the name, kind and row count of each match. The original scans every catalog, even for one table."""
    stored = name and metadata.load(Table, project, dataset, name)
    if not name or (project != "emulator" and (not stored or stored.view)):
        return original_list_objects(project, dataset, name)
    try:
        return database.fetch(f"SELECT ?, 'TABLE', count(*) FROM {database.quote(project, dataset, name)}", [name])
    except duckdb.CatalogException:
        return []


def list_columns(project: str, dataset: str, name: str) -> list[Any]:
    """Return the fields of a table. The original scans the columns of every catalog."""
    table = tables.name(project, dataset, name)
    with database.cursor() as cursor:
        try:
            relation = cursor.sql(f"FROM {table} LIMIT 0")
        except duckdb.CatalogException:
            raise not_found("Table", names.label(project, dataset, name)) from None
        nullable = [row[2] == "YES" for row in cursor.execute(f"DESCRIBE {table}").fetchall()]
        return [
            types.field(column, column_type, not is_nullable)
            for column, column_type, is_nullable in zip(relation.columns, relation.types, nullable, strict=True)
            if column != tables.INGESTION_TIME or dataset == tables.RESULTS
        ]


def list_rows(project: str, dataset: str, decorated_name: str, *args: Any, **kwargs: Any) -> Any:
    """Return a page of rows of a table, or of one partition if the name has a `$` decorator."""
    name, is_partition, partition = decorated_name.partition("$")
    if not is_partition:
        return original_list_rows(project, dataset, name, *args, **kwargs)
    partition_filter = build_partition_filter(partition, tables.load(project, dataset, name).timePartitioning)
    copy_reference = project, tables.RESULTS, uuid4().hex
    table = tables.name(project, dataset, name)
    database.execute(f"CREATE TABLE {tables.name(*copy_reference)} AS FROM {table} WHERE {partition_filter}")
    return original_list_rows(*copy_reference, *args, **kwargs)


def build_partition_filter(partition: str, partitioning: Any) -> str:
    """Return the SQL condition that selects the rows of `partition`."""
    if not partitioning:
        raise BigQueryError("invalid", "Cannot write to a partition of a table that is not partitioned.")
    if not partitioning.field or partitioning.type not in (None, "DAY"):
        raise BigQueryError("notImplemented", "The fake server supports only DAY partitioning by a column.")
    if not re.fullmatch("[0-9]{8}", partition):
        raise BigQueryError("invalid", f"Invalid date partitioned partition key: {partition}")
    return f"CAST({database.quote(partitioning.field)} AS DATE) = DATE '{date.fromisoformat(partition)}'"


def check_types(reference: Reference, incoming: Any) -> None:
    """Raise if a column of `incoming` has a different type in the stored table."""
    stored_types = {field.name: types.bigquery_type(field) for field in tables.columns(*reference)}
    for column, column_type in zip(incoming.columns, incoming.types, strict=True):
        new_type = types.bigquery_type(types.field(column, column_type))
        if stored_types.get(column, new_type) != new_type:
            raise BigQueryError(
                "invalid",
                f"Invalid schema update. Field {column} has changed type from {stored_types[column]} to {new_type}",
            )


if __name__ == "__main__":
    duckdb.connect = partial(connect_offline, duckdb.connect)
    # These macros download the spatial extension.
    dialect.FUNCTIONS[:] = [path for path in dialect.FUNCTIONS if path.stem != "geography"]
    tables.write, tables.get, tabledata.list_rows = write_table, get_table, list_rows
    database.objects, tables.columns = list_objects, list_columns
    database.connection()
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False)
