"""The tasks that the DAG factory wires together. Each imports its clients when it runs, not when it is parsed."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow.sdk import BaseOperator, Context, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from webfunnel.loads.source import Job, Source, serialize_jobs
from webfunnel.notify.report import FailedTask
from webfunnel.orchestration.assets import record_table_events
from webfunnel.orchestration.failures import RUN_FAILED_HINT, handle_task_errors
from webfunnel.orchestration.notifications.collection import (
    ALERTS_KEY,
    EMAIL_TASK_ID,
    GENERIC_PUBLISH_TASK_ID,
    NOTES_KEY,
    PUBLISH_TASK_ID,
    RUN_TIMED_OUT,
    TASK_KILLED,
    collect_run_report,
    get_task_states,
    was_killed,
)
from webfunnel.orchestration.notifications.delivery import send_run_notifications
from webfunnel.orchestration.params import get_list_param, read_run_request
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.orchestration.registry import SOURCES
from webfunnel.problems import Problem
from webfunnel.settings import Pipeline, SettingsFile, read_settings_file
from webfunnel.settings.loading import DESTINATION_SECTIONS
from webfunnel.warehouse.db import Warehouse


@contextmanager
def open_source(
    registration: SourceRegistration, pipeline: Pipeline, context: Context
) -> Iterator[tuple[Source[Any], Warehouse]]:
    """Open the source for one task, with the pipeline's current settings. Yields it with its warehouse session."""
    from webfunnel.orchestration.hooks.warehouse import open_load_context

    with (
        open_load_context(pipeline, registration.sections, read_run_request(context)) as load_context,
        closing(registration.create_source(load_context)) as source,
    ):
        yield source, load_context.db


def add_load_tasks(registration: SourceRegistration, pipeline: Pipeline) -> Any:
    """Add the task that plans the jobs, and return the task that is mapped over them."""

    @task(task_id=registration.plan_task_id, show_return_value_in_logs=False)
    def plan_jobs() -> list[str]:
        """List the items that have pending work, with one job for each."""
        context = get_current_context()
        with handle_task_errors(context), open_source(registration, pipeline, context) as (source, _):
            plan = source.plan_jobs(get_list_param(context, registration.selection_param))
        if plan.alerts:
            context["ti"].xcom_push(ALERTS_KEY, plan.alerts)
        return serialize_jobs(plan.jobs)

    return LoadOperator.partial(
        task_id=registration.load_task_id,
        map_index_template="{{ task.job_name[:250] }}",
        max_active_tis_per_dag=registration.max_active_loads,
        source_id=registration.dag_id,
        pipeline=pipeline,
    ).expand(job=plan_jobs())


class LoadOperator(BaseOperator):
    """Runs one planned job. It is not a `@task`, which would also render and store its arguments."""

    def __init__(self, *, source_id: str, pipeline: Pipeline, job: str, **options: Any) -> None:
        super().__init__(**options)
        self.source_id = source_id
        self.pipeline = pipeline
        self.job = job
        self._written_tables: set[str] = set()

    @cached_property
    def job_name(self) -> str:
        return Job.model_validate_json(self.job).name

    def execute(self, context: Context) -> dict[str, Any]:
        with handle_task_errors(context), open_source(SOURCES[self.source_id], self.pipeline, context) as (source, db):
            self._written_tables = db.written_tables
            result = source.run_job(source.job_type.model_validate_json(self.job))
        serialized_result = result.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        self.log.info("Result: %s", serialized_result)
        return {"map_index": context["ti"].map_index, "value": serialized_result}

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """Return what the job read and wrote. Only the OpenLineage provider calls it."""
        from webfunnel.orchestration.lineage import build_load_lineage

        return build_load_lineage(SOURCES[self.source_id], self.pipeline, json.loads(self.job), self._written_tables)


