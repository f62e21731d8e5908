"""The loads of a step's visitors by day, week and month: from GA4, or from a warehouse table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial

from webfunnel.dates import DAY, EARLIEST_DATE, DateRange, get_day_range, get_month_range, get_week_range
from webfunnel.filters import FieldCatalog
from webfunnel.funnel.fetch import fetch_visitors
from webfunnel.funnel.periods import Period, VisitorCount, build_period_requests
from webfunnel.funnel.steps import Step, StepQuery, build_step_query, read_steps
from webfunnel.funnel.stored_counts import count_step_rows, read_nonzero_days, read_stored_counts
from webfunnel.funnel.tables import TableQuery, UserCounts, build_table_query, count_users
from webfunnel.funnel.writer import write_visitors
from webfunnel.ga4.client import MAX_LIGHT_REQUEST_DAYS, GA4Client
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, WriteResult
from webfunnel.loads.targets import LoadTarget, LookbackPolicy
from webfunnel.problems import Problem

MAX_CHUNK_DAYS = 731  # a step has one row per period, so two years are one small request

VisitorCounts = Mapping[Period, VisitorCount]


@dataclass(frozen=True)
class GA4StepLoad:
    """The `DateLoad` of a step that has a GA4 filter."""

    context: LoadContext
    name: str
    step: Step
    client: GA4Client
    catalog: FieldCatalog
    lock_names = ()

    @cached_property
    def query(self) -> StepQuery:
        return build_step_query(self.step, self.context.settings, self.catalog)

    @cached_property
    def target(self) -> LoadTarget:
        return _build_target(self)

    def fetch(self, request: FetchRequest) -> FetchResult[VisitorCounts]:
        period_requests = build_period_requests(request.dates, self.query.first_weekday)
        # Whole weeks and months make the requested ranges longer than the chunk.
        max_day_count = max(len(part.days.truncate_at(request.last_complete_date)) for part in period_requests)
        counts = fetch_visitors(
            self.client,
            self.query,
            period_requests,
            request.last_complete_date,
            can_split=request.can_split and max_day_count > MAX_LIGHT_REQUEST_DAYS,
            low_priority=request.low_priority,
        )
        result = _build_fetch_result(request, counts, request.plan.coverage)
        return replace(result, unconfirmed_dates=self._find_unconfirmed_dates(request, result))

    def is_current(self) -> bool:
        return is_ga4_step_current(self.context, self.step, self.query, self.catalog)

    def write(self, rows: VisitorCounts, classification: DayClassification) -> WriteResult:
        return write_visitors(self.context, self.step, self.query, rows, classification)

    def _find_unconfirmed_dates(self, request: FetchRequest, result: FetchResult[VisitorCounts]) -> set[date]:
        """Return the dates outside the chunk of each week or month that has a lower count, or a new final one."""
        stored = read_stored_counts(self.context.db, self.step, self.query, ["week", "month"], result.covered_range)

        def is_unconfirmed(period: Period, count: VisitorCount) -> bool:
            stored_count = stored.get((period.grain, period.days.first))
            if QualityFlag.PROVISIONAL in count.quality_flags:
                return stored_count is not None and count.visitors < stored_count.visitors
            return stored_count is None or count.visitors != stored_count.visitors

        periods = [period for period, count in result.rows.items() if is_unconfirmed(period, count)]
        return {day for period in periods for day in period.days if day not in request.dates}


@dataclass(frozen=True)
class TableStepLoad:
    """The `DateLoad` of a step that counts the users in a warehouse table. It makes no request to GA4."""

    context: LoadContext
    name: str
    step: Step
    lock_names = ()

    @cached_property
    def query(self) -> TableQuery:
        return build_table_query(self.context.db, self.step, self.context.settings)

    @cached_property
    def target(self) -> LoadTarget:
        return _build_target(self)

    def fetch(self, request: FetchRequest) -> FetchResult[VisitorCounts]:
        period_requests = build_period_requests(request.dates, self.query.first_weekday)
        periods = [period for period_request in period_requests for period in period_request.periods]
        # The table's oldest date may be in a week or month of the chunk, and not among its days.
        all_days = {Period("day", get_day_range(day)) for period in periods for day in period.days}
        other_days = [day for day in all_days - set(periods) if day.days.first <= request.last_complete_date]
        # The coverage comes from the same statement as the counts, in case the table is being rebuilt.
        users = count_users(self.context.db, self.query, periods + other_days, request.last_complete_date)
        counts = {period: VisitorCount(users.visitors[period]) for period in periods}
        return _build_fetch_result(request, self._flag_pruned_periods(counts, users), users.coverage)

    def is_current(self) -> bool:
        db, settings = self.context.db, self.context.settings
        return _is_step_current(
            self.context,
            self.step,
            lambda step: build_table_query(db, step, settings).definition_hash == self.query.definition_hash,
        )

    def write(self, rows: VisitorCounts, classification: DayClassification) -> WriteResult:
        return write_visitors(self.context, self.step, self.query, rows, classification)

    def _flag_pruned_periods(self, counts: VisitorCounts, users: UserCounts) -> VisitorCounts:
        """Return `counts`, with `partial` on each period that contains the table's oldest date, if it may be pruned.

        It may be if a stored count shows that the table had older rows, or more users on that date. Without a
        stored count of that date, the table's own rows decide.
        """
        if not users.coverage:
            return counts
        oldest_date = users.coverage[0].first
        oldest_day = Period("day", get_day_range(oldest_date))
        if oldest_day not in users.visitors:
            return counts
        stored = read_nonzero_days(self.context.db, self.step, self.query, DateRange(EARLIEST_DATE, oldest_date))
        has_lost_users = oldest_date in stored and stored[oldest_date].visitors > users.visitors[oldest_day]
        if oldest_date in stored:
            may_be_pruned = has_lost_users or QualityFlag.PARTIAL in stored[oldest_date].quality_flags
        else:
            may_be_pruned = _starts_within_date(users, oldest_date)
        if not may_be_pruned and not any(day < oldest_date for day in stored):
            return counts
        flagged_counts = {
            period: replace(count, quality_flags=frozenset({QualityFlag.PARTIAL}))
            for period, count in counts.items()
            if oldest_date in period.days
        }
        if has_lost_users and oldest_day in counts:  # the higher count stays, even if it is provisional or partial
            flagged_counts[oldest_day] = replace(flagged_counts[oldest_day], truncated_ranges=(oldest_day.days,))
        return {**counts, **flagged_counts}


def build_step_policy(context: LoadContext, max_chunk_days: int = MAX_CHUNK_DAYS) -> LookbackPolicy:
    """Return the policy of all steps: refetch from the start of last week, or `lookback_days` if that is more."""
    settings = context.settings

    def get_lookback_start(today: date) -> date:
        last_week = get_week_range(today - 7 * DAY, settings.first_weekday)
        return min(last_week.first, today - settings.lookback_days * DAY)

    return LookbackPolicy(context.history_start, get_lookback_start, get_month_range, max_chunk_days)


def is_ga4_step_current(context: LoadContext, step: Step, query: StepQuery, catalog: FieldCatalog) -> bool:
    """Lock the step's row until the transaction ends, and return whether it still compiles to `query`."""
    return _is_step_current(
        context,
        step,
        lambda stored: (
            stored == step
            or build_step_query(stored, context.settings, catalog).definition_hash == query.definition_hash
        ),
    )


