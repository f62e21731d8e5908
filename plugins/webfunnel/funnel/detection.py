"""Find a funnel's drops in its steps' counts, and attribute each to a segment, the traffic mix or the whole step.

Nothing here does I/O. `drop_statistics` has the tests.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import takewhile
from statistics import fmean, median
from typing import NamedTuple

from webfunnel.dates import DAY
from webfunnel.funnel.drop_statistics import (
    BASELINE_DAYS,
    MAX_CONTINUING_DAYS,
    MEDIAN_ABSOLUTE_DEVIATION,
    MIN_BASELINE_DAYS,
    MIN_NORMAL_RATIO,
    MIN_PREDICTED,
    Baseline,
    Comparison,
    DailyCounts,
    Drop,
    SegmentName,
    compute_deviance,
    compute_min_score,
)
from webfunnel.funnel.findings import Finding, FindingKind
from webfunnel.funnel.steps import Step

HISTORY_DAYS = BASELINE_DAYS + MAX_CONTINUING_DAYS
# Per funnel and date, divided equally among the steps and then among each step's tests.
SEGMENT_FALSE_RATE = 0.01
STEP_FALSE_RATE = 0.001
MAX_PROVISIONAL_RATIO = 0.6  # of actual to expected
MIN_MIX_FRACTION = 0.6  # of the step's missing visitors
SURGE_FACTOR = 2
CONSTANT_COUNT = 10**6  # the previous step of a step that has none; large, so that the prior of a rate has no effect
# GA4 attributes sessions to their source up to two days late, and lists them as Unassigned or (not set) until then.
ATTRIBUTION_DIMENSION = re.compile(r"channel|source|medium|campaign|ads|manual|[a-z]360|adformat", re.IGNORECASE)

# The test of a step against the whole site, which needs neither a previous step nor breakdowns.
SITE_BASELINE_DAYS = 34
MAX_SITE_RATIO = 0.5
MIN_SITE_DEVIATIONS = 3
MIN_EXPECTED_FOR_ZERO = 5


@dataclass(frozen=True)
class BreakdownHistory:
    """A step's visitors by one dimension, on the dates when they are exact."""

    totals: DailyCounts
    """The sum of all values. It has exactly the usable dates."""
    segments: Mapping[str, DailyCounts]
    """The largest values, each with every date of `totals`."""
    provisional_dates: Collection[date] = ()

    @cached_property
    def has_all_values(self) -> bool:
        return sum(self.totals.values()) == sum(sum(counts.values()) for counts in self.segments.values())


@dataclass(frozen=True)
class StepHistory:
    """A step's counts on the dates when they are exact: not sampled, thresholded, incomplete or imported."""

    step: Step
    visitors: DailyCounts
    site_visitors: DailyCounts
    provisional_dates: Collection[date] = ()
    breakdowns: Mapping[str, BreakdownHistory] = field(default_factory=dict)


class SegmentDrop(NamedTuple):
    dimension: str
    value: str
    drop: Drop


def detect_drops(histories: Iterable[StepHistory], step_count: int, dates: Sequence[date]) -> list[Finding]:
    """Return the findings on `dates`, most significant first. `histories` yields the funnel's steps in order."""
    findings: list[Finding] = []
    previous = None
    for history in histories:
        detector = _StepDetector(history, previous, step_count)
        upstream_dates = {finding.date for finding in findings}
        for day in dates:
            findings += detector.detect_findings(day, has_upstream_drop=day in upstream_dates)
        previous = history
    return sorted(findings, key=lambda finding: -finding.score)


