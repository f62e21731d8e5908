"""Fetch a query's rows for one account into a spool."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from webfunnel.ads.accounts import Account
from webfunnel.ads.batches import BatchDecoder, RowBlock
from webfunnel.ads.client import AdsClient
from webfunnel.ads.query import AdsQuery
from webfunnel.dates import DAY, DateRange
from webfunnel.problems import Problem
from webfunnel.tabular.spool import Spool

MAX_DAYS_PER_REQUEST = 92


class RowCounts(NamedTuple):
    """The number of rows that one fetch appended."""

    total: int
    by_date: Counter[date]
    """Empty unless the query is incremental."""


def fetch_rows(
    client: AdsClient,
    account: Account,
    query: AdsQuery,
    spool: Spool,
    dates: DateRange | None,
    active_dates: Collection[date] | None = None,
) -> RowCounts:
    """Append the query's rows to `spool`, retrying an interrupted stream. An error leaves `spool` unchanged.

    `dates` is None for a query without a date range. Passing the account's `active_dates` saves requests.
    """
    constants = {
        "customer_id": account.customer_id,
        "currency": account.currency,
        "first_day": dates.first if dates else None,
        "last_day": dates.last if dates else None,
    }
    columns_by_name = {column.name: column for column in query.columns}
    decoder = BatchDecoder(client.version, [columns_by_name[column.name] for column in spool.columns], constants)
    request_ranges = split_request_ranges(query, dates, active_dates)
    start_position = spool.get_position()

    def append_rows() -> RowCounts:
        row_count, date_cells = 0, Counter[str]()
        try:
            for block in _stream_blocks(client, account, query, decoder, request_ranges):
                spool.append_text(block.encode_rows())
                row_count += block.row_count
                if query.is_incremental and query.date_column:
                    date_cells.update(block.cells[query.date_column.name])
        except Problem:
            spool.truncate_at(start_position)
            raise
        return RowCounts(row_count, Counter({date.fromisoformat(cell): count for cell, count in date_cells.items()}))

    return client.call_with_retries(append_rows)


def split_request_ranges(
    query: AdsQuery, dates: DateRange | None, active_dates: Collection[date] | None = None
) -> Sequence[DateRange | None]:
    """Return the date range of each request. Where possible, each has at most `MAX_DAYS_PER_REQUEST` active days."""
    if dates is None:
        return [None]
    counted_dates = [day for day in dates if active_dates is None or day in active_dates]
    if query.resource == "click_view":  # Google serves it for one date per request
        if query.order and query.limit and len(counted_dates) > 1:
            raise Problem(
                "Google Ads serves click_view one date per request, so ORDER BY with LIMIT cannot span several dates.",
                "Select one date, or remove ORDER BY or LIMIT.",
            )
        return [DateRange(day, day) for day in counted_dates]
    if not query.is_incremental or query.order:
        return [dates]
    split_dates = counted_dates[MAX_DAYS_PER_REQUEST::MAX_DAYS_PER_REQUEST]
    return list(map(DateRange, [dates.first, *split_dates], [*(day - DAY for day in split_dates), dates.last]))


def _stream_blocks(
    client: AdsClient,
    account: Account,
    query: AdsQuery,
    decoder: BatchDecoder,
    request_ranges: Sequence[DateRange | None],
) -> Iterator[RowBlock]:
    remaining_rows = query.limit
    for request_range in request_ranges:
        for block in map(decoder.decode_batch, client.stream_batches(account, query.build_gaql(request_range))):
            if remaining_rows is not None:  # Google applies the limit to each request separately
                block = block.take_rows(remaining_rows)
                remaining_rows -= block.row_count
            yield block
        if remaining_rows == 0:
            return
