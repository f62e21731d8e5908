"""Encoding and decoding of the text format of Postgres's COPY."""

import re
from collections.abc import Iterable, Iterator

NULL = r"\N"
# Postgres text cannot hold NUL, so it is replaced with U+2400 (SYMBOL FOR NULL).
ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r", "\0": "\u2400"})
UNESCAPES = {"t": "\t", "n": "\n", "r": "\r", "\\": "\\"}


def join_columns(columns: Iterable[Iterable[str]]) -> bytes:
    """Return one COPY line per row of `columns`, which hold escaped cells and at least one row."""
    return "\n".join(map("\t".join, zip(*columns, strict=True))).encode() + b"\n"


def split_lines(lines: Iterable[bytes]) -> Iterator[list[str | None]]:
    """Yield the unescaped cells of each newline-terminated COPY line, with None for null."""
    for line in lines:
        cells = line[:-1].decode().split("\t")
        yield list(map(_unescape_cell, cells) if b"\\" in line else cells)


def _unescape_cell(cell: str) -> str | None:
    return None if cell == NULL else re.sub(r"\\(.)", lambda escape: UNESCAPES[escape[1]], cell)
