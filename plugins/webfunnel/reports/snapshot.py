"""The load of a report that has a limit, date ranges or no time dimension: each run replaces it whole."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import compress
from typing import NamedTuple
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange, get_local_date
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, WriteResult
from webfunnel.loads.day_status import INEXACT_FLAGS
from webfunnel.loads.state import has_same_rows, read_load_state
from webfunnel.loads.targets import LoadTarget, SnapshotPolicy
from webfunnel.reports.fetch import ReportSlice
from webfunnel.reports.property_report import PropertyReport, get_quality_flags
from webfunnel.reports.spec import ReportSpec
from webfunnel.reports.writer import OTHER_ROWS, FetchedRows, Replacement
from webfunnel.warehouse.replace import RowFilter

NO_ROWS: RowFilter = {"property_id": []}


def resolve_snapshot_ranges(context: LoadContext, spec: ReportSpec, today: date) -> dict[str, DateRange]:
    """Return the report's date ranges by name. Without `date_ranges`, it has one, named "", of the whole history."""
    if not spec.date_ranges:
        return {"": DateRange(min(spec.history_start or context.history_start, today - DAY), today - DAY)}
    return {
        date_range.name or f"date_range_{index}": date_range.resolve_dates(today)
        for index, date_range in enumerate(spec.date_ranges)
    }


class Snapshot(NamedTuple):
    """The rows of all date ranges of a report."""

    rows: FetchedRows
    available_ranges: set[str]
    """The names of the ranges whose fetched rows may replace the stored ones."""
    exact_range_keys: set[str]
    """The keys of the ranges whose rows are exact and final after the write."""


