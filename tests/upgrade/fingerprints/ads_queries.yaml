# Under `expected` is what commit 17f370c stored for each case. See ../test_fingerprints.py.

resource_and_fields:
  query:
    name: custom
    resource: ad_group
    fields: [segments.date, ad_group.name, metrics.clicks, metrics.cost_micros AS spend]
    filters: [segments.device = MOBILE, metrics.clicks > 0]
  expected:
    load_ledger: [[ads, ads_custom 1234567890, bbc0af6c1aba43f3]]
    table_name: ads_custom
    layout:
      key: {date: [segments.date, date], device: [segments.device, text], ad_group_id: [ad_group.id, integer], customer_id: ['', text]}
      rows: 9936fd8ee7ace37c
      values: {spend: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], ad_group_name: [ad_group.name, text]}

gaql:
  query:
    name: custom
    query: SELECT segments.date, segments.device, metrics.clicks, metrics.average_cpc FROM campaign WHERE campaign.status IN ('ENABLED', 'PAUSED') AND campaign.name LIKE 'Camp%'
  expected:
    load_ledger: [[ads, ads_custom 1234567890, b25b239435ab101d]]
    table_name: ads_custom
    layout:
      key: {date: [segments.date, date], device: [segments.device, text], campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: 5fbfc90b8c7061b4
      values: {clicks: [metrics.clicks, integer], currency: ['', text], average_cpc: [metrics.average_cpc, numeric]}

legacy_sql:
  query:
    name: custom
    query: SELECT Date, CampaignName, [Device] AS my_device, Clicks, Cost FROM CampaignPerformance WHERE Device = 'Computers' AND Cost > 5 AND StartDate = '2026-01-01'
  expected:
    load_ledger: [[ads, ads_custom 1234567890, 9ac80f4273d9803a]]
    table_name: ads_custom
    layout:
      key: {date: [segments.date, date], my_device: [segments.device, text], campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: fbe62a66fdc6b936
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], campaign_name: [campaign.name, text]}

parameters:
  query:
    name: custom
    query: SELECT segments.date, metrics.clicks FROM campaign PARAMETERS include_drafts=true
  expected:
    load_ledger: [[ads, ads_custom 1234567890, e44aaa5215ccf58f]]
    table_name: ads_custom
    layout:
      key: {date: [segments.date, date], campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: 5489fa5fb10118c5
      values: {clicks: [metrics.clicks, integer], currency: ['', text]}

snapshot_of_metrics:
  query:
    name: custom
    query: SELECT campaign.name, metrics.clicks FROM campaign
  expected:
    load_ledger: [[ads, ads_custom 1234567890, 1336c8db3c814a82]]
    table_name: ads_custom
    layout:
      key: {campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: afed2dbb36792935
      values: {clicks: [metrics.clicks, integer], currency: ['', text], last_day: ['', date], first_day: ['', date], campaign_name: [campaign.name, text]}

snapshot_of_attributes:
  query:
    name: custom
    query: SELECT campaign.name, campaign.status FROM campaign
  expected:
    load_ledger: [[ads, ads_custom 1234567890, af886430bb0fabc4]]
    table_name: ads_custom
    layout:
      key: {campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: afed2dbb36792935
      values: {currency: ['', text], campaign_name: [campaign.name, text], campaign_status: [campaign.status, text]}

snapshot_with_during_and_limit:
  query:
    name: custom
    query: SELECT campaign.name, metrics.clicks FROM campaign WHERE segments.date DURING LAST_7_DAYS ORDER BY metrics.clicks DESC LIMIT 5
  expected:
    load_ledger: [[ads, ads_custom 1234567890, 3b16bf5b33eefd92]]
    table_name: ads_custom
    layout:
      key: {campaign_id: [campaign.id, integer], customer_id: ['', text]}
      rows: 14c5dab674134214
      values: {clicks: [metrics.clicks, integer], currency: ['', text], last_day: ['', date], first_day: ['', date], campaign_name: [campaign.name, text]}

preset_with_override:
  query:
    name: keyword_daily
    filters: metrics.clicks > 0
  expected:
    load_ledger: [[ads, ads_keyword_daily 1234567890, 2b7960aed747d97e]]
    table_name: ads_keyword_daily
    layout:
      key: {date: [segments.date, date], ad_group_id: [ad_group.id, integer], customer_id: ['', text], criterion_id: [ad_group_criterion.criterion_id, integer]}
      rows: cbce628acbdf858d
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], campaign_id: [campaign.id, integer], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], keyword_text: [ad_group_criterion.keyword.text, text], ad_group_name: [ad_group.name, text], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric], keyword_match_type: [ad_group_criterion.keyword.match_type, text]}

