"""A property's dimensions and metrics, as its metadata describes them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from google.analytics.data_v1beta import MetricMetadata

from webfunnel.filters import FieldCatalog

METRIC_TYPES = MetricMetadata.pb().DESCRIPTOR.fields_by_name["type_"].enum_type.values_by_number


@dataclass(frozen=True)
class Field:
    """A dimension or a metric."""

    name: str
    metric_type: str | None
    """Such as `integer` or `currency`; None for a dimension."""
    title: str
    description: str
    deprecated_names: tuple[str, ...]

    def matches_keyword(self, keyword: str) -> bool:
        """Return whether a name, the title or the description contains `keyword`, ignoring case."""
        text = " ".join([self.name, self.title, self.description, *self.deprecated_names])
        return keyword.casefold() in text.casefold()


def decode_fields(metadata: Any) -> Iterator[Field]:
    """Yield the fields of a raw protobuf `Metadata`."""
    for entry in (*metadata.dimensions, *metadata.metrics):
        metric_type = _get_type_name(entry.type_) if hasattr(entry, "type_") else None
        yield Field(entry.api_name, metric_type, entry.ui_name, entry.description, tuple(entry.deprecated_api_names))


def build_catalog(fields: Iterable[Field]) -> FieldCatalog:
    """Return the catalog that validates filters and reports against `fields`."""
    fields = list(fields)
    metric_types = {field.name: field.metric_type for field in fields if field.metric_type}
    return FieldCatalog(
        dimensions=frozenset(field.name for field in fields if not field.metric_type),
        metrics=frozenset(metric_types),
        aliases={alias: field.name for field in fields for alias in field.deprecated_names},
        metric_types=metric_types,
    )


def _get_type_name(number: int) -> str:
    """Return the name of a `MetricType` value. One that the client does not know is treated as `standard`."""
    enum_value = METRIC_TYPES.get(number) if number else None
    return str(enum_value.name).removeprefix("TYPE_").lower() if enum_value else "standard"
