"""The `Engine` protocol, through which the export and the analyses use BigQuery or DuckDB."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from webfunnel.dates import DateRange
from webfunnel.engines.shards import Shard, TablePredicate
from webfunnel.problems import Problem

if TYPE_CHECKING:  # every DAG file imports this module when it is parsed
    import pyarrow as pa

    from webfunnel.engines.dialects import Dialect

EVENTS, SESSIONS = "events", "sessions"
EVENT_DATE = "replace(cast(event_date as string), '-', '')"  # some tools save it as a date
MAX_ROWS = 1_000_000
INVALID_SQL_HINT = (
    "If the cause is a post-load query or a key expression, fix it. A post-load query must select the date as `date`."
)
_DATASET_PATTERN = re.compile(r"(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]*\.\w+", re.ASCII)


class Relation(NamedTuple):
    """A table expression for a FROM clause, and the paths of its scalar fields."""

    sql: str
    leaf_paths: Collection[tuple[str, ...]]

    @property
    def fields(self) -> dict[str, tuple[str, ...]]:
        """Each leaf path by its dotted name, such as `device.web_info.browser`."""
        return {".".join(path): path for path in self.leaf_paths}

    def has_field(self, name: str) -> bool:
        """Return whether the dotted `name` is a scalar field."""
        return tuple(name.split(".")) in self.leaf_paths

    def cast_field(self, name: str, sql_type: str = "string", reference: str = "") -> str:
        """Return SQL for the field `name` as `sql_type`, or for a typed null if the relation has no such field.

        For a field of a list's elements, `reference` is the SQL that reads it from one element.
        """
        return f"cast({(reference or name) if self.has_field(name) else 'null'} as {sql_type})"


class Engine(Protocol):
    """Reads the export's source, runs queries, and writes the event store."""

    @property
    def dialect(self) -> "Dialect": ...

    def list_shards(self, predicate: TablePredicate) -> list[Shard]:
        """Return the non-empty source tables that match `predicate`. It runs no billed query."""

    def describe_skipped_files(self) -> list[str]:
        """Return sentences that name the files of the source that belong to none of its tables."""

    def read_shard(self, shard: Shard) -> Relation:
        """Return the relation with the rows of `shard`."""

    def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run `sql` and return its rows. Raise `Problem` if there are more than `MAX_ROWS`."""

    def iter_batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        """Run `sql` and yield its rows in batches, without a row limit."""

    def replace_partition(self, table: str, day: date, sql: str) -> None:
        """Atomically replace the partition `day` of the event store's `table` with the rows of `sql`."""

    def delete_partition(self, table: str, day: date) -> None:
        """Delete the rows of the partition `day`, which must exist, from the event store's `table`."""

    def register_values(self, values: Sequence[str]) -> str:
        """Return a temporary table whose column `value` has `values`, which must contain no spaces."""

    def build_events_sql(self, date_range: DateRange) -> str:
        """Return a table expression with the stored events of `date_range`, and every column of the format."""

    def read_partitions(self, table: str, date_range: DateRange) -> Relation:
        """Return the rows of `date_range` in the event store's `table`, which must have a partition in that range."""

    def count_partition_rows(self, table: str, recorded_counts: Mapping[date, int | None]) -> dict[date, int]:
        """Return the row count of each date of `recorded_counts` that has a readable partition with rows in `table`.

        It runs no query if the metadata agrees with `recorded_counts`, in which None is an unknown count.
        """

    def list_stored_dates(self, table: str = EVENTS) -> list[date]:
        """Return the dates that have a readable partition in the event store's `table`, in ascending order."""

    def get_store_versions(self, dates: Collection[date]) -> dict[date, str]:
        """Return a version for each of `dates` that may be stored. It runs no query.

        The version changes, or is absent, after the event store has been deleted.
        """

    def close(self) -> None:
        """Close the connection, and delete any temporary files."""


def is_dataset(location: str) -> bool:
    """Return whether `location` names a BigQuery dataset, as `project.dataset`."""
    return _DATASET_PATTERN.fullmatch(location) is not None


def validate_row_count(row_count: int) -> None:
    """Raise `Problem` if a query's `row_count` exceeds `MAX_ROWS`."""
    if row_count > MAX_ROWS:
        raise Problem(
            f"The result has more than {MAX_ROWS:,} rows.",
            "Shorten the period, add a filter, or use a field with fewer values.",
        )
