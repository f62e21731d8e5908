"""Preview a step, saved or not, without storing its counts. A table step makes no request to GA4."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

from webfunnel.dates import DAY, DateRange, get_last_complete_date
from webfunnel.filters import describe_filter
from webfunnel.funnel.alerts import suggest_similar_values
from webfunnel.funnel.fetch import fetch_field_values, fetch_visitors
from webfunnel.funnel.periods import Period, PeriodRequest, VisitorCount
from webfunnel.funnel.steps import Step, StepQuery, build_step_query, get_property_id
from webfunnel.funnel.tables import METRIC, build_table_query, count_users, describe_table
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.properties import fetch_time_zone, refresh_catalog
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse


@dataclass(frozen=True)
class StepPreview:
    """A step's distinct users over the last seven complete days."""

    visitors: int
    metric: str
    description: str
    """The step's filter in GA4 terms, or its table and columns."""
    hints: list[str]

    def __str__(self) -> str:
        unit = "users" if self.metric == METRIC else self.metric
        return " ".join([f"{self.visitors:,} {unit} in the last 7 days ({self.description}).", *self.hints])


class DailyPreview(NamedTuple):
    """A step's distinct users on one day."""

    day: date
    visitors: int
    quality_flags: list[str]


def preview_step(db: Warehouse, client: GA4Client, settings: Settings, step: Step, now: datetime) -> StepPreview:
    """Return the step's distinct users over the last seven complete days."""
    if step.is_from_table:
        table_query = build_table_query(db, step, settings)
        week = _get_last_seven_days(get_last_complete_date(now, table_query.time_zone))
        visitors = count_users(db, table_query, [week], week.days.last).visitors[week]
        return StepPreview(visitors, METRIC, describe_table(step), table_query.warnings)
    query = _build_query_with_fresh_catalog(db, client, settings, step, now)
    time_zone = fetch_time_zone(db, client, query.property_id, now)
    return preview_query(client, query, get_last_complete_date(now, time_zone))


def preview_query(client: GA4Client, query: StepQuery, last_date: date) -> StepPreview:
    """Return the distinct users over the seven days through `last_date`, with hints if there are none."""
    week = _get_last_seven_days(last_date)
    visitors = fetch_visitors(client, query, [PeriodRequest(None, (week,))], last_date)[week].visitors
    hints: list[str] = []
    if not visitors:
        hints += suggest_similar_values(query.expression, fetch_field_values(client, query, last_date))
    return StepPreview(visitors, query.metric, describe_filter(query.expression), hints)


def preview_days(db: Warehouse, client: GA4Client, settings: Settings, step: Step, now: datetime) -> list[DailyPreview]:
    """Return the step's distinct users on each of the last seven complete days."""
    table_query = build_table_query(db, step, settings) if step.is_from_table else None
    time_zone = (
        table_query.time_zone if table_query else fetch_time_zone(db, client, get_property_id(step, settings), now)
    )
    last_date = get_last_complete_date(now, time_zone)
    periods = tuple(Period("day", DateRange(day, day)) for day in _get_last_seven_days(last_date).days)
    if table_query:
        users = count_users(db, table_query, periods, last_date)
        counts = {period: VisitorCount(visitors) for period, visitors in users.visitors.items()}
    else:
        query = _build_query_with_fresh_catalog(db, client, settings, step, now)
        counts = fetch_visitors(client, query, [PeriodRequest("date", periods)], last_date)

    def build_daily_preview(day: date, count: VisitorCount) -> DailyPreview:
        quality_flags = set(count.quality_flags)
        if is_provisional(day, time_zone, now):
            quality_flags.add(QualityFlag.PROVISIONAL)
        if count.is_truncated_on(day):
            quality_flags.add(QualityFlag.PARTIAL)
        return DailyPreview(day, count.visitors, sorted(map(str, quality_flags)))

    return [build_daily_preview(period.days.first, counts[period]) for period in periods]


def _build_query_with_fresh_catalog(
    db: Warehouse, client: GA4Client, settings: Settings, step: Step, now: datetime
) -> StepQuery:
    return build_step_query(
        step, settings, refresh_catalog(db, client, get_property_id(step, settings), since=now, now=now)
    )


def _get_last_seven_days(last_date: date) -> Period:
    return Period("week", DateRange(last_date - 6 * DAY, last_date))
