"""Validates a query as Google Ads does. Field names and types come from the client's protobuf messages."""

from datetime import date, timedelta
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from sandbox.ads.errors import ApiError, build_query_error
from sandbox.ads.grammar import Condition, Query


class Resource(NamedTuple):
    key_fields: tuple[str, ...]
    attributed: tuple[str, ...] = ()
    segmenting: tuple[str, ...] = ()
    has_metrics: bool = True


PARENT_RESOURCES = ("campaign", "ad_group")
CRITERION = Resource(("ad_group.id", "ad_group_criterion.criterion_id"), (*PARENT_RESOURCES, "ad_group_criterion"))
RESOURCES = {
    "customer": Resource(()),
    "customer_client": Resource(("customer_client.id",), has_metrics=False),
    "label": Resource(("label.id",), has_metrics=False),
    "campaign": Resource(("campaign.id",), ("campaign_budget", "bidding_strategy")),
    "ad_group": Resource(("ad_group.id",), ("campaign",)),
    "ad_group_ad": Resource(("ad_group.id", "ad_group_ad.ad.id"), PARENT_RESOURCES),
    "keyword_view": CRITERION,
    "search_term_view": Resource(("ad_group.id", "search_term_view.search_term"), PARENT_RESOURCES, ("ad_group_ad",)),
    "geographic_view": Resource(
        ("geographic_view.country_criterion_id", "geographic_view.location_type"), (), PARENT_RESOURCES
    ),
    "landing_page_view": Resource(("landing_page_view.unexpanded_final_url",), (), PARENT_RESOURCES),
    "click_view": Resource(("click_view.gclid",), (), PARENT_RESOURCES),
}
DATE_SEGMENTS = {f"segments.{name}" for name in ("date", "week", "month", "quarter", "year")}
FINE_GRAINED_SEGMENTS = {"segments.date", "segments.week", "segments.hour"}
NON_CONVERSION_METRICS = {"metrics.clicks", "metrics.impressions", "metrics.cost_micros"}


def get_field_descriptor(row_type: Any, name: str) -> Any:
    """Return the protobuf descriptor of the field `name`. Raise UNRECOGNIZED_FIELD if there is none."""
    message, descriptor = row_type, None
    for part in name.split("."):
        descriptor = message and (message.fields_by_name.get(part) or message.fields_by_name.get(f"{part}_"))
        if not descriptor or "." not in name:
            raise build_query_error("UNRECOGNIZED_FIELD", f"Unrecognized field in the query: '{name}'.")
        message = descriptor.message_type
    return descriptor


def validate_query(query: Query, row_type: Any, today: date, *, is_manager: bool, retention: relativedelta) -> None:
    """Raise the ApiError that Google Ads returns for `query`, if it is invalid. `retention` is that of daily data."""
    if not (resource := RESOURCES.get(query.resource)):
        raise build_query_error("BAD_RESOURCE_TYPE_IN_FROM_CLAUSE", f"Invalid resource in FROM: '{query.resource}'.")
    if query.limit == 0:
        raise build_query_error("LIMIT_VALUE_TOO_LOW", "The limit must be positive.")
    if len(set(query.fields)) < len(query.fields):
        raise build_query_error("QUERY_ERROR", "A field is selected twice.")
    referenced = [condition.name for condition in query.conditions] + [name for name, _ in query.order]
    allowed = {query.resource, "customer", *resource.attributed, *resource.segmenting}
    for name in query.fields + referenced:
        get_field_descriptor(row_type, name)
        prefix = name.partition(".")[0]
        if prefix not in allowed | ({"metrics", "segments"} if resource.has_metrics else set()):
            code = "PROHIBITED_RESOURCE_TYPE_IN_SELECT_CLAUSE"
            raise build_query_error(code, f"'{name}' is incompatible with the resource in the FROM clause.")
        if prefix == "metrics" and is_manager:
            raise build_query_error(
                "REQUESTED_METRICS_FOR_MANAGER", "Metrics cannot be requested for a manager account."
            )
        if prefix in ("segments", *resource.segmenting) and name not in DATE_SEGMENTS and name not in query.fields:
            code = "EXPECTED_REFERENCED_FIELD_IN_SELECT_CLAUSE"
            raise build_query_error(code, f"The following field must be present in SELECT clause: '{name}'.")
    if "segments.conversion_action_name" in query.fields and (
        incompatible_metrics := NON_CONVERSION_METRICS & set(query.fields)
    ):
        code = "PROHIBITED_SEGMENT_WITH_METRIC_IN_SELECT_OR_WHERE_CLAUSE"
        raise build_query_error(
            code, f"Cannot select 'segments.conversion_action_name' with '{min(incompatible_metrics)}'."
        )
    for condition in query.conditions:
        _check_values(condition, get_field_descriptor(row_type, condition.name))
    _check_dates(query, today, retention)


