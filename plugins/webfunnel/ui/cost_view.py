"""The Cost view: each Google Ads campaign's spend, cost per visitor at each step, and revenue."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from webfunnel.dates import DAY, DateRange
from webfunnel.formatting import format_date
from webfunnel.funnel.status import MAX_EXPECTED_LAG
from webfunnel.funnel.steps import read_steps
from webfunnel.ui.backend import ADS_DAG, FUNNEL_DAG
from webfunnel.ui.campaign_costs import Campaign, CampaignCosts, Measure, read_campaign_costs
from webfunnel.ui.date_presets import read_date_presets
from webfunnel.ui.funnel_view import DateParameter, select_funnel
from webfunnel.ui.request_context import RequestContext, build_context_dependency

DEFAULT_DAY_COUNT = 30
MAX_DAY_COUNT = 366
MAX_CAMPAIGNS_SHOWN = 2000
MAX_FINAL_LAG = MAX_EXPECTED_LAG + 2 * DAY  # a date is provisional for 48 hours
CSV_HEADER = (
    *("first_day", "last_day", "customer_id", "campaign_id", "campaign_name", "currency", "impressions", "clicks"),
    *("cost", "funnel", "step", "daily_visitors_summed", "cost_per_daily_visitor", "marks"),
    *("matched_cost", "matched_daily_visitors", "missing_spend_dates", "missing_visitor_dates"),
    *("revenue", "revenue_currency", "return_on_ad_spend", "revenue_marks", "missing_revenue_dates"),
)

CostReadContext = Annotated[RequestContext, build_context_dependency("read", FUNNEL_DAG, ADS_DAG, sections=["funnels"])]
router = APIRouter()


class CostQuery(BaseModel):
    funnel: str | None = None
    first: DateParameter | None = None
    last: DateParameter | None = None


@dataclass(frozen=True)
class CostViewModel:
    funnels: list[str]
    funnel: str | None
    days: DateRange
    presets: Mapping[str, DateRange]
    costs: CampaignCosts | None
    """None if `days` is not a valid range."""


@router.get("/cost")
def show_cost(context: CostReadContext, query: Annotated[CostQuery, Query()]) -> Response:
    """Return the view."""
    return _render_view(context, query, _read_view_model(context, query))


@router.get("/cost.csv")
def download_cost(context: CostReadContext, query: Annotated[CostQuery, Query()]) -> Response:
    """Return one CSV row per campaign and step, and one for each account that has no campaign but missing dates."""
    view = _read_view_model(context, query)
    if not view.costs:
        return _render_view(context, query, view)
    return context.render_csv(f"cost {view.days}", CSV_HEADER, _iter_csv_rows(view, view.costs))


def _read_view_model(context: RequestContext, query: CostQuery) -> CostViewModel:
    with context.open_warehouse() as db, db.transaction():
        funnels, steps = select_funnel(context, read_steps(db), query.funnel, context.settings.funnels.by_campaign)
        presets = read_date_presets(context, db)
        last = query.last or db.fetch_one("ui/cost_last_day", step_ids=[step.funnel_step_id for step in steps]).day
        last = last or presets["Yesterday"].last
        days = DateRange(query.first or last - (DEFAULT_DAY_COUNT - 1) * DAY, last)
        costs = read_campaign_costs(db, context.settings, steps, days) if 0 < len(days) <= MAX_DAY_COUNT else None
    return CostViewModel(funnels, steps[0].funnel if steps else None, days, presets, costs)


def _render_view(context: RequestContext, query: CostQuery, view: CostViewModel) -> Response:
    warnings = view.costs.warnings if view.costs else []
    if not query.last and view.days.last < context.backend.get_current_time().date() - MAX_FINAL_LAG:
        warnings.append(f"No day after {format_date(view.days.last)} has both spend and final visitors.")
    if "ads" in context.settings_file.errors:
        warnings.append("The ads settings are not valid, so an account without spend in these days is not named.")
    return context.render_template(
        "cost",
        status=200 if view.costs else 400,
        view=view,
        warnings=warnings,
        max_campaigns=MAX_CAMPAIGNS_SHOWN,
        max_day_count=MAX_DAY_COUNT,
    )


def _iter_csv_rows(view: CostViewModel, costs: CampaignCosts) -> Iterator[tuple[object, ...]]:
    missing_spend = {account.customer_id: _join_ranges(ranges) for account, ranges in costs.missing_spend.items()}
    missing_visitors = {step: _join_ranges(ranges) for step, ranges in costs.missing_visitors.items()}
    empty_account_ids = sorted(missing_spend.keys() - {campaign.customer_id for campaign in costs.campaigns})
    for campaign in [*costs.campaigns, *(Campaign(customer_id, None) for customer_id in empty_account_ids)]:
        key = (campaign.customer_id, campaign.campaign_id, campaign.name, campaign.currency)
        spend_dates = missing_spend.get(campaign.customer_id)
        cells = [(step.name, missing_visitors.get(step), cell) for step, cell in campaign.visitors.items()]
        empty_cell = Measure(quality_flags=("missing_spend",) if spend_dates else ())
        first_revenue_cells = (
            campaign.revenue.amount,
            costs.revenue_currency,
            _round_ratio(costs.compute_return_on_ad_spend(campaign.currency, campaign.revenue)),
            " ".join(campaign.revenue.quality_flags),
            _join_ranges(costs.missing_revenue),
        )
        for index, (step_name, visitor_dates, cell) in enumerate(cells or [("", None, empty_cell)]):
            # On a campaign's first row only, so that the columns of money can be summed.
            spend = (None, None, None) if index else (campaign.impressions, campaign.clicks, campaign.cost)
            revenue_cells = (None,) * len(first_revenue_cells) if index else first_revenue_cells
            cost = _round_ratio(cell.cost_per_visitor)
            yield (
                *(view.days.first, view.days.last, *key, *spend, view.funnel, step_name, cell.amount, cost),
                *(" ".join(cell.quality_flags), cell.matched_cost, cell.matched_amount, spend_dates, visitor_dates),
                *revenue_cells,
            )


def _round_ratio(ratio: Decimal | None) -> Decimal | None:
    return None if ratio is None else round(ratio, 6)


def _join_ranges(ranges: Sequence[DateRange]) -> str:
    return ", ".join(map(str, ranges))
