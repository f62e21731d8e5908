"""Runs the BigQuery emulator behind its proxy."""

import io
import socket
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from sandbox.bigquery.proxy import FAILURES, Call, Json, Proxy
from sandbox.stack.environments import create_environment
from sandbox.stack.ports import HOST, find_free_port
from sandbox.stack.process import Process
from sandbox.stack.programs import get_executable_path
from sandbox.stack.service import Service

PROJECT = "my-project"
# Later versions need a DuckDB whose ducklake extension can only be downloaded, and is not packaged.
EMULATOR = ("local-bigquery==0.3.2", "duckdb==1.5.5", "duckdb-extension-ducklake==1.5.5", "sqlglot==30.41.0")


class FakeBigQueryServer(Service):
    """A BigQuery server in which every project exists and is initially empty. Stopping it deletes all data.

    `calls` and `requests` record the requests to `host`. `load_table` and `drop_table` are not recorded.
    """

    def __init__(self) -> None:
        self._exit_stack = ExitStack()

    def start(self) -> None:
        """Start the emulator and the proxy, installing the emulator on first use."""
        python = create_environment("local-bigquery", *EMULATOR, base=get_executable_path("python", ("python 3.13.*",)))
        directory = Path(self._exit_stack.enter_context(tempfile.TemporaryDirectory(prefix="webfunnel-bigquery-")))
        port = find_free_port()
        emulator = Process(
            "local-bigquery",
            directory,
            [python, "-P", Path(__file__).with_name("emulator_main.py"), str(port)],
            {"HOME": str(directory), "DATA_DIR": str(directory / "data"), "DEFAULT_PROJECT_ID": PROJECT},
        )
        self._exit_stack.callback(emulator.stop)
        emulator.start()
        emulator.wait_until(lambda: _is_listening(port), timeout=120)
        self._direct_client = self._exit_stack.enter_context(_create_client(PROJECT, f"http://{HOST}:{port}"))
        self._proxy = self._exit_stack.enter_context(Proxy(port))
        threading.Thread(target=self._proxy.serve_forever, args=(0.02,), daemon=True).start()
        self._exit_stack.callback(self._proxy.shutdown)

    def stop(self) -> None:
        """Stop the proxy and the emulator, and delete their data."""
        self._exit_stack.close()

    @property
    def host(self) -> str:
        """The value for `BIGQUERY_EMULATOR_HOST`."""
        return f"http://{HOST}:{self._proxy.server_port}"

    @property
    def calls(self) -> list[Call]:
        """The calls recorded since the last `reset`."""
        return self._proxy.calls

    @property
    def requests(self) -> list[Json]:
        """The configuration of each job sent, such as `{"query": {"query": ..., "maximumBytesBilled": "10"}}`."""
        return [call.configuration for call in self.calls if call.configuration is not None]

    def create_client(self, project: str = PROJECT) -> bigquery.Client:
        """Return a client for `project` that connects through the proxy."""
        return _create_client(project, self.host)

    def load_table(self, table_id: str, rows: pa.Table, partitioned_by: str | None = None) -> None:
        """Create or replace `project.dataset.table`, creating its dataset if necessary. Updates `modified`."""
        table = bigquery.TableReference.from_string(table_id, PROJECT)
        self._direct_client.create_dataset(f"{table.project}.{table.dataset_id}", exists_ok=True)
        file = io.BytesIO()
        pq.write_table(rows, file)
        config = bigquery.LoadJobConfig(source_format="PARQUET", write_disposition="WRITE_TRUNCATE")
        if partitioned_by:
            config.time_partitioning = bigquery.TimePartitioning(field=partitioned_by)
        self._direct_client.load_table_from_file(file, table, rewind=True, job_config=config).result()

    def drop_table(self, table_id: str) -> None:
        """Delete the table `table_id`."""
        self._direct_client.delete_table(table_id)

    def set_bytes_per_query(self, bytes_per_query: int) -> None:
        """Reject subsequent queries whose `maximumBytesBilled` is less than `bytes_per_query`."""
        self._proxy.bytes_per_query = bytes_per_query

    def inject_failure(self, status: int, times: int | None = 1, when: Callable[[Call], bool] | None = None) -> None:
        """Fail the next `times` calls that match `when`; with `times=None`, every one until `reset`."""
        if status not in FAILURES:
            raise ValueError(f"unknown failure {status}; use one of {list(FAILURES)}")
        self._proxy.failures.add(status, times, when)

    def before_response(self, callback: Callable[[Call], object]) -> None:
        """Run `callback` before each call is served, for example to drop a table that a query is about to read."""
        self._proxy.before_response = callback

    def reset(self) -> None:
        """Clear the recorded calls, injected failures, billed size and callback. Tables are not deleted."""
        self._proxy.calls = []
        self._proxy.failures.clear()
        self._proxy.bytes_per_query, self._proxy.before_response = 0, None


def _create_client(project: str, host: str) -> bigquery.Client:
    return bigquery.Client(project, AnonymousCredentials(), client_options={"api_endpoint": host})


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
