"""Responses recorded from the live service, through the official message classes."""

import json
from datetime import date
from decimal import Decimal

import pytest
import requests
from google.analytics.data_v1beta import RunReportResponse
from google.api_core.exceptions import Cancelled, ServiceUnavailable, Unknown, from_http_response

from tests.support import NOW
from webfunnel.dates import DateRange
from webfunnel.ga4.errors import translate_api_error
from webfunnel.ga4.responses import QualityFlag, decode_report
from webfunnel.problems import RetryableError


def decode_json(body):
    return decode_report(RunReportResponse.pb(RunReportResponse.from_json(json.dumps(body))))


@pytest.fixture
def read_recording(shared_data):
    def read_report(name):
        body = json.loads((shared_data / "ga4-api" / f"{name}.json").read_text())
        return decode_json(body["reports"][0] if "reports" in body else body)

    return read_report


def test_daily_users_are_decoded(read_recording):
    report = read_recording("batch-date-users")
    assert (report.time_zone, report.row_count, len(report.rows)) == ("Europe/Amsterdam", 31, 31)
    assert (report.dimensions, report.metrics[0]) == (("date",), "totalUsers")
    assert report.rows[0] == (("20240131",), (141, 195, 56, 146, 4815))
    assert (report.quality_flags, report.truncated_ranges) == (frozenset(), ())


@pytest.mark.parametrize("name", ["run-report-empty", "batch-run-reports-empty"])
def test_empty_report_has_no_rows_but_has_the_time_zone(read_recording, name):
    report = read_recording(name)
    assert (report.rows, report.row_count, report.time_zone) == ([], 0, "Europe/Warsaw")


def test_empty_and_not_set_are_distinct_values(read_recording):
    assert read_recording("batch-date-event-linkurl").rows[0] == (("20240131", "scroll", ""), (40, 55))
    first = read_recording("batch-date-sources").rows[0]
    assert first.dimensions[4:] == ("(organic)", "(not set)", "(not set)")


def test_page_has_the_total_row_count(read_recording):
    report = read_recording("batch-limit-1-of-3")
    assert (report.rows, report.row_count) == ([(("20240222",), (13,))], 3)


def test_two_date_ranges_and_exact_fractions(read_recording):
    report = read_recording("run-report-two-date-ranges")
    assert (report.dimensions[-1], len(report.rows), report.row_count) == ("dateRange", 74, 37)
    assert report.rows[2].metrics == (2, Decimal("4.0995686666666664"), 3)


def test_recorded_disabled_api_error_is_translated(shared_data):
    response = requests.Response()
    response.status_code, response.request = 403, requests.Request("POST", "http://127.0.0.1/").prepare()
    response._content = (shared_data / "ga4-api/error-403-service-disabled.json").read_bytes()
    assert "API is disabled" in translate_api_error(from_http_response(response), 123, NOW).cause


def test_quality_flags_are_decoded_even_without_rows():
    metadata = {
        "dataLossFromOtherRow": True,
        "subjectToThresholding": True,
        "samplingMetadatas": [{"samplesReadCount": "25", "samplingSpaceSize": "100"}],
    }
    report = decode_json({"metadata": metadata})
    assert report.quality_flags == {QualityFlag.OTHER_ROW, QualityFlag.THRESHOLDED, QualityFlag.SAMPLED}
    assert report.sampled_share == 0.25


@pytest.mark.parametrize(
    ("reason", "expected_range"),
    [
        ({"dataTruncationDate": "2026-02-11"}, DateRange(date.min, date(2026, 2, 11))),
        (
            {"dataTruncationDateRanges": [{"startDate": "2026-02-01", "endDate": "2026-02-03"}]},
            DateRange(date(2026, 2, 1), date(2026, 2, 3)),
        ),
    ],
)
def test_truncated_ranges_are_decoded(reason, expected_range):
    assert decode_json({"metadata": {"dataTruncationReasons": [reason]}}).truncated_ranges == (expected_range,)


def test_truncation_without_dates_is_a_retryable_error():
    with pytest.raises(RetryableError, match="without naming the dates: Too much"):
        decode_json({"metadata": {"dataTruncationReasons": [{"dataTruncationMessage": "Too much"}]}})


@pytest.mark.parametrize(
    "error",
    [
        ServiceUnavailable("Getting metadata from plugin failed with error: Max retries exceeded with url: /token"),
        ServiceUnavailable("recvmsg:Connection timed out"),
        Unknown("Stream removed"),
        Cancelled("CANCELLED"),
    ],
)
def test_network_error_is_neither_an_authentication_nor_a_server_error(error):
    assert type(translate_api_error(error, 123, NOW)) is RetryableError
