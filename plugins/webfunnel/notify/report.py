"""The report of one run, for any of the DAGs."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from urllib.parse import urlencode, urljoin

from webfunnel.dates import format_date_ranges, group_consecutive_dates
from webfunnel.formatting import abbreviate_names, format_count
from webfunnel.funnel.findings import Finding, format_finding, format_headline
from webfunnel.funnel.metrics import Segment
from webfunnel.funnel.summary import FunnelSummary
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.results import ErrorDetails, LoadResult

DAY_STATUS_LABELS = {
    DayStatus.LOADED: "Loaded",
    DayStatus.NO_ACTIVITY: "Stored as 0, as the source has nothing at all for them",
    DayStatus.RETAINED: "Kept as stored, as the source no longer has them",
    DayStatus.UNAVAILABLE: "Not available from the source",
    DayStatus.PENDING: "Nothing in the source yet, so still pending",
    DayStatus.STALE_FETCH: "Left to a newer run",
}
QUALITY_FLAG_LABELS = {
    "provisional": "Provisional, as GA may revise a day for 48 hours",
    "not_daily": "Provisional, as Google has not created the daily table",
    "still_converting": "Conversions may still arrive",
    "sampled": "Sampled by GA, so estimates",
    "thresholded": "Thresholded by GA, which may withhold small counts",
    "other_row": "Partly rolled into GA's (other) row, so possibly too low",
    "partial": "Partial, as the source may lack a part of the day or period",
}
MAX_SUMMARY_REASONS = 20
MAX_FINDINGS_SHOWN = 10
LATE_DATE_TITLE = re.compile(r"(\d{4}-\d\d-\d\d) is late")


@dataclass(frozen=True)
class FailedTask:
    """A task that failed, named after its job."""

    name: str
    error: ErrorDetails
    log_url: str
    days: str = ""


@dataclass(frozen=True)
class DateStatusLine:
    """The items that have one status or data-quality flag on the same dates."""

    label: str
    dates: str
    item_names: str


@dataclass(frozen=True)
class FindingLine:
    """A finding in words, with the URL of its day and segment in the web UI."""

    text: str
    url: str


@dataclass(frozen=True)
class UndeliveredEmail:
    """The summary of an email that could not be sent. Its field names are stored in an Airflow Variable."""

    run_url: str
    headline: str
    reasons: list[str]

    def has_same_content(self, other: "UndeliveredEmail") -> bool:
        """Return whether the two differ only in their runs."""
        return (self.headline, self.reasons) == (other.headline, other.reasons)


@dataclass(frozen=True, kw_only=True)
class RunReport:
    """The content of a run's notifications, or of a command's output after a load."""

    dag_id: str = ""
    run_url: str = ""
    pipeline_name: str = ""
    noun: str
    """What the DAG loads, such as "step"."""
    empty_message: str = ""
    """Shown if there are no results and no errors."""
    results: Sequence[LoadResult] = ()
    failed_tasks: Sequence[FailedTask] = ()
    funnels: Sequence[FunnelSummary] = ()
    findings: Sequence[Finding] = ()
    """Most significant first."""
    notes: Sequence[str] = ()
    alerts: Mapping[str, str] = field(default_factory=dict)
    """Conditions that need attention although no task failed, as a hint by title."""
    undelivered_emails: Sequence[UndeliveredEmail] = ()
    """From earlier runs."""
    message_noun: str = "email"

    @property
    def needs_attention(self) -> bool:
        return bool(self.failed_tasks or self.alerts)

    @property
    def subject(self) -> str:
        if not self.undelivered_emails:
            return self._headline
        count = format_count(len(self.undelivered_emails), f"earlier {self.message_noun}")
        return f"{self._headline}; {count} not sent"

    @property
    def summary(self) -> UndeliveredEmail:
        """What the next email says about this one, if it cannot be sent."""
        reasons = [
            f"{abbreviate_names([task.name for task in tasks])}: {error.cause} {error.hint}"
            for error, tasks in self.errors
        ]
        reasons += [line.text for line in self.finding_lines]
        reasons += [f"{item_names}: {warning}" for item_names, warning in self.warnings]
        return UndeliveredEmail(self.run_url, self._headline, reasons[:MAX_SUMMARY_REASONS])

    @property
    def finding_lines(self) -> list[FindingLine]:
        """The most significant findings. Each names its funnel if there are several."""
        lines = []
        for finding in self.findings[:MAX_FINDINGS_SHOWN]:
            prefix = f"{finding.funnel} / " if len(self.funnels) > 1 else ""
            segment = {"segment": Segment(finding.dimension, finding.value or "")} if finding.dimension else {}
            url = self.build_funnel_url(finding.funnel, finding.date, **segment)
            lines.append(FindingLine(prefix + format_finding(finding), url))
        if hidden_count := len(self.findings) - len(lines):
            text = f"{format_count(hidden_count, 'more finding')}: see the table funnel_anomalies, or the charts."
            lines.append(FindingLine(text, self._build_view_url("")))
        return lines

    @property
    def errors(self) -> list[tuple[ErrorDetails, list[FailedTask]]]:
        """Each distinct error, with the tasks that it failed."""
        tasks_by_error: dict[tuple[str, str], list[FailedTask]] = defaultdict(list)
        for task in self.failed_tasks:
            tasks_by_error[task.error.cause, task.error.hint].append(task)
        return [(tasks[0].error, tasks) for tasks in tasks_by_error.values()]

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """Each distinct warning, after the names of the items that have it."""
        names_by_warning: dict[str, list[str]] = defaultdict(list)
        for title, hint in merge_late_dates(self.alerts).items():
            names_by_warning[hint].append(title)
        for result in self.results:
            for warning in result.warnings:
                names_by_warning[warning].append(result.name)
        return [(self._format_item_names(names), warning) for warning, names in names_by_warning.items()]

    @property
    def table_summaries(self) -> list[str]:
        return [f"{result.name} → {result.summary}" for result in self.results if result.summary]

    @property
    def date_lines(self) -> list[DateStatusLine]:
        """The statuses and data-quality flags of the dates. Items with the same dates share a line."""
        names_by_line: dict[tuple[str, str], list[str]] = defaultdict(list)
        for status, label in DAY_STATUS_LABELS.items():
            for result in self.results:
                names_by_line[label, format_date_ranges(result.days.get(status, ()))].append(result.name)
        for flag, label in QUALITY_FLAG_LABELS.items():
            for result in self.results:
                names_by_line[label, format_date_ranges(result.quality_flags.get(flag, ()))].append(result.name)
        return [
            DateStatusLine(label, dates, self._format_item_names(names))
            for (label, dates), names in names_by_line.items()
            if dates
        ]

    @property
    def health_url(self) -> str:
        return self._build_view_url("health")

    def build_funnel_url(self, funnel: str, day: date, **query: object) -> str:
        """Return the URL of that funnel and day in the web UI."""
        return self._build_view_url("", funnel=funnel, period="day", date=day, **query)

    @property
    def _headline(self) -> str:
        if self.failed_tasks:
            headline = f"{self.dag_id} failed: {abbreviate_names([task.name for task in self.failed_tasks])}"
            return f"{headline}; {self._finding_headline}" if self.findings else headline
        if self.alerts:
            return f"{self.dag_id}: {abbreviate_names(list(merge_late_dates(self.alerts)))}"
        if not self.results:
            return f"{self.dag_id} succeeded: no {self.noun}s to load"
        warning_count = f", {format_count(len(self.warnings), 'warning')}" if self.warnings else ""
        return (
            f"{self.dag_id} succeeded: {self._finding_headline if self.findings else self._load_status}{warning_count}"
        )

    @property
    def _finding_headline(self) -> str:
        other_count = len(self.findings) - 1
        return format_headline(self.findings[0]) + (
            f", {format_count(other_count, 'more finding')}" if other_count else ""
        )

    @property
    def _load_status(self) -> str:
        last_dates = [dates.last for result in self.results for dates in result.days.get(DayStatus.LOADED, ())]
        if not last_dates:
            return f"{self._item_counts} had no data to load"
        last_date = max(last_dates)
        pending_count = sum(
            any(last_date in dates for dates in result.days.get(DayStatus.PENDING, ())) for result in self.results
        )
        loaded_count = f"{len(self.results) - pending_count} of " if pending_count else ""
        return f"{loaded_count}{self._item_counts} loaded through {last_date}"

    @property
    def _item_counts(self) -> str:
        counts_by_noun = Counter(result.noun or self.noun for result in self.results)
        return " and ".join(format_count(count, noun) for noun, count in counts_by_noun.items())

    def _build_view_url(self, path: str, **query: object) -> str:
        # A run is at dags/<dag>/runs/<run> under Airflow's base URL, which may have a path of its own.
        url = urljoin(self.run_url, f"../../../webfunnel/{path}")
        query |= {"pipeline": self.pipeline_name} if self.pipeline_name else {}
        return f"{url}?{urlencode(query)}" if query else url

    def _format_item_names(self, names: Sequence[str]) -> str:
        is_every_item = len(names) > 1 and list(names) == [result.name for result in self.results]
        return f"all {self._item_counts}" if is_every_item and not self.failed_tasks else ", ".join(names)


def merge_late_dates(alerts: Mapping[str, str]) -> dict[str, str]:
    """Return `alerts` with one title for all late dates, which lists them as ranges.

    The export raises an alert per date, so that each date is reported once.
    """
    late_dates = {
        title: date.fromisoformat(match[1]) for title in alerts if (match := LATE_DATE_TITLE.fullmatch(title))
    }
    if len(late_dates) <= 1:
        return dict(alerts)
    ranges = ", ".join(map(str, group_consecutive_dates(late_dates.values())))
    other_alerts = {title: hint for title, hint in alerts.items() if title not in late_dates}
    return {f"{ranges} are late": alerts[next(iter(late_dates))], **other_alerts}
