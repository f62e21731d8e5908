"""Each source's calendar: which dates are loaded, provisional or missing."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from webfunnel.ads.coverage import read_expected_accounts
from webfunnel.ads.spec import BUILT_IN_QUERY, QuerySpec, get_ads_settings, read_query_specs
from webfunnel.dates import DateRange, get_last_complete_date, group_consecutive_dates
from webfunnel.funnel.descriptions import compute_definition_hashes
from webfunnel.funnel.steps import get_display_names, is_split_by_campaign, read_steps
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.loads.state import LoadKey
from webfunnel.reports.query import is_incremental
from webfunnel.reports.spec import ReportSpec, read_report_specs


class CalendarDay(NamedTuple):
    status: str
    detail: str = ""


@dataclass(frozen=True)
class Calendar:
    days: Mapping[date, CalendarDay]
    """Dates outside the source's history have no entry."""
    incomplete_names: Sequence[str] = ()
    """The names of the items that have pending dates. Empty if all items do."""

    @property
    def status_counts(self) -> Counter[str]:
        return Counter(day.status for day in self.days.values())

    @property
    def pending_ranges(self) -> list[DateRange]:
        return group_consecutive_dates(
            day for day, entry in self.days.items() if entry.status in ("missing", "partial")
        )


class ExpectedItem(NamedTuple):
    """A step, report or account that should have load state from `start_date` on."""

    name: str
    key: LoadKey
    start_date: date
    definition_hash: str | None = None


class CalendarReader:
    """Reads the calendars of one date range. It writes nothing."""

    def __init__(self, context: LoadContext, date_range: DateRange) -> None:
        self.db, self.settings, self.now = context.db, context.settings, context.logical_time
        self.date_range = date_range
        # A run that has an end date reads the default history start without storing it.
        self.history_start = replace(context, run=replace(context.run, end_date=self.now.date())).history_start
        self.last_complete_date = get_last_complete_date(self.now, get_time_zone(self.db, self.settings))

    def read_step_calendar(self) -> Calendar:
        """Return the calendar of the active steps and their campaign splits, under their current definitions."""
        names = get_display_names([step for step in read_steps(self.db) if step.active])
        items = []
        for step, definition_hash in compute_definition_hashes(self.db, self.settings, list(names)).items():
            items.append(item := ExpectedItem(names[step], step.load_key, self.history_start, definition_hash))
            if is_split_by_campaign(step, self.settings):
                items.append(item._replace(name=f"{item.name} by campaign", key=step.split_load_key))
        return self._read_load_state(items, self.last_complete_date)

    def read_report_calendar(self) -> Calendar:
        """Return the calendar of the incremental reports. Snapshots have no dates."""
        specs = [spec for spec in read_report_specs(self.settings).values() if isinstance(spec, ReportSpec)]
        items = [
            ExpectedItem(
                spec.name, LoadKey("report", f"{spec.table} {property_id}"), spec.history_start or self.history_start
            )
            for spec in filter(is_incremental, specs)
            for property_id in spec.get_property_ids(self.settings)
        ]
        return self._read_load_state(items, self.last_complete_date)

    def read_ads_calendar(self) -> Calendar:
        """Return the calendar of campaign spend, for the accounts that are being loaded or that the settings select."""
        spec = read_query_specs(self.settings)[BUILT_IN_QUERY]
        query_start = spec.history_start if isinstance(spec, QuerySpec) else None
        start_date = query_start or get_ads_settings(self.settings).history_start or self.history_start
        accounts = self.db.execute_file("ui/ads_accounts").fetchall()
        last_dates = [get_last_complete_date(self.now, ZoneInfo(account.time_zone)) for account in accounts]
        names_by_item = {
            f"ads_{BUILT_IN_QUERY} {account.customer_id}": str(account)
            for account in read_expected_accounts(self.db, self.settings)
        } | {account.item: account.name for account in accounts}
        items = [ExpectedItem(name, LoadKey("ads", item), start_date) for item, name in names_by_item.items()]
        return self._read_load_state(items, min(last_dates, default=self.last_complete_date))

    def read_export_calendar(self) -> Calendar:
        """Return the calendar of the event store, from its first stored date."""
        statuses = {
            row.date: "provisional" if row.provisional else "loaded" for row in self.db.execute_file("ui/export_days")
        }
        history = DateRange(min(statuses, default=self.last_complete_date), self.last_complete_date)
        dates = [day for day in self.date_range if day in statuses or day in history]
        return Calendar({day: CalendarDay(statuses.get(day, "missing")) for day in dates})

    def _read_load_state(self, items: Sequence[ExpectedItem], last_date: date) -> Calendar:
        date_range = self.date_range.truncate_at(last_date)
        rows = self.db.execute_file(
            "ui/load_state_counts",
            kinds=[item.key.kind for item in items],
            items=[item.key.item for item in items],
            definition_hashes=[item.definition_hash for item in items],
            start_dates=[item.start_date for item in items],
            first=date_range.first,
            last=date_range.last,
        ).fetchall()
        rows_by_date = {row.date: row for row in rows}
        entry_counts = {row.item_number: row.entry_count for row in rows}
        start_dates = sorted(item.start_date for item in items)
        days = {
            day: _build_calendar_day(rows_by_date.get(day), expected_count)
            for day in date_range
            if (expected_count := bisect_right(start_dates, day))
        }
        incomplete_names = [
            item.name
            for number, item in enumerate(items, 1)
            if entry_counts.get(number, 0) < len(DateRange(max(item.start_date, date_range.first), date_range.last))
        ]
        return Calendar(days, list(dict.fromkeys(incomplete_names)) if len(incomplete_names) < len(items) else ())


def _build_calendar_day(row: Any, expected_count: int) -> CalendarDay:
    if row is None:
        return CalendarDay("missing")
    if row.entry_count < expected_count:
        return CalendarDay("partial", f"{row.entry_count} of {expected_count} loaded")
    if row.unavailable_count == expected_count:
        return CalendarDay("unavailable")
    detail = f"not available for {row.unavailable_count} of {expected_count}" if row.unavailable_count else ""
    return CalendarDay("provisional" if row.provisional else "loaded", detail)
