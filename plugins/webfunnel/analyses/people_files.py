"""Read a file with one row per user into DuckDB. CSV and JSON values stay text: no type is inferred."""

import glob
import gzip
import json
import re
import shutil
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from webfunnel.engines.dialects import DUCKDB
from webfunnel.engines.engine import Engine, Relation
from webfunnel.problems import Problem
from webfunnel.tabular.csv_files import (
    ENCODING_HINT,
    FORMULA_PREFIX,
    MAX_BYTES,
    SAMPLE_LINES,
    decode_text,
    find_header,
    normalize_header,
)

if TYPE_CHECKING:
    from webfunnel.engines.duckdb_engine import DuckDBEngine

_FILE_NAME = re.compile(r".*\.(?P<format>csv|tsv|txt|json|jsonl|ndjson|parquet)(?:\.gz|\.gzip)?", re.IGNORECASE)
_GZIP_MAGIC = b"\x1f\x8b"
_TABLE = "people"


def is_people_file(path: Path) -> bool:
    """Return whether `path` has the extension of a format that `read_people_file` reads."""
    return _FILE_NAME.fullmatch(path.name) is not None


def read_people_file(duckdb: "DuckDBEngine", path: Path, field_names: Collection[str]) -> Relation:
    """Return the rows of `path`. Of a CSV file, only the columns that `field_names` name are read."""
    if not path.is_file():
        raise Problem(f"There is no file {path}.", "Check the path.")
    file_format = _FILE_NAME.sub(r"\g<format>", path.name).lower()
    if file_format == "parquet":
        return duckdb.read_files([str(path)], json_schema=None)
    _copy_as_utf8(path, copy := duckdb.temporary_directory / "people")
    return _load_json(duckdb, path, copy) if "json" in file_format else _load_csv(duckdb, path, copy, field_names)


def _copy_as_utf8(path: Path, copy: Path) -> None:
    """Write the text of `path` to `copy` as DuckDB needs it: uncompressed UTF-8 with one kind of line break."""
    try:
        try:
            with _open_file(path, "rt", encoding="utf-8-sig") as source, copy.open("w", encoding="utf-8") as target:
                shutil.copyfileobj(source, target)
        except UnicodeDecodeError:
            with _open_file(path, "rb") as source:
                data = source.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise Problem(f"{path} is over {MAX_BYTES // 10**6} MB and is not UTF-8.", ENCODING_HINT) from None
            copy.write_text(re.sub(r"\r\n?", "\n", decode_text(path, data)), encoding="utf-8")
    except (OSError, EOFError, zlib.error) as error:
        raise Problem(f"{path} cannot be read: {error}.", "Check that it is complete and readable.") from None


def _open_file(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    with path.open("rb") as file:
        is_compressed = file.read(2) == _GZIP_MAGIC
    return (gzip.open if is_compressed else open)(path, mode, encoding=encoding)  # type: ignore[return-value]


def _load_csv(duckdb: Engine, path: Path, copy: Path, field_names: Collection[str]) -> Relation:
    names = {normalize_header(name): name for name in field_names}
    with copy.open("r+b") as file:
        lines = list(islice(file, SAMPLE_LINES))
        header = find_header(path, [line.decode() for line in lines], names, required=list(names.values()))
        # DuckDB's `skip` counts records, which a quote in a title would merge, so blank lines replace these lines.
        file.seek(0)
        file.write(b"\n" * sum(map(len, lines[: header.line_number])))
    headings = list(map(normalize_header, header.cells))
    for heading, name in names.items():
        if headings.count(heading) > 1:
            raise Problem(f"{path} has two columns for {name}.", "Remove one of them.")
    query = DUCKDB.render(
        "people_csv",
        file=glob.escape(str(copy)),
        header=header,
        indexes={DUCKDB.quote_identifier(name): headings.index(heading) for heading, name in names.items()},
        escaped_formula=f"^'({FORMULA_PREFIX.pattern})",
    )
    hint = f"Complete that row, and put double quotes around any value that contains {header.separator!r}."
    _create_table(duckdb, query, f"{path} is not valid CSV with the separator {header.separator!r}", hint)
    return Relation(_TABLE, [(name,) for name in names.values()])


def _load_json(duckdb: Engine, path: Path, copy: Path) -> Relation:
    query = f"from read_json_objects({DUCKDB.quote_string(glob.escape(str(copy)))}, format = 'auto')"
    hint = "Write one JSON object per line, or one array of objects."
    _create_table(duckdb, query, f"{path} is not valid JSON", hint)
    structures = duckdb.fetch_rows(f"select distinct json_structure(json) from {_TABLE}")
    leaf_paths = sorted({leaf for (structure,) in structures for leaf in _iter_leaf_paths(json.loads(structure))})
    if not leaf_paths or () in leaf_paths:
        raise Problem(f"{path} is empty, or has a value that is not a JSON object.", hint)
    # DuckDB's column names ignore case, so keys that differ only in case become one column.
    pointers: dict[str, list[str]] = {}
    for leaf_path in leaf_paths:
        pointer = "".join(f"/{key.replace('~', '~0').replace('/', '~1')}" for key in leaf_path)
        pointers.setdefault(".".join(leaf_path).lower() or "_", []).append(f"json ->> {DUCKDB.quote_string(pointer)}")
    columns = (f"coalesce({', '.join(values)}) as {DUCKDB.quote_identifier(name)}" for name, values in pointers.items())
    return Relation(f"(select {', '.join(columns)} from {_TABLE})", [(name,) for name in pointers])


def _iter_leaf_paths(structure: object, parent_path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    if isinstance(structure, dict):
        for key, child in structure.items():
            yield from _iter_leaf_paths(child, (*parent_path, key))
    else:
        yield parent_path


def _create_table(duckdb: Engine, query: str, cause: str, hint: str) -> None:
    try:
        duckdb.fetch_rows(f"create or replace temp table {_TABLE} as\n{query}")
    except Problem as error:
        reason = re.sub(r'^.*? Error: | in file "[^"]*"', "", error.cause)  # that file is the temporary copy
        raise Problem(f"{cause}: {reason}", hint) from None
