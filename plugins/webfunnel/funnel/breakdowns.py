"""Load a GA4 step's daily visitors by each dimension of `funnels.breakdowns`, after its totals and in the same task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange, get_day_range, get_local_date, group_consecutive_dates
from webfunnel.filters import FieldCatalog
from webfunnel.funnel.optional_requests import limit_optional_requests
from webfunnel.funnel.splits import (
    DAY_VALUE_COLUMNS,
    MAX_REPORT_DAYS,
    Segment,
    Split,
    SplitLoad,
    SplitTables,
    fetch_split_reports,
)
from webfunnel.funnel.step_loads import GA4StepLoad, build_step_policy
from webfunnel.funnel.stored_counts import read_stored_counts
from webfunnel.ga4.responses import Report
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.date_loads import run_date_load
from webfunnel.loads.day_status import WRITTEN_STATUSES, DayStatus
from webfunnel.loads.planner import DatePlanner, SourceCoverage
from webfunnel.loads.plans import DateJob
from webfunnel.loads.results import LoadResult
from webfunnel.loads.state import compute_fingerprint
from webfunnel.loads.targets import LoadTarget, LookbackPolicy
from webfunnel.problems import TRANSIENT_ERRORS, Problem, format_suggestion
from webfunnel.warehouse.replace import Table

REMOVAL_HINT = "Remove it from funnels.breakdowns."


@dataclass(frozen=True)
class Breakdown(Split):
    """Its segments are the values of one dimension."""

    dimension: str

    @property
    def dimensions(self) -> tuple[str, ...]:
        return (self.dimension,)

    @property
    def key(self) -> tuple[str, ...]:
        return (self.dimension,)

    def parse_segment(self, values: Sequence[str]) -> Segment:
        return (values[0].replace("\0", "\u2400"),)  # Postgres text cannot hold NUL

    def build_row_limit_error(self, day: date, report: Report) -> Problem:
        return Problem(
            f"GA4 has {report.row_count:,} values of {self.dimension} on {day}, "
            f"but one response is limited to {len(report.rows):,} rows.",
            REMOVAL_HINT,
        )


@dataclass(frozen=True)
class BreakdownLoad(SplitLoad):
    """The `DateLoad` of a step's breakdowns."""

    tables = SplitTables(
        Table("funnel_step_breakdown_days", key=("funnel_step_id", "date", "dimension"), values=DAY_VALUE_COLUMNS),
        Table(
            "funnel_step_breakdown_visitors",
            key=("funnel_step_id", "date", "dimension", "value"),
            values=("visitors",),
        ),
    )

    @cached_property
    def time_zone(self) -> ZoneInfo:
        return get_time_zone(self.context.db, self.context.settings, self.query.property_id)

    @cached_property
    def policy(self) -> LookbackPolicy:
        """The steps' policy, with a history that moves with the run's date."""
        context = self.context
        history_length = 7 * context.settings.funnels.breakdown_weeks * DAY
        first_date = max(context.history_start, get_local_date(context.logical_time, self.time_zone) - history_length)
        return replace(build_step_policy(context, MAX_REPORT_DAYS), history_start=first_date, get_period=get_day_range)

    @cached_property
    def target(self) -> LoadTarget:
        # In the second part of the hash, so that a change of dimensions refetches the dates but keeps their rows valid.
        dimensions_hash = compute_fingerprint(sorted(split.key for split in self.splits))
        return LoadTarget(
            self.name,
            self.step.breakdown_load_key,
            f"{self.query.definition_hash}.{dimensions_hash}",
            self.policy,
            count_rows=partial(self.tables.count_rows, self.context.db, self.step.funnel_step_id),
            compatible_hashes=[f"{step_hash}.{dimensions_hash}" for step_hash in self.query.compatible_hashes],
        )

    def read_coverage(self, first_date: date) -> SourceCoverage:
        """Return the coverage that the step's stored totals imply: an empty response is 0 only where the total is."""
        counts = read_stored_counts(self.context.db, self.step, self.query, ["day"], DateRange(first_date, date.max))
        totals = {day: count.visitors for (_, day), count in counts.items()}
        dates = DateRange(first_date, get_local_date(self.context.clock(), self.time_zone))
        lost_dates = [day for day in dates if totals.get(day) != 0]
        return SourceCoverage(self.time_zone, group_consecutive_dates(totals), group_consecutive_dates(lost_dates))


def add_breakdowns(step_load: GA4StepLoad, result: LoadResult) -> None:
    """Load the breakdowns of a step whose totals are stored. Add their changed rows and their errors to `result`."""
    context, catalog = step_load.context, step_load.catalog
    dimensions = context.settings.funnels.breakdowns
    if not dimensions or not result.days.keys() & {*WRITTEN_STATUSES, DayStatus.RETAINED}:
        return
    unknown_dimensions = find_unknown_dimensions(dimensions, catalog)
    result.warnings += unknown_dimensions.values()
    breakdowns = [Breakdown(dimension) for dimension in dimensions if dimension not in unknown_dimensions]
    load = BreakdownLoad(context, step_load.name, step_load.step, step_load.client, catalog, breakdowns)
    try:
        with limit_optional_requests(load.client):
            try:
                result.rows_changed += _load_pending_dates(load)
            except TRANSIENT_ERRORS:
                raise
            except Problem:  # one invalid report fails its whole batch
                errors = _find_rejected_splits(load, max(ranges[-1].last for ranges in result.days.values()))
                result.warnings += [
                    f"The breakdown by {split.dimensions[0]} was not loaded. {error}" for split, error in errors.items()
                ]
                accepted_splits = [split for split in load.splits if split not in errors]
                result.rows_changed += _load_pending_dates(replace(load, splits=accepted_splits))
    except Problem as error:
        hint = "The next run loads them." if isinstance(error, TRANSIENT_ERRORS) else error.hint
        result.warnings.append(f"The totals are stored, but some breakdowns are not. {error.cause} {hint}")
    result.warnings += [warning for warning in load.client.pop_warnings() if warning not in result.warnings]


def find_unknown_dimensions(dimensions: Sequence[str], catalog: FieldCatalog) -> dict[str, str]:
    """Return a warning for each of `dimensions` that the property does not have."""
    return {
        dimension: f"funnels.breakdowns names {dimension!r}, which is not a dimension of the property. "
        + format_suggestion(dimension, catalog.dimensions, "See `webfunnel fields`.")
        for dimension in dimensions
        if dimension not in catalog.dimensions and catalog.aliases.get(dimension) not in catalog.dimensions
    }


def _load_pending_dates(load: BreakdownLoad) -> int:
    """Return the number of changed rows."""
    if not load.splits:
        return 0
    context, key = load.context, load.step.breakdown_load_key
    if not context.run.is_reload:
        # Older rows stay, but are neither counted by each run nor refetched after a change of definition.
        context.db.execute_file(
            "funnel/delete_old_load_state", kind=key.kind, item=key.item, first_date=load.policy.history_start
        )
    plan = DatePlanner(context, load.time_zone, load.read_coverage).resolve_plan(DateJob(name=load.name), load.target)
    return run_date_load(context, load, plan).rows_changed if plan else 0


def _find_rejected_splits(load: BreakdownLoad, day: date) -> dict[Split, Problem]:
    """Request each split alone for `day`, and return the permanent errors."""
    errors = {}
    for split in load.splits:
        try:
            list(fetch_split_reports(load.client, load.query, [(split, get_day_range(day))], low_priority=True))
        except TRANSIENT_ERRORS:
            raise
        except Problem as error:
            errors[split] = error
    return errors
