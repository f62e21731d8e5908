"""The rules that decide whether a date of the export is pending, late or final. Nothing here does I/O."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange, get_end_of_day, get_local_date
from webfunnel.engines.shards import Shard, TableName
from webfunnel.engines.store_format import STORE_FORMAT
from webfunnel.export.state import StoredDay
from webfunnel.loads.context import RunRequest
from webfunnel.loads.state import compute_fingerprint
from webfunnel.settings.export import ExportSettings

FLATTENING_VERSION = 1  # an input of stored versions, so it is fixed: STORE_FORMAT marks changes to the flattened rows
LATE_ALERT_WINDOW_DAYS = 30
COPY_TIMEOUT = timedelta(hours=1)


def compute_shard_version(shard: Shard, settings: ExportSettings) -> str:
    """Return the hash that changes whenever flattening `shard` may give different rows."""
    return compute_fingerprint(FLATTENING_VERSION, settings.source, str(shard.name), shard.content_version)


def needs_load(
    shard: Shard, stored: StoredDay | None, settings: ExportSettings, run: RunRequest, now: datetime
) -> bool:
    """Return whether `shard`, which has the highest rank of its date, must replace the `stored` load."""
    if stored is None or shard.name.rank > stored.source_table.rank:
        return True
    if shard.name.rank < stored.source_table.rank:
        return False
    # A retry skips the date that an earlier try loaded.
    if run.is_reload and (stored.loaded_at < run.requested_at or stored.rejected_version):
        return True
    if shard.name.is_provisional and now < stored.loaded_at + timedelta(minutes=settings.intraday_every_minutes):
        return False
    if (version := compute_shard_version(shard, settings)) == stored.shard_version:
        return stored.store_format < STORE_FORMAT
    return version != stored.rejected_version


def may_be_partial(shard: Shard, row_count: int, stored: StoredDay, settings: ExportSettings) -> bool:
    """Return whether `shard`, with `row_count` rows, may be an incomplete copy of the table that is `stored`."""
    return (
        not shard.is_complete
        and shard.name == stored.source_table
        and row_count < stored.event_count + stored.duplicate_count
        and compute_shard_version(shard, settings) != stored.shard_version
    )


def get_first_retained_date(settings: ExportSettings, time_zone: ZoneInfo, now: datetime) -> date:
    """Return the earliest date that `retention_days` allows in the event store."""
    return get_local_date(now, time_zone) - settings.retention_days * DAY if settings.retention_days else date.min


def find_late_dates(
    tables: Mapping[date, TableName], history_start: date, settings: ExportSettings, time_zone: ZoneInfo, now: datetime
) -> list[date]:
    """Return the recent dates whose daily table is overdue. `tables` has each date's highest-ranked known table."""
    if not settings.late_after_hours:
        return []
    last_date = get_local_date(now - timedelta(hours=settings.late_after_hours), time_zone) - DAY
    # Dates before the first table are not late, because the export was not enabled yet.
    first_date = max(history_start, min(tables, default=last_date), last_date - (LATE_ALERT_WINDOW_DAYS - 1) * DAY)
    return [day for day in DateRange(first_date, last_date) if day not in tables or tables[day].is_provisional]


def is_final(stored: StoredDay, settings: ExportSettings, time_zone: ZoneInfo, now: datetime) -> bool:
    """Return whether the date has its daily table, `revision_days` have passed, and no copy is in progress.

    A copy may preserve modification times, so it is taken to have ended when the shard has not changed since its load.
    """
    expects_parts = not stored.is_complete and now < stored.loaded_at + COPY_TIMEOUT
    revisions_end_at = get_end_of_day(stored.source_table.day + settings.revision_days * DAY, time_zone)
    return not stored.source_table.is_provisional and not expects_parts and now >= revisions_end_at