@dataclass(frozen=True)
class _StepDetector:
    """Tests one step against the previous one, and against the whole site."""

    history: StepHistory
    previous: StepHistory | None
    step_count: int

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """By dimension. Without a previous GA4 step, each segment is compared with its usual daily count."""
        if not self.is_conversion_by_segment:
            return {name: _compare_segments(breakdown, None) for name, breakdown in self.history.breakdowns.items()}
        previous_breakdowns = self.previous.breakdowns if self.previous else {}
        return {
            name: _compare_segments(breakdown, previous_breakdowns[name])
            for name, breakdown in self.history.breakdowns.items()
            if name in previous_breakdowns
        }

    @cached_property
    def step_comparison(self) -> Comparison | None:
        if not self.previous:
            return None
        dates = sorted(self.history.visitors.keys() & self.previous.visitors.keys())
        final_dates = [day for day in dates if not self._is_provisional(day)]
        return Comparison({None: self.history.visitors}, {None: self.previous.visitors}, dates, final_dates)

    @property
    def is_conversion_by_segment(self) -> bool:
        return self.previous is not None and not self.previous.step.is_from_table

    def detect_findings(self, day: date, *, has_upstream_drop: bool) -> list[Finding]:
        """Return the step's findings on `day`: its segments', and the whole step's unless a segment explains it."""
        is_provisional = self._is_provisional(day)
        if day not in self.history.visitors or (is_provisional and self.history.step.is_from_table):
            return []  # the job that fills a table may be late
        baselines = {
            dimension: baseline
            for dimension, comparison in self.comparisons.items()
            if day in comparison.dates
            and not (day not in comparison.final_dates and ATTRIBUTION_DIMENSION.search(dimension))
            and (baseline := comparison.build_baseline(day))
        }
        findings = [*self._detect_segment_findings(day, baselines)]
        if not any(finding.others_normal for finding in findings):
            findings += self._detect_step_findings(day, baselines, has_upstream_drop)
        return [
            finding
            for finding in findings
            if not finding.provisional or finding.actual <= MAX_PROVISIONAL_RATIO * finding.expected
        ]

    def _detect_segment_findings(self, day: date, baselines: Mapping[str, Baseline]) -> Iterator[Finding]:
        """Yield the significant segments of one dimension: the one whose segment explains most."""
        segments = [
            (dimension, value)
            for dimension, baseline in baselines.items()
            for value in baseline.counts
            if value is not None and baseline.predict_count(value, day) >= MIN_PREDICTED / 2
        ]
        test_count = sum(baselines[name].predict_count(value, day) >= MIN_PREDICTED for name, value in segments)
        min_score = compute_min_score(SEGMENT_FALSE_RATE / self.step_count, test_count)
        drops = [
            SegmentDrop(dimension, value, drop)
            for dimension, value in segments
            if (drop := self.comparisons[dimension].find_drop(baselines[dimension], value, day, min_score))
            and not (self.is_conversion_by_segment and _is_diluted_by_surge(baselines[dimension], value, day))
        ]
        significant = [entry for entry in drops if entry.drop.score >= min_score or entry.drop.since < day]
        if not significant:
            return
        cause = max(significant, key=lambda entry: entry.drop.deviance)
        selected = [entry for entry in significant if entry.dimension == cause.dimension]
        baseline = baselines[cause.dimension]
        others_normal = not baseline.are_others_low(baseline.observe_segments([entry.value for entry in selected], day))
        kind = FindingKind.CONVERSION if self.is_conversion_by_segment else FindingKind.TRAFFIC
        for dimension, value, drop in selected:
            yield self._build_finding(day, kind, drop, dimension, value, others_normal=others_normal)

    def _detect_step_findings(
        self, day: date, baselines: Mapping[str, Baseline], has_upstream_drop: bool
    ) -> Iterator[Finding]:
        comparison = self.step_comparison
        # A table and GA4 have different delays, so their provisional counts cannot be compared.
        is_comparable = self.is_conversion_by_segment or not self._is_provisional(day)
        baseline = comparison.build_baseline(day) if comparison and is_comparable and day in comparison.dates else None
        if comparison and baseline:
            min_score = compute_min_score(STEP_FALSE_RATE, self.step_count)
            drop = comparison.find_drop(baseline, None, day, min_score)
            if drop and (drop.score >= min_score or drop.since < day):
                if self.is_conversion_by_segment and (mix := _find_mix_change(baselines, day, drop)):
                    yield self._build_finding(day, FindingKind.MIX, drop, *mix)
                elif not _is_diluted_by_surge(baseline, None, day):
                    yield self._build_finding(day, _classify_step_drop(baselines, day), drop)
                return
            if has_upstream_drop and not drop and baseline.predict_count(None, day) >= MIN_EXPECTED_FOR_ZERO:
                return  # its conversion is normal, so an earlier step's finding explains its count
        if drop := find_drop_against_site(self.history, day):
            yield self._build_finding(day, _classify_step_drop(baselines, day), drop)

    def _is_provisional(self, day: date) -> bool:
        return any(day in history.provisional_dates for history in (self.history, self.previous) if history)

    def _build_finding(
        self,
        day: date,
        kind: FindingKind,
        drop: Drop,
        dimension: str | None = None,
        value: str | None = None,
        *,
        others_normal: bool = False,
    ) -> Finding:
        step = self.history.step
        has_provisional_segments = dimension is not None and day not in self.comparisons[dimension].final_dates
        return Finding(
            date=day,
            funnel=step.funnel,
            funnel_step_id=step.funnel_step_id,
            name=step.name,
            kind=kind,
            dimension=dimension,
            value=value,
            expected=round(drop.expected, 1),
            actual=drop.actual,
            score=round(drop.score, 2),
            others_normal=others_normal,
            provisional=self._is_provisional(day) or has_provisional_segments,
            since=drop.since,
        )


