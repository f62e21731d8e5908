"""Retention: how many of each cohort's users return in each later day, week or month."""

from collections import Counter
from datetime import date
from typing import Any

from webfunnel.analyses.breakdowns import limit_labels
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.query_builder import ORDER_COLUMNS, QueryBuilder
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import Retention
from webfunnel.dates import DateRange, get_calendar_period
from webfunnel.engines.engine import validate_row_count

_COLUMNS = {"cohort": "date32", "period": "int64", "users": "int64", "rate": "double", "unfinished": "bool"}


def compute_retention(source: StoredEvents, spec: Retention) -> AnalysisResult:
    """Return one row per cohort and period, for all users and then for each value of `spec.by`."""
    builder = QueryBuilder(source, spec, ORDER_COLUMNS if spec.by else ())
    first_condition = builder.compile_selection([spec.first], spec.where)
    is_first = builder.match_any_item(first_condition)
    is_return = builder.compile_selectors([spec.returning] if spec.returning else []) or "true"
    builder.restrict_rows([spec.first, spec.returning], allows_duplicates=True)
    query = builder.render_query(
        "retention",
        breakdown=spec.by and builder.select_first_item(builder.compile_breakdown(spec.by), first_condition),
        is_first=is_first,
        is_return=is_return,
        period=builder.compile_period(spec.per),
        on_or_after=spec.on_or_after,
    )
    fetched_rows = builder.engine.fetch_rows(query)
    counts = [row for row in fetched_rows if row[1] is not None]
    events_without_user = sum(count for _, cohort, _, count in fetched_rows if cohort is None)

    sizes = Counter[str]()
    for value, cohort, period_start, user_count in counts:
        sizes[value] += user_count if period_start == cohort else 0
    labels = limit_labels(sizes, spec.limit) if spec.by else {}
    # Each user has one value, so the counts of several values can be added.
    cohorts: dict[str | None, dict[date, Counter[date]]] = {label: {} for label in [None, *labels.values()]}
    for value, cohort, period_start, user_count in counts:
        for label in {None, labels.get(value)}:
            cohorts[label].setdefault(cohort, Counter())[period_start] += user_count

    periods = _number_periods(builder, spec)
    validate_row_count(sum(map(len, cohorts.values())) * len(periods) // 2)  # the average cohort has half of them
    unfinished = {period for period in periods if not _is_finished(builder, period)}
    rows = [
        {"breakdown": label, **row}
        for label, user_counts in cohorts.items()
        for cohort in sorted(user_counts)
        for row in _build_cohort_rows(cohort, user_counts[cohort], periods, unfinished, spec.on_or_after)
    ]
    notes = builder.format_partial_periods(spec.per)
    if spec.on_or_after:
        notes.append(f"Returns after {builder.date_range.last} are not counted, so recent cohorts have lower rates.")
    columns = ({"breakdown": "string"} if spec.by else {}) | _COLUMNS
    return builder.build_result(columns, rows, events_without_user, notes)


def _number_periods(builder: QueryBuilder, spec: Retention) -> dict[DateRange, int]:
    """Return the periods that have stored dates, each with its distance from the first in calendar periods."""
    stored_periods = builder.list_periods(spec.per)
    days = DateRange(stored_periods[0].first, stored_periods[-1].last)
    periods = sorted({get_calendar_period(spec.per, day, builder.source.first_weekday) for day in days})
    return {period: number for number, period in enumerate(periods) if period in stored_periods}


def _is_finished(builder: QueryBuilder, period: DateRange) -> bool:
    """Return whether `period` ends within the dates read, and none of its dates there is missing or provisional."""
    days = DateRange(max(period.first, builder.date_range.first), period.last)
    return period.last <= builder.date_range.last and builder.final_dates.issuperset(days)


def _build_cohort_rows(
    cohort: date,
    user_counts: Counter[date],
    periods: dict[DateRange, int],
    unfinished: set[DateRange],
    on_or_after: bool,
) -> list[dict[str, Any]]:
    """Return a row per period from `cohort` on. With `on_or_after`, `user_counts` are by each user's last return."""
    later_periods = [period for period in periods if period.first >= cohort]
    rows, later_user_count = [], 0
    for period in reversed(later_periods):
        user_count = user_counts[period.first] + (later_user_count if on_or_after and period.first > cohort else 0)
        later_user_count = user_count
        rows.append(
            {
                "cohort": cohort,
                "period": periods[period] - periods[later_periods[0]],
                "users": user_count,
                "rate": user_count / user_counts[cohort],
                "unfinished": period in unfinished,
            }
        )
    return rows[::-1]