def _check_values(condition: Condition, field: Any) -> None:
    for value in condition.values:
        if field.enum_type and value not in field.enum_type.values_by_name:
            raise build_query_error(
                "BAD_ENUM_CONSTANT", f"Invalid enum value cannot be included in WHERE clause: '{value}'."
            )
        if field.type in (field.TYPE_INT64, field.TYPE_INT32) and not isinstance(value, int):
            raise build_query_error("BAD_NUMBER", f"Invalid number: '{value}'.")
        if field.type == field.TYPE_STRING and not isinstance(value, str):
            raise build_query_error("BAD_VALUE", f"Invalid string: {value}.")


def _check_dates(query: Query, today: date, retention: relativedelta) -> None:
    first, last = get_date_bounds(query, today)
    if not (first and last):
        is_bounded = any(condition.name in DATE_SEGMENTS - {"segments.date"} for condition in query.conditions)
        if (DATE_SEGMENTS & set(query.fields) and not is_bounded) or query.resource == "click_view":
            raise build_query_error("EXPECTED_FILTERS_ON_DATE_RANGE", "Expects filters on a finite date range.")
    elif first > last:
        raise build_query_error("INVALID_VALUE_WITH_BETWEEN_OPERATOR", "The range ends before it starts.")
    elif query.resource == "click_view" and (first != last or first < today - timedelta(days=90)):
        raise build_query_error("EXPECTED_FILTERS_ON_DATE_RANGE", "click_view takes one day of the last 90.")
    elif FINE_GRAINED_SEGMENTS & set(query.fields) and first < today - retention:
        code = "REQUESTED_DATE_GRANULARITY_NOT_SUPPORTED"
        raise ApiError("date_range_error", code, "The requested time granularity is not supported for the date range.")


def get_date_bounds(query: Query, today: date) -> tuple[date | None, date | None]:
    """Return the first and last date that the conditions on `segments.date` allow, or None if unbounded."""
    lower_bounds, upper_bounds = [], []
    for name, operator, values in query.conditions:
        if name != "segments.date":
            continue
        try:
            if operator == "DURING":
                day_count = {"YESTERDAY": 1, "LAST_7_DAYS": 7, "LAST_14_DAYS": 14, "LAST_30_DAYS": 30}[values[0]]
                days = [today - timedelta(days=day_count), today - timedelta(days=1)]
            else:
                days = [date(*map(int, value.split("-"))) for value in values]
        except (KeyError, ValueError, TypeError):
            raise build_query_error("INVALID_DATE_FORMAT", f"Invalid date: {values}.") from None
        days = sorted(days) if operator == "IN" else days
        lower_bounds += days[:1] if operator in ("=", ">", ">=", "IN", "BETWEEN", "DURING") else []
        upper_bounds += days[-1:] if operator in ("=", "<", "<=", "IN", "BETWEEN", "DURING") else []
    return max(lower_bounds, default=None), min(upper_bounds, default=None)
