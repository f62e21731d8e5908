"""Read the export's files with DuckDB: turn extracts into shards, and shards into one relation."""

import glob
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from webfunnel.engines.dialects import DUCKDB
from webfunnel.engines.engine import EVENT_DATE, EVENTS, Relation
from webfunnel.engines.file_formats import EMPTY, JSON_ARRAY, PARQUET, FileFormat, detect_format
from webfunnel.engines.shard_files import Extract
from webfunnel.engines.shards import EVENT_KINDS, Shard, TableName, TablePredicate
from webfunnel.engines.store_format import ITEM_FIELDS, format_type
from webfunnel.problems import Problem

MAX_EMPTY_FILE_BYTES = 100_000
JSON_SAMPLE_ROWS = 1_000
# Tools that write Hive partitions omit these columns from the files.
_HIVE_COLUMN_PATTERN = re.compile(r"/(event_date|event_name)=([^/]+)(?=/)")


class _ScanOptions(NamedTuple):
    """What the files of one scan have in common."""

    file_format: FileFormat
    hive_values: tuple[tuple[str, str], ...]
    dates: tuple[date, ...]


class FileReader:
    """Reads Parquet and JSON files. JSON is converted to Parquet by `write_temporary_parquet`, to be parsed once."""

    def __init__(self, db: duckdb.DuckDBPyConnection, write_temporary_parquet: Callable[[str], str]) -> None:
        self.db, self._write_temporary_parquet = db, write_temporary_parquet
        self.input_files: set[str] = set()
        self._converted_files: dict[tuple[object, ...], str] = {}

    def build_shards(self, extracts: Sequence[Extract], predicate: TablePredicate) -> list[Shard]:
        """Return the non-empty shards of `extracts` that match `predicate`, one for each property and table.

        Of several extracts, that is the latest one in a supported format. An extract of several dates, or of unknown
        ones, provides only the tables that have no extract of their own.
        """
        shards: dict[tuple[str, TableName], Shard] = {}
        located_tables = set()
        for extract, shard in self._list_candidates(extracts, predicate):
            shards[shard.property_key, shard.name] = shard
            located_tables.add((extract.location, shard.name))
        extracts_by_table: dict[tuple[str, TableName], list[Extract]] = defaultdict(list)
        for extract in extracts:
            if extract.day or (
                extract.dates and not any(predicate(TableName(extract.kind, day)) for day in extract.dates)
            ):
                continue
            for name in (TableName(extract.kind, day) for day in self.list_event_dates(extract)):
                has_own_extract = (extract.property_key, name) in shards or (
                    not extract.dates and (extract.location, name) in located_tables
                )
                if predicate(name) and not has_own_extract:
                    extracts_by_table[extract.property_key, name].append(extract)
        for (property_key, name), sources in extracts_by_table.items():
            files = sorted(file for extract in sources for file in extract.files)
            shards[property_key, name] = self._build_shard(name, sources[0], files)
        return list(shards.values())

    def list_event_dates(self, extract: Extract) -> list[date]:
        """Return the `event_date` values of `extract`. Raise `Problem` if it has no such column."""
        if extract.kind not in EVENT_KINDS:
            return []
        if not (files := [str(file) for file in extract.files if not self._is_empty(str(file))]):
            return []
        relation = self.read_files(files, EVENTS)
        query = f"select distinct try_strptime({EVENT_DATE}, '%Y%m%d')::date from {relation.sql}"
        dates = [day for (day,) in self.db.execute(query).fetchall()] if relation.has_field("event_date") else [None]
        if None in dates:
            raise Problem(
                f"{files[0]} is {detect_format(files[0])}, but not a GA4 events table: some rows have no event_date.",
                "Extract the whole table, with every column.",
            )
        return sorted(day for day in dates if day)

    def read_files(
        self, files: Sequence[str], json_schema: str | None, dates_by_file: Mapping[str, Collection[date]] | None = None
    ) -> Relation:
        """Return the relation of `files`. Of a file in `dates_by_file`, it has only the rows of those dates.

        `json_schema` names a schema in `read_json.sql`. Inference would fail on the export's JSON, which omits null
        fields and quotes numbers.
        """
        self.input_files.update(files)
        files_by_options = defaultdict(list)
        for file in files:
            if not (file_format := detect_format(file)).is_supported:
                raise Problem(
                    f"{file} is {file_format}, which cannot be read.",
                    "Convert it, or extract it again, as Parquet or as JSON in plain UTF-8. JSON may use gzip.",
                )
            if file_format.name != EMPTY:
                dates = tuple(sorted((dates_by_file or {}).get(file, ())))
                files_by_options[_ScanOptions(file_format, tuple(_HIVE_COLUMN_PATTERN.findall(file)), dates)].append(
                    file
                )
        if not files_by_options:
            raise FileNotFoundError(f"{files[0]} is empty")
        scans = [self._build_scan(group, options, json_schema) for options, group in files_by_options.items()]
        union = " union all by name ".join(f"from {scan}" for scan in scans)
        return self.describe_table(f"({union})" if len(scans) > 1 else scans[0])

    def describe_table(self, table_sql: str) -> Relation:
        """Return the relation of the table expression `table_sql`."""
        table = self.db.sql(f"from {table_sql}")
        return Relation(table_sql, frozenset(_iter_leaf_paths(zip(table.columns, table.types, strict=True))))

    def _list_candidates(self, extracts: Iterable[Extract], predicate: TablePredicate) -> list[tuple[Extract, Shard]]:
        """Return the non-empty extracts of single tables, with their shards, in ascending order of preference."""
        candidates = []
        for extract in extracts:
            if extract.day and predicate(name := TableName(extract.kind, extract.day)):
                with suppress(FileNotFoundError):
                    if not all(map(self._is_empty, map(str, extract.files))):
                        candidates.append((extract, self._build_shard(name, extract, extract.files)))
        return sorted(candidates, key=lambda pair: (pair[0].has_supported_extension, pair[1].modified_at))

    def _build_shard(self, name: TableName, extract: Extract, files: Sequence[Path]) -> Shard:
        stats = [file.stat() for file in files]
        is_complete = False
        if not extract.is_split:
            with suppress(PermissionError):  # the load reports it, for this date alone
                # Both formats end in a way that a truncated file does not.
                is_complete = all(detect_format(file).name in (PARQUET, JSON_ARRAY) for file in files)
        return Shard(
            name,
            modified_at=datetime.fromtimestamp(max(stat.st_mtime for stat in stats), UTC),
            content_version=str([(stat.st_size, stat.st_mtime_ns) for stat in stats]),
            parts=tuple(map(str, files)),
            is_complete=is_complete and bool(extract.day),
            has_other_dates=not extract.day,
            property_key=extract.property_key,
        )

    def _is_empty(self, file: str) -> bool:
        """Return whether `file` has no rows. An unreadable file is not empty, so that its load reports the error."""
        with suppress(duckdb.Error, OSError):
            if Path(file).stat().st_size < MAX_EMPTY_FILE_BYTES and (file_format := detect_format(file)).is_supported:
                if file_format.name == EMPTY:
                    return True
                scan = _build_json_scan([file], file_format) if file_format.is_json else build_parquet_scan([file])
                return not self.db.execute(f"select 1 from {scan} limit 1").fetchall()
        return False

    def _build_scan(self, files: Sequence[str], options: _ScanOptions, json_schema: str | None) -> str:
        if options.file_format.is_json:
            files = [self._convert_json(files, options, json_schema)]
        scan = build_parquet_scan(files)
        table = self.db.sql(f"from {scan}")
        types = dict(zip(table.columns, table.types, strict=True))
        replacements = {name: DUCKDB.quote_string(value) for name, value in options.hive_values if name not in types}
        if json_schema == EVENTS and str(types.get("event_timestamp")).startswith("TIMESTAMP"):
            replacements["event_timestamp"] = "epoch_us(event_timestamp)"
        if replacements:
            excluded = " exclude (event_timestamp)" if "event_timestamp" in replacements else ""
            columns = ", ".join(f"{sql} as {name}" for name, sql in replacements.items())
            scan = f"(select *{excluded}, {columns} from {scan})"
        if options.dates:
            dates = DUCKDB.quote_strings(f"{day:%Y%m%d}" for day in options.dates)
            scan = f"(from {scan} where {EVENT_DATE} in {dates})"
        return scan

    def _convert_json(self, files: Sequence[str], options: _ScanOptions, json_schema: str | None) -> str:
        key = (json_schema, *((file, (stat := Path(file).stat()).st_size, stat.st_mtime_ns) for file in files))
        if key not in self._converted_files:
            scan = _build_json_scan(files, options.file_format)
            query = DUCKDB.render("json_scalar_keys", rows=scan, row_count=JSON_SAMPLE_ROWS)
            query = DUCKDB.render(
                "read_json",
                rows=scan,
                schema_name=json_schema,
                item_fields=[f"{name} {format_type(DUCKDB, type_name)}" for name, type_name in ITEM_FIELDS.values()],
                scalar_keys=[name for (name,) in self.db.execute(query).fetchall()],
                hive_values=dict(options.hive_values),
            )
            self._converted_files[key] = self._write_temporary_parquet(query)
        return self._converted_files[key]


def quote_paths(files: Sequence[str]) -> str:
    """Return a list literal of `files`, escaped because DuckDB reads each path as a glob pattern."""
    return f"[{', '.join(DUCKDB.quote_string(glob.escape(file)) for file in files)}]"


def build_parquet_scan(files: Sequence[str]) -> str:
    """Return the table expression of Parquet `files`, whose schemas may differ."""
    return f"read_parquet({quote_paths(files)}, hive_partitioning = false, union_by_name = {len(files) > 1})"


def _build_json_scan(files: Sequence[str], file_format: FileFormat) -> str:
    layout = "array" if file_format.name == JSON_ARRAY else "newline_delimited"
    options = f"format = '{layout}', compression = '{'gzip' if file_format.is_gzip else 'uncompressed'}'"
    return f"read_json_objects({quote_paths(files)}, {options}, hive_partitioning = false)"


def _iter_leaf_paths(fields: Any, parent_path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, field_type in fields:
        path, element_type = (*parent_path, name), field_type.child if field_type.id == "list" else field_type
        yield from _iter_leaf_paths(element_type.children, path) if element_type.id == "struct" else [path]
