"""The Funnel view: each step's visitors in a day, week or month, with changes and trends."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel, Field

from webfunnel.dates import DAY, DateRange, get_calendar_period
from webfunnel.funnel.comparison import compare_segments, estimate_conversion
from webfunnel.funnel.descriptions import compute_definition_hashes
from webfunnel.funnel.findings import Finding, format_finding, format_headline, read_findings
from webfunnel.funnel.metrics import (
    FunnelMetrics,
    PeriodMetric,
    Segment,
    StepMetrics,
    describe_visitors,
    list_segments,
    read_funnel_metrics,
)
from webfunnel.funnel.periods import Grain
from webfunnel.funnel.status import FunnelStatus, read_funnel_status
from webfunnel.funnel.steps import Step, read_steps
from webfunnel.problems import format_suggestion
from webfunnel.ui.backend import FUNNEL_DAG
from webfunnel.ui.charts import MAX_LINES, Chart, add_marks, build_line, build_line_chart, build_sparkline
from webfunnel.ui.date_presets import read_date_presets
from webfunnel.ui.request_context import FunnelReadContext, RequestContext

DateParameter = Annotated[date, Field(ge=date(2000, 1, 1), lt=date(3000, 1, 1))]
CSV_HEADER = (
    *("funnel", "counting", "period", "period_start", "through", "step", "name", "visitors", "metric"),
    *("conversion", "conversion_from_first", "drop_off", "marks"),
)
SegmentParameter = Annotated[str, Field(pattern=r"^([^=\x00]+==[^\x00]*)?$")]
SEGMENT_CSV_HEADER = ("dimension", "value", "conversion_lower_bound", "conversion_upper_bound")
MAX_FINDINGS_PER_POINT = 3
PRESET_GRAINS: dict[str, Grain] = {"Yesterday": "day", "Last week": "week", "Last month": "month"}

router = APIRouter()


class FunnelQuery(BaseModel):
    funnel: str | None = None
    period: Grain = "day"
    date: DateParameter | None = None
    segment: SegmentParameter = ""
    compare: SegmentParameter = ""


@dataclass(frozen=True)
class FunnelViewModel:
    funnels: list[str]
    funnel: str | None = None
    metrics: FunnelMetrics | None = None
    status: FunnelStatus | None = None
    presets: Mapping[str, DateRange] = field(default_factory=dict)
    segments: Sequence[Segment] = ()
    """Those that the user can select."""
    segment: Segment | None = None
    """The one that `metrics` counts."""
    compared_segment: Segment | None = None
    compared_metrics: FunnelMetrics | None = None
    has_table_step: bool = False
    findings: Sequence[Finding] = ()
    """Those of the trend's dates that concern the segment or a whole step."""


@router.get("/")
def show_funnel(context: FunnelReadContext, query: Annotated[FunnelQuery, Query()]) -> Response:
    """Return the view or, if the funnel has no values, what to do next."""
    view = _read_view_model(context, query)
    if not (metrics := view.metrics) or not (status := view.status) or not status.latest_start:
        return context.render_template("funnel_empty", view=view, query=query, dag=context.read_dag_state(FUNNEL_DAG))
    period, today = metrics.periods[-1], context.backend.get_current_time().date()
    return context.render_template(
        "funnel",
        view=view,
        query=query,
        period=period,
        stale_warnings=status.list_warnings(today),
        is_latest_final=period.first == status.final_start and not metrics.missing_names,
        newer_periods=_list_newer_periods(period, status.latest_start, query.period, context.settings.first_weekday),
        preset_grains={view.presets[label]: grain for label, grain in PRESET_GRAINS.items()},
        comparison=list(compare_segments(metrics, view.compared_metrics)) if view.compared_metrics else [],
        metric_note=describe_visitors([metrics]),
        previous_date=metrics.periods[-2].first,
        next_date=period.last + DAY if period.last < status.latest_start else None,
        sparklines=[build_sparkline([value.visitors for value in step.trend]) for step in metrics.steps],
        findings=[
            (
                format_finding(finding),
                finding.date,
                finding.dimension and Segment(finding.dimension, finding.value or ""),
            )
            for finding in view.findings
            if finding.date in period
        ],
        charts=_build_charts(metrics, view.findings),
    )


