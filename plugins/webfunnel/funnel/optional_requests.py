"""Limit the GA4 requests of breakdowns and revenue, so that they never delay a step's totals."""

from collections.abc import Iterator
from contextlib import contextmanager

from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.quota import HOUR, SERVER_ERROR_HINT, QuotaLimiter
from webfunnel.problems import RetryableError

# Five server errors in an hour block every request. With three low-priority requests in flight, this allows four.
MAX_RECENT_SERVER_ERRORS = 1


class OptionalRequestLimiter(QuotaLimiter):
    """Leaves the token reserve, and the last server error that GA4 allows, to other requests."""

    @contextmanager
    def acquire_slot(self, property_id: int, *, low_priority: bool) -> Iterator[None]:
        with super().acquire_slot(property_id, low_priority=True):
            error_times = self.db.fetch_one("ga4/read_quota", property_id=property_id).server_errors
            error_count = sum(error_time > self.clock() - HOUR for error_time in error_times)
            if error_count > MAX_RECENT_SERVER_ERRORS:
                raise RetryableError(
                    f"GA4 returned server errors for property {property_id} in the last hour, "
                    "and more would block access to it.",
                    SERVER_ERROR_HINT,
                )
            yield


@contextmanager
def limit_optional_requests(client: GA4Client) -> Iterator[None]:
    """Send the block's requests through an `OptionalRequestLimiter`, on the client's open connection."""
    limiter = client.quota
    if isinstance(limiter, QuotaLimiter):
        client.quota = OptionalRequestLimiter(limiter.db, limiter.clock, limiter.reserve)
    try:
        yield
    finally:
        client.quota = limiter
