"""Writes shards of GA4's export as files, in the formats of `bq extract`."""

import gzip
import json
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

Format = Literal["parquet", "jsonl", "jsonl.gz"]

# Google populates these columns only when it builds the daily table.
DAILY_ONLY_COLUMNS = ("traffic_source", "user_ltv", "is_active_user", "session_traffic_source_last_click")


def write_shard(
    directory: Path, table_name: str, events: pa.Table, format: Format = "parquet", parts: int = 1
) -> list[Path]:
    """Write `<table_name>.<format>`, or numbered parts, to `directory` and return the paths.

    Each file is written atomically. As in a bucket, files of an earlier extract with other names are not deleted.
    """
    if format not in _WRITERS or parts < 1:
        raise ValueError(f"parts={parts} must be at least 1 and format={format!r} must be one of {list(_WRITERS)}")
    directory.mkdir(parents=True, exist_ok=True)
    stems = [table_name] if parts == 1 else [f"{table_name}-{part:012}" for part in range(parts)]
    paths = [directory / f"{stem}.{format}" for stem in stems]
    rows_per_part = math.ceil(len(events) / parts)
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=directory) as temporary_directory:
        temporary_path = Path(temporary_directory, "part")
        for part, path in enumerate(paths):
            _WRITERS[format](events.slice(part * rows_per_part, rows_per_part), temporary_path)
            temporary_path.replace(path)
    return paths


def convert_to_intraday(events: pa.Table) -> pa.Table:
    """Return `events` with nulls in the columns that an intraday table does not populate."""
    for index, column in enumerate(events.schema):
        if column.name in DAILY_ONLY_COLUMNS:
            events = events.set_column(index, column, pa.nulls(len(events), column.type))
    return events


def _write_json_lines(events: pa.Table, path: Path, compressed: bool = False) -> None:
    convert_row = _build_json_converter(pa.struct(events.schema))
    with gzip.open(path, "wb", compresslevel=1) if compressed else path.open("wb") as file:
        for batch in events.to_batches(max_chunksize=10_000):
            rows = map(convert_row, batch.to_pylist())
            file.write(
                "".join(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows).encode()
            )


def _build_json_converter(data_type: pa.DataType) -> Callable[[Any], Any]:
    """Return a function that converts a value of `data_type` to its JSON representation.

    Null fields are omitted, except arrays, which BigQuery stores as empty.
    """
    if pa.types.is_list(data_type):
        convert_item = _build_json_converter(data_type.value_type)
        return lambda items: [convert_item(item) for item in items or ()]
    if pa.types.is_struct(data_type):
        fields = [(field.name, _build_json_converter(field.type), pa.types.is_list(field.type)) for field in data_type]
        return lambda record: {
            name: convert(record[name]) for name, convert, is_array in fields if is_array or record[name] is not None
        }
    if pa.types.is_floating(data_type):
        return lambda number: number if math.isfinite(number) else json.dumps(number)
    return bool if pa.types.is_boolean(data_type) else str


_WRITERS: dict[str, Any] = {
    "parquet": pq.write_table,
    "jsonl": _write_json_lines,
    "jsonl.gz": lambda events, path: _write_json_lines(events, path, compressed=True),
}
