"""Count the findings on untouched sites, and remove users from one segment to see whether it is named first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rich.table import Table

from benchmarks.diagnosis.sites import Site, generate_site, read_real_site
from benchmarks.export.shards import REAL_SHARDS_DIRECTORY
from webfunnel.funnel.detection import StepHistory, detect_drops
from webfunnel.funnel.findings import Finding

REPORTED_SEED = 1_000  # the constants of the tests were tuned on seeds below 100
FIRST_TESTED_INDEX = 9  # the tenth date
MIN_SEGMENT_USERS = 50
LOSSES = (0.8, 0.5)
DAILY_USERS = (200, 2_000, 20_000, 200_000, 2_000_000)
SEEDED_DAY_COUNT = 59
REAL_FUNNELS = (
    ("session_start", "view_item", "add_to_cart", "begin_checkout", "purchase"),
    ("page_view", "scroll", "view_promotion", "select_promotion"),
    ("first_visit", "user_engagement", "view_search_results"),
    ("view_item", "select_item", "begin_checkout", "add_shipping_info", "add_payment_info"),
)
HEADINGS = (
    "Funnel-days",
    "False findings",
    "Per 50",
    *(f"{steps}, loss of {loss:.0%}" for steps in ("Conversion", "First step") for loss in LOSSES),
)
CAPTION = "The last four columns: how often the segment that lost users is the funnel's first finding"


class Case(NamedTuple):
    """One segment at one step on one date, by their indexes in the site."""

    step_index: int
    day_index: int
    segment_index: int


@dataclass(frozen=True)
class Experiment:
    """Runs the diagnosis on one site."""

    site: Site

    @cached_property
    def segment_counts(self) -> list[list[list[int]]]:
        """By step, date and segment."""
        day_indexes = range(len(self.site.dates))
        return [[self.site.count_segments(step, day) for day in day_indexes] for step in range(len(self.totals))]

    @cached_property
    def totals(self) -> list[list[int]]:
        return [[int(counts.sum()) for counts in step_counts] for step_counts in self.site.cell_counts]

    @cached_property
    def histories(self) -> list[StepHistory]:
        return list(map(self.site.build_history, range(len(self.totals)), self.totals, self.segment_counts))

    def list_false_findings(self) -> list[Finding]:
        """Return the findings of the untouched site."""
        return detect_drops(self.histories, len(self.histories), self.site.dates[FIRST_TESTED_INDEX:])

    def sample_cases(self, generator: np.random.Generator, max_count: int) -> list[Case]:
        """Return up to `max_count` of the cases in which the segment has at least `MIN_SEGMENT_USERS`."""
        indexes = np.argwhere(np.array(self.segment_counts) >= MIN_SEGMENT_USERS)
        indexes = generator.permutation(indexes[indexes[:, 1] >= FIRST_TESTED_INDEX])
        return [Case(*row) for row in indexes[:max_count].tolist()]

    def is_named_first(self, case: Case, loss: float, generator: np.random.Generator) -> bool:
        """Remove `loss` of the segment's users from the step, and return whether the first finding names it."""
        site, (step_index, day_index, segment_index) = self.site, case
        counts = site.cell_counts[step_index][day_index]
        members = counts * site.memberships[step_index][day_index][:, segment_index].astype(np.int64)
        counts = counts - generator.multivariate_hypergeometric(members, round(loss * members.sum()))
        totals, rows, histories = self.totals[step_index][:], self.segment_counts[step_index][:], self.histories[:]
        totals[day_index], rows[day_index] = int(counts.sum()), site.count_segments(step_index, day_index, counts)
        histories[step_index] = site.build_history(step_index, totals, rows)
        findings = detect_drops(histories, len(histories), [site.dates[day_index]])
        expected = (step_index, *site.segments[segment_index])
        return [(first.funnel_step_id, first.dimension, first.value) for first in findings[:1]] == [expected]


def measure_real_shards(seed: int, scale: float) -> Iterator[Table]:
    """Yield a table with a row per funnel, unless the shards are absent."""
    if not REAL_SHARDS_DIRECTORY.is_dir():
        print(f"Skipped the real shards: {REAL_SHARDS_DIRECTORY} does not exist.")
        return
    table = Table("Funnel", *HEADINGS, title="The diagnosis on the real shards", caption=CAPTION)
    for event_names in REAL_FUNNELS:
        site = read_real_site(REAL_SHARDS_DIRECTORY, event_names)
        table.add_row(", ".join(event_names), *_measure_sites([site], seed, max(round(1_000 * scale), 10)))
    yield table


def measure_seeded_sites(seed: int, scale: float) -> Table:
    """Return a table with a row per size of site."""
    table = Table("Users a day", *HEADINGS, title="The diagnosis on seeded sites", caption=CAPTION)
    for daily_users in DAILY_USERS:
        generator = np.random.default_rng([seed, daily_users])
        sites = [generate_site(generator, daily_users, SEEDED_DAY_COUNT) for _ in range(max(round(20 * scale), 1))]
        table.add_row(f"{daily_users:,}", *_measure_sites(sites, seed, 10))
    return table


def _measure_sites(sites: Sequence[Site], seed: int, cases_per_site: int) -> list[str]:
    """Return the cells for `HEADINGS`."""
    generator, experiments = np.random.default_rng(seed), list(map(Experiment, sites))
    day_count = sum(len(site.dates) - FIRST_TESTED_INDEX for site in sites)
    false_count = sum(len(experiment.list_false_findings()) for experiment in experiments)
    cells = [f"{day_count:,}", str(false_count), f"{50 * false_count / day_count:.2f}"]
    cases = [(entry, case) for entry in experiments for case in entry.sample_cases(generator, cases_per_site)]
    for is_first_step, loss in product((False, True), LOSSES):
        hits = [
            experiment.is_named_first(case, loss, generator)
            for experiment, case in cases
            if (case.step_index == 0) == is_first_step
        ]
        cells.append(f"{fmean(hits):.1%} of {len(hits)}" if hits else "")
    return cells