preset_campaign_daily:
  query:
    name: campaign_daily
  expected:
    load_ledger: [[ads, ads_campaign_daily 1234567890, 1c1ddbe7c02779fb]]

preset_account_daily:
  query:
    name: account_daily
  expected:
    load_ledger: [[ads, ads_account_daily 1234567890, 19000b84d6e1891e]]
    table_name: ads_account_daily
    layout:
      key: {date: [segments.date, date], customer_id: ['', text]}
      rows: 96c7a582e3e6ac40
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], conversions_value: [metrics.conversions_value, numeric], customer_descriptive_name: [customer.descriptive_name, text]}

preset_ad_group_daily:
  query:
    name: ad_group_daily
  expected:
    load_ledger: [[ads, ads_ad_group_daily 1234567890, 303a850444391daa]]
    table_name: ads_ad_group_daily
    layout:
      key: {date: [segments.date, date], ad_group_id: [ad_group.id, integer], customer_id: ['', text]}
      rows: f887149b9242537c
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], campaign_id: [campaign.id, integer], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], ad_group_name: [ad_group.name, text], campaign_name: [campaign.name, text], ad_group_status: [ad_group.status, text], conversions_value: [metrics.conversions_value, numeric]}

preset_ad_daily:
  query:
    name: ad_daily
  expected:
    load_ledger: [[ads, ads_ad_daily 1234567890, 3cb0dc660f20f636]]
    table_name: ads_ad_daily
    layout:
      key: {date: [segments.date, date], ad_id: [ad_group_ad.ad.id, integer], ad_group_id: [ad_group.id, integer], customer_id: ['', text]}
      rows: 8b969c8328c438bb
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], ad_type: [ad_group_ad.ad.type, text], currency: ['', text], campaign_id: [campaign.id, integer], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], ad_final_urls: [ad_group_ad.ad.final_urls, text], ad_group_name: [ad_group.name, text], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric], ad_group_ad_status: [ad_group_ad.status, text]}

preset_keyword_daily:
  query:
    name: keyword_daily
  expected:
    load_ledger: [[ads, ads_keyword_daily 1234567890, d0650441a44ed5bd]]
    table_name: ads_keyword_daily
    layout:
      key: {date: [segments.date, date], ad_group_id: [ad_group.id, integer], customer_id: ['', text], criterion_id: [ad_group_criterion.criterion_id, integer]}
      rows: 6a9a0e7e95b6874d
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], campaign_id: [campaign.id, integer], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], keyword_text: [ad_group_criterion.keyword.text, text], ad_group_name: [ad_group.name, text], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric], keyword_match_type: [ad_group_criterion.keyword.match_type, text]}

preset_search_term_daily:
  query:
    name: search_term_daily
  expected:
    load_ledger: [[ads, ads_search_term_daily 1234567890, 92dfd6703306e670]]
    table_name: ads_search_term_daily
    layout:
      key: {date: [segments.date, date], ad_group_id: [ad_group.id, integer], customer_id: ['', text], search_term: [search_term_view.search_term, text]}
      rows: 21a4a068c7926ba5
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], campaign_id: [campaign.id, integer], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], ad_group_name: [ad_group.name, text], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric]}

preset_place_daily:
  query:
    name: place_daily
  expected:
    load_ledger: [[ads, ads_place_daily 1234567890, e1bfba0b576e6b03]]
    table_name: ads_place_daily
    layout:
      key: {date: [segments.date, date], campaign_id: [campaign.id, integer], customer_id: ['', text], location_type: [geographic_view.location_type, text], country_criterion_id: [geographic_view.country_criterion_id, integer]}
      rows: 764f1874b6a4ad68
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric]}

preset_landing_page_daily:
  query:
    name: landing_page_daily
  expected:
    load_ledger: [[ads, ads_landing_page_daily 1234567890, 291b1db3863af209]]
    table_name: ads_landing_page_daily
    layout:
      key: {date: [segments.date, date], campaign_id: [campaign.id, integer], customer_id: ['', text], unexpanded_final_url: [landing_page_view.unexpanded_final_url, text]}
      rows: a4316cfa2906a696
      values: {cost: [metrics.cost_micros, numeric], clicks: [metrics.clicks, integer], currency: ['', text], conversions: [metrics.conversions, numeric], impressions: [metrics.impressions, integer], campaign_name: [campaign.name, text], conversions_value: [metrics.conversions_value, numeric]}
