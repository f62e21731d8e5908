"""Fetched rows in a temporary file, so that a large response uses little memory and is written in one COPY."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Protocol

from webfunnel.warehouse.copy_text import split_lines

CHUNK_BYTES = 1 << 20


class Column(Protocol):
    """A column of fetched rows."""

    @property
    def name(self) -> str: ...

    @property
    def type(self) -> str: ...


@dataclass(frozen=True)
class Spool:
    """Rows in Postgres's COPY text format. All rows are appended before any are read."""

    columns: Sequence[Column]
    file: IO[bytes]

    def append_text(self, copy_text: bytes) -> None:
        """Append complete lines."""
        self.file.write(copy_text)

    def get_position(self) -> int:
        """Return the position after the last row, for `truncate_at`."""
        return self.file.tell()

    def truncate_at(self, position: int) -> None:
        """Discard the rows that were appended since `get_position` returned `position`."""
        self.file.truncate(self.file.seek(position))

    def iter_chunks(self) -> Iterator[bytes]:
        """Yield the whole text in blocks, for COPY."""
        self.file.seek(0)
        yield from iter(lambda: self.file.read(CHUNK_BYTES), b"")

    def iter_rows(self) -> Iterator[list[str | None]]:
        """Yield each row's cells as unescaped text, or None for null."""
        self.file.seek(0)
        return split_lines(self.file)
