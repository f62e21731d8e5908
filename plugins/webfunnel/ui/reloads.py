"""Validate the date range of a reload, so that no run is triggered which would load nothing."""

from contextlib import suppress
from datetime import date
from zoneinfo import ZoneInfo

from webfunnel.dates import DateRange, format_date_ranges, get_last_complete_date, group_consecutive_dates
from webfunnel.engines.shards import EVENT_KINDS
from webfunnel.export.engine_factory import open_export_engine
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import RunRequest
from webfunnel.problems import Problem
from webfunnel.ui.backend import ADS_DAG, EXPORT_DAG
from webfunnel.ui.request_context import RequestContext


def parse_reload_date(name: str, text: str) -> date | None:
    """Return the date in the field `name`, or None if the field is empty."""
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise Problem(f"{name} ({text[:40]}) is not a date.", "Use YYYY-MM-DD.") from None


def validate_reload(context: RequestContext, base_dag_id: str, start_date: date | None, end_date: date | None) -> str:
    """Raise a `Problem` if the range cannot be loaded. Return a warning about a part of it, or an empty string."""
    now = context.backend.get_current_time()
    RunRequest(now, now, start_date=start_date, end_date=end_date)  # rejects a range that would fail the run
    if not (latest_date := end_date or start_date):
        return ""
    if base_dag_id == EXPORT_DAG:  # its intraday tables have the current date
        first_date = start_date or latest_date
        last_date = end_date or max(first_date, _read_last_complete_date(context, base_dag_id))
        return _validate_export_tables(context, DateRange(first_date, last_date))
    if latest_date > (last_complete_date := _read_last_complete_date(context, base_dag_id)):
        raise Problem(
            f"{'end_date' if end_date else 'start_date'} ({latest_date}) has not ended in the source's time zone.",
            f"Only complete days are loaded. Select {last_complete_date} or an earlier day.",
        )
    return ""


def _read_last_complete_date(context: RequestContext, base_dag_id: str) -> date:
    settings = context.settings
    time_zones = [settings.schedule.time_zone]
    with suppress(Problem), context.open_warehouse() as db:  # a run can be queued while the warehouse is down
        account_rows = db.execute_file("ui/ads_time_zones") if base_dag_id == ADS_DAG else ()
        time_zones = [ZoneInfo(row.time_zone) for row in account_rows] or [get_time_zone(db, settings)]
    return max(get_last_complete_date(context.backend.get_current_time(), time_zone) for time_zone in time_zones)


def _validate_export_tables(context: RequestContext, date_range: DateRange) -> str:
    settings = context.settings_file.require_sections(["export"])
    try:
        with open_export_engine(settings, context.backend.connections) as engine:
            shards = engine.list_shards(lambda name: name.kind in EVENT_KINDS and name.day in date_range)
    except Problem as error:  # the workers may have access that the API server lacks
        return f"The export's tables could not be listed, so the run may find none. {error.cause}"
    if not shards:
        raise Problem(f"The export has no table for {date_range}.", "Select days that the export's source still has.")
    if missing_dates := set(date_range) - {shard.name.day for shard in shards}:
        return f"The run skips days that have no table: {format_date_ranges(group_consecutive_dates(missing_dates))}."
    return ""
