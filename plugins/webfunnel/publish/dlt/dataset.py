"""One destination's dataset, through dlt: its state, the replacement of rows, and its views."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from math import isfinite
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import dlt
import pyarrow as pa
import sqlglot
from dlt.common.configuration.exceptions import ConfigurationException
from dlt.common.data_writers.escape import escape_postgres_literal
from dlt.common.destination import Destination
from dlt.common.destination.exceptions import DestinationTerminalException, UnknownDestinationModule
from dlt.common.exceptions import MissingDependencyException
from dlt.common.typing import TLoaderFileFormat
from dlt.destinations.adapters import bigquery_adapter
from dlt.destinations.exceptions import DatabaseUndefinedRelation, DestinationConnectionError
from dlt.destinations.impl.bigquery.bigquery_adapter import PartitionTransformation
from dlt.destinations.job_client_impl import SqlJobClientWithStagingDataset
from sqlglot import exp

from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.changes import list_date_bounds
from webfunnel.publish.columns import DEFAULT_NUMERIC_TYPE
from webfunnel.publish.dlt.connections import DestinationArguments
from webfunnel.warehouse.db import read_sql

RECORDS_TABLE = "webfunnel_published"
SCHEMA_NAME = "webfunnel"
LOADS_TABLE, SCHEMAS_TABLE = "_dlt_loads", "_dlt_version"
FILE_FORMATS: dict[str, TLoaderFileFormat] = {
    **dict.fromkeys(["bigquery", "duckdb", "motherduck", "snowflake"], "parquet"),
    "postgres": "insert_values",  # dlt's CSV loader would turn empty text into null
}
DEFAULT_ARGUMENTS = {
    "naming_convention": "direct_ci",
    # dlt's `%s_staging` is also the dataset of a pipeline called `staging`.
    "staging_dataset_name_layout": "%s_dlt_staging",
}
DLT_CONFIG = {
    "restore_from_destination": False,  # Postgres holds the state
    "enable_runtime_trace": False,
    "runtime.intercept_signals": False,  # Airflow handles them
    "load.workers": 4,
    "load.raise_on_max_retries": 2,  # Airflow retries the task too
    "normalize.parquet_normalizer.add_dlt_load_id": False,
    "data_writer.file_max_items": 200_000,
}
MAX_MESSAGE_LENGTH = 600


class PublicationRecord(NamedTuple):
    """A row of `RECORDS_TABLE`. It is written before its relation is created, and marks it as this warehouse's."""

    name: str
    owner_id: str
    columns_json: str
    """The type of each column, by name. `{}` for a view."""


@dataclass(frozen=True)
class Replacement:
    """Rows that replace all rows of some dates in one table."""

    table_name: str
    schema: pa.Schema
    batches: Iterable[pa.Table]
    date_column: str | None = None
    dates: Collection[date] | None = None
    """None for the whole table."""


