"""Cohort reports: their calendar, their request, and the rows of a response that are kept."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import compress
from math import ceil
from typing import Any
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange, get_last_complete_date, get_month_range
from webfunnel.ga4.pages import Block
from webfunnel.ga4.periods import format_period_label, get_period_range, list_overlapping_periods, parse_period_start
from webfunnel.ga4.responses import Report, is_provisional
from webfunnel.reports.spec import CohortSpec

COHORTS_PER_REQUEST = 12  # the limit of the previous Reporting API; the Data API documents none


def get_offset_period(spec: CohortSpec, cohort_date: date, offset: int) -> DateRange:
    """Return the day, week or month that is `offset` periods after the cohort that contains `cohort_date`."""
    if spec.granularity == "monthly":
        year, month_index = divmod(cohort_date.year * 12 + cohort_date.month - 1 + offset, 12)
        return get_month_range(date(year, month_index + 1, 1))
    return get_period_range(spec.time_dimension, cohort_date + offset * spec.max_period_days * DAY)


def iter_cohort_requests(spec: CohortSpec, dates: DateRange) -> Iterator[dict[str, Any]]:
    """Yield the `cohort_spec` field of each request for the cohorts of `dates`. A cohort is named after its period."""
    cohorts = [
        {
            "name": format_period_label(spec.time_dimension, period.first),
            "dimension": "firstSessionDate",
            "date_range": {
                "start_date": str(max(period.first, dates.first)),
                "end_date": str(min(period.last, dates.last)),
            },
        }
        for period in list_overlapping_periods(spec.time_dimension, dates)
    ]
    # GA4 extends the range by 30 days per month, which would cut the last calendar month short.
    end_offset = ceil(spec.periods * 31 / 30) if spec.granularity == "monthly" else spec.periods
    cohorts_range = {"granularity": spec.granularity.upper(), "end_offset": end_offset}
    for start in range(0, len(cohorts), COHORTS_PER_REQUEST):
        yield {"cohort_spec": {"cohorts": cohorts[start : start + COHORTS_PER_REQUEST], "cohorts_range": cohorts_range}}


def flag_cohort_rows(spec: CohortSpec, report: Report, block: Block, fetched_at: datetime) -> Block:
    """Return `block` with a last column that says whether each row is provisional.

    Rows are omitted if their period is beyond `spec.periods`, or has no complete day yet.
    """
    time_zone = ZoneInfo(report.time_zone or "UTC")
    last_complete_date = get_last_complete_date(fetched_at, time_zone)

    def get_flag(label: str, offset: str) -> str:
        try:
            period = get_offset_period(spec, parse_period_start(spec.time_dimension, label).date(), int(offset))
        except ValueError:  # the encoder handles `(other)`, and rejects any other value
            return "true"
        if int(offset) > spec.periods or period.first > last_complete_date:
            return ""
        return "true" if is_provisional(period.last, time_zone, fetched_at) else "false"

    labels, offsets = (block[report.dimensions.index(name)] for name in spec.dimension_names)
    flags_by_key = {key: get_flag(*key) for key in set(zip(labels, offsets, strict=True))}
    flags: Sequence[str] = [flags_by_key[key] for key in zip(labels, offsets, strict=True)]
    return [list(compress(column, flags)) for column in (*block, flags)] if any(flags) else []
