"""A `LoadContext` without Airflow, for the benchmarks that call a source directly."""

from collections.abc import Sequence
from datetime import date
from typing import NoReturn

from webfunnel.dates import Clock
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse


class NoConnections:
    """A `ConnectionStore` that raises: a client of a fake server needs no credentials."""

    def get_extras(self, conn_id: str, connection_type: str) -> NoReturn:
        raise AssertionError(f"the benchmark has no connection {conn_id}")

    def get_google_credentials(self, conn_id: str, scopes: Sequence[str]) -> NoReturn:
        raise AssertionError(f"the benchmark has no connection {conn_id}")


def create_load_context(db: Warehouse, settings: Settings, clock: Clock, start_date: date | None = None) -> LoadContext:
    """Return the context of a run that is requested now. With `start_date`, it reloads from that date."""
    now = clock()
    run = RunRequest(logical_time=now, requested_at=now, start_date=start_date)
    return LoadContext(db, settings, run, NoConnections(), clock, reload_settings=lambda: settings)
