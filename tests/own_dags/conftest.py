import pytest

from tests.ads.conftest import ads, ads_server  # noqa: F401
from webfunnel import dates


@pytest.fixture(autouse=True)
def environment(funnel, warehouse_url, tmp_path, monkeypatch):
    """The connections of a deployment that has no settings file."""
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "missing.yaml"))
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    monkeypatch.setattr(dates, "get_current_time", funnel.clock)
