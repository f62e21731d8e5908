"""Computes the RunFunnelReportResponse for a RunFunnelReportRequest.

Google does not document how it orders ties, whether one event can match two steps, or which attempt counts. In this
implementation the batch columns break ties, an event completes one step, any attempt counts, and a breakdown uses the
value at the user's first entry.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from google.analytics.data_v1alpha.types import RunFunnelReportRequest, RunFunnelReportResponse

from sandbox.ga4.aggregate import build_sample_query
from sandbox.ga4.errors import build_invalid_argument_error, reject_unsupported_features
from sandbox.ga4.filters import Bindings, compile_filter
from sandbox.ga4.property import Property
from sandbox.ga4.quota import compute_token_cost
from sandbox.ga4.validation import parse_date_ranges

MAX_STEPS = 10
DEFAULT_BREAKDOWN_LIMIT, MAX_BREAKDOWN_LIMIT = 5, 15
DEFAULT_LIMIT = 10_000
TOTAL = "RESERVED_TOTAL"
TABLE_METRICS = ("activeUsers", "funnelStepCompletionRate", "funnelStepAbandonments", "funnelStepAbandonmentRate")
UNIFIED_DIMENSIONS = {
    "unifiedPagePathScreen": "pagePath",
    "unifiedPageScreen": "pagePathPlusQueryString",
    "unifiedScreenName": "pageTitle",
}
# GA4 is known to reject pagePath, fullPageUrl and landingPage. The other page dimensions are assumed to be rejected.
UNSUPPORTED_STEP_DIMENSIONS = {*UNIFIED_DIMENSIONS.values(), "fullPageUrl", "landingPage"}

UserCounts = Counter[tuple[int, str]]  # user count by zero-based step index and dimension value


class StepCompletion(NamedTuple):
    step: int
    value: str
    date: str


def run_funnel_report(ga4_property: Property, request: Any) -> Any:
    """Return the funnel report for `request`, and consume its tokens from the funnel quota."""
    [date_range, *_] = parse_date_ranges(request, ga4_property.today)
    _validate_request(request)
    steps, last = request.funnel.steps, min(date_range.last, ga4_property.today)
    with ga4_property.db.cursor() as db:
        bind = Bindings()
        # Dates outside the retention period are dropped silently: the funnel metadata has no truncation field.
        source, event_count, sampled_event_count = build_sample_query(
            db, ga4_property, max(date_range.first, ga4_property.retained_from or date.min), last, bind
        )
        rows = db.execute(_build_user_events_query(ga4_property, request, source, bind), bind.values).fetchall()
    by_value, by_date = _count_users(steps, rows)
    sampling = (
        [{"samples_read_count": sampled_event_count, "sampling_space_size": event_count}]
        if sampled_event_count < event_count
        else []
    )
    for user_counts in (by_value, by_date) if sampling else ():
        for key in user_counts:
            user_counts[key] = round(user_counts[key] * event_count / sampled_event_count)

    quota = ga4_property.funnel_quota.consume_tokens(
        compute_token_cost(max(1, (last - date_range.first).days + 1), len(steps))
    )
    metadata = {"metadata": {"sampling_metadatas": sampling}}
    return RunFunnelReportResponse.pb()(
        kind="analyticsData#runFunnelReport",
        funnel_table=_build_table(request, by_value) | metadata,
        funnel_visualization=_build_visualization(request, by_value, by_date) | metadata,
        property_quota=quota if request.return_property_quota else None,
    )


def _validate_request(request: Any) -> None:
    unsupported_features = {
        "open funnels": request.funnel.is_open_funnel,
        "funnelNextAction": request.HasField("funnel_next_action"),
        "segments": request.segments,
        "a funnel over several dateRanges": len(request.date_ranges) > 1,
    }
    reject_unsupported_features(unsupported_features)
    if not 1 <= len(request.funnel.steps) <= MAX_STEPS:
        raise build_invalid_argument_error(f"A funnel must have between 1 and {MAX_STEPS} steps.")
    first_step = request.funnel.steps[0]
    if first_step.is_directly_followed_by or first_step.HasField("within_duration_from_prior_step"):
        raise build_invalid_argument_error("The first funnel step has no prior step to follow.")
    if request.funnel_breakdown.HasField("limit") and not 0 < request.funnel_breakdown.limit <= MAX_BREAKDOWN_LIMIT:
        raise build_invalid_argument_error(
            f"The limit of a funnelBreakdown must exceed zero and cannot exceed {MAX_BREAKDOWN_LIMIT}."
        )
    if request.limit < 0:
        raise build_invalid_argument_error(f"limit must be positive. The API received limit = {request.limit}")


def _build_user_events_query(ga4_property: Property, request: Any, source: str, bind: Bindings) -> str:
    """Return SQL that lists each active user's events in order, with the steps that each event matches."""

    def get_column(name: str) -> str:
        return ga4_property.catalog.get_column(UNIFIED_DIMENSIONS.get(name, name))

    def get_step_column(name: str) -> str:
        if name in UNSUPPORTED_STEP_DIMENSIONS:
            raise build_invalid_argument_error(
                f"Field '{name}' is not currently supported inside segments & funnel steps."
            )
        return get_column(name)

    matches = ", ".join(compile_filter(step.filter_expression, get_step_column, bind) for step in request.funnel.steps)
    value = (
        get_column(request.funnel_breakdown.breakdown_dimension.name) if request.HasField("funnel_breakdown") else "''"
    )
    dimension_filter = (
        compile_filter(request.dimension_filter, get_column, bind) if request.HasField("dimension_filter") else "true"
    )
    return f"""
        select visitor, event_timestamp, {value}, date, [{matches}]
        from (select *, rowid as row_index {source})
        where visitor is not null and {dimension_filter}
        qualify bool_or(active) over (partition by visitor)
        order by visitor, event_timestamp, batch_page_id, batch_ordering_id, batch_event_index, row_index
    """


