"""The names and metadata of the export's date-sharded tables."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

EVENT_KINDS = ("events_intraday", "events_fresh", "events")  # in ascending order of completeness
USER_KINDS = ("users", "pseudonymous_users")
_NAME_PATTERN = re.compile(rf"({'|'.join(EVENT_KINDS + USER_KINDS)})_(\d{{8}})", re.ASCII)


class TableName(NamedTuple):
    """The name of a shard, such as `events_20260301`."""

    kind: str
    day: date

    def __str__(self) -> str:
        return f"{self.kind}_{self.day:%Y%m%d}"

    @staticmethod
    def parse(text: str) -> "TableName | None":
        """Return the name, or None for any other table, such as a backup or a kind that Google adds later."""
        match = _NAME_PATTERN.fullmatch(text)
        try:
            return TableName(match[1], date.fromisoformat(match[2])) if match else None
        except ValueError:
            return None

    @property
    def rank(self) -> int:
        """The priority among one date's events tables. The highest is loaded."""
        return EVENT_KINDS.index(self.kind)

    @property
    def is_provisional(self) -> bool:
        """Whether it is an intraday or fresh table, which the daily table will supersede."""
        return self.kind != "events"


TablePredicate = Callable[[TableName], bool]


class TableNameSet(frozenset[TableName]):
    """A `TablePredicate` that an engine can resolve by name, without listing the source."""

    def __call__(self, name: TableName) -> bool:
        return name in self


@dataclass(frozen=True)
class Shard:
    """One table of the export's source."""

    name: TableName
    modified_at: datetime
    content_version: str
    """Changes whenever the rows may have changed. It is an input of the stored version, so its format is fixed."""
    parts: tuple[str, ...]
    """The paths of its files, or the id of its BigQuery table."""
    is_complete: bool = True
    """False if it may be a partial copy: a missing last part, or JSON Lines cut at a line end, look like less data."""
    has_other_dates: bool = False
    """Whether its files also hold other dates, so that its rows must be selected by `event_date`."""
    property_key: str = ""
    """Distinguishes the tables of several properties among the files of one analysis."""


class ShardNotFoundError(Exception):
    """A shard was deleted after it had been listed."""


def select_best_shards(shards: Iterable[Shard]) -> dict[date, Shard]:
    """Return the events shard of the highest rank for each date."""
    return {shard.name.day: shard for shard in sorted(shards, key=lambda shard: shard.name.rank)}
