"""Load a GA4 step's daily visitors split by other dimensions. Breakdowns and the campaign split are the two cases."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import ClassVar, NamedTuple

from psycopg import sql

from webfunnel.dates import DateRange, get_day_range
from webfunnel.filters import FieldCatalog, build_ga4_filters
from webfunnel.funnel.fetch import get_quality_flags
from webfunnel.funnel.step_loads import is_ga4_step_current
from webfunnel.funnel.steps import Step, StepQuery, build_step_query
from webfunnel.funnel.writer import mark_superseded_rows, serialize_quality_flags
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.periods import split_periods
from webfunnel.ga4.properties import build_date_range
from webfunnel.ga4.responses import OTHER, QualityFlag, Report, is_provisional
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, WriteResult
from webfunnel.loads.day_status import INEXACT_FLAGS, is_less_complete
from webfunnel.loads.targets import LoadTarget, split_into_chunks
from webfunnel.problems import Problem, RetryAfterError
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.replace import RowFilter, Table, build_row_condition, replace_rows

MAX_REPORT_DAYS = 31
DAY_VALUE_COLUMNS = ("complete", "metric", "provisional", "doubts", "definition", "superseded")

Segment = tuple[object, ...]
"""The values of the key columns that identify a segment within a split, such as a customer id and a campaign id."""


class Split(ABC):
    """One way to divide a date's visitors into segments."""

    @property
    @abstractmethod
    def dimensions(self) -> tuple[str, ...]:
        """The GA4 dimensions to request, besides `date`."""

    @property
    def key(self) -> tuple[str, ...]:
        """The values of the key columns that distinguish this split from others in the same tables."""
        return ()

    @abstractmethod
    def parse_segment(self, values: Sequence[str]) -> Segment | None:
        """Return the segment that has these values of `dimensions`, or None if it is not stored."""

    @abstractmethod
    def build_row_limit_error(self, day: date, report: Report) -> Problem:
        """Return the error for a single date that has more segments than one response holds."""


@dataclass
class DailySplit:
    """The metric's nonzero values on one date, by segment."""

    quality_flags: frozenset[QualityFlag]
    is_truncated: bool
    currency: str
    values: dict[Segment, Decimal] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        """Whether a segment without a value had 0."""
        return QualityFlag.OTHER_ROW not in self.quality_flags


DailySplits = Mapping[tuple[Split, date], DailySplit]


class SplitTables(NamedTuple):
    """The key of `days` is an owner's id, `date` and the split's key. That of `segments` adds the segment's columns."""

    days: Table
    segments: Table

    def count_rows(self, db: Warehouse, owner_id: int, date_range: DateRange) -> dict[date, int]:
        """Return the owner's number of rows on each date, in both tables."""
        rows = db.execute_template(
            "funnel/count_split_rows",
            days=sql.Identifier(self.days.name),
            segments=sql.Identifier(self.segments.name),
            owner_condition=build_row_condition({self.days.key[0]: [owner_id]}),
            first_date=sql.Literal(date_range.first),
            last_date=sql.Literal(date_range.last),
        )
        return {day: row_count for row_count, dates in rows for day in dates}


@dataclass(frozen=True)
class SplitLoad(ABC):
    """The `DateLoad` of one or more splits of a step. They share their batch calls, transactions and load state."""

    tables: ClassVar[SplitTables]

    context: LoadContext
    name: str
    step: Step
    client: GA4Client
    catalog: FieldCatalog
    splits: Sequence[Split]

    @property
    @abstractmethod
    def target(self) -> LoadTarget:
        """The load state's key, the definition and the policy."""

    @cached_property
    def query(self) -> StepQuery:
        return build_step_query(self.step, self.context.settings, self.catalog)

    @property
    def lock_names(self) -> Sequence[str]:
        return [self.step.load_key.lock_name]  # the step's own load also marks the splits' rows as superseded

    def fetch(self, request: FetchRequest) -> FetchResult[DailySplits]:
        return fetch_splits(self.client, self.query, self.splits, request)

    def is_current(self) -> bool:
        return is_ga4_step_current(self.context, self.step, self.query, self.catalog)

    def write(self, rows: DailySplits, classification: DayClassification) -> WriteResult:
        rows_changed = mark_superseded_rows(self.context.db, self.step, self.query)
        splits_by_dates: dict[tuple[date, ...], list[Split]] = defaultdict(list)  # usually one entry
        for split in self.splits:
            splits_by_dates[self._select_writable_dates(split, rows, classification.written_dates)].append(split)
        for dates, splits in splits_by_dates.items():
            rows_changed += self._replace_rows(rows, splits, dates)
        return WriteResult(rows_changed)

    def _select_writable_dates(self, split: Split, rows: DailySplits, dates: Sequence[date]) -> tuple[date, ...]:
        """Return `dates` without those on which this split is less complete than its stored rows.

        The runner protects a date only if all splits are, because it has one set of flags per date.
        """
        if all(INEXACT_FLAGS.isdisjoint(rows[split, day].quality_flags) for day in dates):
            return tuple(dates)
        stored_rows = self.context.db.execute_template(
            "funnel/read_split_flags",
            days=sql.Identifier(self.tables.days.name),
            row_condition=build_row_condition(self._build_row_filter([split], dates)),
        )
        stored_flags = dict(stored_rows.fetchall())
        return tuple(
            day
            for day in dates
            if (rows[split, day].is_complete or rows[split, day].values)
            and not (day in stored_flags and is_less_complete(rows[split, day].quality_flags, stored_flags[day]))
        )

    def _replace_rows(self, rows: DailySplits, splits: Sequence[Split], dates: Sequence[date]) -> int:
        db, row_filter = self.context.db, self._build_row_filter(splits, dates)
        daily_splits = {
            (self.step.funnel_step_id, day, *split.key): rows[split, day] for split in splits for day in dates
        }
        day_rows = [(*key, *self.build_day_values(daily_split)) for key, daily_split in daily_splits.items()]
        segment_rows = (
            (*key, *segment, int(count))
            for key, daily_split in daily_splits.items()
            for segment, count in daily_split.values.items()
        )
        rows_changed = replace_rows(db, self.tables.days, row_filter, day_rows)
        return rows_changed + replace_rows(db, self.tables.segments, row_filter, segment_rows)

    def _build_row_filter(self, splits: Sequence[Split], dates: Sequence[date]) -> RowFilter:
        key_values = [[self.step.funnel_step_id], dates, *zip(*(split.key for split in splits), strict=True)]
        return dict(zip(self.tables.days.key, key_values, strict=True))

    def build_day_values(self, daily_split: DailySplit) -> tuple[object, ...]:
        """Return the value columns of a row of `tables.days`."""
        flag_values = serialize_quality_flags(daily_split.quality_flags)
        return (daily_split.is_complete, self.query.metric, *flag_values, self.query.definition_hash, False)


