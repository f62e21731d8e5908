# Preset reports, which the settings enable by name. Each is grouped by its period first, so it loads incrementally.
# Users and rates cannot be summed over rows, so there are also presets with few dimensions.

# Overview
overview:
  dimensions: [date]
  metrics: &visits
    - totalUsers
    - newUsers
    - sessions
    - sessionsPerUser
    - averageSessionDuration
    - screenPageViews
    - screenPageViewsPerSession
    - bounceRate
overview_by_device:
  dimensions: [date, deviceCategory, operatingSystem, browser]
  metrics: *visits
overview_by_location:
  dimensions: [date, country, region, city]
  metrics: *visits
overview_by_source:
  dimensions: [date, sessionSource, sessionMedium]
  metrics: *visits
overview_by_page:
  dimensions: [date, hostName, pagePathPlusQueryString]
  metrics: [screenPageViews, totalUsers, bounceRate]

# The new users of each week, and how many of them were active in each of the next 12 weeks
retention_weekly:
  cohort: weekly
  dimensions: [cohort, cohortNthWeek]
  metrics:
    - cohortActiveUsers
    - cohortTotalUsers
    - {name: retentionRate, expression: cohortActiveUsers/cohortTotalUsers}

# Active users over the 1, 7 and 28 days that end on each date
active_users_1_day:
  dimensions: [date]
  metrics: [active1DayUsers]
active_users_7_days:
  dimensions: [date]
  metrics: [active7DayUsers]
active_users_28_days:
  dimensions: [date]
  metrics: [active28DayUsers]

# Acquisition: each user's first source
acquisition_by_channel:
  dimensions: [date, firstUserDefaultChannelGroup]
  metrics: &first_visits
    - newUsers
    - totalUsers
    - engagedSessions
    - engagementRate
    - userEngagementDuration
    - eventCount
    - keyEvents
    - totalRevenue
acquisition_by_source:
  dimensions: [date, firstUserSource]
  metrics: *first_visits
acquisition_by_medium:
  dimensions: [date, firstUserMedium]
  metrics: *first_visits
acquisition_by_source_medium:
  dimensions: [date, firstUserSource, firstUserMedium]
  metrics: *first_visits
acquisition_by_source_platform:
  dimensions: [date, firstUserSourcePlatform]
  metrics: *first_visits
acquisition_by_campaign:
  dimensions: [date, firstUserCampaignName]
  metrics: *first_visits
acquisition_by_ads_network:
  dimensions: [date, firstUserGoogleAdsAdNetworkType]
  metrics: *first_visits
acquisition_by_ads_ad_group:
  dimensions: [date, firstUserGoogleAdsAdGroupName]
  metrics: *first_visits

# Traffic: each session's source
traffic_by_channel:
  dimensions: [date, sessionDefaultChannelGroup]
  metrics: &traffic
    - sessions
    - engagedSessions
    - engagementRate
    - totalUsers
    - userEngagementDuration
    - eventCount
    - eventsPerSession
    - keyEvents
    - totalRevenue
traffic_by_source:
  dimensions: [date, sessionSource]
  metrics: *traffic
traffic_by_medium:
  dimensions: [date, sessionMedium]
  metrics: *traffic
traffic_by_source_medium:
  dimensions: [date, sessionSource, sessionMedium]
  metrics: *traffic
traffic_by_source_platform:
  dimensions: [date, sessionSourcePlatform]
  metrics: *traffic
traffic_by_campaign:
  dimensions: [date, sessionCampaignName]
  metrics: *traffic

# Events
events_by_name:
  dimensions: [date, eventName]
  metrics: &events [eventCount, eventCountPerUser, totalUsers, eventValue, totalRevenue]
events_by_name_weekly:
  dimensions: [isoYearIsoWeek, eventName]
  metrics: *events
events_key_only:
  dimensions: [date, eventName]
  metrics: [keyEvents, totalUsers, totalRevenue]
  dimension_filter: isKeyEvent==true

# Content
content_by_page_path:
  dimensions: [date, pagePath]
  metrics: &content
    - screenPageViews
    - totalUsers
    - activeUsers
    - newUsers
    - userEngagementDuration
    - eventCount
    - keyEvents
    - totalRevenue
