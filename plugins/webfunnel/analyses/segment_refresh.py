"""Refresh a saved daily segment: read the events of the changed dates, and keep the stored rows of the others."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from webfunnel.analyses.counts import SegmentCounts, count_segment
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.measures import find_measure
from webfunnel.analyses.query_builder import FlaggedDates, QueryBuilder
from webfunnel.analyses.specs import Segment
from webfunnel.analyses.tables import SEGMENTS, AnalysisOutput, DateState
from webfunnel.dates import group_consecutive_dates
from webfunnel.warehouse.db import Warehouse


def has_independent_dates(spec: Segment) -> bool:
    """Return whether the rows of each date are the same whichever period they are computed for.

    Stitching depends on the period, and so does the rejection of amounts in several currencies.
    """
    measure = find_measure(spec.sum) if spec.sum else None
    may_mix_currencies = spec.sum and (not measure or measure.is_local)
    return spec.per == "day" and spec.user != "stitched" and not may_mix_currencies


def read_current_states(db: Warehouse, name: str, versions: Mapping[date, str]) -> dict[date, DateState]:
    """Return the state of each date whose stored rows are complete and were computed for its entry of `versions`."""
    states = (DateState(*row) for row in db.execute_file("analyses/read_segment_dates", analysis=name))
    return {state.date: state for state in states if state.version == versions.get(state.date)}


def refresh_segment(
    db: Warehouse,
    name: str,
    source: StoredEvents,
    spec: Segment,
    versions: Mapping[date, str],
    current_states: Mapping[date, DateState],
) -> AnalysisOutput:
    """Return the output of the analysis `name`, having computed only the dates that are not in `current_states`."""
    builder = QueryBuilder(source, spec)
    days = [day for day in source.days if day in builder.date_range]
    states = {day: current_states[day] for day in days if day in current_states}
    stored_rows = db.execute_file("analyses/read_segment_rows", analysis=name, dates=list(states))
    rows = [row._asdict() for row in stored_rows]
    for date_range in group_consecutive_dates(set(days) - set(states)):
        counts = count_segment(source, replace(spec, first_day=date_range.first, last_day=date_range.last))
        rows += counts.rows
        states |= _build_states(counts, versions)
    builder.flagged_dates = FlaggedDates(
        *([day for day in days if flag in states[day].flags] for flag in FlaggedDates._fields)
    )
    result = builder.build_result({}, rows, sum(state.events_without_user for state in states.values()))
    return AnalysisOutput(result, {SEGMENTS: [{**row, "period": spec.per} for row in rows]}, list(states.values()))


def _build_states(counts: SegmentCounts, versions: Mapping[date, str]) -> dict[date, DateState]:
    row_counts, flagged_dates = Counter(row["date"] for row in counts.rows), counts.builder.flagged_dates._asdict()
    return {
        day: DateState(
            day,
            versions.get(day, ""),  # a date that is stored but not yet recorded is recomputed next time
            row_counts[day],
            counts.events_without_user[day],
            [flag for flag, dates in flagged_dates.items() if day in dates],
        )
        for day in counts.builder.date_range
    }
