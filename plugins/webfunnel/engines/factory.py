"""Select the engine for a source and an event store. Only the selected engine's libraries are imported."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from webfunnel.engines.engine import Engine, is_dataset
from webfunnel.problems import Problem

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

DEFAULT_GIGABYTES_BILLED = 100


def open_engine(
    source: str,
    store: str,
    *,
    base_directory: Path = Path(),
    property_id: str = "",
    get_credentials: Callable[[], "Credentials | None"] = lambda: None,
    max_gigabytes_billed: float = DEFAULT_GIGABYTES_BILLED,
) -> Engine:
    """Return a BigQuery engine for two datasets, or a DuckDB engine for two directories. The caller closes it.

    Relative paths start at `base_directory`. `property_id` selects among the properties in a source directory.
    """
    if is_dataset(source) != is_dataset(store) or "://" in source + store:
        raise Problem(
            f"The export's source ({source}) and store ({store}) must both be datasets or both be local directories.",
            "Write a dataset as project.dataset, and a directory with a slash, such as ./store.",
        )
    if is_dataset(source):
        from webfunnel.engines.bigquery_engine import BigQueryEngine

        return BigQueryEngine(source, store, get_credentials, max_gigabytes_billed)
    from webfunnel.engines.duckdb_engine import DuckDBEngine

    return DuckDBEngine(
        base_directory / Path(source).expanduser(), base_directory / Path(store).expanduser(), property_id
    )
