"""Read and replace one account's rows in a query's table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import psycopg
from psycopg import sql

from webfunnel.ads.accounts import Account
from webfunnel.ads.query import AdsQuery
from webfunnel.ads.spec import QuerySpec
from webfunnel.dates import DateRange
from webfunnel.loads.date_loads import WriteResult
from webfunnel.problems import Problem
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.managed_tables import ManagedTable
from webfunnel.warehouse.replace import CopyText, Table, build_row_condition, replace_rows

KIND = "ads"
ACCOUNTS_TABLE = Table("ads_accounts", ("customer_id",), ("name", "currency", "time_zone", "manager_id"))


@dataclass(frozen=True)
class StoredRows:
    """One account's rows in the table of a query."""

    db: Warehouse
    spec: QuerySpec
    query: AdsQuery
    account: Account

    def match_query(self) -> bool:
        """Return whether the table exists and its next write will keep its rows, instead of archiving them."""
        return self.spec.is_built_in or self._managed_table.keeps_stored_rows()

    def count_by_date(self, dates: Iterable[date]) -> dict[date, int]:
        """Return the number of rows of each of `dates` that has any. All rows of a snapshot count for its date."""
        table, customer_id = self._managed_table, self.account.customer_id
        if self.query.is_incremental and self.query.date_column:
            return table.count_rows_by_date({"customer_id": [customer_id]}, self.query.date_column.name, dates)
        return table.count_rows_by_date({}, "customer_id", dates, lambda _: customer_id)

    def iter_keys(self, dates: DateRange | None) -> Iterator[list[str]]:
        """Yield the cells of each stored key, within `dates` if the key has a date. Requires `match_query`."""
        return (key for key, _ in self._read_rows(dates, sql.NULL))

    def iter_values(
        self, dates: DateRange | None, column_names: Collection[str]
    ) -> Iterator[tuple[list[str], dict[str, float]]]:
        """Yield each key of `iter_keys`, with its numbers in those of `column_names` that the table already has."""
        for key, row in self._read_rows(dates, sql.SQL("to_jsonb(stored)")):
            yield key, {name: row[name] for name in column_names if row.get(name) is not None}

    @property
    def _managed_table(self) -> ManagedTable:
        return _build_managed_table(self.db, self.spec, self.query)

    def _read_rows(self, dates: DateRange | None, expression: sql.Composable) -> psycopg.Cursor[Any]:
        table = self._managed_table.table
        row_filter: dict[str, Sequence[object]] = {"customer_id": [self.account.customer_id]}
        if dates is not None and self.query.date_column:
            row_filter[self.query.date_column.name] = list(dates)
        return self.db.execute_template(
            "ads/read_rows",
            table=sql.Identifier(table.name),
            key=sql.SQL(", ").join(map(sql.Identifier, table.key)),
            expression=expression,
            row_condition=build_row_condition(row_filter),
        )


def write_query_rows(
    db: Warehouse,
    spec: QuerySpec,
    query: AdsQuery,
    account: Account,
    spool: Spool,
    row_counts_by_date: Mapping[date, int],
    written_dates: Sequence[date],
) -> WriteResult:
    """Create or alter the table, then replace the account's rows on `written_dates`, or all those of a snapshot."""
    managed_table = _build_managed_table(db, spec, query)
    table, warnings = managed_table.table, []
    if spec.is_built_in:  # a migration creates its table
        _save_account(db, account)
    else:
        warnings += managed_table.apply_schema()

    row_filter: dict[str, Sequence[object]] = {"customer_id": [account.customer_id] if written_dates else []}
    if query.is_incremental and query.date_column:
        row_filter[query.date_column.name] = written_dates
    copy_text = CopyText(spool.iter_chunks(), all_match_filter=row_counts_by_date.keys() <= set(written_dates))
    try:
        changed_row_count = replace_rows(db, table, row_filter, copy_text)
    except psycopg.errors.UniqueViolation:
        raise _build_duplicate_key_error(table) from None
    # Duplicates of a key that is already stored violate no constraint: they update the same row.
    row_counts = {day: row_counts_by_date.get(day, 0) for day in written_dates}
    if sum(StoredRows(db, spec, query, account).count_by_date(written_dates).values()) != sum(row_counts.values()):
        raise _build_duplicate_key_error(table)
    # Archiving counts as a change even if no row was written, so that the table is published again.
    return WriteResult(changed_row_count or int(bool(warnings)), sum(row_counts_by_date.values()), warnings, row_counts)


def _build_managed_table(db: Warehouse, spec: QuerySpec, query: AdsQuery) -> ManagedTable:
    key_columns = [column for column in query.columns if column.is_key]
    value_names = tuple(column.name for column in query.columns if not column.is_key)
    table = Table(spec.table, tuple(column.name for column in key_columns), value_names)
    # The account and the date lead the index, so that the rows of a chunk are contiguous in it.
    index_columns = sorted(key_columns, key=lambda column: bool(column.field) and column != query.date_column)
    types = {column.name: column.type for column in query.columns}
    return ManagedTable(db, KIND, table, types, [column.name for column in index_columns], query.table_schema)


def _save_account(db: Warehouse, account: Account) -> None:
    row = (account.customer_id, account.name, account.currency, account.zone.key, account.manager_id)
    replace_rows(db, ACCOUNTS_TABLE, {"customer_id": [account.customer_id]}, [row])


def _build_duplicate_key_error(table: Table) -> Problem:
    return Problem(
        f"Google Ads returned several rows with the same {', '.join(table.key)}, so the response was not written.",
        "Select the segment in which those rows differ.",
    )
