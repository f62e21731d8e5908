# Under `expected` is what commit 17f370c stored for each case. See ../test_fingerprints.py.

incremental:
  report:
    name: custom
    dimensions: [date, pagePath]
    metrics: [screenPageViews, purchaseRevenue, engagementRate]
  expected:
    load_ledger: [[report, report_custom 123, 85c9124347cec754.0a1e7a97bd54f158]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], page_path: [pagePath, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], engagement_rate: [engagementRate, null, null], purchase_revenue: [purchaseRevenue, null, null], screen_page_views: [screenPageViews, null, null]}
      incremental: true

hourly:
  report:
    name: custom
    dimensions: [dateHour]
    metrics: [sessions]
  expected:
    load_ledger: [[report, report_custom 123, 781abb954badd636.0f2fa30ab00b2b30]]
    table_name: report_custom
    layout:
      key: {date: [dateHour, date, null], date_hour: [dateHour, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null]}
      incremental: true

weekly:
  report:
    name: custom
    dimensions: [isoYearIsoWeek]
    metrics: [totalUsers]
  expected:
    load_ledger: [[report, report_custom 123, 539e4b5d6d01884d.45ad39d3a9ee69e0]]
    table_name: report_custom
    layout:
      key: {property_id: ['', null, null], iso_year_iso_week: [isoYearIsoWeek, null, null]}
      values: {total_users: [totalUsers, null, null]}
      incremental: true

monthly:
  report:
    name: custom
    dimensions: [yearMonth]
    metrics: [totalUsers]
  expected:
    load_ledger: [[report, report_custom 123, 5a01131aa7f647a2.45ad39d3a9ee69e0]]
    table_name: report_custom
    layout:
      key: {year_month: [yearMonth, null, null], property_id: ['', null, null]}
      values: {total_users: [totalUsers, null, null]}
      incremental: true

column_overrides:
  report:
    name: custom
    dimensions: [{name: date, column: report_date}, {name: 'customEvent:author', column: writer}, {name: hour, type: text}]
    metrics: [{name: sessions, type: integer}, {name: purchaseRevenue, column: revenue, format: '0.00'}]
  expected:
    load_ledger: [[report, report_custom 123, 53b56a0d06dafaf2.8b552c895d801bd0]]
    table_name: report_custom
    layout:
      key: {hour: [hour, text, null], writer: ['customEvent:author', null, null], property_id: ['', null, null], report_date: [date, null, null]}
      values: {revenue: [purchaseRevenue, null, '0.00'], currency: ['', null, null], sessions: [sessions, integer, null]}
      incremental: true

text_filter:
  report:
    name: custom
    dimensions: [date]
    metrics: [sessions]
    filter: hostName==shop.example;sessions>0
  expected:
    load_ledger: [[report, report_custom 123, d1fbd7227e2f7a51.0f2fa30ab00b2b30]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null]}
      incremental: true

legacy_filter:
  report:
    name: custom
    dimensions: [date]
    metrics: [sessions, bounceRate]
    filter: ga:medium==cpc;ga:bounceRate>50
  expected:
    load_ledger: [[report, report_custom 123, 10ec266032a8651d.84803c52f6f9446d]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null], bounce_rate: [bounceRate, null, null]}
      incremental: true

tree_filters:
  report:
    name: custom
    dimensions: [date]
    metrics: [sessions]
    dimension_filter: {not: {field: country, in_list: [Spain, France]}}
    metric_filter: {field: sessions, between: [1, 9.5]}
  expected:
    load_ledger: [[report, report_custom 123, 748911e20c3d087b.0f2fa30ab00b2b30]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null]}
      incremental: true

renamed_metric:
  report:
    name: custom
    dimensions: [date]
    metrics: [conversions]
  expected:
    load_ledger: [[report, report_custom 123, 1533852893d12210.4f008ac2f5785327]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {conversions: [keyEvents, null, null]}
      incremental: true

two_properties:
  report:
    name: custom
    dimensions: [date]
    metrics: [sessions]
    property_id: [123, 456]
  expected:
    load_ledger: [[report, report_custom 123, 1533852893d12210.0f2fa30ab00b2b30], [report, report_custom 456, 1533852893d12210.0f2fa30ab00b2b30]]
    table_name: report_custom
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null]}
      incremental: true

