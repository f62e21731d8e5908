"""Each campaign's spend, cost per visitor at each step and return on ad spend. A ratio uses dates with both sides."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from webfunnel.ads.coverage import SpendAccount, find_missing_spend
from webfunnel.dates import DateRange, format_date_ranges, group_consecutive_dates
from webfunnel.formatting import abbreviate_names
from webfunnel.funnel.descriptions import compute_definition_hashes
from webfunnel.funnel.steps import Step, get_property_id, is_split_by_campaign
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse

REVENUE_MEASURE = "revenue"


class Measure(NamedTuple):
    """One campaign's visitors at a step, or its revenue. The matched values are of the dates that also have spend."""

    amount: Decimal | None = None
    matched_amount: Decimal | None = None
    matched_cost: Decimal | None = None
    quality_flags: tuple[str, ...] = ()

    @property
    def cost_per_visitor(self) -> Decimal | None:
        if self.matched_cost is None or not self.matched_amount:
            return None
        return self.matched_cost / self.matched_amount


@dataclass
class LoadedDays:
    """The dates on which a measure is loaded, and their data-quality flags."""

    dates: set[date] = field(default_factory=set)
    quality_flags: set[str] = field(default_factory=set)

    def add_row(self, row: Any) -> None:
        """Add the date and the flags of a stored day."""
        self.dates.add(row.date)
        self.quality_flags.update(row.doubts, ["provisional"] * row.provisional)

    def find_missing_ranges(self, days: DateRange) -> list[DateRange]:
        """Return the parts of `days` that are not loaded."""
        return group_consecutive_dates(set(days) - self.dates)


@dataclass
class Campaign:
    """One campaign's sums over the range. They are None if it has visitors but no spend."""

    customer_id: str
    campaign_id: int | None
    currency: str | None = None
    name: str | None = None
    impressions: int | None = None
    clicks: int | None = None
    cost: Decimal | None = None
    spend_day_count: int = 0
    visitors: dict[Step, Measure] = field(default_factory=dict)
    revenue: Measure = field(default_factory=Measure)


@dataclass(frozen=True)
class CampaignCosts:
    """The campaigns of a date range, the highest cost first, and what the range lacks."""

    campaigns: list[Campaign]
    steps: list[Step]
    """Those that are split by campaign on any of the dates."""
    missing_spend: Mapping[SpendAccount, Sequence[DateRange]]
    missing_visitors: Mapping[Step, Sequence[DateRange]]
    has_revenue: bool
    revenue_currency: str | None
    missing_revenue: Sequence[DateRange]

    def compute_return_on_ad_spend(self, currency: str | None, revenue: Measure) -> Decimal | None:
        """Return the revenue per unit of spend in `currency`, or None unless the revenue is in that currency too."""
        if not (currency and currency == self.revenue_currency and revenue.matched_cost):
            return None
        return (revenue.matched_amount or 0) / revenue.matched_cost

    def sum_revenue(self, currency: str | None) -> Measure:
        """Return the revenue of the campaigns that spend in `currency`."""
        revenues = [campaign.revenue for campaign in self.campaigns if campaign.currency == currency]
        columns = zip(*(revenue[:3] for revenue in revenues), strict=True)
        amount, matched_amount, matched_cost = (sum(filter(None, column), Decimal()) for column in columns)
        return Measure(amount, matched_amount, matched_cost)

    @property
    def totals(self) -> dict[str | None, Counter[str]]:
        """By currency. Visitors have no total, because one user can be counted in several campaigns."""
        totals: dict[str | None, Counter[str]] = defaultdict(Counter)
        for campaign in sorted(self.campaigns, key=lambda campaign: campaign.currency or ""):
            if campaign.cost is not None:
                totals[campaign.currency].update(
                    {name: getattr(campaign, name) for name in ("impressions", "clicks", "cost")}
                )
        return totals

    @property
    def quality_flags(self) -> list[str]:
        measures = (
            measure for campaign in self.campaigns for measure in (*campaign.visitors.values(), campaign.revenue)
        )
        return sorted({flag for measure in measures for flag in measure.quality_flags})

    @property
    def warnings(self) -> list[str]:
        """The missing dates, with the accounts and the steps that lack them."""
        account_names, step_names = defaultdict(list), defaultdict(list)
        for account, ranges in self.missing_spend.items():
            account_names[format_date_ranges(ranges)].append(str(account))
        for step, ranges in self.missing_visitors.items():
            step_names[format_date_ranges(ranges)].append(step.name)
        return [
            *(f"Spend is missing on {dates} for {', '.join(names)}." for dates, names in account_names.items()),
            *(f"Visitors are missing on {dates} for {abbreviate_names(names)}." for dates, names in step_names.items()),
            *([f"Revenue is missing on {format_date_ranges(self.missing_revenue)}."] if self.missing_revenue else []),
        ]


