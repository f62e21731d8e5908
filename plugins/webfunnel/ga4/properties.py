"""Fetch a property's field catalog, time zone, currency and coverage, and cache them in the warehouse."""

from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from psycopg.types.json import Jsonb

from webfunnel.dates import (
    DAY,
    EARLIEST_DATE,
    DateRange,
    get_last_complete_date,
    get_month_range,
    group_consecutive_dates,
)
from webfunnel.filters import FieldCatalog
from webfunnel.ga4.client import GA4Client, Request
from webfunnel.ga4.fields import build_catalog
from webfunnel.ga4.responses import OTHER
from webfunnel.ga4.time_zones import read_cached_time_zone
from webfunnel.loads.day_status import INEXACT_FLAGS
from webfunnel.loads.planner import SourceCoverage
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.replace import Table, replace_rows

PROPERTY_DAYS = Table("ga4_property_days", key=("property_id", "date"), values=("visitors",))


class PropertyMetadata(NamedTuple):
    """What a request to a property is validated against, and its dates are resolved in."""

    property_id: int
    catalog: FieldCatalog
    time_zone: ZoneInfo


def fetch_property_metadata(client: GA4Client, property_id: int) -> PropertyMetadata:
    """Return the property's catalog and time zone from GA4, for a caller that has no warehouse to cache them in."""
    catalog = build_catalog(client.fetch_fields(property_id))
    request = {"metrics": [{"name": "eventCount"}], "date_ranges": [{"start_date": "today", "end_date": "today"}]}
    [report] = client.run_reports(property_id, [request], allow_partial=True)
    return PropertyMetadata(property_id, catalog, ZoneInfo(report.time_zone or "UTC"))


def build_date_range(date_range: DateRange) -> Request:
    """Return the `date_ranges` field of a request, starting no earlier than `EARLIEST_DATE`."""
    return {
        "date_ranges": [{"start_date": str(max(date_range.first, EARLIEST_DATE)), "end_date": str(date_range.last)}]
    }


def read_cached_catalog(db: Warehouse, property_id: int, since: datetime | None = None) -> FieldCatalog | None:
    """Return the cached catalog, or None if there is none or it was fetched before `since`."""
    row = db.fetch_one("ga4/read_catalog", property_id=property_id, since=since)
    return row and FieldCatalog(frozenset(row.dimensions), frozenset(row.metrics), row.aliases, False, row.metrics)


def refresh_catalog(db: Warehouse, client: GA4Client, property_id: int, since: datetime, now: datetime) -> FieldCatalog:
    """Return the property's catalog. It is fetched and cached unless it was already fetched at or after `since`."""
    if catalog := read_cached_catalog(db, property_id, since):
        return catalog
    catalog = build_catalog(client.fetch_fields(property_id))
    fields = {
        "dimensions": sorted(catalog.dimensions),
        "metrics": dict(catalog.metric_types),
        "aliases": dict(catalog.aliases),
    }
    db.execute_file("ga4/save_catalog", property_id=property_id, catalog=Jsonb(fields), now=now)
    return catalog


def fetch_time_zone(db: Warehouse, client: GA4Client, property_id: int, now: datetime) -> ZoneInfo:
    """Return the property's time zone, from the cache or else from GA4."""
    return (
        read_cached_time_zone(db, property_id)
        or fetch_property_coverage(db, client, property_id, now.date(), now).time_zone
    )


def read_cached_currency(db: Warehouse, property_id: int) -> str | None:
    """Return the currency code that the property's last coverage request reported, or None."""
    row = db.fetch_one("ga4/read_currency", property_id=property_id)
    return str(row.currency) if row else None


def fetch_property_coverage(
    db: Warehouse, client: GA4Client, property_id: int, first_date: date, now: datetime
) -> SourceCoverage:
    """Return the dates on which the property has any visitors, and store their counts, its time zone and its currency.

    This unfiltered report distinguishes a date without matches from a date that GA4 does not have.
    `lost_ranges` has the stored dates that the response lacks, and the dates whose visitors it may hide.
    """
    # The previous month shows whether there was data before `first_date`. The range ends
    # tomorrow because the time zone is only known from the response.
    previous_month = get_month_range(get_month_range(min(first_date, now.date())).first - DAY)
    date_range = DateRange(previous_month.first, now.date() + DAY)
    request = {"dimensions": [{"name": "date"}], "metrics": [{"name": "totalUsers"}], **build_date_range(date_range)}
    [report] = client.run_reports(property_id, [request], allow_partial=True)
    time_zone = ZoneInfo(report.time_zone or "UTC")
    counts_by_label = {row.dimensions[0]: int(row.metrics[0]) for row in report.rows}
    counts_by_date = {date.fromisoformat(label): count for label, count in counts_by_label.items() if label != OTHER}
    last_complete_date = get_last_complete_date(now, time_zone)
    visitors = {day: count for day, count in counts_by_date.items() if count and day <= last_complete_date}
    may_omit_dates = not INEXACT_FLAGS.isdisjoint(report.quality_flags)
    hidden_dates = {
        day
        for day in date_range.truncate_at(last_complete_date)
        if any(day in truncated_range for truncated_range in report.truncated_ranges)
        or (may_omit_dates and day not in visitors)
    }
    with db.transaction():
        db.execute_file(  # also locks the row
            "ga4/save_property", property_id=property_id, time_zone=time_zone.key, currency=report.currency or None
        )
        stored_visitors = dict(
            db.execute_file(
                "ga4/read_property_days", property_id=property_id, first=date_range.first, last=last_complete_date
            ).fetchall()
        )
        # A count that may be too low never reduces a stored one.
        rows = [
            (
                property_id,
                day,
                max(count, stored_visitors.get(day, 0)) if may_omit_dates or day in hidden_dates else count,
            )
            for day, count in visitors.items()
        ]
        replace_rows(db, PROPERTY_DAYS, {"property_id": [property_id], "date": list(visitors)}, rows)
    lost_dates = hidden_dates | (stored_visitors.keys() - visitors.keys())
    return SourceCoverage(time_zone, group_consecutive_dates(visitors), group_consecutive_dates(lost_dates))
