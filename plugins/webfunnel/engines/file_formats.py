"""Detect a file's format from its first bytes, because extensions are often missing or wrong."""

import gzip
import os
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import Path
from typing import NamedTuple

PARQUET, JSON_LINES, JSON_ARRAY, EMPTY = "Parquet", "JSON Lines", "a JSON array", "empty"
_PARQUET_MAGIC, _GZIP_MAGIC = b"PAR1", b"\x1f\x8b"
_HEADER_BYTES = 4_096
_FORMATS_BY_PREFIX = {
    _PARQUET_MAGIC: PARQUET,
    b"{": JSON_LINES,
    b"[": JSON_ARRAY,
    b"Obj\x01": "Avro",
    b"ORC": "ORC",
    b"PK\x03\x04": "a ZIP archive",
    b"\x28\xb5\x2f\xfd": "Zstandard-compressed",
    BOM_UTF8: "text with a byte order mark",
    BOM_UTF16_LE: "UTF-16 text",
    BOM_UTF16_BE: "UTF-16 text",
}


class FileFormat(NamedTuple):
    """A format's name, as shown in messages, and whether the file is compressed with gzip."""

    name: str
    is_gzip: bool = False

    def __str__(self) -> str:
        return f"{self.name}, compressed with gzip" if self.is_gzip else self.name

    @property
    def is_json(self) -> bool:
        return self.name in (JSON_LINES, JSON_ARRAY)

    @property
    def is_supported(self) -> bool:
        """Whether the export's files can be read in this format."""
        return self.is_json or self.name == EMPTY or self == FileFormat(PARQUET)


def detect_format(path: str | Path) -> FileFormat:
    """Return the format of the file at `path`. Raise `OSError` if it cannot be read."""
    with Path(path).open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if is_gzip := header.startswith(_GZIP_MAGIC):
        try:
            with gzip.open(path) as compressed_file:
                header = compressed_file.read1(_HEADER_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            return FileFormat("a truncated or corrupt gzip file")
    if not (header := header.lstrip()):
        return FileFormat(EMPTY, is_gzip)
    names = (name for prefix, name in _FORMATS_BY_PREFIX.items() if header.startswith(prefix))
    return FileFormat(next(names, "binary data" if b"\0" in header else "CSV or other text"), is_gzip)


def has_parquet_footer(path: str | Path) -> bool:
    """Return whether `path` exists and ends as a Parquet file does, which a truncated one does not."""
    try:
        with Path(path).open("rb") as file:
            if file.seek(0, os.SEEK_END) <= 2 * len(_PARQUET_MAGIC):
                return False
            file.seek(-len(_PARQUET_MAGIC), os.SEEK_END)
            return file.read() == _PARQUET_MAGIC
    except FileNotFoundError:
        return False
