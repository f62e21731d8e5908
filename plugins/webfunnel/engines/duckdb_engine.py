"""The engine for local files, on embedded DuckDB. Its event store has one Parquet file per table and date."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import duckdb

from webfunnel.dates import DateRange
from webfunnel.engines.dialects import DUCKDB, quote_date
from webfunnel.engines.duckdb_files import FileReader, build_parquet_scan, quote_paths
from webfunnel.engines.engine import EVENTS, INVALID_SQL_HINT, MAX_ROWS, SESSIONS, Relation, validate_row_count
from webfunnel.engines.file_formats import detect_format, has_parquet_footer
from webfunnel.engines.shard_files import Discovery, Extract, discover_source, validate_part_numbers
from webfunnel.engines.shards import USER_KINDS, Shard, ShardNotFoundError, TablePredicate
from webfunnel.engines.store_format import build_null_columns
from webfunnel.engines.temporary_files import open_temporary_directory
from webfunnel.problems import Problem

if TYPE_CHECKING:
    import pyarrow as pa

# Above its memory limit, DuckDB spills to disk. Several dates are flattened concurrently, so their limits are lower.
QUERY_LIMITS = "set memory_limit = '3GB'; set threads = {thread_count}"
LOW_MEMORY_LIMITS = "set memory_limit = '700MB'; set threads = 2"
MAX_THREADS = 8
SESSION_SETTINGS = """
    set enable_progress_bar = false;
    set preserve_insertion_order = false;
    set parquet_metadata_cache = true;
    -- This optimizer replaces a window function, which can spill, with an aggregate that cannot.
    set disabled_optimizers = 'top_n_window_elimination'
