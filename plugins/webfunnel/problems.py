"""Errors for users: each has a cause, and a hint on how to fix it."""

from collections.abc import Iterable
from datetime import datetime
from difflib import get_close_matches


class Problem(Exception):  # noqa: N818 (the name is public)
    """The base class of webfunnel's errors. Raised directly, it is a permanent error that a retry cannot fix."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause, hint)
        self.cause = cause
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.cause} {self.hint}"


class RetryableError(Problem):
    """A transient error, such as a restarting database. Airflow retries the task."""


class RetryAfterError(Problem):
    """No request can succeed before `retry_at`. Airflow reschedules the task, at most `max_reschedules` times."""

    def __init__(self, cause: str, hint: str, retry_at: datetime, max_reschedules: int | None = None) -> None:
        super().__init__(cause, hint)
        self.retry_at = retry_at
        self.max_reschedules = max_reschedules


TRANSIENT_ERRORS = (RetryableError, RetryAfterError)


def format_suggestion(name: str, valid_names: Iterable[str], default: str) -> str:
    """Return a hint with the valid name closest to `name`, or `default` if none is close."""
    matches = find_close_matches(name, valid_names, count=1)
    return f"Did you mean {matches[0]}?" if matches else default


def find_close_matches(name: str, valid_names: Iterable[str], count: int = 3, cutoff: float = 0.6) -> list[str]:
    """Return up to `count` valid names that resemble `name`, ignoring case, best first."""
    names_by_casefold = {valid_name.casefold(): valid_name for valid_name in valid_names}
    return [names_by_casefold[match] for match in get_close_matches(name.casefold(), names_by_casefold, count, cutoff)]
