from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from webfunnel.cli.entries import raise_errors
from webfunnel.problems import Problem, RetryAfterError


def test_retry_time_is_printed_in_utc():
    retry_at = datetime(2026, 3, 17, 9, 30, tzinfo=ZoneInfo("Asia/Tokyo"))
    with pytest.raises(Problem, match="Try again from 2026-03-17 00:30:00 UTC"):
        raise_errors([RetryAfterError("The quota is exhausted.", "Wait.", retry_at)])
