"""Diagnose funnels from their stored counts, after a run or on request. It makes no request to GA4."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from webfunnel.dates import DAY, DateRange
from webfunnel.funnel.detection import HISTORY_DAYS, BreakdownHistory, StepHistory, detect_drops
from webfunnel.funnel.drop_statistics import BASELINE_DAYS, MIN_BASELINE_DAYS
from webfunnel.funnel.findings import Finding
from webfunnel.funnel.steps import Step, get_property_id, read_steps
from webfunnel.loads.results import LoadResult
from webfunnel.problems import Problem, format_suggestion
from webfunnel.settings import Settings
from webfunnel.settings.values import normalize_name
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.replace import Table, replace_rows

MAX_SEGMENTS = 100  # per step and dimension; the other values are tested only as part of the rest
MAX_DIAGNOSED_DAYS = 91  # per run
ANOMALIES = Table(
    "funnel_anomalies",
    key=("funnel_step_id", "date", "kind", "dimension", "value"),
    values=("expected", "actual", "score", "others_normal", "provisional", "since"),
    nullable_key=frozenset({"dimension", "value"}),
)


@dataclass(frozen=True)
class Explanation:
    """The findings of one funnel on one date, and notes on what could not be tested."""

    date: date
    findings: list[Finding]
    notes: list[str]


def diagnose_run(db: Warehouse, settings: Settings, results: Sequence[LoadResult]) -> list[Finding]:
    """Replace the stored findings of the dates that a run loaded, and return those to report, most significant first.

    These are each funnel's findings on its latest final date and on its latest date, unless the run did not load them.
    """
    dates = sorted({day for result in results for ranges in result.days.values() for part in ranges for day in part})
    if not (dates := [day for day in dates if day > dates[-1] - MAX_DIAGNOSED_DAYS * DAY]):
        return []
    reported_findings: list[Finding] = []
    for funnel, steps in _read_funnels(db).items():
        step_ids = [step.funnel_step_id for step in steps]
        with db.transaction():
            db.acquire_advisory_lock(f"funnel_anomalies {funnel}")  # an overlapping run must not store older findings
            findings = detect_drops(_read_histories(db, settings, steps, dates), len(steps), dates)
            rows = [
                [getattr(finding, column) for column in (*ANOMALIES.key, *ANOMALIES.values)] for finding in findings
            ]
            replace_rows(db, ANOMALIES, {"funnel_step_id": step_ids, "date": dates}, rows)
        if findings:
            latest_dates = db.fetch_one("funnel/read_latest_dates", step_ids=step_ids, last_date=date.max)
            reported_findings += _drop_repetitions([finding for finding in findings if finding.date in latest_dates])
    return sorted(reported_findings, key=lambda finding: -finding.score)


def explain_date(db: Warehouse, settings: Settings, funnel: str, day: date | None) -> Explanation:
    """Return the funnel's findings on `day`, or else on its latest date. Nothing is stored."""
    funnels = _read_funnels(db)
    if not (steps := funnels.get(normalize_name(funnel))):
        hint = format_suggestion(funnel, funnels, "See `webfunnel steps list`.")
        raise Problem(f"No funnel with an active step is named {funnel!r}.", hint)
    step_ids = [step.funnel_step_id for step in steps]
    latest_date = db.fetch_one("funnel/read_latest_dates", step_ids=step_ids, last_date=date.max).latest_date
    dag_id = settings.pipeline.qualify_name("web_funnel")
    if not latest_date:
        raise Problem(f"The funnel {funnel!r} has no loaded dates.", f"Run the {dag_id} DAG.")
    day = day or latest_date
    if db.fetch_one("funnel/read_latest_dates", step_ids=step_ids, last_date=day).latest_date != day:
        raise Problem(
            f"The funnel {funnel!r} is not loaded for {day}. Its latest loaded date is {latest_date}.",
            f"Give another date, or trigger the {dag_id} DAG with a range that includes {day} and the weeks before.",
        )
    histories = list(_read_histories(db, settings, steps, [day]))
    notes = [note for history in histories if (note := _describe_missing_data(history, settings, day))]
    return Explanation(day, detect_drops(histories, len(steps), [day]), notes)


