"""Send a run's report to each channel, unless that channel has it already or there is nothing new to report."""

import logging
from contextlib import nullcontext
from dataclasses import replace

from airflow.sdk import Context

from webfunnel.extras import translate_import_errors
from webfunnel.notify.report import RunReport
from webfunnel.orchestration.notifications.channels import Channel, Outcome, list_channels
from webfunnel.orchestration.notifications.deduplication import deduplicate_polling_report
from webfunnel.orchestration.notifications.idempotency import IdempotencyGuard
from webfunnel.orchestration.notifications.undelivered import track_undelivered_emails
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings import Settings

log = logging.getLogger(__name__)


def send_run_notifications(
    context: Context, settings: Settings, registration: SourceRegistration, report: RunReport
) -> None:
    """Send `report` to every channel, even if one fails, and then raise their errors as one."""
    report = _complete_report(report, settings, registration)
    is_polling = registration.is_polling and context["dag_run"].run_type not in ("manual", "backfill")
    errors: list[Problem] = []
    for channel in list_channels(settings):
        try:
            with translate_import_errors():
                _send_once(context, channel, report, is_polling=is_polling)
        except Exception as error:
            log.exception("%s did not get the report.", channel.name)
            cause = f"{channel.name} failed with an unexpected {type(error).__name__}: {error}"
            errors.append(error if isinstance(error, Problem) else RetryableError(cause, "The log has the details."))
    if errors:
        # A retry sends only to the channels that lack the report.
        error_type = RetryableError if any(isinstance(error, RetryableError) for error in errors) else Problem
        raise error_type(" ".join(error.cause for error in errors), " ".join(error.hint for error in errors))


def _complete_report(report: RunReport, settings: Settings, registration: SourceRegistration) -> RunReport:
    empty_message = registration.empty_message.format(schema=settings.warehouse_schema)
    report = replace(report, empty_message=empty_message, pipeline_name=settings.pipeline.name)
    if not (report.results and registration.extend_report):
        return report
    try:
        return registration.extend_report(report, settings)
    except Exception as error:  # the results of the loads must still be sent
        log.exception("The values for the report could not be read.")
        cause = error.cause if isinstance(error, Problem) else f"Unexpected {type(error).__name__}: see the log."
        return replace(report, notes=[*report.notes, f"The values could not be read for this report. {cause}"])


def _send_once(context: Context, channel: Channel, report: RunReport, *, is_polling: bool) -> None:
    """Send `report`, with the summaries of the earlier ones that the channel did not get."""
    guard = IdempotencyGuard(context, channel.key_suffix)
    if guard.is_sent:
        log.info("%s has this run's report already.", channel.name)
        return
    with (
        deduplicate_polling_report(report, channel.key_suffix) if is_polling else nullcontext(report) as new_report,
        track_undelivered_emails(report, new_report, channel.key_suffix, skip_duplicates=is_polling) as undelivered,
    ):
        outcomes: list[Outcome] = ["failure" if new_report.needs_attention else "success"] if new_report else []
        if undelivered:
            outcomes.append("failure")
        if not outcomes:
            return
        report = replace(new_report or report, undelivered_emails=undelivered)
        partial_error = channel.send_report(context, report, outcomes, guard)
    if partial_error:
        # Raised outside the block, because some recipients have the report and it must not be sent again.
        raise partial_error