@router.get("/funnel.csv")
def download_funnel(context: FunnelReadContext, query: Annotated[FunnelQuery, Query()]) -> Response:
    """Return the view's values, and those of its trends, as CSV."""
    view = _read_view_model(context, query)
    if not (metrics := view.metrics):
        raise HTTPException(404, "There are no values to download yet.")
    change_columns = [f"change_vs_{label.replace(' ', '_')}" for label in metrics.comparison_labels]
    if metrics.compared_ranges:
        change_columns = [f"daily_average_{change_columns[0]}_first_{len(metrics.compared_ranges[0])}_days"]
    metrics_by_segment = {view.segment: metrics}
    if view.compared_metrics:
        metrics_by_segment[view.compared_segment] = view.compared_metrics
    rows = (
        (view.funnel, "independent", query.period, *cells)
        for segment, segment_metrics in metrics_by_segment.items()
        for cells in _iter_csv_rows(segment_metrics, segment)
    )
    header = [*CSV_HEADER, *change_columns, *(SEGMENT_CSV_HEADER if view.segment else ())]
    if view.segment and query.period != "day":
        header[header.index("visitors")] = "daily_visitors_summed"
    return context.render_csv(f"{view.funnel} {query.period} {metrics.periods[-1].first}", header, rows)


def select_funnel(
    context: RequestContext, steps: Sequence[Step], requested_name: str | None, preferred_names: Sequence[str] = ()
) -> tuple[list[str], list[Step]]:
    """Return the names of all funnels, and the active steps of one.

    That is the requested funnel, the remembered one, one of `preferred_names` or the first, in this order.
    """
    funnels = list(dict.fromkeys(step.funnel for step in steps if step.active))
    if requested_name is not None and requested_name not in funnels:
        hint = format_suggestion(requested_name, funnels, "It may have been renamed.")
        raise HTTPException(404, f"No funnel with active steps is called {requested_name!r}. {hint}")
    default_name = min(funnels, key=lambda name: name not in preferred_names, default=None)
    name = context.select_funnel_name(requested_name, funnels) or default_name
    return funnels, [step for step in steps if step.active and step.funnel == name]


def _read_view_model(context: RequestContext, query: FunnelQuery) -> FunnelViewModel:
    with context.open_warehouse() as db, db.transaction():
        funnels, steps = select_funnel(context, read_steps(db), query.funnel)
        if not steps:
            return FunnelViewModel(funnels)
        status = read_funnel_status(db, steps, query.period)
        if not status.default_start:
            return FunnelViewModel(funnels, steps[0].funnel)
        day = query.date or status.default_start
        definition_hashes = compute_definition_hashes(db, context.settings, steps)
        read_metrics = partial(
            read_funnel_metrics, db, definition_hashes, query.period, day, context.settings.first_weekday
        )
        segment, compared_segment = _select_segments(query, context.settings.funnels.breakdowns)
        metrics = read_metrics(segment=segment)
        trend_days = DateRange(metrics.periods[0].first, metrics.periods[-1].last)
        recent_days = DateRange(metrics.periods[-2].first, metrics.periods[-1].last)
        segments = list_segments(db, steps, context.settings.funnels.breakdowns, recent_days)
        presets = {label: days for label, days in read_date_presets(context, db).items() if label in PRESET_GRAINS}
        return FunnelViewModel(
            funnels,
            steps[0].funnel,
            metrics,
            status,
            presets,
            segments=list(dict.fromkeys(filter(None, [*segments, segment, compared_segment]))),
            segment=segment,
            compared_segment=compared_segment,
            compared_metrics=read_metrics(segment=compared_segment) if compared_segment else None,
            has_table_step=any(step.is_from_table for step in steps),
            findings=[
                finding
                for finding in read_findings(db, steps[0].funnel, trend_days)
                if not (segment and finding.dimension) or (finding.dimension, finding.value) == segment
            ],
        )


