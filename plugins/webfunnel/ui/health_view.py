"""The Health view: each source's calendar, runs and errors, the GA4 quota, unpublished changes, and reloads."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, NamedTuple
from urllib.parse import quote, unquote

from fastapi import APIRouter, Form, HTTPException, Query, Response

from webfunnel.dates import DAY, DateRange, get_week_range
from webfunnel.problems import Problem
from webfunnel.settings.loading import DESTINATION_SECTIONS
from webfunnel.ui.backend import ADS_DAG, ANALYSES_DAG, EXPORT_DAG, FUNNEL_DAG, REPORTS_DAG, DagState, TaskFailure
from webfunnel.ui.backlog import read_backlogs
from webfunnel.ui.calendars import Calendar, CalendarReader
from webfunnel.ui.funnel_view import DateParameter
from webfunnel.ui.quotas import read_quotas
from webfunnel.ui.reloads import parse_reload_date, validate_reload
from webfunnel.ui.request_context import COOKIE_PREFIX, RequestContext, UserContext

CALENDAR_WEEK_COUNT = 53
MAX_FAILURE_AGE = 7 * DAY
MAX_CAUSES_SHOWN = 5
WARNING_COOKIE = f"{COOKIE_PREFIX}reload_warning"
MAX_WARNING_LENGTH = 400


class SourceCard(NamedTuple):
    title: str
    section: str | None
    """The settings section without which the card is omitted. None if it is always shown."""
    read_calendar: Callable[[CalendarReader], Calendar] | None


SOURCE_CARDS = {
    FUNNEL_DAG: SourceCard("Funnel steps", None, CalendarReader.read_step_calendar),
    REPORTS_DAG: SourceCard("GA4 reports", "reports", CalendarReader.read_report_calendar),
    EXPORT_DAG: SourceCard("BigQuery export", "export", CalendarReader.read_export_calendar),
    ADS_DAG: SourceCard("Google Ads", "ads", CalendarReader.read_ads_calendar),
    ANALYSES_DAG: SourceCard("Analyses", "analyses", None),
}
RELOADABLE_DAGS = {base_dag_id for base_dag_id, card in SOURCE_CARDS.items() if card.read_calendar}


@dataclass
class SourceHealth:
    title: str
    base_dag_id: str
    dag_id: str
    dag: DagState | None
    failure_groups: list[list[TaskFailure]] | None
    """The waiting and the failed tasks, grouped by cause. None if the user may not read them."""
    next_attempt_at: datetime | None
    settings_error: Problem | None
    """The error in the source's own settings section, which replaces its calendar."""
    calendar: Calendar | None = None


router = APIRouter()


@router.get("/health")
def show_health(
    context: UserContext, until: Annotated[DateParameter | None, Query()] = None, triggered: str | None = None
) -> Response:
    """Return the view. Calendars end in the week of `until`. `triggered` names a DAG that was just triggered."""
    return _render_health(context, until, triggered)


@router.post("/health/reload")
def reload_range(
    context: UserContext,
    base_dag_id: Annotated[str, Form(alias="dag_id")] = FUNNEL_DAG,
    start_date: Annotated[str, Form()] = "",
    end_date: Annotated[str, Form()] = "",
) -> Response:
    """Trigger the selected pipeline's DAG with the date range, unless an equal run is queued or has just started."""
    if base_dag_id not in RELOADABLE_DAGS:
        raise HTTPException(404, f"dag_id must be one of {', '.join(sorted(RELOADABLE_DAGS))}.")
    context.require_permission("trigger", base_dag_id)
    dag_id, fields = context.get_dag_id(base_dag_id), {"start_date": start_date, "end_date": end_date}
    try:
        dates = {name: parse_reload_date(name, text) for name, text in fields.items()}
        if context.read_dag_state(base_dag_id) is None:
            raise Problem(f"Airflow does not have the DAG {dag_id}.", "Check its import errors.")
        warning = validate_reload(context, base_dag_id, **dates)
    except Problem as error:
        return _render_health(context, form_error=error, form_values=fields | {"dag_id": base_dag_id})
    conf = {name: str(day) for name, day in dates.items() if day}
    if context.backend.trigger_dag(context.user, dag_id, conf):
        context.write_audit_entry("webfunnel_reload", base_dag_id, conf)
    response = context.redirect_to("/health", triggered=base_dag_id)
    # A cookie rather than a query parameter, so that a link cannot put text on the page.
    cookie_value, cookie_path = quote(warning[:MAX_WARNING_LENGTH]), context.build_shared_url("/health")
    response.set_cookie(WARNING_COOKIE, cookie_value, max_age=60 if warning else 0, path=cookie_path, httponly=True)
    return response


