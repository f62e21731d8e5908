"""`top --people`: the most common values in GA4's users export, or in a table or file with one row per user."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from webfunnel.analyses.breakdowns import compile_keys
from webfunnel.analyses.counts import TOP_COLUMNS, count_values
from webfunnel.analyses.fields import format_nearest_names
from webfunnel.analyses.people_files import is_people_file, read_people_file
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import DEFAULT_DAYS, Keys, Top
from webfunnel.dates import DAY, DateRange
from webfunnel.engines.dialects import BIGQUERY, DUCKDB
from webfunnel.engines.engine import Engine, Relation, is_dataset
from webfunnel.engines.shards import USER_KINDS
from webfunnel.problems import Problem
from webfunnel.tabular.csv_files import normalize_header

if TYPE_CHECKING:
    from webfunnel.engines.duckdb_engine import DuckDBEngine
    from webfunnel.warehouse.db import Warehouse

USER_FIELDS = {
    "userId": "user_id",
    "userPseudoId": "pseudo_user_id",
    "deviceCategory": "device.category",
    "operatingSystem": "device.operating_system",
    "country": "geo.country",
    "region": "geo.region",
    "city": "geo.city",
}
LOCATION_HINT = (
    "Use users, pseudonymous_users, a CSV, Parquet or JSON Lines file, "
    "a warehouse table as schema.table, or project.dataset.table."
)


class UserProperty(NamedTuple):
    """A column of `latest_users.sql` that is read from `user_properties`."""

    name: str


@dataclass(frozen=True)
class PeopleSource:
    """The value of the option `people`. A connection is opened only if `location` requires it."""

    location: str
    open_export: Callable[[], AbstractContextManager[Engine]]
    open_warehouse: Callable[[], AbstractContextManager["Warehouse"]]
    base_directory: Path = Path()

    def count_top_values(self, spec: Top) -> AnalysisResult:
        """Return the most common values of the key `spec.by`, with their numbers of users."""
        location = self.location
        if spec.events or spec.where or spec.count != "events" or spec.sum:
            raise Problem(
                "`people` cannot be combined with `events`, `where`, `count` or `sum`.", "Remove those options."
            )
        if location in USER_KINDS:
            with self.open_export() as engine:
                return _count_in_users_export(engine, location, spec)
        if spec.first_day or spec.last_day:
            raise Problem(f"{location} cannot be filtered by date.", "Remove the period.")
        if is_people_file(path := self.base_directory / Path(location).expanduser()):
            with _open_local_engine() as duckdb:
                return _count_in_table(duckdb, read_people_file(duckdb, path, _list_key_fields(spec.by)), spec)
        namespace, _, table = location.rpartition(".")
        if is_dataset(namespace) and re.fullmatch(r"[\w-]+", table):
            with self.open_export() as engine:
                if engine.dialect is not BIGQUERY:
                    raise Problem(f"{location} is in BigQuery, and the export is not.", "Extract the table to a file.")
                return _count_in_table(engine, engine.read_table(location), spec)  # type: ignore[attr-defined]
        if re.fullmatch(r"[^./]+\.[^./]+", location) and not (self.base_directory / location).exists():
            with self.open_warehouse() as db, _open_local_engine() as duckdb:
                return _count_in_table(duckdb, _read_warehouse_table(duckdb, db, namespace, table, spec), spec)
        raise Problem(f"`people` cannot be {location!r}.", LOCATION_HINT)


def _count_in_table(engine: Engine, table: Relation, spec: Top) -> AnalysisResult:
    def compile_column(name: str) -> str:
        path = table.fields[_resolve_column(name, table.fields)]
        return f"nullif(cast({'.'.join(map(engine.dialect.quote_identifier, path))} as string), '')"

    key = compile_keys(spec.by, compile_column, engine.dialect)
    rows, notes = count_values(engine, table.sql, key, spec.limit, "users")
    return AnalysisResult(TOP_COLUMNS, rows, None, notes)


def _count_in_users_export(engine: Engine, kind: str, spec: Top) -> AnalysisResult:
    shards = sorted(engine.list_shards(lambda name: name.kind == kind), key=lambda shard: shard.name.day)
    last_day = spec.last_day or (shards[-1].name.day if shards else None)
    date_range = DateRange(spec.first_day or last_day - (DEFAULT_DAYS - 1) * DAY, last_day) if last_day else None
    if not (tables := [engine.read_shard(shard) for shard in shards if date_range and shard.name.day in date_range]):
        raise Problem(f"The export has no {kind} tables for that period.", "Enable User data in its BigQuery link.")
    columns: dict[str, str | UserProperty] = {}

    def add_column(name: str) -> str:
        scope, _, key = name.partition(":")
        alias = f"field_{len(columns)}"
        columns[alias] = UserProperty(key) if scope == "customUser" else USER_FIELDS[_resolve_column(name, USER_FIELDS)]
        return alias

    key = compile_keys(spec.by, add_column, engine.dialect)
    identity = "user_id" if kind == "users" else "pseudo_user_id"
    latest_users = f"(\n{engine.dialect.render('latest_users', tables=tables, columns=columns, identity=identity)}\n)"
    rows, notes = count_values(engine, latest_users, key, spec.limit, "users")
    if not rows and any(isinstance(column, UserProperty) for column in columns.values()):
        raise Problem(f"No user has a value for {spec.by}.", "Check the user property's name in Custom definitions.")
    notes.append(f"GA4 exports only the users whose data changed in {date_range}.")
    return AnalysisResult(TOP_COLUMNS, rows, date_range, notes)


def _read_warehouse_table(duckdb: "DuckDBEngine", db: "Warehouse", schema: str, table: str, spec: Top) -> Relation:
    """Copy the columns that the key reads into DuckDB, so that the key never runs in the warehouse."""
    from psycopg import sql

    table_columns = [row.name for row in db.execute_file("analyses/list_columns", schema=schema, table=table)]
    if not table_columns:
        raise Problem(f"The warehouse has no table {schema}.{table} that this connection can read.", LOCATION_HINT)
    names = sorted({_resolve_column(name, table_columns) for name in _list_key_fields(spec.by)})
    columns = sql.SQL(", ").join(sql.SQL("{}::text").format(sql.Identifier(name)) for name in names)
    statement = sql.SQL("copy (select {} from {}) to stdout (format csv, header, force_quote *)")

    def iter_chunks() -> Iterator[Any]:
        copy_statement = statement.format(columns, sql.Identifier(schema, table))
        with db.transaction(), db.connection.cursor().copy(copy_statement) as copy:
            yield from copy

    return duckdb.register_csv(iter_chunks(), names)


def _list_key_fields(keys: Keys) -> list[str]:
    names: list[str] = []

    def record_field(name: str) -> str:
        names.append(name)
        return "null"

    compile_keys(keys, record_field, DUCKDB)
    return names


def _resolve_column(name: str, columns: Collection[str]) -> str:
    """Return the column that equals `name`, or else the first one with the same normalized name."""
    if name in columns:
        return name
    for column in columns:
        if normalize_header(column) == normalize_header(name):
            return column
    raise Problem(f"The `people` source has no field {name!r}.", format_nearest_names(name, columns))


def _open_local_engine() -> closing["DuckDBEngine"]:
    from webfunnel.engines.duckdb_engine import DuckDBEngine

    return closing(DuckDBEngine(Path(), Path()))
