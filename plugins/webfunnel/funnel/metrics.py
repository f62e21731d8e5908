"""The metrics of a funnel's steps in one day, week or month, and in the preceding periods."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from webfunnel.dates import DAY, DateRange, get_calendar_period, get_day_range
from webfunnel.formatting import abbreviate_names
from webfunnel.funnel.periods import Grain
from webfunnel.funnel.steps import Step
from webfunnel.funnel.tables import METRIC as TABLE_METRIC
from webfunnel.warehouse.db import Warehouse

INDEPENDENT_STEPS_NOTE = "Steps are counted independently, not as a sequence, so a rate can exceed 100%."
TREND_LENGTHS: dict[Grain, int] = {"day": 28, "week": 26, "month": 13}
MAX_LISTED_VALUES = 50  # of each dimension
INCOMPARABLE_FLAGS = {"provisional", "partial"}
COMPARISON_OFFSETS = {"week": 7 * DAY, "month": 28 * DAY}  # whole weeks, so that the weekdays are the same

DefinitionHashes = Mapping[Step, str | None]
"""A funnel's steps in order, each with the hash of its current definition."""


class Segment(NamedTuple):
    """The visitors that have one value of a breakdown's dimension."""

    dimension: str
    value: str

    def __str__(self) -> str:
        return f"{self.dimension}=={self.value}"


def compute_ratio(numerator: float | None, denominator: float | None) -> float | None:
    """Return the quotient, or None if a value is missing or the denominator is 0."""
    return numerator / denominator if numerator is not None and denominator else None


@dataclass(frozen=True, slots=True)
class PeriodMetric:
    """One step's visitors in one period. `visitors` is None if no value is stored."""

    visitors: int | None = None
    through: date | None = None
    metric: str | None = None
    quality_flags: tuple[str, ...] = ()

    @property
    def is_provisional(self) -> bool:
        return "provisional" in self.quality_flags

    def compute_ratio_to(self, other: "PeriodMetric") -> float | None:
        """Return these visitors divided by those of `other`, or None unless both cover the same dates."""
        return compute_ratio(self.visitors, other.visitors) if self.through == other.through else None


@dataclass(frozen=True)
class Change:
    rate: float
    quality_flags: tuple[str, ...]
    """The flags that only the earlier value has."""


@dataclass
class StepMetrics:
    funnel_step_id: int
    name: str
    trend: list[PeriodMetric]
    """Oldest first, ending with the selected period."""
    previous_step: "StepMetrics | None"
    changes: list[Change | None] = field(default_factory=list)

    @property
    def current(self) -> PeriodMetric:
        return self.trend[-1]

    @property
    def conversion(self) -> float | None:
        return self.current.compute_ratio_to(self.previous_step.current) if self.previous_step else None

    @property
    def drop_off(self) -> int | None:
        if not self.previous_step or self.current.through != self.previous_step.current.through:
            return None
        previous_visitors, visitors = self.previous_step.current.visitors, self.current.visitors
        return None if previous_visitors is None or visitors is None else previous_visitors - visitors


@dataclass(frozen=True)
class FunnelMetrics:
    periods: list[DateRange]
    steps: list[StepMetrics]
    comparison_labels: list[str]
    """The baseline of each of a step's `changes`."""
    compared_ranges: tuple[DateRange, DateRange] | None = None
    """For a provisional week or month, the final days that its changes compare, and their baseline."""

    @property
    def is_provisional(self) -> bool:
        return any(step.current.is_provisional for step in self.steps)

    @property
    def missing_names(self) -> list[str]:
        """The steps that have no value in the selected period."""
        return [step.name for step in self.steps if step.current.visitors is None]

    @property
    def warnings(self) -> list[str]:
        """What is missing or outdated in the selected period."""
        redefined_names = [step.name for step in self.steps if "old_definition" in step.current.quality_flags]
        templates = [
            (self.missing_names, "No data for {}."),
            (redefined_names, "Counted under an old definition, until a run reloads it: {}."),
        ]
        return [template.format(abbreviate_names(names)) for names, template in templates if names]

    @property
    def quality_flags(self) -> list[str]:
        return list(dict.fromkeys(flag for step in self.steps for flag in step.current.quality_flags))

    @property
    def through(self) -> date | None:
        return max((step.current.through for step in self.steps if step.current.through), default=None)

    @property
    def max_visitors(self) -> int:
        return max(step.current.visitors or 0 for step in self.steps)

    def get_steps_at(self, index: int) -> list[StepMetrics]:
        """Return the steps in the period at `index` of the trend. Only the selected period, -1, has changes."""
        steps: list[StepMetrics] = []
        for step in self.steps:
            changes = [change if index == -1 else None for change in step.changes]
            steps.append(
                StepMetrics(step.funnel_step_id, step.name, [step.trend[index]], steps[-1] if steps else None, changes)
            )
        return steps


def describe_visitors(funnels: Iterable[FunnelMetrics]) -> str:
    """Return a sentence that says what the visitors are. It is empty if all values are imported without a metric."""
    names = {step.current.metric for metrics in funnels for step in metrics.steps if step.current.metric}
    descriptions = [f"GA4's {name}" for name in sorted(names - {TABLE_METRIC})]
    descriptions += [f"a table step's distinct users ({TABLE_METRIC})"] * (TABLE_METRIC in names)
    return f"Visitors are {', or '.join(descriptions)}." if names else ""