"""
BATCH_ROWS = 100_000


class DuckDBEngine:
    """The `Engine` of two directories."""

    dialect = DUCKDB

    def __init__(self, source: Path, store: Path, property_id: str = "") -> None:
        self.source, self.store, self.property_id = source.absolute(), store.absolute(), property_id
        self._resources = ExitStack()
        self.temporary_directory = self._resources.enter_context(open_temporary_directory())
        self._query_limits = QUERY_LIMITS.format(thread_count=min(os.cpu_count() or 1, MAX_THREADS))
        self.db = self._resources.enter_context(
            duckdb.connect(
                config={"autoinstall_known_extensions": False, "temp_directory": str(self.temporary_directory)}
            )
        )
        self.db.execute(f"{SESSION_SETTINGS}; {self._query_limits}")
        self._reader = FileReader(self.db, self._write_temporary_parquet)

    def list_shards(self, predicate: TablePredicate) -> list[Shard]:
        return self.build_shards(self._discover_source().extracts, predicate)

    def describe_skipped_files(self) -> list[str]:
        return self._discover_source().describe_skipped_files()

    def build_shards(self, extracts: Sequence[Extract], predicate: TablePredicate) -> list[Shard]:
        """Return the result of `FileReader.build_shards`."""
        with self._translate_errors():
            return self._reader.build_shards(extracts, predicate)

    def list_event_dates(self, extract: Extract) -> list[date]:
        """Return the result of `FileReader.list_event_dates`."""
        with self._translate_errors():
            return self._reader.list_event_dates(extract)

    def read_shard(self, shard: Shard) -> Relation:
        return self.read_shards([shard])

    def read_shards(self, shards: Sequence[Shard]) -> Relation:
        """Return one relation with the rows of all `shards`, which are events tables or else users tables."""
        dates_by_file = defaultdict(list)
        for shard in shards:
            if shard.has_other_dates:
                for part in shard.parts:
                    dates_by_file[part].append(shard.name.day)
            else:
                validate_part_numbers(shard.parts)
        files = list(dict.fromkeys(part for shard in shards for part in shard.parts))
        with self._translate_errors():
            return self._reader.read_files(
                files, "users" if shards[0].name.kind in USER_KINDS else EVENTS, dates_by_file
            )

    def read_files(self, files: Sequence[str], json_schema: str | None) -> Relation:
        """Return the result of `FileReader.read_files`."""
        with self._translate_errors():
            return self._reader.read_files(files, json_schema)

    def register_csv(self, chunks: Iterable[bytes], columns: Sequence[str]) -> Relation:
        """Return a relation over CSV text that has a header. It replaces the relation of any earlier call."""
        path = self.temporary_directory / "input_rows.csv"
        with path.open("wb") as file:
            file.writelines(chunks)
        types = ", ".join(f"{DUCKDB.quote_string(name)}: 'varchar'" for name in columns)
        scan = f"read_csv({quote_paths([str(path)])}, auto_detect = false, header = true, columns = {{{types}}})"
        return Relation(scan, [(name,) for name in columns])

    def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._translate_errors():
            rows = self.db.execute(sql).fetchmany(MAX_ROWS + 1)
        validate_row_count(len(rows))
        return rows

    def iter_batches(self, sql: str) -> Iterator["pa.RecordBatch"]:
        with self._translate_errors():
            yield from cast(Iterable[Any], self.db.sql(sql).to_arrow_reader(BATCH_ROWS))

    def replace_partition(self, table: str, day: date, sql: str) -> None:
        path = self._get_partition_path(table, day)
        temporary_path = self._get_draft_path(table, day)
        with self._translate_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._write_parquet(sql, str(temporary_path), low_memory=table in (EVENTS, SESSIONS))
                scan = build_parquet_scan([str(temporary_path)])
                if self.fetch_rows(f"from {scan} where date is distinct from {quote_date(day)} limit 1"):
                    raise Problem(f"Some rows for {table} are not dated {day}.", "Select only that date, as `date`.")
                with temporary_path.open("rb") as file:
                    os.fsync(file.fileno())  # the file must be durable before the warehouse records it
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)

    def delete_partition(self, table: str, day: date) -> None:
        with self._translate_errors():
            self._get_partition_path(table, day).unlink(missing_ok=True)
            self._get_draft_path(table, day).unlink(missing_ok=True)

    def register_values(self, values: Sequence[str]) -> str:
        name = f"values_{os.urandom(8).hex()}"
        with self._translate_errors():
            self.db.execute(
                f"create temp table {name} as select unnest(string_split(?, ' ')) as value", [" ".join(values)]
            )
        return name

    def build_events_sql(self, date_range: DateRange) -> str:
        events = self.read_partitions(EVENTS, date_range)
        null_columns = build_null_columns(DUCKDB, {path[0] for path in events.leaf_paths})
        return f"(select *{null_columns} from {events.sql})" if null_columns else events.sql

    def read_partitions(self, table: str, date_range: DateRange) -> Relation:
        dates = [day for day in self.list_stored_dates(table) if day in date_range]
        with self._translate_errors():
            return self._reader.describe_table(self._scan_partitions(table, dates))

    def count_partition_rows(self, table: str, recorded_counts: Mapping[date, int | None]) -> dict[date, int]:
        row_counts = {}
        for day in self._select_readable_dates(table, recorded_counts):
            if (row_count := recorded_counts[day]) is None:
                [(row_count,)] = self.fetch_rows(f"select count(*) from {self._scan_partitions(table, [day])}")
            if row_count:
                row_counts[day] = row_count
        return row_counts

    def list_stored_dates(self, table: str = EVENTS) -> list[date]:
        dates = sorted(date.fromisoformat(file.stem) for file in (self.store / table).glob("????-??-??.parquet"))
        return self._select_readable_dates(table, dates)

    def get_store_versions(self, dates: Collection[date]) -> dict[date, str]:
        # This text is stored in export_days.store_mark, so a change to it reloads every date.
        return dict.fromkeys(self._select_readable_dates(EVENTS, dates), "file")

    def close(self) -> None:
        self._resources.close()

    def _discover_source(self) -> Discovery:
        return discover_source(self.source, self.store, self.property_id)

    def _select_readable_dates(self, table: str, dates: Iterable[date]) -> list[date]:
        with self._translate_errors():
            return [day for day in dates if has_parquet_footer(self._get_partition_path(table, day))]

    def _scan_partitions(self, table: str, dates: Iterable[date]) -> str:
        return build_parquet_scan([str(self._get_partition_path(table, day)) for day in dates])

    def _write_temporary_parquet(self, sql: str) -> str:
        path = f"{self.temporary_directory}/{os.urandom(8).hex()}.parquet"
        self._write_parquet(sql, path, low_memory=True)
        return path

    def _get_partition_path(self, table: str, day: date) -> Path:
        return self.store / table / f"{day}.parquet"

    def _get_draft_path(self, table: str, day: date) -> Path:
        # A date has one writer at a time, so the name is fixed, and a killed task's file is overwritten.
        return self.store / table / f".{day}.draft"

    def _write_parquet(self, sql: str, path: str, *, low_memory: bool) -> None:
        self.db.execute(LOW_MEMORY_LIMITS if low_memory else self._query_limits)
        self.db.execute(f"copy (\n{sql}\n) to {DUCKDB.quote_string(path)} (format parquet, use_tmp_file false)")
        self.db.execute(self._query_limits)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            input_files = self._reader.input_files
            if deleted_files := {file for file in input_files if not Path(file).exists()}:
                input_files -= deleted_files
                raise ShardNotFoundError(min(deleted_files)) from None
            message = str(error).partition("\n")[0].rstrip(".")
            if named_files := [file for file in input_files if file in message]:
                hint = "If the file is corrupt or truncated, extract it again."
                with suppress(OSError):
                    hint = f"It was read as {detect_format(max(named_files, key=len))}. {hint}"
            elif isinstance(error, OSError | duckdb.IOException | duckdb.OutOfMemoryException):
                hint = f"Check that {self.store} and the temporary directory are writable, and have free space."
            else:
                hint = INVALID_SQL_HINT
            raise Problem(f"DuckDB returned an error: {message}.", hint) from None
