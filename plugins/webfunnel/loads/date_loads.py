"""Load a target's pending dates through the runner: in chunks of whole periods, newest first, one transaction each."""

from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Generic, NamedTuple, Protocol, TypeVar

from webfunnel.dates import DateRange, get_last_complete_date, get_local_date
from webfunnel.loads.context import LoadContext
from webfunnel.loads.day_status import (
    RECORDED_STATUSES,
    UNDERCOUNT_FLAGS,
    WRITTEN_STATUSES,
    DayStatus,
    classify_day,
    is_less_complete,
)
from webfunnel.loads.plans import LoadPlan
from webfunnel.loads.results import LoadResult, group_dates_by_label, merge_results
from webfunnel.loads.row_counts import record_row_counts, verify_row_counts
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING, build_discarded_result, run_load
from webfunnel.loads.state import LoadState, LoadStateEntry, read_load_state, write_load_state
from webfunnel.loads.targets import LoadTarget, LookbackPolicy, SnapshotPolicy, split_into_chunks

Rows = TypeVar("Rows")
LostRangeFetcher = Callable[[date], Sequence[DateRange]]
"""Given a first date, requests the ranges in which the source once had data, and no longer has any."""
NORMAL_DELAY_DAYS = 2


class RangeTooLargeError(Exception):
    """Raised by `fetch` if `FetchRequest.can_split` is set, to have the chunk split into ranges of `max_days`."""

    def __init__(self, max_days: int) -> None:
        super().__init__(f"The range must be split into ranges of at most {max_days} days.")
        self.max_days = max_days


@dataclass(frozen=True)
class FetchRequest:
    """One chunk to fetch."""

    plan: LoadPlan
    dates: DateRange
    started_at: datetime
    resources: ExitStack
    """Closed after the write."""
    can_split: bool
    """Whether `dates` has more than one period, so that `fetch` may raise `RangeTooLargeError`."""
    low_priority: bool
    """Whether newer dates of the job are already stored. Such a fetch leaves the quota reserve to other jobs."""

    @property
    def last_complete_date(self) -> date:
        """The date through which weeks and months are counted."""
        return max(self.dates.last, get_last_complete_date(self.started_at, self.plan.time_zone))


@dataclass(frozen=True)
class FetchResult(Generic[Rows]):
    """The rows of one chunk, and what the runner needs to classify its dates."""

    rows: Rows
    covered_range: DateRange
    """Every date that the rows describe: the requested dates, extended to whole weeks or months."""
    coverage: Sequence[DateRange]
    """The sorted ranges in which the source has any data. An empty response means 0 only there."""
    dates_with_rows: Collection[date] = ()
    truncated_dates: Collection[date] = ()
    quality_flags: Mapping[date, Collection[str]] = field(default_factory=dict)
    retry_dates: Collection[date] = ()
    """Dates that a run with more quota can fetch more exactly. They are written but not recorded, so stay pending."""
    unconfirmed_dates: Collection[date] = ()
    """Dates that a value over several dates would lack without notice, if the source has lost them since planning."""


@dataclass(frozen=True)
class DayClassification:
    """The status of each date in `FetchResult.covered_range`."""

    statuses: Mapping[date, DayStatus]
    previous_state: LoadState
    """The target's whole load state before this chunk."""
    stored_entries: LoadState
    """The entries of the dates whose rows are stored under the current definition."""
    coverage: Sequence[DateRange] = ()
    lost_ranges: Sequence[DateRange] = ()

    @property
    def written_dates(self) -> list[date]:
        """The dates whose fetched rows may be written, including any that only extend a week or month."""
        return [day for day, status in self.statuses.items() if status in WRITTEN_STATUSES]

    def list_available_dates(self, period: DateRange, truncated_ranges: Collection[DateRange]) -> list[date]:
        """Return the dates of `period` that the source has, whether or not their own rows are written."""
        return [
            day
            for day in period
            if day in self.statuses
            and (self.statuses[day] in WRITTEN_STATUSES or _contains_date(self.coverage, day))
            and not _contains_date(truncated_ranges, day)
        ]

    def has_lost_dates(self, period: DateRange, truncated_ranges: Collection[DateRange]) -> bool:
        """Return whether `period` has a date whose data the source once had, and no longer returns."""
        available_dates = set(self.list_available_dates(period, truncated_ranges))
        return any(
            day in self.stored_entries or _contains_date([*self.lost_ranges, *truncated_ranges], day)
            for day in period
            if day in self.statuses and day not in available_dates
        )

    def has_stale_dates(self, period: DateRange) -> bool:
        """Return whether a later fetch has stored a date of `period`."""
        return any(self.statuses.get(day) is DayStatus.STALE_FETCH for day in period)

    def list_counted_dates(self, period: DateRange, truncated_ranges: Collection[DateRange]) -> list[date]:
        """Return the dates that a period's fetched rows count, or none if those rows must not be written.

        For a target whose dates have the flags of their period. If a stored date is not written, the stored period
        stays, unless it is provisional and the fetched rows reach at least as far.
        """
        dates = [day for day in period if day in self.statuses]
        counted_dates = [day for day in dates if self.statuses[day] in WRITTEN_STATUSES]
        is_truncated = any(_contains_date(truncated_ranges, day) for day in dates)
        if not counted_dates or is_truncated or self.has_stale_dates(period):
            return []
        stored_dates = [day for day in dates if day in self.stored_entries]
        if set(stored_dates).issubset(counted_dates):
            return counted_dates
        # A date that left the lookback while its period was running keeps the flag, so one final date decides.
        is_provisional = all("provisional" in self.stored_entries[day].quality_flags for day in stored_dates)
        return counted_dates if is_provisional and stored_dates[-1] <= counted_dates[-1] else []


