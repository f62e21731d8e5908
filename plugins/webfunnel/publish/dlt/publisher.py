"""Publication of every pending change to one dlt destination. A change that is not committed there remains pending.

Postgres alone tells whether anything is pending, so without changes, dlt and Arrow are not even imported.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from webfunnel.publish.changes import acquire_publish_lock, read_pending_changes, register_relations, track_changes
from webfunnel.publish.dlt.staging import delete_stale_directories, get_staging_prefix, open_staging_directory
from webfunnel.publish.dlt.versions import is_pending
from webfunnel.publish.relations import read_catalog
from webfunnel.warehouse.db import Warehouse

if TYPE_CHECKING:
    from webfunnel.publish.dlt.dataset import Dataset

DatasetFactory = Callable[[Path], AbstractContextManager["Dataset"]]
"""Connects to a destination. The argument is the directory for dlt's files."""


def publish_changes(db: Warehouse, destination: str, open_dataset: DatasetFactory) -> dict[str, int]:
    """Publish the pending tables and views, and return the number of rows sent, by table name.

    `open_dataset` is called only if something is pending. A failing table does not stop the others: one `Problem`
    that lists every failure is raised at the end.
    """
    with acquire_publish_lock(db) as lock:
        assert lock
        delete_stale_directories(db)
        catalog = read_catalog(db)
        track_changes(db, destination, catalog.table_names)
        register_relations(db, destination, [view.name for view in catalog.views])
        pending_changes = read_pending_changes(db, destination, [relation.name for relation in catalog.relations])
        if not any(is_pending(relation, pending_changes[relation.name]) for relation in catalog.relations):
            return {}
        from webfunnel.publish.dlt.replica import DltReplica

        with open_staging_directory(get_staging_prefix(db)) as directory, open_dataset(directory) as dataset:
            return DltReplica(db, lock, destination, dataset).publish(catalog, pending_changes)


def check_destination(db: Warehouse, destination: str, open_dataset: DatasetFactory) -> tuple[str, bool]:
    """Load one row into a new table, and drop it. Creates the dataset if it is missing.

    Returns a summary and whether it is a warning, which it is if nothing was loaded because another run is publishing.
    Raises `Problem` if a step fails, or if the dataset has a relation of a published name that is not this warehouse's.
    """
    from webfunnel.publish.dlt.replica import DltReplica

    with acquire_publish_lock(db, wait=False) as lock:
        if not lock:
            return "not checked, because a run is publishing", True
        catalog = read_catalog(db)
        with open_staging_directory(get_staging_prefix(db)) as directory, open_dataset(directory) as dataset:
            DltReplica(db, lock, destination, dataset).check(catalog)
    return f"the {len(catalog.tables)} tables and {len(catalog.views)} views can be created", False
