"""The tables and views that hold results, read from the warehouse's catalog. Load state is not among them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from psycopg import sql

from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.managed_tables import LAYOUT_TABLES, TableSchema
from webfunnel.warehouse.migrate import list_migrations, read_migration

STEPS_TABLE = "funnel_steps"
LOADED_AT_COLUMN = "loaded_at"
EXPORT_STATE_PREFIX = "export_"
FUNNEL_DAG_ID, ANALYSES_DAG_ID = "web_funnel", "funnel_analyses"
DAG_ID_BY_TABLE_PREFIX = {
    "ads_": "google_ads",
    "report_": "ga4_reports",
    "ga4_other_rows": "ga4_reports",
    "query_": "ga4_export",
    "analys": ANALYSES_DAG_ID,
}
_CREATE_TABLE_PATTERN = re.compile(r"^create table (\w+)", re.MULTILINE)
_CREATE_VIEW_PATTERN = re.compile(r"^create (?:or replace )?view (\w+) as\s(.*?);$", re.MULTILINE | re.DOTALL)


class Column(NamedTuple):
    name: str
    postgres_type: str
    description: str | None = None


@dataclass(frozen=True)
class Relation:
    """A table or a view of the warehouse."""

    name: str
    description: str | None
    columns: list[Column]
    date_column: str | None
    """The column by which changes are tracked, or None if there is no date or timestamp column."""
    is_view: bool
    sources: list[str]
    """The tables and views that a view reads directly."""

    @property
    def has_loaded_at(self) -> bool:
        return any(column.name == LOADED_AT_COLUMN for column in self.columns)


@dataclass(frozen=True)
class Catalog:
    """The published relations."""

    tables: list[Relation]
    """Sorted by name."""
    views: list[Relation]
    """Each follows the views that it reads."""

    @property
    def table_names(self) -> list[str]:
        return [table.name for table in self.tables]

    @property
    def relations(self) -> list[Relation]:
        return [*self.tables, *self.views]


def read_catalog(db: Warehouse, *, include_analyses: bool = True) -> Catalog:
    """Return the tables that hold results, and the migrations' views that read only those.

    A table holds results if it was created for an entry of the settings, or by a migration and with `loaded_at`.
    """
    managed_names = set(read_layouts(db))
    migrated_names = {*_CREATE_TABLE_PATTERN.findall(_read_all_migrations()), *read_view_queries()}
    relations = read_relations(db, managed_names | migrated_names)

    def holds_results(table: Relation) -> bool:
        if table.name in managed_names or table.name == STEPS_TABLE:
            return True
        return table.has_loaded_at and not table.name.startswith(EXPORT_STATE_PREFIX)

    tables = [relation for relation in relations.values() if not relation.is_view and holds_results(relation)]
    catalog = Catalog([table for table in tables if include_analyses or get_dag_id(table.name) != ANALYSES_DAG_ID], [])
    view_sources = {name: relation.sources for name, relation in relations.items() if relation.is_view}
    for name in TopologicalSorter(view_sources).static_order():
        if name in view_sources and {relation.name for relation in catalog.relations}.issuperset(view_sources[name]):
            catalog.views.append(relations[name])
    return catalog


def read_layouts(db: Warehouse) -> dict[str, TableSchema]:
    """Return the layout of each table that was created for an entry of the settings, by name."""
    return {
        name: layout
        for layouts in LAYOUT_TABLES.values()
        for name, layout in db.execute_template("publish/list_managed_tables", layouts=sql.Identifier(layouts))
    }


def read_relations(db: Warehouse, names: Collection[str]) -> dict[str, Relation]:
    """Return those of the relations `names` that exist, by name."""
    return {
        row.name: Relation(**row._asdict() | {"columns": [Column(*column) for column in row.columns]})
        for row in db.execute_file("publish/read_relations", names=list(names))
    }


def get_dag_id(table_name: str) -> str:
    """Return the id, without a pipeline's suffix, of the DAG that loads the table."""
    dag_ids = (dag_id for prefix, dag_id in DAG_ID_BY_TABLE_PREFIX.items() if table_name.startswith(prefix))
    return next(dag_ids, FUNNEL_DAG_ID)


@cache
def read_view_queries() -> dict[str, str]:
    """Return each view's latest query in the migrations, by name. Postgres's own text of it is not portable."""
    return dict(_CREATE_VIEW_PATTERN.findall(_read_all_migrations()))


def _read_all_migrations() -> str:
    return "\n".join(map(read_migration, list_migrations()))
