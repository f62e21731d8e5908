"""Describe what a saved analysis counts, from the definition that was stored with its result."""

import json
from collections.abc import Mapping
from typing import Any

from webfunnel.analyses.saved import KINDS, SavedAnalysis
from webfunnel.problems import Problem
from webfunnel.settings.validation import validate_section

# In the order shown. An option without a label follows, under its key in the settings.
OPTION_LABELS = {
    "count": "Counts",
    "people": "Users from",
    "funnel": "Steps of the funnel",
    "steps": "Steps",
    "first": "Starts at",
    "last": "Ends at",
    "events": "Events",
    "where": "Filter",
    "window": "Window",
    "step_window": "Window between steps",
    "exclude": "Excludes",
    "ignore": "Ignores",
    "by": "By",
    "user": "User id",
}
# What an unset option means, where that is not obvious.
UNSET_VALUES = {"events": "all events", "where": "none", "window": "none", "returning": "any event"}
# The heading shows these, or they do not affect the values.
HIDDEN_OPTIONS = {"name", "kind", "days", "first_day", "last_day", "source", "keep_users", "revision"}
COUNTED_UNITS = {"segment": "events and distinct users", "attribution": "conversions"}


def parse_definition(kind: str, text: str | None) -> SavedAnalysis | None:
    """Return the model of a stored definition, or None if there is none or it is no longer valid."""
    try:
        return validate_section(KINDS[kind], json.loads(text), "the stored definition") if text else None
    except Problem:
        return None


def describe_definition(saved: SavedAnalysis) -> dict[str, str]:
    """Return the value of each option that determines the result, by label."""
    options = {name: value for name, value in saved.dump_definition().items() if name not in HIDDEN_OPTIONS}
    options.setdefault("count", COUNTED_UNITS.get(saved.kind, "distinct users"))
    if saved.origin == "export":
        options |= {name: text for name, text in UNSET_VALUES.items() if name in options and not options[name]}
    else:  # GA4's report and user tables have no events to count, and identify users themselves
        options |= {"user": None, "count": "users"}
    return {
        OPTION_LABELS.get(name, name.replace("_", " ").capitalize()): _format_value(options[name])
        for name in dict.fromkeys([*OPTION_LABELS, *options])
        if options.get(name)
    }


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return " · ".join(map(_format_value, value))
    if isinstance(value, Mapping):
        return json.dumps(value, ensure_ascii=False)
    return "yes" if value is True else str(value)
