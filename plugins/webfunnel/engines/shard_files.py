"""File discovery, for the DAG and for `--events`: group files into extracts by their paths. No file is opened."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from webfunnel.dates import DateRange
from webfunnel.engines.shards import EVENT_KINDS, USER_KINDS
from webfunnel.problems import Problem, RetryableError

MAX_LISTED_FILES = 5
_DATE = r"20\d\d-?\d\d-?\d\d"
_TABLE_PATTERN = re.compile(
    rf"(?P<prefix>.*?)(?P<kind>{'|'.join(EVENT_KINDS + USER_KINDS)})[-_](?P<first>{_DATE})"
    rf"(?:[-_](?:to[-_])?(?P<last>{_DATE}))?(?:[-_.]?(?:part[-_]?)?(?P<part>\d+))?",
    re.ASCII,
)
_HIVE_DATE_PATTERN = re.compile(rf"\w+=(?P<first>{_DATE})", re.ASCII)
_EXTENSION_PATTERN = re.compile(
    r"(?:\.(?:parquet|parq|pq|jsonl|ndjson|json|snappy|zstd|gz|gzip|avro|orc|csv|zip|zst))*$"
)
_UNSUPPORTED_EXTENSION_PATTERN = re.compile(r"\.(?:avro|orc|csv|zip|zst)\b")
_OTHER_EXTENSION_PATTERN = re.compile(r"\.[a-z]\w{0,9}$")
_BQ_PART_PATTERN = re.compile(r"(?<!\d)(?P<part>\d{12})$")
_PROPERTY_PATTERN = re.compile(r"analytics_\d+")
# Directories such as 2026/03, year=2026/month=03 or intraday divide the tables of one property.
_SUBDIVISION_PATTERN = re.compile(
    r"(?<![^/])(?:(?:\w+=)?20\d\d(?:[-/]?(?:\w+=)?\d\d){0,2}|(?:events_?)?(?:daily|intraday|fresh)_?|events_?)(?:/|$)"
)
_EMBEDDED_DATE_PATTERN = re.compile(rf"(?<![\d=]){_DATE}(?:[Tt_]\d{{4,6}}[Zz]?)?(?!\d)")
_PROVISIONAL_PATTERN = re.compile(r"(?<![a-z])intraday(?![a-z])|(?<![^/])fresh(?![^/])|events_fresh")


@dataclass(frozen=True)
class Extract:
    """The files that one extraction of a table wrote."""

    property_key: str
    """`analytics_ID` if the path has that, else the directory and the prefix of the table's name."""
    location: str
    """The directory, without the levels that divide one property's tables."""
    kind: str
    dates: DateRange | None
    """The dates in its name, or None if the name has none."""
    path_pattern: str
    """Distinguishes the extracts of one table."""
    is_split: bool
    """Whether it is written as parts, of which nothing marks the last."""
    files: tuple[Path, ...] = ()

    @property
    def day(self) -> date | None:
        """The date of the table, or None if only the rows can tell their dates."""
        return self.dates.first if self.dates and self.dates.first == self.dates.last else None

    @property
    def has_supported_extension(self) -> bool:
        return not _UNSUPPORTED_EXTENSION_PATTERN.search(self.files[0].name.lower())


@dataclass
class Discovery:
    """The extracts that were found, and the files that are not read, by reason."""

    extracts: list[Extract] = field(default_factory=list)
    skipped_files: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def skip_extracts(self, extracts: Iterable[Extract], reason: str) -> None:
        """Move the files of `extracts` to `skipped_files`."""
        skipped_extracts = set(extracts)
        self.extracts = [extract for extract in self.extracts if extract not in skipped_extracts]
        for extract in skipped_extracts:
            self.skipped_files[reason] += extract.files

    def describe_skipped_files(self) -> list[str]:
        """Return one sentence for each reason, which names the first files."""
        return [f"Skipped files that {reason}: {format_names(files)}." for reason, files in self.skipped_files.items()]


def format_names(files: Collection[Path]) -> str:
    """Return the first `MAX_LISTED_FILES` of `files`, each with its directory's name."""
    names = [f"{file.parent.name}/{file.name}" for file in sorted(files)[:MAX_LISTED_FILES]]
    return ", ".join(names) + (f" and {len(files) - len(names):,} more" if len(files) > len(names) else "")


def discover_paths(paths: Iterable[Path]) -> Discovery:
    """Return the extracts among `paths`, which are absolute files or directories. Their own names count too."""
    files: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        try:
            for file in _walk_directory(path) if path.is_dir() else [path]:
                files[file.resolve()] = file, (path if path.is_dir() else path.parent).parent
        except OSError as error:
            raise Problem(f"{error.filename} cannot be read: {error.strerror}.", "Check its permissions.") from None
    return _group_files((file, f"{base.as_posix()}/", file.relative_to(base)) for file, base in files.values())


