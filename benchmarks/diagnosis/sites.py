"""Sites as counts of users per date, step and cell. A cell is a combination of one value of every dimension."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import product
from pathlib import Path

import duckdb
import numpy as np
from numpy.typing import NDArray

from webfunnel.funnel.detection import BreakdownHistory, StepHistory
from webfunnel.funnel.steps import Step

FIRST_SEEDED_DATE = date(2026, 1, 5)
SEEDED_VALUE_COUNTS = {"deviceCategory": 3, "browser": 7, "country": 40, "sessionDefaultChannelGroup": 7}
SEEDED_RATES = (0.45, 0.3, 0.5, 0.55)
# The shards predate the session's source, so the user's first medium stands in for the channel.
SHARD_COLUMNS = {
    "deviceCategory": "device.category",
    "browser": "device.web_info.browser",
    "country": "geo.country",
    "sessionDefaultChannelGroup": "traffic_source.medium",
}

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Site:
    """A funnel's users. In a real site each user is a cell, because one user may have two devices on one day."""

    dates: Sequence[date]
    step_names: Sequence[str]
    site_visitors: Mapping[date, int]
    segments: Sequence[tuple[str, str]]
    memberships: Sequence[Sequence[NDArray[np.float32]]]
    """By step and date, a matrix of cells by `segments`: 1 if the cell's users are in the segment."""
    cell_counts: Sequence[Sequence[Counts]]
    """By step and date, the users of each cell."""

    def count_segments(self, step_index: int, day_index: int, cell_counts: Counts | None = None) -> list[int]:
        """Return the users of each of `segments`."""
        counts = self.cell_counts[step_index][day_index] if cell_counts is None else cell_counts
        return [round(count) for count in counts.astype(np.float32) @ self.memberships[step_index][day_index]]

    def build_history(self, step_index: int, totals: Sequence[int], rows: Sequence[Sequence[int]]) -> StepHistory:
        """Return the history of a step that has these totals, and these results of `count_segments`, by date."""
        segments: dict[str, dict[str, dict[date, int]]] = {dimension: {} for dimension, _ in self.segments}
        for (dimension, value), counts in zip(self.segments, zip(*rows, strict=True), strict=True):
            if any(counts):
                segments[dimension][value] = dict(zip(self.dates, counts, strict=True))
        breakdowns = {
            dimension: BreakdownHistory(
                {day: sum(counts[day] for counts in values.values()) for day in self.dates}, values
            )
            for dimension, values in segments.items()
        }
        step = Step(step_index, self.step_names[step_index], "", "main", step_index, None, True)
        return StepHistory(step, dict(zip(self.dates, totals, strict=True)), self.site_visitors, (), breakdowns)


def read_real_site(directory: Path, event_names: Sequence[str]) -> Site:
    """Return the funnel of `event_names` over the shards' consecutive dates. Each cell is one user."""
    duckdb.execute("set enable_progress_bar = false")
    labels = ", ".join(f"('{name}', coalesce({column}, '(not set)'))" for name, column in SHARD_COLUMNS.items())
    events = f"(select * from '{directory}/*.parquet' where event_date <= '20210109')"
    day = "strptime(event_date, '%Y%m%d')::date"
    site_visitors = dict(
        duckdb.execute(f"select {day}, count(distinct user_pseudo_id) from {events} group by 1").fetchall()
    )
    users = duckdb.execute(
        f"select event_name, {day}, list_distinct(flatten(list([{labels}]))) from {events} "
        "where list_contains(?, event_name) group by 1, 2, user_pseudo_id order by 1, 2, user_pseudo_id",
        [list(event_names)],
    ).fetchall()
    dates, segments = sorted(site_visitors), sorted({segment for *_, user in users for segment in user})
    indexes = {segment: index for index, segment in enumerate(segments)}
    users_by_key: dict[tuple[str, date], list[list[int]]] = {key: [] for key in product(event_names, dates)}
    for event_name, user_date, user in users:
        users_by_key[event_name, user_date].append([indexes[segment] for segment in user])
    memberships = [[_build_membership(users_by_key[name, day], len(segments)) for day in dates] for name in event_names]
    cell_counts = [[np.ones(len(matrix), np.int64) for matrix in matrices] for matrices in memberships]
    return Site(dates, event_names, site_visitors, segments, memberships, cell_counts)