def _count_users(steps: Any, rows: list[Any]) -> tuple[UserCounts, UserCounts]:
    by_value: UserCounts = Counter()
    by_date: UserCounts = Counter()
    for _, events in groupby(rows, itemgetter(0)):
        completions = list(_iter_completions(steps, events))
        by_value.update(
            {(completion.step, value) for completion in completions for value in (TOTAL, completions[0].value)}
        )
        by_date.update({(completion.step, completion.date) for completion in completions})
    return by_value, by_date


def _iter_completions(steps: Any, events: Iterable[Any]) -> Iterator[StepCompletion]:
    """Yield every step completion of one user. The next step is matched against the latest completion."""
    latest: dict[int, tuple[int, int]] = {}
    for event_index, (_, timestamp_micros, value, day, matches) in enumerate(events):
        for step_index in reversed(range(len(steps))):
            if matches[step_index] and (
                step_index == 0
                or _is_valid_transition(steps[step_index], latest.get(step_index - 1), event_index, timestamp_micros)
            ):
                latest[step_index] = event_index, timestamp_micros
                yield StepCompletion(step_index, value, day)


def _is_valid_transition(step: Any, prior: tuple[int, int] | None, event_index: int, timestamp_micros: int) -> bool:
    if prior is None or (step.is_directly_followed_by and event_index != prior[0] + 1):
        return False
    if not step.HasField("within_duration_from_prior_step"):
        return True
    return bool(timestamp_micros - prior[1] <= step.within_duration_from_prior_step.ToMicroseconds())


def _build_table(request: Any, user_counts: UserCounts) -> dict[str, Any]:
    breakdown = [request.funnel_breakdown.breakdown_dimension.name] if request.HasField("funnel_breakdown") else []
    values = sorted(
        (value for step, value in user_counts if step == 0 and value != TOTAL),
        key=lambda value: (-user_counts[0, value], value),
    )
    selected_values = (
        [TOTAL, *values[: request.funnel_breakdown.limit or DEFAULT_BREAKDOWN_LIMIT]] if breakdown else [TOTAL]
    )
    rows = []
    for step in range(len(request.funnel.steps)):
        for value in selected_values:
            if user_count := user_counts[step, value]:
                next_step_count = user_counts[min(step + 1, len(request.funnel.steps) - 1), value]
                metric_values = (
                    user_count,
                    next_step_count / user_count,
                    user_count - next_step_count,
                    1 - next_step_count / user_count,
                )
                rows.append((step, [value] * len(breakdown), metric_values))
    return _build_sub_report(request, breakdown, TABLE_METRICS, rows)


def _build_visualization(request: Any, by_value: UserCounts, by_date: UserCounts) -> dict[str, Any]:
    if request.funnel_visualization_type == RunFunnelReportRequest.FunnelVisualizationType.TRENDED_FUNNEL:
        days = [(step, [day], [count]) for (step, day), count in sorted(by_date.items())]
        return _build_sub_report(request, ["date"], ["activeUsers"], days)
    totals: list[Any] = [(step, [], [count]) for (step, value), count in sorted(by_value.items()) if value == TOTAL]
    return _build_sub_report(request, [], ["activeUsers"], totals)


def _build_sub_report(request: Any, dimensions: list[str], metrics: Iterable[str], rows: list[Any]) -> dict[str, Any]:
    return {
        "dimension_headers": [{"name": name} for name in ("funnelStepName", *dimensions)],
        "metric_headers": [{"name": name, "type_": "TYPE_INTEGER"} for name in metrics],
        "rows": [
            {
                "dimension_values": [
                    {"value": value} for value in (f"{step + 1}. {request.funnel.steps[step].name}", *key)
                ],
                "metric_values": [{"value": f"{value:.17g}"} for value in metric_values],
            }
            for step, key, metric_values in rows[: request.limit or DEFAULT_LIMIT]
        ],
    }