snapshot:
  report:
    name: custom
    dimensions: [country]
    metrics: [totalUsers]
  expected:
    load_ledger: [[report, report_custom 123, 4490876a27fca918.45ad39d3a9ee69e0]]
    table_name: report_custom
    layout:
      key: {country: [country, null, null], property_id: ['', null, null]}
      values: {total_users: [totalUsers, null, null]}
      incremental: false

snapshot_with_default_order:
  report:
    name: custom
    dimensions: [country]
    metrics: [totalUsers]
    limit: 5
  expected:
    load_ledger: [[report, report_custom 123, 742ba0307176f379.45ad39d3a9ee69e0]]
    table_name: report_custom
    layout:
      key: {country: [country, null, null], property_id: ['', null, null]}
      values: {total_users: [totalUsers, null, null]}
      incremental: false

snapshot_with_ranges_and_order:
  report:
    name: custom
    dimensions: [country]
    metrics: [totalUsers]
    date_ranges: [{name: recent, start_date: 7daysAgo}, {name: fixed, start_date: '2026-01-01', end_date: '2026-01-31'}]
    order_by: [totalUsers desc, country]
    limit: 10
  expected:
    load_ledger: [[report, report_custom 123, 0c9372774e741387.45ad39d3a9ee69e0]]
    table_name: report_custom
    layout:
      key: {country: [country, null, null], date_range: ['', null, null], property_id: ['', null, null]}
      values: {total_users: [totalUsers, null, null]}
      incremental: false

preset_with_override:
  report:
    name: traffic_by_source
    filter: country==Germany
  expected:
    load_ledger: [[report, report_traffic_by_source 123, 17d03cfdcbfeb2d1.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_source
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_source: [sessionSource, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_overview:
  report:
    name: overview
  expected:
    load_ledger: [[report, report_overview 123, 1533852893d12210.42b4935be6b16734]]
    table_name: report_overview
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null], new_users: [newUsers, null, null], bounce_rate: [bounceRate, null, null], total_users: [totalUsers, null, null], screen_page_views: [screenPageViews, null, null], sessions_per_user: [sessionsPerUser, null, null], average_session_duration: [averageSessionDuration, null, null], screen_page_views_per_session: [screenPageViewsPerSession, null, null]}
      incremental: true

preset_overview_by_device:
  report:
    name: overview_by_device
  expected:
    load_ledger: [[report, report_overview_by_device 123, 0ab7d72c973ced1b.42b4935be6b16734]]
    table_name: report_overview_by_device
    layout:
      key: {date: [date, null, null], browser: [browser, null, null], property_id: ['', null, null], device_category: [deviceCategory, null, null], operating_system: [operatingSystem, null, null]}
      values: {sessions: [sessions, null, null], new_users: [newUsers, null, null], bounce_rate: [bounceRate, null, null], total_users: [totalUsers, null, null], screen_page_views: [screenPageViews, null, null], sessions_per_user: [sessionsPerUser, null, null], average_session_duration: [averageSessionDuration, null, null], screen_page_views_per_session: [screenPageViewsPerSession, null, null]}
      incremental: true

preset_overview_by_location:
  report:
    name: overview_by_location
  expected:
    load_ledger: [[report, report_overview_by_location 123, e6292cb63030b180.42b4935be6b16734]]
    table_name: report_overview_by_location
    layout:
      key: {city: [city, null, null], date: [date, null, null], region: [region, null, null], country: [country, null, null], property_id: ['', null, null]}
      values: {sessions: [sessions, null, null], new_users: [newUsers, null, null], bounce_rate: [bounceRate, null, null], total_users: [totalUsers, null, null], screen_page_views: [screenPageViews, null, null], sessions_per_user: [sessionsPerUser, null, null], average_session_duration: [averageSessionDuration, null, null], screen_page_views_per_session: [screenPageViewsPerSession, null, null]}
      incremental: true

preset_overview_by_source:
  report:
    name: overview_by_source
  expected:
    load_ledger: [[report, report_overview_by_source 123, 97fbe48c1926635b.42b4935be6b16734]]
    table_name: report_overview_by_source
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_medium: [sessionMedium, null, null], session_source: [sessionSource, null, null]}
      values: {sessions: [sessions, null, null], new_users: [newUsers, null, null], bounce_rate: [bounceRate, null, null], total_users: [totalUsers, null, null], screen_page_views: [screenPageViews, null, null], sessions_per_user: [sessionsPerUser, null, null], average_session_duration: [averageSessionDuration, null, null], screen_page_views_per_session: [screenPageViewsPerSession, null, null]}
      incremental: true

