"""Export of a Postgres table for Redshift: the mapping of column names and types, and the rows as CSV."""

from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from datetime import date

from psycopg import sql

from webfunnel.problems import Problem
from webfunnel.publish.changes import REDSHIFT_DESTINATION, TableSnapshot, build_date_condition, open_snapshots
from webfunnel.publish.columns import TEXT_TYPE, build_export_expression, get_portable_type
from webfunnel.publish.relations import Column
from webfunnel.warehouse.db import Warehouse, read_sql

MAX_TEXT_BYTES = 65_535
VARCHAR_TYPE = f"varchar({MAX_TEXT_BYTES})"  # Redshift limits `text` and an unsized `varchar` to 256 bytes


class RedshiftSnapshot(TableSnapshot):
    """A table snapshot that can be read with Redshift's column names and types."""

    @property
    def column_types(self) -> dict[str, str]:
        """The Redshift type of each column, by its Redshift name."""
        return {_convert_name(column.name): _convert_type(column) for column in self.table.columns}

    @property
    def redshift_date_column(self) -> str | None:
        """The Redshift name of the table's date column."""
        return _convert_name(self.table.date_column) if self.table.date_column else None

    def iter_csv_records(self, dates: Collection[date] | None, null_marker: str) -> Generator[bytes, None, None]:
        """Yield one CSV record per row of `dates`, or of the whole table if `dates` is None.

        Raises `Problem` before the first record if a text value exceeds `MAX_TEXT_BYTES`.
        """
        date_condition = build_date_condition(self.table.date_column, dates)
        self._validate_text_lengths(date_condition)
        statement = sql.SQL(read_sql("redshift/export_csv")).format(
            expressions=sql.SQL(", ").join(map(build_export_expression, self.table.columns)),
            table=sql.Identifier(self.table.name),
            date_condition=date_condition,
            null_marker=null_marker,
        )
        with self.db.connection.cursor().copy(statement) as copy:
            yield from copy  # type: ignore[misc]

    def _validate_text_lengths(self, date_condition: sql.Composable) -> None:
        text_columns = [column for column in self.table.columns if get_portable_type(column) == TEXT_TYPE]
        if not text_columns:
            return
        template = sql.SQL("max(octet_length({}))")
        [max_lengths] = self.db.execute_template(
            "redshift/read_max_text_lengths",
            lengths=sql.SQL(", ").join(template.format(build_export_expression(column)) for column in text_columns),
            table=sql.Identifier(self.table.name),
            date_condition=date_condition,
        )
        for column, max_length in zip(text_columns, max_lengths, strict=True):
            if (max_length or 0) > MAX_TEXT_BYTES:
                raise Problem(
                    f"A value of {column.name} has {max_length:,} bytes; Redshift's limit is {MAX_TEXT_BYTES:,}.",
                    "Shorten or delete the value in Postgres, or remove that field from the load.",
                )


@contextmanager
def open_redshift_snapshot(db: Warehouse, table_name: str) -> Iterator[RedshiftSnapshot]:
    """Yield the snapshot of `open_snapshots` as a `RedshiftSnapshot`."""
    with open_snapshots(db, REDSHIFT_DESTINATION, [table_name]) as [snapshot]:
        yield RedshiftSnapshot(**vars(snapshot))


def _convert_name(postgres_name: str) -> str:
    # Redshift lowercases ASCII letters, and only those, even in a quoted identifier.
    return postgres_name.encode().lower().decode()


def _convert_type(column: Column) -> str:
    portable_type = get_portable_type(column)
    return VARCHAR_TYPE if portable_type == TEXT_TYPE else portable_type
