"""Checks which fields can be combined in one report."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from google.analytics.data_v1beta.types import CheckCompatibilityResponse, Compatibility

from sandbox.ga4.errors import build_incompatible_error, build_invalid_argument_error
from sandbox.ga4.fields import COHORT_DIMENSIONS, COHORT_METRICS
from sandbox.ga4.metadata import build_metadata
from sandbox.ga4.property import Property


def validate_fields(ga4_property: Property, request: Any) -> list[str]:
    """Return the fields that `request` selects or filters on. Raise if one is unknown or two are incompatible."""
    dimensions = [*(field.name for field in request.dimensions), *iter_filter_fields(request.dimension_filter)]
    metrics = [*(field.name for field in request.metrics), *iter_filter_fields(request.metric_filter)]
    catalog = ga4_property.catalog.add_expressions(request.metrics)
    for name in dimensions:
        catalog.get_column(name)
    fields = dimensions + [operand for name in metrics for operand in catalog.list_operands(name)]
    if not (hasattr(request, "cohort_spec") and request.HasField("cohort_spec")):
        for kind, names in (("metrics", COHORT_METRICS), ("dimensions", COHORT_DIMENSIONS)):
            if not set(fields).isdisjoint(names):
                raise build_invalid_argument_error(f"Cohort {kind} can only be used in requests with a CohortSpec.")
    for first_field, second_field in combinations(fields, 2):
        if {first_field, second_field} in ga4_property.incompatible_pairs:
            raise build_incompatible_error(second_field)
    return fields


def check_compatibility(ga4_property: Property, request: Any) -> Any:
    """Return the compatibility of each field that `request` does not use, and consume one quota token."""
    used_fields = validate_fields(ga4_property, request)
    ga4_property.quota.consume_tokens(1)

    def label_fields(fields: Any, metadata_key: str) -> Iterator[dict[str, Any]]:
        for field in fields:
            is_incompatible = any({field.api_name, name} in ga4_property.incompatible_pairs for name in used_fields)
            label = Compatibility.INCOMPATIBLE if is_incompatible else Compatibility.COMPATIBLE
            if field.api_name not in used_fields and (request.compatibility_filter or label) == label:
                yield {metadata_key: field, "compatibility": label}

    metadata = build_metadata(ga4_property.catalog, "", ga4_property.restricted_metrics)
    return CheckCompatibilityResponse.pb()(
        dimension_compatibilities=label_fields(metadata.dimensions, "dimension_metadata"),
        metric_compatibilities=label_fields(metadata.metrics, "metric_metadata"),
    )


def iter_filter_fields(expression: Any) -> Iterator[str]:
    """Yield the field name of each filter in `expression`."""
    match kind := expression.WhichOneof("expr"):
        case "and_group" | "or_group":
            for part in getattr(expression, kind).expressions:
                yield from iter_filter_fields(part)
        case "not_expression":
            yield from iter_filter_fields(expression.not_expression)
        case "filter":
            yield expression.filter.field_name