class WriteResult(NamedTuple):
    """What the write of one chunk did."""

    rows_changed: int
    rows_fetched: int = 0
    warnings: Sequence[str] = ()
    row_counts: Mapping[date, int] | None = None
    """The result of `LoadTarget.count_rows` for the dates on which the write knows it, which saves counting them."""


class DateLoad(Protocol[Rows]):
    """The source-specific part of loading one target. `_ChunkLoad` adapts it to the runner's `Load`, per chunk."""

    @property
    def target(self) -> LoadTarget: ...

    @property
    def lock_names(self) -> Sequence[str]:
        """The advisory locks to hold during a write, after the target's own."""

    def fetch(self, request: FetchRequest) -> FetchResult[Rows]:
        """Do all network I/O for one chunk."""

    def is_current(self) -> bool:
        """Return whether the target is still defined as it was before the fetch."""

    def write(self, rows: Rows, classification: DayClassification) -> WriteResult:
        """Replace the stored rows of the dates and periods that `classification` allows, with SQL only."""


def run_date_load(
    context: LoadContext, load: DateLoad[Rows], plan: LoadPlan, fetch_lost_ranges: LostRangeFetcher | None = None
) -> LoadResult:
    """Load the plan's pending dates. After an error, the next try of the same run skips the committed chunks.

    `fetch_lost_ranges` verifies the plan's coverage after a fetch that would store a new 0, or has `unconfirmed_dates`.
    """
    target = load.target
    state = read_load_state(context.db, target.key)
    pending_dates = {day for date_range in plan.pending for day in date_range}
    job_load = _ChunkLoad(context, load, plan, fetch_lost_ranges, plan.pending[-1])
    if isinstance(target.policy, SnapshotPolicy):
        return _load_snapshot(job_load, target.policy, state)

    committed = _find_committed_entries(context, target, state, pending_dates)
    results = [_summarize_entries(target.name, committed, was_resumed=True)] if committed else []
    results += _load_chunks(job_load, target.policy, pending_dates - committed.keys())
    return merge_results(target.name, results)


def find_data_gap_start(result: LoadResult) -> date | None:
    """Return the date since which the source has had no data, if the gap exceeds `NORMAL_DELAY_DAYS`."""
    pending_ranges = result.days.get(DayStatus.PENDING, [])
    return pending_ranges[0].first if sum(map(len, pending_ranges)) > NORMAL_DELAY_DAYS else None


def _find_committed_entries(
    context: LoadContext, target: LoadTarget, state: LoadState, pending_dates: Collection[date]
) -> LoadState:
    """Return the entries of the pending dates that have been stored since the run was requested."""
    if context.run.replace_imported:  # a concurrent run may have stored them, leaving the imported values
        return {}
    return {
        day: entry
        for day, entry in state.items()
        if day in pending_dates
        and entry.definition_hash == target.definition_hash
        and entry.fetched_at >= context.run.requested_at
    }


