"""Validates a CohortSpec, and selects the events of its cohorts."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from google.analytics.data_v1beta.types import CohortsRange

from sandbox.ga4.errors import build_invalid_argument_error
from sandbox.ga4.filters import Bindings
from sandbox.ga4.validation import DateRange, parse_date_range

_Granularity = CohortsRange.Granularity
_DAYS_PER_OFFSET = {_Granularity.DAILY: 1, _Granularity.WEEKLY: 7, _Granularity.MONTHLY: 30}

# Weeks start on Sunday, and months follow the calendar. A user who is in several cohorts counts in each.
_COHORT_EVENTS = """
from (
    select events.*, cohorts.name as cohort,
        printf('%04d', day - first_day) as cohortNthDay,
        printf('%04d', (day - first_day + dayofweek(first_day)) // 7) as cohortNthWeek,
        printf('%04d', date_diff('month', first_day, day)) as cohortNthMonth,
        day between cohorts.first_reported and cohorts.last_reported as is_reported
    from (select *, try_strptime(firstSessionDate, '%Y%m%d')::date as first_day from ({source})) as events
    join (values {cohorts}) as cohorts (name, first_selected, last_selected, first_reported, last_reported)
        on first_day between first_selected and last_selected and day >= first_day
) where {condition}
"""
_WITH_COHORT_SIZE = """
from (
    select *, count(distinct visitor) filter (active) over (partition by cohort) as cohort_size from ({source})
) where is_reported
"""


@dataclass(frozen=True)
class Cohort:
    """The first session dates that select a cohort's users, and the extended range in which they are followed."""

    selected: DateRange
    reported: DateRange


def parse_cohorts(request: Any, today: date) -> list[Cohort]:
    """Return the validated cohorts of `request`, which has a CohortSpec."""
    spec, offsets = request.cohort_spec, request.cohort_spec.cohorts_range
    errors = {
        "In a cohort request, dateRanges must be unspecified.": request.date_ranges,
        "A cohort request must have the cohort dimension.": all(field.name != "cohort" for field in request.dimensions),
        "A cohortSpec must have at least one cohort.": not spec.cohorts,
        "cohortsRange.granularity is required.": offsets.granularity not in _DAYS_PER_OFFSET,
        "cohortsRange.endOffset must be positive.": offsets.end_offset <= 0,
        "cohortsRange.startOffset must be from 0 to endOffset.": not 0 <= offsets.start_offset <= offsets.end_offset,
        "accumulate is not supported in RunReportRequest.": spec.cohort_report_settings.accumulate,
    }
    for message, applies in errors.items():
        if applies:
            raise build_invalid_argument_error(message)
    step = timedelta(days=_DAYS_PER_OFFSET[offsets.granularity])
    cohorts = []
    for index, cohort in enumerate(spec.cohorts):
        if cohort.dimension != "firstSessionDate":
            raise build_invalid_argument_error("The dimension of a cohort must be firstSessionDate.")
        if cohort.name.startswith(("cohort_", "RESERVED_")):
            raise build_invalid_argument_error(
                f"The name of a cohort cannot begin with cohort_ or RESERVED_: {cohort.name}"
            )
        dates, name = parse_date_range(cohort.date_range, index, today), cohort.name or f"cohort_{index}"
        reported = DateRange(name, dates.first + offsets.start_offset * step, dates.last + offsets.end_offset * step)
        cohorts.append(Cohort(dates, reported))
    return cohorts


def select_cohort_events(source: str, cohorts: list[Cohort], condition: str, bind: Bindings) -> str:
    """Return the SQL for the cohorts' events in `source` that match `condition`, with the cohort fields' columns."""
    rows = [
        (cohort.reported.name, cohort.selected.first, cohort.selected.last, cohort.reported.first, cohort.reported.last)
        for cohort in cohorts
    ]
    values = ", ".join(f"({', '.join(map(bind, row))})" for row in rows)
    return _WITH_COHORT_SIZE.format(source=_COHORT_EVENTS.format(source=source, cohorts=values, condition=condition))
