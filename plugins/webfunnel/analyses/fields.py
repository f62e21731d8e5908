"""The Data API's dimensions, as SQL over the event store's columns."""

import re
from collections.abc import Collection
from typing import NamedTuple

from webfunnel.engines.dialects import Dialect
from webfunnel.export.flatten import PARAMS_IN_COLUMNS
from webfunnel.filters.expression import NOT_SET
from webfunnel.problems import Problem, find_close_matches

# Each of these is the column, or the event parameter, with the same name in snake case.
_COLUMN_FIELDS = """
    eventName pageLocation pagePath pagePathPlusQueryString pageTitle hostName deviceCategory operatingSystem browser
    languageCode country region city platform streamId transactionId firstUserSource firstUserMedium
    firstUserCampaignName sessionSource sessionMedium sessionCampaignName sessionCampaignId sessionDefaultChannelGroup
    sessionGoogleAdsCustomerId sessionGoogleAdsCampaignId sessionGoogleAdsAdGroupId userId userPseudoId
    landingPage currencyCode appId appVersion screenName screenClass
"""
_ITEM_FIELDS = """
    itemId itemName itemBrand itemVariant itemCategory itemCategory2 itemCategory3 itemCategory4 itemCategory5
    itemListId itemListName itemListPosition itemPromotionId itemPromotionName itemPromotionCreativeName
    itemPromotionCreativeSlot itemAffiliation itemCoupon
"""
_PARAM_FIELDS = "searchTerm linkUrl linkDomain linkText fileName fileExtension percentScrolled contentGroup method"
_CUSTOM_FIELD_COLUMNS = {"customEvent": "params", "customUser": "user_properties", "customItem": "items"}
SESSION_KEY = "user_pseudo_id || '.' || cast(session_id as string)"
"""Identifies a session. `session_id` alone does not: it is the second in which the session started."""


class Field(NamedTuple):
    """A dimension's SQL, and the columns that the SQL reads."""

    sql: str
    """A string expression, which is null if the event has no value. An item's field reads `item`."""
    columns: tuple[str, ...]
    custom_key: str | None = None
    """The user-supplied name of a parameter or user property, which must be validated against the events."""


def _to_snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def _build_source_medium_field(prefix: str) -> Field:
    source, medium = f"{prefix}_source", f"{prefix}_medium"
    return Field(f"coalesce({source}, '{NOT_SET}') || ' / ' || coalesce({medium}, '{NOT_SET}')", (source, medium))


_FIELDS = {name: Field(_to_snake_case(name), (_to_snake_case(name),)) for name in _COLUMN_FIELDS.split()} | {
    "date": Field("replace(cast(date as string), '-', '')", ("date",)),
    "pageReferrer": Field("coalesce(page_referrer, '')", ("page_referrer",)),
    "newVsReturning": Field(
        "case when session_number = 1 then 'new' when session_number > 1 then 'returning' end", ("session_number",)
    ),
    "sessionSourceMedium": _build_source_medium_field("session"),
    "firstUserSourceMedium": _build_source_medium_field("first_user"),
    "sessionId": Field("cast(session_id as string)", ("session_id",)),
    "unifiedScreenName": Field("coalesce(screen_name, page_title)", ("screen_name", "page_title")),
    "unifiedScreenClass": Field("coalesce(screen_class, page_title)", ("screen_class", "page_title")),
    "unifiedPagePathScreen": Field("coalesce(screen_class, page_path)", ("screen_class", "page_path")),
    "itemLocationID": Field("item.item_location_id", ("items",)),
    **{name: Field(f"item.{_to_snake_case(name)}", ("items",)) for name in _ITEM_FIELDS.split()},
}
FIELD_NAMES = frozenset({*_FIELDS, *_PARAM_FIELDS.split()})
_NAMES_BY_ALIAS = {alias: name for name in FIELD_NAMES for alias in (name.lower(), _to_snake_case(name))}


def resolve_field(name: str, dialect: Dialect) -> Field:
    """Return the field with this Data API name, in any letter case or in snake case. Raise `Problem` if unknown."""
    scope, _, key = name.partition(":")
    if scope == "customEvent" and key in PARAMS_IN_COLUMNS:
        return Field(f"cast({PARAMS_IN_COLUMNS[key]} as string)", (PARAMS_IN_COLUMNS[key],))
    if (column := _CUSTOM_FIELD_COLUMNS.get(scope)) and key:
        return Field(dialect.sql.lookup("item.params" if column == "items" else column, key), (column,), key)
    if canonical_name := _NAMES_BY_ALIAS.get(name.lower()):
        if canonical_name in _FIELDS:
            return _FIELDS[canonical_name]
        return Field(dialect.sql.lookup("params", _to_snake_case(canonical_name)), ("params",))
    raise Problem(
        f"{name!r} is not a field of the export's events.",
        f"{format_nearest_names(name, FIELD_NAMES)} "
        "Use customEvent:name or customItem:name for a parameter, and customUser:name for a user property.",
    )


def is_field_name(text: str) -> bool:
    """Return whether `text` has the syntax of a field name, as opposed to that of a SQL expression."""
    return re.fullmatch(r"\w+|custom(?:Event|User|Item):[\w.-]+", text) is not None


def format_nearest_names(name: str, valid_names: Collection[str]) -> str:
    """Return the hint for an unknown `name`: the close matches in `valid_names`, or else the least distant ones."""
    matches = find_close_matches(name, valid_names) or find_close_matches(name, valid_names, cutoff=0)
    return f"The nearest are {', '.join(matches)}." if matches else "The data has no names of this kind."
