"""Import a task's heavy modules once, in the process that forks the tasks."""

import multiprocessing
from contextlib import suppress
from importlib import import_module

from airflow.configuration import conf

# Imports only: a gRPC client that is opened before a fork fails in the children.
MODULES = (
    "webfunnel.funnel.source",
    "webfunnel.notify.message",
    "webfunnel.orchestration.dag_factory",
    "webfunnel.orchestration.hooks.google",
    "webfunnel.orchestration.hooks.smtp",
    "webfunnel.orchestration.hooks.warehouse",
    "webfunnel.reports.source",
    "webfunnel.sql",
    # A fork server does not inherit these from the scheduler.
    "airflow.executors.local_executor",
    "airflow.sdk.execution_time.supervisor",
    "airflow.sdk.execution_time.task_runner",
    # Airflow and gRPC import these only once a task has started.
    "airflow.dag_processing.bundles.local",
    "airflow.dag_processing.dagbag",
    "airflow.providers.standard.operators.empty",
    "airflow.sdk.bases.sensor",
    "airflow.sdk.definitions.asset.metadata",
    "airflow.sdk.execution_time.cache",
    "grpc._channel",
    "grpc._interceptor",
    "grpc._plugin_wrapping",
    "jinja2.ext",
)
# "__main__" is Python's default list. Importing "airflow" adds the plugins directory to sys.path.
FORKSERVER_MODULES = ("__main__", "airflow", "webfunnel.orchestration.preload_forkserver")


def preload_modules() -> None:
    """Import `MODULES` into this process, skipping each one that fails."""
    for module in MODULES:
        # An error here would stop the tasks of every DAG. A task that needs the module reports it in its own log.
        with suppress(Exception):
            import_module(module)


def preload_scheduler() -> None:
    """Preload in both processes that LocalExecutor's workers can be forked from: this one, and its fork server.

    The start method is never changed, and neither is a configured `mp_forkserver_preload`.
    """
    preload_modules()
    if not any(conf.get(section, "mp_forkserver_preload", fallback="") for section in ("scheduler", "core")):
        multiprocessing.set_forkserver_preload(list(FORKSERVER_MODULES))  # other start methods ignore the list
