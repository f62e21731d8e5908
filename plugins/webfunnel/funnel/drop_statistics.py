"""Test whether a segment's count is significantly below its history. Nothing here does I/O.

A segment's *predicted* count is its visitors at the previous step, times its conversion over the baseline dates.
Its *expected* count is that, times the date's factor: the ratio of actual to predicted in the other segments.
The test is a binomial likelihood ratio, divided by the dispersion that the same statistic had over the baseline.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import takewhile
from statistics import NormalDist, fmean, median, median_low
from typing import NamedTuple

from webfunnel.dates import DAY

BASELINE_DAYS = 28
MIN_BASELINE_DAYS = 7
MAX_CONTINUING_DAYS = 14  # after that, the lower level becomes part of the baseline
MIN_PREDICTED = 10
MAX_RATIO = 0.68  # of actual to expected
MIN_NORMAL_RATIO = 0.9  # a count above this fraction of a reference is not low by that reference
MIN_CONTINUING_SCORE = 2.0
MIN_OWN_SCORE = 2  # against the other segments alone, without the prior that the date's factor is 1
LOW_OTHERS_SCORE = 2.5
MIN_FACTOR_DEVIATION = 0.08
MAX_FACTOR_SCORE = 1.5
MIN_SEGMENT_DEVIATION = 0.04
MAX_SEGMENT_DEVIATION = 0.3  # so that one erratic segment does not mask drops in the others
MIN_DISPERSION = 0.75
PRIOR_DAYS = 10  # the weight of the dimension's dispersion in that of one segment
MAX_SQUARED_RESIDUAL = 12  # as a multiple of the robust variance, so that an earlier drop does not mask the next
MEDIAN_ABSOLUTE_DEVIATION = NormalDist().inv_cdf(0.75)  # of a standard normal distribution

DailyCounts = Mapping[date, int]
SegmentName = str | None
"""None stands for all values that are not tested separately."""


class Observation(NamedTuple):
    """The actual and predicted counts on one date, of one segment and of the rest of its dimension."""

    actual: int
    predicted: float
    others_actual: float
    others_predicted: float

    def get_expected(self, prior_count: float) -> float:
        """Return the expected count. `prior_count` imaginary visitors shrink the date's factor towards 1."""
        if not self.others_predicted:
            return self.predicted
        return self.predicted * (self.others_actual + prior_count) / (self.others_predicted + prior_count)

    def compute_residual(self, prior_count: float) -> float:
        """Return the signed root of the likelihood-ratio statistic, which is positive for a drop."""
        if not self.others_predicted:
            deviance = compute_deviance(self.actual, self.predicted)
        else:
            others_actual, others_predicted = self.others_actual + prior_count, self.others_predicted + prior_count
            factor = (self.actual + others_actual) / (self.predicted + others_predicted)
            deviance = compute_deviance(self.actual, self.predicted * factor)
            deviance += compute_deviance(others_actual, others_predicted * factor)
        return math.copysign(math.sqrt(deviance), self.get_expected(prior_count) - self.actual)


class Drop(NamedTuple):
    """A count that is materially below its expected value, although possibly by chance."""

    actual: int
    expected: float
    score: float
    """In standard deviations of a normal distribution."""
    deviance: float
    """The improvement in fit if this segment alone had changed. Of correlated segments, the true cause has the most."""
    since: date


