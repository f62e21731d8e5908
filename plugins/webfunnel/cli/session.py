"""The settings and the warehouse session of the pipeline that `--pipeline` selects.

Each function takes the optional settings sections that its caller uses. An error in any other section is ignored.
"""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from webfunnel.cli.options import get_pipeline_name
from webfunnel.settings import Settings, find_pipeline, load_settings

if TYPE_CHECKING:
    from webfunnel.loads.context import LoadContext


def load_cli_settings(*sections: str) -> Settings:
    """Return the selected pipeline's settings."""
    return load_settings(find_pipeline(get_pipeline_name()), sections)


def open_cli_context(*sections: str) -> AbstractContextManager["LoadContext"]:
    """Return a context manager that opens the selected pipeline's warehouse, and applies pending migrations."""
    pipeline = find_pipeline(get_pipeline_name())
    from webfunnel.orchestration.hooks.warehouse import open_load_context  # imports Airflow

    return open_load_context(pipeline, sections)
