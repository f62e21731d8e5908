"""Refetch the stored rows that a query's filter excludes only because an entity's current state has changed.

Google evaluates a condition such as `campaign.status = ENABLED` on today's value, for the rows of every date.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import islice, zip_longest
from tempfile import TemporaryFile

from webfunnel.ads.accounts import Account
from webfunnel.ads.client import AdsClient
from webfunnel.ads.fetch import RowCounts, fetch_rows
from webfunnel.ads.query import DATE_FIELD, RENAMABLE_SEGMENT, AdsQuery
from webfunnel.ads.writer import StoredRows
from webfunnel.dates import DateRange
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.copy_text import ESCAPES, NULL

MAX_IDS_PER_CONDITION = 1_000
FILTERABLE_IDS = ("campaign.id", "ad_group.id", "ad_group_ad.ad.id", "ad_group_criterion.criterion_id")
MAX_RENAME_DISTANCE = 0.5
NUMBER_TYPES = ("integer", "float", "numeric")

Cells = tuple[bytes, ...]
"""Cells of one row, as COPY text."""
Metrics = Mapping[str, float]


@dataclass(frozen=True)
class ExcludedRowFetcher:
    """Completes `spool`, which has the query's rows for `dates`."""

    client: AdsClient
    account: Account
    query: AdsQuery
    stored_rows: StoredRows
    spool: Spool
    dates: DateRange | None

    def append_rows(self, row_counts: RowCounts) -> RowCounts:
        """Append the current values of the excluded rows, and return `row_counts` with them.

        They are requested without the mutable conditions, so Google still revises or withdraws them.
        """
        query = self.query
        is_entity_list = not (query.is_incremental or query.metric_names)  # no spend can disappear from it
        if is_entity_list or not (query.mutable_conditions and self.stored_rows.match_query()):
            return row_counts
        stored_keys = set(map(_encode_cells, self.stored_rows.iter_keys(self.dates)))
        fetched_keys = {key for key, _ in self._iter_keyed_lines(self.spool)}
        if not (missing_keys := stored_keys - fetched_keys):
            return row_counts
        with TemporaryFile() as file:
            candidates = Spool(self.spool.columns, file)
            if query.limit:  # the excluded rows compete with the fetched ones, so all are ranked again
                self._fetch_candidates(candidates, missing_keys | fetched_keys)
                self.spool.truncate_at(0)
                row_counts = RowCounts(0, Counter())
            else:
                self._fetch_candidates(candidates, missing_keys)
            keys = missing_keys | self._find_renamed_keys(candidates, stored_keys, missing_keys)
            lines = (
                (key, line)
                for key, line in self._iter_keyed_lines(candidates)
                if (bool(query.limit) if key in fetched_keys else key in keys and self._has_activity(line))
            )
            appended_keys = []
            for key, line in islice(lines, query.limit):
                self.spool.append_text(line)
                appended_keys.append(key)
        appended_dates = Counter(map(self._get_date, appended_keys) if query.is_incremental else ())
        return RowCounts(row_counts.total + len(appended_keys), row_counts.by_date + appended_dates)

    @cached_property
    def _key_fields(self) -> list[str]:
        return [column.field_name for column in self.query.columns if column.is_key]

    @cached_property
    def _name_indexes(self) -> list[int]:
        return [index for index, field_name in enumerate(self._key_fields) if RENAMABLE_SEGMENT.fullmatch(field_name)]

    @cached_property
    def _metric_indexes(self) -> dict[str, int]:
        return {
            column.name: index
            for index, column in enumerate(self.query.columns)
            if column.field_name in self.query.metric_names and column.type in NUMBER_TYPES
        }

    def _fetch_candidates(self, candidates: Spool, keys: Collection[Cells]) -> None:
        """Append the rows that match all but the mutable conditions, narrowed to the ids and dates of `keys`."""
        query = self.query
        conditions = [condition for condition in query.conditions if condition not in query.mutable_conditions]
        for index, field_name in enumerate(self._key_fields):
            if field_name in FILTERABLE_IDS and len(ids := {key[index] for key in keys}) <= MAX_IDS_PER_CONDITION:
                conditions.append(f"{field_name} IN ({b', '.join(sorted(ids)).decode()})")
        wider_query = replace(query, conditions=tuple(conditions), limit=None)
        key_dates = set(map(self._get_date, keys)) if query.is_incremental else None
        dates = DateRange.from_dates(key_dates) if key_dates else self.dates
        fetch_rows(self.client, self.account, wider_query, candidates, dates, key_dates)

    def _find_renamed_keys(
        self, candidates: Spool, stored_keys: Collection[Cells], missing_keys: Collection[Cells]
    ) -> set[Cells]:
        """Return the new keys of the missing rows whose segment, such as a conversion action, has been renamed.

        The key has no id of that segment. A name counts as renamed if most of its rows are gone, and its successor
        is the name whose rows have the closest metrics.
        """
        if not self._name_indexes:
            return set()
        new_rows: dict[Cells, dict[Cells, Metrics]] = defaultdict(dict)  # by the rest of the key, then by name
        lost_keys = set(missing_keys)
        for key, line in self._iter_keyed_lines(candidates):
            lost_keys.discard(key)
            if key not in stored_keys:
                new_rows[self._replace_name(key, ())][self._get_name(key)] = self._parse_metrics(line)
        stored_counts, lost_counts = (Counter(map(self._get_name, keys)) for keys in (stored_keys, lost_keys))
        old_rows: dict[Cells, dict[Cells, Metrics]] = defaultdict(dict)  # by name, then by the rest of the key
        for cells, metrics in self.stored_rows.iter_values(self.dates, self._metric_indexes) if lost_keys else ():
            name = self._get_name(key := _encode_cells(cells))
            if key in lost_keys and 2 * lost_counts[name] > stored_counts[name]:
                old_rows[name][self._replace_name(key, ())] = metrics
        return {
            self._replace_name(key, new_name)
            for rows in old_rows.values()
            if (new_name := _find_closest_name(rows, new_rows))
            for key in rows
        }

    def _get_name(self, key: Cells) -> Cells:
        return tuple(key[index] for index in self._name_indexes)

    def _replace_name(self, key: Cells, name: Cells) -> Cells:
        """Return `key` with the cells of `name`, which are empty if `name` is."""
        cells_by_index = dict(zip_longest(self._name_indexes, name, fillvalue=b""))
        return tuple(cells_by_index.get(index, cell) for index, cell in enumerate(key))

    def _get_date(self, key: Cells) -> date:
        return date.fromisoformat(key[self._key_fields.index(DATE_FIELD)].decode())

    def _has_activity(self, line: bytes) -> bool:
        # Without a segment, Google returns a row of zeros for every entity, which would stay in a snapshot for ever.
        return self.query.is_incremental or any(self._parse_metrics(line).values())

    def _parse_metrics(self, line: bytes) -> Metrics:
        cells = line.decode().removesuffix("\n").split("\t")
        return {name: float(cells[index]) for name, index in self._metric_indexes.items() if cells[index] != NULL}

    def _iter_keyed_lines(self, spool: Spool) -> Iterator[tuple[Cells, bytes]]:
        """Yield each row's key and its whole line. Ends at the append position."""
        key_length = len(self._key_fields)
        spool.file.seek(0)
        for line in spool.file:
            yield tuple(line.split(b"\t", key_length)[:key_length]), line


def _find_closest_name(
    old_rows: Mapping[Cells, Metrics], new_rows: Mapping[Cells, Mapping[Cells, Metrics]]
) -> Cells | None:
    """Return the name in `new_rows` whose metrics are closest to `old_rows`, if they are within a factor of 2."""

    def compute_relative_distance(name: Cells) -> float:
        pairs = [
            (value, new_rows.get(key, {}).get(name, {}).get(column, 0))
            for key, metrics in old_rows.items()
            for column, value in metrics.items()
        ]
        return sum(abs(old - new) for old, new in pairs) / (sum(max(map(abs, pair)) for pair in pairs) or 1)

    names = {name for key in old_rows for name in new_rows.get(key, ())}
    distance, name = min(((compute_relative_distance(name), name) for name in names), default=(1, None))
    return name if distance <= MAX_RENAME_DISTANCE else None


def _encode_cells(cells: Sequence[str]) -> Cells:
    return tuple(cell.translate(ESCAPES).encode() for cell in cells)
