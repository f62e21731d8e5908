# Metadata of the most common resources. Any other resource can be queried too.
#   old_names  the AdWords reports that it replaced
#   identity   the fields that identify a row; by default its resource_name
#   parents    resources whose fields describe a row without segmenting it
#   defaults   the attributes that * selects, besides the date, the identity and the metrics
#   metrics    the metrics that * selects; by default DEFAULT_METRICS in names.py
#   aliases    legacy field names that refer to a different field in other reports

customer:
  old_names: [AccountPerformance]
  identity: []
  defaults: [customer.descriptive_name]

campaign:
  old_names: [CampaignPerformance]
  identity: [campaign.id]
  parents: [campaign_budget, bidding_strategy, accessible_bidding_strategy, campaign_group]
  defaults: [campaign.name, campaign.status, campaign.advertising_channel_type]

ad_group:
  old_names: [AdGroupPerformance]
  identity: [ad_group.id]
  parents: [campaign]
  defaults: [ad_group.name, ad_group.status, campaign.id, campaign.name]

ad_group_ad:
  old_names: [AdPerformance]
  identity: [ad_group.id, ad_group_ad.ad.id]
  parents: [campaign, ad_group]
  defaults: [ad_group_ad.ad.type, ad_group_ad.ad.final_urls, ad_group_ad.status, ad_group.name, campaign.id, campaign.name]
  aliases: {Id: ad_group_ad.ad.id, Description: ad_group_ad.ad.expanded_text_ad.description}

keyword_view:
  old_names: [KeywordsPerformance, KeywordPerformance]
  identity: &criterion [ad_group.id, ad_group_criterion.criterion_id]
  parents: &above_criterion [campaign, ad_group, ad_group_criterion]
  defaults:
    [ad_group_criterion.keyword.text, ad_group_criterion.keyword.match_type, ad_group.name, campaign.id, campaign.name]
  aliases:
    Id: ad_group_criterion.criterion_id
    Criteria: ad_group_criterion.keyword.text
    Status: ad_group_criterion.status

age_range_view:
  old_names: [AgeRangePerformance]
  identity: *criterion
  parents: *above_criterion
  defaults: [ad_group_criterion.age_range.type, ad_group.name, campaign.id, campaign.name]
  aliases:
    Id: ad_group_criterion.criterion_id
    Criteria: ad_group_criterion.age_range.type
    Status: ad_group_criterion.status

gender_view:
  old_names: [GenderPerformance]
  identity: *criterion
  parents: *above_criterion
  defaults: [ad_group_criterion.gender.type, ad_group.name, campaign.id, campaign.name]
  aliases:
    Id: ad_group_criterion.criterion_id
    Criteria: ad_group_criterion.gender.type
    Status: ad_group_criterion.status

search_term_view:
  old_names: [SearchQueryPerformance]
  identity: [ad_group.id, search_term_view.search_term]
  parents: [campaign, ad_group]
  defaults: [ad_group.name, campaign.id, campaign.name]

campaign_search_term_view:
  defaults: [campaign_search_term_view.search_term, campaign.id, campaign.name]

geographic_view:
  old_names: [GeoPerformance]
  identity: [geographic_view.country_criterion_id, geographic_view.location_type]
  defaults: [campaign.id, campaign.name]

user_location_view:
  identity: [user_location_view.country_criterion_id, user_location_view.targeting_location]
  defaults: [campaign.id, campaign.name]

landing_page_view:
  old_names: [LandingPage]
  identity: [landing_page_view.unexpanded_final_url]
  defaults: [campaign.id, campaign.name]

expanded_landing_page_view:
  defaults: [expanded_landing_page_view.expanded_final_url, campaign.id, campaign.name]

shopping_performance_view:
  old_names: [ShoppingPerformance]
  defaults: [segments.product_item_id, segments.product_title, campaign.id, campaign.name]

click_view:
  old_names: [ClickPerformance]
  defaults: [click_view.gclid, campaign.id, ad_group.id]
  metrics: [metrics.clicks]
