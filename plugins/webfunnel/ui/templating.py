"""The Jinja environment, and its filters that format numbers and times."""

from datetime import UTC, datetime

from jinja2 import Environment, PackageLoader, StrictUndefined

from webfunnel.formatting import format_date
from webfunnel.funnel.metrics import INDEPENDENT_STEPS_NOTE, compute_ratio
from webfunnel.notify.report import QUALITY_FLAG_LABELS
from webfunnel.ui.backend import ADS_DAG, ANALYSES_DAG, FUNNEL_DAG

MISSING_VALUE = "\N{EN DASH}"
FLAG_LABELS = QUALITY_FLAG_LABELS | {
    "provisional": "Under 48 hours old or not over yet, so it may still change",
    "imported": "Imported, not fetched from GA",
    "old_definition": "Counted before the step was changed; the next run reloads it",
    "window_open": "Some of these users still have time to convert",
    "unknown_days": "Not known for some days, whose spend is left out of the ratio",
    "missing_spend": "Spend is not loaded for some days, which are left out of the ratio",
    "days_without_spend": "Includes days on which the campaign has no spend",
}


def format_duration(seconds: float | None) -> str:
    """Return `seconds` in its two largest units, such as "1 h 2 min"."""
    if seconds is None:
        return MISSING_VALUE
    total_seconds = round(seconds)
    for unit, size, next_unit, next_size in (("d", 86_400, "h", 3_600), ("h", 3_600, "min", 60), ("min", 60, "s", 1)):
        if total_seconds >= size:
            remainder = total_seconds % size // next_size
            return f"{total_seconds // size} {unit}" + (f" {remainder} {next_unit}" if remainder else "")
    return f"{total_seconds} s"


def format_timestamp(value: datetime) -> str:
    """Return a timestamp such as "9 Mar 2026, 06:00 UTC"."""
    value = value.astimezone(UTC)
    return f"{format_date(value)}, {value:%H:%M} UTC"


TEMPLATES = Environment(
    loader=PackageLoader("webfunnel.ui"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals |= {
    "ADS_DAG": ADS_DAG,
    "ANALYSES_DAG": ANALYSES_DAG,
    "FUNNEL_DAG": FUNNEL_DAG,
    "compute_ratio": compute_ratio,
    "INDEPENDENT_STEPS_NOTE": INDEPENDENT_STEPS_NOTE,
    "FLAG_LABELS": FLAG_LABELS,
}
TEMPLATES.filters |= {
    "format_number": lambda number: MISSING_VALUE if number is None else f"{number:,}",
    "format_money": lambda amount: MISSING_VALUE if amount is None else f"{amount:,.2f}",
    "format_percent": lambda ratio: MISSING_VALUE if ratio is None else f"{ratio:.1%}",
    "format_duration": format_duration,
    "format_date": format_date,
    "format_timestamp": format_timestamp,
}