def generate_site(generator: np.random.Generator, daily_users: int, day_count: int) -> Site:
    """Return a five-step funnel with weekday patterns and overdispersion, in both its traffic and its conversion.

    Each site draws its own noise levels: a factor per date that all segments share, and one per date and segment.
    Browsers depend on the device, so that segments are correlated.
    """
    sizes = list(SEEDED_VALUE_COUNTS.values())
    cells = np.array(list(product(*map(range, sizes))))
    cell_segments = cells + np.cumsum([0, *sizes[:-1]])
    segments = [(name, f"{name} {index}") for name, size in SEEDED_VALUE_COUNTS.items() for index in range(size)]

    def draw_factors(deviation: float | NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each cell's product of one lognormal factor per segment."""
        factors: NDArray[np.float64] = np.exp(generator.normal(0, deviation, len(segments))[cell_segments].sum(axis=1))
        return factors

    weights = np.prod(1 / (cells + 1.0) ** 1.4, axis=1) * draw_factors(0.3)
    weights *= generator.lognormal(0, 1, sizes[:2])[cells[:, 0], cells[:, 1]]
    weights /= weights.sum()
    rates = [rate * draw_factors(0.15) for rate in SEEDED_RATES]
    weekday_traffic = generator.lognormal(0, 0.08, 7) * np.array([1] * 5 + [generator.uniform(0.5, 1.3)] * 2)
    weekend_mix = draw_factors(0.15)
    weekend_rates = [generator.uniform(0.8, 1.15) * draw_factors(0.04) for _ in rates]
    traffic_noise, rate_noise = generator.uniform(0.05, 0.2), generator.uniform(0.02, 0.1)
    segment_traffic_noise = generator.uniform(0.03, 0.12) * generator.lognormal(0, 0.4, len(segments))
    segment_rate_noise = generator.uniform(0.02, 0.08) * generator.lognormal(0, 0.4, len(segments))

    dates = [FIRST_SEEDED_DATE + timedelta(days=index) for index in range(day_count)]
    cell_counts: list[list[Counts]] = [[] for _ in range(len(rates) + 1)]
    for day in dates:
        is_weekend = day.weekday() >= 5
        mean = daily_users * weekday_traffic[day.weekday()] * generator.lognormal(0, traffic_noise)
        counts = generator.poisson(mean * weights * draw_factors(segment_traffic_noise) * weekend_mix**is_weekend)
        cell_counts[0].append(counts)
        for step_counts, rate, weekend_rate in zip(cell_counts[1:], rates, weekend_rates, strict=True):
            noise = generator.lognormal(0, rate_noise) * draw_factors(segment_rate_noise)
            counts = generator.binomial(counts, np.minimum(rate * weekend_rate**is_weekend * noise, 1))
            step_counts.append(counts)
    memberships = [[_build_membership(cell_segments.tolist(), len(segments))] * day_count] * len(cell_counts)
    site_visitors = {day: int(counts.sum()) for day, counts in zip(dates, cell_counts[0], strict=True)}
    step_names = [f"Step {index + 1}" for index in range(len(cell_counts))]
    return Site(dates, step_names, site_visitors, segments, memberships, cell_counts)


def _build_membership(segment_indexes: Sequence[Sequence[int]], segment_count: int) -> NDArray[np.float32]:
    matrix = np.zeros((len(segment_indexes), segment_count), np.float32)
    for row, indexes in zip(matrix, segment_indexes, strict=True):
        row[list(indexes)] = 1
    return matrix
