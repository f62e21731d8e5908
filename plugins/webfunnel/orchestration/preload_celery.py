"""Preload in a Celery worker's main process, which by default loads no Airflow plugin.

Celery imports this module through the `celery.commands` entry point, before it starts the worker.
"""

from pathlib import Path

import click
from celery.signals import worker_init  # type: ignore[import-untyped]

# The entry point must name a command, though only the import matters.
command = click.Command("webfunnel", hidden=True)


def preload_worker(**_: object) -> None:
    """Preload if this worker's Airflow has the plugin. Having the package installed is not enough."""
    # Imported here, because Celery applications other than Airflow load the entry point too.
    from airflow.configuration import conf

    from webfunnel.orchestration.preload import preload_modules

    if Path(conf.get_mandatory_value("core", "plugins_folder"), "webfunnel_plugin.py").exists():
        preload_modules()


worker_init.connect(preload_worker)
