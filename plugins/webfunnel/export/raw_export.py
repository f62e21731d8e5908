"""Export files that are flattened on demand, for analyses without an event store."""

import glob
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from webfunnel.dates import DateRange, format_date_ranges, group_consecutive_dates
from webfunnel.engines.engine import EVENT_DATE
from webfunnel.engines.shard_files import Discovery, discover_paths, format_names
from webfunnel.engines.shards import EVENT_KINDS, Shard
from webfunnel.export.flatten import DERIVED_SESSION_COLUMNS, build_flatten_sql, profile_shard
from webfunnel.problems import Problem

if TYPE_CHECKING:
    from webfunnel.engines.duckdb_engine import DuckDBEngine


class RowSelection(NamedTuple):
    """Which events a query needs. Reading fewer rows, and not comparing them, is much cheaper."""

    event_names: Collection[str] | None = None
    """The names of the events, in lower case. None means all events."""
    allows_duplicates: bool = False
    """Whether an exact duplicate of a row leaves the result unchanged."""


ALL_ROWS = RowSelection()


class RawExport:
    """The best table of each property and date among `paths`, which are files, directories or glob patterns."""

    days: list[date]
    """The dates that have events, in ascending order."""
    notes: list[str]
    """Which files are not read, and which dates are read from several sources."""

    def __init__(self, engine: "DuckDBEngine", paths: Iterable[str | Path]) -> None:
        self.engine, self._table_numbers = engine, count()
        discovery = discover_paths(match for path in paths for match in _expand_path(path))
        _skip_other_tables(engine, discovery)
        candidates = engine.build_shards(discovery.extracts, lambda name: name.kind in EVENT_KINDS)
        ranked_shards = sorted(candidates, key=lambda shard: shard.name.rank)
        shards = list({(shard.property_key, shard.name.day): shard for shard in ranked_shards}.values())
        read_files = {Path(part) for shard in shards for part in shard.parts}
        unread_extracts = [extract for extract in discovery.extracts if read_files.isdisjoint(extract.files)]
        discovery.skip_extracts(unread_extracts, "are empty, or whose dates are read from a better or later file")
        if not shards:
            cause = " ".join(["The files contain no events.", *discovery.describe_skipped_files()])
            raise Problem(cause, "Name non-empty Parquet or JSON files of the export, or their directory.")
        self._relation = engine.read_shards(shards)
        self._profile = profile_shard(engine, self._relation, f"The input ({format_names(read_files)})")
        self._provisional_dates = [shard.name.day for shard in shards if shard.name.is_provisional]
        self.days = sorted(self._profile.row_counts)
        self.notes = [*discovery.describe_skipped_files(), *_describe_overlaps(engine, discovery, shards)]

    def prepare_table(self, date_range: DateRange, columns: Collection[str], rows: RowSelection = ALL_ROWS) -> str:
        """Flatten `columns` of the events of `date_range` into a temporary table, and return its name."""
        in_range = f"{EVENT_DATE} between '{date_range.first:%Y%m%d}' and '{date_range.last:%Y%m%d}'"
        # A session's source is inferred from all its events, and any event can show that its date is provisional.
        if rows.event_names and DERIVED_SESSION_COLUMNS.isdisjoint(columns):
            quote_strings = self.engine.dialect.quote_strings
            is_needed = f"lower(coalesce(cast(event_name as string), '(not set)')) in {quote_strings(rows.event_names)}"
            if provisional_dates := [f"{day:%Y%m%d}" for day in self._provisional_dates]:
                is_needed += f" or {EVENT_DATE} in {quote_strings(provisional_dates)}"
            in_range += f" and ({is_needed})"
        query = build_flatten_sql(
            self.engine,
            self._relation._replace(sql=f"(from {self._relation.sql} where {in_range})"),
            day=None,
            inferred_source_dates=self._profile.dates_without_last_click,
            provisional_dates=self._provisional_dates,
            selected_columns=columns,
            keeps_duplicates=rows.allows_duplicates,
            has_batch_numbers=self._has_batch_numbers,
        )
        table_name = f"flattened_{next(self._table_numbers)}"
        self.engine.fetch_rows(f"create temp table {table_name} as\n{query}")
        return table_name

    @cached_property
    def _has_batch_numbers(self) -> bool:
        relation = self._relation
        return all(
            relation.has_field(name)
            and not self.engine.fetch_rows(f"select 1 from {relation.sql} where {name} is null limit 1")
            for name in ("batch_page_id", "batch_ordering_id")
        )


def _expand_path(pattern: str | Path) -> list[Path]:
    path = Path(pattern).expanduser().absolute()
    if not (matches := [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))):  # noqa: PTH207
        raise Problem(f"{path} has no export files.", "Name Parquet or JSON files, or their directory.")
    return matches


def _skip_other_tables(engine: "DuckDBEngine", discovery: Discovery) -> None:
    """Skip the users tables, and the unnamed files that are not events tables if there are likelier files."""
    discovery.skip_extracts(
        [extract for extract in discovery.extracts if extract.kind not in EVENT_KINDS], "are users tables"
    )
    has_named_tables = any(extract.dates for extract in discovery.extracts)
    has_supported_files = any(extract.has_supported_extension for extract in discovery.extracts)
    for extract in discovery.extracts:
        if extract.dates or not (has_named_tables or (has_supported_files and not extract.has_supported_extension)):
            continue
        try:
            engine.list_event_dates(extract)
        except Problem:
            discovery.skip_extracts([extract], "cannot be read as GA4 events tables")


def _describe_overlaps(engine: "DuckDBEngine", discovery: Discovery, shards: Sequence[Shard]) -> Iterable[str]:
    """Yield a note for dates that are read from several sources, and for files of which only some dates are read."""
    sources_by_date: dict[date, dict[tuple[str, str], Path]] = defaultdict(dict)
    dates_by_file: dict[Path, set[date]] = defaultdict(set)
    for shard in shards:
        for file in map(Path, shard.parts):
            dates_by_file[file].add(shard.name.day)
            # Unnamed files that differ only in their numbers are parts of one extract.
            name_pattern = re.sub(r"\d+", "", file.name) if shard.has_other_dates else ""
            sources_by_date[shard.name.day][shard.property_key, name_pattern] = file
    if shared_dates := sorted(day for day, sources in sources_by_date.items() if len(sources) > 1):
        yield (
            f"Several properties or extracts are added up for {_format_dates(shared_dates)}, such as "
            f"{format_names(sources_by_date[shared_dates[0]].values())}. Identical rows count once."
        )
    for extract in discovery.extracts:
        if not extract.day and (skipped := set(engine.list_event_dates(extract)) - dates_by_file[extract.files[0]]):
            names = format_names(extract.files)
            yield f"Skipped the rows of {_format_dates(skipped)} in {names}, because a better file has those dates."


def _format_dates(dates: Iterable[date]) -> str:
    return format_date_ranges(group_consecutive_dates(dates))
