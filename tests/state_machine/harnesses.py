"""One interface to a step, a report and an Ads query: define the item, fill its source, and read its rows."""

from datetime import date

from sandbox.ads import Account, make_fact
from sandbox.events import Event, make_events
from tests.state_machine.model import (
    DEFINITIONS,
    HISTORY_START,
    INEXACT_FLAGS,
    LOOKBACK_DAYS,
    Period,
    Row,
    get_count,
)
from tests.support import PROPERTY_ID, Database, SourceHarness
from webfunnel.ads.source import AdsSource
from webfunnel.dates import DateRange
from webfunnel.funnel.source import FunnelSource
from webfunnel.reports.source import ReportSource

ITEM_NAME = "subject"
CUSTOMER_ID = "1234567890"
EVENT_NAMES = ("purchase", "sign_up")
SAMPLE_SIZE = 7  # a date has 1, 6, 8 or 10 events, so some dates are sampled even when requested alone
RETAINED_FROM = date(2026, 2, 18)


class ItemHarness(SourceHarness, Database):
    """A new schema and a new source. `date_columns` names the date column of each table that stores the item."""

    quality_flags = ()

    def __init__(self, url, server, clock):
        super().__init__(url)
        self.migrate()
        self.server, self.clock, self.sleep_durations = server, clock, []
        self.options = {"property_id": PROPERTY_ID, "history_start": HISTORY_START}

    def set_quality_flag(self, flag):
        """Make the source's responses inexact in the way that `flag` names, or exact if it is None."""

    def delete_rows(self, table, dates):
        if self.has_table(table):
            statement = f"delete from {table} where {self.date_columns[table]} between %s and %s"
            self.execute_sql(statement, dates.first, dates.last)

    def has_table(self, table):
        return self.execute_sql("select to_regclass(%s) is not null", table)[0][0]

    def read_daily_rows(self, table, count_column, added_column):
        """Return a managed table's rows, with their flags from the load state. A flagged date without rows is 0."""
        if not self.has_table(table):
            return {}
        statement = f"""
            select date, coalesce({count_column}, 0), coalesce(doubts, '{{}}'), to_jsonb(stored) -> %s
            from {table} as stored
            full join (select date, doubts from load_ledger where starts_with(item, %s)) as state using (date)
            where {count_column} is not null or doubts && %s
        """
        records = self.execute_sql(statement, added_column, f"{table} ", list(INEXACT_FLAGS))
        rows = {
            Period("day", day): Row(DateRange(day, day), count, frozenset(flags), added_metric)
            for day, count, flags, added_metric in records
        }
        assert len(rows) == len(records), f"{table} has several rows for one date"
        return rows


class GA4Harness(ItemHarness):
    quality_flags = ("other_row", "sampled", "truncated")

    def set_source_data(self, levels):
        """Give each date one page view, and events by users who appear on no other date, so that counts add up."""
        events = [Event(day, "regular") for day in levels] + [
            Event(day, f"{day} {definition} {index}", EVENT_NAMES[definition])
            for day, level in levels.items()
            for definition in DEFINITIONS
            for index in range(get_count(level, definition))
        ]
        self.site = self.server.add_property(PROPERTY_ID, make_events(events))

    def set_quality_flag(self, flag):
        self.site.other_row = flag == "other_row"
        self.site.sample_above_events = SAMPLE_SIZE if flag == "sampled" else 10_000_000
        self.site.retained_from = RETAINED_FROM if flag == "truncated" else None

    def read_covered_dates(self):
        return [day for (day,) in self.execute_sql("select date from ga4_property_days")]

    def inject_quota_error(self, when):
        self.server.inject_failure("hourly_quota", times=None, when=when)


class StepHarness(GA4Harness):
    source_type = FunnelSource
    date_columns = {"funnel_step_visitors": "date", "funnel_step_period_visitors": "period_start"}  # noqa: RUF012

    def define_item(self, name, definition, is_extended):
        """The extension is another `week_start`, on which days and months do not depend."""
        self.options |= {"lookback_days": LOOKBACK_DAYS, "week_start": "sunday" if is_extended else "monday"}
        ga_filter = f"eventName=={EVENT_NAMES[definition]}"
        if not self.execute_sql("update funnel_steps set ga_filter = %s where name = %s returning 1", ga_filter, name):
            self.add_step(name, ga_filter)

    def read_rows(self, name):
        statement = """
            select period, period_start, through, visitors, provisional, doubts from funnel_figures
            where name = %s and (period <> 'week' or to_char(period_start, 'FMday') = %s)
        """
        return {
            Period(grain, first): Row(DateRange(first, last), count, frozenset(flags + ["provisional"] * provisional))
            for grain, first, last, count, provisional, flags in self.execute_sql(
                statement, name, self.options["week_start"]
            )
        }


class ReportHarness(GA4Harness):
    source_type = ReportSource
    date_columns = {f"report_{ITEM_NAME}": "date"}  # noqa: RUF012

    def define_item(self, name, definition, is_extended):
        """The extension is a second metric."""
        self.options["reports"] = [
            {
                "name": name,
                "dimensions": ["date"],
                "metrics": ["totalUsers"] + ["eventCount"] * is_extended,
                "filter": f"eventName=={EVENT_NAMES[definition]}",
                "lookback_days": LOOKBACK_DAYS,
            }
        ]

    def read_rows(self, name):
        return self.read_daily_rows(f"report_{name}", "total_users", "event_count")


class AdsHarness(ItemHarness):
    source_type = AdsSource
    quality_flags = ("paused",)
    date_columns = {f"ads_{ITEM_NAME}": "date"}  # noqa: RUF012

    def set_source_data(self, levels):
        """Give each date a click on campaign 9, and clicks on campaigns 1 and 2, which the definitions select."""
        facts = [make_fact(day, 9, 1, 100) for day in levels] + [
            make_fact(day, definition + 1, get_count(level, definition), 100)
            for day, level in levels.items()
            for definition in DEFINITIONS
            if level
        ]
        self.account = self.server.add_account(Account(CUSTOMER_ID, facts))

    def set_quality_flag(self, flag):
        """Pause the selected campaigns, which hides the rows of all their dates from the query's filter."""
        for definition in DEFINITIONS:
            self.account.update_campaign(definition + 1, status="PAUSED" if flag else "ENABLED")

    def inject_quota_error(self, when):
        self.server.inject_failure("quota", times=None, when=when, retry_seconds=1_800)

    def define_item(self, name, definition, is_extended):
        """The extension is a second metric."""
        query = {
            "name": name,
            "resource": "campaign",
            "fields": ["segments.date", "campaign.id", "metrics.clicks"] + ["metrics.impressions"] * is_extended,
            "filters": [f"campaign.id = {definition + 1}", "campaign.status = ENABLED"],
        }
        self.options["ads"] = {"customer_ids": [CUSTOMER_ID], "lookback_days": LOOKBACK_DAYS, "queries": [query]}

    def read_rows(self, name):
        return self.read_daily_rows(f"ads_{name}", "clicks", "impressions")
