"""Decode one page of a report into columns of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from google.analytics.data_v1beta import RunReportResponse

from webfunnel.ga4.responses import OTHER, QualityFlag, Report, decode_report
from webfunnel.tabular.columnar_decoder import ColumnarDecoder
from webfunnel.warehouse.copy_text import NULL

ROWS_PER_BLOCK = 5_000
SERIALIZED_OTHER_CELL = b"\n\x07" + OTHER.encode()
NUMBER_CHARACTERS = b"0123456789.eE+-"
TOKEN_BUCKETS = ("tokens_per_day", "tokens_per_hour", "tokens_per_project_per_hour")

_ROWS_FIELD = RunReportResponse.pb().DESCRIPTOR.fields_by_name["rows"]
_DIMENSION_PATH, _METRIC_PATH = (
    (field, field.message_type.fields_by_name["value"])
    for field in (_ROWS_FIELD.message_type.fields_by_name[name] for name in ("dimension_values", "metric_values"))
)
_DECODER = ColumnarDecoder(_ROWS_FIELD, [_DIMENSION_PATH, _METRIC_PATH])

Block = list[Sequence[str]]
"""Consecutive rows, as one list of text per dimension and then per metric.

A metric value that is empty, NaN or infinite is `NULL`.
"""


@dataclass(frozen=True)
class Page:
    report: Report
    """The headers and metadata. Its `rows` is empty."""
    dimension_cells: Sequence[str]
    metric_cells: Sequence[str]
    tokens_consumed: int
    """The quota tokens that the request cost, or 0 if the response has no quota status."""
    tokens_remaining: int | None
    """The minimum over the token buckets after the request, or None if the response has no quota status."""

    def __len__(self) -> int:
        column_count = len(self.report.dimensions) + len(self.report.metrics)
        return (len(self.dimension_cells) + len(self.metric_cells)) // max(column_count, 1)

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the rows in blocks of at most `ROWS_PER_BLOCK`."""
        for start in range(0, len(self), ROWS_PER_BLOCK):
            dimension_columns = _slice_columns(self.dimension_cells, len(self.report.dimensions), start)
            metric_columns = _slice_columns(self.metric_cells, len(self.report.metrics), start)
            yield [*dimension_columns, *map(_replace_non_numbers, metric_columns)]


def _slice_columns(cells: Sequence[str], column_count: int, first_row_index: int) -> Block:
    chunk = cells[first_row_index * column_count : (first_row_index + ROWS_PER_BLOCK) * column_count]
    return [chunk[index::column_count] for index in range(column_count)]


def _replace_non_numbers(cells: Sequence[str]) -> Sequence[str]:
    """Return `cells` with `NULL` for each non-number. Postgres accepts NaN, which would make every sum NaN."""
    if all(cells) and _has_only_number_characters("".join(cells)):  # the usual case, without a loop in Python
        return cells
    return [cell if cell and _has_only_number_characters(cell) else NULL for cell in cells]


def _has_only_number_characters(text: str) -> bool:
    return not text.encode().translate(None, NUMBER_CHARACTERS)


def decode_page(body: bytes, offset: int, limit: int) -> tuple[Page, Any]:
    """Return the page in the serialized `RunReportResponse` `body`, and that response without its rows."""
    columns, envelope = _DECODER.decode(body)
    dimension_cells, metric_cells = columns[_DIMENSION_PATH], columns[_METRIC_PATH]
    response = RunReportResponse.pb().FromString(envelope)
    report = decode_report(response)
    if SERIALIZED_OTHER_CELL in body:
        report = replace(report, quality_flags=report.quality_flags | {QualityFlag.OTHER_ROW})
    row_count = report.get_page_row_count(offset, limit)
    expected_cell_counts = (row_count * len(report.dimensions), row_count * len(report.metrics))
    if (len(dimension_cells), len(metric_cells)) != expected_cell_counts:
        # A cell with an unset value is absent from its column, so only row-wise decoding keeps the positions.
        rows = RunReportResponse.pb().FromString(body).rows
        dimension_cells = [cell.value for row in rows for cell in row.dimension_values]
        metric_cells = [cell.value for row in rows for cell in row.metric_values]
    statuses = [status for bucket, status in response.property_quota.ListFields() if bucket.name in TOKEN_BUCKETS]
    page = Page(
        report,
        dimension_cells,
        metric_cells,
        tokens_consumed=max((status.consumed for status in statuses), default=0),
        tokens_remaining=min((status.remaining for status in statuses), default=None),
    )
    return page, response


def build_page(response: Any, rows: Sequence[Any], dimensions: Sequence[str]) -> Page:
    """Return a page of `rows`, which belong to the raw protobuf `response`, with only `dimensions`, in that order."""
    names = [header.name for header in response.dimension_headers]
    indexes = [names.index(name) for name in dimensions if name in names]
    report_response = RunReportResponse.pb()(
        dimension_headers=[response.dimension_headers[index] for index in indexes],
        metric_headers=response.metric_headers,
        rows=[
            {"dimension_values": [row.dimension_values[index] for index in indexes], "metric_values": row.metric_values}
            for row in rows
        ],
        row_count=len(rows),
        metadata=response.metadata,
    )
    return decode_page(report_response.SerializeToString(), 0, len(rows))[0]
