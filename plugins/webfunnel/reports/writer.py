"""Write fetched rows to a report's table, and rows with `(other)` in a typed dimension to `ga4_other_rows`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from psycopg import Cursor, sql
from psycopg.types.json import Jsonb

from webfunnel.dates import DateRange
from webfunnel.ga4.periods import parse_period_start
from webfunnel.ga4.responses import OTHER
from webfunnel.loads.date_loads import WriteResult
from webfunnel.reports.encoder import OtherRow
from webfunnel.reports.fetch import ReportSlice
from webfunnel.reports.query import ReportQuery
from webfunnel.reports.spec import LOAD_KIND
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.managed_tables import ManagedTable
from webfunnel.warehouse.replace import CopyText, RowFilter, Table, build_row_condition, has_rows, replace_rows

OTHER_ROWS = Table(
    "ga4_other_rows", key=("report", "property_id", "date_range", "first_day", "dimensions"), values=("metrics",)
)
OTHER_ROWS_WARNING = "Some rows have (other) instead of a date or number. They are stored in ga4_other_rows."
ARCHIVE_REASON = "they were loaded under another definition"


@dataclass(frozen=True)
class FetchedRows:
    """The rows of one fetch, and the requests that returned them."""

    spool: Spool
    slices: Sequence[ReportSlice]


@dataclass(frozen=True)
class Replacement:
    """The stored rows of one property that a write affects."""

    replaced_rows: RowFilter
    replaced_other_rows: RowFilter
    """In `ga4_other_rows`."""
    archived_rows: RowFilter | None
    includes_all_fetched: bool
    """Whether every fetched row matches `replaced_rows`."""


@dataclass(frozen=True)
class ReportWriter:
    """The rows and state of a report on one property. `write_rows` requires the advisory lock of its table."""

    db: Warehouse
    query: ReportQuery
    property_id: int

    def write_rows(self, rows: FetchedRows, replacement: Replacement) -> WriteResult:
        """Apply the report's schema, then archive and replace the rows that `replacement` selects."""
        table, property_filter = self._build_table(), {"property_id": [self.property_id]}
        archive_warnings = table.apply_schema()
        if replacement.archived_rows is not None:
            archive_warnings += table.archive_rows({**property_filter, **replacement.archived_rows}, ARCHIVE_REASON)
        other_warnings = self._replace_other_rows(rows.slices, {**property_filter, **replacement.replaced_other_rows})
        copy_text = CopyText(rows.spool.iter_chunks(), replacement.includes_all_fetched)
        rows_changed = replace_rows(self.db, table.table, {**property_filter, **replacement.replaced_rows}, copy_text)
        return WriteResult(
            rows_changed=rows_changed or int(bool(archive_warnings)),  # archiving changes the table too
            rows_fetched=sum(report_slice.row_count for report_slice in rows.slices),
            warnings=[*archive_warnings, *other_warnings],
        )

    def count_rows_by_date(self, dates: DateRange, format_date: Callable[[date], str]) -> dict[date, int]:
        """Return the property's row count in the period of each date. `format_date` returns its stored value."""
        assert self.query.period_column
        row_filter = {"property_id": [self.property_id]}
        return self._build_table().count_rows_by_date(row_filter, self.query.period_column.name, dates, format_date)

    def read_range_names(self, table_name: str) -> set[str]:
        """Return the distinct values of `date_range` in the table, or none if it has no such column yet."""
        if not self._has_text_column(table_name, "date_range"):
            return set()
        cursor = self.db.execute_template("reports/read_range_names", table=sql.Identifier(table_name))
        return {name for (name,) in cursor}

    def has_rows(self, row_filter: RowFilter) -> bool:
        """Return whether the property has a row that matches `row_filter`. The table must have the current key."""
        return has_rows(self.db, self._build_table().table, {"property_id": [self.property_id], **row_filter})

    def sum_columns(self, column_names: Sequence[str], row_filter: RowFilter) -> dict[str, Decimal]:
        """Return the sum of each existing column over the property's rows that match `row_filter`."""
        table_name = self.query.spec.table
        columns = self.db.execute_file("reports/list_columns", table_name=table_name)
        if not (names := [column.name for column in columns if column.name in column_names]):
            return {}
        [sums] = self.db.execute_template(
            "reports/sum_columns",
            sums=sql.SQL(", ").join(sql.SQL("sum({}::numeric)").format(sql.Identifier(name)) for name in names),
            table=sql.Identifier(table_name),
            row_condition=build_row_condition({"property_id": [self.property_id], **row_filter}),
        )
        return {name: total or Decimal(0) for name, total in zip(names, sums, strict=True)}

    def has_other_currency(self, currency: str) -> bool:
        """Return whether the property has a row in another currency than `currency`. This may read all its rows."""
        if not self._has_text_column(self.query.spec.table, "currency"):
            return False
        [(exists,)] = self.db.execute_template(
            "reports/has_other_currency",
            table=sql.Identifier(self.query.spec.table),
            property_id=sql.Literal(self.property_id),
            currency=sql.Literal(currency),
        )
        return bool(exists)

    def read_currency(self) -> str | None:
        """Return the currency that `save_currency` stored, if any."""
        row = self._execute_state_file("reports/read_state").fetchone()
        return row.currency if row else None

    def save_currency(self, currency: str) -> None:
        """Store the only currency that loads may write."""
        self._execute_state_file("reports/save_currency", currency=currency)

    def read_exact_ranges(self) -> set[str]:
        """Return the range keys that `save_exact_ranges` stored."""
        return {key for row in self._execute_state_file("reports/read_state") for key in row.exact_ranges}

    def save_exact_ranges(self, range_keys: Collection[str]) -> None:
        """Store the keys of the snapshot's ranges whose rows are exact and final."""
        self._execute_state_file("reports/save_exact_ranges", exact_ranges=sorted(range_keys))

    def _execute_state_file(self, file_name: str, **values: object) -> Cursor[Any]:
        return self.db.execute_file(file_name, table_name=self.query.spec.table, property_id=self.property_id, **values)

    def _has_text_column(self, table_name: str, column_name: str) -> bool:
        columns = self.db.execute_file("reports/list_columns", table_name=table_name)
        return any(column.name == column_name and column.is_text for column in columns)

    def _build_table(self) -> ManagedTable:
        query, key_columns = self.query, self.query.key_columns
        table = Table(
            query.spec.table,
            key=tuple(column.name for column in key_columns),
            values=tuple(column.name for column in query.value_columns),
            nullable_key=frozenset(
                column.name for column in key_columns if column.convert and column != query.period_column
            ),
        )
        index = sorted(key_columns, key=lambda column: bool(column.field) and column != query.period_column)
        types = {column.name: column.type for column in query.columns}
        index_names = [column.name for column in index]
        period_name = query.period_column.name if query.period_column else None
        return ManagedTable(self.db, LOAD_KIND, table, types, index_names, query.layout, period_name)

    def _replace_other_rows(self, slices: Sequence[ReportSlice], row_filter: RowFilter) -> list[str]:
        query = self.query

        def get_first_date(report_slice: ReportSlice, row: OtherRow) -> date:
            if query.period_column and (label := row[query.period_column.field]) != OTHER:
                return parse_period_start(query.time_dimension, label).date()
            return report_slice.dates.first

        rows = [
            (
                *(query.spec.name, self.property_id, report_slice.range_name, get_first_date(report_slice, row)),
                Jsonb({column.field: row[column.field] for column in query.dimensions}),
                Jsonb({column.field: row[column.field] for column in query.metrics}),
            )
            for report_slice in slices
            for row in report_slice.other_rows
        ]
        row_filter = {"report": [query.spec.name], **row_filter}
        replace_rows(self.db, OTHER_ROWS, row_filter, rows)
        return [OTHER_ROWS_WARNING] if rows and has_rows(self.db, OTHER_ROWS, row_filter) else []
