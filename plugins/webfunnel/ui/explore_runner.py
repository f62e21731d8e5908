"""Run an operation on the event store in a child process, with a timeout, a memory limit and a concurrency limit.

A thread could not be stopped, and its memory would be the API server's.
"""

import logging
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import BoundedSemaphore
from typing import Any, cast

import psutil
from google.auth.exceptions import GoogleAuthError

from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.credentials import ConnectionStore
from webfunnel.engines.engine import is_dataset
from webfunnel.export.engine_factory import BIGQUERY_SCOPE, get_export_settings
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.ui import explore_worker
from webfunnel.ui.explore_worker import Job, Result

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 55  # below the 60 seconds after which many proxies give up
MEMORY_LIMIT_BYTES = 2 * 10**9
MAX_CONCURRENT_JOBS = 2
SLOT_WAIT_SECONDS = 3
POLL_INTERVAL_SECONDS = 0.05
LIMIT_HINT = "Shorten the period, or run the equivalent command, or save the analysis in the settings."

_slots = BoundedSemaphore(MAX_CONCURRENT_JOBS)


class ExploreBusyError(Problem):
    """This API server process already runs `MAX_CONCURRENT_JOBS` jobs."""


def run_operation(
    operation: Callable[[StoredEvents], Result], settings: Settings, connections: ConnectionStore
) -> Result:
    """Return the result of `operation`, which must be picklable. This blocks, so never call it on the event loop."""
    export, base_directory = get_export_settings(settings), settings.pipeline.directory
    if not is_dataset(export.store) and not (directory := base_directory / Path(export.store).expanduser()).is_dir():
        raise Problem(
            f"The API server has no directory {directory}.",
            "Run the ga4_export DAG. If it has run, mount export.store on the API server as on the workers.",
        )
    job = Job(
        operation,
        export.store,
        base_directory,
        export.max_gigabytes_billed,
        dict(settings.field_map),
        settings.first_weekday,
        _fetch_token_options(settings, connections) if is_dataset(export.store) else None,
        TIMEOUT_SECONDS,
        MEMORY_LIMIT_BYTES,
    )
    if not _slots.acquire(timeout=SLOT_WAIT_SECONDS):
        raise ExploreBusyError(
            f"Explore runs at most {MAX_CONCURRENT_JOBS} queries at a time, and others are running.",
            "Try again shortly.",
        )
    try:
        result = _run_process(job)
    finally:
        _slots.release()
    if isinstance(result, Problem):
        raise result
    return cast(Result, result)


def _fetch_token_options(settings: Settings, connections: ConnectionStore) -> Mapping[str, Any] | None:
    if os.environ.get("BIGQUERY_EMULATOR_HOST"):
        return None
    from google.auth.transport.requests import Request

    try:
        credentials = connections.get_google_credentials(settings.connections.google, [BIGQUERY_SCOPE])
        credentials.refresh(Request())
    except GoogleAuthError as error:
        raise Problem(f"Google issued no access token: {error}", "Check the Google connection.") from None
    return {"token": credentials.token, "quota_project_id": credentials.quota_project_id}


def _run_process(job: Job[Any]) -> object:
    command = [sys.executable, "-P", "-c", f"import {explore_worker.__name__} as worker; worker.serve_job()"]
    # This process owns the temporary directory, so that DuckDB's spill files are deleted after a kill too.
    with TemporaryDirectory(prefix="webfunnel-") as directory, TemporaryFile() as output:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TMPDIR": directory}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=subprocess.PIPE, env=environment
        ) as process:
            try:
                error_output = _wait_within_limits(process, job)
            finally:
                process.kill()
        if process.returncode:
            log.error("The process of an Explore query failed:\n%s", error_output.decode(errors="replace"))
            raise Problem(
                f"The query's process exited with the status {process.returncode}.",
                "The API server's log has its output.",
            )
        output.seek(0)
        return pickle.load(output)


def _wait_within_limits(process: subprocess.Popen[bytes], job: Job[Any]) -> bytes:
    """Send `job` to `process`, and return its standard error once it has exited."""
    deadline = time.monotonic() + job.timeout_seconds
    job_input: bytes | None = pickle.dumps(job)
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(job_input, timeout=POLL_INTERVAL_SECONDS)[1]
        job_input = None
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(process.pid).memory_info().rss > job.memory_limit_bytes:
                limit = f"{job.memory_limit_bytes / 10**9:g} GB"
                raise Problem(f"The query was stopped at Explore's memory limit of {limit}.", LIMIT_HINT)
    raise Problem(f"The query was stopped at Explore's timeout of {job.timeout_seconds:g} seconds.", LIMIT_HINT)