@dataclass(frozen=True)
class Dataset:
    """An open session with a destination. Its methods raise `Problem`."""

    destination: Any
    name: str
    directory: Path
    client: SqlJobClientWithStagingDataset

    def find_relations(self, names: Collection[str]) -> set[str]:
        """Return those of the tables and views `names` that exist."""
        with translate_dlt_errors():
            if not self.client.is_storage_initialized():
                return set()
            return {name for name, columns in self.client.get_storage_tables(names) if columns}

    def read_records(self) -> dict[str, PublicationRecord]:
        """Return the rows of `RECORDS_TABLE`, which must exist, by name."""
        rows = self._execute(f"select name, owner_id, columns_json from {RECORDS_TABLE}")
        return {row[0]: PublicationRecord(*row) for row in rows}

    def write_records(self, records: Iterable[PublicationRecord]) -> None:
        """Replace the rows of `RECORDS_TABLE`. Creates the dataset and that table if they are missing."""
        schema = pa.schema(dict.fromkeys(PublicationRecord._fields, pa.string()))
        rows = pa.Table.from_pylist([record._asdict() for record in records], schema)
        self.load(self.extract([Replacement(RECORDS_TABLE, schema, [rows])]))

    def find_completed_loads(self, load_ids: Collection[str]) -> set[str]:
        """Return those of `load_ids` that the dataset has. One that was restored from a backup lacks the latest."""
        if not load_ids:
            return set()
        literals = ", ".join(exp.Literal.string(load_id).sql("postgres") for load_id in load_ids)
        return {row[0] for row in self._execute(f"select load_id from {LOADS_TABLE} where load_id in ({literals})")}

    def extract(self, replacements: Collection[Replacement]) -> dlt.Pipeline:
        """Write the rows to the staging directory, and return the pipeline to pass to `load`."""
        with translate_dlt_errors():
            pipeline = _create_pipeline(self.destination, self.name, self.directory)
            pipeline.extract(
                list(map(self._build_resource, replacements)),
                schema=dlt.Schema(SCHEMA_NAME),
                loader_file_format=FILE_FORMATS.get(self._type),
            )
            return pipeline

    def load(self, pipeline: dlt.Pipeline) -> str:
        """Apply the extracted replacements, each in its own transaction, and return dlt's load id."""
        with translate_dlt_errors():
            pipeline.normalize()
            # dlt creates no table for a schema that it has stored before, even if the table was dropped since.
            with suppress(DatabaseUndefinedRelation):
                self.client.sql_client.execute_sql(
                    self._transpile(f"delete from {SCHEMAS_TABLE} where schema_name = '{SCHEMA_NAME}'")
                )
            try:
                [load_id] = pipeline.load().loads_ids
            finally:
                # Staging tables would retain erased rows, and the types of altered columns.
                with self.client.with_staging_dataset(), suppress(DatabaseUndefinedRelation):
                    self.client.sql_client.drop_tables(SCHEMAS_TABLE, *pipeline.default_schema.data_table_names())
            return str(load_id)

    def drop_table(self, name: str) -> None:
        """Drop the table, if it exists."""
        with translate_dlt_errors():
            self.client.sql_client.drop_tables(name)

    def create_date_index(self, table_name: str, date_column: str) -> None:
        """Index the column in a Postgres destination. The others skip partitions or blocks by date."""
        if self._type == "postgres":
            sql_client = self.client.sql_client
            statement = read_sql("publish/create_date_index").format(
                index=sql_client.escape_column_name(f"{table_name}__day"),
                table=sql_client.make_qualified_table_name(table_name),
                column=sql_client.escape_column_name(date_column),
            )
            with translate_dlt_errors():
                sql_client.execute_sql(statement)

    def define_view(self, name: str, query: str) -> None:
        """Create or replace the view `name` with `query`, which is Postgres's SQL."""
        self._execute(f"create or replace view {name} as {query}")

    @property
    def _type(self) -> str:
        return str(self.client.config.destination_type)

    def _transpile(self, statement: str) -> str:
        return transpile_statement(statement, self.client.sql_client)

    def _execute(self, statement: str) -> list[Any]:
        with translate_dlt_errors():
            return list(self.client.sql_client.execute_sql(self._transpile(statement)) or ())

    def _build_resource(self, replacement: Replacement) -> Any:
        def iter_batches() -> Iterator[pa.Table]:
            yield replacement.schema.empty_table()  # so that dates without rows are deleted too
            yield from replacement.batches

        scope = "1 = 1"
        if replacement.date_column and replacement.dates is not None:
            # Literal bounds let the destination prune by date, which a join with the staged rows would not.
            column = self.client.sql_client.escape_column_name(replacement.date_column)
            bounds = list_date_bounds(replacement.dates)
            scope = " or ".join(f"({column} >= '{start}' and {column} < '{end}')" for start, end in bounds)
        resource = dlt.resource(
            iter_batches(),
            name=replacement.table_name,
            columns={
                field.name: {"data_type": "timestamp", "timezone": bool(field.type.tz)}
                for field in replacement.schema
                if pa.types.is_timestamp(field.type)
            },
            write_disposition={"disposition": "merge", "strategy": "delete-insert", "destination_scope": scope},
        )
        if self._type == "bigquery" and replacement.date_column:
            # By month, because one job may write at most 4,000 partitions, which is under 11 years of dates.
            is_date = pa.types.is_date(replacement.schema.field(replacement.date_column).type)
            template = f"{'DATE' if is_date else 'TIMESTAMP'}_TRUNC({{column_name}}, MONTH)"
            bigquery_adapter(resource, partition=PartitionTransformation(template, replacement.date_column))
        return resource


@contextmanager
def open_dataset(
    destination_type: str, arguments: DestinationArguments, name: str, directory: Path
) -> Iterator[Dataset]:
    """Connect to the dataset `name`, which need not exist. dlt keeps its files in `directory`."""
    with dlt.config.values(DLT_CONFIG):
        with translate_dlt_errors(is_connecting=True):
            destination = create_destination(destination_type, arguments)
            client = _create_pipeline(destination, name, directory).destination_client()
            assert isinstance(client, SqlJobClientWithStagingDataset)
            client.__enter__()
        try:
            yield Dataset(destination, name, directory, client)
        finally:
            client.__exit__(None, None, None)


