"""The column types that every destination has, and the conversion of Postgres's other types to them."""

import re

from psycopg import sql

from webfunnel.publish.relations import Column

MAX_PRECISION = 38
TEXT_TYPE = "text"
DEFAULT_NUMERIC_TYPE = f"numeric({MAX_PRECISION},12)"  # other databases give an unsized `numeric` a scale of 0 to 9
NUMERIC_PATTERN = re.compile(r"numeric\((\d+),(\d+)\)")
IDENTICAL_TYPES = {
    "boolean",
    "smallint",
    "integer",
    "bigint",
    "real",
    "double precision",
    "date",
    "timestamp without time zone",
    "timestamp with time zone",
}


def get_portable_type(column: Column) -> str:
    """Return the Postgres name of the type that `column` is published as."""
    if column.postgres_type in IDENTICAL_TYPES:
        return column.postgres_type
    if match := NUMERIC_PATTERN.fullmatch(column.postgres_type):
        precision, scale = map(int, match.groups())
        return column.postgres_type if scale < precision <= MAX_PRECISION else DEFAULT_NUMERIC_TYPE
    return DEFAULT_NUMERIC_TYPE if column.postgres_type == "numeric" else TEXT_TYPE


def build_export_expression(column: Column) -> sql.Composable:
    """Return the Postgres expression that casts `column` to its portable type. An array becomes JSON text."""
    identifier, portable_type = sql.Identifier(column.name), get_portable_type(column)
    if column.postgres_type.endswith("[]"):
        return sql.SQL("to_jsonb({})::text").format(identifier)
    if portable_type == column.postgres_type:
        return identifier
    return sql.SQL("{}::{}").format(identifier, sql.SQL(portable_type))
