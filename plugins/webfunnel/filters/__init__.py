"""The filter language: parses text or a tree into an `Expression`, and converts that to GA4 request filters."""

from webfunnel.filters.canonical_text import canonicalize_filter
from webfunnel.filters.catalog import FieldCatalog
from webfunnel.filters.description import describe_filter
from webfunnel.filters.errors import FilterError, UnknownFieldError
from webfunnel.filters.expression import And, Condition, Expression, Not, Or, collect_included_values, iter_conditions
from webfunnel.filters.reader import read_filter, read_step_filter
from webfunnel.filters.request import build_ga4_filters
from webfunnel.filters.syntax import MAX_CONDITIONS, MAX_LENGTH, MAX_NESTING

__all__ = [
    "MAX_CONDITIONS",
    "MAX_LENGTH",
    "MAX_NESTING",
    "And",
    "Condition",
    "Expression",
    "FieldCatalog",
    "FilterError",
    "Not",
    "Or",
    "UnknownFieldError",
    "build_ga4_filters",
    "canonicalize_filter",
    "collect_included_values",
    "describe_filter",
    "iter_conditions",
    "read_filter",
    "read_step_filter",
]
