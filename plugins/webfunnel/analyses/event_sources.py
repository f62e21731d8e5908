"""The events that an analysis reads: the event store, or raw export files that are flattened on demand."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from webfunnel.analyses.specs import DEFAULT_DAYS
from webfunnel.dates import DAY, DateRange
from webfunnel.engines.engine import Engine
from webfunnel.export.raw_export import ALL_ROWS, RawExport, RowSelection
from webfunnel.problems import Problem

if TYPE_CHECKING:
    from webfunnel.engines.duckdb_engine import DuckDBEngine


@dataclass
class StoredEvents:
    """The event store, with the settings that affect analyses."""

    engine: Engine
    field_map: Mapping[str, str] = field(default_factory=dict)
    first_weekday: int = 0
    notes: Sequence[str] = ()

    @cached_property
    def days(self) -> list[date]:
        """The dates that have events, in ascending order. It raises `Problem` if there are none."""
        if not (stored_dates := self.engine.list_stored_dates()):
            raise Problem("The event store is empty.", "Run the ga4_export DAG, or name export files with --events.")
        return stored_dates

    def get_default_first_day(self, last_day: date) -> date:
        """Return the first date of a period that ends on `last_day` and has no explicit start."""
        return max(self.days[0], last_day - (DEFAULT_DAYS - 1) * DAY)

    def prepare_table(self, date_range: DateRange, columns: Collection[str], rows: RowSelection = ALL_ROWS) -> str:
        """Return a table expression with the events of `date_range`. It has at least `columns` and `rows`."""
        return self.engine.build_events_sql(date_range)


class RawEvents(StoredEvents):
    """Raw export files. The default period is all their dates."""

    def __init__(self, engine: "DuckDBEngine", paths: Iterable[str | Path]) -> None:
        self._export = RawExport(engine, paths)
        super().__init__(engine, notes=self._export.notes)

    @cached_property
    def days(self) -> list[date]:
        return self._export.days

    def get_default_first_day(self, last_day: date) -> date:
        return min(self.days[0], last_day)

    def prepare_table(self, date_range: DateRange, columns: Collection[str], rows: RowSelection = ALL_ROWS) -> str:
        return self._export.prepare_table(date_range, columns, rows)
