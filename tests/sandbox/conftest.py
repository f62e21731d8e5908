import grpc
import pytest
from google.analytics.data_v1beta import BetaAnalyticsDataClient


@pytest.fixture
def client(ga, ga4_property):
    """The official client, connected to the server and property that the test module defines."""
    transport = BetaAnalyticsDataClient.get_transport_class("grpc")(channel=grpc.insecure_channel(ga.host))
    with BetaAnalyticsDataClient(transport=transport) as client:
        yield client
