"""A fake GA4 server for one report. Its rows are serialized in advance, so that it is never the bottleneck.

Usage: server ROW_COUNT FIRST_DATE PORT. In the working directory it writes the same rows to `rows.tsv`,
the sum of their sessions to `sessions.txt`, and the row count of each page that it serves to `served.txt`.
"""

import sys
from array import array
from bisect import bisect_left, bisect_right
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import Any

import grpc
from google.analytics.data_v1beta import types

from benchmarks.reports.rows import CURRENCY, DIMENSIONS, METRICS, Row, generate_rows_by_date
from sandbox.ga4.quota import BUCKET_SIZES
from sandbox.ga4.report import DEFAULT_LIMIT, MAX_LIMIT
from sandbox.ga4.validation import parse_date_ranges
from sandbox.grpc_server import start_server
from sandbox.stack.ports import HOST

Response = types.RunReportResponse.pb()
ALL_METRICS = METRICS | {"totalUsers": "TYPE_INTEGER"}


def _encode_field(number: int, body: bytes) -> bytes:
    """Return a length-delimited protobuf field. A message is a concatenation of fields, so a slice of rows is valid."""
    header, size = bytearray([number << 3 | 2]), len(body)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + body


@cache
def _encode_cell(is_metric: bool, text: str) -> bytes:
    row_field_number, value_field_number = (2, 4) if is_metric else (1, 1)
    return _encode_field(row_field_number, _encode_field(value_field_number, text.encode()))


class SerializedReport:
    """The encoded rows of a report, indexed by date."""

    def __init__(self, dimensions: tuple[str, ...], metrics: tuple[str, ...]) -> None:
        self.dimensions, self.metrics = dimensions, metrics
        self._encoded_rows = bytearray()
        self._row_offsets = array("Q", [0])
        self._dates: list[date] = []
        self._first_row_indexes = [0]

    def add_rows(self, day: date, rows: list[Row]) -> None:
        """Append the rows of `day`, which must be later than every date added so far."""
        is_metric = [False] * len(self.dimensions) + [True] * len(self.metrics)
        for row in rows:
            self._encoded_rows += _encode_field(3, b"".join(map(_encode_cell, is_metric, row)))
            self._row_offsets.append(len(self._encoded_rows))
        self._dates.append(day)
        self._first_row_indexes.append(len(self._row_offsets) - 1)

    def build_page(self, request: Any) -> tuple[int, bytes]:
        """Return the row count of the requested page, and the serialized response."""
        [date_range] = parse_date_ranges(request, datetime.now(UTC).date())
        range_start = self._first_row_indexes[bisect_left(self._dates, date_range.first)]
        range_end = self._first_row_indexes[bisect_right(self._dates, date_range.last)]
        page_start = min(range_start + request.offset, range_end)
        page_end = min(page_start + min(request.limit or DEFAULT_LIMIT, MAX_LIMIT), range_end)
        header = Response(
            kind="analyticsData#runReport",
            dimension_headers=[{"name": name} for name in self.dimensions],
            metric_headers=[{"name": name, "type_": ALL_METRICS[name]} for name in self.metrics],
            row_count=range_end - range_start,
            metadata={"time_zone": "UTC", "currency_code": CURRENCY},
            property_quota={bucket: {"consumed": 0, "remaining": size} for bucket, size in BUCKET_SIZES.items()},
        )
        rows = memoryview(self._encoded_rows)[self._row_offsets[page_start] : self._row_offsets[page_end]]
        return page_end - page_start, header.SerializeToString() + rows


class DataService:
    """The methods of the Data API that the loaders call. Each returns a serialized response."""

    def __init__(self, row_count: int, first_date: date) -> None:
        self._main_report = SerializedReport(DIMENSIONS, tuple(METRICS))
        self._coverage_report = SerializedReport(("date",), ("totalUsers",))
        session_count = 0
        with Path("rows.tsv").open("w", encoding="utf-8") as rows_file:
            for day, rows in generate_rows_by_date(row_count, first_date):
                self._main_report.add_rows(day, rows)
                self._coverage_report.add_rows(day, [(f"{day:%Y%m%d}", str(len(rows) + 1))])
                rows_file.writelines("\t".join(("1", *row, CURRENCY)) + "\n" for row in rows)
                session_count += sum(int(row[len(DIMENSIONS)]) for row in rows)
        Path("sessions.txt").write_text(str(session_count))

    def get_metadata(self, request: Any, _: grpc.ServicerContext) -> Any:
        """Return the fields of the two reports."""
        return types.Metadata.pb()(
            name=request.name,
            dimensions=[{"api_name": name, "ui_name": name} for name in DIMENSIONS],
            metrics=[{"api_name": name, "ui_name": name, "type_": kind} for name, kind in ALL_METRICS.items()],
        ).SerializeToString()

    def run_report(self, request: Any, context: grpc.ServicerContext) -> bytes:
        """Return a page of the main report or of the coverage report, and reject any other request."""
        requested_fields = {field.name for field in [*request.dimensions, *request.metrics]}
        report = self._coverage_report if "totalUsers" in requested_fields else self._main_report
        has_filter = request.HasField("dimension_filter") or request.HasField("metric_filter")
        if has_filter or requested_fields != {*report.dimensions, *report.metrics}:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, f"The benchmark does not serve this report: {request}")
        row_count, page = report.build_page(request)
        if report is self._main_report:
            with Path("served.txt").open("a") as served_file:
                print(row_count, file=served_file)
        return page

    def batch_run_reports(self, batch: Any, context: grpc.ServicerContext) -> bytes:
        """Return one page for each request in `batch`."""
        return b"".join(_encode_field(1, self.run_report(request, context)) for request in batch.requests)


def run_server(row_count: int, first_date: date, port: int) -> None:
    """Serve the report on `port` until the process is terminated."""
    service = DataService(row_count, first_date)
    create_handler = grpc.unary_unary_rpc_method_handler
    methods = {
        "GetMetadata": create_handler(service.get_metadata, types.GetMetadataRequest.pb().FromString),
        "RunReport": create_handler(service.run_report, types.RunReportRequest.pb().FromString),
        "BatchRunReports": create_handler(service.batch_run_reports, types.BatchRunReportsRequest.pb().FromString),
    }
    handler = grpc.method_handlers_generic_handler("google.analytics.data.v1beta.BetaAnalyticsData", methods)
    server, _ = start_server(f"{HOST}:{port}", [handler])
    Path("served.txt").touch()
    server.wait_for_termination()


if __name__ == "__main__":
    run_server(int(sys.argv[1]), date.fromisoformat(sys.argv[2]), int(sys.argv[3]))