def read_campaign_costs(db: Warehouse, settings: Settings, steps: Sequence[Step], days: DateRange) -> CampaignCosts:
    """Return the costs of all campaigns in `days`, at those of a funnel's `steps` that are split by campaign."""
    missing_spend = find_missing_spend(db, settings, days)
    split_days = _read_split_days(db, settings, steps, days)
    property_id = next((get_property_id(step, settings) for step in steps if not step.is_from_table), None)
    revenue_days, revenue_currency = _read_revenue_days(db, property_id, days)
    split_steps = [step for step, loaded in split_days.items() if loaded.dates]
    missing_days = [(account, day) for account, ranges in missing_spend.items() for dates in ranges for day in dates]
    rows = db.execute_file(
        "ui/cost_measures",
        step_ids=[step.funnel_step_id for step in split_steps],
        property_id=property_id,
        revenue_dates=list(revenue_days.dates),
        first=days.first,
        last=days.last,
        missing_customer_ids=[account.customer_id for account, _ in missing_days],
        missing_dates=[day for _, day in missing_days],
    )
    rows_by_key = {(row.customer_id, row.campaign_id, row.measure): row for row in rows.fetchall()}
    incomplete_ids = {account.customer_id for account in missing_spend}

    def build_measure(campaign: Campaign, measure: str, loaded: LoadedDays) -> Measure:
        flags = set(loaded.quality_flags)
        if len(loaded.dates) < len(days):
            flags.add("unknown_days")
        if campaign.customer_id in incomplete_ids:
            flags.add("missing_spend")
        return _build_measure(campaign, rows_by_key.get((campaign.customer_id, campaign.campaign_id, measure)), flags)

    campaigns = _read_campaigns(db, days, {key[:2] for key in rows_by_key})
    for campaign in campaigns:
        for step in split_steps:
            campaign.visitors[step] = build_measure(campaign, str(step.funnel_step_id), split_days[step])
        if revenue_days.dates:
            campaign.revenue = build_measure(campaign, REVENUE_MEASURE, revenue_days)
    return CampaignCosts(
        campaigns,
        split_steps,
        missing_spend,
        missing_visitors={
            step: ranges
            for step, loaded in split_days.items()
            if (loaded.dates or is_split_by_campaign(step, settings)) and (ranges := loaded.find_missing_ranges(days))
        },
        has_revenue=bool(revenue_days.dates),
        revenue_currency=revenue_currency,
        missing_revenue=revenue_days.find_missing_ranges(days) if revenue_days.dates else [],
    )


def _read_split_days(
    db: Warehouse, settings: Settings, steps: Sequence[Step], days: DateRange
) -> dict[Step, LoadedDays]:
    """Return, for each of `steps`, the dates in `days` on which it is split by campaign."""
    definition_hashes = compute_definition_hashes(db, settings, steps)
    steps_by_id = {step.funnel_step_id: step for step in steps}
    split_days = {step: LoadedDays() for step in steps}
    for row in db.execute_file("ui/cost_split_days", step_ids=list(steps_by_id), first=days.first, last=days.last):
        step = steps_by_id[row.funnel_step_id]
        split_days[step].add_row(row)
        if row.definition != definition_hashes[step]:
            split_days[step].quality_flags.add("old_definition")
    return split_days


def _read_revenue_days(db: Warehouse, property_id: int | None, days: DateRange) -> tuple[LoadedDays, str | None]:
    """Return the dates that have revenue, and its currency. Dates in an earlier currency count as not loaded."""
    rows = db.execute_file("ui/cost_revenue_days", property_id=property_id, first=days.first, last=days.last).fetchall()
    loaded = LoadedDays()
    for row in rows:
        loaded.add_row(row)
    return loaded, rows[0].currency if rows else None


def _read_campaigns(db: Warehouse, days: DateRange, visited_keys: set[tuple[str, int]]) -> list[Campaign]:
    """Return the campaigns that have spend, followed by those of `visited_keys` that have none."""
    campaigns = [Campaign(*row) for row in db.execute_file("ui/cost_spend", first=days.first, last=days.last)]
    if other_keys := visited_keys - {(campaign.customer_id, campaign.campaign_id) for campaign in campaigns}:
        rows = db.execute_file("ui/cost_campaign_names", campaign_ids=[campaign_id for _, campaign_id in other_keys])
        named_campaigns = {row[:2]: Campaign(*row) for row in rows}
        campaigns += [named_campaigns.get(key) or Campaign(*key) for key in sorted(other_keys)]
    return campaigns


def _build_measure(campaign: Campaign, row: Any, flags: set[str]) -> Measure:
    if row is None:
        return Measure(Decimal(), Decimal(), campaign.cost, tuple(sorted(flags)))
    if row.unmatched_day_count:
        flags.add("unknown_days")
    if row.has_days_without_spend:
        flags.add("days_without_spend")
    has_matched_spend = campaign.spend_day_count > (row.unmatched_day_count or 0)
    if not has_matched_spend and row.amount is None:
        return Measure(quality_flags=tuple(sorted(flags)))
    matched_cost = (campaign.cost or 0) - (row.unmatched_cost or Decimal()) if has_matched_spend else None
    return Measure(row.amount or Decimal(), row.matched_amount or Decimal(), matched_cost, tuple(sorted(flags)))
