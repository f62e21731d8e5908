"""Columnar decoding of report pages, and the quota status that a page carries."""

from google.analytics.data_v1beta import RunReportResponse

from webfunnel.ga4.pages import decode_page
from webfunnel.tabular.columnar_decoder import ColumnarDecoder

Response = RunReportResponse.pb()


def test_page_reports_consumed_tokens_and_the_lowest_token_bucket():
    quota = {
        "tokens_per_day": {"consumed": 7, "remaining": 900},
        "tokens_per_hour": {"consumed": 7, "remaining": 300},
        "tokens_per_project_per_hour": {"consumed": 7, "remaining": 500},
        "concurrent_requests": {"consumed": 9, "remaining": 1},
    }
    page, _ = decode_page(Response(property_quota=quota).SerializeToString(), offset=0, limit=10)
    assert (page.tokens_consumed, page.tokens_remaining) == (7, 300)


def test_exhausted_bucket_differs_from_missing_quota_status():
    exhausted, _ = decode_page(Response(property_quota={"tokens_per_hour": {"consumed": 3}}).SerializeToString(), 0, 10)
    unknown, _ = decode_page(b"", 0, 10)
    assert (exhausted.tokens_consumed, exhausted.tokens_remaining) == (3, 0)
    assert (unknown.tokens_consumed, unknown.tokens_remaining) == (0, None)


def test_decoder_returns_columns_row_count_and_envelope():
    headers_field = Response.DESCRIPTOR.fields_by_name["metric_headers"]
    name_path, type_path = ((field,) for field in headers_field.message_type.fields)
    decoder = ColumnarDecoder(headers_field, [name_path, type_path, name_path])
    headers = [{"name": "a", "type_": 2}, {"name": "b"}, {"name": "c", "type_": 1}]
    body = Response(metric_headers=headers, row_count=42).SerializeToString()

    columns, envelope = decoder.decode(body)

    assert decoder.count_rows(body) == 3
    assert list(columns[name_path]) == ["a", "b", "c"]
    assert list(columns[type_path]) == [2, 1]  # the unset value leaves no gap
    assert Response.FromString(envelope) == Response(row_count=42)