preset_overview_by_page:
  report:
    name: overview_by_page
  expected:
    load_ledger: [[report, report_overview_by_page 123, 7ad91e29c7a998cb.f586093062887f6d]]
    table_name: report_overview_by_page
    layout:
      key: {date: [date, null, null], host_name: [hostName, null, null], property_id: ['', null, null], page_path_plus_query_string: [pagePathPlusQueryString, null, null]}
      values: {bounce_rate: [bounceRate, null, null], total_users: [totalUsers, null, null], screen_page_views: [screenPageViews, null, null]}
      incremental: true

preset_active_users_1_day:
  report:
    name: active_users_1_day
  expected:
    load_ledger: [[report, report_active_users_1_day 123, 1533852893d12210.88decd99998334bd]]
    table_name: report_active_users_1_day
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {active1_day_users: [active1DayUsers, null, null]}
      incremental: true

preset_active_users_7_days:
  report:
    name: active_users_7_days
  expected:
    load_ledger: [[report, report_active_users_7_days 123, 1533852893d12210.439bf869ce95c57c]]
    table_name: report_active_users_7_days
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {active7_day_users: [active7DayUsers, null, null]}
      incremental: true

preset_active_users_28_days:
  report:
    name: active_users_28_days
  expected:
    load_ledger: [[report, report_active_users_28_days 123, 1533852893d12210.4276ae2c7f7d47c0]]
    table_name: report_active_users_28_days
    layout:
      key: {date: [date, null, null], property_id: ['', null, null]}
      values: {active28_day_users: [active28DayUsers, null, null]}
      incremental: true

