"""Maps Universal Analytics field names to GA4. An unlisted field has the same name in GA4, or does not exist there."""

RENAMED_FIELDS = {
    # Events. Google's migration table maps the label to eventName, but its tags send the action as the event name.
    "eventAction": "eventName",
    "eventCategory": "customEvent:event_category",
    "eventLabel": "customEvent:event_label",
    "hits": "eventCount",
    "totalEvents": "eventCount",
    # Users and sessions
    "userType": "newVsReturning",
    "users": "totalUsers",
    "1dayUsers": "active1DayUsers",
    "7dayUsers": "active7DayUsers",
    "28dayUsers": "active28DayUsers",
    "sessionDuration": "userEngagementDuration",
    "avgSessionDuration": "averageSessionDuration",
    # Traffic. GA4's unprefixed source and medium are those attributed to a key event.
    "source": "sessionSource",
    "medium": "sessionMedium",
    "sourceMedium": "sessionSourceMedium",
    "campaign": "sessionCampaignName",
    "campaignCode": "sessionCampaignId",
    "keyword": "sessionManualTerm",
    "adContent": "sessionManualAdContent",
    "channelGrouping": "sessionDefaultChannelGroup",
    "fullReferrer": "pageReferrer",
    "acquisitionSource": "firstUserSource",
    "acquisitionMedium": "firstUserMedium",
    "acquisitionSourceMedium": "firstUserSourceMedium",
    "acquisitionCampaign": "firstUserCampaignName",
    "acquisitionTrafficChannel": "firstUserDefaultChannelGroup",
    # Pages. GA4's pagePath has no query string.
    "pagePath": "pagePathPlusQueryString",
    "landingPagePath": "landingPagePlusQueryString",
    "hostname": "hostName",
    "screenName": "unifiedScreenName",
    "searchKeyword": "searchTerm",
    "pageviews": "screenPageViews",
    "screenviews": "screenPageViews",
    "pageviewsPerSession": "screenPageViewsPerSession",
    "screenviewsPerSession": "screenPageViewsPerSession",
    "timeOnPage": "userEngagementDuration",
    # Devices and audiences. GA4's language is a language name, such as English.
    "language": "languageCode",
    "dataSource": "platform",
    "countryIsoCode": "countryId",
    "interestInMarketCategory": "brandingInterest",
    # Ads
    "adGroup": "sessionGoogleAdsAdGroupName",
    "adDistributionNetwork": "sessionGoogleAdsAdNetworkType",
    "adMatchedQuery": "sessionGoogleAdsQuery",
    "adwordsCustomerID": "sessionGoogleAdsCustomerId",
    "adwordsCampaignID": "sessionCampaignId",
    "adwordsAdGroupID": "sessionGoogleAdsAdGroupId",
    "adwordsCreativeID": "sessionGoogleAdsCreativeId",
    "adClicks": "advertiserAdClicks",
    "adCost": "advertiserAdCost",
    "impressions": "advertiserAdImpressions",
    "CPC": "advertiserAdCostPerClick",
    # Ecommerce
    "productSku": "itemId",
    "productName": "itemName",
    "productBrand": "itemBrand",
    "productCategory": "itemCategory",
    "productVariant": "itemVariant",
    "productListName": "itemListName",
    "internalPromotionId": "itemPromotionId",
    "internalPromotionName": "itemPromotionName",
    "internalPromotionCreative": "itemPromotionCreativeName",
    "orderCouponCode": "orderCoupon",
    "productAddsToCart": "addToCarts",
    "productCheckouts": "checkouts",
    "uniquePurchases": "ecommercePurchases",
    "transactionRevenue": "purchaseRevenue",
    "itemQuantity": "itemsPurchased",
    "productDetailViews": "itemViewEvents",
    "productListViews": "itemListViewEvents",
    "productListClicks": "itemListClickEvents",
    "productListCTR": "itemListClickThroughRate",
    "cartToDetailRate": "cartToViewRate",
    "buyToDetailRate": "purchaseToViewRate",
    "internalPromotionViews": "promotionViews",
    "internalPromotionClicks": "promotionClicks",
    "internalPromotionCTR": "itemPromotionClickThroughRate",
}

# Names that Universal Analytics deprecated, and their replacements in Universal Analytics.
DEPRECATED_FIELDS = {
    "visitors": "users",
    "visits": "sessions",
    "newVisits": "newUsers",
    "visitorType": "userType",
    "visitorAgeBracket": "userAgeBracket",
    "visitorGender": "userGender",
    "visitBounceRate": "bounceRate",
    "pageviewsPerVisit": "pageviewsPerSession",
    "percentNewVisits": "percentNewSessions",
    "visitCount": "sessionCount",
}

# Fields with no GA4 equivalent, and the closest GA4 field. XX is a placeholder for a number.
REMOVED_FIELDS = {
    "adFormat": "sessionGoogleAdsAdNetworkType",  # GA4's adFormat describes ads that the site shows
    "avgTimeOnPage": "userEngagementDuration",
    "bounces": "bounceRate",
    "contentGroupXX": "contentGroup",
    "daysSinceLastSession": "newVsReturning",
    "entrances": "sessions",
    "exitPagePath": "pagePath",
    "exits": "screenPageViews",
    "goalCompletionLocation": "pagePath",
    "goalCompletionsAll": "keyEvents",
    "goalConversionRateAll": "sessionKeyEventRate",
    "goalValueAll": "eventValue",
    "goalXXCompletions": "keyEvents",
    "goalXXConversionRate": "sessionKeyEventRate",
    "goalXXStarts": "keyEvents",
    "goalXXValue": "eventValue",
    "hasSocialSourceReferral": "sessionDefaultChannelGroup",
    "pagePathLevelXX": "pagePath",
    "percentNewSessions": "newUsers",
    "previousPagePath": "pageReferrer",
    "productCategoryHierarchy": "itemCategory",
    "productCategoryLevelXX": "itemCategory",
    "referralPath": "pageReferrer",
    "searchUniques": "eventCount",
    "sessionCount": "newVsReturning",
    "shoppingStage": "eventName",
    "socialNetwork": "sessionSource",
    "uniqueEvents": "eventCount",
    "uniquePageviews": "screenPageViews",
}

# Fields whose meaning is defined per property, so only `field_map` can translate them.
NUMBERED_CUSTOM_FIELDS = frozenset({"dimensionXX", "metricXX", "customVarNameXX", "customVarValueXX"})

# The Real Time API's `rt:` fields that have the same values as the `ga:` fields of the same name.
REAL_TIME_FIELDS = frozenset(
    {"pagePath", "pageTitle", "eventCategory", "eventAction", "eventLabel", "country", "region", "city"}
)
