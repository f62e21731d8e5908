import json

import pytest

from webfunnel.orchestration.notifications import deduplication, idempotency, undelivered


class FakeVariables(dict):
    """Replaces Airflow's `Variable`, which needs a running task."""

    def get(self, key, default, deserialize_json):
        return json.loads(self[key]) if key in self else default

    def set(self, key, value, serialize_json):
        self[key] = json.dumps(value)


@pytest.fixture
def variables(monkeypatch):
    fake_variables = FakeVariables()
    for module in (idempotency, deduplication, undelivered):
        monkeypatch.setattr(module, "Variable", fake_variables)
    return fake_variables
