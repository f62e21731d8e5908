"""Translates Universal Analytics values that GA4 represents differently. Untranslated, they would match nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import chain

from webfunnel.filters.criteria import build_matcher, normalize_number
from webfunnel.filters.errors import FilterError, join_with_or, quote_excerpt
from webfunnel.filters.expression import NOT_SET, Between, Comparison, Number, OneOf, Pattern
from webfunnel.filters.fields import Field
from webfunnel.filters.syntax import Term

# Maps a value in a filter to the GA4 values that it matches.
_ValueMap = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class _EnumValues:
    """All values of an enumerated field: the Universal Analytics values, and the other values that are accepted."""

    ua_values: _ValueMap
    other_values: _ValueMap


def _build_identity_map(*values: str) -> dict[str, tuple[str, ...]]:
    return {value: (value,) for value in values}


_CHANNELS = _EnumValues(
    ua_values={
        **_build_identity_map("Direct", "Organic Search", "Paid Search", "Email", "Affiliates", "Referral", "Display"),
        "Social": ("Organic Social", "Paid Social"),
        "Other Advertising": ("Paid Other",),
        "(Other)": ("Unassigned",),
    },
    other_values={
        **_build_identity_map("Organic Social", "Organic Video", "Organic Shopping", "Cross-network", "Unassigned"),
        **_build_identity_map("Paid Social", "Paid Video", "Paid Shopping", "Paid Other"),
        **_build_identity_map("Audio", "SMS", "Mobile Push Notifications"),
    },
)
_ENUM_FIELDS = {
    "userType": _EnumValues(
        ua_values={"New Visitor": ("new",), "Returning Visitor": ("returning",)},
        other_values={
            "New User": ("new",),
            "Returning User": ("returning",),
            **_build_identity_map("new", "returning"),
        },
    ),
    "channelGrouping": _CHANNELS,
    "acquisitionTrafficChannel": _CHANNELS,
    "dataSource": _EnumValues(
        ua_values={"web": ("web",), "app": ("Android", "iOS")}, other_values=_build_identity_map("Android", "iOS")
    ),
}
# GA4 reports these campaign names for untagged traffic, for which Universal Analytics reported "(not set)".
_UNTAGGED_CAMPAIGNS = ("(direct)", "(organic)", "(referral)")
_PERCENTAGE_METRICS = {"bounceRate", "cartToDetailRate", "buyToDetailRate", "productListCTR", "internalPromotionCTR"}


def translate_text_criterion(criterion: OneOf | Pattern, field: Field, term: Term) -> list[OneOf | Pattern]:
    """Return the GA4 criteria whose disjunction matches what `criterion` matched in Universal Analytics."""
    if field.ua_name in _ENUM_FIELDS:
        return [_translate_enum_criterion(criterion, _ENUM_FIELDS[field.ua_name], field, term)]
    if field.ua_name == "eventAction" and isinstance(criterion, OneOf):
        event_names = chain.from_iterable((action, action.replace(" ", "_")) for action in criterion.values)
        return [OneOf(tuple(dict.fromkeys(event_names)), case_sensitive=term.case_sensitive is True)]
    if field.ua_name in ("campaign", "acquisitionCampaign") and build_matcher(criterion)(NOT_SET):
        if isinstance(criterion, OneOf):
            return [replace(criterion, values=tuple(dict.fromkeys(criterion.values + _UNTAGGED_CAMPAIGNS)))]
        return [criterion, OneOf(_UNTAGGED_CAMPAIGNS, case_sensitive=True)]
    if field.ua_name == "fullReferrer":
        _validate_referrer(criterion, term)
    return [criterion]


def translate_numeric_criterion(criterion: Comparison | Between, field: Field) -> Comparison | Between:
    """Return `criterion` with Universal Analytics percentages converted to GA4 fractions."""
    if field.ua_name not in _PERCENTAGE_METRICS:
        return criterion
    if isinstance(criterion, Comparison):
        return replace(criterion, number=_convert_to_fraction(criterion.number))
    return Between(_convert_to_fraction(criterion.low), _convert_to_fraction(criterion.high))


def _convert_to_fraction(percentage: Number) -> Number:
    return normalize_number(float(Decimal(str(percentage)) / 100))


def _translate_enum_criterion(criterion: OneOf | Pattern, enum: _EnumValues, field: Field, term: Term) -> OneOf:
    all_values = {**enum.ua_values, **enum.other_values}
    hint = f"Use == with {join_with_or(enum.ua_values)}; or filter on {field.name}, with GA4's values."
    if isinstance(criterion, OneOf):
        all_values |= _build_identity_map(NOT_SET)
        alternatives: list[OneOf | Pattern] = [OneOf((value,), case_sensitive=False) for value in criterion.values]
    else:
        alternatives = [criterion]
    ga4_values: list[str] = []
    for alternative, source_value in zip(alternatives, dict.fromkeys(map(str, term.values)), strict=True):
        ua_matches = _find_ga4_values(alternative, enum.ua_values)
        all_matches = _find_ga4_values(alternative, all_values)
        if not all_matches:
            reason = f"{quote_excerpt(source_value)} matches no value of {term.field_name}"
            raise FilterError.from_location(term.location, reason, hint)
        if ua_matches and (extra_matches := [value for value in all_matches if value not in ua_matches]):
            reason = f"in GA4, {quote_excerpt(source_value)} would also match {join_with_or(extra_matches)}"
            raise FilterError.from_location(term.location, reason, hint)
        ga4_values += all_matches
    return OneOf(tuple(dict.fromkeys(ga4_values)), case_sensitive=True)


def _find_ga4_values(criterion: OneOf | Pattern, value_map: _ValueMap) -> list[str]:
    matching_keys = filter(build_matcher(criterion), value_map)
    return list(dict.fromkeys(value for key in matching_keys for value in value_map[key]))


def _validate_referrer(criterion: OneOf | Pattern, term: Term) -> None:
    if isinstance(criterion, OneOf):
        prefixes = criterion.values
    elif criterion.kind in ("begins_with", "full_regex") or criterion.value.startswith("^"):
        prefixes = (criterion.value.removeprefix("^"),)
    else:
        return
    if not all(prefix.startswith(("http", ".*")) for prefix in prefixes):
        raise FilterError.from_location(
            term.location,
            f"{term.field_name} maps to pageReferrer, whose values begin with a scheme such as https://",
            "Add the scheme, match with =@, or filter on sessionSource.",
        )
