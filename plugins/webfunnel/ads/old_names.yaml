# Legacy AdWords API names that do not normalize to a current name. Case and underscores are ignored,
# so Clicks, CampaignName, AverageCpc and Cost (for cost_micros) need no entry.

fields:
  AccountCurrencyCode: customer.currency_code
  AccountDescriptiveName: customer.descriptive_name
  AccountTimeZone: customer.time_zone
  AdId: ad_group_ad.ad.id
  AdNetworkType2: segments.ad_network_type
  AdType: ad_group_ad.ad.type
  AllConversionRate: metrics.all_conversions_from_interactions_rate
  AllConversionValue: metrics.all_conversions_value
  Amount: campaign_budget.amount_micros
  AverageCpv: metrics.trueview_average_cpv
  AveragePageviews: metrics.average_page_views
  BudgetId: campaign_budget.id
  CityCriteriaId: segments.geo_target_city
  ConversionCategoryName: segments.conversion_action_category
  ConversionRate: metrics.conversions_from_interactions_rate
  ConversionTypeName: segments.conversion_action_name
  ConversionValue: metrics.conversions_value
  CostPerAllConversion: metrics.cost_per_all_conversions
  CountryCriteriaId: geographic_view.country_criterion_id
  CpcBid: ad_group_criterion.effective_cpc_bid_micros
  CreativeFinalUrls: ad_group_ad.ad.final_urls
  CreativeId: ad_group_ad.ad.id
  Day: segments.date
  ExternalCustomerId: customer.id
  FinalUrls: ad_group_criterion.final_urls
  FirstPageCpc: ad_group_criterion.position_estimates.first_page_cpc_micros
  HeadlinePart1: ad_group_ad.ad.expanded_text_ad.headline_part1
  HeadlinePart2: ad_group_ad.ad.expanded_text_ad.headline_part2
  HourOfDay: segments.hour
  InteractionTypes: metrics.interaction_event_types
  KeywordMatchType: ad_group_criterion.keyword.match_type
  KeywordTextMatchingQuery: segments.keyword.info.text
  MetroCriteriaId: segments.geo_target_metro
  OfferId: segments.product_item_id
  QualityScore: ad_group_criterion.quality_info.quality_score
  Query: search_term_view.search_term
  QueryMatchTypeWithVariant: segments.search_term_match_type
  RegionCriteriaId: segments.geo_target_region
  TopOfPageCpc: ad_group_criterion.position_estimates.top_of_page_cpc_micros
  UnexpandedFinalUrlString: landing_page_view.unexpanded_final_url
  ValuePerAllConversion: metrics.value_per_all_conversions
  VideoViewRate: metrics.video_trueview_view_rate
  VideoViews: metrics.video_trueview_views

retired:
  AveragePosition: Use TopImpressionPercentage or AbsoluteTopImpressionPercentage.
  ConvertedClicks: Use Conversions.
  AdNetworkType1: Use AdNetworkType2, which reports search partners separately.

labels:
  Mobile devices with full browsers: MOBILE
  High end mobile: MOBILE
  Tablets with full browsers: TABLET
  Computers: DESKTOP
  Devices streaming video content to TV screens: CONNECTED_TV
  Google search: SEARCH
  Display Network: CONTENT
  Cross-network: MIXED