def _load_chunks(job_load: "_ChunkLoad[Rows]", policy: LookbackPolicy, dates: Collection[date]) -> list[LoadResult]:
    results = []
    chunks = deque(split_into_chunks(dates, policy.get_period, policy.max_chunk_days))
    while chunks:
        chunk = chunks.popleft()
        can_split = policy.get_period(chunk.first) != policy.get_period(chunk.last)
        low_priority = chunk.last < job_load.plan.pending[-1].last
        try:
            result = run_load(
                job_load.context, replace(job_load, dates=chunk, can_split=can_split, low_priority=low_priority)
            )
        except RangeTooLargeError as error:
            if not can_split:
                raise
            remaining_dates = [day for day in dates if day <= chunk.last]
            chunks = deque(split_into_chunks(remaining_dates, policy.get_period, min(error.max_days, len(chunk) - 1)))
            continue
        results.append(result)
        if DEFINITION_CHANGED_WARNING in result.warnings:
            break
    return results


def _load_snapshot(load: "_ChunkLoad[Rows]", policy: SnapshotPolicy, state: LoadState) -> LoadResult:
    """Replace a snapshot, unless a later one is stored. The result names the dates that its rows describe."""
    context, target, plan, snapshot_date = load.context, load.date_load.target, load.plan, load.dates
    ranges = list(policy.list_ranges(get_local_date(context.logical_time, plan.time_zone))) or [snapshot_date]
    if any(
        day > snapshot_date.last and entry.definition_hash == target.definition_hash for day, entry in state.items()
    ):
        result = LoadResult(name=target.name, days={DayStatus.STALE_FETCH: ranges})
    else:
        result = run_load(context, load)
        result.days = dict.fromkeys(result.days, ranges)
        result.quality_flags = dict.fromkeys(result.quality_flags, ranges)
    return merge_results(target.name, [result])


