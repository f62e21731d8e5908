"""Add the funnels' stored values and their diagnosis to the report of a `web_funnel` run."""

import logging
from dataclasses import replace

from webfunnel import dates
from webfunnel.funnel.diagnosis import diagnose_run
from webfunnel.funnel.steps import find_unused_campaign_splits, read_steps
from webfunnel.funnel.summary import summarize_funnels
from webfunnel.notify.report import RunReport
from webfunnel.settings import Settings

log = logging.getLogger(__name__)


def add_funnel_summaries(report: RunReport, settings: Settings) -> RunReport:
    """Return `report` with each funnel's values, up to the last date that the run loaded, and the findings."""
    from webfunnel.orchestration.hooks.warehouse import open_warehouse_session

    last_dates = [ranges[-1].last for result in report.results for ranges in result.days.values()]
    with open_warehouse_session(settings) as db:
        notes = [*report.notes, *find_unused_campaign_splits(read_steps(db), settings)]
        today = dates.get_current_time().date()
        funnels = summarize_funnels(db, settings, today, max(last_dates)) if last_dates else []
        try:
            findings = diagnose_run(db, settings, report.results)
        except Exception as error:  # the report of the loads must still be sent
            log.exception("The diagnosis failed.")
            findings = []
            notes.append(f"Drops were not diagnosed, because of a {type(error).__name__}. See the log of send_email.")
    return replace(report, funnels=funnels, findings=findings, notes=notes)
