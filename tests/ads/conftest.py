import pytest

from sandbox.ads import FakeAdsServer
from tests.ads.support import Advertiser


@pytest.fixture
def ads_server(clock, monkeypatch):
    with FakeAdsServer(clock) as server:
        monkeypatch.setenv("GOOGLE_ADS_EMULATOR_HOST", server.host)
        yield server


@pytest.fixture
def ads(warehouse_url, ads_server, clock):
    return Advertiser(warehouse_url, ads_server, clock)