@dataclass(frozen=True)
class _ChunkLoad(Generic[Rows]):
    """The `Load` of one chunk: it classifies the fetched dates, and records them with the rows."""

    context: LoadContext
    date_load: DateLoad[Rows]
    plan: LoadPlan
    fetch_lost_ranges: LostRangeFetcher | None
    dates: DateRange
    can_split: bool = False
    low_priority: bool = False

    @property
    def name(self) -> str:
        return self.date_load.target.name

    @property
    def lock_names(self) -> Sequence[str]:
        return [self.date_load.target.key.lock_name, *self.date_load.lock_names]

    def fetch(self, started_at: datetime, resources: ExitStack) -> tuple[FetchRequest, FetchResult[Rows]]:
        """Fetch the chunk, and fetch it again if its values depend on a date that was lost since planning."""
        request = FetchRequest(self.plan, self.dates, started_at, resources, self.can_split, self.low_priority)
        while True:
            response = self.date_load.fetch(request)
            if not (self.fetch_lost_ranges and (dates := self._find_unconfirmed_dates(request, response))):
                return request, response
            plan = request.plan.exclude_lost_ranges(self.fetch_lost_ranges(min(dates)))
            if plan is request.plan:
                return request, response
            request = replace(request, plan=plan)

    def is_current(self) -> bool:
        return self.date_load.is_current()

    def write(self, fetched: tuple[FetchRequest, FetchResult[Rows]]) -> LoadResult:
        db, target = self.context.db, self.date_load.target
        request, response = fetched
        started_at = request.started_at
        state = read_load_state(db, target.key)
        newer_entries = [entry for entry in state.values() if entry.fetched_at > started_at]
        if any(entry.definition_hash != target.definition_hash for entry in newer_entries):
            return build_discarded_result(target.name)

        classification = self._classify_dates(request, response, state)
        # Rows deleted since planning matter only where they are not replaced: the new counts would hide their loss.
        replaced_dates = set(classification.written_dates).intersection(self.dates).difference(response.retry_dates)
        verified_state = verify_row_counts(db, target, state, set(response.covered_range) - replaced_dates)
        if deleted_dates := {day for day, entry in state.items() if verified_state.get(day) is not entry}:
            state, classification = verified_state, self._classify_dates(request, response, verified_state)
        statuses, stored_entries = classification.statuses, classification.stored_entries
        written = self.date_load.write(response.rows, classification)

        def get_quality_flags(day: date) -> Collection[str]:
            if statuses[day] is DayStatus.RETAINED:
                return stored_entries[day].quality_flags
            return response.quality_flags.get(day, ()) if statuses[day] in WRITTEN_STATUSES else ()

        entries = {
            day: LoadStateEntry(target.definition_hash, started_at, statuses[day], get_quality_flags(day))
            for day in self.dates
        }
        # The fetch may have rejected a date's rows in favor of the deleted ones, so that date stays pending.
        retry_dates = deleted_dates.difference(classification.written_dates).union(response.retry_dates)
        recorded_entries = {
            day: entry for day, entry in entries.items() if entry.status in RECORDED_STATUSES and day not in retry_dates
        }
        write_load_state(db, target.key, recorded_entries)
        uncounted_dates = [
            day for day in response.covered_range if written.rows_changed or not _has_row_count(target, state.get(day))
        ]
        record_row_counts(db, target, uncounted_dates, written.row_counts or {})
        return _summarize_entries(target.name, entries).model_copy(
            update={name: getattr(written, name) for name in ("rows_changed", "rows_fetched", "warnings")}
        )

    def _find_unconfirmed_dates(self, request: FetchRequest, response: FetchResult[Rows]) -> set[date]:
        """Return the dates whose new values are right only if the source still has them, as it did at planning."""
        db, target, coverage = self.context.db, self.date_load.target, request.plan.coverage
        dates = {day for day in response.unconfirmed_dates if _contains_date(coverage, day)}
        empty_dates = {
            day for day in self.dates if day not in response.dates_with_rows and _contains_date(response.coverage, day)
        }
        if not (empty_range := DateRange.from_dates(empty_dates)):
            return dates
        state = read_load_state(db, target.key)
        nonzero_dates = (
            target.read_stored_flags(empty_range).keys()
            if target.read_stored_flags
            else {day for day, entry in state.items() if entry.row_count != 0}
        )
        # An empty response changes nothing on a date that is already stored as 0.
        zero_dates = {day for day, entry in state.items() if entry.has_rows and target.has_same_rows(entry)}
        return dates | (empty_dates - (zero_dates - nonzero_dates))

    def _classify_dates(
        self, request: FetchRequest, response: FetchResult[Rows], state: LoadState
    ) -> DayClassification:
        started_at, lost_ranges = request.started_at, request.plan.lost_ranges
        stored_entries = self._find_stored_entries(state, response.covered_range, started_at)
        statuses = {
            day: DayStatus.STALE_FETCH
            if day in state and state[day].fetched_at > started_at
            else _classify_fetched_day(day, response, stored_entries.get(day), lost_ranges)
            for day in response.covered_range
        }
        return DayClassification(statuses, state, stored_entries, response.coverage, lost_ranges)

    def _find_stored_entries(self, state: LoadState, date_range: DateRange, started_at: datetime) -> LoadState:
        """Return an entry per stored date. Rows of another definition do not count: they must not block new ones."""
        target = self.date_load.target
        stored_flags = target.read_stored_flags(date_range) if target.read_stored_flags else {}
        return {day: entry for day, entry in state.items() if entry.has_rows and target.has_same_rows(entry)} | {
            day: LoadStateEntry(target.definition_hash, started_at, DayStatus.LOADED, quality_flags)
            for day, quality_flags in stored_flags.items()
        }


def _classify_fetched_day(
    day: date, response: FetchResult[Rows], stored_entry: LoadStateEntry | None, lost_ranges: Sequence[DateRange]
) -> DayStatus:
    has_rows, quality_flags = day in response.dates_with_rows, response.quality_flags.get(day, ())
    may_hide_rows = not UNDERCOUNT_FLAGS.isdisjoint(quality_flags) or _contains_date(lost_ranges, day)
    is_unusable = (
        day in response.truncated_dates
        or (may_hide_rows and not has_rows)
        or (stored_entry is not None and is_less_complete(quality_flags, stored_entry.quality_flags))
    )
    return classify_day(
        day, response.coverage, has_rows=has_rows, is_truncated=is_unusable, is_stored=stored_entry is not None
    )


def _has_row_count(target: LoadTarget, entry: LoadStateEntry | None) -> bool:
    return entry is not None and entry.row_count is not None and target.has_same_rows(entry)


def _contains_date(ranges: Collection[DateRange], day: date) -> bool:
    return any(day in date_range for date_range in ranges)


def _summarize_entries(name: str, entries: LoadState, *, was_resumed: bool = False) -> LoadResult:
    return LoadResult(
        name=name,
        days=group_dates_by_label({day: [entry.status] for day, entry in entries.items()}),
        quality_flags=group_dates_by_label({day: entry.quality_flags for day, entry in entries.items()}),
        was_resumed=was_resumed,
    )
