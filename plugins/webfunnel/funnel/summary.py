"""Select the days of each funnel that the notifications and `webfunnel show` report."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from webfunnel.funnel.metrics import DefinitionHashes, FunnelMetrics, read_funnel_metrics
from webfunnel.funnel.status import FunnelStatus, read_funnel_status
from webfunnel.funnel.steps import read_steps
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

COMPARED_DAY_COUNT = 8  # a day, and back to the same weekday a week earlier


@dataclass(frozen=True)
class FunnelDay:
    """One funnel's steps on one day."""

    label: str
    """Why the day is shown and how complete it is, such as "latest final day"."""
    metrics: FunnelMetrics

    @property
    def day(self) -> date:
        return self.metrics.periods[-1].first


@dataclass(frozen=True)
class FunnelSummary:
    """A funnel's latest final day, followed by its latest day if that is later."""

    name: str
    days: list[FunnelDay]
    warnings: list[str]


def summarize_funnels(db: Warehouse, settings: Settings, today: date, last_day: date = date.max) -> list[FunnelSummary]:
    """Return the summary of each funnel that has a value on or before `last_day`."""
    from webfunnel.funnel.descriptions import compute_definition_hashes  # imports the GA4 client

    all_hashes = compute_definition_hashes(db, settings, [step for step in read_steps(db) if step.active])
    summaries = []
    for name, steps in groupby(all_hashes, lambda step: step.funnel):
        definition_hashes = {step: all_hashes[step] for step in steps}
        status = read_funnel_status(db, list(definition_hashes), "day")
        if days := list(_read_days(db, settings, definition_hashes, status, last_day)):
            summaries.append(FunnelSummary(name, days, status.list_warnings(today)))
    return summaries


def _read_days(
    db: Warehouse, settings: Settings, definition_hashes: DefinitionHashes, status: FunnelStatus, last_day: date
) -> Iterator[FunnelDay]:
    limited_status = status
    if status.latest_start and last_day < status.latest_start:
        limited_status = read_funnel_status(db, list(definition_hashes), "day", last_day)
    for day in sorted(filter(None, {limited_status.final_start, limited_status.latest_start})):
        metrics = read_funnel_metrics(
            db, definition_hashes, "day", day, settings.first_weekday, trend_length=COMPARED_DAY_COUNT
        )
        if metrics.is_provisional:
            label = "so far, provisional and incomplete" if metrics.missing_names else "so far, provisional"
        elif metrics.missing_names:
            label = "incomplete"
        elif day == status.final_start:
            label = "latest final day"
        else:
            label = "last final day of this run's dates"
        yield FunnelDay(label, metrics)
