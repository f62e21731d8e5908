"""An erasure from end to end, for `webfunnel erase` and its DAG."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from webfunnel.engines.engine import Engine
from webfunnel.export.deletion import ErasurePlan, erase_rows
from webfunnel.export.source import ExportSource
from webfunnel.export.suppression import ID_COLUMNS
from webfunnel.loads.context import LoadContext
from webfunnel.problems import Problem
from webfunnel.tabular.csv_files import SAMPLE_LINES, decode_text, normalize_header, read_csv_rows

_COLUMNS_BY_HEADING = {normalize_header(name): name for name in ID_COLUMNS}
_SEPARATOR_PATTERN = re.compile(r"[,;\t]")


def read_id_file(path: Path) -> tuple[list[str], list[str]]:
    """Return the `user_pseudo_id` and `user_id` values of a CSV file. Without a header, each line is either kind."""
    try:
        lines = [line.strip() for line in io.StringIO(decode_text(path, path.read_bytes()), newline=None)]
    except OSError as error:
        raise Problem(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    headings = {normalize_header(cell) for line in lines[:SAMPLE_LINES] for cell in _SEPARATOR_PATTERN.split(line)}
    if columns := [name for heading, name in _COLUMNS_BY_HEADING.items() if heading in headings]:
        rows = read_csv_rows(path, _COLUMNS_BY_HEADING, columns[:1])
        pseudo_ids, user_ids = ([value for row in rows if (value := row.cells.get(name))] for name in ID_COLUMNS)
        return pseudo_ids, user_ids
    if any(map(_SEPARATOR_PATTERN.search, lines)):
        raise Problem(
            f"{path} has several columns, and none is named user_pseudo_id or user_id.",
            "Add a header line, or write one id on each line.",
        )
    ids = [line.strip('"') for line in lines if line]
    return ids, ids


def run_erasure(context: LoadContext, engine: Engine, plan: ErasurePlan) -> Iterator[str]:
    """Carry out `plan`, run the post-load steps of the changed dates, and yield the lines of a report."""
    result = erase_rows(context, engine, plan)
    yield from (
        f"Rows deleted from {table}: {row_count:,}." for table, row_count in result.row_counts.items() if row_count
    )
    yield "The ids are on the suppression list, so later loads omit them."
    if result.tables_without_ids:
        yield (
            f"Not searched, for lack of a user_pseudo_id or user_id column: {', '.join(result.tables_without_ids)}. "
            "Queries in the mode overwrite run again for the changed dates."
        )
    errors: list[Problem] = []
    with closing(ExportSource(context)) as source:
        for day in sorted(result.dates):
            try:
                yield from source.run_post_load_steps(day)
            except Problem as error:
                errors.append(error)
    if errors:
        raise Problem(
            f"The rows were erased, but a derived table was not computed again. {errors[0].cause}",
            f"{errors[0].hint} The next run of ga4_export retries it.",
        )
