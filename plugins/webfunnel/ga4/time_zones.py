"""A property's cached time zone. This module is separate so that its callers do not import the Google client."""

from zoneinfo import ZoneInfo

from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse


def read_cached_time_zone(db: Warehouse, property_id: int) -> ZoneInfo | None:
    """Return the time zone that GA4 last reported for the property, or None."""
    row = db.fetch_one("ga4/read_time_zone", property_id=property_id)
    return row and ZoneInfo(row.time_zone)


def get_time_zone(db: Warehouse, settings: Settings, property_id: int | None = None) -> ZoneInfo:
    """Return the property's cached time zone or, until GA4 has reported it, `schedule.time_zone`."""
    return read_cached_time_zone(db, property_id or settings.property_id) or settings.schedule.time_zone
