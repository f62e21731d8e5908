"""Warnings about steps that loaded without an error, but whose counts are suspicious."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from webfunnel.dates import DAY
from webfunnel.filters import Expression, collect_included_values
from webfunnel.funnel.fetch import fetch_field_values
from webfunnel.funnel.step_loads import GA4StepLoad, TableStepLoad
from webfunnel.loads.date_loads import find_data_gap_start
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.results import LoadResult
from webfunnel.problems import Problem, find_close_matches

MAX_VALUES_SHOWN = 5


def list_ga4_step_warnings(load: GA4StepLoad, result: LoadResult, superseded_day_count: int) -> Iterator[str]:
    """Yield the warnings about a GA4 step that has just been loaded."""
    if superseded_day_count > 0:
        yield (
            f"GA4 returned no data for {superseded_day_count:,} days under the new definition, so the views exclude "
            "them. If GA4 does have those days, reload them from the trigger form."
        )
    if DayStatus.LOADED not in result.days:
        return
    step_id, definition_hash = load.step.funnel_step_id, load.query.definition_hash
    if load.context.db.fetch_one("funnel/has_matched", funnel_step_id=step_id, definition=definition_hash).has_matched:
        return
    hints: list[str] = []
    with suppress(Problem):  # the step is stored, so a missing hint must not fail it
        yesterday = load.context.clock().date() - DAY
        hints += suggest_similar_values(load.query.expression, fetch_field_values(load.client, load.query, yesterday))
    yield " ".join(["This step has never matched anyone.", *hints])


def list_table_step_warnings(load: TableStepLoad, result: LoadResult, superseded_day_count: int) -> Iterator[str]:
    """Yield the warnings about a table step that has just been loaded."""
    table = load.query.table
    if result.days:
        yield from load.query.warnings
    if superseded_day_count > 0:
        yield f"{table} has no rows for {superseded_day_count:,} days of the old definition; the views exclude them."
    if gap_start := find_data_gap_start(result):
        yield f"{table} has no rows from {gap_start} on. Check the job that fills it."


def suggest_similar_values(expression: Expression | None, recent_values: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield hints for a filter that matches no user. `recent_values` has each field's values, most frequent first."""
    for field, filter_values in collect_included_values(expression).items():
        values = recent_values.get(field, ())
        missing = [value for value in filter_values if value not in values]
        similar = [match for value in missing for match in find_close_matches(value, values, cutoff=0.5)]
        if similar:
            yield f"Similar values of {field} in GA: {_format_values(similar)}."
        elif missing and values:
            yield f"The most frequent values of {field} in GA: {_format_values(values)}."


def _format_values(values: Sequence[str]) -> str:
    # Anyone can send GA4 a value, so control characters are escaped.
    return ", ".join(json.dumps(value, ensure_ascii=False) for value in list(dict.fromkeys(values))[:MAX_VALUES_SHOWN])
