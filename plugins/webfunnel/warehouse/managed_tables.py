"""Tables whose columns are defined by the settings. Rows of another definition are archived, never deleted."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import psycopg
from psycopg import sql
from psycopg.types.json import Jsonb
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_fixed

from webfunnel.problems import Problem, RetryableError
from webfunnel.warehouse.db import Warehouse, read_sql
from webfunnel.warehouse.replace import RowFilter, Table, build_row_condition, has_rows

SQL_TYPES = {"integer": "bigint", "float": "double precision"}
LAYOUT_TABLES = {"report": "ga4_report_layouts", "ads": "ads_layouts", "query": "export_layouts"}
COLUMN_SECTIONS = ("key", "values")
MAX_KEY_TEXT_BYTES = 2_000  # shared by a key's text columns, as a btree entry holds about 2,700 bytes
LOCK_TIMEOUT_MS = 1_100  # above the default deadlock_timeout, after which Postgres cancels a blocking autovacuum
LOCK_ATTEMPTS = 5
LOCK_RETRY_DELAY_SECONDS = 2

TableSchema = dict[str, Any]
"""A stored layout. `key` and `values` map each column to its source field and options; other keys select the rows."""


@dataclass(frozen=True)
class ManagedTable:
    """The methods that change it require a transaction that holds the advisory lock named `table.name`."""

    db: Warehouse
    kind: str
    """The `kind` of its load state, whose items start with the table's name and a space."""
    table: Table
    types: Mapping[str, str]
    index: Sequence[str]
    """The key columns in index order. The period precedes the other dimensions, so a date range is contiguous."""
    layout: TableSchema
    period_column: str | None = None
    """Is indexed by value even if it is text, because row filters use it."""

    def apply_schema(self) -> list[str]:
        """Create or alter the table to match `layout`. Return a warning if rows were archived."""
        stored_layout, new_layout = self._read_stored_layout(), self.layout
        if stored_layout and stored_layout["key"] == new_layout["key"]:
            self._convert_key_constraint()
        if stored_layout == new_layout:
            return []
        warnings = []
        if stored_layout is None:
            self._create_table()
        elif _is_additive_change(stored_layout, new_layout):
            self._add_columns(name for name in self.table.values if name not in stored_layout["values"])
            new_layout = new_layout | {"values": stored_layout["values"] | new_layout["values"]}
        else:
            columns_changed = any(stored_layout[section] != new_layout[section] for section in COLUMN_SECTIONS)
            reason = "its columns or its grain changed" if columns_changed else "it selects other rows"
            warnings = self.archive_rows({}, reason)
            self._replace_columns(stored_layout)
            self.db.execute_file("warehouse/invalidate_load_state", kind=self.kind, name=self.table.name)
        self._execute_template("warehouse/save_layout", layout=sql.Literal(Jsonb(new_layout)))
        return warnings

    def keeps_stored_rows(self) -> bool:
        """Return whether the table exists and `apply_schema` will keep its rows, instead of archiving them."""
        stored_layout = self._read_stored_layout()
        return stored_layout is not None and _is_additive_change(stored_layout, self.layout)

    def archive_rows(self, row_filter: RowFilter, reason: str) -> list[str]:
        """Move the rows that match `row_filter` to a new archive table. Return a warning if there were any."""
        if not has_rows(self.db, self.table, row_filter):
            return []
        archive = self.db.fetch_one("warehouse/find_archive_name", name=self.table.name).archive
        row_count = self._execute_template(
            "warehouse/archive_rows", archive=sql.Identifier(archive), row_condition=build_row_condition(row_filter)
        ).rowcount
        return [f"{row_count:,} rows of {self.table.name} were moved to {archive}, because {reason}."]

    def count_rows_by_date(
        self, row_filter: RowFilter, date_column: str, dates: Iterable[date], format_date: Callable[[date], str] = str
    ) -> dict[date, int]:
        """Return the number of rows that match `row_filter` and describe each date. Dates without rows are omitted.

        `format_date` returns a date's value in `date_column`, which all dates of a week or month share.
        A table that does not exist, or has another key than `layout`, has no such rows.
        """
        stored_layout = self._read_stored_layout()
        if stored_layout and stored_layout["key"] != self.layout["key"]:
            return {}
        values_by_date = {day: format_date(day) for day in dates}
        values = sorted(set(values_by_date.values()))
        try:
            with self.db.transaction():  # a savepoint, so that the error does not abort the caller's transaction
                cursor = self._execute_template(
                    "warehouse/count_rows_by_value",
                    column=sql.Identifier(date_column),
                    values=sql.Literal(values),
                    row_condition=build_row_condition({**row_filter, date_column: values}),
                )
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
            return {}
        row_counts = {values[position - 1]: row_count for position, row_count in cursor}
        return {day: row_counts[value] for day, value in values_by_date.items() if value in row_counts}

    @property
    def _constraint_name(self) -> sql.Identifier:
        return sql.Identifier(f"{self.table.name}__key")

    @property
    def _index_name(self) -> sql.Identifier:
        return sql.Identifier(f"{self.table.name}__idx")

    @property
    def _unbounded_key_columns(self) -> list[str]:
        """The key columns that hold the source's text, which may have any length."""
        return [
            name
            for name, (source_field, *_) in self.layout["key"].items()
            if source_field and self.types[name] == "text" and name != self.period_column
        ]

    def _read_stored_layout(self) -> TableSchema | None:
        return next((layout for (layout,) in self._execute_template("warehouse/read_layout")), None)

    def _create_table(self) -> None:
        columns = sql.SQL(", ").join(map(self._build_column_definition, (*self.table.key, *self.table.values)))
        try:
            self._execute_template("warehouse/create_managed_table", columns=columns)
        except psycopg.errors.DuplicateTable:
            raise Problem(
                f'A relation named "{self.table.name}" already exists, and webfunnel did not create it.',
                "Choose another name in the settings.",
            ) from None
        self._create_key()

    def _replace_columns(self, stored_layout: TableSchema) -> None:
        """Alter the empty table instead of recreating it, to preserve grants and the views on unchanged columns."""
        unchanged_columns = {
            name
            for section in COLUMN_SECTIONS
            for name, definition in stored_layout[section].items()
            if self.layout[section].get(name) == definition
        }
        self._alter_table(sql.SQL("drop constraint if exists {}").format(self._constraint_name))
        self.db.connection.execute(sql.SQL("drop index if exists {}").format(self._index_name))
        for name in (stored_layout["key"] | stored_layout["values"]).keys() - unchanged_columns:
            try:
                self._alter_table(sql.SQL("drop column if exists {}").format(sql.Identifier(name)))
            except psycopg.errors.DependentObjectsStillExist as error:
                raise Problem(
                    f"The column {name} must be dropped, but {error.diag.message_detail}.",
                    "Alter or drop the dependent object, or give the changed report a new name. Nothing was changed.",
                ) from None
        self._add_columns(name for name in (*self.table.key, *self.table.values) if name not in unchanged_columns)
        for name in self.table.nullable_key & unchanged_columns:
            self._alter_table(sql.SQL("alter column {} drop not null").format(sql.Identifier(name)))
        self._create_key()

    def _add_columns(self, columns: Iterable[str]) -> None:
        for column in columns:
            self._alter_table(sql.SQL("add column {}").format(self._build_column_definition(column)))

    def _build_column_definition(self, column: str) -> sql.Composed:
        is_required = column in self.table.key and column not in self.table.nullable_key
        sql_type = SQL_TYPES.get(self.types[column], self.types[column]) + (" not null" if is_required else "")
        return sql.SQL("{} {}").format(sql.Identifier(column), sql.SQL(sql_type))

    def _create_key(self) -> None:
        """Add a unique key: a constraint, or an index that has the digests of long texts if there may be any."""
        unbounded_columns = self._unbounded_key_columns

        def build_expression(name: str) -> sql.Composable:
            if name not in unbounded_columns:
                return sql.Identifier(name)
            return sql.SQL(read_sql("warehouse/bounded_key_expression")).format(
                column=sql.Identifier(name), max_bytes=MAX_KEY_TEXT_BYTES // len(unbounded_columns)
            )

        key = sql.SQL(", ").join(map(build_expression, self.index))
        if unbounded_columns:
            statement = sql.SQL("create unique index {} on {} ({})")
            self.db.connection.execute(statement.format(self._index_name, sql.Identifier(self.table.name), key))
            # Without a primary key, logical replication needs this to publish updates and deletes.
            self._alter_table(sql.SQL("replica identity full"))
        else:
            constraint_type = sql.SQL("unique" if self.table.nullable_key else "primary key")
            self._alter_table(sql.SQL("add constraint {} {} ({})").format(self._constraint_name, constraint_type, key))

    def _convert_key_constraint(self) -> None:
        """Replace the constraint that earlier releases put on unbounded columns. Readers continue during the build."""
        if self._unbounded_key_columns and self._execute_template("warehouse/has_key_constraint").fetchone() == (True,):
            self._create_key()
            self._alter_table(sql.SQL("drop constraint {}").format(self._constraint_name))

    def _alter_table(self, action: sql.Composable) -> None:
        self._lock_table()
        self.db.connection.execute(sql.SQL("alter table {} {}").format(sql.Identifier(self.table.name), action))

    def _lock_table(self) -> None:
        """Lock the table exclusively until the transaction ends. Between attempts, queued readers proceed."""
        try:
            for attempt in Retrying(
                retry=retry_if_exception_type(psycopg.errors.LockNotAvailable),
                stop=stop_after_attempt(LOCK_ATTEMPTS),
                wait=wait_fixed(LOCK_RETRY_DELAY_SECONDS),
                reraise=True,
            ):
                with attempt, self.db.transaction():
                    self._execute_template("warehouse/lock_table", timeout_ms=sql.Literal(LOCK_TIMEOUT_MS))
        except psycopg.errors.LockNotAvailable:
            sessions = [
                f"pid {pid} ({', '.join(filter(None, details))})"
                for pid, *details in self._execute_template("warehouse/list_lock_holders")
            ]
            raise RetryableError(
                f"The table {self.table.name} must be altered, but was locked during {LOCK_ATTEMPTS} attempts, "
                f"by {', '.join(sessions) or 'a transaction that has since ended'}.",
                "End that transaction, for example with pg_terminate_backend(pid). Nothing was changed.",
            ) from None

    def _execute_template(self, template: str, **fragments: sql.Composable) -> psycopg.Cursor[Any]:
        name, layouts = self.table.name, sql.Identifier(LAYOUT_TABLES[self.kind])
        return self.db.execute_template(
            template, table=sql.Identifier(name), name=sql.Literal(name), layouts=layouts, **fragments
        )


def _is_additive_change(stored_layout: TableSchema, new_layout: TableSchema) -> bool:
    # The currency column has no source field. It depends on a property's metadata, so its absence is no change.
    keeps_values = all(
        new_layout["values"].get(name) == definition
        for name, definition in stored_layout["values"].items()
        if definition[0]
    )
    return keeps_values and all(stored_layout[key] == new_layout[key] for key in new_layout.keys() - {"values"})
