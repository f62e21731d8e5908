"""tap-ga4's own command, with its client connected to the fake server. It runs in the tap's environment."""

import os
from importlib import import_module

import grpc
from google.analytics.data_v1beta import BetaAnalyticsDataClient
from google.analytics.data_v1beta.services.beta_analytics_data.transports import BetaAnalyticsDataGrpcTransport


def create_local_client(credentials: object) -> BetaAnalyticsDataClient:
    """Return a client of the fake server. `credentials` is ignored, so no token is requested from Google."""
    channel = grpc.insecure_channel(os.environ["GA4_EMULATOR_HOST"], [("grpc.max_receive_message_length", -1)])
    return BetaAnalyticsDataClient(transport=BetaAnalyticsDataGrpcTransport(channel=channel))


if __name__ == "__main__":
    client_module_globals = vars(import_module("tap_ga4.client"))
    if "BetaAnalyticsDataClient" not in client_module_globals:
        raise SystemExit("tap_ga4.client does not import BetaAnalyticsDataClient, so this version would call Google.")
    client_module_globals["BetaAnalyticsDataClient"] = create_local_client
    import_module("tap_ga4").main()
