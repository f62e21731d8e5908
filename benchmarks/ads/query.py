"""The benchmark's query: keywords by day and device."""

CUSTOMER_ID = "1234567890"
DAY_COUNT = 30
FIELDS = (
    "segments.date",
    "ad_group.id",
    "ad_group_criterion.criterion_id",
    "segments.device",
    "ad_group_criterion.keyword.text",
    "campaign.id",
    "campaign.name",
    "metrics.impressions",
    "metrics.clicks",
    "metrics.cost_micros",
    "metrics.conversions",
)
QUERY = f"SELECT {', '.join(FIELDS)} FROM keyword_view"
COLUMNS = (
    "customer_id, date, ad_group_id, criterion_id, device, keyword_text, campaign_id, campaign_name, "
    "impressions, clicks, cost, conversions, currency"
)
