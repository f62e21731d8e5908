"""The directory on the worker in which dlt stages rows. Rows can identify users, so it ends with the task."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webfunnel.loads.state import compute_fingerprint
from webfunnel.warehouse.db import Warehouse

# `read` returns when the task's end of the pipe closes, which the kernel does even after SIGKILL.
CLEANUP_SCRIPT = 'read _; rm -rf -- "$0"'


@contextmanager
def open_staging_directory(prefix: str) -> Iterator[Path]:
    """Yield a private temporary directory, which another process deletes when the block or this process ends."""
    directory = tempfile.mkdtemp(prefix=prefix)
    # Its own session keeps it out of the process group that Airflow signals.
    with subprocess.Popen(["/bin/sh", "-c", CLEANUP_SCRIPT, directory], stdin=subprocess.PIPE, start_new_session=True):
        yield Path(directory)


def get_staging_prefix(db: Warehouse) -> str:
    """Return the name prefix of the staging directories of this warehouse's runs."""
    server = db.connection.info
    return f"webfunnel-publish-{compute_fingerprint(server.host, server.port, server.dbname, db.schema)}-"


def delete_stale_directories(db: Warehouse) -> None:
    """Delete what runs left when their whole machine or container stopped. The caller must hold the publish lock."""
    for directory in Path(tempfile.gettempdir()).glob(f"{get_staging_prefix(db)}*"):
        shutil.rmtree(directory, ignore_errors=True)
