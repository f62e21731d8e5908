"""The rows of a report or query that was fetched to be shown, and not stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from webfunnel.dates import DateRange
from webfunnel.problems import Problem
from webfunnel.tabular.spool import Spool


@dataclass(frozen=True)
class Preview:
    """Valid while the context manager that yielded it is open."""

    spool: Spool
    row_count: int
    date_ranges: Sequence[DateRange]
    quality_flags: Sequence[str] = ()
    warnings: Sequence[str] = ()
    errors: Sequence[Problem] = ()
    """Of the accounts that failed. `spool` has none of their rows."""
