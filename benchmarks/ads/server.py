"""A fake Ads server whose rows are serialized in advance, so that it is never the bottleneck.

Usage: server ROW_COUNT FIRST_DATE PORT. It writes the row count of each batch that it serves to `served.txt`.
"""

import signal
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from random import Random
from typing import Any, override

from google.ads.googleads.v26 import services

from benchmarks.ads.query import CUSTOMER_ID, DAY_COUNT
from sandbox.ads import Account, FakeAdsServer, make_fact

BATCH_ROW_COUNT = 10_000
DEVICES = ("MOBILE", "DESKTOP", "TABLET")
WORDS = ("hiking", "boots", "tent", "waterproof", "jacket", "cheap", "best", "women's", "größe", "ultralight", "sale")
SERVED_FILE = Path("served.txt")


class KeywordServer(FakeAdsServer):
    """Returns all of its rows for every `keyword_view` query, whatever the date range."""

    def __init__(self, row_count: int, first_date: date, port: int) -> None:
        super().__init__(port=port)
        dates = [first_date + timedelta(days=offset) for offset in range(DAY_COUNT)]
        self.add_account(Account(CUSTOMER_ID, [make_fact(day, 1, 1, 1) for day in dates]))
        self.batches = [
            _serialize_batch(range(start, min(start + BATCH_ROW_COUNT, row_count)), row_count, dates)
            for start in range(0, row_count, BATCH_ROW_COUNT)
        ]

    @override
    def _search_stream(self, version: str, body: bytes, context: Any) -> Iterator[bytes]:
        if b"keyword_view" not in body:
            yield from super()._search_stream(version, body, context)
        else:
            yield from map(self._serve_batch, range(len(self.batches)))

    @override
    def _search_page(self, version: str, body: bytes, context: Any) -> bytes:
        page_index = int(services.SearchGoogleAdsRequest.pb().FromString(body).page_token or 0)
        next_page_token = str(page_index + 1) if page_index + 1 < len(self.batches) else ""
        # `results` has the same field number in a page and in a batch, and concatenating messages merges them.
        return self._serve_batch(page_index) + bytes(
            services.SearchGoogleAdsResponse.pb()(next_page_token=next_page_token).SerializeToString()
        )

    def _serve_batch(self, index: int) -> bytes:
        row_count, batch = self.batches[index]
        with SERVED_FILE.open("a") as served_file:
            print(row_count, file=served_file)
        return batch


def _serialize_batch(row_indexes: range, total_row_count: int, dates: list[date]) -> tuple[int, bytes]:
    """Return a batch's row count and bytes. Each row has the resource names that Google adds."""
    batch, random = services.SearchGoogleAdsStreamResponse.pb()(), Random(row_indexes.start)
    rows_per_day, account = -(-total_row_count // DAY_COUNT), f"customers/{CUSTOMER_ID}"
    for row_index in row_indexes:
        day_index, index_in_day = divmod(row_index, rows_per_day)
        keyword_index, device_index = divmod(index_in_day, len(DEVICES))
        campaign_id = 9_000_000_000 + keyword_index // 200
        ad_group_id = 23_000_000_000 + keyword_index // 20
        criterion_id = 59_000_000 + keyword_index
        row = batch.results.add()
        row.segments.date, row.segments.device = str(dates[day_index]), DEVICES[device_index]
        row.campaign.id, row.campaign.name = campaign_id, f"Search | Outdoor | {campaign_id % 1000}"
        row.campaign.resource_name = f"{account}/campaigns/{campaign_id}"
        row.ad_group.id, row.ad_group.resource_name = ad_group_id, f"{account}/adGroups/{ad_group_id}"
        row.ad_group_criterion.criterion_id = criterion_id
        row.ad_group_criterion.keyword.text = " ".join(WORDS[keyword_index // 11**power % 11] for power in range(4))
        row.ad_group_criterion.resource_name = f"{account}/adGroupCriteria/{ad_group_id}~{criterion_id}"
        row.keyword_view.resource_name = f"{account}/keywordViews/{ad_group_id}~{criterion_id}"
        row.metrics.clicks = clicks = int(random.expovariate(0.1))
        row.metrics.impressions = 1 + int(clicks * random.uniform(5, 40))
        row.metrics.cost_micros = int(clicks * random.uniform(200_000, 2_000_000))
        row.metrics.conversions = round(clicks * random.random() / 5, 6) if random.random() < 0.3 else 0
    return len(row_indexes), batch.SerializeToString()


if __name__ == "__main__":
    with KeywordServer(int(sys.argv[1]), date.fromisoformat(sys.argv[2]), int(sys.argv[3])):
        SERVED_FILE.touch()
        signal.pause()