def _starts_within_date(users: UserCounts, oldest_date: date) -> bool:
    """Return whether the table may lack the first hours of `oldest_date`.

    A date column has no time of day, although the table may be pruned by one. Then only a low count shows it.
    """
    oldest_count, *later_counts = (
        users.visitors.get(Period("day", get_day_range(day)), 0)
        for day in DateRange(oldest_date, oldest_date + 7 * DAY)
    )
    return users.starts_after_midnight or oldest_count < min(filter(None, later_counts), default=0)


def _build_target(load: GA4StepLoad | TableStepLoad) -> LoadTarget:
    db, step, query = load.context.db, load.step, load.query

    def read_stored_flags(date_range: DateRange) -> dict[date, frozenset[str]]:
        return {day: count.quality_flags for day, count in read_nonzero_days(db, step, query, date_range).items()}

    return LoadTarget(
        load.name,
        step.load_key,
        query.definition_hash,
        build_step_policy(load.context),
        count_rows=partial(count_step_rows, db, step),
        compatible_hashes=query.compatible_hashes,
        read_stored_flags=read_stored_flags,
    )


def _is_step_current(context: LoadContext, step: Step, has_same_definition: Callable[[Step], bool]) -> bool:
    context.db.execute_file("funnel/lock_step", funnel_step_id=step.funnel_step_id)
    try:
        return any(map(has_same_definition, read_steps(context.db, step.funnel_step_id)))
    except Problem:  # edited to an invalid definition
        return False


def _build_fetch_result(
    request: FetchRequest, counts: VisitorCounts, coverage: Sequence[DateRange]
) -> FetchResult[VisitorCounts]:
    """Flag the provisional periods, and describe the fetched dates to the runner."""
    counts = {
        period: replace(count, quality_flags=count.quality_flags | {QualityFlag.PROVISIONAL})
        if is_provisional(period.days.last, request.plan.time_zone, request.started_at)
        else count
        for period, count in counts.items()
    }
    daily_counts = {period.days.first: count for period, count in counts.items() if period.grain == "day"}
    covered_range = DateRange(min(period.days.first for period in counts), max(period.days.last for period in counts))
    return FetchResult(
        rows=counts,
        covered_range=covered_range.truncate_at(request.last_complete_date),
        coverage=coverage,
        dates_with_rows={day for day, count in daily_counts.items() if count.visitors},
        truncated_dates={day for day, count in daily_counts.items() if count.is_truncated_on(day)},
        quality_flags={day: count.quality_flags for day, count in daily_counts.items()},
        retry_dates={day for period, count in counts.items() if count.needs_retry for day in period.days},
    )
