"""GA4's ordered funnel (`runFunnelReport`, alpha), for properties that have no export."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from webfunnel.dates import DateRange
from webfunnel.filters import Expression
from webfunnel.filters.request import build_funnel_step_filter
from webfunnel.ga4.client import GA4Client, Request
from webfunnel.ga4.responses import OTHER, QualityFlag, get_sampled_share
from webfunnel.problems import Problem

MAX_STEPS = 10
MAX_BREAKDOWN_VALUES = 15
ALL_USERS = "RESERVED_TOTAL"

Step = tuple[str, Expression | None]


class FunnelRow(NamedTuple):
    """The users who reached one step."""

    step: int
    """The 1-based index of the step."""
    value: str | None
    """The value of the breakdown dimension, or None for all users."""
    active_users: int


@dataclass(frozen=True)
class OrderedFunnel:
    """A decoded funnel report."""

    rows: list[FunnelRow]
    """Every step for all users, then for each value, largest first. Empty if GA4 returned no rows, which is not 0."""
    quality_flags: frozenset[QualityFlag]
    sampled_share: float
    has_omitted_values: bool
    """Whether the breakdown has more values than GA4 returns. The rows for all users include them."""


def fetch_ordered_funnel(
    client: GA4Client,
    property_id: int,
    steps: Sequence[Step],
    date_range: DateRange,
    *,
    breakdown: str | None = None,
    strict: bool = False,
    step_window: timedelta | None = None,
) -> OrderedFunnel:
    """Return a closed funnel whose steps all occur within `date_range`.

    `strict` allows no event between steps. `step_window` is measured from the previous step, not from the entry.
    Dates outside the property's retention period have no users, and the response does not flag them.
    """
    _validate_arguments(steps, date_range, step_window)
    step_constraints = {"is_directly_followed_by": strict, "within_duration_from_prior_step": step_window}
    request: Request = {
        "date_ranges": [{"start_date": str(date_range.first), "end_date": str(date_range.last)}],
        "funnel": {
            "steps": [
                {"name": name, "filter_expression": build_funnel_step_filter(expression)}
                | (step_constraints if index else {})
                for index, (name, expression) in enumerate(steps)
            ]
        },
    }
    if breakdown:
        request["funnel_breakdown"] = {"breakdown_dimension": {"name": breakdown}, "limit": MAX_BREAKDOWN_VALUES}
    return _parse_funnel(client.fetch_funnel_table(property_id, request), len(steps), breakdown)


def _validate_arguments(steps: Sequence[Step], date_range: DateRange, step_window: timedelta | None) -> None:
    if not 1 <= len(steps) <= MAX_STEPS:
        raise Problem(
            f"GA4's funnel report takes 1 to {MAX_STEPS} steps, and this funnel has {len(steps)}.",
            "Change its steps, or compute it from the BigQuery export.",
        )
    if not date_range:
        raise Problem(f"The date range {date_range} ends before it begins.", "Give the earlier date first.")
    if step_window is not None and step_window <= timedelta(0):
        raise Problem(
            f"The funnel's window ({step_window}) allows no time between its steps.", "Give a positive window, or none."
        )


def _parse_funnel(table: Any, step_count: int, breakdown: str | None) -> OrderedFunnel:
    users = _parse_user_counts(table, step_count, breakdown)
    entry_counts = {value: count for (step, value), count in users.items() if step == 1 and value is not None}
    values = sorted(entry_counts, key=lambda value: (-entry_counts[value], value))
    share = get_sampled_share(table.metadata)
    flag_states = {QualityFlag.SAMPLED: share < 1, QualityFlag.OTHER_ROW: OTHER in values}
    return OrderedFunnel(
        # GA4 omits a step that no user reached.
        rows=[
            FunnelRow(step, value, users.get((step, value), 0))
            for value in ([None, *values] if users else [])
            for step in range(1, step_count + 1)
        ],
        quality_flags=frozenset(flag for flag, is_set in flag_states.items() if is_set),
        sampled_share=share,
        has_omitted_values=len(values) >= MAX_BREAKDOWN_VALUES and sum(entry_counts.values()) < users[1, None],
    )


def _parse_user_counts(table: Any, step_count: int, breakdown: str | None) -> dict[tuple[int, str | None], int]:
    """Return the users by step and breakdown value. A changed alpha response format raises, instead of giving 0."""
    dimensions = [header.name for header in table.dimension_headers]
    metrics = [header.name for header in table.metric_headers]
    format_error = Problem(
        "GA4's funnel report, which is in alpha, returned an unsupported response format.",
        "Upgrade webfunnel, or compute the funnel from the BigQuery export.",
    )
    users: dict[tuple[int, str | None], int] = {}
    try:
        for row in table.rows:
            cells = dict(zip(dimensions, (cell.value for cell in row.dimension_values), strict=True))
            step = int(cells["funnelStepName"].partition(".")[0])
            value = cells[breakdown] if breakdown else ALL_USERS
            users[step, None if value == ALL_USERS else value] = int(
                row.metric_values[metrics.index("activeUsers")].value
            )
    except (LookupError, ValueError) as error:
        raise format_error from error
    if any(not 1 <= step <= step_count or (step, None) not in users for step, _ in users):
        raise format_error
    return users
