"""The load of a report that has a time dimension: each chunk replaces its own periods."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from functools import cached_property, partial

from webfunnel.dates import DAY, DateRange
from webfunnel.ga4.periods import format_period_label, get_period_range, list_overlapping_periods
from webfunnel.ga4.responses import QualityFlag
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, WriteResult
from webfunnel.loads.day_status import UNDERCOUNT_FLAGS, DayStatus, is_less_complete
from webfunnel.loads.state import LoadState, LoadStateEntry, has_same_rows, read_load_state, write_load_state
from webfunnel.loads.targets import LoadTarget, LookbackPolicy
from webfunnel.reports.cohorts import get_offset_period
from webfunnel.reports.columns import Column
from webfunnel.reports.encoder import build_collision_error
from webfunnel.reports.fetch import ReportSlice
from webfunnel.reports.property_report import PropertyReport, get_quality_flags
from webfunnel.reports.writer import FetchedRows, Replacement
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.replace import RowFilter

RETRY_VALUES_HASH = "retry"  # a fingerprint of the value columns that no report has


@dataclass(frozen=True)
class Chunk:
    """The rows of one chunk."""

    rows: FetchedRows
    retry_entries: LoadState
    """The load state of the dates that stay pending, if their rows are written."""


@dataclass(frozen=True)
class IncrementalLoad:
    """The `DateLoad` of an incremental report."""

    report: PropertyReport

    @cached_property
    def target(self) -> LoadTarget:
        spec = self.report.spec
        # A cohort gains rows until its last period has ended.
        follow_up_days = spec.cohort.periods * spec.cohort.max_period_days if spec.cohort else 0
        policy = LookbackPolicy(
            history_start=spec.history_start or self.report.context.history_start,
            get_lookback_start=lambda today: today - (spec.lookback_days + follow_up_days) * DAY,
            get_period=partial(get_period_range, self._time_dimension),
        )
        count_rows = partial(self.report.writer.count_rows_by_date, format_date=self._format_period)
        return replace(self.report.build_target(policy), count_rows=count_rows)

    @property
    def lock_names(self) -> Sequence[str]:
        return self.report.lock_names

    def fetch(self, request: FetchRequest) -> FetchResult[Chunk]:
        fetcher = self.report.create_fetcher(request)
        slices = fetcher.fetch_chunk(
            request.dates, request.last_complete_date, can_split=request.can_split, low_priority=request.low_priority
        )
        slices_by_period = self._index_slices_by_period(slices)
        periods_with_rows = {period for report_slice in slices for period in report_slice.periods_with_rows}
        flags_by_period = {
            period: _get_period_flags(request, report_slice, self._get_event_dates(period))
            for period, report_slice in slices_by_period.items()
        }
        unusable_periods = self._find_less_complete_periods(flags_by_period, fetcher.spool) | {
            period
            for period, report_slice in slices_by_period.items()
            if any(map(self._get_event_dates(period).overlaps, report_slice.truncated_ranges))
        }
        # With another fingerprint of the value columns, a date is pending, but its rows and flags count as stored.
        retry_hash = f"{self.target.definition_hash.partition('.')[0]}.{RETRY_VALUES_HASH}"
        retry_entries = {
            day: LoadStateEntry(retry_hash, request.started_at, DayStatus.LOADED, flags_by_period[period])
            for period, report_slice in slices_by_period.items()
            for day in period
            if report_slice.needs_retry and day in request.dates
        }
        return FetchResult(
            rows=Chunk(FetchedRows(fetcher.spool, slices), retry_entries),
            covered_range=DateRange(slices[0].dates.first, slices[-1].dates.last),
            coverage=request.plan.coverage,
            # A week's rows do not show that GA4 has each of its dates, so the coverage decides.
            dates_with_rows={
                day
                for period in periods_with_rows
                for day in period
                if len(period) == 1 or any(day in date_range for date_range in request.plan.coverage)
            },
            truncated_dates={day for period in unusable_periods for day in period},
            quality_flags={day: flags for period, flags in flags_by_period.items() for day in period},
            retry_dates=retry_entries.keys(),
            unconfirmed_dates={
                day for dates in map(self._get_event_dates, slices_by_period) if len(dates) > 1 for day in dates
            },
        )

    def is_current(self) -> bool:
        return self.report.is_current()

    def write(self, rows: Chunk, classification: DayClassification) -> WriteResult:
        """Replace the chunk's periods, and archive all other rows that were loaded under another row definition."""
        slices = rows.rows.slices
        written_periods = {
            period
            for period, report_slice in self._index_slices_by_period(slices).items()
            if classification.list_counted_dates(period, report_slice.truncated_ranges)
        }
        state = classification.previous_state
        outdated_dates = self._invalidate_outdated_dates(state)
        archived_periods = self._list_periods(outdated_dates) - written_periods
        if self._period_column.declared_format:
            current_dates = [day for day, entry in state.items() if entry.has_rows and day not in outdated_dates]
            self._reject_colliding_periods(written_periods | self._list_periods(current_dates))
        other_row_dates = [day for period in written_periods for day in period]
        other_row_dates += [
            report_slice.dates.first
            for report_slice in slices
            # Next to retained rows, `(other)` would count their events twice.
            if report_slice.other_rows
            and classification.statuses[report_slice.dates.first] is not DayStatus.STALE_FETCH
            and not any(day in classification.stored_entries for day in report_slice.dates)
        ]
        replacement = Replacement(
            replaced_rows=self._build_row_filter(written_periods),
            replaced_other_rows={"first_day": other_row_dates},
            archived_rows=self._build_row_filter(archived_periods) if archived_periods else None,
            includes_all_fetched=all(report_slice.periods_with_rows <= written_periods for report_slice in slices),
        )
        if retry_dates := rows.retry_entries.keys() & classification.written_dates:
            entries = {day: rows.retry_entries[day] for day in retry_dates}
            write_load_state(self.report.context.db, self.target.key, entries)
        row_counts = {
            day: report_slice.row_counts_by_period.get(period, 0)
            for period, report_slice in self._index_slices_by_period(slices).items()
            if period in written_periods and not report_slice.other_rows  # those are not in the table
            for day in period
        }
        return self.report.writer.write_rows(rows.rows, replacement)._replace(row_counts=row_counts)

    @property
    def _period_column(self) -> Column:
        assert self.report.query.period_column
        return self.report.query.period_column

    @property
    def _time_dimension(self) -> str:
        return self.report.query.time_dimension

    def _get_event_dates(self, period: DateRange) -> DateRange:
        """Return the dates whose events the rows of `period` count. Those of a cohort extend beyond it."""
        cohort = self.report.spec.cohort
        return (
            DateRange(period.first, get_offset_period(cohort, period.first, cohort.periods).last) if cohort else period
        )

    def _find_less_complete_periods(
        self, flags_by_period: Mapping[DateRange, frozenset[QualityFlag]], spool: Spool
    ) -> set[DateRange]:
        """Return the periods whose fetched rows lack events, and whose stored rows are exact and final, or higher."""
        undercounts = {period: flags for period, flags in flags_by_period.items() if flags & UNDERCOUNT_FLAGS}
        state = read_load_state(self.report.context.db, self.target.key) if undercounts else {}
        final_periods, compared_periods = set(), set()
        for period, flags in undercounts.items():
            entries = [entry for day in period if (entry := state.get(day)) and entry.has_rows]
            stored_flags = [entry.quality_flags for entry in entries if self.target.has_same_rows(entry)]
            if any(is_less_complete(flags, date_flags) for date_flags in stored_flags):
                final_periods.add(period)
            # Between two responses that lose data to `(other)`, a decrease is GA4's own revision.
            elif any(QualityFlag.PARTIAL in flags or QualityFlag.OTHER_ROW not in item for item in stored_flags):
                compared_periods.add(period)
        return final_periods | (self._find_lower_periods(compared_periods, spool) if compared_periods else set())

    def _find_lower_periods(self, periods: Collection[DateRange], spool: Spool) -> set[DateRange]:
        """Return the periods in which the sum of a metric is lower in `spool` than in the table."""
        query = self.report.query
        period_index = query.columns.index(self._period_column)
        indexes = {column.name: query.columns.index(column) for column in query.metrics if not column.is_ratio}
        fetched_sums: dict[tuple[str | None, str], Decimal] = defaultdict(Decimal)
        for row in spool.iter_rows():
            for name, index in indexes.items():
                fetched_sums[row[period_index], name] += Decimal(row[index] or 0)
        return {
            period
            for period in periods
            for name, total in self.report.writer.sum_columns(list(indexes), self._build_row_filter([period])).items()
            # A float column does not keep all of GA4's digits.
            if round(fetched_sums[self._format_period(period.first), name] - total, 6) < 0
        }

    def _invalidate_outdated_dates(self, state: LoadState) -> set[date]:
        """Record the dates of another row definition as having no rows, and return them.

        They stay pending even if that definition is restored, and the next chunk does not archive them again.
        """
        entries = {
            day: LoadStateEntry("", entry.fetched_at, DayStatus.UNAVAILABLE)
            for day, entry in state.items()
            if entry.definition_hash and not has_same_rows(entry.definition_hash, self.target.definition_hash)
        }
        if entries:
            write_load_state(self.report.context.db, self.target.key, entries)
        return set(entries)

    def _reject_colliding_periods(self, periods: Collection[DateRange]) -> None:
        """Raise an error if the column's format gives two periods one value, so that one would replace the other."""
        labels_by_value: dict[str, str] = {}
        for period in sorted(periods):
            label = format_period_label(self._time_dimension, period.first)
            if (first_label := labels_by_value.setdefault(self._format_period(period.first), label)) != label:
                raise build_collision_error(self._period_column, first_label, label)

    def _index_slices_by_period(self, slices: Iterable[ReportSlice]) -> dict[DateRange, ReportSlice]:
        return {
            period: report_slice
            for report_slice in slices
            for period in list_overlapping_periods(self._time_dimension, report_slice.dates)
        }

    def _list_periods(self, dates: Iterable[date]) -> set[DateRange]:
        return {get_period_range(self._time_dimension, day) for day in dates}

    def _format_period(self, day: date) -> str:
        """Return the stored value of the period that contains `day`."""
        column = self._period_column
        label = format_period_label(self._time_dimension, day)
        return column.convert(label) if column.convert else label

    def _build_row_filter(self, periods: Collection[DateRange]) -> RowFilter:
        return {self._period_column.name: [self._format_period(period.first) for period in sorted(periods)]}


def _get_period_flags(request: FetchRequest, report_slice: ReportSlice, period: DateRange) -> frozenset[QualityFlag]:
    """Return the flags of a fetched period. A week, month or year is partial if GA4 has lost one of its dates."""
    flags = get_quality_flags(request, report_slice, period.last)
    has_lost_dates = len(period) > 1 and any(map(period.overlaps, request.plan.lost_ranges))
    return flags | {QualityFlag.PARTIAL} if has_lost_dates else flags
