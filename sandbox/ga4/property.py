"""One GA4 property: its events, its quotas, and the settings that produce data-quality flags."""

from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa

from sandbox.ga4.fields import FieldCatalog
from sandbox.ga4.flatten import flatten_events
from sandbox.ga4.quota import Quota


class Property:
    def __init__(
        self,
        events: pa.Table | Path,
        time_zone: str,
        catalog: FieldCatalog,
        clock: Callable[[], datetime],
    ) -> None:
        self.time_zone = time_zone
        self.catalog = catalog
        self.currency = "USD"
        self.quota = Quota(clock)
        self.funnel_quota = Quota(clock)
        self.sample_above_events = 10_000_000
        self.thresholded = False
        self.other_row = False
        # A filtered report over more days than this loses a share of its users to an (other) row that the filter hides.
        self.hidden_other_row_above_days: int | None = None
        self.hidden_other_row_user_share = 1.0
        self.retained_from: date | None = None
        self.restricted_metrics: set[str] = set()
        self.incompatible_pairs: set[frozenset[str]] = set()  # pairs of fields that no report may combine
        self._clock = clock
        self.set_events(events)

    def set_events(self, events: pa.Table | Path) -> None:
        """Replace all events. A report that is already running still reads the previous events."""
        self.db = flatten_events(events, self.catalog, self.time_zone)

    @property
    def today(self) -> date:
        """The current date in the property's time zone."""
        return self._clock().astimezone(ZoneInfo(self.time_zone)).date()

    @property
    def peak_concurrency(self) -> int:
        """The highest number of concurrent core requests, including rejected ones."""
        return self.quota.peak_concurrency