def add_publish_task(settings_file: SettingsFile, upstream: Any, *, is_polling: bool = False) -> Any:
    """Add and return the task that publishes after `upstream`, or return `upstream` if there is no destination.

    A polling DAG leaves out Redshift, whose publisher always connects, and so would keep a serverless one running.
    """
    pipeline = settings_file.partial_settings.pipeline
    sections = list(filter(settings_file.is_configured, ["publish"] if is_polling else DESTINATION_SECTIONS))
    if not sections:
        return upstream
    return upstream >> PublishOperator(
        task_id=PUBLISH_TASK_ID if "redshift" in sections else GENERIC_PUBLISH_TASK_ID,
        trigger_rule="all_done",
        max_active_tis_per_dag=1,
        pipeline=pipeline,
        sections=sections,
    )


class PublishOperator(BaseOperator):
    """Publishes every pending change, even if some jobs failed, and returns the row counts by destination and table."""

    def __init__(self, *, pipeline: Pipeline, sections: list[str], **options: Any) -> None:
        super().__init__(**options)
        self.pipeline = pipeline
        self.sections = sections
        self._row_counts: dict[str, dict[str, int]] = {}

    def execute(self, context: Context) -> dict[str, dict[str, int]]:
        with handle_task_errors(context):
            from webfunnel.orchestration.hooks.publish import publish_pipeline

            result = publish_pipeline(self.pipeline, self.sections, first_index=context["ti"].try_number - 1)
            self._row_counts = result.row_counts
            context["ti"].xcom_push(NOTES_KEY, result.list_notes())
            result.raise_errors()
        return result.row_counts

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """Return the published tables and their copies. Only the OpenLineage provider calls it."""
        from webfunnel.orchestration.lineage import build_publish_lineage

        return build_publish_lineage(self.pipeline, self._row_counts)


def add_email_task(registration: SourceRegistration, pipeline: Pipeline, upstream: Any) -> None:
    """Add the task that sends the run's email after `upstream`."""

    # One at a time, because overlapping runs update the same Variables, which have no lock.
    @task(task_id=EMAIL_TASK_ID, trigger_rule="all_done", max_active_tis_per_dag=1)
    def send_email() -> None:
        """Send the run's email. Fails if any task failed, because the last task determines the run's state."""
        context = get_current_context()
        with handle_task_errors(context):
            record_table_events(context, pipeline)
            report = collect_run_report(context, registration)
            send_run_notifications(context, read_settings_file(pipeline).partial_settings, registration, report)
            if report.failed_tasks:
                raise Problem(f"{report.subject}.", RUN_FAILED_HINT)

    upstream >> send_email()


def send_email_after_timeout(registration: SourceRegistration, pipeline: Pipeline, context: Context) -> None:
    """Send the run's email from the DAG's failure callback, if the run timed out or the email task was killed."""
    states = get_task_states(context)
    if was_killed(context, EMAIL_TASK_ID, states):
        name, error = "sending the email", TASK_KILLED
    elif context.get("reason") == "timed_out" and states.get(EMAIL_TASK_ID) not in ("success", "failed"):
        name, error = "the run", RUN_TIMED_OUT
    else:
        return
    report = collect_run_report(context, registration)
    report = replace(report, failed_tasks=report.failed_tasks or [FailedTask(name, error, report.run_url)])
    send_run_notifications(context, read_settings_file(pipeline).partial_settings, registration, report)


def add_check_task(pipeline: Pipeline) -> None:
    """Add the task that does what `webfunnel check` does."""

    @task(task_id="check", execution_timeout=timedelta(hours=1))
    def check_pipeline() -> None:
        """Test the settings, every connection and every item to load, and log the results."""
        from webfunnel.orchestration.checks import run_all_checks

        failures = []
        for result in run_all_checks(pipeline):
            print(result)
            if result.status == "FAIL":
                failures.append(str(result))
        if failures:
            raise AirflowFailException("\n".join(failures))

    check_pipeline()
