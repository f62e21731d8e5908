"""Write the rows of a spool as CSV, JSON or Parquet."""

import json
from collections.abc import Callable, Iterator
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from webfunnel.tabular.csv_files import write_csv_rows
from webfunnel.tabular.spool import Column, Spool

if TYPE_CHECKING:
    import pyarrow as pa

ROWS_PER_GROUP = 100_000
PARQUET_QUANTUM = Decimal("1e-18")
PARQUET_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)
CELL_PARSERS: dict[str, Callable[[str], object]] = {
    "text": str,
    "integer": int,
    "numeric": Decimal,
    "float": float,
    "boolean": lambda text: text == "true",
    "date": date.fromisoformat,
    "timestamp": datetime.fromisoformat,
}


def _iter_typed_rows(spool: Spool) -> Iterator[list[Any]]:
    parsers = [CELL_PARSERS[column.type] for column in spool.columns]
    for row in spool.iter_rows():
        yield [None if cell is None else parse(cell) for parse, cell in zip(parsers, row, strict=True)]


def write_csv(spool: Spool, output: TextIO) -> None:
    """Write a header and the rows to `output`."""
    write_csv_rows(output, [column.name for column in spool.columns], _iter_typed_rows(spool))


def write_json(spool: Spool, output: TextIO) -> None:
    """Write an array with one object per line. Numbers keep the source's digits, which a float would round."""
    keys = [json.dumps(column.name) + ": " for column in spool.columns]
    unquoted_columns = [column.type in ("integer", "numeric", "float", "boolean") for column in spool.columns]
    output.write("[")
    for index, row in enumerate(spool.iter_rows()):
        cells = (
            cell if is_unquoted and cell else json.dumps(cell)
            for is_unquoted, cell in zip(unquoted_columns, row, strict=True)
        )
        output.write(f"{',' * bool(index)}\n{{{', '.join(map(str.__add__, keys, cells))}}}")
    output.write("\n]\n")


def write_parquet(spool: Spool, path: Path) -> None:
    """Write a Parquet file with typed columns. `numeric` values are rounded to 18 decimal places."""
    import pyarrow.parquet as pq

    batches = _read_arrow_batches(spool)
    with pq.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def build_arrow_table(spool: Spool) -> "pa.Table":
    """Return the rows with the columns of `write_parquet`."""
    return _read_arrow_batches(spool).read_all()


def _read_arrow_batches(spool: Spool) -> "pa.RecordBatchReader":
    import pyarrow as pa

    types = {
        "text": pa.string(),
        "integer": pa.int64(),
        "numeric": pa.decimal128(38, 18),
        "float": pa.float64(),
        "boolean": pa.bool_(),
        "date": pa.date32(),
        "timestamp": pa.timestamp("us"),
    }

    def build_array(column: Column, cells: tuple[str | None, ...]) -> Any:
        if column.type == "numeric":  # Arrow raises an error for a value that needs rounding
            cells = tuple(
                _round_to_parquet_scale(cell) if cell and (len(cell) > 19 or "e" in cell) else cell for cell in cells
            )
        return pa.array(cells, pa.string()).cast(types[column.type])

    rows, schema = spool.iter_rows(), pa.schema([(column.name, types[column.type]) for column in spool.columns])
    batches = (
        pa.record_batch(list(map(build_array, spool.columns, zip(*group, strict=True))), schema)
        for group in iter(lambda: list(islice(rows, ROWS_PER_GROUP)), [])
    )
    return pa.RecordBatchReader.from_batches(schema, batches)


def _round_to_parquet_scale(number: str) -> str:
    return f"{Decimal(number).quantize(PARQUET_QUANTUM, context=PARQUET_CONTEXT):f}"
