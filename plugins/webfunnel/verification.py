"""Compare a sample of the stored daily counts with fresh single-date requests. Nothing here writes."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import date
from typing import TYPE_CHECKING, NamedTuple

from webfunnel.dates import DAY, EARLIEST_DATE, DateRange, get_day_range, get_local_date
from webfunnel.extras import translate_import_errors
from webfunnel.filters import FieldCatalog
from webfunnel.funnel.fetch import fetch_visitors
from webfunnel.funnel.periods import Period, PeriodRequest, VisitorCount
from webfunnel.funnel.step_loads import build_step_policy
from webfunnel.funnel.steps import Step, StepQuery, build_step_query, get_property_id, read_active_steps
from webfunnel.funnel.stored_counts import StoredCount, read_stored_counts
from webfunnel.funnel.tables import TableQuery, build_table_query, count_users
from webfunnel.ga4.client import GA4Client, create_standalone_client
from webfunnel.ga4.fields import build_catalog
from webfunnel.ga4.responses import QualityFlag
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.problems import Problem

if TYPE_CHECKING:
    from webfunnel.analyses.event_sources import StoredEvents

MAX_SAMPLE_SIZE = 500
ESTIMATE_TOLERANCE = 0.016  # GA4's user counts are HyperLogLog++ estimates, with this 95% confidence interval
RELOAD_HINT = "Reload the date with start_date and end_date."


@dataclass(frozen=True)
class Sample:
    """Which counts to compare."""

    step_names: Sequence[str] = ()
    """Steps or funnels, all of which are compared. Without any, `step_count` random steps are."""
    step_count: int = 5
    date_count: int = 5
    """Per step: its latest final date, and random earlier ones."""
    seed: int | None = None


class Cause(NamedTuple):
    """The likely cause of a difference."""

    text: str
    is_expected: bool = True


@dataclass(frozen=True)
class Comparison:
    """One step on one date."""

    step: str
    day: date
    stored_count: int
    source_count: int
    export_count: int | None
    cause: Cause | None
    """None if the stored count equals the source's."""


@dataclass(frozen=True)
class Verification:
    """The comparisons of a sample."""

    comparisons: Sequence[Comparison]
    notes: Sequence[str]
    errors: Sequence[str]
    """Of the steps that could not be compared."""

    @property
    def unexpected_count(self) -> int:
        return sum(not comparison.cause.is_expected for comparison in self.comparisons if comparison.cause)

    @property
    def has_passed(self) -> bool:
        return bool(self.comparisons) and not self.unexpected_count and not self.errors

    def __str__(self) -> str:
        width = max((len(comparison.step) for comparison in self.comparisons), default=0)
        has_export = any(comparison.export_count is not None for comparison in self.comparisons)

        def format_line(step: str, day: object, counts: Sequence[object], cause: str) -> str:
            cells = [f"{'' if count is None else count:>9}" for count in counts[: 3 if has_export else 2]]
            return "  ".join([f"{step:{max(width, 4)}}", f"{day!s:10}", *cells, cause]).rstrip()

        lines = [format_line("step", "date", ["warehouse", "source", "export"], "likely cause")]
        for comparison in self.comparisons:
            counts = [comparison.stored_count, comparison.source_count, comparison.export_count]
            cause = comparison.cause.text if comparison.cause else ""
            lines.append(format_line(comparison.step, comparison.day, counts, cause))
        difference_count = sum(bool(comparison.cause) for comparison in self.comparisons)
        summary = (
            f"Compared: {len(self.comparisons)}. Different: {difference_count}. Unexpected: {self.unexpected_count}."
        )
        return "\n".join([*(lines if self.comparisons else ()), *self.notes, *self.errors, summary])


def verify_steps(context: LoadContext, sample: Sample) -> Verification:
    """Refetch a sample of the final daily counts. An error in one step does not stop the others."""
    generator, steps = random.Random(sample.seed), read_active_steps(context.db, sample.step_names)
    if not steps:
        raise Problem("There is no active step to verify.", "Add one with `webfunnel steps add`, and load it.")
    if not sample.step_names:
        steps = sorted(generator.sample(steps, min(sample.step_count, len(steps))), key=steps.index)
    if len(steps) * sample.date_count > MAX_SAMPLE_SIZE:
        raise Problem(
            f"{len(steps)} steps on {sample.date_count} dates exceed the limit of {MAX_SAMPLE_SIZE} comparisons.",
            "Select fewer steps or dates.",
        )
    comparisons: list[Comparison] = []
    errors = []
    with ExitStack() as resources:
        client = create_standalone_client(context.settings, context.connections, context.clock)
        verifier = _Verifier(context, resources.enter_context(closing(client)), resources)
        for step in steps:
            try:
                comparisons += verifier.compare_step(step, sample.date_count, generator)
            except Problem as error:
                errors.append(f"{step.label} failed: {error}")
    return Verification(comparisons, list(dict.fromkeys(verifier.notes)), errors)


