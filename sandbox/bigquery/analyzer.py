"""A client for ZetaSQL, Google's SQL analyzer, which rejects invalid SQL that emulators accept."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from sandbox.stack.environments import create_environment
from sandbox.stack.process import StackError
from sandbox.stack.service import Service

SCALAR_TYPES = {
    pa.types.is_string: "STRING",
    pa.types.is_large_string: "STRING",
    pa.types.is_integer: "INT64",
    pa.types.is_floating: "DOUBLE",
    pa.types.is_boolean: "BOOL",
    pa.types.is_date: "DATE",
    pa.types.is_time: "TIME",
    pa.types.is_decimal: "NUMERIC",
    pa.types.is_binary: "BYTES",
}


class AnalysisError(Exception):
    """The analyzer rejected a query. The argument is its error message."""


class Analyzer(Service):
    """Runs ZetaSQL in a subprocess. Only the first analysis waits for its start-up. Not thread-safe."""

    _process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Start the subprocess without waiting for it."""
        python = create_environment("zetasql", "zetasql==0.1.5")
        self._process = subprocess.Popen(
            [python, "-P", Path(__file__).with_name("analyzer_main.py")],
            env={"HOME": str(python.parents[1])},  # caches the compiled WebAssembly
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def stop(self) -> None:
        """Kill the subprocess if it is running."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    def analyze(
        self, sql: str, tables: Mapping[str, pa.Schema], parameters: Mapping[str, pa.DataType] | None = None
    ) -> dict[str, str]:
        """Return the result columns of `sql` in order, with BigQuery type names such as `ARRAY<STRUCT<n INT64>>`.

        Tables are named `project.dataset.table`. `parameters` maps each `@name` to its type.
        """
        if not (self._process and self._process.stdin and self._process.stdout):
            raise StackError("the analyzer is not running")
        request = {
            "sql": sql,
            "tables": {
                name: [_encode_field(field.name, field.type) for field in schema] for name, schema in tables.items()
            },
            "parameters": [_encode_field(name, data_type) for name, data_type in (parameters or {}).items()],
        }
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise StackError(f"the analyzer exited with status {self._process.wait()}")
        response = json.loads(line)
        if "error" in response:
            raise AnalysisError(response["error"])
        if len(columns := dict(response["columns"])) < len(response["columns"]):
            raise AnalysisError("Duplicate column names in the result are not supported.")
        return columns


def _encode_field(name: str, data_type: pa.DataType) -> dict[str, Any]:
    return {"name": name, "type": _encode_type(data_type)}


def _encode_type(data_type: pa.DataType) -> dict[str, Any]:
    """Return `data_type` as the fields of ZetaSQL's TypeProto."""
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type):
        return {"type_kind": "TYPE_ARRAY", "array_type": {"element_type": _encode_type(data_type.value_type)}}
    if pa.types.is_struct(data_type):
        fields = [{"field_name": field.name, "field_type": _encode_type(field.type)} for field in data_type]
        return {"type_kind": "TYPE_STRUCT", "struct_type": {"field": fields}}
    if pa.types.is_timestamp(data_type):
        return {"type_kind": "TYPE_TIMESTAMP" if data_type.tz else "TYPE_DATETIME"}
    for matches_type, name in SCALAR_TYPES.items():
        if matches_type(data_type):
            return {"type_kind": f"TYPE_{name}"}
    raise ValueError(f"BigQuery has no type for {data_type}")
