"""The post-load step that copies a query's results from the event store to the warehouse table `query_<table>`."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple

from psycopg import sql

from webfunnel.dates import get_day_range
from webfunnel.engines.engine import Engine
from webfunnel.export.state import StepOutput, StoredDay, get_date_lock_name, read_verified_days, record_post_load_step
from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.problems import Problem
from webfunnel.settings.export import ExportQuery
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.copy_text import ESCAPES, NULL
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.managed_tables import ManagedTable
from webfunnel.warehouse.replace import CopyText, Table, replace_rows

if TYPE_CHECKING:
    import pyarrow as pa

KIND = "query"
KEY_TYPES = {"date": "date", "row_index": "integer"}  # a query's rows have no key of their own
_COLUMN_NAME_PATTERN = re.compile(r"(?!row_index$|loaded_at$)[a-z_][a-z0-9_]{0,62}")


class CopiedRows(NamedTuple):
    """One date of a query's results, in COPY's text format."""

    version: str
    types: dict[str, str]
    spool: Spool
    row_count: int


def list_copies(db: Warehouse) -> dict[str, dict[str, str]]:
    """Return the types of the value columns of each warehouse table that holds a query's results."""
    return {
        table: {name: type_name for name, (_, type_name) in layout["values"].items()}
        for table, layout in db.execute_file("export/list_copies")
    }


def find_pending_copies(
    db: Warehouse, spec: ExportQuery, stored_days: Mapping[date, StoredDay], dates: Collection[date]
) -> set[date]:
    """Return those `dates` whose rows in the warehouse are missing, or are not those that the query last wrote."""
    if not spec.warehouse:
        return set()
    table, row_counts = _get_table_name(spec), {}
    if table in list_copies(db):
        cursor = db.execute_template(
            "export/count_copied_rows", table=sql.Identifier(table), dates=sql.Literal(list(dates))
        )
        row_counts = dict(cursor.fetchall())
    recorded_counts = dict(db.execute_file("export/read_step_row_counts", name=_get_step_name(spec)).fetchall())
    return {
        day
        for day in stored_days.keys() & dates
        if (version := stored_days[day].post_load_versions.get(spec.table))
        and (version, row_counts.get(day, 0))
        != (stored_days[day].post_load_versions.get(_get_step_name(spec)), recorded_counts.get(day))
    }


@dataclass(frozen=True)
class WarehouseCopyLoad:
    """The `Load` of one query's rows of one date. It needs `lock_during_fetch`, or it could restore erased rows."""

    context: LoadContext
    spec: ExportQuery
    engine: Engine
    day: date

    @property
    def name(self) -> str:
        return _get_table_name(self.spec)

    @property
    def lock_names(self) -> Sequence[str]:
        return [get_date_lock_name(self.day), self.name]

    def fetch(self, started_at: datetime, resources: ExitStack) -> CopiedRows | None:
        """Return the query's rows of the date, or None if the warehouse has them."""
        db, engine, table, day = self.context.db, self.engine, self.spec.table, self.day
        stored_days = read_verified_days(db, engine)
        if not find_pending_copies(db, self.spec, stored_days, [day]):
            return None
        spool, types, row_count = Spool((), resources.enter_context(TemporaryFile())), {}, 0  # noqa: SIM115
        if engine.count_partition_rows(table, {day: None}):
            for batch in engine.iter_batches(f"select * from {engine.read_partitions(table, get_day_range(day)).sql}"):
                columns = {name.lower(): column for name, column in zip(batch.schema.names, batch.columns, strict=True)}
                del columns["date"]
                types = {name: _get_type_name(column.type) for name, column in columns.items()}
                indexes = range(row_count, row_count := row_count + batch.num_rows)
                rows = zip(indexes, *(column.to_pylist() for column in columns.values()), strict=True)
                spool.append_text("".join("\t".join(map(_format_cell, (day, *row))) + "\n" for row in rows).encode())
        return CopiedRows(stored_days[day].post_load_versions[table], types, spool, row_count)

    def is_current(self) -> bool:
        """Return True: the rows are those of the event store, whose date is locked."""
        return True

    def write(self, fetched: CopiedRows | None) -> LoadResult:
        if not fetched:
            return LoadResult(name=self.name)
        db = self.context.db
        # Dates that were computed with another version of the query have other columns, so none is ever dropped.
        stored_types = list_copies(db).get(self.name, {})
        self._validate_columns(fetched.types, stored_types)
        types = fetched.types | stored_types
        table = Table(self.name, tuple(KEY_TYPES), tuple(types))
        layout = {
            section: {name: [name, type_name] for name, type_name in columns.items()}
            for section, columns in {"key": KEY_TYPES, "values": types}.items()
        }
        ManagedTable(db, KIND, table, KEY_TYPES | types, table.key, layout).apply_schema()
        line_end = f"\t{NULL}" * (len(types) - len(fetched.types)) + "\n"
        chunks = (chunk.replace(b"\n", line_end.encode()) for chunk in fetched.spool.iter_chunks())
        replace_rows(db, table, {"date": [self.day]}, CopyText(chunks, all_match_filter=True))
        record_post_load_step(
            db, _get_step_name(self.spec), self.day, fetched.version, StepOutput(None, fetched.row_count)
        )
        return LoadResult(name=self.name)

    def _validate_columns(self, types: Mapping[str, str], stored_types: Mapping[str, str]) -> None:
        for name, type_name in types.items():
            if not _COLUMN_NAME_PATTERN.fullmatch(name):
                raise Problem(
                    f"The column {name!r} cannot be copied to {self.name}.",
                    "Give it an alias of up to 63 letters, digits and underscores, other than row_index and loaded_at.",
                )
            if stored_types.get(name, type_name) != type_name:
                raise Problem(
                    f"The column {name} is {type_name} on {self.day}, but {stored_types[name]} in {self.name}.",
                    f"Cast it in the query, or drop {self.name}: the next run then copies every date again.",
                )


def _get_table_name(spec: ExportQuery) -> str:
    return f"{KIND}_{spec.table}"


def _get_step_name(spec: ExportQuery) -> str:
    return f"{spec.table} (warehouse)"


def _get_type_name(data_type: "pa.DataType") -> str:
    from pyarrow import types

    if types.is_timestamp(data_type):
        return "timestamptz" if data_type.tz else "timestamp"
    type_names = {
        types.is_integer: "integer",
        types.is_floating: "float",
        types.is_decimal: "numeric",
        types.is_boolean: "boolean",
        types.is_date: "date",
        types.is_nested: "jsonb",
    }
    return next((name for matches_type, name in type_names.items() if matches_type(data_type)), "text")


def _format_cell(value: Any) -> str:
    if value is None:
        return NULL
    if isinstance(value, list | dict):
        # jsonb has no NaN, no infinity and no NUL character.
        value = json.loads(json.dumps(value, default=str), parse_constant=str)
        value = re.sub(r"(?<!\\)((?:\\\\)*)\\u0000", "\\1\u2400", json.dumps(value, ensure_ascii=False))
    return (value.hex() if isinstance(value, bytes) else str(value)).translate(ESCAPES)
