"""Read a cohort report's table as a matrix of cohorts and periods."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple
from zoneinfo import ZoneInfo

from psycopg import sql

from webfunnel.dates import get_last_complete_date
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.state import LoadKey, LoadStateEntry, has_same_rows, read_load_state
from webfunnel.reports.cohorts import get_offset_period
from webfunnel.reports.query import ReportQuery
from webfunnel.reports.spec import LOAD_KIND, CohortSpec
from webfunnel.warehouse.db import Warehouse

USERS_METRIC = "cohortActiveUsers"
MAX_SEGMENTS = 200


class Cell(NamedTuple):
    """The active users of one cohort in one period."""

    users: int
    is_unfinished: bool
    """Whether the period was running, or GA4 could still revise it, when it was fetched."""


@dataclass(frozen=True)
class CohortRow:
    """The users whose first session was in the period that starts on `first_date`."""

    first_date: date
    cells: Mapping[int, Cell]
    """By period. One that has not begun, or whose value is unknown, is absent."""
    quality_flags: Collection[str]

    @property
    def size(self) -> int:
        return self.cells[0].users if 0 in self.cells else 0


@dataclass(frozen=True)
class Retention:
    """The cohorts of one segment, oldest first."""

    segments: Sequence[str] = ()
    segment: str = ""
    cohorts: Sequence[CohortRow] = ()


def read_retention(
    db: Warehouse, query: ReportQuery, property_id: int, time_zone: ZoneInfo, segment: str | None
) -> Retention:
    """Return the cohorts that are loaded under the definition of `query`. `segment` defaults to the largest."""
    spec, table_name = query.spec.cohort, query.spec.table
    assert spec
    entries = {
        get_offset_period(spec, day, 0).first: entry  # the latest fetch of a cohort's dates describes its rows
        for day, entry in sorted(
            read_load_state(db, LoadKey(LOAD_KIND, f"{table_name} {property_id}")).items(),
            key=lambda item: item[1].fetched_at,
        )
        if entry.has_rows and has_same_rows(entry.definition_hash, query.definition_hash)
    }
    names = {column.field: column.name for column in query.columns}
    stored_names = {column.name for column in db.execute_file("reports/list_columns", table_name=table_name)}
    if not entries or names[USERS_METRIC] not in stored_names:
        return Retention()

    labels = [
        sql.SQL("coalesce({}::text, '(not set)')").format(sql.Identifier(column.name))
        for column in query.dimensions
        if column.field not in spec.dimension_names
    ]
    fragments = {
        "table": sql.Identifier(table_name),
        "property_id": sql.Literal(property_id),
        "period": sql.Identifier(names[spec.dimension_names[1]]),
        "users": sql.Identifier(names[USERS_METRIC]),
        "segment_label": sql.SQL(" || ' / ' || ").join(labels) if labels else sql.SQL("''::text"),
    }
    cursor = db.execute_template("reports/list_retention_segments", max_segments=sql.Literal(MAX_SEGMENTS), **fragments)
    segments = [label for (label,) in cursor]
    segment = next(iter(segments), "") if segment is None else segment
    cells: dict[date, dict[int, Cell]] = defaultdict(dict)
    for first_date, period, users, is_unfinished in db.execute_template(
        "reports/read_retention", cohort=sql.Identifier(names["cohort"]), segment=sql.Literal(segment), **fragments
    ):
        cells[first_date][period] = Cell(users, is_unfinished)
    cohorts = [
        CohortRow(
            first_date,
            _build_zero_cells(spec, first_date, entry, time_zone) | cells[first_date],
            sorted(set(entry.quality_flags) - {QualityFlag.PROVISIONAL}),  # each cell has that flag of its own
        )
        for first_date, entry in sorted(entries.items())
        if first_date in cells
    ]
    return Retention(segments if labels else (), segment, cohorts)


def _build_zero_cells(
    spec: CohortSpec, first_date: date, entry: LoadStateEntry, time_zone: ZoneInfo
) -> dict[int, Cell]:
    """Return 0 for each period that the fetch covered: GA4 has no row for a period without users."""
    if entry.status is not DayStatus.LOADED or set(entry.quality_flags) - {QualityFlag.PROVISIONAL}:
        return {}  # a missing row may have been withheld
    periods = [get_offset_period(spec, first_date, offset) for offset in range(spec.periods + 1)]
    return {
        offset: Cell(0, is_provisional(period.last, time_zone, entry.fetched_at))
        for offset, period in enumerate(periods)
        if period.first <= get_last_complete_date(entry.fetched_at, time_zone)
    }
