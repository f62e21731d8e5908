"""The shop's Google Ads account, derived from its events so that clicks are consistent with sessions."""

from collections.abc import Iterator
from datetime import date
from math import ceil
from zlib import crc32

import pyarrow as pa

from sandbox.ads.account import Account, Fact
from sandbox.events import connect_duckdb
from sandbox.shop import ADS_CUSTOMER_ID, CHANNELS, HOST

CLICKS_PER_SESSION = 1.06  # some users leave before the page has loaded
# By campaign ID: the mean cost per click in micros, the impressions per click, and the keyword.
CAMPAIGN_PROFILES = {1001: (310_000, 7, "shop example"), 1002: (840_000, 22, "hiking gear"), 1003: (190_000, 160, None)}
CAMPAIGN_WITHOUT_VISITS = 1004
COUNTRY_IDS = {"United States": 2840, "Germany": 2276, "United Kingdom": 2826, "Canada": 2124, "Japan": 2392}

_VISITS = """
select strptime(event_date, '%Y%m%d')::date as day,
    session_traffic_source_last_click.google_ads_campaign.campaign_id as campaign,
    device.category,
    geo.country,
    count(*) filter (event_name = 'session_start'),
    count(*) filter (event_name = 'purchase'),
    coalesce(sum(ecommerce.purchase_revenue), 0)
from events
where campaign is not null
group by all
order by all
"""


def build_shop_account(events: pa.Table, *, time_zone: str = "UTC", currency: str = "USD") -> Account:
    """Return the account for the result of `generate_shop_events`. Pass the same `time_zone` to both."""
    with connect_duckdb() as db:
        db.register("events", events)
        visits = db.sql(_VISITS).fetchall()
    facts = [*(_build_click_fact(*row) for row in visits), *_generate_video_facts(sorted({row[0] for row in visits}))]
    return Account(ADS_CUSTOMER_ID, facts, "Shop", currency, time_zone)


def _build_click_fact(
    day: date, campaign: str, device: str, country: str, session_count: int, purchase_count: int, revenue: float
) -> Fact:
    channel = next(channel for channel in CHANNELS if channel.ads_campaign_id == campaign)
    cpc_micros, impressions, keyword = CAMPAIGN_PROFILES[int(campaign)]
    jitter = crc32(f"{day}{campaign}{device}{country}".encode()) / 2**32
    clicks = int(session_count * CLICKS_PER_SESSION + jitter)
    keyword_fields = {
        "ad_group_criterion.criterion_id": 100 * int(campaign),
        "ad_group_criterion.keyword.text": keyword,
        "ad_group_criterion.keyword.match_type": "PHRASE",
        "search_term_view.search_term": f"{keyword} near me" if device == "mobile" else keyword,
    }
    return (keyword_fields if keyword else {}) | {
        **_build_campaign_fields(day, int(campaign), channel.campaign, "SEARCH" if keyword else "DISPLAY"),
        "segments.device": device.upper(),
        "geographic_view.country_criterion_id": COUNTRY_IDS[country],
        "geographic_view.location_type": "LOCATION_OF_PRESENCE",
        "landing_page_view.unexpanded_final_url": f"https://{HOST}{channel.landing_page}",
        "ad_group_ad.ad.final_urls": [f"https://{HOST}{channel.landing_page}"],
        "metrics.impressions": ceil(clicks * impressions * (0.8 + 0.4 * jitter)),
        "metrics.clicks": clicks,
        "metrics.cost_micros": round(clicks * cpc_micros * (1.1 - 0.2 * jitter) / 10_000) * 10_000,
        "metrics.conversions": float(purchase_count),
        "metrics.all_conversions": float(purchase_count),
        "metrics.conversions_value": revenue,
    }


def _generate_video_facts(days: list[date]) -> Iterator[Fact]:
    for day in days:
        impressions = 2_000 + crc32(str(day).encode()) % 600
        yield _build_campaign_fields(day, CAMPAIGN_WITHOUT_VISITS, "Video awareness", "VIDEO") | {
            "segments.device": "CONNECTED_TV",
            "metrics.impressions": impressions,
            "metrics.cost_micros": impressions // 2 * 10_000,
        }


def _build_campaign_fields(day: date, campaign_id: int, name: str, channel_type: str) -> Fact:
    return {
        "segments.date": str(day),
        "campaign.id": campaign_id,
        "campaign.name": name,
        "campaign.status": "ENABLED",
        "campaign.advertising_channel_type": channel_type,
        "ad_group.id": 10 * campaign_id,
        "ad_group.name": f"{name}, all",
        "ad_group.status": "ENABLED",
        "ad_group_ad.ad.id": 10 * campaign_id + 1,
        "ad_group_ad.status": "ENABLED",
    }