content_by_screen_class:
  dimensions: [date, unifiedScreenClass]
  metrics: *content
content_by_screen_name:
  dimensions: [date, unifiedScreenName]
  metrics: *content
content_by_group:
  dimensions: [date, contentGroup]
  metrics: *content

# Items: GA4 rejects event-scoped metrics with item-scoped dimensions
items_by_name:
  dimensions: [date, itemName]
  metrics: &items
    - itemsViewed
    - itemsAddedToCart
    - itemsCheckedOut
    - itemsPurchased
    - itemRevenue
    - cartToViewRate
    - purchaseToViewRate
items_by_id:
  dimensions: [date, itemId]
  metrics: *items
items_by_brand:
  dimensions: [date, itemBrand]
  metrics: *items
items_by_category:
  dimensions: [date, itemCategory]
  metrics: *items
items_by_category_2:
  dimensions: [date, itemCategory2]
  metrics: *items
items_by_category_3:
  dimensions: [date, itemCategory3]
  metrics: *items
items_by_category_4:
  dimensions: [date, itemCategory4]
  metrics: *items
items_by_category_5:
  dimensions: [date, itemCategory5]
  metrics: *items
items_by_category_path:
  dimensions: [date, itemCategory, itemCategory2, itemCategory3, itemCategory4, itemCategory5]
  metrics: *items

# Purchases
purchases_by_transaction:
  dimensions: [date, transactionId]
  metrics: [transactions, purchaseRevenue, taxAmount, shippingAmount, refundAmount]
purchases_in_app:
  dimensions: [date, itemId]
  metrics: [itemsPurchased, itemRevenue]
  dimension_filter: eventName==in_app_purchase

# Ads that the site or app shows
publisher_ads_by_unit:
  dimensions: [date, adUnitName]
  metrics: &ads [publisherAdImpressions, publisherAdClicks, adUnitExposure, totalAdRevenue]
publisher_ads_by_page_path:
  dimensions: [date, pagePath]
  metrics: *ads
publisher_ads_by_format:
  dimensions: [date, adFormat]
  metrics: *ads
publisher_ads_by_source:
  dimensions: [date, adSourceName]
  metrics: *ads

# Demographics: region and city names are not unique, so each report includes the enclosing area
users_by_country:
  dimensions: [date, country]
  metrics: &people
    - totalUsers
    - activeUsers
    - newUsers
    - engagedSessions
    - engagementRate
    - userEngagementDuration
    - eventCount
    - keyEvents
    - totalRevenue
users_by_region:
  dimensions: [date, country, region]
  metrics: *people
users_by_city:
  dimensions: [date, country, region, city]
  metrics: *people
users_by_language:
  dimensions: [date, language]
  metrics: *people
users_by_age:
  dimensions: [date, userAgeBracket]
  metrics: *people
users_by_gender:
  dimensions: [date, userGender]
  metrics: *people
users_by_interest:
  dimensions: [date, brandingInterest]
  metrics: *people

# Audiences
audiences:
  dimensions: [date, audienceId, audienceName]
  metrics: [activeUsers, newUsers, sessions, screenPageViewsPerSession, averageSessionDuration, totalRevenue]

# Technology
tech_by_browser:
  dimensions: [date, browser]
  metrics: *people
tech_by_device_category:
  dimensions: [date, deviceCategory]
  metrics: *people
tech_by_device_model:
  dimensions: [date, deviceModel]
  metrics: *people
tech_by_screen_resolution:
  dimensions: [date, screenResolution]
  metrics: *people
tech_by_app_version:
  dimensions: [date, appVersion]
  metrics: *people
tech_by_platform:
  dimensions: [date, platform]
  metrics: *people
tech_by_platform_device:
  dimensions: [date, platform, deviceCategory]
  metrics: *people
tech_by_os:
  dimensions: [date, operatingSystem]
  metrics: *people
tech_by_os_version:
  dimensions: [date, operatingSystemVersion]
  metrics: *people
tech_by_os_with_version:
  dimensions: [date, operatingSystemWithVersion]
  metrics: *people
