"""Read CSV files as spreadsheets save them, and write CSV in which no cell is evaluated as a formula."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, TextIO

import chardet

from webfunnel.problems import Problem, find_close_matches

MAX_BYTES = 50_000_000
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 20
SAMPLE_LINES = 2 * MAX_TITLE_LINES
# Unicode, and the Windows code pages in which Excel saves plain CSV.
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs", *(f"cp{number}" for number in range(1250, 1259))),
)
# An encoding whose confidence is this close to the highest one is plausible too.
CONFIDENCE_MARGIN = 0.03
ENCODING_HINT = 'Save it as "CSV UTF-8".'
# A spreadsheet evaluates a cell with this prefix as a formula. A leading apostrophe keeps it text.
FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class CsvRow:
    """One data row, with its cells by column name."""

    number: int
    """The 1-based line number in the file."""
    cells: dict[str, str]
    raw_text: str
    """The row as it is in the file, with its quotes."""
    separator: str


class Header(NamedTuple):
    """The header row of a CSV file."""

    separator: str
    line_number: int
    """The 1-based number of its last line."""
    cells: list[str]


class _HeaderCandidate(NamedTuple):
    """One way to split a line. The greatest candidate of a line is the most plausible."""

    fits_rows: bool
    heading_count: int
    separator_priority: int
    header: Header


def read_csv_rows(path: Path, columns: Mapping[str, str], required: Collection[str]) -> list[CsvRow]:
    """Return the rows below the header. `columns` maps each accepted normalized heading to its column name."""
    lines = io.StringIO(decode_text(path, _read_bytes(path)), newline=None).readlines()
    separator, header_number, header = find_header(path, lines, columns, required)
    names = [columns.get(normalize_header(cell), "") for cell in header]
    unused_headings = [heading for heading, name in columns.items() if name not in names]
    for cell, name in zip(header, names, strict=True):
        if name and names.count(name) > 1:
            raise Problem(f"{path} has two columns for {name}.", "Remove one of them.")
        if not name and (matches := find_close_matches(normalize_header(cell), unused_headings, count=1, cutoff=0.8)):
            raise Problem(f"{path} has the column {cell!r}.", f"Rename it to {columns[matches[0]]}, or remove it.")
    # Columns before the first heading, such as the index that pandas writes, cannot hold part of a split value.
    first_index = next(index for index, heading in enumerate(header) if heading)
    rows = []
    for number, cells, raw_text in _iter_records(path, lines, separator, header_number):
        if not any(cells[first_index:]) or cells == header:
            continue
        if any(cell and not heading for cell, heading in zip_longest(cells[first_index:], header[first_index:])):
            raise Problem(
                f"{path}, line {number} has a value under no heading.",
                f"Put double quotes around any value that contains {separator!r}.",
            )
        if len(cells) < max(names.index(name) for name in required) + 1:
            raise Problem(f"{path}, line {number} has too few values.", "Complete the line, or remove it.")
        named_cells = zip(names, cells + [""] * len(names), strict=False)
        cells_by_name = {name: _unescape_formula(cell) for name, cell in named_cells if name}
        rows.append(CsvRow(number, cells_by_name, raw_text, separator))
    return rows


def write_csv_rows(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write `header` and `rows` to `file`, escaping text that a spreadsheet would evaluate as a formula."""
    # Python 3.11 may quote only the line breaks of `lineterminator`, and a bare \r would start a new row.
    output = SimpleNamespace(write=lambda line: file.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(output, lineterminator="\r\n")
    writer.writerow(header)
    writer.writerows([_escape_formula(cell) for cell in row] for row in rows)


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Problem(f"{path} exceeds the size limit of {MAX_BYTES // 10**6} MB.", "Split it into smaller files.")
        return path.read_bytes()
    except OSError as error:
        raise Problem(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None


def decode_text(path: Path, data: bytes) -> str:
    """Return the text of `data`, the content of `path`. Raise `Problem` if its encoding is unknown or ambiguous."""
    matches = chardet.detect_all(
        data, ignore_threshold=True, max_bytes=MAX_BYTES, include_encodings=ENCODINGS, compat_names=False
    )
    try:
        encodings_by_text = {
            data.decode(match["encoding"]): match["encoding"]
            for match in reversed(matches)
            if match["encoding"] and matches[0]["confidence"] - match["confidence"] < CONFIDENCE_MARGIN
        }
    except UnicodeDecodeError as error:
        raise Problem(f"{path} is not valid {error.encoding} at byte {error.start}.", ENCODING_HINT) from None
    if len(encodings_by_text) > 1:
        encodings = " or ".join(list(encodings_by_text.values())[:-3:-1])
        raise Problem(f"{path} is not UTF-8 text, and its encoding is ambiguous: {encodings}.", ENCODING_HINT)
    text = next(iter(encodings_by_text), None)
    if text is None or "\0" in text:
        raise Problem(f"{path} is not a text file.", ENCODING_HINT)
    return text


def find_header(path: Path, lines: Sequence[str], columns: Mapping[str, str], required: Collection[str]) -> Header:
    """Return the row of `lines` that has the `required` columns, and whose width fits the rows below it.

    `columns` maps each accepted normalized heading to its column name. `SAMPLE_LINES` lines are enough.
    """
    # The slices keep an unclosed quote below the field size limit of `csv`.
    sample = [line[:5_000] for line in lines[:SAMPLE_LINES]]
    candidates = [
        max(_split_header(sample, index, separator) for separator in SEPARATORS)
        for index in range(min(len(sample), MAX_TITLE_LINES))
    ]
    if matches := [
        candidate
        for candidate in candidates
        if {columns.get(normalize_header(cell)) for cell in candidate.header.cells}.issuperset(required)
    ]:
        # A title can contain a column's name, but it has fewer headings than the header.
        return max(matches, key=lambda match: (match.fits_rows, match.heading_count)).header
    candidate_cells = [cell for candidate in candidates for cell in candidate.header.cells]
    close_matches = [
        match
        for name in required
        for match in find_close_matches(name, candidate_cells, count=1, cutoff=0.7)
        if normalize_header(match) not in columns
    ]
    raise Problem(
        f"{path} has no header line with the columns {' and '.join(required)}.",
        f"It has {close_matches[0]!r}: rename that column."
        if close_matches
        else f"Start the file with the line: {','.join(required)}",
    )


def _split_header(lines: Sequence[str], index: int, separator: str) -> _HeaderCandidate:
    """Return the row that starts at `lines[index]`, as `separator` splits it. A quoted heading may span lines."""
    reader = csv.reader(lines[index : index + MAX_TITLE_LINES], delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for cell in next(reader)]
    header = Header(separator, index + reader.line_num, cells)
    widths = [len(row) for row in reader if row]
    fits_rows = len(cells) > 1 and 2 * widths.count(len(cells)) >= len(widths)
    return _HeaderCandidate(fits_rows, sum(map(bool, cells)), -SEPARATORS.index(separator), header)


def _iter_records(
    path: Path, lines: Sequence[str], separator: str, offset: int
) -> Iterator[tuple[int, list[str], str]]:
    """Yield the last line number, the cells and the raw text of each row after the first `offset` lines."""
    reader = csv.reader(lines[offset:], delimiter=separator, skipinitialspace=True, strict=True)
    start = offset
    try:
        for cells in reader:
            end = offset + reader.line_num
            yield end, [cell.strip() for cell in cells], "".join(lines[start:end])
            start = end
    except csv.Error as error:
        raise Problem(f"{path}, line {start + 1}: {error}.", "Check its double quotes.") from None


def normalize_header(cell: str) -> str:
    """Return `cell` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", cell.casefold())


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PREFIX.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA_PREFIX.match(cell) else cell