def create_destination(destination_type: str, arguments: Mapping[str, Any]) -> Any:
    """Return dlt's destination, without connecting. Raises `Problem` if it cannot replace rows by date."""
    capabilities = {"escape_literal": _escape_postgres_literal} if destination_type == "postgres" else {}
    try:
        destination: Any = Destination.from_reference(
            destination_type, **{**DEFAULT_ARGUMENTS, **capabilities, **arguments}
        )
    except UnknownDestinationModule:
        raise _build_unsupported_error(destination_type) from None
    if "delete-insert" not in (destination.capabilities().supported_merge_strategies or ()):
        raise _build_unsupported_error(destination_type)
    if unknown_names := arguments.keys() - destination.spec.get_resolvable_fields().keys():
        raise Problem(
            f"dlt's {destination_type} destination has no option {', '.join(sorted(unknown_names))}.",
            "Correct `options` in the entry of `publish`.",
        )
    return destination


def transpile_statement(statement: str, sql_client: Any) -> str:
    """Return a Postgres statement in the dialect of dlt's `sql_client`, with its relations in that client's dataset."""
    capabilities, tree = sql_client.capabilities, sqlglot.parse_one(statement, "postgres")
    dialect = capabilities.sqlglot_dialect
    for data_type in list(tree.find_all(exp.DataType)):
        if data_type.is_type("decimal") and not data_type.expressions and dialect != "postgres":
            data_type.replace(exp.DataType.build(DEFAULT_NUMERIC_TYPE))
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", capabilities.casefold_identifier(identifier.name))
    cte_names = {cte.alias for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        if table.name not in cte_names:
            *path, _ = sql_client.make_qualified_table_name_path(table.name, quote=False)
            for part, name in zip(("db", "catalog"), reversed(path), strict=False):
                table.set(part, exp.to_identifier(name))
    return tree.sql(dialect, identify=True, comments=False)


@contextmanager
def translate_dlt_errors(*, is_connecting: bool = False) -> Iterator[None]:
    """Translate any error of dlt or of a destination's driver into a `Problem` that quotes its root cause."""
    try:
        yield
    except Problem:
        raise
    except Exception as error:
        raise _translate_error(error, is_connecting) from None


def _translate_error(error: BaseException, is_connecting: bool) -> BaseException:
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    for cause in chain:
        # dlt wraps the errors of the rows' iterator, and Airflow's timeout.
        if type(cause).__module__.partition(".")[0] in ("psycopg", "webfunnel") or not isinstance(cause, Exception):
            return cause
    message = " ".join(str(getattr(chain[-1], "failed_message", None) or chain[-1]).split())
    message = message[:MAX_MESSAGE_LENGTH].rstrip(".")
    if any(isinstance(cause, MissingDependencyException | ImportError) for cause in chain):
        return Problem(
            f"The destination's driver is not installed: {message}.",
            "On every worker, install dlt's extra for the destination, as in: pip install 'dlt[snowflake]'",
        )
    if any(isinstance(cause, ConfigurationException) for cause in chain):
        return Problem(f"dlt rejected the connection: {message}.", "Check the connection's fields and `options`.")
    if is_connecting or any(isinstance(cause, DestinationConnectionError) for cause in chain):
        return RetryableError(
            f"The destination cannot be reached: {message}.",
            "Check its connection, or that no other process has the DuckDB file open.",
        )
    is_permanent = any(isinstance(cause, DestinationTerminalException) for cause in chain)
    return (Problem if is_permanent else RetryableError)(
        f"The destination failed: {message}.",
        "Check that the connection's user may create tables in the dataset and in its _dlt_staging dataset, and that "
        "no view of yours depends on a removed column.",
    )


def _escape_postgres_literal(value: Any) -> Any:
    """Return dlt's SQL literal, but quote infinity and NaN, which Postgres would read as column names."""
    return escape_postgres_literal(str(value) if isinstance(value, float) and not isfinite(value) else value)


def _create_pipeline(destination: Any, dataset_name: str, directory: Path) -> dlt.Pipeline:
    """Return a pipeline without local state, so that a failed load is never resumed after a newer one."""
    pipelines_directory = str(directory / uuid4().hex)
    return dlt.pipeline(SCHEMA_NAME, pipelines_directory, destination=destination, dataset_name=dataset_name)


def _build_unsupported_error(destination_type: str) -> Problem:
    return Problem(
        f"{destination_type!r} is not one of dlt's SQL destinations.",
        "Use bigquery, snowflake, postgres, duckdb, or another that has dlt's delete-insert merge strategy.",
    )