def discover_source(source: Path, store: Path, property_id: str) -> Discovery:
    """Return the extracts of one property in the directory `source`, whose names give their dates."""
    try:
        discovery = _group_files((file, "", file.relative_to(source)) for file in _walk_directory(source, store))
    except OSError as error:
        raise Problem(
            f"The export's source directory {error.filename} cannot be read: {error.strerror}.",
            "Check export.source in the settings, and that every worker can access this directory.",
        ) from None
    undated_extracts = [extract for extract in discovery.extracts if not extract.dates]
    discovery.skip_extracts(undated_extracts, "have no table name or date in their path")
    found_keys = {extract.property_key for extract in discovery.extracts}
    selected_keys = found_keys & {"", f"analytics_{property_id}"}
    if not selected_keys:
        selected_keys = {key for key in found_keys if not (property_id and _PROPERTY_PATTERN.fullmatch(key))}
        if len(selected_keys) > 1:
            raise Problem(
                f"{source} has tables in several locations, which may be of different properties: "
                f"{', '.join(sorted(selected_keys)[:MAX_LISTED_FILES])}.",
                f"Set export.source to one of them, or put analytics_{property_id} in its files' paths.",
            )
    other_extracts = [extract for extract in discovery.extracts if extract.property_key not in selected_keys]
    discovery.skip_extracts(other_extracts, "have the directory or prefix of another property")
    discovery.extracts = [replace(extract, property_key="") for extract in discovery.extracts]
    return discovery


def validate_part_numbers(parts: Sequence[str]) -> None:
    """Raise `RetryableError` if the numbers of a shard's `parts` have a gap."""
    stems = (_split_extension(Path(part).name)[0] for part in parts)
    matches = (_TABLE_PATTERN.fullmatch(stem) or _BQ_PART_PATTERN.search(stem) for stem in stems)
    part_numbers = {int(match["part"]) for match in matches if match and match["part"]}
    for expected_number, number in enumerate(sorted(part_numbers)):
        if number != expected_number:
            raise RetryableError(
                f"Part {expected_number} of the shard is missing from the extract of {parts[-1]}.",
                "Wait for the copy to finish, or extract the table again. Parts are numbered from 0.",
            )


def _walk_directory(root: Path, store: Path | None = None) -> Iterator[Path]:
    """Yield the files under `root`, except hidden ones, markers such as `_SUCCESS`, and those of the event store."""
    visited = {root.resolve(), *([store.resolve()] if store else [])}
    directories = [root]
    while directories:
        directory = directories.pop()
        try:
            entries = list(os.scandir(directory))
        except FileNotFoundError:
            if directory == root:
                raise
            continue
        for entry in entries:
            if entry.name.startswith(".") or (entry.name.startswith("_") and not _TABLE_PATTERN.match(entry.name)):
                continue
            if not entry.is_dir():
                yield Path(entry)
            elif (real_path := Path(entry).resolve()) not in visited:
                visited.add(real_path)
                directories.append(Path(entry))


def _group_files(files: Iterable[tuple[Path, str, Path]]) -> Discovery:
    discovery, files_by_extract = Discovery(), defaultdict(list)
    for file, base, relative_path in sorted(files):
        if extract := _parse_path(base, relative_path):
            files_by_extract[extract].append(file)
        else:
            discovery.skipped_files["have the extension of no data format"].append(file)
    discovery.extracts = [replace(extract, files=tuple(files)) for extract, files in files_by_extract.items()]
    return discovery


def _parse_path(base: str, relative_path: Path) -> Extract | None:
    """Return the extract of a file, without its `files`. The deepest name with a date in `relative_path` decides."""
    stem, extension = _split_extension(relative_path.name)
    if not extension and _OTHER_EXTENSION_PATTERN.search(stem):
        return None
    names = [*map(str.lower, relative_path.parent.parts), stem]
    index, match, dates = _find_table_name(names)
    groups, is_named_by_file = match.groupdict() if match else {}, index == len(names) - 1
    prefix, directory = groups.get("prefix", ""), "".join(f"{name}/" for name in relative_path.parts[:index])
    kind = groups.get("kind", "events")
    qualifiers = directory.lower() + (prefix if dates else stem)
    if kind == "events" and (provisional := _PROVISIONAL_PATTERN.search(qualifiers)):
        kind = "events_intraday" if provisional[0] == "intraday" else "events_fresh"
    location = _remove_subdivisions(base + directory)
    property_names = _PROPERTY_PATTERN.findall(base + directory + (prefix if dates else stem))
    property_key = property_names[-1] if property_names else location + _remove_subdivisions(prefix).strip("-_. ")
    path_pattern = f"{base}{directory}{names[index].removesuffix(groups.get('part') or '')}*{extension}"
    is_split = not is_named_by_file or bool(groups.get("part"))
    return Extract(property_key, location, kind, dates, path_pattern, is_split)


def _find_table_name(names: Sequence[str]) -> tuple[int, re.Match[str] | None, DateRange | None]:
    """Return the index, match and dates of the last table name in `names`, or else of the last Hive date partition."""
    for pattern in (_TABLE_PATTERN, _HIVE_DATE_PATTERN):
        for index, name in reversed(list(enumerate(names))):
            if match := pattern.fullmatch(name):
                try:
                    first, last = map(
                        date.fromisoformat, (match["first"], match.groupdict().get("last") or match["first"])
                    )
                except ValueError:
                    continue
                return index, match, DateRange(*sorted([first, last]))
    return len(names) - 1, None, None


def _remove_subdivisions(path: str) -> str:
    return re.sub("/+", "/", _SUBDIVISION_PATTERN.sub("", _EMBEDDED_DATE_PATTERN.sub("", path))).lstrip("/")


def _split_extension(file_name: str) -> tuple[str, str]:
    stem = _EXTENSION_PATTERN.sub("", file_name.lower())
    return stem, file_name.lower().removeprefix(stem)
