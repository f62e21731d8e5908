"""The property under test: the fake server's, or with `make test-live`, a real one."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
import pytest
from google.analytics.data_v1beta import BetaAnalyticsDataClient

from sandbox.events import make_events
from sandbox.ga4 import FakeGA4Server
from tests.support import PROPERTY_ID, generate_events
from webfunnel.credentials import load_google_key
from webfunnel.ga4.client import SCOPE

LIVE_PROPERTY_ID = os.environ.get("WEBFUNNEL_LIVE_PROPERTY_ID")


@pytest.fixture(scope="package")
def property_name():
    return f"properties/{LIVE_PROPERTY_ID or PROPERTY_ID}"


@pytest.fixture(scope="package")
def client():
    if LIVE_PROPERTY_ID:
        try:
            credentials = load_google_key(Path(os.environ["WEBFUNNEL_LIVE_KEY_FILE"]).expanduser(), [SCOPE])
        except ValueError as error:
            pytest.exit(f"KEY_FILE gives no Google credentials: {error}.", returncode=2)
        options = {"api_endpoint": os.environ.get("WEBFUNNEL_LIVE_ENDPOINT") or None}
        with BetaAnalyticsDataClient(credentials=credentials, client_options=options) as client:
            yield client
        return
    today = datetime.now(UTC).date()
    with FakeGA4Server() as ga:
        ga.add_property(PROPERTY_ID, make_events(generate_events(today - timedelta(days=40), today)))
        transport = BetaAnalyticsDataClient.get_transport_class("grpc")(channel=grpc.insecure_channel(ga.host))
        with BetaAnalyticsDataClient(transport=transport) as client:
            yield client
