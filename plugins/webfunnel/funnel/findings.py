"""The findings of the diagnosis: their wording, and their rows in `funnel_anomalies`."""

import datetime
from dataclasses import dataclass
from enum import StrEnum

from webfunnel.dates import DateRange
from webfunnel.terminal import escape_control_characters
from webfunnel.warehouse.db import Warehouse

MAX_VALUE_LENGTH = 80
# The values of these dimensions need no dimension name in a sentence.
PLURAL_NOUNS = {
    "deviceCategory": "devices",
    "browser": "browsers",
    "country": "countries",
    "operatingSystem": "operating systems",
    "sessionDefaultChannelGroup": "channels",
}


class FindingKind(StrEnum):
    """The values are stored in `funnel_anomalies.kind`."""

    CONVERSION = "conversion"
    """One segment's conversion from the previous step fell."""
    TRAFFIC = "traffic"
    """One segment's visitors fell at a step that has no previous step with breakdowns."""
    MIX = "mix"
    """The step's conversion fell because the previous step's visitors shifted between segments."""
    ALL_SEGMENTS = "all_segments"
    """The step fell, and so did its segments."""
    STEP = "step"
    """The step fell, and its breakdowns are missing or too small to tell in which segments."""


@dataclass(frozen=True)
class Finding:
    """A significant drop at one step on one date."""

    date: datetime.date
    funnel: str
    funnel_step_id: int
    name: str
    kind: FindingKind
    dimension: str | None
    value: str | None
    expected: float
    """Visitors: the segment's for `CONVERSION` and `TRAFFIC`, and otherwise the whole step's."""
    actual: int
    score: float
    """The number of standard deviations by which `actual` is below `expected`."""
    others_normal: bool
    """Whether the dimension's segments that have no finding were normal."""
    provisional: bool
    since: datetime.date
    """The first of the consecutive dates that have this drop."""

    @property
    def is_continuing(self) -> bool:
        """Whether the drop began before `date`."""
        return self.since < self.date


def format_headline(finding: Finding) -> str:
    """Return the finding as one sentence of plain text, without its full stop."""
    labels = ["provisional"] * finding.provisional + ["continuing"] * finding.is_continuing
    return _format_counts(finding) + (f" ({', '.join(labels)})" if labels else "")


def format_finding(finding: Finding) -> str:
    """Return the finding and its explanation as one line of plain text."""
    sentences = [f"{_format_counts(finding)}.", _format_explanation(finding)]
    if finding.is_continuing:
        sentences.append(f"The drop is continuing since {_format_date(finding.since)}.")
    if finding.provisional:
        sentences.append("The day is provisional, so GA4 may still revise it.")
    return " ".join(sentences)


def read_findings(db: Warehouse, funnel: str, dates: DateRange) -> list[Finding]:
    """Return the stored findings of the funnel's active steps, most significant first."""
    rows = db.execute_file("funnel/read_findings", funnel=funnel, first_date=dates.first, last_date=dates.last)
    return [Finding(**row._asdict() | {"kind": FindingKind(row.kind)}) for row in rows]


def _format_counts(finding: Finding) -> str:
    expected = round(finding.expected)
    counts = (
        f"{finding.actual:,} visitor{'' if finding.actual == 1 else 's'} on {_format_date(finding.date)}, "
        f"where {expected:,} {'was' if expected == 1 else 'were'} expected"
    )
    name = escape_control_characters(finding.name)
    if finding.kind in (FindingKind.CONVERSION, FindingKind.TRAFFIC):
        return f"{name}: {_format_segment(finding)} had {counts}"
    if finding.kind is FindingKind.MIX:
        return f"{name}: a change in the traffic mix left {counts}"
    return f"{name}: {'all segments fell' if finding.kind is FindingKind.ALL_SEGMENTS else 'the step fell'} to {counts}"


def _format_explanation(finding: Finding) -> str:
    if finding.kind is FindingKind.MIX:
        return f"The share of {_format_segment(finding)} at the previous step explains most of it."
    if finding.dimension is None:
        return "Check whether the step's page or tracking changed."
    noun = PLURAL_NOUNS.get(finding.dimension, "values")
    return f"Other {noun} were normal." if finding.others_normal else f"Other {noun} fell too, but less."


def _format_segment(finding: Finding) -> str:
    value = escape_control_characters(finding.value or "")  # anyone can send GA4 a value
    value = value if len(value) <= MAX_VALUE_LENGTH else f"{value[: MAX_VALUE_LENGTH - 1]}…"
    return value if finding.dimension in PLURAL_NOUNS and value[:1].isalnum() else f'{finding.dimension} "{value}"'


def _format_date(day: datetime.date) -> str:
    return f"{day.day} {day:%B}"
