"""The published tables and views in Redshift, and the publication record of each."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

from psycopg import sql

from webfunnel.problems import Problem, RetryableError
from webfunnel.publish.redshift.cluster import Cluster
from webfunnel.publish.redshift.staging import StagedRows

RECORDS_TABLE = "webfunnel_published"
VIEW_OWNER_ID = "view"

ColumnTypes = Mapping[str, str]
"""The Redshift type of each column, by name."""


class PublicationRecord(NamedTuple):
    """A row of `RECORDS_TABLE`, which describes the current content of one published table or view."""

    name: str
    owner_id: str
    column_types_json: str
    """Empty for a view."""
    version: str


@dataclass(frozen=True)
class RedshiftReplica:
    """The destination schema. `relation_names` and `records` cache its state, and are updated after each commit."""

    cluster: Cluster
    relation_names: set[str]
    records: dict[str, PublicationRecord]

    @classmethod
    def from_cluster(cls, cluster: Cluster) -> "RedshiftReplica":
        """Return the replica's current state. Creates the schema and `RECORDS_TABLE` if they are missing."""
        cluster.create_schema_if_missing()
        relation_names = {name for (name,) in cluster.execute_file("list_relations", cluster.settings.cluster_schema)}
        records_table = cluster.qualify_name(RECORDS_TABLE)
        if RECORDS_TABLE not in relation_names:
            cluster.execute_file("create_records_table", records_table=records_table)
        records = [PublicationRecord(*row) for row in cluster.execute_file("read_records", records_table=records_table)]
        return cls(
            cluster, relation_names, {record.name: record for record in records if record.name in relation_names}
        )

    def get_record(self, name: str, owner_id: str) -> PublicationRecord | None:
        """Return the record of the table or view `name`, or None if Redshift has no relation of that name.

        Raises `Problem` if the relation exists and was not published with `owner_id`, so that it is never modified.
        """
        record = self.records.get(name)
        if name in self.relation_names and not (record and record.owner_id == owner_id):
            raise Problem(
                f"Redshift has a table or view {self.cluster.settings.cluster_schema}.{name} "
                "that this warehouse did not publish.",
                "Rename or drop it in Redshift, or set redshift.schema to another schema.",
            )
        return record

    def replace_rows(
        self,
        record: PublicationRecord,
        date_condition: sql.Composable,
        staged_rows: StagedRows | None,
        before_write: Callable[[], None],
    ) -> None:
        """Replace the rows that match `date_condition` with `staged_rows`, and save `record`, in one transaction.

        The table is created or altered to have the record's column types. `before_write` is called after the
        tables are locked, and can raise an exception to abort the transaction.
        """
        cluster, previous_record = self.cluster, self.records.get(record.name)
        table, column_types = cluster.qualify_name(record.name), json.loads(record.column_types_json)
        # COPY runs before the table is locked, because the lock also blocks readers.
        with load_staging_table(cluster, column_types, staged_rows) as staging_table:

            def write_table() -> None:
                before_write()
                if previous_record:
                    self._alter_columns(table, json.loads(previous_record.column_types_json), column_types)
                    cluster.execute_file("delete_rows", table=table, date_condition=date_condition)
                else:
                    definitions = _format_column_definitions(column_types)
                    cluster.execute("create table {table} ({columns})", table=table, columns=definitions)
                if staging_table:
                    names = _format_column_names(column_types)
                    cluster.execute_file("insert_staged_rows", table=table, columns=names, staging_table=staging_table)
                self._save_record(record)

            cluster.run_transaction([RECORDS_TABLE, record.name] if previous_record else [RECORDS_TABLE], write_table)
        self._cache_record(record)

    def define_view(self, name: str, query: str, version: str) -> None:
        """Create or replace the view `name` with `query`, unless its record already has `version`."""
        record = PublicationRecord(name, VIEW_OWNER_ID, column_types_json="", version=version)
        if record == self.get_record(name, VIEW_OWNER_ID):
            return
        cluster, view = self.cluster, self.cluster.qualify_name(name)
        cluster.execute("set search_path to {schema}", schema=sql.Identifier(cluster.settings.cluster_schema))

        def write_view() -> None:
            cluster.execute("create or replace view {view} as {query}", view=view, query=sql.SQL(query))
            self._save_record(record)

        cluster.run_transaction([RECORDS_TABLE], write_view)
        self._cache_record(record)

    def _alter_columns(self, table: sql.Identifier, old_types: ColumnTypes, new_types: ColumnTypes) -> None:
        """Alter `table` in place, which retains its grants and dependent views.

        Redshift cannot alter a column's type in a transaction, so such a column is dropped and added again.
        """
        for name, old_type in old_types.items():
            if old_type != new_types.get(name):
                self.cluster.execute("alter table {table} drop column {name}", table=table, name=sql.Identifier(name))
        for name, new_type in new_types.items():
            if new_type != old_types.get(name):
                definition = _format_column_definitions({name: new_type})
                self.cluster.execute("alter table {table} add column {column}", table=table, column=definition)

    def _save_record(self, record: PublicationRecord) -> None:
        records_table = self.cluster.qualify_name(RECORDS_TABLE)
        self.cluster.execute_file("delete_record", record.name, records_table=records_table)
        self.cluster.execute_file("insert_record", *record, records_table=records_table)

    def _cache_record(self, record: PublicationRecord) -> None:
        self.relation_names.add(record.name)
        self.records[record.name] = record


@contextmanager
def load_staging_table(
    cluster: Cluster, column_types: ColumnTypes, staged_rows: StagedRows | None
) -> Iterator[sql.Identifier | None]:
    """COPY `staged_rows` into a temporary table, verify its row count and yield it. Yields None without rows.

    The table is dropped on exit or, after an error, when the session ends.
    """
    if not staged_rows:
        yield None
        return
    staging_table = sql.Identifier(f"staged_{uuid4().hex}")
    iam_role, region = cluster.settings.iam_role, cluster.settings.region
    definitions = _format_column_definitions(column_types)
    cluster.execute("create temporary table {table} ({columns})", table=staging_table, columns=definitions)
    cluster.execute_file(
        "copy_from_s3",
        staging_table=staging_table,
        columns=_format_column_names(column_types),
        manifest_url=staged_rows.manifest_url,
        iam_role=sql.SQL(iam_role) if iam_role == "default" else iam_role,
        region_clause=sql.SQL("region {}").format(region) if region else sql.SQL(""),
        null_marker=staged_rows.null_marker,
    )
    [(row_count,)] = cluster.execute("select count(*) from {table}", table=staging_table)
    if row_count != staged_rows.row_count:
        raise RetryableError(
            f"Redshift read {row_count:,} rows where {staged_rows.row_count:,} were staged, so no rows were replaced.",
            "Check that no other client modifies the S3 objects under redshift.prefix.",
        )
    yield staging_table
    cluster.execute("drop table {table}", table=staging_table)


def _format_column_names(column_types: ColumnTypes) -> sql.Composed:
    return sql.SQL(", ").join(map(sql.Identifier, column_types))


def _format_column_definitions(column_types: ColumnTypes) -> sql.Composed:
    # No key constraints: Redshift's planner relies on them, but Redshift does not enforce them.
    return sql.SQL(", ").join(
        sql.Identifier(name) + sql.SQL(f" {column_type}") for name, column_type in column_types.items()
    )
