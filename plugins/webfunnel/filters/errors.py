"""Filter exceptions, and the formatting of user input in their messages."""

from collections.abc import Iterable
from typing import Self

from webfunnel.problems import Problem
from webfunnel.terminal import escape_control_characters

_MAX_EXCERPT_LENGTH = 80


class FilterError(Problem):
    """A filter is invalid or cannot be translated to GA4."""

    @classmethod
    def from_location(cls, location: str, reason: str, hint: str) -> Self:
        """Return an error for `location`, which is a character position, a tree path or both."""
        return cls(f"Invalid filter at {location}: {reason}.", hint)


class UnknownFieldError(FilterError):
    """A filter names a field that GA4, or this property, does not have."""


def quote_text(text: str) -> str:
    """Return `text` in double quotes, with its unprintable characters escaped."""
    return f'"{escape_control_characters(text)}"'


def quote_excerpt(text: str) -> str:
    """Return `text` quoted, and truncated if it is too long for an error message."""
    return quote_text(text if len(text) <= _MAX_EXCERPT_LENGTH else text[:_MAX_EXCERPT_LENGTH] + "...")


def join_with_or(items: Iterable[str]) -> str:
    """Return `items`, of which there is at least one, in the format "a, b or c"."""
    *leading_items, last_item = items
    return f"{', '.join(leading_items)} or {last_item}" if leading_items else last_item
