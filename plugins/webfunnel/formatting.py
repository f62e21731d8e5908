"""Format dates, counts and lists of names for the sentences that the web UI and the notifications share."""

from collections.abc import Sequence
from datetime import date

MAX_NAMES_SHOWN = 3


def format_date(value: date) -> str:
    """Return a date such as "9 Mar 2026"."""
    return f"{value.day} {value:%b %Y}"


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "2 steps"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def abbreviate_names(names: Sequence[str]) -> str:
    """Return the first `MAX_NAMES_SHOWN` names, followed by the count of the others."""
    hidden_count = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {hidden_count} more" if hidden_count > 0 else "")
