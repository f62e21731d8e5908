"""Collect the results and errors of a run's tasks from Airflow's task states and XComs."""

from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from airflow.sdk import Context
from airflow.sdk.configuration import conf

from webfunnel.loads.results import ErrorDetails, LoadResult
from webfunnel.loads.source import Job
from webfunnel.notify.report import FailedTask, RunReport
from webfunnel.orchestration.failures import FAILURE_KEY
from webfunnel.orchestration.params import get_backfill_range, get_list_param
from webfunnel.orchestration.registration import SourceRegistration

ALERTS_KEY = "alerts"
EMAIL_TASK_ID = "send_email"
NOTES_KEY = "notes"
PUBLISH_TASK_ID = "publish_to_redshift"
GENERIC_PUBLISH_TASK_ID = "publish"
PUBLISH_TASK_NAMES = {PUBLISH_TASK_ID: "publishing to Redshift", GENERIC_PUBLISH_TASK_ID: "publishing"}
ASSET_TASK_ID = "announce_changes"
RECORD_ASSET_TASK_ID = "note_announcement"
ASSET_TASK_NAMES = {ASSET_TASK_ID: "emitting the asset event", RECORD_ASSET_TASK_ID: "recording the asset event"}
UNMAPPED = -1  # the map index of a task that is not mapped

TASK_KILLED = ErrorDetails(
    cause="The task ended without reporting an error: it was killed, ran out of memory, or lost its worker.",
    hint="No partial write is stored. If it recurs, check the worker's memory.",
)
RUN_TIMED_OUT = ErrorDetails(
    cause="The run timed out before this task was done.",
    hint="Check that Airflow has free workers, or raise tasks.run_timeout_minutes.",
)

TaskStates = Mapping[str, str]
"""By task id or, for a mapped task, by `<task id>_<map index>`."""


def get_task_states(context: Context) -> TaskStates:
    """Return the state of every task instance of the run."""
    run_id = context["run_id"]
    return dict(context["ti"].get_task_states(dag_id=context["dag"].dag_id, run_ids=[run_id])[run_id])


def was_killed(context: Context, task_id: str, states: TaskStates) -> bool:
    """Return whether the task failed without storing an error."""
    return states.get(task_id) == "failed" and not _pull_by_map_index(context, task_id, FAILURE_KEY)


def collect_run_report(context: Context, registration: SourceRegistration) -> RunReport:
    """Return the run's report. Task states decide what failed: a killed task has no XCom, a cleared one an old one."""
    states, plan_task_id = get_task_states(context), registration.plan_task_id
    results: list[LoadResult] = []
    alerts: dict[str, str] = {}
    if states.get(plan_task_id) == "success":
        results, failed_tasks = _collect_jobs(context, registration, states)
        if registration.is_polling:
            alerts = context["ti"].xcom_pull(task_ids=plan_task_id, key=ALERTS_KEY, map_indexes=UNMAPPED) or {}
    else:
        planning = Job(name=f"the lookup of {registration.noun}s")
        failed_tasks = _describe_failures(context, states, plan_task_id, {UNMAPPED: planning})
    notes = list(_list_notes(context, registration, has_failed=bool(failed_tasks)))

    for task_id, name in PUBLISH_TASK_NAMES.items():
        if task_id in states and task_id in context["dag"].task_dict:
            notes += context["ti"].xcom_pull(task_ids=task_id, key=NOTES_KEY, map_indexes=UNMAPPED) or []
            if states[task_id] != "success":
                failed_tasks += _describe_failures(context, states, task_id, {UNMAPPED: Job(name=name)})
    for task_id, name in ASSET_TASK_NAMES.items():
        if states.get(task_id) == "failed":
            failed_tasks += _describe_failures(context, states, task_id, {UNMAPPED: Job(name=name)})
    return RunReport(
        dag_id=context["dag"].dag_id,
        run_url=_build_run_url(context),
        noun=registration.noun,
        results=results,
        failed_tasks=failed_tasks,
        notes=notes,
        alerts=alerts,
    )


def _collect_jobs(
    context: Context, registration: SourceRegistration, states: TaskStates
) -> tuple[list[LoadResult], list[FailedTask]]:
    task_id = registration.load_task_id
    jobs = context["ti"].xcom_pull(task_ids=registration.plan_task_id, map_indexes=UNMAPPED) or []
    successful_indexes = {index for index in range(len(jobs)) if states.get(f"{task_id}_{index}") == "success"}
    values = _pull_by_map_index(context, task_id, "return_value") if successful_indexes else {}
    results = [LoadResult.model_validate(values[index]) for index in sorted(successful_indexes) if index in values]
    failed_jobs = {
        index: Job.model_validate_json(job) for index, job in enumerate(jobs) if index not in successful_indexes
    }
    return results, _describe_failures(context, states, task_id, failed_jobs)


def _describe_failures(context: Context, states: TaskStates, task_id: str, jobs: Mapping[int, Job]) -> list[FailedTask]:
    """Return the error and the log URL of each of `jobs`, which are keyed by map index."""
    reported_errors = _pull_by_map_index(context, task_id, FAILURE_KEY) if jobs else {}
    failed_tasks = []
    for index, job in jobs.items():
        state_key, path = (
            (task_id, task_id) if index == UNMAPPED else (f"{task_id}_{index}", f"{task_id}/mapped/{index}")
        )
        if index in reported_errors:
            error = ErrorDetails.model_validate(reported_errors[index])
        elif context.get("reason") == "timed_out" and states.get(state_key) != "failed":
            error = RUN_TIMED_OUT
        else:
            error = TASK_KILLED
        failed_tasks.append(FailedTask(job.name, error, f"{_build_run_url(context)}/tasks/{path}", job.days))
    return failed_tasks


def _list_notes(context: Context, registration: SourceRegistration, *, has_failed: bool) -> Iterator[str]:
    if backfill_range := get_backfill_range(context):
        yield f"Backfill of {backfill_range}."
    if has_failed and (backfill_range or context["params"].get("start_date") or context["params"].get("end_date")):
        yield "Daily runs do not repeat a backfill or a range. Once the cause is fixed, start it again."
    elif has_failed:
        yield "Nothing is lost: the missed days are still pending, and the next run loads them."
    if selected_names := get_list_param(context, registration.selection_param):
        yield f"This run's parameters limited it to: {', '.join(selected_names)}."


def _build_run_url(context: Context) -> str:
    base_url = (conf.get("api", "base_url", fallback="") or "http://localhost:8080").rstrip("/")
    return f"{base_url}/dags/{context['dag'].dag_id}/runs/{quote(context['run_id'], safe='')}"


def _pull_by_map_index(context: Context, task_id: str, key: str) -> dict[int, Any]:
    pulled = context["ti"].xcom_pull(task_ids=task_id, key=key)
    # Airflow returns a bare value if exactly one task instance pushed one.
    xcoms = [pulled] if isinstance(pulled, dict) else filter(None, pulled or ())
    return {UNMAPPED if xcom["map_index"] is None else xcom["map_index"]: xcom["value"] for xcom in xcoms}