def _read_funnels(db: Warehouse) -> dict[str, list[Step]]:
    active_steps = [step for step in read_steps(db) if step.active]
    return {funnel: list(steps) for funnel, steps in groupby(active_steps, lambda step: step.funnel)}


def _read_histories(
    db: Warehouse, settings: Settings, steps: Sequence[Step], dates: Sequence[date]
) -> Iterator[StepHistory]:
    """Yield one step at a time, so that memory does not grow with their number."""
    bounds = {"first_date": dates[0] - HISTORY_DAYS * DAY, "last_date": dates[-1]}
    for step in steps:
        parameters = {"funnel_step_id": step.funnel_step_id, **bounds}
        property_id = get_property_id(step, settings)
        rows = db.execute_file("funnel/read_exact_visitors", property_id=property_id, **parameters).fetchall()
        has_breakdowns = rows and settings.funnels.breakdowns and not step.is_from_table
        yield StepHistory(
            step,
            visitors={row.date: row.visitors for row in rows},
            site_visitors={row.date: row.site_visitors for row in rows},
            provisional_dates={row.date for row in rows if row.provisional},
            breakdowns=_read_breakdowns(db, settings.funnels.breakdowns, parameters) if has_breakdowns else {},
        )


def _read_breakdowns(
    db: Warehouse, dimensions: Sequence[str], parameters: dict[str, object]
) -> dict[str, BreakdownHistory]:
    rows = db.execute_file(
        "funnel/read_exact_breakdowns", dimensions=list(dimensions), max_segments=MAX_SEGMENTS, **parameters
    ).fetchall()
    breakdowns = {}
    for total_row in sorted(
        (row for row in rows if row.value is None), key=lambda row: dimensions.index(row.dimension)
    ):
        totals = dict(zip(total_row.dates, total_row.visitors, strict=True))
        zeros = dict.fromkeys(totals, 0)
        segments = {
            row.value: zeros | {day: count for day, count in zip(row.dates, row.visitors, strict=True) if day in totals}
            for row in rows
            if row.dimension == total_row.dimension and row.value is not None
        }
        breakdowns[total_row.dimension] = BreakdownHistory(totals, segments, set(total_row.provisional_dates or ()))
    return breakdowns


def _drop_repetitions(findings: Sequence[Finding]) -> list[Finding]:
    """Return `findings` without those that a finding of a later date continues."""
    return [
        finding
        for finding in findings
        if not any(
            (later.funnel_step_id, later.dimension, later.value)
            == (finding.funnel_step_id, finding.dimension, finding.value)
            and later.since <= finding.date < later.date
            for later in findings
        )
    ]


def _describe_missing_data(history: StepHistory, settings: Settings, day: date) -> str | None:
    """Return why the step, or some of its breakdowns, cannot be tested on `day`."""

    def is_testable(dates: Collection[date], provisional_dates: Collection[date]) -> bool:
        baseline = DateRange(day - BASELINE_DAYS * DAY, day - DAY)
        baseline_count = sum(other in dates and other not in provisional_dates for other in baseline)
        return day in dates and baseline_count >= MIN_BASELINE_DAYS

    requirement = (
        f"needs counts without a data-quality flag on {day}, "
        f"and on {MIN_BASELINE_DAYS} final days of the {BASELINE_DAYS} before it"
    )
    if not is_testable(history.visitors, history.provisional_dates):
        return f"{history.step.name} was not tested. That {requirement}."
    missing_dimensions = [
        dimension
        for dimension in (() if history.step.is_from_table else settings.funnels.breakdowns)
        if not (breakdown := history.breakdowns.get(dimension))
        or not is_testable(breakdown.totals, breakdown.provisional_dates)
    ]
    if missing_dimensions:
        return f"{history.step.name} was not tested by {', '.join(missing_dimensions)}. A breakdown {requirement}."
    return None
