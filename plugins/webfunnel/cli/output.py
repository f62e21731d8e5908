"""Print tables and fetched rows, or write the rows to a file."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO, get_args

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from webfunnel.cli.options import PATH_TYPE, build_choice_type, combine_options
from webfunnel.problems import Problem
from webfunnel.terminal import escape_control_characters

if TYPE_CHECKING:
    from webfunnel.tabular.spool import Spool

FileFormat = Literal["table", "csv", "json", "parquet"]
NUMERIC_TYPES = ("integer", "numeric", "float")
MAX_TABLE_ROWS = 100
OUTPUT_OPTIONS = combine_options(
    click.option(
        "--format", "file_format", type=build_choice_type(FileFormat), help="Default: the extension of --output."
    ),
    click.option("--output", "-o", "output_path", type=PATH_TYPE, help="Write to this file."),
)


def print_table(columns: Sequence[Column | str], rows: Iterable[Iterable[object]]) -> None:
    """Print `rows` as plain text, with None as an empty cell. A column given as a string wraps its long values."""
    table = Table(
        *(Column(column, overflow="fold") if isinstance(column, str) else column for column in columns), box=None
    )
    for row in rows:
        table.add_row(*(Text("" if cell is None else escape_control_characters(str(cell))) for cell in row))
    Console().print(table)


def resolve_format(requested_format: FileFormat | None, output_path: Path | None, load: bool) -> FileFormat:
    """Return the format that `--format` or the extension of `--output` selects. Rejects invalid combinations."""
    if load and (requested_format or output_path):
        raise Problem("--load writes only to the warehouse.", "Remove --format and --output.")
    extension = output_path.suffix.lower() if output_path else ""
    file_format: FileFormat = requested_format or next(
        (name for name in get_args(FileFormat) if extension == f".{name}"), "table"
    )
    if file_format == "parquet" and not output_path:
        raise Problem("Parquet needs a file.", "Add --output FILE.parquet.")
    if file_format == "table" and output_path:
        raise Problem(
            f"The table format cannot be written to {output_path}.",
            "Use the extension .csv, .json or .parquet, or select one of those with --format.",
        )
    return file_format


def write_rows(spool: "Spool", file_format: FileFormat, output_path: Path | None) -> None:
    """Write the rows to `output_path`, or else to standard output. A table has at most `MAX_TABLE_ROWS` rows."""
    from webfunnel.tabular.writers import write_csv, write_json, write_parquet

    if file_format == "table":
        columns = [
            Column(Text(column.name), justify="right" if column.type in NUMERIC_TYPES else "left", overflow="fold")
            for column in spool.columns
        ]
        print_table(columns, islice(spool.iter_rows(), MAX_TABLE_ROWS))
    elif output_path and file_format == "parquet":
        with _translate_write_errors(output_path):
            write_parquet(spool, output_path)
    else:
        with open_output(output_path) as stream:
            (write_csv if file_format == "csv" else write_json)(spool, stream)


def format_row_count(row_count: int, file_format: FileFormat) -> str:
    """Return a phrase that says how many of `row_count` rows `write_rows` writes."""
    if file_format == "table" and row_count > MAX_TABLE_ROWS:
        return f"The first {MAX_TABLE_ROWS} of {row_count:,} rows (--format csv gives all)"
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


@contextmanager
def open_output(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Yield the file at `path`, opened for writing, or standard output if `path` is None."""
    with (
        _translate_write_errors(path or "Standard output"),
        path.open("w", encoding=encoding) if path else nullcontext(sys.stdout) as stream,
    ):
        yield stream
        stream.flush()  # so that the rows precede any note on standard error


@contextmanager
def _translate_write_errors(destination: Path | str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # such as with `| head`; click exits without a message
        raise
    except OSError as error:
        raise Problem(f"{destination} cannot be written: {error.strerror or error}.", "Check the path.") from None
