"""The fake Ads server's responses and errors, through the unmodified official client."""

import grpc
import pytest
from google.ads.googleads.client import GoogleAdsClient
from google.ads.googleads.errors import GoogleAdsException
from google.auth.credentials import AnonymousCredentials

from sandbox.ads import Account
from tests.ads.support import CUSTOMER_ID, generate_spend

LAST_WEEK = "segments.date DURING LAST_7_DAYS"


@pytest.fixture
def search(ads_server, monkeypatch):
    ads_server.add_account(Account(CUSTOMER_ID, generate_spend()))
    ads_server.add_account(Account("9000000000", clients=[]))
    with grpc.insecure_channel(ads_server.host) as channel:
        monkeypatch.setattr("google.api_core.grpc_helpers.create_channel", lambda *_, **__: channel)
        client = GoogleAdsClient(
            AnonymousCredentials(), developer_token="unused", endpoint=ads_server.host, use_proto_plus=True
        )
        service = client.get_service("GoogleAdsService")
        yield lambda query, customer_id=CUSTOMER_ID: list(service.search(customer_id=customer_id, query=query))


def test_rows_are_summed_filtered_sorted_and_paged(search, ads_server):
    ads_server.batch_size = 1
    rows = search(
        f"SELECT campaign.id, segments.device, metrics.clicks, metrics.average_cpc FROM campaign WHERE {LAST_WEEK} "
        "AND metrics.clicks > 14 ORDER BY metrics.clicks"
    )
    assert [(row.campaign.id, row.segments.device.name, row.metrics.clicks) for row in rows] == [
        (2, "DESKTOP", 21),
        (1, "DESKTOP", 35),
    ]
    assert rows[1].metrics.average_cpc == 250_000


def test_zero_rows_are_omitted_only_if_a_segment_is_selected(search):
    assert len(search(f"SELECT metrics.conversions FROM campaign WHERE {LAST_WEEK}")) == 2
    assert len(search(f"SELECT segments.device, metrics.conversions FROM campaign WHERE {LAST_WEEK}")) == 1


@pytest.mark.parametrize(
    ("query", "customer_id", "code"),
    [
        ("SELECT * FROM campaign", CUSTOMER_ID, "UNEXPECTED_INPUT"),
        ("SELECT campaign.id FROM campaign WHERE campaign.id = 1 OR campaign.id = 2", CUSTOMER_ID, "UNEXPECTED_INPUT"),
        ("SELECT metrics.video_views FROM campaign", CUSTOMER_ID, "UNRECOGNIZED_FIELD"),
        ("SELECT segments.date FROM campaign", CUSTOMER_ID, "EXPECTED_FILTERS_ON_DATE_RANGE"),
        ("SELECT segments.date FROM campaign WHERE segments.date = '2023-02-17'", CUSTOMER_ID, "GRANULARITY"),
        ("SELECT campaign.id FROM campaign WHERE segments.device = MOBILE", CUSTOMER_ID, "EXPECTED_REFERENCED_FIELD"),
        ("SELECT campaign.id FROM campaign WHERE campaign.status = 'enabled'", CUSTOMER_ID, "BAD_ENUM_CONSTANT"),
        (f"SELECT click_view.gclid FROM click_view WHERE {LAST_WEEK}", CUSTOMER_ID, "EXPECTED_FILTERS_ON_DATE_RANGE"),
        ("SELECT metrics.clicks FROM campaign", "9000000000", "REQUESTED_METRICS_FOR_MANAGER"),
        ("SELECT campaign.id FROM campaign", "123-456-7890", "INVALID_CUSTOMER_ID"),
    ],
)
def test_invalid_requests_are_rejected_with_googles_error_code(search, query, customer_id, code):
    with pytest.raises(GoogleAdsException) as raised:
        search(query, customer_id)
    assert code in str(raised.value.failure.errors[0].error_code)
