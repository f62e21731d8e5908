"""What a source is constructed with: the run's parameters, the settings and the warehouse session."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, cast

from webfunnel.dates import DAY, EARLIEST_DATE, Clock
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

if TYPE_CHECKING:
    from webfunnel.credentials import ConnectionStore

DEFAULT_HISTORY_LENGTH = 365 * DAY


@dataclass(frozen=True)
class RunRequest:
    """The parameters of one DAG run or command. They are the same on every try of a task."""

    logical_time: datetime
    """The logical date, or else the trigger time. It only selects the pending dates."""
    requested_at: datetime
    """When the run started, or restarted after it was cleared. Data fetched since then is not fetched again."""
    is_backfill: bool = False
    is_manual: bool = False
    start_date: date | None = None
    end_date: date | None = None
    replace_imported: bool = False

    def __post_init__(self) -> None:
        if self.start_date and self.end_date and self.start_date > self.end_date:
            raise Problem(
                f"start_date ({self.start_date}) is after end_date ({self.end_date}).", "Give the earlier date first."
            )
        for day in (self.start_date, self.end_date):
            if day and day < EARLIEST_DATE:
                raise Problem(
                    f"{day} is before the earliest date that GA serves.", f"Give dates from {EARLIEST_DATE} on."
                )
        if self.replace_imported and not (self.start_date and self.end_date):
            raise Problem(
                "replace_imported requires a date range, because imported values cannot be restored.",
                "Trigger the DAG again with both start_date and end_date.",
            )

    @property
    def is_reload(self) -> bool:
        """Whether the user selected dates to fetch again. Such a run leaves the quota reserve to the daily run."""
        return bool(self.start_date or self.end_date)

    def should_replace_imported(self, day: date) -> bool:
        """Return whether a fetched value may overwrite an imported one on `day`."""
        return self.replace_imported and (self.start_date or day) <= day <= (self.end_date or day)


@dataclass(frozen=True)
class LoadContext:
    """The dependencies of one task or command."""

    db: Warehouse
    settings: Settings
    run: RunRequest
    connections: "ConnectionStore"
    clock: Clock
    reload_settings: Callable[[], Settings]
    """Returns the settings as they are now, to detect an edit during a fetch."""
    sleep: Callable[[float], None] = time.sleep
    report_progress: Callable[[int, int], None] = lambda row_count, total_row_count: None

    @property
    def logical_time(self) -> datetime:
        """The run's logical time, or the current time if that is earlier."""
        return min(self.run.logical_time, self.clock())

    @cached_property
    def history_start(self) -> date:
        """The `history_start` setting, or else a default that the first run for the present stores permanently."""
        if self.settings.history_start:
            return self.settings.history_start
        default = max(self.logical_time.date() - DEFAULT_HISTORY_LENGTH, EARLIEST_DATE)
        is_for_past_dates = self.run.is_reload or self.logical_time < self.clock() - 2 * DAY
        if not is_for_past_dates:
            self.db.execute_file("loads/save_history_start", default=default)
        return cast(date, self.db.fetch_one("loads/read_history_start", default=default).history_start)
