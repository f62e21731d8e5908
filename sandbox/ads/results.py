"""Computes a query's result rows from an account's facts."""

import operator
import re
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from typing import Any
from zlib import crc32

from sandbox.ads.account import Account, Fact
from sandbox.ads.grammar import Condition, Query
from sandbox.ads.validation import RESOURCES, get_date_bounds, get_field_descriptor

ADDITIVE_METRICS = (
    "impressions",
    "clicks",
    "cost_micros",
    "conversions",
    "conversions_value",
    "all_conversions",
    "interactions",
)
# As in Google Ads, cost ratios are in micros. A ratio is unset if its denominator is 0.
RATIO_METRICS = {
    "ctr": ("clicks", "impressions", 1),
    "average_cpc": ("cost_micros", "clicks", 1),
    "average_cpm": ("cost_micros", "impressions", 1000),
    "cost_per_conversion": ("cost_micros", "conversions", 1),
    "value_per_conversion": ("conversions_value", "conversions", 1),
}
WILDCARDS = {"%": ".*", "_": "."}


def _matches_like(value: str, pattern: str) -> bool:
    parts = re.findall(r"\[.\]|.", pattern)
    return bool(re.fullmatch("".join(WILDCARDS.get(part) or re.escape(part[len(part) // 2]) for part in parts), value))


PREDICATES: dict[str, Callable[..., object]] = {
    "=": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "IN": lambda value, *options: value in options,
    "BETWEEN": lambda value, low, high: low <= value <= high,
    "LIKE": _matches_like,
    "REGEXP_MATCH": lambda value, pattern: re.fullmatch(pattern, value),
    "CONTAINS ANY": lambda value, *options: set(value) & set(options),
    "CONTAINS ALL": lambda value, *options: set(value) >= set(options),
    "CONTAINS NONE": lambda value, *options: not set(value) & set(options),
    "DURING": lambda *_: True,  # get_date_bounds has already applied this condition
}


def execute_query(account: Account, query: Query, today: date) -> list[Fact]:
    """Return the rows of `query` for `account`, filtered, aggregated, sorted and limited."""
    resource = RESOURCES[query.resource]
    prefixes = {name.partition(".")[0] for name in query.fields}
    segmenting_fields = [
        name for prefix in resource.segmenting if prefix in prefixes for name in RESOURCES[prefix].key_fields
    ]
    grain = [*resource.key_fields, *segmenting_fields, *(name for name in query.fields if name.startswith("segments."))]
    metric_conditions = [condition for condition in query.conditions if condition.name.startswith("metrics.")]
    fact_conditions = [condition for condition in query.conditions if condition not in metric_conditions]
    first, last = get_date_bounds(query, today)
    first_day, last_day = str(first or date.min), str(min(last or today, today))

    groups: dict[tuple[Any, ...], list[Fact]] = {}
    for fact in _select_facts(account, query):
        in_range = first_day <= fact.get("segments.date", first_day) <= last_day
        if (in_range or "segments" not in prefixes) and all(name in fact for name in resource.key_fields):
            fact = account.get_attributes("customer") | _build_date_segments(fact) | fact
            if _matches_conditions(
                fact, (condition for condition in fact_conditions if in_range or condition.name != "segments.date")
            ):
                # Without a segment, every entity has a row, even if it had no activity in the date range.
                included_fact = fact if in_range else _remove_metrics(fact)
                groups.setdefault(tuple(map(fact.get, grain)), []).append(included_fact)
    rows = [row for row in map(_aggregate_facts, groups.values()) if _matches_conditions(row, metric_conditions)]
    if "segments" in prefixes and (metrics := [name for name in query.fields if name.startswith("metrics.")]):
        rows = [row for row in rows if any(map(row.get, metrics))]
    for name, descending in reversed(query.order):
        rows.sort(key=lambda row: (name in row, row.get(name, 0)), reverse=descending)
    names = {prefix: f"{prefix}.resource_name" for prefix in {query.resource, *prefixes} - {"metrics", "segments"}}
    return [
        {name: row[name] for name in query.fields if name in row}
        | {name: _build_resource_name(account, prefix, row) for prefix, name in names.items()}
        for row in rows[: query.limit]
    ]


def populate_message(message: Any, row: Fact) -> None:
    """Set the fields of the GoogleAdsRow `message` from `row`."""
    for name, value in row.items():
        field, parent = get_field_descriptor(message.DESCRIPTOR, name), message
        for part in name.split(".")[:-1]:
            parent = getattr(parent, part)
        if field.is_repeated:
            getattr(parent, field.name).MergeFrom(getattr(type(parent)(**{field.name: value}), field.name))
        else:
            setattr(parent, field.name, value)


def _select_facts(account: Account, query: Query) -> list[Fact]:
    if query.resource == "customer_client":
        return [
            client.get_attributes("customer_client") | {"customer_client.level": level}
            for level, client in account.iter_hierarchy()
        ]
    is_segmented = any(name.startswith("segments.") for name in query.fields)
    # The empty fact gives an account without activity its own row.
    return [{}, *account.facts] if query.resource == "customer" and not is_segmented else account.facts


def _remove_metrics(fact: Fact) -> Fact:
    return {name: value for name, value in fact.items() if not name.startswith("metrics.")}


def _build_date_segments(fact: Fact) -> Fact:
    if "segments.date" not in fact:
        return {}
    day = date.fromisoformat(fact["segments.date"])
    week = day - timedelta(days=day.weekday())
    return {"segments.week": str(week), "segments.month": str(day.replace(day=1)), "segments.year": day.year}


def _matches_conditions(row: Fact, conditions: Iterable[Condition]) -> bool:
    def matches_condition(name: str, operator_name: str, values: list[Any]) -> bool:
        if operator_name.startswith("IS "):
            return (name in row) == ("NOT" in operator_name)
        predicate, is_negated = PREDICATES[operator_name.removeprefix("NOT ")], operator_name.startswith("NOT ")
        return name in row and bool(predicate(row[name], *values)) != is_negated

    return all(matches_condition(*condition) for condition in conditions)


def _aggregate_facts(facts: list[Fact]) -> Fact:
    sums = {name: sum(fact.get(f"metrics.{name}", 0) for fact in facts) for name in ADDITIVE_METRICS}
    ratios = {
        name: sums[numerator] * scale / sums[denominator]
        for name, (numerator, denominator, scale) in RATIO_METRICS.items()
        if sums[denominator]
    }
    return facts[-1] | {f"metrics.{name}": value for name, value in (sums | ratios).items()}


def _build_resource_name(account: Account, prefix: str, row: Fact) -> str:
    parts = [row.get(name, 0) for name in (RESOURCES[prefix].key_fields if prefix in RESOURCES else [f"{prefix}.id"])]
    ids = "~".join(str(part if isinstance(part, int) else crc32(part.encode())) for part in parts)
    return f"customers/{account.customer_id}" + (f"/{prefix}s/{ids}" if ids else "")