def fetch_splits(
    client: GA4Client, query: StepQuery, splits: Sequence[Split], request: FetchRequest
) -> FetchResult[DailySplits]:
    """Return the query's metric by date and segment, from one report per split and `MAX_REPORT_DAYS` days."""
    ranges = split_into_chunks(list(request.dates), get_day_range, MAX_REPORT_DAYS)[::-1]
    parts = [(split, date_range) for split in splits for date_range in ranges]
    rows: dict[tuple[Split, date], DailySplit] = {}
    retry_dates: set[date] = set()
    for split, date_range, report in fetch_split_reports(client, query, parts, low_priority=request.low_priority):
        for day, daily_split in _parse_daily_splits(split, date_range, report).items():
            is_final = not is_provisional(day, request.plan.time_zone, request.started_at)
            flags = daily_split.quality_flags if is_final else daily_split.quality_flags | {QualityFlag.PROVISIONAL}
            rows[split, day] = replace(daily_split, quality_flags=flags)
            if len(date_range) > 1 and not daily_split.is_complete:
                retry_dates.add(day)
    common_flags: dict[date, Collection[str]] = {
        day: frozenset.intersection(*(rows[split, day].quality_flags for split in splits)) for day in request.dates
    }
    return FetchResult(
        rows=rows,
        covered_range=request.dates,
        coverage=request.plan.coverage,
        dates_with_rows={day for (_, day), daily_split in rows.items() if daily_split.values},
        truncated_dates={day for (_, day), daily_split in rows.items() if daily_split.is_truncated},
        quality_flags=common_flags,
        retry_dates=retry_dates,
    )


def fetch_split_reports(
    client: GA4Client, query: StepQuery, parts: Sequence[tuple[Split, DateRange]], *, low_priority: bool
) -> Iterator[tuple[Split, DateRange, Report]]:
    """Yield a report per part, or per shorter range where it is too long, is sampled or lost data to (other)."""
    request = {"metrics": [{"name": query.metric}], **build_ga4_filters(query.expression)}
    requests = [
        request | {"dimensions": [{"name": name} for name in ("date", *split.dimensions)]} | build_date_range(dates)
        for split, dates in parts
    ]
    reports = client.run_reports(query.property_id, requests, low_priority=low_priority)
    for (split, date_range), report in zip(parts, reports, strict=True):
        has_all_rows = len(report.rows) == report.row_count
        if has_all_rows and (len(date_range) == 1 or INEXACT_FLAGS.isdisjoint(get_quality_flags(report))):
            yield split, date_range, report
            continue
        if len(date_range) == 1:
            raise split.build_row_limit_error(date_range.first, report)
        shorter_parts = [
            (split, DateRange(dates[0], dates[-1])) for dates in split_periods(list(date_range), report.sampled_share)
        ]
        try:
            yield from list(
                fetch_split_reports(client, query, shorter_parts, low_priority=low_priority or has_all_rows)
            )
        except RetryAfterError:
            if not has_all_rows:
                raise
            yield split, date_range, report  # a rescheduled task would spend the same quota again


def _parse_daily_splits(split: Split, date_range: DateRange, report: Report) -> dict[date, DailySplit]:
    quality_flags = get_quality_flags(report)
    daily_splits = {
        day: DailySplit(quality_flags, any(day in truncated for truncated in report.truncated_ranges), report.currency)
        for day in date_range
    }
    for labels, (value,) in report.rows:
        if value and OTHER not in labels and (segment := split.parse_segment(labels[1:])):
            daily_splits[date.fromisoformat(labels[0])].values[segment] = value
    return daily_splits