def list_segments(db: Warehouse, steps: Sequence[Step], dimensions: Sequence[str], days: DateRange) -> list[Segment]:
    """Return the largest segments of each of `dimensions` in `days`."""
    rows = db.execute_file(
        "funnel/list_segments",
        funnel_step_id=next((step.funnel_step_id for step in steps if not step.is_from_table), None),
        dimensions=list(dimensions),
        first=days.first,
        last=days.last,
        value_count=MAX_LISTED_VALUES,
    )
    return list(map(Segment._make, rows))


def read_funnel_metrics(
    db: Warehouse,
    definition_hashes: DefinitionHashes,
    grain: Grain,
    day: date,
    first_weekday: int,
    *,
    trend_length: int | None = None,
    segment: Segment | None = None,
) -> FunnelMetrics:
    """Return the steps' metrics in the period that contains `day`, with their trends and changes.

    A segment's week or month is the sum of its days, because breakdowns are stored only by day.
    """
    read_trends = partial(_read_trends, db, definition_hashes, segment)
    periods = [get_calendar_period(grain, day, first_weekday)]
    while len(periods) < (trend_length or TREND_LENGTHS[grain]):
        periods.insert(0, get_calendar_period(grain, periods[0].first - DAY, first_weekday))
    trends = read_trends(grain, periods)
    offsets = (1, 7) if grain == "day" else (1,)
    steps: list[StepMetrics] = []
    for step, trend in zip(definition_hashes, trends, strict=True):
        changes = [_compute_change(trend[-1:], [trend[-1 - offset]]) for offset in offsets]
        steps.append(StepMetrics(step.funnel_step_id, step.name, trend, steps[-1] if steps else None, changes))
    if grain == "day":
        return FunnelMetrics(periods, steps, ["day before", "week before"])
    metrics = FunnelMetrics(periods, steps, [f"{grain} before"])
    return _compare_final_days(read_trends, metrics, grain) if metrics.is_provisional else metrics


def _compare_final_days(
    read_trends: Callable[[Grain, Sequence[DateRange]], list[list[PeriodMetric]]], metrics: FunnelMetrics, grain: Grain
) -> FunnelMetrics:
    """Return `metrics` with the changes of the period's final days against the same weekdays of the period before.

    They are changes of the daily average, because distinct users are not stored for a part of a period.
    """
    first_date, offset = metrics.periods[-1].first, COMPARISON_OFFSETS[grain]
    trends = read_trends("day", list(map(get_day_range, DateRange(first_date - offset, first_date + offset - DAY))))
    current_days = list(zip(*trends, strict=True))[offset.days :]
    day_count = len(list(takewhile(_is_final_day, current_days)))
    for step, trend in zip(metrics.steps, trends, strict=True):
        step.changes = [_compute_change(trend[offset.days :][:day_count], trend[:day_count])]
    if not day_count:
        return metrics
    last_date = first_date + (day_count - 1) * DAY
    baseline_range = DateRange(first_date - offset, last_date - offset)
    return replace(metrics, compared_ranges=(DateRange(first_date, last_date), baseline_range))


def _is_final_day(values: Sequence[PeriodMetric]) -> bool:
    return any(value.visitors is not None for value in values) and not any(value.is_provisional for value in values)


def _compute_change(current: Sequence[PeriodMetric], baseline: Sequence[PeriodMetric]) -> Change | None:
    if any(value.visitors is None or INCOMPARABLE_FLAGS & set(value.quality_flags) for value in (*current, *baseline)):
        return None
    ratio = compute_ratio(sum(value.visitors or 0 for value in current), sum(value.visitors or 0 for value in baseline))
    flags = {flag for value in baseline for flag in value.quality_flags}
    flags -= {flag for value in current for flag in value.quality_flags}
    return None if ratio is None else Change(ratio - 1, tuple(sorted(flags)))


def _read_trends(
    db: Warehouse,
    definition_hashes: DefinitionHashes,
    segment: Segment | None,
    grain: Grain,
    periods: Sequence[DateRange],
) -> list[list[PeriodMetric]]:
    """Return, for each step, its value in each of `periods`."""
    hashes_by_id = {step.funnel_step_id: definition_hash for step, definition_hash in definition_hashes.items()}
    start_dates = [period.first for period in periods]
    scope = {"step_ids": list(hashes_by_id), "first": periods[0].first, "last": periods[-1].last}
    if segment:
        last_dates = [period.last for period in periods]
        rows = db.execute_file(
            "funnel/read_segment_values", start_dates=start_dates, last_dates=last_dates, **segment._asdict(), **scope
        )
    else:
        rows = db.execute_file("funnel/read_period_values", period=grain, **scope)
    values = {
        (row.funnel_step_id, row.start): _build_metric(row, hashes_by_id[row.funnel_step_id]) for row in rows.fetchall()
    }
    missing = PeriodMetric()
    return [[values.get((step_id, start), missing) for start in start_dates] for step_id in hashes_by_id]


def _build_metric(row: Any, definition_hash: str | None) -> PeriodMetric:
    flags = ["provisional", *row.doubts] if row.provisional else row.doubts
    if row.imported:
        flags.append("imported")
    elif row.definition != definition_hash:
        flags.append("old_definition")
    return PeriodMetric(row.visitors, row.through, row.metric, tuple(flags))
