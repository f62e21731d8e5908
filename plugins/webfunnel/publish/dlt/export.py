"""Export of a Postgres table for dlt: its columns as an Arrow schema, and its pending rows as Arrow batches."""

import re
from collections.abc import Generator
from uuid import uuid4

import pyarrow as pa
from psycopg import sql

from webfunnel.problems import Problem
from webfunnel.publish.changes import TableSnapshot, build_date_condition
from webfunnel.publish.columns import NUMERIC_PATTERN, build_export_expression, get_portable_type
from webfunnel.publish.relations import Column, Relation
from webfunnel.warehouse.db import read_sql

BATCH_ROW_COUNT = 20_000
ARROW_TYPES = {
    "boolean": pa.bool_(),
    **dict.fromkeys(["smallint", "integer", "bigint"], pa.int64()),
    **dict.fromkeys(["real", "double precision"], pa.float64()),
    "date": pa.date32(),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": pa.timestamp("us", "UTC"),
    "text": pa.string(),
}


def convert_name(postgres_name: str) -> str:
    """Return a column's name in the destination: in lower case, with `_` for each character that is not a word's."""
    return re.sub(r"\W", "_", postgres_name.lower())


def build_arrow_schema(table: Relation) -> pa.Schema:
    """Return the table's columns in the destination. Raises `Problem` if two get the same name."""
    postgres_names: dict[str, str] = {}
    for column in table.columns:
        if (other_name := postgres_names.setdefault(convert_name(column.name), column.name)) != column.name:
            raise Problem(
                f"The columns {other_name!r} and {column.name!r} are both {convert_name(column.name)} in dlt.",
                "Give one of them another name in the settings.",
            )
    return pa.schema(zip(postgres_names, map(_get_arrow_type, table.columns), strict=True))


def iter_batches(snapshot: TableSnapshot) -> Generator[pa.Table, None, None]:
    """Yield the rows of the pending dates, `BATCH_ROW_COUNT` at a time."""
    table, schema = snapshot.table, build_arrow_schema(snapshot.table)
    order_clause = sql.SQL("order by {}").format(sql.Identifier(table.date_column)) if table.date_column else None
    statement = sql.SQL(read_sql("publish/export_rows")).format(
        expressions=sql.SQL(", ").join(map(build_export_expression, table.columns)),
        table=sql.Identifier(table.name),
        date_condition=build_date_condition(table.date_column, snapshot.pending_dates),
        order_clause=order_clause or sql.SQL(""),
    )
    with snapshot.db.connection.cursor(f"export_{uuid4().hex}") as cursor:
        cursor.execute(statement)
        while rows := cursor.fetchmany(BATCH_ROW_COUNT):
            yield pa.table(list(zip(*rows, strict=True)), schema=schema)


def _get_arrow_type(column: Column) -> pa.DataType:
    portable_type = get_portable_type(column)
    match = NUMERIC_PATTERN.fullmatch(portable_type)
    return pa.decimal128(*map(int, match.groups())) if match else ARROW_TYPES[portable_type]
