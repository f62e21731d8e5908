"""The runner. Every load is a fetch, followed by a write in one transaction under the load's locks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from datetime import datetime
from typing import Protocol, TypeVar

from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.warehouse.db import Warehouse

Fetched = TypeVar("Fetched")
DEFINITION_CHANGED_WARNING = (
    "Its definition changed during the load, so the fetched rows were discarded. The next run reloads it."
)


class Load(Protocol[Fetched]):
    """One fetch and one write."""

    @property
    def name(self) -> str: ...

    @property
    def lock_names(self) -> Sequence[str]:
        """The advisory locks to hold during the write, in the order of acquisition."""

    def fetch(self, started_at: datetime, resources: ExitStack) -> Fetched:
        """Do all network I/O. `resources`, such as temporary files, are closed after the write."""

    def is_current(self) -> bool:
        """Return whether the item is still defined as it was before the fetch."""

    def write(self, fetched: Fetched) -> LoadResult:
        """Store the fetched rows and the load state, with SQL only."""


def run_load(context: LoadContext, load: Load[Fetched], *, lock_during_fetch: bool = False) -> LoadResult:
    """Fetch, then write unless the definition has changed. An error leaves the warehouse unchanged.

    `lock_during_fetch` is for a fetch that writes outside the warehouse, which no transaction can isolate.
    """
    db = context.db
    with ExitStack() as resources, _lock_in_transaction(db, load.lock_names) if lock_during_fetch else nullcontext():
        fetched = load.fetch(context.clock(), resources)
        with _lock_in_transaction(db, load.lock_names):
            return load.write(fetched) if load.is_current() else build_discarded_result(load.name)


def build_discarded_result(name: str) -> LoadResult:
    """Return the result of a job that wrote nothing because its definition had changed."""
    return LoadResult(name=name, warnings=[DEFINITION_CHANGED_WARNING])


@contextmanager
def _lock_in_transaction(db: Warehouse, lock_names: Sequence[str]) -> Iterator[None]:
    with db.transaction():
        for lock_name in lock_names:
            db.acquire_advisory_lock(lock_name)
        yield
