"""Encode blocks of a GA4 response as COPY text: column by column, with one conversion per distinct value."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress, repeat

from webfunnel.ga4.pages import Block
from webfunnel.ga4.responses import OTHER
from webfunnel.problems import Problem
from webfunnel.reports.columns import Column
from webfunnel.reports.query import ReportQuery
from webfunnel.warehouse.copy_text import ESCAPES, NULL, join_columns

UNSET_VALUES = ("", "(not set)")

OtherRow = Mapping[str, str]
"""The cells, by field, of a row that has `(other)` in a typed dimension."""


class RowEncoder:
    """Encodes the rows of one fetch, and rejects distinct dimension values that convert to the same key."""

    def __init__(self, query: ReportQuery) -> None:
        self.query = query
        self._source_values: dict[str, dict[str, str]] = defaultdict(dict)

    def encode_block(self, block: Block, constants: Mapping[str, str]) -> tuple[bytes, list[OtherRow]]:
        """Return the COPY text of `block`, and the rows omitted from it for `(other)` in a typed dimension.

        `constants` has the value of each column that is not a GA4 field.
        """
        cells = dict(zip(self.query.block_fields, block, strict=True))
        other_rows: list[OtherRow] = []
        typed_fields = [
            column.field for column in self.query.dimensions if column.convert or column == self.query.period_column
        ]
        if columns_with_other := [cells[field] for field in typed_fields if OTHER in cells[field]]:
            is_other = [OTHER in row for row in zip(*columns_with_other, strict=True)]
            other_rows = [dict(zip(cells, row, strict=True)) for row in compress(zip(*block, strict=True), is_other)]
            is_regular = [not flag for flag in is_other]
            cells = {field: list(compress(column, is_regular)) for field, column in cells.items()}
        if not (row_count := len(block[0]) - len(other_rows)):
            return b"", other_rows
        encoded_columns = [
            self._encode_column(column, cells[column.field])
            if column.field
            else repeat(constants[column.name].translate(ESCAPES), row_count)
            for column in self.query.columns
        ]
        return join_columns(encoded_columns), other_rows

    def _encode_column(self, column: Column, cells: Sequence[str]) -> Sequence[str]:
        if column.convert:
            converted_cells = {cell: self._convert_cell(column, cell) for cell in set(cells)}
            return list(map(converted_cells.__getitem__, cells))
        if column in self.query.metrics:
            return cells
        joined_cells = "".join(cells)
        needs_escapes = any(character in joined_cells for character in "\\\t\n\r\0")
        return [cell.translate(ESCAPES) for cell in cells] if needs_escapes else cells

    def _convert_cell(self, column: Column, cell: str) -> str:
        assert column.convert
        is_unset = cell in UNSET_VALUES or (cell == NULL and column in self.query.metrics)
        try:
            text = NULL if is_unset else column.convert(cell).translate(ESCAPES)
        except (ValueError, OverflowError):
            raise Problem(
                f"GA's value {cell!r} for {column.field} does not fit the {column.type} column {column.name}.",
                "Remove that field's `type`, or fix its `format`.",
            ) from None
        # A declared type or format can map two values to one, which would give two rows the same key.
        is_only_key_column = [other for other in self.query.dimensions if other.field == column.field] == [column]
        if is_only_key_column and (column.declared_type or column.declared_format or text == NULL):
            first_cell = self._source_values[column.name].setdefault(text, cell)
            if first_cell != cell:
                raise build_collision_error(column, first_cell, cell)
        return text


def build_collision_error(column: Column, first_value: str, second_value: str) -> Problem:
    """Return the error for two values of a dimension that convert to the same value of `column`."""
    return Problem(
        f"GA's values {first_value!r} and {second_value!r} for {column.field} would be equal in {column.name}.",
        "Give that field the type text, without a format.",
    )