def _compare_segments(breakdown: BreakdownHistory, previous: BreakdownHistory | None) -> Comparison:
    """Return the comparison of the values whose counts are known at both steps, and of the remainder."""
    histories = [breakdown, previous] if previous else [breakdown]
    dates = sorted(set.intersection(*(set(history.totals) for history in histories)))
    final_dates = [day for day in dates if not any(day in history.provisional_dates for history in histories)]
    values = [value for value in histories[-1].segments if value in breakdown.segments or breakdown.has_all_values]

    def select_counts(history: BreakdownHistory) -> dict[SegmentName, DailyCounts]:
        zeros = dict.fromkeys(dates, 0)
        counts: dict[SegmentName, DailyCounts] = {value: history.segments.get(value, zeros) for value in values}
        remainder = {day: history.totals[day] - sum(segment[day] for segment in counts.values()) for day in dates}
        return {None: remainder, **counts}

    counts = select_counts(breakdown)
    previous_counts = (
        select_counts(previous) if previous else dict.fromkeys(counts, dict.fromkeys(dates, CONSTANT_COUNT))
    )
    return Comparison(counts, previous_counts, dates, final_dates)


def _is_diluted_by_surge(baseline: Baseline, segment: SegmentName, day: date) -> bool:
    """Return whether the segment surged at the previous step, as with bots, while this step kept its usual count."""
    previous_count, previous_sum = baseline.previous_counts[segment][day], baseline.sums[segment][1]
    others_count = sum(counts[day] for counts in baseline.previous_counts.values()) - previous_count
    others_sum = sum(previous_total for _, previous_total in baseline.sums.values()) - previous_sum
    usual_count = previous_sum * (others_count / others_sum if others_sum else 1 / len(baseline.dates))
    usual_visitors = usual_count * baseline.rates[segment]
    has_surged = previous_count > SURGE_FACTOR * usual_count
    return has_surged and baseline.counts[segment][day] >= MAX_PROVISIONAL_RATIO * usual_visitors


def _find_mix_change(baselines: Mapping[str, Baseline], day: date, drop: Drop) -> tuple[str, str] | None:
    """Return the dimension whose mix explains most of the step's `drop`, and its value that contributes most."""
    candidates = []
    for dimension, baseline in baselines.items():
        previous_total = sum(counts[day] for counts in baseline.previous_counts.values())
        growth = previous_total / max(sum(previous_sum for _, previous_sum in baseline.sums.values()), 1)
        losses: dict[SegmentName, float] = {}  # they sum to the visitors that the step lacks because of the mix
        for segment, (_, previous_sum) in baseline.sums.items():
            previous_count, rate = baseline.previous_counts[segment][day], baseline.rates[segment]
            losses[segment] = (previous_count - previous_sum * growth) * (baseline.overall_rate - rate)
            if _is_diluted_by_surge(baseline, segment, day):
                losses[segment] += max(0, previous_count * rate - baseline.counts[segment][day])
        values = [value for value in losses if value is not None]
        if len(values) > 1:
            candidates.append((sum(losses.values()), dimension, max(values, key=losses.__getitem__)))
    loss, dimension, value = max(candidates, default=(0, "", ""))
    return (dimension, value) if loss >= MIN_MIX_FRACTION * (drop.expected - drop.actual) else None