@dataclass(frozen=True)
class Baseline:
    """The segments' conversion over `dates`, and the tests against it."""

    counts: Mapping[SegmentName, DailyCounts]
    previous_counts: Mapping[SegmentName, DailyCounts]
    dates: Sequence[date]
    _totals: dict[date, tuple[int, float]] = field(default_factory=dict, init=False)

    @cached_property
    def sums(self) -> dict[SegmentName, tuple[int, int]]:
        """Each segment's visitors over `dates`: at this step, and at the previous one."""
        return {
            segment: (
                sum(map(counts.__getitem__, self.dates)),
                sum(map(self.previous_counts[segment].__getitem__, self.dates)),
            )
            for segment, counts in self.counts.items()
        }

    @cached_property
    def overall_rate(self) -> float:
        total, previous_total = map(sum, zip(*self.sums.values(), strict=True))
        return float(total / previous_total) if previous_total else 0

    @cached_property
    def rates(self) -> dict[SegmentName, float]:
        """Each segment's conversion. One imaginary visitor gives a segment without a history the overall rate."""
        return {
            segment: (total + self.overall_rate) / (previous_total + 1)
            for segment, (total, previous_total) in self.sums.items()
        }

    @cached_property
    def factor_variance(self) -> float:
        """The variance of the factor that all segments share on a date, beyond Poisson noise."""
        totals = [self.compute_totals(day) for day in self.dates]
        excesses = [
            ((actual - predicted) ** 2 - predicted) / predicted**2 for actual, predicted in totals if predicted >= 1
        ]
        return min(max(fmean(excesses or [0]), MIN_FACTOR_DEVIATION**2), 1)

    @cached_property
    def segment_variance(self) -> float:
        """The variance of a segment's own factor on a date, beyond Poisson noise, pooled over the dimension."""
        excess = weight_sum = 0.0
        for segment, (total, _) in self.sums.items():
            if total >= MIN_PREDICTED * len(self.dates):
                observations = [self.observe_segments([segment], day) for day in self.dates]
                squares = _limit_squares([entry.compute_residual(1 / self.factor_variance) for entry in observations])
                mean_count = total / len(self.dates)
                # Each segment estimates the variance, with a precision that grows with its size up to a limit.
                weight = (mean_count / (mean_count + 1 / MIN_FACTOR_DEVIATION**2)) ** 2
                dispersion = sum(squares) / (len(squares) - 1)
                variance = (dispersion - self.get_binomial_dispersion(segment)) / mean_count
                excess += weight * min(variance, MAX_SEGMENT_DEVIATION**2)
                weight_sum += weight
        return max(excess / (weight_sum or 1), MIN_SEGMENT_DEVIATION**2)

    def compute_totals(self, day: date) -> tuple[int, float]:
        """Return the actual and the predicted sum of all segments."""
        if day not in self._totals:
            predicted = sum(self.previous_counts[segment][day] * rate for segment, rate in self.rates.items())
            self._totals[day] = sum(counts[day] for counts in self.counts.values()), predicted
        return self._totals[day]

    def compute_typical_factor(self, day: date) -> float:
        """Return the median ratio of actual to predicted, if it is above 1. A rise in one segment cannot raise it."""
        ratios = [
            counts[day] / predicted
            for segment, counts in self.counts.items()
            if (predicted := self.predict_count(segment, day)) >= MIN_PREDICTED
        ]
        return max(1, median_low(ratios or [1]))

    def predict_count(self, segment: SegmentName, day: date) -> float:
        """Return the segment's visitors at the previous step, times its conversion."""
        return self.previous_counts[segment][day] * self.rates[segment]

    def observe_segments(self, segments: Sequence[SegmentName], day: date) -> Observation:
        """Return the sums of `segments`, and of the others."""
        total, predicted_total = self.compute_totals(day)
        actual = sum(self.counts[segment][day] for segment in segments)
        predicted = sum(self.predict_count(segment, day) for segment in segments)
        others_predicted = predicted_total - predicted
        return Observation(actual, predicted, total - actual, others_predicted if others_predicted >= 1 else 0)

    def are_others_low(self, observation: Observation) -> bool:
        """Return whether the other segments fell by more than the date's factor and Poisson noise explain."""
        if not observation.others_predicted:
            return False
        deviation = math.sqrt(self.factor_variance + 1 / observation.others_predicted)
        return observation.others_actual / observation.others_predicted < math.exp(-LOW_OTHERS_SCORE * deviation)

    def estimate_dispersion(self, segment: SegmentName, past_residuals: Sequence[float], expected: float) -> float:
        """Return the segment's variance as a multiple of Poisson noise: its own, shrunk towards its dimension's."""
        prior_dispersion = self.get_binomial_dispersion(segment) + self.segment_variance * expected
        day_count = max(len(past_residuals) - 1, 0) + PRIOR_DAYS
        dispersion = (sum(_limit_squares(past_residuals)) + PRIOR_DAYS * prior_dispersion) / day_count
        return max(dispersion, self.get_binomial_dispersion(segment))

    def get_binomial_dispersion(self, segment: SegmentName) -> float:
        """Return the dispersion of sampling alone. A high rate does not show that the steps are a sequence."""
        return max(1 - self.rates[segment], MIN_DISPERSION)

    def measure_drop(self, segment: SegmentName, day: date) -> Drop | None:
        """Return the segment's drop on `day`, or None if its count is too small to test or not materially low."""
        observation = self.observe_segments([segment], day)
        if observation.predicted < MIN_PREDICTED:
            return None
        # Without these limits, a rise in one segment would be a drop in all the others.
        typical_factor = self.compute_typical_factor(day)
        if observation.actual > MIN_NORMAL_RATIO * typical_factor * observation.predicted:
            return None
        max_factor = max(typical_factor, math.exp(MAX_FACTOR_SCORE * math.sqrt(self.factor_variance)))
        others_actual = min(observation.others_actual, max_factor * observation.others_predicted)
        observation = observation._replace(others_actual=others_actual)
        is_below_others = observation.others_predicted and observation.compute_residual(0) >= MIN_OWN_SCORE
        if len(self.counts) > 1 and not is_below_others:
            return None  # a segment that is nearly the whole step cannot be told from it
        prior_count = 0 if self.are_others_low(observation) else 1 / self.factor_variance
        expected = observation.get_expected(prior_count)
        if observation.actual >= MAX_RATIO * expected:
            return None
        history = {other_day: self.observe_segments([segment], other_day) for other_day in self.dates}
        same_weekday_ratios = [
            past.actual / past_expected
            for other_day, past in history.items()
            if other_day.weekday() == day.weekday() and (past_expected := past.get_expected(prior_count))
        ]
        if observation.actual >= MIN_NORMAL_RATIO * expected * median(same_weekday_ratios or [1]):
            return None
        residual = observation.compute_residual(prior_count)
        past_residuals = [past.compute_residual(prior_count) for past in history.values() if past.predicted]
        # The rate is itself an estimate, which matters for a short history or a segment that has grown.
        rate_variance = observation.predicted / max(self.sums[segment][0], 1)
        corrected_residual = (residual - 0.5 / math.sqrt(expected)) / math.sqrt(1 + rate_variance)  # for continuity
        dispersion = self.estimate_dispersion(segment, past_residuals, expected)
        score = _standardize_residual(corrected_residual, dispersion, len(past_residuals))
        return Drop(observation.actual, expected, score, residual**2, day)


