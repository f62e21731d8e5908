# Each loads into ads_<name>. The columns of campaign_daily are fixed by a migration.

campaign_daily:
  resource: campaign
  fields:
    - segments.date
    - campaign.id
    - campaign.name
    - metrics.impressions
    - metrics.clicks
    - metrics.cost_micros
    - metrics.conversions
    - metrics.conversions_value

account_daily: {resource: customer}
ad_group_daily: {resource: ad_group}
ad_daily: {resource: ad_group_ad}
keyword_daily: {resource: keyword_view}
search_term_daily: {resource: search_term_view}
place_daily: {resource: geographic_view}
landing_page_daily: {resource: landing_page_view}
