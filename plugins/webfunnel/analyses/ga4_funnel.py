"""GA4's funnel report, converted to the rows of a funnel that is computed from the export."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from webfunnel.analyses.funnel_steps import parse_step
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import Funnel, list_keys
from webfunnel.dates import DateRange
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.funnel_report import MAX_BREAKDOWN_VALUES, fetch_ordered_funnel
from webfunnel.ga4.responses import is_provisional
from webfunnel.problems import Problem
from webfunnel.settings import Settings

SOURCE_NOTE = "This is GA4's funnel report: it counts active users, and only dates in the property's retention period."


def fetch_ga4_funnel(
    client: GA4Client,
    settings: Settings,
    spec: Funnel,
    days: DateRange,
    step_window: timedelta | None,
    time_zone: ZoneInfo,
    now: datetime,
) -> AnalysisResult:
    """Return the funnel from `runFunnelReport`. Raise `Problem` if the report is empty, so stored rows are kept."""
    steps = [parse_step(step, settings.field_map) for step in spec.steps]
    breakdown = next(iter(list_keys(spec.by)), None)
    report = fetch_ordered_funnel(
        client, settings.property_id, steps, days, breakdown=breakdown, strict=spec.strict, step_window=step_window
    )
    if not report.rows:
        raise Problem(
            f"GA4 returned no users for this funnel in {days}, so any stored rows were kept.",
            "Check the first step for typos, and that the dates are within the property's retention period.",
        )
    rows = [
        {"breakdown": value, "step": step, "name": steps[step - 1][0], "users": user_count, "window_open": False}
        for step, value, user_count in report.rows
    ]
    notes = [SOURCE_NOTE]
    if report.sampled_share < 1:
        notes.append(f"GA4 sampled {report.sampled_share:.0%} of the events, so the counts are estimates.")
    if report.has_omitted_values:
        notes.append(f"GA4 returns only the {MAX_BREAKDOWN_VALUES} largest values of {breakdown}.")
    if empty_step := next((row["name"] for row in rows if row["breakdown"] is None and not row["users"]), None):
        notes.append(f"No user reached {empty_step}. GA4 also returns 0 for an unknown event, so check it for typos.")
    return AnalysisResult({}, rows, days, notes, provisional=is_provisional(days.last, time_zone, now))