@dataclass(frozen=True)
class Comparison:
    """The segments of one dimension at a step and at the previous step. A single segment is the whole step."""

    counts: Mapping[SegmentName, DailyCounts]
    previous_counts: Mapping[SegmentName, DailyCounts]
    dates: Sequence[date]
    """The sorted dates on which both steps are exact. Every count has them."""
    final_dates: Sequence[date]

    def build_baseline(self, day: date) -> Baseline | None:
        """Return the baseline of the final dates before `day`, or None if there are too few."""
        first_date = day - BASELINE_DAYS * DAY
        dates = [other_day for other_day in self.final_dates if first_date <= other_day < day]
        return Baseline(self.counts, self.previous_counts, dates) if len(dates) >= MIN_BASELINE_DAYS else None

    def find_drop(self, baseline: Baseline, segment: SegmentName, day: date, min_score: float) -> Drop | None:
        """Return the segment's drop on `day`. If a significant one began earlier, it is measured from before that.

        Otherwise its first dates would lower the baseline and raise the dispersion, and so hide the later ones.
        """
        predicted, actual = baseline.predict_count(segment, day), self.counts[segment][day]
        total, predicted_total = baseline.compute_totals(day)
        # An inexpensive upper bound of the expected count rules out nearly every segment.
        max_expected = predicted * max(1, (total - actual) / max(predicted_total - predicted, 1))
        if actual >= MIN_NORMAL_RATIO * max_expected or compute_deviance(actual, max_expected) < MIN_CONTINUING_SCORE:
            return None
        max_ratio = (1 + actual / max_expected) / 2
        earlier_dates = [other_day for other_day in self.dates if day - MAX_CONTINUING_DAYS * DAY < other_day < day]
        low_dates = takewhile(
            lambda other_day: self.counts[segment][other_day] <= max_ratio * baseline.predict_count(segment, other_day),
            reversed(earlier_dates),
        )
        for first_date in sorted(low_dates):
            earlier_baseline = self.build_baseline(first_date)
            first_drop = earlier_baseline.measure_drop(segment, first_date) if earlier_baseline else None
            if earlier_baseline and first_drop and first_drop.score >= min_score:
                drop = earlier_baseline.measure_drop(segment, day)
                return drop._replace(since=first_date) if drop and drop.score >= MIN_CONTINUING_SCORE else None
        return baseline.measure_drop(segment, day)


def compute_deviance(actual: float, expected: float) -> float:
    """Return the Poisson deviance of `actual`, which is about the square of its distance in standard deviations."""
    if not actual:
        return 2 * expected
    expected = expected or 0.5  # a segment can reach a step without the previous one
    return max(0, 2 * (actual * math.log(actual / expected) - actual + expected))


def compute_min_score(false_rate: float, test_count: int) -> float:
    """Return the score that one of `test_count` tests reaches by chance with a probability of at most `false_rate`."""
    return -NormalDist().inv_cdf(false_rate / max(test_count, 1))


def _limit_squares(residuals: Sequence[float]) -> list[float]:
    """Return the squared residuals, with outliers reduced to `MAX_SQUARED_RESIDUAL` times the robust variance."""
    squares = [residual**2 for residual in residuals]
    robust_variance = max(1, median(squares or [0]) / MEDIAN_ABSOLUTE_DEVIATION**2)
    return [min(square, MAX_SQUARED_RESIDUAL * robust_variance) for square in squares]


def _standardize_residual(residual: float, dispersion: float, day_count: int) -> float:
    """Return `residual` as a normal score, allowing for the error of `dispersion`, given its `day_count` dates."""
    if dispersion <= 1:
        return residual / math.sqrt(dispersion)
    # Only the variance beyond Poisson noise is uncertain: Satterthwaite's degrees of freedom for Student's t.
    degrees_of_freedom = max(day_count - 1, 1) / (1 - 1 / dispersion) ** 2
    return math.sqrt(degrees_of_freedom * math.log1p(residual**2 / dispersion / degrees_of_freedom))
