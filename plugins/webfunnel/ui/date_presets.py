"""The date ranges that a view offers with one click, such as last week."""

from datetime import date

from webfunnel.dates import DAY, DateRange, get_local_date, get_month_range, get_week_range
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.ui.request_context import RequestContext
from webfunnel.warehouse.db import Warehouse


def read_date_presets(context: RequestContext, db: Warehouse) -> dict[str, DateRange]:
    """Return the presets of the current date in the property's time zone."""
    today = get_local_date(context.backend.get_current_time(), get_time_zone(db, context.settings))
    return build_date_presets(today, context.settings.first_weekday)


def build_date_presets(today: date, first_weekday: int) -> dict[str, DateRange]:
    """Return the ranges by label. None includes `today`, so "This month" is omitted on the first of a month."""
    yesterday, month_start = today - DAY, today.replace(day=1)
    presets = {
        "Yesterday": DateRange(yesterday, yesterday),
        "Last week": get_week_range(today - 7 * DAY, first_weekday),
        "Last 30 days": DateRange(today - 30 * DAY, yesterday),
        "This month": DateRange(month_start, yesterday),
        "Last month": get_month_range(month_start - DAY),
    }
    return {label: date_range for label, date_range in presets.items() if date_range}
