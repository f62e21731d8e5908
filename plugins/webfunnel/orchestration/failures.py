"""Translate a task's exception into a reschedule, a retry or a failure, and store its cause in an XCom."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException, AirflowTaskTimeout

from webfunnel.extras import translate_import_errors
from webfunnel.loads.results import ErrorDetails
from webfunnel.orchestration.private_api import redact_secrets
from webfunnel.problems import Problem, RetryableError, RetryAfterError

FAILURE_KEY = "failure"
RESCHEDULE_KEY = "reschedule"  # not FAILURE_KEY, which would hide that the run then timed out
RUN_FAILED_HINT = "See the logs of those tasks."  # of the error with which the last task fails its run
log = logging.getLogger(__name__)


@contextmanager
def handle_task_errors(context: Context) -> Iterator[None]:
    """Reschedule on `RetryAfterError`, fail at once on a permanent `Problem`, and let Airflow retry anything else."""
    try:
        with translate_import_errors():
            yield
    except RetryAfterError as error:
        if not _can_reschedule(context, error):
            _fail_task(context, error)
        log.warning("%s The task is rescheduled for %s.", error.cause, error.retry_at)
        _push_error(context, error, RESCHEDULE_KEY)
        raise AirflowRescheduleException(error.retry_at) from None
    except RetryableError as error:
        _push_error(context, error)
        raise
    except Problem as error:
        _fail_task(context, error)
    except AirflowTaskTimeout:
        timeout = context["task"].execution_timeout
        cause = f"The task exceeded tasks.timeout_minutes={timeout.total_seconds() / 60 if timeout else 0:g}."
        _push_error(context, Problem(cause, "If it recurs, raise that setting."))
        raise
    except Exception as error:
        _push_error(context, Problem(f"Unexpected {type(error).__name__}: {error}", "The log has the details."))
        raise


def _can_reschedule(context: Context, error: RetryAfterError) -> bool:
    started_at, run_timeout = context["dag_run"].start_date, context["dag"].dagrun_timeout
    if started_at and run_timeout and error.retry_at >= started_at + run_timeout:
        return False
    return error.max_reschedules is None or context["task_reschedule_count"] < error.max_reschedules


def _fail_task(context: Context, error: Problem) -> NoReturn:
    _push_error(context, error)
    raise AirflowFailException(str(error)) from None


def _push_error(context: Context, error: Problem, key: str = FAILURE_KEY) -> None:
    task_instance = context["ti"]
    details = ErrorDetails(cause=redact_secrets(error.cause), hint=redact_secrets(error.hint))
    task_instance.xcom_push(key, {"map_index": task_instance.map_index, "value": details.model_dump(by_alias=True)})
