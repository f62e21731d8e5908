"""The published relations as a dbt source, with descriptions from the catalog and freshness from the schedule."""

import json
import math
import re
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

import yaml
from croniter import croniter

from webfunnel.dates import DAY
from webfunnel.publish.relations import LOADED_AT_COLUMN, Column, Relation, read_catalog, read_layouts
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.managed_tables import TableSchema
from webfunnel.warehouse.replace import Table, has_rows

HEADER = "# Written by `webfunnel dbt sources`, which overwrites any edit.\n"
MAIN_TABLE = "funnel_step_visitors"
# These get rows only when something unusual happens.
SPARSE_TABLES = {"funnel_anomalies", "ga4_other_rows"}
RUN_ALLOWANCE = timedelta(hours=6)
SCHEDULE_SAMPLE_SIZE = 400
# For the relations and columns that have no comment in the warehouse.
RELATION_DESCRIPTIONS = {
    "analysis_top_values": "One row per saved analysis and rank: the most common values.",
    "funnel_step_figures": "One row per step and day, week or month, without superseded rows.",
    "funnel_step_order": "One row per active step, with its number and its neighbours in the funnel.",
}
COLUMN_DESCRIPTIONS = {
    "analysis": "The name of the saved analysis.",
    "campaign_id": "The id of the Google Ads campaign.",
    "conversion": "Visitors as a share of the previous step's. Null if that count is missing or 0.",
    "conversion_from_first": "Visitors as a share of the first step's. Null if that count is missing or 0.",
    "currency": "The currency of the row's amounts. Never add across currencies.",
    "customer_id": "The id of the Google Ads account.",
    "date": "The date in the source's own time zone.",
    "date_range": "The name of the report's date range.",
    "definition": "The hash of the definition that the row was loaded under.",
    "doubts": "The data-quality flags, such as sampled or thresholded.",
    "drop_off": "The previous step's visitors minus this step's.",
    "drop_off_rate": "The drop-off as a share of the previous step's visitors.",
    "funnel": "The name of the funnel.",
    "funnel_step_id": "The step's id in funnel_steps.",
    "imported": "Whether the row was imported or inserted, instead of loaded.",
    "loaded_at": "When the row last changed.",
    "metric": "GA4's name for the count of visitors.",
    "period": "day, week or month.",
    "period_start": "The first date of the period.",
    "property_id": "The id of the GA4 property.",
    "provisional": "Whether the source may still revise the row.",
    "step": "The step's number in its funnel, from 1.",
    "superseded": "Whether the row was loaded under an earlier definition. The views leave such rows out.",
    "through": "The last date that is counted.",
    "users": "Distinct users. Never add them up across rows.",
    "visitors": "Distinct users. Never add them up over dates or segments.",
}


def format_sources(db: Warehouse, settings: Settings, schema: str, now: datetime) -> str:
    """Return the text of a `sources.yml` for the relations in `schema`, which is the warehouse's or a copy of it."""
    layouts, freshness = read_layouts(db), build_freshness(settings.schedule.cron_expression, now)
    tables = []
    for relation in read_catalog(db).relations:
        table = _describe_relation(relation, layouts.get(relation.name, {}))
        if _expects_daily_changes(db, relation, is_managed=relation.name in layouts):
            table["config"] = {"loaded_at_field": LOADED_AT_COLUMN, "freshness": freshness}
        table["columns"] = [_describe_column(column, layouts.get(relation.name, {})) for column in relation.columns]
        tables.append(table)
    source = {
        "name": settings.pipeline.default_schema,
        "description": "The funnel, reports, Ads and analyses that webfunnel loads.",
        "schema": _escape_jinja(schema),
        "loader": "webfunnel",
        "tables": tables,
    }
    # The round trip copies shared values, which YAML would otherwise write as anchors.
    document = json.loads(json.dumps({"version": 2, "sources": [source]}))
    return HEADER + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)


def build_freshness(cron_expression: str, now: datetime) -> dict[str, Any]:
    """Return thresholds that warn after one missed run and fail after two. Sources have a new date once a day."""
    schedule = croniter(cron_expression, now)
    run_times = [schedule.get_next(datetime) for _ in range(SCHEDULE_SAMPLE_SIZE)]
    interval = max(DAY, *(later - earlier for earlier, later in pairwise(run_times)))
    return {
        name: {"count": math.ceil((run_count * interval + RUN_ALLOWANCE) / timedelta(hours=1)), "period": "hour"}
        for name, run_count in (("warn_after", 1), ("error_after", 2))
    }


def _expects_daily_changes(db: Warehouse, relation: Relation, *, is_managed: bool) -> bool:
    """Return whether each new date changes the table. `loaded_at` does not advance when a load changes nothing."""
    if relation.is_view or relation.name in SPARSE_TABLES or not (relation.date_column and relation.has_loaded_at):
        return False
    # An empty table belongs to a feature that is not in use.
    return is_managed or relation.name == MAIN_TABLE or has_rows(db, Table(relation.name, (), ()), {})


def _describe_relation(relation: Relation, layout: TableSchema) -> dict[str, Any]:
    description = relation.description or RELATION_DESCRIPTIONS.get(relation.name)
    if not description and layout.get("key"):
        key_names = [column.name for column in relation.columns if column.name in layout["key"]]
        description = f"One row per {', '.join(key_names)}."
    return {"name": relation.name, "description": _escape_jinja(description or "")}


def _describe_column(column: Column, layout: TableSchema) -> dict[str, Any]:
    source_field, *_ = (layout.get("key", {}) | layout.get("values", {})).get(column.name, [None])
    default_description = (
        f"The source's field {source_field}." if source_field else COLUMN_DESCRIPTIONS.get(column.name)
    )
    properties: dict[str, Any] = {"name": _escape_jinja(column.name), "data_type": column.postgres_type}
    if description := column.description or default_description:
        properties["description"] = _escape_jinja(description)
    if not re.fullmatch(r"[a-z_][a-z0-9_]*", column.name):
        properties["quote"] = True
    return properties


def _escape_jinja(text: str) -> str:
    """Return `text` so that dbt, which renders every value as a template, reads it unchanged."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)
