"""Load GA4 steps' daily visitors, and their property's purchase revenue, by the session's Google Ads campaign."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

from webfunnel.funnel.optional_requests import limit_optional_requests
from webfunnel.funnel.splits import (
    DAY_VALUE_COLUMNS,
    DailySplit,
    DailySplits,
    Segment,
    Split,
    SplitLoad,
    SplitTables,
    fetch_splits,
)
from webfunnel.funnel.step_loads import build_step_policy
from webfunnel.funnel.steps import Step, StepQuery, get_property_id, is_split_by_campaign, read_steps
from webfunnel.funnel.writer import serialize_quality_flags
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.planning import GA4Property, PropertyJob
from webfunnel.ga4.responses import Report
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, WriteResult
from webfunnel.loads.results import LoadResult
from webfunnel.loads.state import LoadKey, compute_fingerprint
from webfunnel.loads.targets import LoadTarget
from webfunnel.problems import TRANSIENT_ERRORS, Problem
from webfunnel.warehouse.replace import RowFilter, Table, replace_rows

CAMPAIGN_ID = re.compile(r"[1-9][0-9]{0,17}")  # other visitors have "(not set)"
MAX_CHUNK_DAYS = 153  # five months, which are five reports in one batch call
REVENUE_METRIC = "purchaseRevenue"
REVENUE_TABLES = SplitTables(
    Table(
        "funnel_campaign_revenue_days",
        key=("property_id", "date"),
        values=("complete", "currency", "provisional", "doubts"),
    ),
    Table("funnel_campaign_revenue", key=("property_id", "date", "customer_id", "campaign_id"), values=("revenue",)),
)


class CampaignSplit(Split):
    """Its segments are pairs of a customer id and a campaign id."""

    dimensions = ("sessionGoogleAdsCustomerId", "sessionGoogleAdsCampaignId")

    def parse_segment(self, values: Sequence[str]) -> Segment | None:
        customer_id, campaign_id = values
        return (customer_id.replace("-", ""), int(campaign_id)) if CAMPAIGN_ID.fullmatch(campaign_id) else None

    def build_row_limit_error(self, day: date, report: Report) -> Problem:
        return Problem(
            f"GA4 has {report.row_count:,} campaigns on {day}, "
            f"but one response is limited to {len(report.rows):,} rows.",
            "Remove this funnel from funnels.by_campaign.",
        )


CAMPAIGN_SPLIT = CampaignSplit()


@dataclass(frozen=True)
class CampaignSplitLoad(SplitLoad):
    """The `DateLoad` of a step's campaign split."""

    tables = SplitTables(
        Table("funnel_step_campaign_days", key=("funnel_step_id", "date"), values=(*DAY_VALUE_COLUMNS, "property_id")),
        Table(
            "funnel_step_campaign_visitors",
            key=("funnel_step_id", "date", "customer_id", "campaign_id"),
            values=("visitors",),
        ),
    )

    splits: Sequence[Split] = (CAMPAIGN_SPLIT,)

    @cached_property
    def target(self) -> LoadTarget:
        return LoadTarget(
            self.name,
            self.step.split_load_key,
            self.query.definition_hash,
            build_step_policy(self.context, MAX_CHUNK_DAYS),
            count_rows=partial(self.tables.count_rows, self.context.db, self.step.funnel_step_id),
            compatible_hashes=self.query.compatible_hashes,
        )

    def build_day_values(self, daily_split: DailySplit) -> tuple[object, ...]:
        return (*super().build_day_values(daily_split), self.query.property_id)  # links the step to its revenue


@dataclass(frozen=True)
class CampaignRevenueLoad:
    """The `DateLoad` of a property's revenue by campaign. It is unfiltered: most steps' events carry no revenue."""

    context: LoadContext
    client: GA4Client
    property_id: int
    lock_names = ()

    @cached_property
    def target(self) -> LoadTarget:
        return LoadTarget(
            "Revenue by campaign",
            LoadKey("funnel_revenue", str(self.property_id)),
            compute_fingerprint(REVENUE_METRIC),
            build_step_policy(self.context, MAX_CHUNK_DAYS),
            count_rows=partial(REVENUE_TABLES.count_rows, self.context.db, self.property_id),
        )

    def fetch(self, request: FetchRequest) -> FetchResult[DailySplits]:
        query = StepQuery(self.property_id, None, REVENUE_METRIC, self.context.settings.first_weekday)
        return fetch_splits(self.client, query, [CAMPAIGN_SPLIT], request)

    def is_current(self) -> bool:
        return True  # it has no definition that can be edited

    def write(self, rows: DailySplits, classification: DayClassification) -> WriteResult:
        db, property_id = self.context.db, self.property_id
        splits = {day: rows[CAMPAIGN_SPLIT, day] for day in classification.written_dates}
        day_rows = (
            (property_id, day, split.is_complete, split.currency or None, *serialize_quality_flags(split.quality_flags))
            for day, split in splits.items()
        )
        revenue_rows = (
            (property_id, day, *campaign, round(revenue, 6))  # as costs are; GA4 sums floats
            for day, split in splits.items()
            for campaign, revenue in split.values.items()
        )
        row_filter: RowFilter = {"property_id": [property_id], "date": list(splits)}
        rows_changed = replace_rows(db, REVENUE_TABLES.days, row_filter, day_rows)
        return WriteResult(rows_changed + replace_rows(db, REVENUE_TABLES.segments, row_filter, revenue_rows))


def add_campaign_revenue(ga4_property: GA4Property, step: Step, result: LoadResult) -> None:
    """Load the property's revenue if `step` is its first split step. Add the changed rows or the error to `result`."""
    context, property_id = ga4_property.context, ga4_property.property_id
    split_step_ids = [
        other.funnel_step_id
        for other in read_steps(context.db)
        if other.active
        and is_split_by_campaign(other, context.settings)
        and get_property_id(other, context.settings) == property_id
    ]
    if split_step_ids[:1] != [step.funnel_step_id]:
        return
    load = CampaignRevenueLoad(context, ga4_property.client, property_id)
    job = PropertyJob(name=load.target.name, key=load.target.key.item, property_id=property_id)
    try:
        with limit_optional_requests(ga4_property.client):
            result.rows_changed += ga4_property.run_job(job, load).rows_changed
    except Problem as error:  # such as a role that hides revenue
        hint = "The next run loads it." if isinstance(error, TRANSIENT_ERRORS) else error.hint
        result.warnings.append(f"The visitors are stored, but the revenue by campaign is not. {error.cause} {hint}")
