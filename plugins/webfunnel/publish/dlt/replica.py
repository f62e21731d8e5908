"""The published tables and views in a dlt destination, brought up to date with the warehouse's."""

import json
from collections.abc import Collection, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field

import psycopg
import pyarrow as pa
from psycopg import sql

from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.changes import (
    PendingChanges,
    PublishLock,
    TableSnapshot,
    mark_published,
    mark_whole_tables_pending,
    open_snapshots,
    read_pending_changes,
    register_relations,
)
from webfunnel.publish.dlt.dataset import LOADS_TABLE, RECORDS_TABLE, Dataset, PublicationRecord, Replacement
from webfunnel.publish.dlt.export import build_arrow_schema, convert_name, iter_batches
from webfunnel.publish.dlt.versions import format_version, get_load_id, has_published_definition, is_pending
from webfunnel.publish.errors import RelationErrors
from webfunnel.publish.relations import Catalog, Relation, read_view_queries
from webfunnel.warehouse.db import Warehouse

PROBE_TABLE = "webfunnel_probe"


@dataclass(frozen=True)
class DltReplica:
    """One run's publication to one dataset, under the publish lock."""

    db: Warehouse
    lock: PublishLock
    destination: str
    dataset: Dataset
    errors: RelationErrors = field(default_factory=RelationErrors)

    def publish(self, catalog: Catalog, pending_changes: Mapping[str, PendingChanges]) -> dict[str, int]:
        """Publish the relations that are pending or out of sync. Return the number of rows sent, by table name."""
        stale_names = self._prepare_relations(catalog, pending_changes)

        def needs_publication(relation: Relation) -> bool:
            is_outdated = relation.name in stale_names or is_pending(relation, pending_changes[relation.name])
            return is_outdated and relation.name not in self.errors.errors

        row_counts = self._publish_tables(list(filter(needs_publication, catalog.tables)))
        for view in filter(needs_publication, self.errors.iter_unaffected_views(catalog.views)):
            with self.errors.collect(view.name):
                self.dataset.define_view(view.name, read_view_queries()[view.name])
                mark_published(self.db, pending_changes[view.name], format_version(view))
        self.errors.raise_if_any()
        return row_counts

    def check(self, catalog: Catalog) -> None:
        """Raise `Problem` unless the relations are absent or this warehouse's, and a row can be loaded."""
        names = [relation.name for relation in catalog.relations]
        register_relations(self.db, self.destination, names)
        self._read_owned_relations(read_pending_changes(self.db, self.destination, names))
        self.errors.raise_if_any()
        rows = pa.table({"probe": [1]})
        self.dataset.load(self.dataset.extract([Replacement(PROBE_TABLE, rows.schema, [rows])]))
        self.dataset.drop_table(PROBE_TABLE)

    def _read_owned_relations(
        self, pending_changes: Mapping[str, PendingChanges]
    ) -> tuple[set[str], dict[str, PublicationRecord]]:
        """Return the names that exist, and the records. Collects an error for each relation of another owner."""
        existing_names = self.dataset.find_relations([*pending_changes, RECORDS_TABLE, LOADS_TABLE])
        records = self.dataset.read_records() if RECORDS_TABLE in existing_names else {}
        for name, changes in pending_changes.items():
            if name in existing_names and not (name in records and records[name].owner_id == changes.owner_id):
                self.errors.errors[name] = Problem(
                    f"The dataset {self.dataset.name} has a table or view of that name that this warehouse did not "
                    "publish.",
                    "Rename or drop it there, or set another `dataset`.",
                )
        return existing_names, records

    def _prepare_relations(self, catalog: Catalog, pending_changes: Mapping[str, PendingChanges]) -> set[str]:
        """Record the owner and the columns of each relation, and return the names that must be published in full.

        Those are new or altered, or the dataset has lost them or their last load.
        """
        existing_names, stored_records = self._read_owned_relations(pending_changes)
        load_ids = set(filter(None, map(get_load_id, pending_changes.values())))
        completed_load_ids = self.dataset.find_completed_loads(load_ids if LOADS_TABLE in existing_names else ())
        stale_relations = [
            relation
            for relation in catalog.relations
            if relation.name not in self.errors.errors
            and not (
                relation.name in existing_names
                and has_published_definition(relation, pending_changes[relation.name])
                and (relation.is_view or get_load_id(pending_changes[relation.name]) in completed_load_ids)
            )
        ]
        stale_names = {relation.name for relation in stale_relations}
        # First, so that a table that is created but not filled remains pending in full.
        mark_whole_tables_pending(self.db, self.destination, stale_names)
        self.lock.verify()
        records = dict(stored_records)
        for relation in stale_relations:
            with self.errors.collect(relation.name):
                record = _build_record(relation, pending_changes[relation.name].owner_id)
                # dlt only adds columns.
                if relation.name in existing_names and not _is_additive_change(records[relation.name], record):
                    self.dataset.drop_table(relation.name)
                records[relation.name] = record
        if records != stored_records:
            self.dataset.write_records(records.values())
        return stale_names

    def _publish_tables(self, tables: Collection[Relation]) -> dict[str, int]:
        """Publish `tables` in one load, which is faster. If that fails, publish each alone to isolate the error."""
        if len(tables) > 1:
            with suppress(Problem, psycopg.DataError):
                return self._load_tables(tables)
        row_counts: dict[str, int] = {}
        for table in tables:
            with self.errors.collect(table.name):
                row_counts |= self._load_tables([table])
        return row_counts

    def _load_tables(self, tables: Collection[Relation]) -> dict[str, int]:
        row_counts = {table.name: 0 for table in tables}

        def iter_counted_batches(snapshot: TableSnapshot) -> Generator[pa.Table, None, None]:
            with closing(iter_batches(snapshot)) as batches:
                for batch in batches:
                    row_counts[snapshot.table.name] += batch.num_rows
                    yield batch

        with open_snapshots(self.db, self.destination, list(row_counts)) as snapshots, ExitStack() as cursors:
            if [snapshot.table for snapshot in snapshots] != list(tables):
                raise RetryableError("The table was altered while it was being published.", "No action is needed.")
            replacements = [
                _build_replacement(snapshot, cursors.enter_context(closing(iter_counted_batches(snapshot))))
                for snapshot in snapshots
            ]
            pipeline = self.dataset.extract(replacements)
        # If the publish lock was lost during the export, another run may already have published newer rows.
        self.lock.verify()
        load_id = self.dataset.load(pipeline)
        for snapshot in snapshots:
            table = snapshot.table
            if snapshot.pending_dates is None and table.date_column:
                self._create_date_indexes(table.name, table.date_column)
            mark_published(self.db, snapshot.changes, format_version(table, load_id))
        return row_counts

    def _create_date_indexes(self, table_name: str, date_column: str) -> None:
        self.dataset.create_date_index(table_name, convert_name(date_column))
        self.db.execute_template(
            "publish/create_date_index",
            index=sql.Identifier(f"{table_name}__day"),
            table=sql.Identifier(table_name),
            column=sql.Identifier(date_column),
        )


def _build_replacement(snapshot: TableSnapshot, batches: Iterator[pa.Table]) -> Replacement:
    table = snapshot.table
    date_column = convert_name(table.date_column) if table.date_column else None
    return Replacement(table.name, build_arrow_schema(table), batches, date_column, snapshot.pending_dates)


def _build_record(relation: Relation, owner_id: str) -> PublicationRecord:
    column_types = {} if relation.is_view else {field.name: str(field.type) for field in build_arrow_schema(relation)}
    return PublicationRecord(relation.name, owner_id, json.dumps(column_types))


def _is_additive_change(stored_record: PublicationRecord, new_record: PublicationRecord) -> bool:
    return bool(json.loads(stored_record.columns_json).items() <= json.loads(new_record.columns_json).items())
