"""Fetch a report page by page, and detect missing or duplicate rows."""

from collections.abc import Iterator

from webfunnel.ga4.client import GA4Client, Request
from webfunnel.ga4.pages import Block
from webfunnel.ga4.responses import Report
from webfunnel.problems import RetryableError


class InconsistentPaginationError(RetryableError):
    """The result changed between pages: GA4 does not guarantee a snapshot across requests."""

    def __init__(self, detail: str, row_count: int) -> None:
        super().__init__(
            f"GA4 pagination was inconsistent: {detail}. Nothing was written.",
            "A larger page_size makes this less likely.",
        )
        self.row_count = row_count


def fetch_all_pages(
    client: GA4Client,
    property_id: int,
    request: Request,
    *,
    limit: int,
    page_size: int,
    low_priority: bool = False,
    can_split: bool = False,
) -> Iterator[tuple[Report, Block]]:
    """Yield up to `limit` rows (0 for all) of a fully sorted request, in blocks.

    Each page starts with an empty block, so that the caller can check its data-quality flags before its rows.
    """
    dimension_count = len(request["dimensions"])
    # Sorted by dimensions, a page can only repeat rows of the previous page; sorted by a metric, of any page.
    is_sorted_by_metric = any("metric" in order for order in request["order_bys"])
    offset, row_count = 0, None
    previous_keys: set[int] = set()
    while row_count is None or offset < min(row_count, limit or row_count):
        page_limit = min(page_size, limit - offset) if limit else page_size
        page = client.fetch_page(
            property_id,
            request | {"offset": offset, "limit": page_limit},
            low_priority=low_priority,
            can_split=can_split and not offset,
        )
        report, location = page.report, f"(property_id={property_id}, offset={offset}, page_size={page_limit})"
        if row_count not in (None, report.row_count):
            raise InconsistentPaginationError(
                f"the row count changed from {row_count} to {report.row_count} {location}", report.row_count
            )
        row_count = report.row_count
        if len(page) != (expected_row_count := report.get_page_row_count(offset, page_limit)):
            raise InconsistentPaginationError(
                f"a page had {len(page)} rows instead of {expected_row_count} {location}", row_count
            )
        yield report, []
        keys: set[int] = set()
        for block in page.iter_blocks():
            if row_count > page_limit:
                keys.update(map(hash, zip(*block[:dimension_count], strict=True)))
            yield report, block
        if row_count > page_limit and (len(keys) < expected_row_count or not keys.isdisjoint(previous_keys)):
            raise InconsistentPaginationError(f"it returned a duplicate row {location}", row_count)
        previous_keys = previous_keys | keys if is_sorted_by_metric else keys
        offset += page_limit
        del page  # otherwise two pages would be in memory during the next fetch
