"""Builds the GetMetadata response, which lists a property's fields."""

from typing import Any

from google.analytics.data_v1beta.types import Metadata

from sandbox.ga4.fields import UNSET_DIMENSIONS, ZERO_METRICS, FieldCatalog

_DESCRIPTIONS = {
    "Time": {
        "date": "The day, as YYYYMMDD.",
        "dateHour": "The hour in the property's time zone, as YYYYMMDDHH.",
        "dateHourMinute": "The minute in the property's time zone, as YYYYMMDDHHMM.",
        "hour": "The hour of the day, 00 to 23.",
        "dayOfWeek": "The weekday, 0 for Sunday to 6.",
        "month": "The month, 01 to 12.",
        "year": "The calendar year.",
        "isoYear": "The year that the ISO week belongs to.",
        "yearMonth": "The month, as YYYYMM.",
        "yearWeek": "The week from Sunday, as YYYYWW.",
        "isoYearIsoWeek": "The week from Monday, as YYYYWW.",
    },
    "Event": {
        "eventName": "The event name.",
        "eventCount": "The number of events.",
        "keyEvents": "The number of key events.",
        "isKeyEvent": "Whether the event is a key event.",
        "eventValue": "The sum of the events' values.",
        "eventCountPerUser": "Events divided by active users.",
        "eventsPerSession": "Events divided by sessions.",
        "engagedSessions": "Sessions of active users.",
        "engagementRate": "Engaged sessions divided by sessions.",
        "userEngagementDuration": "Seconds that the site was in the foreground.",
    },
    "Page / Screen": {
        "pageLocation": "The full URL of the page.",
        "pagePath": "The URL path.",
        "pagePathPlusQueryString": "The URL path and query string.",
        "pageTitle": "The title of the page.",
        "pageReferrer": "The referrer URL.",
        "hostName": "The host that served the page.",
        "unifiedScreenName": "The title of the page, or the name of the screen.",
        "unifiedScreenClass": "The title of the page, or the class of the screen.",
        "screenPageViews": "The number of page and screen views.",
        "screenPageViewsPerSession": "Views divided by sessions.",
    },
    "Platform / Device": {
        "deviceCategory": "Desktop, mobile or tablet.",
        "browser": "The visitor's browser.",
        "operatingSystem": "The visitor's operating system.",
        "operatingSystemWithVersion": "The operating system, with its version if that is known.",
        "platform": "The web, or the kind of app.",
    },
    "Geography": {"country": "The country that the visit came from."},
    "Traffic Source": {
        "sessionSource": "The site or app that sent the session.",
        "sessionMedium": "The medium of the session.",
        "sessionCampaignId": "The id of the campaign of the session.",
        "sessionCampaignName": "The campaign of the session.",
        "sessionGoogleAdsCampaignId": "The Google Ads campaign of the session.",
        "sessionGoogleAdsCustomerId": "The Google Ads account of the session.",
        "firstUserSource": "The site or app that first sent the user.",
        "firstUserMedium": "The medium of the user's first session.",
        "firstUserCampaignName": "The campaign that first brought the user.",
        "sessionDefaultChannelGroup": "The channel that sent the session.",
        "firstUserDefaultChannelGroup": "The channel that first sent the user.",
        "sessionSourcePlatform": "Where the session's campaign is managed.",
        "firstUserSourcePlatform": "Where the user's first campaign is managed.",
    },
    "User": {
        "newVsReturning": "Whether this is the user's first session.",
        "totalUsers": "Users with any event.",
        "activeUsers": "Users who engaged.",
        **{f"active{days}DayUsers": f"Users who engaged in the {days}-day period." for days in (1, 7, 28)},
        "newUsers": "Users with a first_visit event.",
    },
    "User Lifetime": {"firstSessionDate": "The day of the user's first visit, as YYYYMMDD."},
    "Cohort": {
        "cohort": "The name of a cohort of the request.",
        "cohortNthDay": "The days since the user's first session.",
        "cohortNthWeek": "The weeks, from Sunday, since the user's first session.",
        "cohortNthMonth": "The calendar months since the user's first session.",
        "cohortActiveUsers": "The cohort's users who engaged in the period.",
        "cohortTotalUsers": "All users of the cohort.",
    },
    "Session": {
        "sessions": "The number of sessions.",
        "sessionsPerUser": "Sessions divided by active users.",
        "bounceRate": "The share of sessions that were not engaged.",
        "averageSessionDuration": "Mean seconds from a session's first event to its last.",
    },
    "Ecommerce": {
        "itemId": "The product's id.",
        "itemName": "The product's name.",
        "itemsViewed": "The number of item views.",
        "itemsAddedToCart": "The number of items added to a cart.",
        "itemsCheckedOut": "The number of items checked out.",
        "itemsPurchased": "The number of items purchased.",
        "itemRevenue": "The revenue from the item.",
        "cartToViewRate": "Users who added the item to a cart, divided by users who viewed it.",
        "purchaseToViewRate": "Users who purchased the item, divided by users who viewed it.",
        "transactionId": "The purchase's id.",
        "transactions": "The number of purchases.",
    },
    "Other": dict.fromkeys([*UNSET_DIMENSIONS, *ZERO_METRICS], "The sample shop does not collect this."),
    "Revenue": {"purchaseRevenue": "The revenue from purchases.", "totalRevenue": "The total revenue."},
}
_FIELD_DETAILS = {
    field: {"category": category, "description": description}
    for category, fields in _DESCRIPTIONS.items()
    for field, description in fields.items()
}


def build_metadata(catalog: FieldCatalog, name: str, restricted_metrics: set[str]) -> Any:
    """Return the Metadata message for `catalog`, with `restricted_metrics` listed as blocked."""
    return Metadata.pb()(
        name=name,
        dimensions=[_build_field_metadata(field) for field in catalog.dimensions],
        metrics=[
            {
                **_build_field_metadata(field),
                "type_": metric.type,
                "deprecated_api_names": metric.aliases,
                "blocked_reasons": ["NO_REVENUE_METRICS"] if field in restricted_metrics else [],
            }
            for field, metric in catalog.metrics.items()
        ],
    )


def _build_field_metadata(field: str) -> dict[str, Any]:
    parameter = field.partition(":")[2]
    details = (
        {"category": "Custom", "description": f"The event parameter {parameter}."}
        if parameter
        else _FIELD_DETAILS[field]
    )
    return {"api_name": field, "ui_name": field, "custom_definition": bool(parameter), **details}
