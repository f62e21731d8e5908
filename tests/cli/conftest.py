import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tests.support import PROPERTY_ID, generate_events
from webfunnel.cli.app import app


@pytest.fixture
def configure(funnel, tmp_path, monkeypatch):
    """A function that writes the default pipeline's settings file."""

    def write_settings(**settings):
        defaults = {"property_id": PROPERTY_ID, "schema": funnel.schema, "notify": {"to": ["data@example.com"]}}
        (tmp_path / "settings.yaml").write_text(json.dumps(defaults | settings))

    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "settings.yaml"))
    write_settings()
    return write_settings


@pytest.fixture
def webfunnel(funnel, configure, warehouse_url, inbox, tmp_path, monkeypatch):
    """A function that runs the command, on the real clock, and returns its output."""
    funnel.clock.now = datetime.now(UTC)
    today = funnel.clock.now.date()
    funnel.set_events(generate_events(today - timedelta(days=20), today))
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", warehouse_url)
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", inbox.airflow_connection)
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, fails=False):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == int(fails), result.output
        return result.output

    return run_command
