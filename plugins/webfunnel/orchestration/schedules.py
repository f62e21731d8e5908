"""When each DAG runs."""

from datetime import timedelta
from typing import Any

from airflow.sdk import Asset, AssetOrTimeSchedule, AssetWatcher

from webfunnel.engines.engine import is_dataset
from webfunnel.orchestration.timetable import CronTimetable, DeltaTimetable
from webfunnel.settings import Settings
from webfunnel.settings.export import DEFAULT_POLLING_MINUTES

EVENTS_ASSET_NAME = "webfunnel.events"
TABLE_CREATED_ASSET_NAME = "webfunnel.export_landed"


def build_daily_schedule(settings: Settings) -> Any:
    """Return a timetable for `schedule.hour` or `schedule.cron`."""
    return CronTimetable(settings.schedule.cron_expression, timezone=settings.schedule.time_zone.key)


def build_export_schedule(settings: Settings) -> Any:
    """Return a schedule that polls the export and, with `export.subscription`, also runs on each Pub/Sub message."""
    export = settings.export  # None if the section is invalid
    timetable: Any = DeltaTimetable(timedelta(minutes=export.every_minutes if export else DEFAULT_POLLING_MINUTES))
    if not (export and export.subscription):
        return timetable
    from webfunnel.orchestration.triggers import ExportTableCreatedTrigger

    dataset = export.source.rpartition(".")[2] if is_dataset(export.source) else f"analytics_{settings.property_id}"
    trigger = ExportTableCreatedTrigger(export.subscription, dataset, settings.connections.google)
    asset = Asset(settings.pipeline.qualify_name(TABLE_CREATED_ASSET_NAME), watchers=[AssetWatcher("pubsub", trigger)])
    return AssetOrTimeSchedule(timetable=timetable, assets=[asset])


def build_analyses_schedule(settings: Settings) -> Any:
    """Return a schedule that runs daily, and whenever the pipeline's export changes a date."""
    timetable = build_daily_schedule(settings)
    if not settings.export:
        return timetable
    return AssetOrTimeSchedule(timetable=timetable, assets=[Asset(settings.pipeline.qualify_name(EVENTS_ASSET_NAME))])
