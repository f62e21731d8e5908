"""Fetch a report's rows into a spool, in shorter ranges if a response is inexact, inconsistent or too large."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from math import ceil
from typing import cast

from webfunnel.dates import DAY, EARLIEST_DATE, DateRange
from webfunnel.ga4.client import MAX_LIGHT_REQUEST_DAYS, GA4Client, Request
from webfunnel.ga4.pages import Block, Page
from webfunnel.ga4.pagination import InconsistentPaginationError, fetch_all_pages
from webfunnel.ga4.periods import get_period_range, list_overlapping_periods, parse_period_start, split_periods
from webfunnel.ga4.properties import build_date_range
from webfunnel.ga4.quota import STANDARD_QUOTA
from webfunnel.ga4.responses import OTHER, QualityFlag, Report
from webfunnel.loads.date_loads import RangeTooLargeError
from webfunnel.problems import Problem, RetryableError, RetryAfterError
from webfunnel.reports.cohorts import flag_cohort_rows, iter_cohort_requests
from webfunnel.reports.encoder import OtherRow, RowEncoder
from webfunnel.reports.query import ReportQuery
from webfunnel.tabular.spool import Spool

MAX_PAGINATION_ATTEMPTS = 3
MAX_CHUNK_ROWS = 1_000_000  # bounds the work that an interruption discards, and the duration of one transaction
SPLIT_FLAGS = frozenset({QualityFlag.SAMPLED, QualityFlag.OTHER_ROW})  # a shorter range may not have them


@dataclass
class ReportSlice:
    """The metadata of one paginated request, whose rows are in the spool."""

    dates: DateRange
    range_name: str
    row_count: int = 0
    quality_flags: frozenset[QualityFlag] = frozenset()
    truncated_ranges: set[DateRange] = field(default_factory=set)
    row_counts_by_period: Counter[DateRange] = field(default_factory=Counter)
    other_rows: list[OtherRow] = field(default_factory=list)
    needs_retry: bool = False
    """Whether it lost data to `(other)`, and the quota reserve stopped its refetch in shorter ranges."""

    @property
    def periods_with_rows(self) -> set[DateRange]:
        return set(self.row_counts_by_period)

    @property
    def is_truncated(self) -> bool:
        return any(map(self.dates.overlaps, self.truncated_ranges))


class CurrencyChangedError(RetryableError):
    """A response has another currency than the one in which the report is being loaded."""

    def __init__(self, expected_currency: str, currency: str) -> None:
        super().__init__(
            f"The property's currency changed from {expected_currency} to {currency} during the load.",
            "The response was discarded. The next attempt reloads the report in the new currency.",
        )
        self.currency = currency


class InexactResponseError(Exception):
    """A response is sampled or has lost data to `(other)`, and its range has more than one period."""

    def __init__(self, sampled_share: float) -> None:
        super().__init__(f"The response is based on {sampled_share:.0%} of the events.")
        self.sampled_share = sampled_share


class ReportFetcher:
    """Appends one property's rows to `spool`. With `currency`, a response in another one raises an error."""

    def __init__(
        self,
        client: GA4Client,
        query: ReportQuery,
        property_id: int,
        spool: Spool,
        report_progress: Callable[[int, int], None],
        currency: str | None = None,
    ) -> None:
        self.client = client
        self.query = query
        self.property_id = property_id
        self.spool = spool
        self.report_progress = report_progress
        self.currency = currency
        self._encoder = RowEncoder(query)

    def fetch_range(
        self, dates: DateRange, last_complete_date: date, range_name: str = "", *, keep_order: bool = False
    ) -> list[ReportSlice]:
        """Fetch `dates`, extended to whole periods. `keep_order` prevents slicing, which breaks the order."""
        # GA4 rejects revenue metrics for a range that ends in the future.
        if not (started_dates := dates.truncate_at(last_complete_date + DAY)):
            return [ReportSlice(dates, range_name)]
        periods = self._list_periods(started_dates, last_complete_date)
        is_indivisible = keep_order or self.query.spec.limit or self.query.pivots or self.query.totalled_dimensions
        return self._fetch_periods([_join_periods(periods)] if is_indivisible else periods, range_name)

    def fetch_chunk(
        self, dates: DateRange, last_complete_date: date, *, can_split: bool, low_priority: bool
    ) -> list[ReportSlice]:
        """Fetch `dates`, extended to whole periods. With `can_split`, this may raise `RangeTooLargeError`."""
        periods = self._list_periods(dates, last_complete_date)
        check_size = partial(self._check_chunk_size, periods, low_priority) if can_split else None
        return self._fetch_periods(periods, "", low_priority=low_priority, check_first_page=check_size)

    def _list_periods(self, dates: DateRange, last_complete_date: date) -> list[DateRange]:
        if not (dimension := self.query.time_dimension):
            return [dates]
        return [
            DateRange(max(period.first, EARLIEST_DATE), period.last).truncate_at(max(last_complete_date, dates.last))
            for period in list_overlapping_periods(dimension, dates)
        ]

    def _check_chunk_size(self, periods: Sequence[DateRange], low_priority: bool, first_page: Page) -> None:
        """Raise `RangeTooLargeError` if the chunk might not finish, because a retry refetches all its pages."""
        report, page_size = first_page.report, self.query.spec.page_size
        spares_reserve = low_priority or self.client.low_priority
        affordable_share = MAX_CHUNK_ROWS / max(report.row_count, 1)
        remaining_cost = (ceil(report.row_count / page_size) - 1) * first_page.tokens_consumed
        if remaining_cost > 0 and first_page.tokens_remaining is not None:
            reserve = self.client.quota.reserve * STANDARD_QUOTA["tokens_per_project_per_hour"]
            available_tokens = first_page.tokens_remaining - (reserve if spares_reserve else 0)
            affordable_share = min(affordable_share, available_tokens / remaining_cost)
        # The slices of an inexact range may exceed the quota too. As chunks, each is committed.
        is_inexact = spares_reserve and not SPLIT_FLAGS.isdisjoint(report.quality_flags)
        if is_inexact:
            affordable_share = min(affordable_share, report.sampled_share)
        if is_inexact or affordable_share < 1:
            raise RangeTooLargeError(max(len(_join_periods(part)) for part in split_periods(periods, affordable_share)))

    def _fetch_periods(
        self,
        periods: Sequence[DateRange],
        range_name: str,
        *,
        attempts: int = MAX_PAGINATION_ATTEMPTS,
        low_priority: bool = False,
        check_first_page: Callable[[Page], None] | None = None,
    ) -> list[ReportSlice]:
        start_position = self.spool.get_position()
        fetch_again = partial(self._fetch_periods, range_name=range_name, attempts=attempts, low_priority=low_priority)
        try:
            return [self._fetch_slice(periods, range_name, low_priority, check_first_page)]
        except RangeTooLargeError as error:
            if check_first_page:  # the runner splits a chunk, and commits each part
                raise
            parts = split_periods(periods, error.max_days / len(_join_periods(periods)))
        except InconsistentPaginationError as error:
            if attempts == 1:
                raise
            # A part that fits on one page cannot change between pages.
            parts = split_periods(periods, self.query.spec.page_size / max(error.row_count, 1))
            fetch_again = partial(fetch_again, attempts=attempts - 1)
        except InexactResponseError as error:
            self.spool.truncate_at(start_position)
            parts = split_periods(periods, error.sampled_share)
            try:
                return [report_slice for part in parts for report_slice in fetch_again(part, low_priority=True)]
            except RetryAfterError:
                # Accept the flagged response: a later attempt would spend the same quota, and might never finish.
                self.spool.truncate_at(start_position)
                slices = fetch_again([_join_periods(periods)], check_first_page=check_first_page)
                return [replace(part, needs_retry=QualityFlag.OTHER_ROW in part.quality_flags) for part in slices]
        self.spool.truncate_at(start_position)
        return [report_slice for part in parts for report_slice in fetch_again(part)]

    def _fetch_slice(
        self,
        periods: Sequence[DateRange],
        range_name: str,
        low_priority: bool,
        check_first_page: Callable[[Page], None] | None,
    ) -> ReportSlice:
        spec, period_column = self.query.spec, self.query.period_column
        report_slice, has_many_periods = ReportSlice(_join_periods(periods), range_name), len(periods) > 1
        period_labels: Counter[str] = Counter()
        fetch_pages = partial(
            fetch_all_pages,
            cast(GA4Client, _CheckingClient(self.client, check_first_page)) if check_first_page else self.client,
            self.property_id,
            limit=spec.limit,
            page_size=spec.page_size,
            low_priority=low_priority,
            can_split=has_many_periods and len(report_slice.dates) > MAX_LIGHT_REQUEST_DAYS,
        )
        for report, block in self._fetch_blocks(report_slice.dates, fetch_pages):
            if self.currency and report.currency not in ("", self.currency):
                raise CurrencyChangedError(self.currency, report.currency)
            report_slice.quality_flags |= report.quality_flags
            report_slice.truncated_ranges.update(report.truncated_ranges)
            if block:
                report_slice.other_rows += self._append_block(report, block, range_name)
                report_slice.row_count += len(block[0])
                period_labels.update(block[self.query.fields.index(period_column.field)] if period_column else ())
            if has_many_periods and (report_slice.quality_flags & SPLIT_FLAGS or OTHER in period_labels):
                raise InexactResponseError(report.sampled_share)
            self.report_progress(report_slice.row_count, min(report.row_count, spec.limit or report.row_count))
        if period_column:
            dimension, dates = self.query.time_dimension, report_slice.dates
            report_slice.row_counts_by_period = _count_by_period(dimension, period_labels, dates)
            if OTHER in period_labels:  # that row may include a period that has no rows of its own
                all_periods = set(list_overlapping_periods(dimension, dates))
                report_slice.truncated_ranges |= all_periods - report_slice.periods_with_rows
        return report_slice

    def _fetch_blocks(
        self, dates: DateRange, fetch_pages: Callable[[Request], Iterator[tuple[Report, Block]]]
    ) -> Iterator[tuple[Report, Block]]:
        """Yield the rows of `dates` as `fetch_pages` does, from the request that suits the kind of report."""
        query = self.query
        if cohort := query.spec.cohort:
            fetched_at = self.client.quota.clock()
            for cohort_request in iter_cohort_requests(cohort, dates):
                for report, block in fetch_pages(query.request | cohort_request):
                    yield report, block and flag_cohort_rows(cohort, report, block, fetched_at)
        elif query.pivots or query.totalled_dimensions:
            fetch_page = self.client.fetch_pivot_page if query.pivots else self.client.fetch_totals_page
            page = fetch_page(self.property_id, query.request | build_date_range(dates))
            for block in ([], *page.iter_blocks()):
                yield page.report, block
        else:
            yield from fetch_pages(query.request | build_date_range(dates))

    def _append_block(self, report: Report, block: Block, range_name: str) -> list[OtherRow]:
        if (response_fields := [*report.dimensions, *report.metrics]) != self.query.fields:
            raise _build_response_error(f"the fields {response_fields} instead of {self.query.fields}")
        constants = {"property_id": str(self.property_id), "date_range": range_name, "currency": report.currency}
        copy_text, other_rows = self._encoder.encode_block(block, constants)
        self.spool.append_text(copy_text)
        return other_rows


@dataclass(frozen=True)
class _CheckingClient:
    """Passes the first page to `check_first_page`, because `fetch_all_pages` does not yield a page's token usage."""

    client: GA4Client
    check_first_page: Callable[[Page], None]

    def fetch_page(self, property_id: int, request: Request, **options: bool) -> Page:
        page = self.client.fetch_page(property_id, request, **options)
        if not request["offset"]:
            self.check_first_page(page)
        return page


def _join_periods(periods: Sequence[DateRange]) -> DateRange:
    return DateRange(periods[0].first, periods[-1].last)


def _count_by_period(dimension: str, labels: Counter[str], requested_dates: DateRange) -> Counter[DateRange]:
    row_counts: Counter[DateRange] = Counter()
    for label in labels.keys() - {OTHER}:
        try:
            period = get_period_range(dimension, parse_period_start(dimension, label).date())
        except ValueError:
            period = None
        if period is None or not period.overlaps(requested_dates):
            raise _build_response_error(f"{dimension}={label!r}, which is outside the range {requested_dates}")
        row_counts[period] += labels[label]
    return row_counts


def _build_response_error(description: str) -> Problem:
    return Problem(
        f"GA4 returned {description}.", "The response was discarded. Please report this to webfunnel's maintainers."
    )
