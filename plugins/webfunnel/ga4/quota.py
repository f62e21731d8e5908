"""Share a property's GA4 quota among all DAGs and workers, through the warehouse."""

import random
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from psycopg import Rollback
from psycopg.types.json import Jsonb

from webfunnel.dates import Clock, get_end_of_day, get_local_date
from webfunnel.problems import RetryAfterError
from webfunnel.warehouse.db import Warehouse

HOUR = timedelta(hours=1)
QUOTA_TIME_ZONE = ZoneInfo("America/Los_Angeles")
# GA4 allows ten concurrent requests, and ten server errors an hour. Any request in flight may end in
# such an error, so requests and recent errors share one limit, of half that.
MAX_CONCURRENT_CALLS = 5
MAX_LOW_PRIORITY_CALLS = 3
STANDARD_QUOTA = {
    "tokens_per_day": 200_000,
    "tokens_per_hour": 40_000,
    "tokens_per_project_per_hour": 14_000,
    "potentially_thresholded_requests_per_hour": 120,
}
SERVER_ERROR_HINT = "This is a GA4 server error; no configuration change is needed."


def get_daily_quota_reset(now: datetime) -> datetime:
    """Return the time of the next daily quota reset, plus a margin of one minute."""
    return get_end_of_day(get_local_date(now, QUOTA_TIME_ZONE), QUOTA_TIME_ZONE) + timedelta(minutes=1)


@dataclass(frozen=True)
class NullLimiter:
    """Replaces `QuotaLimiter` in a client that cannot write to a warehouse. It stores nothing and never waits."""

    clock: Clock
    reserve: float = 0

    def acquire_slot(self, property_id: int, *, low_priority: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def save_remaining(self, property_id: int, remaining: Mapping[str, int]) -> None:
        pass

    def save_server_error(self, property_id: int) -> None:
        pass

    def save_quota_error(self, property_id: int, error: RetryAfterError) -> None:
        pass

    def had_server_errors(self, property_id: int) -> bool:
        return False


@dataclass(frozen=True)
class QuotaLimiter:
    """Limits the requests to a property. Its slots are per database; the stored quota state is per schema."""

    db: Warehouse
    clock: Clock
    reserve: float
    """The fraction of each bucket that low-priority requests leave for the daily run."""

    @contextmanager
    def acquire_slot(self, property_id: int, *, low_priority: bool) -> Iterator[None]:
        """Wait for one of the property's concurrency slots, and hold it. Postgres releases it if the worker dies.

        The slot is a transaction-level lock, so the block runs in a transaction, and a server error that it saves
        commits as the slot is released. Inside the caller's own transaction, the slot is held until that one ends.

        Raises `RetryAfterError` after too many server errors, or if a `low_priority` request would use the reserve.
        """
        self.db.execute_file("ga4/create_property", property_id=property_id)
        while True:
            with self.db.transaction():
                if not self._try_acquire_slot(property_id, low_priority):
                    raise Rollback
                yield
                return
            time.sleep(random.uniform(0.1, 0.4))

    def save_remaining(self, property_id: int, remaining: Mapping[str, int]) -> None:
        """Store the remaining quota of each bucket."""
        self.db.execute_file("ga4/save_quota", property_id=property_id, remaining=Jsonb(remaining), now=self.clock())

    def save_server_error(self, property_id: int) -> None:
        """Record a server error, which removes one slot for an hour."""
        self.db.execute_file("ga4/save_server_error", property_id=property_id, now=self.clock())

    def save_quota_error(self, property_id: int, error: RetryAfterError) -> None:
        """Record that GA4 rejected a request, which makes the stored remaining quota outdated."""
        self.db.execute_file("ga4/save_quota_error", property_id=property_id, cause=error.cause, until=error.retry_at)

    def had_server_errors(self, property_id: int) -> bool:
        """Return whether the property had a server error in the last 48 hours, which include the last daily run."""
        state = self.db.fetch_one("ga4/read_quota", property_id=property_id)
        return state is not None and any(error_time > self.clock() - 48 * HOUR for error_time in state.server_errors)

    def _try_acquire_slot(self, property_id: int, low_priority: bool) -> bool:
        """Acquire the lock, and return whether its holders are within the limit. If not, the caller must roll back."""
        # The order matters. Of two sessions that race, at least one counts the other, and a request that
        # fails meanwhile is counted as a holder, as an error or as both.
        lock_key = zlib.crc32(f"webfunnel ga4 {property_id}".encode()) >> 1
        self.db.execute_file("ga4/acquire_slot", key=lock_key)
        holder_count: int = self.db.fetch_one("ga4/count_slot_holders", key=lock_key).holder_count
        state, now = self.db.fetch_one("ga4/read_quota", property_id=property_id), self.clock()
        error_times = sorted(error_time for error_time in state.server_errors if error_time > now - HOUR)
        if len(error_times) >= MAX_CONCURRENT_CALLS:
            raise RetryAfterError(
                f"GA4 returned {len(error_times)} server errors for property {property_id} in the last hour, "
                "and more would block access to it.",
                SERVER_ERROR_HINT,
                error_times[-MAX_CONCURRENT_CALLS] + HOUR,
                max_reschedules=2,
            )
        slot_count = MAX_CONCURRENT_CALLS - len(error_times)
        if low_priority:
            self._check_reserve(property_id, state, now)
            slot_count = min(slot_count, MAX_LOW_PRIORITY_CALLS)
        return holder_count <= slot_count

    def _check_reserve(self, property_id: int, state: Any, now: datetime) -> None:
        reset_times = [
            get_daily_quota_reset(state.quota_read_at) if bucket == "tokens_per_day" else state.quota_read_at + HOUR
            for bucket, remaining in state.quota_remaining.items()
            if remaining < self.reserve * STANDARD_QUOTA[bucket]
        ]
        if reset_times and max(reset_times) > now:
            raise RetryAfterError(
                f"The remaining GA4 quota of property {property_id} is reserved for the daily run.",
                f"Run the load again later, or lower ga4.quota_reserve={self.reserve} in the settings.",
                max(reset_times),
            )