preset_acquisition_by_channel:
  report:
    name: acquisition_by_channel
  expected:
    load_ledger: [[report, report_acquisition_by_channel 123, 28c4bf200a5af6bb.5248f6973adb626d]]
    table_name: report_acquisition_by_channel
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_default_channel_group: [firstUserDefaultChannelGroup, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_source:
  report:
    name: acquisition_by_source
  expected:
    load_ledger: [[report, report_acquisition_by_source 123, db23e593ee14504b.5248f6973adb626d]]
    table_name: report_acquisition_by_source
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_source: [firstUserSource, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_medium:
  report:
    name: acquisition_by_medium
  expected:
    load_ledger: [[report, report_acquisition_by_medium 123, 9cdab773966d0a87.5248f6973adb626d]]
    table_name: report_acquisition_by_medium
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_medium: [firstUserMedium, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_source_medium:
  report:
    name: acquisition_by_source_medium
  expected:
    load_ledger: [[report, report_acquisition_by_source_medium 123, dfbdc8d012e7abff.5248f6973adb626d]]
    table_name: report_acquisition_by_source_medium
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_medium: [firstUserMedium, null, null], first_user_source: [firstUserSource, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_source_platform:
  report:
    name: acquisition_by_source_platform
  expected:
    load_ledger: [[report, report_acquisition_by_source_platform 123, 762bbaca4bc007bb.5248f6973adb626d]]
    table_name: report_acquisition_by_source_platform
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_source_platform: [firstUserSourcePlatform, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_campaign:
  report:
    name: acquisition_by_campaign
  expected:
    load_ledger: [[report, report_acquisition_by_campaign 123, 79f4e17901665fe7.5248f6973adb626d]]
    table_name: report_acquisition_by_campaign
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_campaign_name: [firstUserCampaignName, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_ads_network:
  report:
    name: acquisition_by_ads_network
  expected:
    load_ledger: [[report, report_acquisition_by_ads_network 123, 91009c6d78f7efd9.5248f6973adb626d]]
    table_name: report_acquisition_by_ads_network
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_google_ads_ad_network_type: [firstUserGoogleAdsAdNetworkType, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_acquisition_by_ads_ad_group:
  report:
    name: acquisition_by_ads_ad_group
  expected:
    load_ledger: [[report, report_acquisition_by_ads_ad_group 123, 68278697543fbce0.5248f6973adb626d]]
    table_name: report_acquisition_by_ads_ad_group
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], first_user_google_ads_ad_group_name: [firstUserGoogleAdsAdGroupName, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_channel:
  report:
    name: traffic_by_channel
  expected:
    load_ledger: [[report, report_traffic_by_channel 123, 4102aaa879559ebb.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_channel
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_default_channel_group: [sessionDefaultChannelGroup, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_source:
  report:
    name: traffic_by_source
  expected:
    load_ledger: [[report, report_traffic_by_source 123, 42bfda457818e481.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_source
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_source: [sessionSource, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_medium:
  report:
    name: traffic_by_medium
  expected:
    load_ledger: [[report, report_traffic_by_medium 123, 74e48b11eb453bcd.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_medium
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_medium: [sessionMedium, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_source_medium:
  report:
    name: traffic_by_source_medium
  expected:
    load_ledger: [[report, report_traffic_by_source_medium 123, 97fbe48c1926635b.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_source_medium
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_medium: [sessionMedium, null, null], session_source: [sessionSource, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_source_platform:
  report:
    name: traffic_by_source_platform
  expected:
    load_ledger: [[report, report_traffic_by_source_platform 123, 125a97231ddea4ef.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_source_platform
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_source_platform: [sessionSourcePlatform, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_traffic_by_campaign:
  report:
    name: traffic_by_campaign
  expected:
    load_ledger: [[report, report_traffic_by_campaign 123, f71c5c9438a4a5cf.95c3a072d4b9f2ce]]
    table_name: report_traffic_by_campaign
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], session_campaign_name: [sessionCampaignName, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], events_per_session: [eventsPerSession, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_events_by_name:
  report:
    name: events_by_name
  expected:
    load_ledger: [[report, report_events_by_name 123, b664da286de31ce8.16ed432ba1035957]]
    table_name: report_events_by_name
    layout:
      key: {date: [date, null, null], event_name: [eventName, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], event_count: [eventCount, null, null], event_value: [eventValue, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], event_count_per_user: [eventCountPerUser, null, null]}
      incremental: true

preset_events_by_name_weekly:
  report:
    name: events_by_name_weekly
  expected:
    load_ledger: [[report, report_events_by_name_weekly 123, d0a2d04e024ff19f.16ed432ba1035957]]
    table_name: report_events_by_name_weekly
    layout:
      key: {event_name: [eventName, null, null], property_id: ['', null, null], iso_year_iso_week: [isoYearIsoWeek, null, null]}
      values: {currency: ['', null, null], event_count: [eventCount, null, null], event_value: [eventValue, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null], event_count_per_user: [eventCountPerUser, null, null]}
      incremental: true

preset_events_key_only:
  report:
    name: events_key_only
  expected:
    load_ledger: [[report, report_events_key_only 123, e2879c1ff50729c2.21e2ab5f954f3be7]]
    table_name: report_events_key_only
    layout:
      key: {date: [date, null, null], event_name: [eventName, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], key_events: [keyEvents, null, null], total_users: [totalUsers, null, null], total_revenue: [totalRevenue, null, null]}
      incremental: true

preset_content_by_page_path:
  report:
    name: content_by_page_path
  expected:
    load_ledger: [[report, report_content_by_page_path 123, 85c9124347cec754.746232d51f36146b]]
    table_name: report_content_by_page_path
    layout:
      key: {date: [date, null, null], page_path: [pagePath, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], screen_page_views: [screenPageViews, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_content_by_screen_class:
  report:
    name: content_by_screen_class
  expected:
    load_ledger: [[report, report_content_by_screen_class 123, 94642f2b6c02fc20.746232d51f36146b]]
    table_name: report_content_by_screen_class
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], unified_screen_class: [unifiedScreenClass, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], screen_page_views: [screenPageViews, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_content_by_screen_name:
  report:
    name: content_by_screen_name
  expected:
    load_ledger: [[report, report_content_by_screen_name 123, 6872bade144799b6.746232d51f36146b]]
    table_name: report_content_by_screen_name
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], unified_screen_name: [unifiedScreenName, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], screen_page_views: [screenPageViews, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_content_by_group:
  report:
    name: content_by_group
  expected:
    load_ledger: [[report, report_content_by_group 123, c2660dc537c89086.746232d51f36146b]]
    table_name: report_content_by_group
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], content_group: [contentGroup, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], screen_page_views: [screenPageViews, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_items_by_name:
  report:
    name: items_by_name
  expected:
    load_ledger: [[report, report_items_by_name 123, c5a763c149d9884e.56ffc8beda5351d6]]
    table_name: report_items_by_name
    layout:
      key: {date: [date, null, null], item_name: [itemName, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_id:
  report:
    name: items_by_id
  expected:
    load_ledger: [[report, report_items_by_id 123, 3e1147e5f5f9b4b0.56ffc8beda5351d6]]
    table_name: report_items_by_id
    layout:
      key: {date: [date, null, null], item_id: [itemId, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_brand:
  report:
    name: items_by_brand
  expected:
    load_ledger: [[report, report_items_by_brand 123, 1ac4d4d15ccfa1b0.56ffc8beda5351d6]]
    table_name: report_items_by_brand
    layout:
      key: {date: [date, null, null], item_brand: [itemBrand, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category:
  report:
    name: items_by_category
  expected:
    load_ledger: [[report, report_items_by_category 123, 1ff109f269d7c89f.56ffc8beda5351d6]]
    table_name: report_items_by_category
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category: [itemCategory, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category_2:
  report:
    name: items_by_category_2
  expected:
    load_ledger: [[report, report_items_by_category_2 123, 0e5b4aea7341e508.56ffc8beda5351d6]]
    table_name: report_items_by_category_2
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category2: [itemCategory2, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category_3:
  report:
    name: items_by_category_3
  expected:
    load_ledger: [[report, report_items_by_category_3 123, 7f557462a13a1120.56ffc8beda5351d6]]
    table_name: report_items_by_category_3
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category3: [itemCategory3, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category_4:
  report:
    name: items_by_category_4
  expected:
    load_ledger: [[report, report_items_by_category_4 123, cdd2478220f19ba2.56ffc8beda5351d6]]
    table_name: report_items_by_category_4
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category4: [itemCategory4, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category_5:
  report:
    name: items_by_category_5
  expected:
    load_ledger: [[report, report_items_by_category_5 123, 3c24f37be79db6fd.56ffc8beda5351d6]]
    table_name: report_items_by_category_5
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category5: [itemCategory5, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_items_by_category_path:
  report:
    name: items_by_category_path
  expected:
    load_ledger: [[report, report_items_by_category_path 123, af787e56351059fc.56ffc8beda5351d6]]
    table_name: report_items_by_category_path
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], item_category: [itemCategory, null, null], item_category2: [itemCategory2, null, null], item_category3: [itemCategory3, null, null], item_category4: [itemCategory4, null, null], item_category5: [itemCategory5, null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_viewed: [itemsViewed, null, null], items_purchased: [itemsPurchased, null, null], cart_to_view_rate: [cartToViewRate, null, null], items_checked_out: [itemsCheckedOut, null, null], items_added_to_cart: [itemsAddedToCart, null, null], purchase_to_view_rate: [purchaseToViewRate, null, null]}
      incremental: true

preset_purchases_by_transaction:
  report:
    name: purchases_by_transaction
  expected:
    load_ledger: [[report, report_purchases_by_transaction 123, 1f0e7ceba7179d2b.be2c0c4f84971661]]
    table_name: report_purchases_by_transaction
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], transaction_id: [transactionId, null, null]}
      values: {currency: ['', null, null], tax_amount: [taxAmount, null, null], transactions: [transactions, null, null], refund_amount: [refundAmount, null, null], shipping_amount: [shippingAmount, null, null], purchase_revenue: [purchaseRevenue, null, null]}
      incremental: true

preset_purchases_in_app:
  report:
    name: purchases_in_app
  expected:
    load_ledger: [[report, report_purchases_in_app 123, 04785089c68c94b5.deab28f71c1e23f8]]
    table_name: report_purchases_in_app
    layout:
      key: {date: [date, null, null], item_id: [itemId, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], item_revenue: [itemRevenue, null, null], items_purchased: [itemsPurchased, null, null]}
      incremental: true

preset_publisher_ads_by_unit:
  report:
    name: publisher_ads_by_unit
  expected:
    load_ledger: [[report, report_publisher_ads_by_unit 123, 65ce33b5fab28204.066e1919f47357b4]]
    table_name: report_publisher_ads_by_unit
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], ad_unit_name: [adUnitName, null, null]}
      values: {currency: ['', null, null], ad_unit_exposure: [adUnitExposure, null, null], total_ad_revenue: [totalAdRevenue, null, null], publisher_ad_clicks: [publisherAdClicks, null, null], publisher_ad_impressions: [publisherAdImpressions, null, null]}
      incremental: true

preset_publisher_ads_by_page_path:
  report:
    name: publisher_ads_by_page_path
  expected:
    load_ledger: [[report, report_publisher_ads_by_page_path 123, 85c9124347cec754.066e1919f47357b4]]
    table_name: report_publisher_ads_by_page_path
    layout:
      key: {date: [date, null, null], page_path: [pagePath, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], ad_unit_exposure: [adUnitExposure, null, null], total_ad_revenue: [totalAdRevenue, null, null], publisher_ad_clicks: [publisherAdClicks, null, null], publisher_ad_impressions: [publisherAdImpressions, null, null]}
      incremental: true

preset_publisher_ads_by_format:
  report:
    name: publisher_ads_by_format
  expected:
    load_ledger: [[report, report_publisher_ads_by_format 123, decd4586388b9c38.066e1919f47357b4]]
    table_name: report_publisher_ads_by_format
    layout:
      key: {date: [date, null, null], ad_format: [adFormat, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], ad_unit_exposure: [adUnitExposure, null, null], total_ad_revenue: [totalAdRevenue, null, null], publisher_ad_clicks: [publisherAdClicks, null, null], publisher_ad_impressions: [publisherAdImpressions, null, null]}
      incremental: true

preset_publisher_ads_by_source:
  report:
    name: publisher_ads_by_source
  expected:
    load_ledger: [[report, report_publisher_ads_by_source 123, b2f5a8dd141e1da1.066e1919f47357b4]]
    table_name: report_publisher_ads_by_source
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], ad_source_name: [adSourceName, null, null]}
      values: {currency: ['', null, null], ad_unit_exposure: [adUnitExposure, null, null], total_ad_revenue: [totalAdRevenue, null, null], publisher_ad_clicks: [publisherAdClicks, null, null], publisher_ad_impressions: [publisherAdImpressions, null, null]}
      incremental: true

preset_users_by_country:
  report:
    name: users_by_country
  expected:
    load_ledger: [[report, report_users_by_country 123, 1d878db37c4007e5.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_country
    layout:
      key: {date: [date, null, null], country: [country, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_region:
  report:
    name: users_by_region
  expected:
    load_ledger: [[report, report_users_by_region 123, e3150575d5ab4103.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_region
    layout:
      key: {date: [date, null, null], region: [region, null, null], country: [country, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_city:
  report:
    name: users_by_city
  expected:
    load_ledger: [[report, report_users_by_city 123, e6292cb63030b180.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_city
    layout:
      key: {city: [city, null, null], date: [date, null, null], region: [region, null, null], country: [country, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_language:
  report:
    name: users_by_language
  expected:
    load_ledger: [[report, report_users_by_language 123, 8b064b71b050ae88.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_language
    layout:
      key: {date: [date, null, null], language: [language, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_age:
  report:
    name: users_by_age
  expected:
    load_ledger: [[report, report_users_by_age 123, 8f9aa7e19bb1c1c7.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_age
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], user_age_bracket: [userAgeBracket, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_gender:
  report:
    name: users_by_gender
  expected:
    load_ledger: [[report, report_users_by_gender 123, c5e7fa89890b2048.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_gender
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], user_gender: [userGender, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_users_by_interest:
  report:
    name: users_by_interest
  expected:
    load_ledger: [[report, report_users_by_interest 123, ad8ff22dc65c3739.c5ffc0e4f4c7bbd9]]
    table_name: report_users_by_interest
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], branding_interest: [brandingInterest, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_audiences:
  report:
    name: audiences
  expected:
    load_ledger: [[report, report_audiences 123, 9b6874d1130b80cc.697f64aabe120309]]
    table_name: report_audiences
    layout:
      key: {date: [date, null, null], audience_id: [audienceId, null, null], property_id: ['', null, null], audience_name: [audienceName, null, null]}
      values: {currency: ['', null, null], sessions: [sessions, null, null], new_users: [newUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], average_session_duration: [averageSessionDuration, null, null], screen_page_views_per_session: [screenPageViewsPerSession, null, null]}
      incremental: true

preset_tech_by_browser:
  report:
    name: tech_by_browser
  expected:
    load_ledger: [[report, report_tech_by_browser 123, aa2339ef56ce6c75.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_browser
    layout:
      key: {date: [date, null, null], browser: [browser, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_device_category:
  report:
    name: tech_by_device_category
  expected:
    load_ledger: [[report, report_tech_by_device_category 123, 73efab0985493f17.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_device_category
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], device_category: [deviceCategory, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_device_model:
  report:
    name: tech_by_device_model
  expected:
    load_ledger: [[report, report_tech_by_device_model 123, dfbb1e726301cce0.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_device_model
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], device_model: [deviceModel, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_screen_resolution:
  report:
    name: tech_by_screen_resolution
  expected:
    load_ledger: [[report, report_tech_by_screen_resolution 123, 6b777cf1fe7e6ed7.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_screen_resolution
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], screen_resolution: [screenResolution, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_app_version:
  report:
    name: tech_by_app_version
  expected:
    load_ledger: [[report, report_tech_by_app_version 123, cd02633a3b397a17.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_app_version
    layout:
      key: {date: [date, null, null], app_version: [appVersion, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_platform:
  report:
    name: tech_by_platform
  expected:
    load_ledger: [[report, report_tech_by_platform 123, e369169d64d1423e.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_platform
    layout:
      key: {date: [date, null, null], platform: [platform, null, null], property_id: ['', null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_platform_device:
  report:
    name: tech_by_platform_device
  expected:
    load_ledger: [[report, report_tech_by_platform_device 123, 2cea2669d10c97fb.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_platform_device
    layout:
      key: {date: [date, null, null], platform: [platform, null, null], property_id: ['', null, null], device_category: [deviceCategory, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_os:
  report:
    name: tech_by_os
  expected:
    load_ledger: [[report, report_tech_by_os 123, 4fa01c91e0ad5b6a.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_os
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], operating_system: [operatingSystem, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_os_version:
  report:
    name: tech_by_os_version
  expected:
    load_ledger: [[report, report_tech_by_os_version 123, 0d7223ebd86299b0.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_os_version
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], operating_system_version: [operatingSystemVersion, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true

preset_tech_by_os_with_version:
  report:
    name: tech_by_os_with_version
  expected:
    load_ledger: [[report, report_tech_by_os_with_version 123, 426f1f67f760480b.c5ffc0e4f4c7bbd9]]
    table_name: report_tech_by_os_with_version
    layout:
      key: {date: [date, null, null], property_id: ['', null, null], operating_system_with_version: [operatingSystemWithVersion, null, null]}
      values: {currency: ['', null, null], new_users: [newUsers, null, null], key_events: [keyEvents, null, null], event_count: [eventCount, null, null], total_users: [totalUsers, null, null], active_users: [activeUsers, null, null], total_revenue: [totalRevenue, null, null], engagement_rate: [engagementRate, null, null], engaged_sessions: [engagedSessions, null, null], user_engagement_duration: [userEngagementDuration, null, null]}
      incremental: true
