"""Steps that count the users in a warehouse table or view. Its names are quoted as identifiers, never run as SQL."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import psycopg
from psycopg import sql

from webfunnel.dates import DAY, DateRange
from webfunnel.funnel.periods import Period
from webfunnel.funnel.steps import Step, get_property_id
from webfunnel.ga4.time_zones import get_time_zone, read_cached_time_zone
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

METRIC = "tableUsers"
TIMESTAMPTZ = "timestamp with time zone"
TIME_TYPES = ("date", "timestamp without time zone", TIMESTAMPTZ)


@dataclass(frozen=True)
class TableQuery:
    """Everything that determines a table step's counts."""

    table: str
    date_column: str
    user_column: str
    is_timestamptz: bool
    time_zone: ZoneInfo
    first_weekday: int
    warnings: list[str]

    @property
    def definition_hash(self) -> str:
        """The stored fingerprint of the query. When it changes, the step's history is reloaded."""
        time_zone = self.time_zone.key if self.is_timestamptz else None
        return compute_fingerprint(self.table, self.date_column, self.user_column, time_zone, self.first_weekday)

    @property
    def compatible_hashes(self) -> list[str]:
        """The fingerprints for the other week starts, under which days and months are the same."""
        other_weekdays = [weekday for weekday in range(7) if weekday != self.first_weekday]
        return [replace(self, first_weekday=weekday).definition_hash for weekday in other_weekdays]

    @property
    def metric(self) -> str:
        """The value of the `metric` column."""
        return METRIC

    def get_lower_bound(self, day: date) -> date:
        """Return the start of `day` in the date column's own type, so that an index on it can be used."""
        return datetime.combine(day, time(), self.time_zone) if self.is_timestamptz else day


@dataclass(frozen=True)
class UserCounts:
    """The distinct users of each period, and the dates that the table covers."""

    visitors: dict[Period, int]
    coverage: list[DateRange]
    """From the first row to the last. A table omits no date in between, so an empty one had its rows deleted.

    The date before or after the periods represents all rows on that side.
    """
    starts_after_midnight: bool
    """Whether the first row of the periods is later than the start of its date."""


def describe_table(step: Step) -> str:
    """Return a description of what a table step counts."""
    return f"distinct {step.user_column} of {step.source_table} by {step.date_column}"


def build_table_query(db: Warehouse, step: Step, settings: Settings) -> TableQuery:
    """Return the query of a table step. Raises `Problem` unless its table and columns are allowed and readable."""
    table, allowed_tables = step.source_table or "", settings.funnels.tables
    # Checked first, so that errors reveal nothing about a table that is not allowed.
    if table not in allowed_tables:
        raise Problem(
            f"The settings do not allow steps to read {table!r}.",
            f"{format_suggestion(table, allowed_tables, '')} List it as schema.table under funnels.tables.".strip(),
        )
    schema, name = table.split(".")
    columns = {row.name: row for row in db.execute_file("funnel/read_table_columns", schema=schema, name=name)}
    if not columns:
        raise Problem(f"The warehouse has no table or view {table}.", "Check its name, which is case-sensitive.")
    date_column, user_column = step.date_column or "", step.user_column or ""
    for column in (date_column, user_column):
        if column not in columns:
            hint = format_suggestion(column, columns, f"Its columns are {', '.join(columns)}.")
            raise Problem(f"{table} has no column {column!r}.", hint)
        if not columns[column].readable:
            hint = f"Grant it USAGE on the schema {schema}, and SELECT on {table}."
            raise Problem(f"The warehouse connection's user may not read {column} of {table}.", hint)
    if (time_type := columns[date_column].type) not in TIME_TYPES:
        raise Problem(
            f"{date_column} of {table} is of type {time_type}.",
            "Name a date or timestamp column, or a view that converts this one.",
        )
    time_zone, warnings = get_time_zone(db, settings, get_property_id(step, settings)), []
    if time_type == TIMESTAMPTZ and not read_cached_time_zone(db, get_property_id(step, settings)):
        warnings.append(
            f"GA4 has not reported the property's time zone yet, so dates are in {time_zone.key} until it does."
        )
    return TableQuery(
        table, date_column, user_column, time_type == TIMESTAMPTZ, time_zone, settings.first_weekday, warnings
    )


def count_users(db: Warehouse, query: TableQuery, periods: Sequence[Period], last_date: date) -> UserCounts:
    """Return the distinct users in each period through `last_date`, from one snapshot of the table."""
    ranges = [period.days.truncate_at(last_date) for period in periods]
    first_days, last_days = [days.first for days in ranges], [days.last for days in ranges]
    scanned_range = DateRange(min(first_days), max(last_days))
    time_column = sql.Identifier(query.date_column)
    local_time: sql.Composable = time_column
    if query.is_timestamptz:
        local_time = sql.SQL("({} at time zone {})").format(time_column, query.time_zone.key)
    values = {
        "first_days": first_days,
        "last_days": last_days,
        "start": query.get_lower_bound(scanned_range.first),
        "stop": query.get_lower_bound(scanned_range.last + DAY),
        "future_start": query.get_lower_bound(last_date + 2 * DAY),
    }
    try:
        [(visitors, days, has_earlier, has_later, starts_after_midnight)] = db.execute_template(
            "funnel/count_table_users",
            table=sql.Identifier(*query.table.split(".")),
            time_column=time_column,
            local_time=local_time,
            user_column=sql.Identifier(query.user_column),
            **{name: sql.Literal(value) for name, value in values.items()},
        )
    except (psycopg.ProgrammingError, psycopg.DataError, psycopg.errors.ObjectNotInPrerequisiteState) as error:
        raise Problem(
            f"{query.table} cannot be counted: {error.diag.message_primary}.",
            "Fix the table or view, so that the warehouse connection's user can select from it.",
        ) from None
    boundary_dates = [scanned_range.first - DAY] * has_earlier + [scanned_range.last + DAY] * has_later
    covered_range = DateRange.from_dates(days + boundary_dates)
    coverage = [covered_range] if covered_range else []
    return UserCounts(dict(zip(periods, visitors, strict=True)), coverage, starts_after_midnight)