class _Verifier:
    def __init__(self, context: LoadContext, client: GA4Client, resources: ExitStack) -> None:
        self.context = context
        self.client = client
        self.resources = resources
        self.notes: list[str] = []
        self._catalogs: dict[int, FieldCatalog] = {}
        self._events: StoredEvents | None = None

    def compare_step(self, step: Step, date_count: int, generator: random.Random) -> Iterator[Comparison]:
        query = self._build_query(step)
        counts = read_stored_counts(self.context.db, step, query, ["day"], DateRange(EARLIEST_DATE, date.max))
        final_counts = {
            day: count for (_, day), count in counts.items() if QualityFlag.PROVISIONAL not in count.quality_flags
        }
        if not final_counts:
            self.notes.append(f"{step.label} has no final count under its current definition. Run web_funnel first.")
            return
        *earlier_dates, latest_date = sorted(final_counts)
        for day in [*sorted(generator.sample(earlier_dates, min(date_count - 1, len(earlier_dates)))), latest_date]:
            stored, fetched = final_counts[day], self._fetch_count(query, day)
            cause = self._find_cause(step, query, day, stored, fetched) if stored.visitors != fetched.visitors else None
            export_count = self._count_export_users(step, day)
            yield Comparison(step.label, day, stored.visitors, fetched.visitors, export_count, cause)

    def _build_query(self, step: Step) -> StepQuery | TableQuery:
        settings = self.context.settings
        if step.is_from_table:
            return build_table_query(self.context.db, step, settings)
        if (property_id := get_property_id(step, settings)) not in self._catalogs:
            self._catalogs[property_id] = build_catalog(self.client.fetch_fields(property_id))
        return build_step_query(step, settings, self._catalogs[property_id])

    def _fetch_count(self, query: StepQuery | TableQuery, day: date, dimension: str | None = None) -> VisitorCount:
        """Return the source's count. By default the request has no dimension, unlike those of a load."""
        period = Period("day", get_day_range(day))
        if isinstance(query, StepQuery):
            return fetch_visitors(self.client, query, [PeriodRequest(dimension, (period,))], day)[period]
        previous_day = Period("day", get_day_range(day - DAY))  # so that the coverage shows whether `day` is the oldest
        users = count_users(self.context.db, query, [previous_day, period], day)
        may_be_pruned = not users.coverage or users.coverage[0].first >= day
        return VisitorCount(users.visitors[period], truncated_ranges=(period.days,) if may_be_pruned else ())

    def _find_cause(
        self, step: Step, query: StepQuery | TableQuery, day: date, stored: StoredCount, fetched: VisitorCount
    ) -> Cause:
        if fetched.visitors < stored.visitors and self._has_lost_date(query, day, fetched):
            return Cause("The source no longer has all of this date, so the warehouse keeps its count.")
        if fetched.quality_flags:
            return Cause(f"GA4 flags its new response as {', '.join(sorted(fetched.quality_flags))}.")
        if stored.quality_flags:
            return Cause(f"The stored count is flagged {', '.join(sorted(stored.quality_flags))}. {RELOAD_HINT}")
        context = self.context
        time_zone = get_time_zone(context.db, context.settings, get_property_id(step, context.settings))
        if day >= build_step_policy(context).get_lookback_start(get_local_date(context.clock(), time_zone)):
            return Cause("The source has revised a date in the lookback, which the next run loads again.")
        if isinstance(query, StepQuery):
            if abs(fetched.visitors - stored.visitors) <= ESTIMATE_TOLERANCE * fetched.visitors:
                return Cause(f"Within {ESTIMATE_TOLERANCE:.1%}, the error of GA4's estimate of distinct users.")
            if self._fetch_count(query, day, "date").visitors == stored.visitors:
                return Cause("GA4 gives the stored count only with the date dimension. Please report this.", False)
        return Cause(f"The source changed after the lookback, or the row was edited. {RELOAD_HINT}", False)

    def _has_lost_date(self, query: StepQuery | TableQuery, day: date, fetched: VisitorCount) -> bool:
        if fetched.is_truncated_on(day):
            return True
        if fetched.visitors or isinstance(query, TableQuery):
            return False
        return not self._fetch_count(replace(query, expression=None), day).visitors

    def _count_export_users(self, step: Step, day: date) -> int | None:
        """Return the step's distinct users in the event store, or None if it cannot count them."""
        settings = self.context.settings
        if not settings.export or step.is_from_table or get_property_id(step, settings) != settings.property_id:
            return None
        try:
            with translate_import_errors():
                from webfunnel.analyses.api import run_analysis
                from webfunnel.analyses.event_sources import StoredEvents
                from webfunnel.analyses.specs import Funnel, NamedStep
                from webfunnel.export.engine_factory import open_export_engine

                if not self._events:
                    engine = self.resources.enter_context(open_export_engine(settings, self.context.connections))
                    self._events = StoredEvents(engine, settings.field_map)
                if day not in self._events.days:
                    return None
                spec = Funnel([NamedStep(step.name, step.ga_filter or "")], first_day=day, last_day=day)
                return sum(row["users"] for row in run_analysis(self._events, spec).rows)
        except Problem as error:
            self.notes.append(f"The export cannot count {step.label}: {error.cause}")
            return None