def _render_health(
    context: RequestContext,
    until: date | None = None,
    triggered: str | None = None,
    form_error: Problem | None = None,
    form_values: Mapping[str, str] | None = None,
) -> Response:
    readable_dags = [
        base_dag_id
        for base_dag_id, card in SOURCE_CARDS.items()
        if context.has_permission("read", base_dag_id)
        and (card.section is None or context.settings_file.is_configured(card.section))
    ]
    if not readable_dags:
        raise HTTPException(403, "This needs permission to read one of this pipeline's DAGs.")
    now = context.backend.get_current_time()
    last_date = get_week_range(until or now.date(), context.settings_file.partial_settings.first_weekday).last
    calendar_range = DateRange(last_date - (7 * CALENDAR_WEEK_COUNT - 1) * DAY, last_date)
    sources = [_read_source_health(context, base_dag_id, now) for base_dag_id in readable_dags]
    warehouse_error, quotas, backlogs = None, [], {}
    try:
        with context.open_warehouse() as db, db.transaction():
            reader = CalendarReader(context.create_load_context(db), calendar_range)
            for source in sources:
                if not source.settings_error and (read_calendar := SOURCE_CARDS[source.base_dag_id].read_calendar):
                    source.calendar = read_calendar(reader)
            quotas = read_quotas(context, db, now)
            backlogs = read_backlogs(context, db)
    except Problem as error:  # also an invalid setting that all sources share
        warehouse_error = error  # runs and task failures come from Airflow's database, so they are still shown
    return context.render_template(
        "health",
        status=400 if form_error else 200,
        sources=sources,
        reloadable_sources=[
            source
            for source in sources
            if source.dag
            and source.base_dag_id in RELOADABLE_DAGS
            and context.has_permission("trigger", source.base_dag_id)
        ],
        weeks=[DateRange(first_date, first_date + 6 * DAY) for first_date in list(calendar_range)[::7]],
        previous_date=calendar_range.first - DAY,
        next_date=last_date + 7 * CALENDAR_WEEK_COUNT * DAY if last_date < now.date() else None,
        quotas=quotas,
        backlogs=backlogs,
        errors=list(filter(None, [warehouse_error, _find_settings_error(context, DESTINATION_SECTIONS)])),
        form_error=form_error,
        trigger_warning=unquote(context.request.cookies.get(WARNING_COOKIE, "")),
        now=now,
        poll_url=context.build_url("/health", until=until),
        refresh_url=context.build_url("/health") if form_error else None,
        triggered_source=next((source for source in sources if source.base_dag_id == triggered), None),
        form_values=form_values or {},
    )


def _read_source_health(context: RequestContext, base_dag_id: str, now: datetime) -> SourceHealth:
    card, dag_id, failure_groups = SOURCE_CARDS[base_dag_id], context.get_dag_id(base_dag_id), None
    failures = context.backend.list_task_failures(dag_id, since=now - MAX_FAILURE_AGE)
    if context.has_permission("read_xcoms", base_dag_id):
        groups: dict[tuple[bool, str], dict[str, TaskFailure]] = defaultdict(dict)
        for failure in sorted(failures, key=lambda failure: not failure.next_attempt_at):
            groups[bool(failure.next_attempt_at), failure.error.cause].setdefault(failure.name, failure)
        failure_groups = [list(group.values()) for group in groups.values()][:MAX_CAUSES_SHOWN]
    next_attempt_at = min(filter(None, (failure.next_attempt_at for failure in failures)), default=None)
    settings_error = _find_settings_error(context, [card.section or "funnels"])
    dag = context.read_dag_state(base_dag_id)
    return SourceHealth(card.title, base_dag_id, dag_id, dag, failure_groups, next_attempt_at, settings_error)


def _find_settings_error(context: RequestContext, sections: Collection[str]) -> Problem | None:
    """Return the error in `sections`. While a shared setting is invalid it returns None, so that one is shown once."""
    shared_error, error = (_validate_sections(context, names) for names in ((), sections))
    return None if shared_error else error


def _validate_sections(context: RequestContext, sections: Collection[str]) -> Problem | None:
    try:
        context.settings_file.require_sections(sections)
    except Problem as error:
        return error
    return None
