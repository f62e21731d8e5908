"""Create the DAGs. Every source's DAG has the same tasks: plan, load each job, publish, emit an asset event, email."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, time, timedelta
from functools import partial
from typing import Any, NamedTuple

from airflow.sdk import DAG, get_parsing_context

from webfunnel.dates import EARLIEST_DATE
from webfunnel.orchestration.assets import add_asset_task
from webfunnel.orchestration.erasure import ERASE_DAG_ID, add_erase_task, build_erase_params
from webfunnel.orchestration.params import build_range_params
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.orchestration.registry import SOURCES
from webfunnel.orchestration.tasks import (
    add_check_task,
    add_email_task,
    add_load_tasks,
    add_publish_task,
    send_email_after_timeout,
)
from webfunnel.orchestration.verification import add_verify_task, build_verify_params
from webfunnel.settings import Pipeline, Settings, SettingsFile, list_pipelines, read_settings_file

CHECK_DAG_ID = "webfunnel_check"
RUN_TYPES_WITHOUT_BACKFILL = ["scheduled", "manual", "asset_triggered", "operator_triggered", "asset_materialization"]


class ManualDag(NamedTuple):
    """A DAG without a schedule or a source, which does on a worker what a command does."""

    description: str
    add_tasks: Callable[[Pipeline], None]
    build_params: Callable[[], dict[str, Any]] = dict


MANUAL_DAGS = {
    CHECK_DAG_ID: ManualDag("Test settings, email, warehouse, GA access and every step's filter.", add_check_task),
    "webfunnel_verify": ManualDag(
        "Compare a sample of the stored counts with GA4.", add_verify_task, build_verify_params
    ),
}
ERASE_DAG = ManualDag("Delete users from the event store and the warehouse.", add_erase_task, build_erase_params)


def create_dags(dag_id: str, **dag_options: Any) -> list[DAG]:
    """Create the DAG `dag_id` for each pipeline that configures its source.

    `dag_options` are arguments of Airflow's `DAG`, and override webfunnel's. `default_args` and `params` are merged
    key by key, and an `on_failure_callback` is called after webfunnel's. With another `schedule`, a backfill has one
    run for each of that schedule's ticks.
    Invalid settings raise no error here: they fail the runs that need them, which send an email.
    """
    if dag_id in MANUAL_DAGS:
        return [
            _create_manual_dag(dag_id, MANUAL_DAGS[dag_id], pipeline, dag_options)
            for pipeline in _list_pipelines_to_parse(dag_id)
        ]
    settings_files = map(read_settings_file, _list_pipelines_to_parse(dag_id))
    if dag_id == ERASE_DAG_ID:
        return [
            _create_erase_dag(settings_file.partial_settings, dag_options)
            for settings_file in settings_files
            if settings_file.is_configured("export")
        ]
    registration = SOURCES[dag_id]
    return [
        _create_source_dag(registration, settings_file, dag_options)
        for settings_file in settings_files
        if registration.section is None or settings_file.is_configured(registration.section)
    ]


def _list_pipelines_to_parse(dag_id: str) -> Iterator[Pipeline]:
    """Yield every pipeline or, when Airflow parses the file to run one task, only that task's pipeline."""
    running_dag_id = get_parsing_context().dag_id
    return (pipeline for pipeline in list_pipelines() if running_dag_id in (None, pipeline.qualify_name(dag_id)))


def _create_source_dag(registration: SourceRegistration, settings_file: SettingsFile, overrides: dict[str, Any]) -> DAG:
    settings = settings_file.partial_settings
    pipeline = settings.pipeline
    options: dict[str, Any] = {
        "description": registration.description,
        "tags": _list_tags(pipeline),
        "schedule": registration.build_schedule(settings),
        "start_date": datetime.combine(EARLIEST_DATE, time(), UTC),
        "catchup": False,  # one run loads every missing date
        "dagrun_timeout": timedelta(minutes=settings.tasks.run_timeout_minutes),
    }
    if registration.is_polling:
        options["max_active_runs"] = 1
    if not registration.allows_backfills:
        options["allowed_run_types"] = RUN_TYPES_WITHOUT_BACKFILL
    options |= overrides
    options["default_args"] = _build_default_args(settings, settings.tasks.timeout_minutes, overrides)
    callbacks = overrides.get("on_failure_callback") or []
    options["on_failure_callback"] = [
        partial(send_email_after_timeout, registration, pipeline),
        *(callbacks if isinstance(callbacks, list) else [callbacks]),
    ]
    # Airflow validates each parameter's schema several times per task. A mapped task gets the values from the run's
    # conf without that, because the planning task has validated them.
    if get_parsing_context().task_id != registration.load_task_id:
        options["params"] = {**build_range_params(), **registration.params, **overrides.get("params", {})}

    with DAG(pipeline.qualify_name(registration.dag_id), schedule=options.pop("schedule"), **options) as dag:
        last_task = add_load_tasks(registration, pipeline)
        if registration.publishes_changes(settings):
            last_task = add_publish_task(settings_file, last_task, is_polling=registration.is_polling)
        last_task = (registration.add_asset_tasks or add_asset_task)(registration, pipeline, last_task)
        # The email is last, so that it can report the failure of any other task.
        add_email_task(registration, pipeline, last_task)
    return dag


def _create_manual_dag(dag_id: str, manual_dag: ManualDag, pipeline: Pipeline, overrides: dict[str, Any]) -> DAG:
    options: dict[str, Any] = {
        "description": manual_dag.description,
        "tags": _list_tags(pipeline),
        "is_paused_upon_creation": False,
        **overrides,
        "params": manual_dag.build_params() | overrides.get("params", {}),
    }
    with DAG(pipeline.qualify_name(dag_id), schedule=options.pop("schedule", None), **options) as dag:
        manual_dag.add_tasks(pipeline)
    return dag


def _create_erase_dag(settings: Settings, overrides: dict[str, Any]) -> DAG:
    # One task rewrites every date, so it has a whole run's timeout.
    default_args = _build_default_args(settings, settings.tasks.run_timeout_minutes, overrides)
    options = {"max_active_runs": 1, **overrides, "default_args": default_args}
    return _create_manual_dag(ERASE_DAG_ID, ERASE_DAG, settings.pipeline, options)


def _build_default_args(settings: Settings, timeout_minutes: float, overrides: dict[str, Any]) -> dict[str, Any]:
    return {
        "retries": settings.tasks.retries,
        "retry_delay": timedelta(seconds=settings.tasks.retry_delay_seconds),
        "execution_timeout": timedelta(minutes=timeout_minutes),
        **overrides.get("default_args", {}),
    }


def _list_tags(pipeline: Pipeline) -> list[str]:
    return ["webfunnel", pipeline.name] if pipeline.name else ["webfunnel"]