@dataclass(frozen=True)
class SnapshotLoad:
    """The `DateLoad` of a snapshot report."""

    report: PropertyReport

    @cached_property
    def target(self) -> LoadTarget:
        return self.report.build_target(SnapshotPolicy(lambda today: list(self._resolve_ranges(today).values())))

    @property
    def lock_names(self) -> Sequence[str]:
        return self.report.lock_names

    def fetch(self, request: FetchRequest) -> FetchResult[Snapshot]:
        ranges = self._resolve_ranges(get_local_date(self.report.context.logical_time, request.plan.time_zone))
        fetcher = self.report.create_fetcher(request)
        slices = [
            report_slice
            for name, dates in ranges.items()
            for report_slice in fetcher.fetch_range(dates, request.last_complete_date, name)
        ]
        flags_by_range: dict[str, set[QualityFlag]] = {name: set() for name in ranges}
        for report_slice in slices:
            flags_by_range[report_slice.range_name] |= get_quality_flags(request, report_slice, report_slice.dates.last)
            if report_slice.is_truncated:
                flags_by_range[report_slice.range_name].add(QualityFlag.PARTIAL)
        stored_fixed_ranges, stored_exact_ranges = self._find_stored_ranges(ranges, request.plan.time_zone)
        retained_ranges = {name for name in stored_exact_ranges if flags_by_range[name] & INEXACT_FLAGS}
        available_ranges = _find_available_ranges(request, slices, stored_fixed_ranges) - retained_ranges
        exact_ranges = stored_exact_ranges - available_ranges
        exact_ranges |= {name for name in available_ranges if flags_by_range[name] <= {QualityFlag.THRESHOLDED}}
        quality_flags = {flag for name in ranges.keys() - retained_ranges for flag in flags_by_range[name]}
        exact_range_keys = {_format_range_key(name, ranges[name]) for name in exact_ranges}
        return FetchResult(
            rows=Snapshot(FetchedRows(fetcher.spool, slices), available_ranges, exact_range_keys),
            covered_range=request.dates,
            coverage=(),  # so the snapshot's date is recorded only if a range is available or retained
            dates_with_rows=list(request.dates) if available_ranges or retained_ranges else [],
            quality_flags=dict.fromkeys(request.dates, quality_flags),
            unconfirmed_dates={
                day for report_slice in slices if not report_slice.row_count for day in report_slice.dates
            },
        )

    def is_current(self) -> bool:
        return self.report.is_current()

    def write(self, rows: Snapshot, classification: DayClassification) -> WriteResult:
        """Replace the available ranges. The others keep their rows, unless those have another row definition."""
        spec, writer, slices = self.report.spec, self.report.writer, rows.rows.slices
        state = classification.previous_state
        written_ranges = rows.available_ranges if classification.written_dates else set()
        unwritten_ranges = {report_slice.range_name for report_slice in slices} - written_ranges
        is_outdated = bool(state) and not has_same_rows(state[max(state)].definition_hash, self.target.definition_hash)
        # The rows of a range that was removed from the settings are deleted.
        stored_ranges = writer.read_range_names(spec.table) if spec.date_ranges else set()
        stored_other_ranges = writer.read_range_names(OTHER_ROWS.name) - (set() if is_outdated else unwritten_ranges)
        has_unwritten_rows = any(
            report_slice.row_count for report_slice in slices if report_slice.range_name in unwritten_ranges
        )
        replacement = Replacement(
            replaced_rows=self._build_row_filter(written_ranges | (stored_ranges - unwritten_ranges)),
            replaced_other_rows={"date_range": sorted(written_ranges | stored_other_ranges)},
            archived_rows=self._build_row_filter(unwritten_ranges) if unwritten_ranges and is_outdated else None,
            includes_all_fetched=bool(written_ranges) and not has_unwritten_rows,
        )
        if classification.written_dates:
            writer.save_exact_ranges(rows.exact_range_keys)
        return writer.write_rows(rows.rows, replacement)

    def _resolve_ranges(self, today: date) -> dict[str, DateRange]:
        return resolve_snapshot_ranges(self.report.context, self.report.spec, today)

    def _find_stored_ranges(self, ranges: Mapping[str, DateRange], time_zone: ZoneInfo) -> tuple[set[str], set[str]]:
        """Return the names of the ranges stored under the current definition: the fixed, and the exact and final."""
        state, writer = read_load_state(self.report.context.db, self.target.key), self.report.writer
        if not state or (latest := state[max(state)]).definition_hash != self.target.definition_hash:
            return set(), set()
        fixed_ranges = set(compress(ranges, (date_range.is_fixed for date_range in self.report.spec.date_ranges)))
        exact_range_keys = writer.read_exact_ranges()
        if INEXACT_FLAGS.isdisjoint(latest.quality_flags):  # the only evidence for rows that an earlier release stored
            exact_range_keys |= {
                _format_range_key(name, ranges[name])
                for name in fixed_ranges
                if not is_provisional(ranges[name].last, time_zone, latest.fetched_at)
            }
        return fixed_ranges, {
            name
            for name, dates in ranges.items()
            if _format_range_key(name, dates) in exact_range_keys and writer.has_rows(self._build_row_filter([name]))
        }

    def _build_row_filter(self, range_names: Collection[str]) -> RowFilter:
        if self.report.spec.date_ranges:
            return {"date_range": sorted(range_names)}
        # The table has no date_range column: its one range is all of the property's rows.
        return {} if range_names else NO_ROWS


def _format_range_key(name: str, dates: DateRange) -> str:
    return f"{dates.first} {dates.last} {name}"


def _find_available_ranges(
    request: FetchRequest, slices: Sequence[ReportSlice], stored_fixed_ranges: set[str]
) -> set[str]:
    """Return the names of the ranges that have rows, or whose empty response means 0."""

    def has_coverage(dates: DateRange) -> bool:
        # The coverage ends yesterday, so yesterday decides for a range that starts today.
        first_date = request.last_complete_date if dates.first == request.last_complete_date + DAY else dates.first
        return any(map(DateRange(first_date, dates.last).overlaps, request.plan.coverage))

    truncated = {report_slice.range_name for report_slice in slices if report_slice.is_truncated}
    with_rows = {report_slice.range_name for report_slice in slices if report_slice.row_count}
    covered = {report_slice.range_name for report_slice in slices if has_coverage(report_slice.dates)}
    flagged = {
        report_slice.range_name for report_slice in slices if QualityFlag.OTHER_ROW in report_slice.quality_flags
    }
    # A truncated fixed range is a subset of its stored rows, whereas a relative range has new dates.
    return (with_rows | (covered - truncated - flagged)) - (truncated & stored_fixed_ranges)