def _select_segments(query: FunnelQuery, dimensions: Sequence[str]) -> tuple[Segment | None, Segment | None]:
    """Return the requested segment, and the one to compare it with.

    That is None unless it is another value of the same dimension: the intervals require separate groups of visitors.
    """
    if not query.segment:
        return None, None
    segment, other = (Segment(*text.partition("==")[::2]) for text in (query.segment, query.compare))
    if segment.dimension not in dimensions:
        hint = format_suggestion(segment.dimension, dimensions, "Add it there, and the next run loads it.")
        raise HTTPException(404, f"funnels.breakdowns does not list {segment.dimension!r}. {hint}")
    return segment, other if other.dimension == segment.dimension and other != segment else None


def _list_newer_periods(period: DateRange, latest_start: date, grain: Grain, first_weekday: int) -> list[DateRange]:
    """Return those of the two latest periods that follow `period`. The latest alone may have only just begun."""
    latest_periods = [get_calendar_period(grain, day, first_weekday) for day in (latest_start - DAY, latest_start)]
    return [newer_period for newer_period in latest_periods if newer_period.first > period.last]


def _build_charts(metrics: FunnelMetrics, findings: Sequence[Finding]) -> tuple[Chart, Chart]:
    """Return the charts of visitors and of conversion. They omit the periods before the first value."""

    def format_flags(*values: PeriodMetric) -> str:
        return ", ".join(dict.fromkeys(flag for value in values for flag in value.quality_flags)).replace("_", " ")

    steps = metrics.steps[:MAX_LINES]
    values_by_period = enumerate(zip(*(step.trend for step in steps), strict=True))
    start = next(
        (index for index, values in values_by_period if any(value.visitors is not None for value in values)), 0
    )
    visitor_lines, conversion_lines = [], []
    for colour_index, step in enumerate(steps):
        trend = step.trend[start:]
        visitors = (value.visitors for value in trend)
        step_findings = [finding for finding in findings if finding.funnel_step_id == step.funnel_step_id]
        marks = [
            [format_headline(finding) for finding in step_findings if finding.date in period][:MAX_FINDINGS_PER_POINT]
            for period in metrics.periods[start:]
        ]
        visitor_lines.append(add_marks(build_line(step.name, colour_index, visitors, map(format_flags, trend)), marks))
        if step.previous_step:
            previous_trend = step.previous_step.trend[start:]
            rates = map(PeriodMetric.compute_ratio_to, trend, previous_trend)
            line = build_line(step.name, colour_index, rates, map(format_flags, trend, previous_trend))
            conversion_lines.append(add_marks(line, marks))
    dates = [period.first for period in metrics.periods[start:]]
    return build_line_chart(dates, visitor_lines), build_line_chart(dates, conversion_lines, percent=True)


def _iter_csv_rows(metrics: FunnelMetrics, segment: Segment | None) -> Iterator[tuple[object, ...]]:
    """Yield the rows of the selected period, then those of the earlier periods that have a value."""
    for offset, period in enumerate(reversed(metrics.periods), 1):
        for number, step in enumerate(metrics.get_steps_at(-offset), 1):
            if (value := step.current).visitors is None and offset > 1:
                continue
            conversion_from_first = value.compute_ratio_to(metrics.steps[0].trend[-offset])
            changes = [change and change.rate for change in step.changes]
            yield (
                *(period.first, value.through, number, step.name, value.visitors, value.metric),
                *(step.conversion, conversion_from_first, step.drop_off, " ".join(value.quality_flags), *changes),
                *((*segment, *_get_conversion_bounds(step)) if segment else ()),
            )


def _get_conversion_bounds(step: StepMetrics) -> tuple[float | None, float | None]:
    estimate = estimate_conversion(step.current, step.previous_step.current) if step.previous_step else None
    return estimate.interval if estimate and estimate.interval else (None, None)
