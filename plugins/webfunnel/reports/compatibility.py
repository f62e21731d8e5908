"""Check that GA4 can combine a report's fields."""

from collections.abc import Mapping
from contextlib import suppress

from webfunnel.filters import build_ga4_filters, iter_conditions
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.errors import IncompatibleFieldsError
from webfunnel.problems import Problem
from webfunnel.reports.metric_expressions import list_operands
from webfunnel.reports.query import ReportQuery


def check_compatibility(client: GA4Client, property_id: int, query: ReportQuery) -> None:
    """Raise an error that names the incompatible pairs of fields, if `query` has any."""
    kinds = _get_field_kinds(query)
    # GA4 checks no cohort request, and rejects a cohort's fields in any other.
    if query.spec.cohort:
        kinds = {name: kind for name, kind in kinds.items() if not name.startswith("cohort")}
        request = {kind: [{"name": name} for name in kinds if kinds[name] == kind] for kind in set(kinds.values())}
    else:
        request = {key: query.request[key] for key in ("dimensions", "metrics")} | build_ga4_filters(query.expression)
    try:
        client.fetch_incompatible_fields(property_id, request)
    except IncompatibleFieldsError as error:
        if pairs := _find_incompatible_pairs(client, property_id, kinds):
            raise Problem(
                f"GA cannot combine {'; '.join(f'{first} with {second}' for first, second in pairs)}.",
                "Remove one field of each pair, or split the report in two.",
            ) from None
        raise error from None


def _get_field_kinds(query: ReportQuery) -> dict[str, str]:
    """Return `dimensions` or `metrics` for each field of the property that `query` reads."""
    kinds = {column.field: "dimensions" for column in query.dimensions}
    kinds |= {name: "metrics" for column in query.metrics for name in list_operands(column.expression or "")}
    kinds |= {column.field: "metrics" for column in query.metrics}
    for condition in iter_conditions(query.expression):
        kinds[condition.field] = "metrics" if condition.is_metric else "dimensions"
    derived_names = {column.field for column in query.metrics if column.expression}
    return {name: kind for name, kind in kinds.items() if name not in derived_names}


def _find_incompatible_pairs(client: GA4Client, property_id: int, kinds: Mapping[str, str]) -> list[tuple[str, str]]:
    """GA4 rejects an incompatible request without naming the pairs, so each field is checked alone."""
    pairs = set()
    for name, kind in kinds.items():
        with suppress(IncompatibleFieldsError):  # some fields are invalid without another field
            for other_name in client.fetch_incompatible_fields(property_id, {kind: [{"name": name}]}) & kinds.keys():
                pairs.add((min(name, other_name), max(name, other_name)))
    return sorted(pairs)
