"""Import costs that every command or DAG file would otherwise pay."""

import subprocess
import sys

SLOW_PACKAGES = {"airflow", "google", "psycopg"}
# A namespace package has no `__file__`, and may be registered at interpreter start-up.
PRINT_PACKAGES = """
import sys
print(*{name.partition(".")[0] for name, module in list(sys.modules.items()) if getattr(module, "__file__", None)})
"""


def list_imported_packages(script, directory):
    command = [sys.executable, "-c", script + PRINT_PACKAGES]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    return set(process.stdout.split())


def test_opening_a_directory_store_imports_no_airflow_postgres_or_google_package(tmp_path):
    script = """
from webfunnel.export.engine_factory import open_export_engine
from webfunnel.orchestration.hooks.connections import AirflowConnections
from webfunnel.settings import Settings

settings = Settings(property_id=1, export={"source": "./source", "store": "./store"})
with open_export_engine(settings, AirflowConnections()):
    pass
"""
    assert list_imported_packages(script, tmp_path) & {"duckdb", *SLOW_PACKAGES} == {"duckdb"}


def test_the_engine_protocol_imports_no_engine(tmp_path):
    packages = list_imported_packages("import webfunnel.engines.engine", tmp_path)
    assert packages & {"webfunnel", "duckdb", "jinja2", "pyarrow", *SLOW_PACKAGES} == {"webfunnel"}
