"""The supported dimensions and metrics, with the SQL expression of each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from sandbox.ga4.errors import DOCS_URL, ApiError, build_invalid_argument_error

_LAST_CLICK = "session_traffic_source_last_click"
_PATH_AND_QUERY = "regexp_replace(regexp_replace(location, '^[^/]*//[^/?#]*/?', '/'), '#.*', '')"
_CHANNEL_GROUP = """case {}.medium when '(none)' then 'Direct' when 'organic' then 'Organic Search'
    when 'cpc' then 'Paid Search' when 'email' then 'Email' when 'referral' then 'Referral' else 'Unassigned' end"""

# The shop does not collect these fields. As in GA4, the dimensions are (not set) and the metrics are 0.
UNSET_DIMENSIONS = (
    *("region", "city", "language", "userAgeBracket", "userGender", "brandingInterest", "audienceId", "audienceName"),
    *("deviceModel", "screenResolution", "appVersion", "operatingSystemVersion", "contentGroup"),
    *("itemBrand", "itemCategory", "itemCategory2", "itemCategory3", "itemCategory4", "itemCategory5"),
    *("adUnitName", "adFormat", "adSourceName", "firstUserGoogleAdsAdNetworkType", "firstUserGoogleAdsAdGroupName"),
)
ZERO_METRICS = {
    **dict.fromkeys(["taxAmount", "shippingAmount", "refundAmount", "totalAdRevenue"], "TYPE_CURRENCY"),
    **dict.fromkeys(["publisherAdImpressions", "publisherAdClicks"], "TYPE_INTEGER"),
    "adUnitExposure": "TYPE_MILLISECONDS",
}

# Expressions over an export row with the computed columns `day`, `local_time`, `location` and `session_number`.
DIMENSIONS = {
    "date": "strftime(day, '%Y%m%d')",
    "dateHour": "strftime(local_time, '%Y%m%d%H')",
    "dateHourMinute": "strftime(local_time, '%Y%m%d%H%M')",
    "hour": "strftime(local_time, '%H')",
    "dayOfWeek": "dayofweek(day)",
    "month": "strftime(day, '%m')",
    "year": "year(day)",
    "isoYear": "isoyear(day)",
    "yearMonth": "strftime(day, '%Y%m')",
    # Weeks start on Sunday, but 1 January always starts week 01: the week of New Year is split in two.
    "yearWeek": "year(day) * 100 + (dayofyear(day) - dayofweek(day) + 12) // 7",
    "isoYearIsoWeek": "isoyear(day) * 100 + week(day)",
    "eventName": "event_name",
    "pageLocation": "location",
    "pagePath": f"split_part({_PATH_AND_QUERY}, '?', 1)",
    "pagePathPlusQueryString": _PATH_AND_QUERY,
    "pageTitle": "parameter(event_params, 'page_title')",
    "pageReferrer": "coalesce(parameter(event_params, 'page_referrer'), '')",
    "hostName": "coalesce(device.web_info.hostname, regexp_extract(location, '//([^/:?#]*)', 1))",
    "deviceCategory": "device.category",
    "browser": "device.web_info.browser",
    "operatingSystem": "device.operating_system",
    "country": "geo.country",
    "sessionSource": f"{_LAST_CLICK}.cross_channel_campaign.source",
    "sessionMedium": f"{_LAST_CLICK}.cross_channel_campaign.medium",
    "sessionCampaignId": f"{_LAST_CLICK}.cross_channel_campaign.campaign_id",
    "sessionCampaignName": f"{_LAST_CLICK}.cross_channel_campaign.campaign_name",
    "sessionGoogleAdsCampaignId": f"{_LAST_CLICK}.google_ads_campaign.campaign_id",
    "sessionGoogleAdsCustomerId": f"{_LAST_CLICK}.google_ads_campaign.customer_id",
    "firstUserSource": "traffic_source.source",
    "firstUserMedium": "traffic_source.medium",
    "firstUserCampaignName": "traffic_source.name",
    "newVsReturning": "case session_number = '1' when true then 'new' when false then 'returning' end",
    "platform": "lower(platform)",
    "operatingSystemWithVersion": "device.operating_system",
    "unifiedScreenName": "parameter(event_params, 'page_title')",
    "unifiedScreenClass": "parameter(event_params, 'page_title')",
    "sessionDefaultChannelGroup": _CHANNEL_GROUP.format(f"{_LAST_CLICK}.cross_channel_campaign"),
    "firstUserDefaultChannelGroup": _CHANNEL_GROUP.format("traffic_source"),
    "sessionSourcePlatform": f"if({_LAST_CLICK}.cross_channel_campaign.medium = 'cpc', 'Google Ads', 'Manual')",
    "firstUserSourcePlatform": "if(traffic_source.medium = 'cpc', 'Google Ads', 'Manual')",
    "isKeyEvent": "if(event_name = 'purchase', 'true', null)",
    "transactionId": "ecommerce.transaction_id",
    # `flatten_events` populates these from the user's other events.
    **dict.fromkeys(["firstSessionDate", "itemId", "itemName"], "null"),
    **dict.fromkeys(UNSET_DIMENSIONS, "null"),
}

# `select_cohort_events` computes these per request.
COHORT_DIMENSIONS = ("cohort", "cohortNthDay", "cohortNthWeek", "cohortNthMonth")
COHORT_METRICS = ("cohortActiveUsers", "cohortTotalUsers")
OPERAND = re.compile(r"[A-Za-z_][\w:]*", re.ASCII)


@dataclass(frozen=True)
class Metric:
    sql: str  # over the flattened events
    type: str = "TYPE_INTEGER"
    aliases: tuple[str, ...] = ()
    decimals: int = 0
    is_rate: bool = False  # rates are not scaled by the sampling ratio
    is_rolling: bool = False  # reads the unfiltered events of earlier dates
    is_expression: bool = False  # `sql` is a formula over the names of other metrics


def _count_events(name: str) -> str:
    return f"count(*) filter (eventName = '{name}')"


def _count_users(event: str) -> str:
    return f"count(distinct visitor) filter (eventName = '{event}')"


def _build_rate_metric(numerator: str, denominator: str, metric_type: str = "TYPE_FLOAT") -> Metric:
    return Metric(f"coalesce(({numerator}) / nullif({denominator}, 0), 0)", metric_type, is_rate=True)


def _build_rolling_users_metric(days: int) -> Metric:
    activity = "(select visitor as active_user, day as active_day from events where active)"
    sql = f"(select count(distinct active_user) from {activity} where max(day) - active_day between 0 and {days - 1})"
    return Metric(sql, is_rate=True, is_rolling=True)


_USERS, _SESSIONS = "count(distinct visitor) filter (active)", "count(distinct visit)"
_ENGAGED, _VIEWS = f"{_SESSIONS} filter (active)", "count(*) filter (eventName in ('page_view', 'screen_view'))"
_SESSION_SECONDS = "sum(visit_seconds) filter (eventName = 'session_start')"
_REVENUE = "coalesce(sum(revenue), 0)::double"
METRICS = {
    "totalUsers": Metric("count(distinct visitor)"),
    "activeUsers": Metric(_USERS),
    **{f"active{days}DayUsers": _build_rolling_users_metric(days) for days in (1, 7, 28)},
    "cohortActiveUsers": Metric(_USERS),
    "cohortTotalUsers": Metric("max(cohort_size)"),
    "newUsers": Metric(_count_users("first_visit")),
    "sessions": Metric(_SESSIONS),
    "eventCount": Metric("count(*)"),
    "screenPageViews": Metric(_VIEWS),
    "keyEvents": Metric(_count_events("purchase"), "TYPE_FLOAT", ("conversions",), decimals=6),
    **dict.fromkeys(["purchaseRevenue", "totalRevenue", "itemRevenue"], Metric(_REVENUE, "TYPE_CURRENCY", decimals=6)),
    "eventValue": Metric(_REVENUE, "TYPE_FLOAT", decimals=6),
    "engagedSessions": Metric(_ENGAGED),
    "engagementRate": _build_rate_metric(_ENGAGED, _SESSIONS),
    "bounceRate": _build_rate_metric(f"{_SESSIONS} - {_ENGAGED}", _SESSIONS),
    "userEngagementDuration": Metric("coalesce(sum(engagement_msec), 0) / 1000", "TYPE_SECONDS"),
    "averageSessionDuration": _build_rate_metric(_SESSION_SECONDS, _SESSIONS, "TYPE_SECONDS"),
    "eventsPerSession": _build_rate_metric("count(*)", _SESSIONS),
    "screenPageViewsPerSession": _build_rate_metric(_VIEWS, _SESSIONS),
    "sessionsPerUser": _build_rate_metric(_SESSIONS, _USERS),
    "eventCountPerUser": _build_rate_metric("count(*)", _USERS),
    "transactions": Metric(_count_events("purchase")),
    "itemsViewed": Metric(_count_events("view_item")),
    "itemsAddedToCart": Metric(_count_events("add_to_cart")),
    "itemsCheckedOut": Metric(_count_events("begin_checkout")),
    "itemsPurchased": Metric(_count_events("purchase")),
    "cartToViewRate": _build_rate_metric(_count_users("add_to_cart"), _count_users("view_item")),
    "purchaseToViewRate": _build_rate_metric(_count_users("purchase"), _count_users("view_item")),
    **{name: Metric("0 * count(*)", metric_type) for name, metric_type in ZERO_METRICS.items()},
}
_ALIASES = {alias: name for name, metric in METRICS.items() for alias in metric.aliases}


def resolve_metric_alias(metric: str) -> str:
    """Return the current API name of `metric`, which may be a deprecated alias."""
    return _ALIASES.get(metric, metric)


class FieldCatalog:
    """The fields of one property. Field names from a request reach SQL only through this catalog."""

    def __init__(self, dimensions: Sequence[str] = (), metrics: Mapping[str, str] | None = None) -> None:
        types = metrics or {}
        columns = {name: f"custom_{index}" for index, name in enumerate([*dimensions, *types])}
        self.custom_columns = {column: name for name, column in columns.items()}
        self.dimensions = {name: name for name in (*DIMENSIONS, *COHORT_DIMENSIONS)} | {
            f"customEvent:{name}": columns[name] for name in dimensions
        }
        # A parameter keeps its fractional part regardless of its declared type.
        self.metrics = METRICS | {
            f"customEvent:{name}": Metric(
                f"coalesce(sum(try_cast({columns[name]} as double)), 0)", metric_type, decimals=6
            )
            for name, metric_type in types.items()
        }

    def add_expressions(self, requested_metrics: Iterable[Any]) -> "FieldCatalog":
        """Return a copy that also has the derived metrics of a request. Raise INVALID_ARGUMENT if one is invalid."""
        catalog = copy(self)
        for metric in requested_metrics:
            if metric.expression:
                if not re.fullmatch(r"\w+", metric.name, re.ASCII) or metric.name in self.metrics:
                    raise build_invalid_argument_error(f"Invalid name for a metric expression: {metric.name}")
                _check_expression(metric.expression)
                for name in OPERAND.findall(metric.expression):
                    catalog.get_metric(name)
                derived_metric = Metric(metric.expression, "TYPE_FLOAT", is_expression=True)
                catalog.metrics = catalog.metrics | {metric.name: derived_metric}
        return catalog

    def list_operands(self, name: str) -> list[str]:
        """Return the current names of the property's metrics from which the metric `name` is computed."""
        if not (metric := self.get_metric(name)).is_expression:
            return [resolve_metric_alias(name)]
        return [operand for part in OPERAND.findall(metric.sql) for operand in self.list_operands(part)]

    def get_column(self, dimension: str) -> str:
        """Return the column that stores `dimension`. Raise INVALID_ARGUMENT if it is unknown."""
        if dimension == "dateRange":
            raise build_invalid_argument_error(
                "Field dateRange is not a dimension. This field can be used in a Pivot or OrderBy like a "
                "dimension, but does not need to be listed in the Dimensions."
            )
        if dimension not in self.dimensions:
            raise _build_unknown_field_error(dimension, "dimension. ", list(self.dimensions))
        return self.dimensions[dimension]

    def get_metric(self, name: str) -> Metric:
        """Return the metric with the name or alias `name`. Raise INVALID_ARGUMENT if it is unknown."""
        if resolve_metric_alias(name) not in self.metrics:
            raise _build_unknown_field_error(name, "metric.  ", list(self.metrics))
        return self.metrics[resolve_metric_alias(name)]


def _check_expression(expression: str) -> None:
    """Reduce `expression` by the rules of arithmetic, and raise INVALID_ARGUMENT unless one operand remains."""
    reduced = re.sub(r"\d+(\.\d+)?", "x", OPERAND.sub("x", expression)).replace(" ", "")
    while (shorter := re.sub(r"x[-+*/]x|\(x\)|(?<![x)])-x", "x", reduced)) != reduced:
        reduced = shorter
    if reduced != "x":
        raise build_invalid_argument_error(f"Invalid metric expression: {expression}")


def _build_unknown_field_error(name: str, kind: str, valid_names: list[str]) -> ApiError:
    hint = "".join(f"Did you mean {match}? " for match in get_close_matches(name, valid_names, 1, 0.8))
    return build_invalid_argument_error(
        f"{hint}Field {name} is not a valid {kind}For a list of valid dimensions and metrics, see {DOCS_URL}/api-schema"
    )
