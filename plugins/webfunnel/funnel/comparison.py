"""Compare the conversion of two segments, with 95% confidence intervals."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from webfunnel.funnel.metrics import FunnelMetrics, PeriodMetric
from webfunnel.funnel.proportions import compute_wilson_interval
from webfunnel.loads.day_status import INEXACT_FLAGS

UNRELIABLE_FLAGS = INEXACT_FLAGS | {"thresholded"}


class Estimate(NamedTuple):
    """A rate or a difference of rates, with its confidence interval if it has one."""

    value: float
    interval: tuple[float, float] | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


class StepComparison(NamedTuple):
    """One step in two segments. `difference` is the first's conversion minus the second's."""

    name: str
    values: tuple[PeriodMetric, PeriodMetric]
    conversions: tuple[Estimate | None, Estimate | None]
    difference: Estimate | None


def estimate_conversion(value: PeriodMetric, base: PeriodMetric) -> Estimate | None:
    """Return the rate from `base` to `value`, with Wilson's score interval.

    It has no interval if it exceeds 1, and so is no proportion, or if GA4 did not count every user.
    """
    if (rate := value.compute_ratio_to(base)) is None or not base.visitors:
        return None
    if rate > 1 or not UNRELIABLE_FLAGS.isdisjoint((*value.quality_flags, *base.quality_flags)):
        return Estimate(rate)
    return Estimate(rate, compute_wilson_interval(value.visitors or 0, base.visitors))


def estimate_difference(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    """Return `first` minus `second`, with Newcombe's interval, which combines their Wilson intervals."""
    if first is None or second is None:
        return None
    difference = first.value - second.value
    if not (first.interval and second.interval):
        return Estimate(difference)
    lower_margin = math.hypot(first.value - first.interval[0], second.interval[1] - second.value)
    upper_margin = math.hypot(first.interval[1] - first.value, second.value - second.interval[0])
    return Estimate(difference, (difference - lower_margin, difference + upper_margin))


def compare_segments(first: FunnelMetrics, second: FunnelMetrics) -> Iterator[StepComparison]:
    """Yield each step's conversion from the one before and, for three or more steps, the last's from the first."""
    pairs = [(left.current, right.current) for left, right in zip(first.steps, second.steps, strict=True)]
    bases = [(PeriodMetric(), PeriodMetric()), *pairs[:-1]]
    rows = list(zip((step.name for step in first.steps), pairs, bases, strict=True))
    if len(pairs) > 2:
        rows.append(("First step to last", pairs[-1], pairs[0]))
    for name, values, base_values in rows:
        left, right = map(estimate_conversion, values, base_values)
        has_same_dates = values[0].through == values[1].through
        yield StepComparison(name, values, (left, right), estimate_difference(left, right) if has_same_dates else None)