def _classify_step_drop(baselines: Mapping[str, Baseline], day: date) -> FindingKind:
    """Return `ALL_SEGMENTS` if there are large segments to compare, and none leaves a normal rest."""
    observations = [
        baseline.observe_segments([value], day)
        for baseline in baselines.values()
        for value in baseline.counts
        if baseline.predict_count(value, day) >= MIN_PREDICTED
    ]
    ratios = [
        entry.others_actual / entry.others_predicted
        for entry in observations
        if entry.others_predicted >= MIN_PREDICTED
    ]
    return FindingKind.ALL_SEGMENTS if ratios and max(ratios) < MIN_NORMAL_RATIO else FindingKind.STEP


def find_drop_against_site(history: StepHistory, day: date) -> Drop | None:
    """Return the step's drop on `day` if it, or its consecutive zeros, are far below its share of the whole site."""
    visitors, site_visitors = history.visitors, history.site_visitors
    first_date = day - SITE_BASELINE_DAYS * DAY
    dates = sorted(
        other_day for other_day in visitors if first_date <= other_day <= day and site_visitors.get(other_day)
    )
    if day not in dates:
        return None
    tested_dates = sorted(takewhile(lambda other_day: not visitors[other_day], reversed(dates))) or [day]
    baseline_dates = [
        other_day for other_day in dates[: -len(tested_dates)] if other_day not in history.provisional_dates
    ]
    if len(baseline_dates) < MIN_BASELINE_DAYS:
        return None
    if visitors[day] > MAX_SITE_RATIO * median(map(visitors.__getitem__, baseline_dates)):
        return None  # an inexpensive upper bound of the expected count
    estimates = [_estimate_visitors(history, other_day, baseline_dates) for other_day in tested_dates]
    expected, actual = sum(estimates), visitors[day]
    is_unexpected_zero = actual == 0 and expected >= MIN_EXPECTED_FOR_ZERO
    is_significant = expected - actual > MIN_SITE_DEVIATIONS * math.sqrt(expected)
    max_ratio = min(MAX_SITE_RATIO, math.exp(-MIN_SITE_DEVIATIONS * _estimate_deviation(history, baseline_dates)))
    if not estimates[-1] or not (is_unexpected_zero or (is_significant and actual < max_ratio * expected)):
        return None
    deviance = compute_deviance(actual, expected)
    earlier_drop = find_drop_against_site(history, day - DAY) if actual else None
    since = earlier_drop.since if earlier_drop else tested_dates[0]
    return Drop(actual, estimates[-1], math.sqrt(deviance), deviance, since)


def _estimate_deviation(history: StepHistory, dates: Sequence[date]) -> float:
    """Return the relative standard deviation of the step's share of the site, ignoring outliers such as weekends."""
    shares = [history.visitors[day] / history.site_visitors[day] for day in dates]
    if not (median_share := median(shares)):
        return 0
    return median(abs(share / median_share - 1) for share in shares) / MEDIAN_ABSOLUTE_DEVIATION


def _estimate_visitors(history: StepHistory, day: date, baseline_dates: Sequence[date]) -> float:
    """Return the lowest of several estimates, so that neither a slow weekday nor a site traffic spike is a drop."""
    visitors, site_visitors = history.visitors, history.site_visitors
    same_weekdays = [other_day for other_day in baseline_dates if other_day.weekday() == day.weekday()]
    return min(
        estimate
        for dates in (baseline_dates, same_weekdays or baseline_dates)
        for estimate in (
            median(visitors[other_day] / site_visitors[other_day] for other_day in dates) * site_visitors[day],
            median(visitors[other_day] for other_day in dates),
            fmean([visitors[other_day] for other_day in dates]),
        )
    )
