from contextlib import contextmanager
from itertools import count

import pyarrow.parquet as pq
import pytest

from sandbox.events import make_events
from tests.analyses.reference import Hit, build_export_table
from webfunnel.analyses.api import open_files


@pytest.fixture(scope="session")
def open_events(tmp_path_factory):
    """A context manager that writes events or hits to a raw export file, and opens the Python API on that file."""
    directory, file_numbers = tmp_path_factory.mktemp("events"), count()

    @contextmanager
    def write_and_open(events):
        path = directory / f"sample{next(file_numbers)}.parquet"
        pq.write_table(build_export_table(events) if isinstance(events[0], Hit) else make_events(events), path)
        with open_files(path) as source:
            yield source

    return write_and_open
