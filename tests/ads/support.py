"""Run `AdsSource` without Airflow: on real Postgres, with the real client and the fake Ads server."""

from datetime import date

from sandbox.ads import Account, make_fact
from tests.support import PROPERTY_ID, Database, SourceHarness
from webfunnel.ads.library import resolve_api_version
from webfunnel.ads.source import AdsSource
from webfunnel.dates import DateRange
from webfunnel.problems import Problem
from webfunnel.settings import Settings

API_VERSION = resolve_api_version(None)
CUSTOMER_ID = "1234567890"
CAMPAIGN_JOB = "campaign_daily (123-456-7890)"


def generate_spend(first=date(2026, 1, 1), last=date(2026, 4, 30)):
    """Return daily facts: campaign 1 has 5 clicks on desktops and 2 on phones, and campaign 2 has 3 on desktops."""
    return [
        fact
        for day in DateRange(first, last)
        for fact in (
            make_fact(day, 1, 5, 1_250_000, metrics__conversions=0.5),
            make_fact(day, 1, 2, 400_000, segments__device="MOBILE"),
            make_fact(day, 2, 3, 10),
        )
    ]


def is_campaign_call(call):
    return "FROM campaign" in call.query


class Advertiser(SourceHarness, Database):
    """`google_ads` on one account of the fake Ads server. `options` is the `ads` section of the settings."""

    source_type = AdsSource

    def __init__(self, url, server, clock):
        super().__init__(url)
        self.migrate()
        self.server, self.clock, self.sleep_durations = server, clock, []
        self.options = {"customer_ids": ["123-456-7890"], "history_start": date(2026, 1, 1)}
        self.account = server.add_account(Account(CUSTOMER_ID, generate_spend()))

    def build_settings(self):
        values = {"schema": self.schema, "property_id": PROPERTY_ID, "ads": self.options}
        return Settings.for_pipeline(self.pipeline, values)

    def run_job(self, run, job):
        """Return the job's result, or its error."""
        try:
            return super().run_job(run, job)
        except Problem as error:
            return error

    def run_query(self, **spec):
        """Make `spec` the only query of the settings, named `mine`, and return the result of its job."""
        self.options["queries"] = [{"name": "mine", **spec}]
        [result] = self.run_jobs(["mine"]).values()
        return result

    def list_sent_queries(self, resource="campaign"):
        return [call.query for call in self.server.calls if f" FROM {resource} " in f"{call.query} "]

    def read_campaign_rows(self):
        return self.execute_sql("select * from ads_campaign_daily order by customer_id, date, campaign_id")
