"""The write operation of every load: idempotent replacement of the rows that match a filter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from psycopg import sql

from webfunnel.warehouse.db import Warehouse

RowFilter = Mapping[str, Sequence[object]]
"""Allowed values by column name. A row matches if each named column has one of its allowed values."""


@dataclass(frozen=True)
class Table:
    """A table with a `loaded_at` column. `key` names its unique key's columns, and `values` its other columns."""

    name: str
    key: tuple[str, ...]
    values: tuple[str, ...]
    nullable_key: frozenset[str] = frozenset()


@dataclass(frozen=True)
class CopyText:
    """Rows already encoded in COPY's text format, which avoids psycopg's per-cell adaptation in large loads."""

    chunks: Iterable[bytes]
    all_match_filter: bool
    """Whether every row matches the row filter, which allows a direct COPY if no stored row matches it."""


def replace_rows(
    db: Warehouse, table: Table, row_filter: RowFilter, rows: Iterable[Sequence[object]] | CopyText
) -> int:
    """Replace the stored rows that match `row_filter` with the `rows` that match it, in one transaction.

    Each row lists its key columns, then its value columns. Unchanged rows are not written. A stored row that does not
    match `row_filter` is retained, even if `rows` has its key.

    Returns the number of inserted, updated and deleted rows.
    """
    db.written_tables.add(table.name)
    columns = (*table.key, *table.values)
    non_null_key = [column for column in table.key if column not in table.nullable_key]
    fragments: dict[str, sql.Composable] = {
        "table": sql.Identifier(table.name),
        "columns": _format_columns("{0}", columns),
        "incoming_columns": _format_columns("incoming.{0}", columns),
        "row_condition": build_row_condition(row_filter),
        # Unlike `is not distinct from`, arrays match nulls and can still be hash-joined.
        "keys_match": _format_columns("stored.{0} = incoming.{0}", non_null_key, " and ")
        + _format_columns(" and array[stored.{0}] = array[incoming.{0}]", table.nullable_key, ""),
        "or_values_differ": _format_columns(" or stored.{0} is distinct from incoming.{0}", table.values, ""),
        "assignments": _format_columns("{0} = differences.{0}, ", table.values, ""),
    }
    with db.transaction():
        if isinstance(rows, CopyText) and rows.all_match_filter and not has_rows(db, table, row_filter):
            return _copy_rows(db, sql.SQL("copy {table} ({columns}) from stdin").format(**fragments), rows)
        db.execute_template("warehouse/create_incoming", **fragments)
        _copy_rows(db, sql.SQL("copy pg_temp.incoming from stdin"), rows)
        [(changed_row_count,)] = db.execute_template("warehouse/apply_differences", **fragments)
    return int(changed_row_count)


def has_rows(db: Warehouse, table: Table, row_filter: RowFilter) -> bool:
    """Return whether any stored row of `table` matches `row_filter`."""
    [(exists,)] = db.execute_template(
        "warehouse/has_rows", table=sql.Identifier(table.name), row_condition=build_row_condition(row_filter)
    )
    return bool(exists)


def build_row_condition(row_filter: RowFilter) -> sql.Composed:
    """Return `row_filter` as a SQL condition on a table with the alias `stored`."""
    template = sql.SQL("stored.{} = any({})")
    predicates = [template.format(sql.Identifier(column), list(values)) for column, values in row_filter.items()]
    return sql.SQL(" and ").join([sql.SQL("true"), *predicates])


def _copy_rows(db: Warehouse, statement: sql.SQL | sql.Composed, rows: Iterable[Sequence[object]] | CopyText) -> int:
    cursor = db.connection.cursor()
    with cursor.copy(statement) as copy:
        if isinstance(rows, CopyText):
            for chunk in rows.chunks:
                copy.write(chunk)
        else:
            for row in rows:
                copy.write_row(row)
    return cursor.rowcount


def _format_columns(template: str, columns: Iterable[str], separator: str = ", ") -> sql.Composed:
    return sql.SQL(separator).join(sql.SQL(template).format(sql.Identifier(column)) for column in columns)
