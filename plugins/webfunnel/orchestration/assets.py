"""The tasks that emit a DAG's asset event, and an event for each table that changed."""

import logging
from datetime import date
from typing import Any

from airflow.sdk import Asset, AssetAlias, Context, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from webfunnel.orchestration.failures import handle_task_errors
from webfunnel.orchestration.notifications.collection import (
    ASSET_TASK_ID,
    RECORD_ASSET_TASK_ID,
    UNMAPPED,
    collect_run_report,
    get_task_states,
)
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.problems import Problem
from webfunnel.settings import Pipeline, load_settings, read_settings_file

CHANGE_IDS_KEY = "change_ids"
log = logging.getLogger(__name__)


def add_asset_task(registration: SourceRegistration, pipeline: Pipeline, upstream: Any) -> Any:
    """Add and return the task that emits the asset event after `upstream`."""
    asset = Asset(pipeline.qualify_name(registration.asset_name))

    @task(task_id=ASSET_TASK_ID, trigger_rule="all_done", outlets=[asset, _create_tables_alias(asset)])
    def emit_asset_event() -> None:
        """Emit the asset events if any row changed, even if some jobs failed."""
        context = get_current_context()
        with handle_task_errors(context):
            results = collect_run_report(context, registration).results
        # The earlier tries of a resumed job may have changed rows.
        if not any(result.rows_changed or result.was_resumed for result in results):
            raise AirflowSkipException("No row changed.")
        context["outlet_events"][asset].extra = {"rows_changed": sum(result.rows_changed for result in results)}
        _add_table_events(context, registration, pipeline, asset)

    return upstream >> emit_asset_event()


def add_export_asset_tasks(registration: SourceRegistration, pipeline: Pipeline, upstream: Any) -> Any:
    """Add the tasks that emit the changed dates of the export, and return the last.

    Airflow stores an asset event only when its task has ended, so a second task records that it was emitted.
    """
    asset = Asset(pipeline.qualify_name(registration.asset_name))

    @task(
        task_id=ASSET_TASK_ID,
        trigger_rule="all_done",
        outlets=[asset, _create_tables_alias(asset)],
        multiple_outputs=False,
        show_return_value_in_logs=False,
    )
    def emit_asset_event() -> dict[str, str]:
        """Emit the asset event for the dates that changed since the last one, in this run or in a killed one."""
        from webfunnel.export.state import find_dates_pending_asset_event
        from webfunnel.orchestration.hooks.warehouse import open_warehouse_session

        context = get_current_context()
        with handle_task_errors(context), open_warehouse_session(load_settings(pipeline, ())) as db:
            load_versions = {str(day): version for day, version in find_dates_pending_asset_event(db).items()}
        if not load_versions:
            raise AirflowSkipException("No date changed.")
        context["outlet_events"][asset].extra = {"dates": list(load_versions)}
        _add_table_events(context, registration, pipeline, asset)
        return load_versions

    @task(task_id=RECORD_ASSET_TASK_ID)
    def record_asset_event(load_versions: dict[str, str]) -> None:
        """Record the version of each date that the asset event covered."""
        from webfunnel.export.state import ASSET_EVENT_STEP, record_post_load_step
        from webfunnel.orchestration.hooks.warehouse import open_warehouse_session

        with handle_task_errors(get_current_context()), open_warehouse_session(load_settings(pipeline, ())) as db:
            for day, version in load_versions.items():
                record_post_load_step(db, ASSET_EVENT_STEP, date.fromisoformat(day), version)

    return record_asset_event(upstream >> emit_asset_event())


def record_table_events(context: Context, pipeline: Pipeline) -> None:
    """Record that the run's table events were emitted. Call it from a later task: Airflow stores them at a task's end.

    If this fails, a later event repeats their dates.
    """
    change_ids = context["ti"].xcom_pull(task_ids=ASSET_TASK_ID, key=CHANGE_IDS_KEY, map_indexes=UNMAPPED)
    if not change_ids or get_task_states(context).get(ASSET_TASK_ID) != "success":
        return
    from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
    from webfunnel.publish.table_events import mark_events_emitted

    settings_file = read_settings_file(pipeline)
    try:
        with open_warehouse_session(settings_file.require_sections(())) as db:
            mark_events_emitted(db, change_ids, settings_file)
    except Problem as error:
        log.warning("The tables' asset events were not recorded, so a later run repeats them. %s", error)


def _create_tables_alias(dag_asset: Asset) -> AssetAlias:
    """Return the outlet for a DAG's tables, whose URIs come from a connection that parsing must not read."""
    return AssetAlias(f"{dag_asset.name}.tables")


def _add_table_events(context: Context, registration: SourceRegistration, pipeline: Pipeline, dag_asset: Asset) -> None:
    """Add an event for each of the DAG's tables that changed. A warehouse error does not stop the DAG's own event."""
    from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
    from webfunnel.publish.table_events import read_table_events

    try:
        with open_warehouse_session(load_settings(pipeline, ())) as db:
            events, change_ids = read_table_events(db, registration.dag_id)
    except Problem as error:
        log.warning("The tables' asset events remain pending for a later run. %s", error)
        return
    for event in events:
        # The URI is already normalized. Airflow would import every provider's URI handlers, for a CPU second.
        asset = Asset(name=event.uri, uri="table")
        object.__setattr__(asset, "uri", event.uri)
        extra: dict[str, Any] = {"dates": list(map(str, event.dates)), "whole_table": event.is_whole_table}
        context["outlet_events"][_create_tables_alias(dag_asset)].add(asset, extra)
    context["ti"].xcom_push(CHANGE_IDS_KEY, change_ids)
