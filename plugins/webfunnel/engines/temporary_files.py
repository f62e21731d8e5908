"""Temporary directories that do not outlive a killed process for long, because they can hold copies of events."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DIRECTORY_PREFIX = "webfunnel-duckdb-"


@contextmanager
def open_temporary_directory() -> Iterator[Path]:
    """Yield a private directory that is deleted on exit. First delete those that killed processes have left."""
    for directory in Path(tempfile.gettempdir()).glob(f"{DIRECTORY_PREFIX}*"):
        # The owner locks its directory before it writes to it, so an empty one may be about to be locked.
        with suppress(OSError):
            if any(directory.iterdir()):
                with _lock_directory(directory):
                    shutil.rmtree(directory)
    with tempfile.TemporaryDirectory(prefix=DIRECTORY_PREFIX) as name, _lock_directory(Path(name)):
        yield Path(name)


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a lock that the kernel releases when the process ends. Raise `BlockingIOError` if it is held."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
