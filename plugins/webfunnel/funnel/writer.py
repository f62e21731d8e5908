"""Store a step's visitors by day, week and month."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from webfunnel.dates import DateRange
from webfunnel.funnel.periods import Period, VisitorCount
from webfunnel.funnel.steps import Step, StepQuery
from webfunnel.funnel.stored_counts import StoredCount, read_stored_counts
from webfunnel.funnel.tables import TableQuery
from webfunnel.ga4.responses import QualityFlag
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, WriteResult
from webfunnel.loads.day_status import RECORDED_STATUSES, UNDERCOUNT_FLAGS, DayStatus, is_less_complete
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.replace import RowFilter, Table, replace_rows

VALUE_COLUMNS = ("visitors", "metric", "provisional", "doubts", "imported", "definition", "superseded")
DAILY_VISITORS = Table("funnel_step_visitors", key=("funnel_step_id", "date"), values=VALUE_COLUMNS)
PERIOD_VISITORS = Table(
    "funnel_step_period_visitors", key=("funnel_step_id", "period", "period_start"), values=("through", *VALUE_COLUMNS)
)


def write_visitors(
    context: LoadContext,
    step: Step,
    query: StepQuery | TableQuery,
    counts: Mapping[Period, VisitorCount],
    classification: DayClassification,
) -> WriteResult:
    """Replace the days, weeks and months that `classification` allows. Imported rows stay, unless the run says so."""
    db, step_id = context.db, step.funnel_step_id
    owner_filter: RowFilter = {"funnel_step_id": [step_id], "imported": [False]}

    definition_hash = query.definition_hash
    definitions = [definition_hash, *query.compatible_hashes]
    db.execute_file("funnel/delete_superseded_findings", funnel_step_id=step_id, definitions=definitions)

    def build_values(count: VisitorCount | StoredCount) -> tuple[object, ...]:
        flag_values = serialize_quality_flags(count.quality_flags)
        return (count.visitors, query.metric, *flag_values, False, definition_hash, False)

    written_dates = set(classification.written_dates)
    daily_rows = {
        day: (step_id, day, *build_values(count))
        for period, count in counts.items()
        if period.grain == "day" and (day := period.days.first) in written_dates
    }
    loaded_dates = [day for day in daily_rows if classification.statuses[day] is DayStatus.LOADED]
    if released_dates := list(filter(context.run.should_replace_imported, loaded_dates)):
        db.execute_file("funnel/release_imported", funnel_step_id=step_id, days=released_dates)
    rows_changed = replace_rows(db, DAILY_VISITORS, {**owner_filter, "date": list(daily_rows)}, daily_rows.values())

    start_range = DateRange(min(period.days.first for period in counts), max(classification.statuses))
    stored_counts = read_stored_counts(db, step, query, ["week", "month"], start_range)
    period_counts = {
        period: resolve_period(period.days, count, stored_counts.get((period.grain, period.days.first)), classification)
        for period, count in counts.items()
        if period.grain != "day"
    }
    period_rows = {
        period: (step_id, period.grain, period.days.first, count.through, *build_values(count))
        for period, count in period_counts.items()
        if count
    }
    for grain in ("week", "month"):
        periods = [period for period in period_rows if period.grain == grain]
        # Every date, not only the first of each period, so that weeks of another week_start are deleted.
        start_dates = [day for period in periods for day in period.days]
        row_filter = {**owner_filter, "period": [grain], "period_start": start_dates}
        rows_changed += replace_rows(db, PERIOD_VISITORS, row_filter, [period_rows[period] for period in periods])

    rows_changed += mark_superseded_rows(db, step, query)
    sampled_periods = [
        period
        for period, count in sorted(period_counts.items())
        if count and QualityFlag.SAMPLED in count.quality_flags
    ]
    return WriteResult(rows_changed, warnings=[_format_sampling_warning(sampled_periods)] if sampled_periods else [])


def serialize_quality_flags(quality_flags: Collection[str]) -> tuple[bool, list[str]]:
    """Return the values of the columns `provisional` and `doubts`."""
    return QualityFlag.PROVISIONAL in quality_flags, sorted(map(str, set(quality_flags) - {QualityFlag.PROVISIONAL}))


def mark_superseded_rows(db: Warehouse, step: Step, query: StepQuery | TableQuery) -> int:
    """Hide the step's rows of other definitions from the views, and return how many rows changed."""
    row = db.fetch_one(
        "funnel/mark_superseded",
        funnel_step_id=step.funnel_step_id,
        definition=query.definition_hash,
        compatible_definitions=query.compatible_hashes,
    )
    return int(row.rows_changed)


def resolve_period(
    days: DateRange, count: VisitorCount, stored: StoredCount | None, classification: DayClassification
) -> StoredCount | None:
    """Return the row to write for the week or month `days`, or None to write nothing."""
    if classification.has_stale_dates(days):
        return None
    if fetched := _build_replacement(days, count, stored, classification):
        return fetched
    # The stored row stays. It is partial if it ends before a date that no later run will add to it.
    if stored and any(classification.statuses.get(day) in RECORDED_STATUSES for day in days if day > stored.through):
        return replace(stored, quality_flags=stored.quality_flags | {QualityFlag.PARTIAL})
    return None


def _build_replacement(
    days: DateRange, count: VisitorCount, stored: StoredCount | None, classification: DayClassification
) -> StoredCount | None:
    """Return the fetched count of a week or month, or None if it is unusable or less complete than `stored`."""
    if not (dates := classification.list_available_dates(days, count.truncated_ranges)):
        return None
    has_gap = len(dates) < len(DateRange(days.first, dates[-1]))
    ends_early = dates[-1] < days.last and QualityFlag.PROVISIONAL not in count.quality_flags
    # A gap alone is no loss: the source may have begun within the period, and may still revise its count down.
    has_lost_dates = (
        QualityFlag.PARTIAL in count.quality_flags
        or classification.has_lost_dates(days, count.truncated_ranges)
        or (has_gap and stored is not None and QualityFlag.PARTIAL not in stored.quality_flags)
    )
    if not count.visitors and (has_lost_dates or QualityFlag.OTHER_ROW in count.quality_flags):
        return None
    is_partial = has_gap or ends_early or has_lost_dates
    fetched = StoredCount(
        count.visitors, dates[-1], count.quality_flags | {QualityFlag.PARTIAL} if is_partial else count.quality_flags
    )
    if not stored:
        return fetched
    if stored.through > fetched.through or is_less_complete(fetched.quality_flags, stored.quality_flags):
        return None
    is_lower_bound = not stored.quality_flags.isdisjoint({QualityFlag.PROVISIONAL, *UNDERCOUNT_FLAGS})
    return fetched if not has_lost_dates or (is_lower_bound and stored.visitors <= fetched.visitors) else None


def _format_sampling_warning(periods: Collection[Period]) -> str:
    names = ", ".join(f"the {period.grain} of {period.days.first}" for period in periods)
    return f"GA4 sampled {names}. These are estimates, because distinct users cannot be summed from shorter ranges."
