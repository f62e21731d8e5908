"""Decode a batch of a streamed response into columns of COPY text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

from webfunnel.ads.columns import Column, get_value_serializer
from webfunnel.ads.fields import Field
from webfunnel.ads.library import get_batch_type
from webfunnel.tabular.columnar_decoder import ColumnarDecoder, FieldPath
from webfunnel.warehouse.copy_text import ESCAPES, NULL, join_columns


@dataclass(frozen=True)
class RowBlock:
    """The rows of one batch."""

    row_count: int
    cells: Mapping[str, list[str]]
    """Each column's COPY text, by column name."""

    def encode_rows(self) -> bytes:
        """Return one COPY line per row."""
        return join_columns(self.cells.values()) if self.row_count else b""

    def take_rows(self, max_rows: int) -> "RowBlock":
        """Return a block with only the first `max_rows` rows."""
        return RowBlock(min(max_rows, self.row_count), {name: cells[:max_rows] for name, cells in self.cells.items()})


class BatchDecoder:
    """Decodes `columns`. `constants` has, by name, the value of each column that has no field."""

    def __init__(self, version: str, columns: Sequence[Column], constants: Mapping[str, object]) -> None:
        self._columns = columns
        self._constant_cells = {
            name: NULL if value is None else str(value).translate(ESCAPES) for name, value in constants.items()
        }
        self._batch_type = get_batch_type(version)
        scalar_paths = [column.field.path for column in columns if column.field and column.field.kind != "json"]
        self._decoder = ColumnarDecoder(self._batch_type.DESCRIPTOR.fields_by_name["results"], scalar_paths)

    def decode_batch(self, batch: bytes) -> RowBlock:
        """Return the rows of a serialized `SearchGoogleAdsStreamResponse`."""
        row_count, values_by_path = self._decoder.count_rows(batch), self._decoder.decode(batch).columns
        parse_rows = cache(lambda: self._batch_type.FromString(batch).results)  # several times slower, so on demand
        cells = {
            column.name: self._serialize_column(column, row_count, values_by_path, parse_rows)
            for column in self._columns
        }
        return RowBlock(row_count, cells)

    def _serialize_column(
        self,
        column: Column,
        row_count: int,
        values_by_path: Mapping[FieldPath, Sequence[Any]],
        parse_rows: Callable[[], Any],
    ) -> list[str]:
        if not (field := column.field):
            return [self._constant_cells[column.name]] * row_count
        serialize, default = get_value_serializer(field), _get_default_value(field, column.is_key)
        if field.kind == "json":
            return [NULL if value is None else serialize(value) for value in _read_values(field, parse_rows(), default)]
        values = values_by_path[field.path][:]  # a list is faster to iterate than protobuf's container
        if not values:
            values = [default] * row_count
        elif len(values) != row_count:  # the decoded column does not show which rows lack a value
            values = list(_read_values(field, parse_rows(), default))
        cells_by_value = {value: NULL if value is None else serialize(value) for value in set(values)}
        return list(map(cells_by_value.__getitem__, values))


def _get_default_value(field: Field, is_key: bool) -> Any:
    """Return the value to store where `field` is unset, or None for null."""
    leaf = field.leaf
    return leaf.default_value if is_key or field.is_zero_when_unset or not leaf.has_presence else None


def _read_values(field: Field, rows: Iterable[Any], default: Any) -> Iterator[Any]:
    *parent_fields, leaf = field.path
    parents = map(attrgetter(".".join(parent_field.name for parent_field in parent_fields)), rows)
    if leaf.is_repeated or default is not None:
        return map(attrgetter(leaf.name), parents)
    return (getattr(parent, leaf.name) if parent.HasField(leaf.name) else None for parent in parents)
