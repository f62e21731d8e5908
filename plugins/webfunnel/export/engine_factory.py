"""Open the engine of the `export` settings. For directories, it imports no Airflow, Postgres or Google code."""

from contextlib import closing
from typing import TYPE_CHECKING

from webfunnel.engines.engine import Engine
from webfunnel.engines.factory import open_engine
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.settings.export import ExportSettings

if TYPE_CHECKING:
    from webfunnel.credentials import ConnectionStore

BIGQUERY_SCOPE = "https://www.googleapis.com/auth/bigquery"


def get_export_settings(settings: Settings) -> ExportSettings:
    """Return the `export` section, or raise `Problem` if there is none."""
    if not settings.export:
        raise Problem("The settings have no `export`.", "Add its source and store, or name export files with --events.")
    return settings.export


def open_export_engine(settings: Settings, connections: "ConnectionStore") -> closing[Engine]:
    """Return a context manager for the export's engine. Only BigQuery reads `connections`."""
    export = get_export_settings(settings)
    engine = open_engine(
        export.source,
        export.store,
        base_directory=settings.pipeline.directory,
        property_id=str(settings.property_id),
        get_credentials=lambda: connections.get_google_credentials(settings.connections.google, [BIGQUERY_SCOPE]),
        max_gigabytes_billed=export.max_gigabytes_billed,
    )
    return closing(engine)
