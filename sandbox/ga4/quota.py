"""The quota buckets of a standard property."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from grpc import StatusCode

from sandbox.ga4.errors import ApiError, build_quota_error

BUCKET_SIZES = {
    "tokens_per_day": 200_000,
    "tokens_per_hour": 40_000,
    "tokens_per_project_per_hour": 14_000,
    "server_errors_per_project_per_hour": 10,
    "potentially_thresholded_requests_per_hour": 120,
    "concurrent_requests": 10,
}
PACIFIC = ZoneInfo("America/Los_Angeles")


def compute_token_cost(day_count: int, field_count: int) -> int:
    """Return a report's cost in tokens.

    The formula fits measured costs: 1 for a month of few fields, 7 for a year of few fields, and 4 for a month of 19
    fields.
    """
    return math.ceil(day_count / 55) + field_count // 6


class Quota:
    def __init__(self, clock: Callable[[], datetime]) -> None:
        self.peak_concurrency = 0
        self._in_flight_count = 0
        self._clock = clock
        self._lock = threading.RLock()
        self._remaining = dict(BUCKET_SIZES)
        self._hour_started_at = self._day_started_at = clock()

    @property
    def remaining(self) -> dict[str, int]:
        """The mutable bucket balances, after any refill at the current time. Tests may assign to them."""
        with self._lock:
            now = self._clock()
            if abs(now - self._hour_started_at) >= timedelta(hours=1):
                self._hour_started_at = now
                self._remaining |= {name: size for name, size in BUCKET_SIZES.items() if name.endswith("per_hour")}
            if now.astimezone(PACIFIC).date() != self._day_started_at.astimezone(PACIFIC).date():
                self._day_started_at = now
                self._remaining["tokens_per_day"] = BUCKET_SIZES["tokens_per_day"]
            return self._remaining

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold a concurrency slot for one call. Raise RESOURCE_EXHAUSTED if any bucket is empty."""
        with self._lock:
            self.peak_concurrency = max(self.peak_concurrency, self._in_flight_count + 1)
            for bucket, balance in self.remaining.items():
                if balance <= (self._in_flight_count if bucket == "concurrent_requests" else 0):
                    raise build_quota_error(bucket)
            self._in_flight_count += 1
        try:
            yield
        except ApiError as error:
            if error.code in (StatusCode.INTERNAL, StatusCode.UNAVAILABLE):
                self._deduct_amounts({"server_errors_per_project_per_hour": 1})
            raise
        finally:
            with self._lock:
                self._in_flight_count -= 1

    def consume_tokens(self, tokens: int) -> dict[str, dict[str, int]]:
        """Deduct `tokens` from the token buckets and return the fields of the PropertyQuota message."""
        consumed = {name: tokens if name.startswith("tokens") else 0 for name in BUCKET_SIZES}
        with self._lock:
            self._deduct_amounts(consumed)
            balances = dict(self._remaining)
            balances["concurrent_requests"] -= self._in_flight_count - 1
        return {name: {"consumed": consumed[name], "remaining": balances[name]} for name in BUCKET_SIZES}

    def _deduct_amounts(self, amounts: dict[str, int]) -> None:
        with self._lock:
            for bucket, amount in amounts.items():
                self.remaining[bucket] = max(0, self.remaining[bucket] - amount)
