"""How current a funnel's stored values are. The web UI, the notifications and `webfunnel show` all report this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from webfunnel.dates import DAY
from webfunnel.formatting import abbreviate_names, format_date
from webfunnel.funnel.periods import Grain
from webfunnel.funnel.steps import Step
from webfunnel.warehouse.db import Warehouse

MAX_EXPECTED_LAG = 3 * DAY  # from a date to its load, in any time zone
MAX_LAG_BETWEEN_STEPS = DAY  # their properties may be in different time zones


@dataclass(frozen=True)
class FunnelStatus:
    """The latest days, weeks or months of one funnel."""

    latest_start: date | None
    """The start of the latest period in which any step has a value."""
    final_start: date | None
    """The start of the latest period that is final in every step, ignoring steps that have no final value at all."""
    last_dates: Mapping[Step, date]
    """The last loaded date of each step that has one."""

    @property
    def default_start(self) -> date | None:
        """The start of the period to show first."""
        return self.final_start or self.latest_start

    def list_warnings(self, today: date) -> list[str]:
        """Return a warning for each date at which steps stopped loading."""
        newest_date = max(self.last_dates.values(), default=today)
        expected_date = max(newest_date - MAX_LAG_BETWEEN_STEPS, today - MAX_EXPECTED_LAG)
        names_by_date: dict[date, list[str]] = defaultdict(list)
        for step, last_date in self.last_dates.items():
            if last_date < expected_date:
                names_by_date[last_date].append(step.name)
        return [
            f"Nothing is loaded after {format_date(last_date)}"
            + ("." if len(names) == len(self.last_dates) else f" for {abbreviate_names(names)}.")
            for last_date, names in sorted(names_by_date.items())
        ]


def read_funnel_status(db: Warehouse, steps: Sequence[Step], grain: Grain, last_day: date = date.max) -> FunnelStatus:
    """Return the status of a funnel's `steps`, among the periods that start on or before `last_day`."""
    steps_by_id = {step.funnel_step_id: step for step in steps}
    rows = db.execute_file("funnel/read_status", step_ids=list(steps_by_id), period=grain, last_day=last_day).fetchall()
    return FunnelStatus(
        latest_start=max((row.latest_start for row in rows if row.latest_start), default=None),
        final_start=rows[0].final_start if rows else None,
        last_dates={steps_by_id[row.funnel_step_id]: row.last_date for row in rows if row.last_date},
    )
