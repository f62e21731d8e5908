"""The inputs and outputs of tasks, for OpenLineage. Only its provider causes this module to be imported."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import documentation_dataset, schema_dataset

from webfunnel.dates import DateRange
from webfunnel.engines.engine import EVENTS, SESSIONS, is_dataset
from webfunnel.engines.shards import USER_KINDS
from webfunnel.orchestration.hooks.connections import AirflowConnections, find_connection
from webfunnel.orchestration.hooks.publish import REDSHIFT_NAME, build_destination_arguments
from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.problems import Problem
from webfunnel.publish.columns import get_portable_type
from webfunnel.publish.relations import STEPS_TABLE, Relation, read_catalog, read_relations
from webfunnel.publish.table_events import get_server_uri
from webfunnel.settings import Pipeline, Settings, load_settings
from webfunnel.settings.publish import PublishEntry
from webfunnel.warehouse.db import Warehouse

GA4_NAMESPACE = "ga4://analyticsdata.googleapis.com"
ADS_NAMESPACE = "googleads://googleads.googleapis.com"
REDSHIFT_HOST_PATTERN = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(-serverless)?\.amazonaws\.com(\.cn)?")


def build_load_lineage(
    registration: SourceRegistration, pipeline: Pipeline, job: Mapping[str, Any], written_tables: Collection[str]
) -> OperatorLineage:
    """Return the job's source as the input, and the tables of results that it wrote as the outputs."""
    settings = load_settings(pipeline, registration.sections)
    with open_warehouse_session(settings) as db:
        outputs = [_describe_table(db, table) for table in read_catalog(db).tables if table.name in written_tables]
        list_inputs = INPUTS_BY_DAG_ID.get(registration.dag_id)
        inputs = list(list_inputs(db, settings, job)) if list_inputs else []
    if registration.section == "export":
        outputs += _list_export_outputs(settings, date.fromisoformat(job["day"]))
    return OperatorLineage(inputs=inputs, outputs=outputs)


def build_publish_lineage(pipeline: Pipeline, table_names: Mapping[str, Collection[str]]) -> OperatorLineage:
    """Return the published tables as the inputs, and their copies as the outputs. `table_names` is by destination."""
    with open_warehouse_session(load_settings(pipeline, ())) as db:
        tables = read_relations(db, {name for names in table_names.values() for name in names})
        inputs = [_describe_table(db, table) for table in tables.values()]
    outputs = []
    for destination, names in table_names.items():
        if names:
            namespace, prefix = _locate_destination(pipeline, destination)
            for name in names:
                full_name = f"{prefix}.{name}".upper() if namespace.startswith("snowflake:") else f"{prefix}.{name}"
                outputs.append(Dataset(namespace, full_name, facets=_build_facets(tables[name], is_copy=True)))
    return OperatorLineage(inputs=inputs, outputs=outputs)


def _list_step_inputs(db: Warehouse, settings: Settings, job: Mapping[str, Any]) -> Iterator[Dataset]:
    from webfunnel.funnel.source import StepJob
    from webfunnel.funnel.steps import get_property_id, read_steps

    yield _describe_table(db, read_relations(db, [STEPS_TABLE])[STEPS_TABLE])
    for step in read_steps(db, StepJob.model_validate(job).funnel_step_id):
        if step.source_table:
            yield Dataset(get_server_uri(db), f"{db.connection.info.dbname}.{step.source_table}")
        else:
            yield _describe_property(get_property_id(step, settings))


def _list_report_inputs(db: Warehouse, settings: Settings, job: Mapping[str, Any]) -> Iterator[Dataset]:
    yield _describe_property(job["property_id"])


def _list_ads_inputs(db: Warehouse, settings: Settings, job: Mapping[str, Any]) -> Iterator[Dataset]:
    from webfunnel.ads.accounts import list_configured_accounts

    account = job.get("account") or job.get("reference")
    configured_ids = (reference.customer_id for reference in list_configured_accounts(settings))
    for customer_id in [account["customer_id"]] if account else configured_ids:
        yield Dataset(ADS_NAMESPACE, f"customers/{customer_id}")


def _list_export_inputs(db: Warehouse, settings: Settings, job: Mapping[str, Any]) -> Iterator[Dataset]:
    assert settings.export
    yield _describe_location(settings, settings.export.source, "events_*")


def _list_export_outputs(settings: Settings, day: date) -> Iterator[Dataset]:
    """Yield the event store's tables that have `day`, with the names of their scalar fields."""
    from webfunnel.export.engine_factory import open_export_engine

    assert settings.export
    with open_export_engine(settings, AirflowConnections()) as engine:
        for table_name in (EVENTS, SESSIONS, *(query.table for query in settings.export.queries)):
            with suppress(Problem):  # the table has no partition yet
                field_names = engine.read_partitions(table_name, DateRange(day, day)).fields
                fields = [schema_dataset.SchemaDatasetFacetFields(name=name) for name in field_names]
                dataset = _describe_location(settings, settings.export.store, table_name)
                dataset.facets = {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)}
                yield dataset


def _list_analysis_inputs(db: Warehouse, settings: Settings, job: Mapping[str, Any]) -> Iterator[Dataset]:
    from webfunnel.analyses.saved import SavedTop, read_analysis_specs

    saved = read_analysis_specs(settings).get_spec(job["name"])
    if isinstance(saved, SavedTop) and saved.people:
        yield _describe_people(db, settings, saved.people)
    elif saved.origin == "ga4":
        yield _describe_property(settings.property_id)
    elif settings.export:
        yield _describe_location(settings, settings.export.store, EVENTS)


INPUTS_BY_DAG_ID: dict[str, Callable[[Warehouse, Settings, Mapping[str, Any]], Iterator[Dataset]]] = {
    "web_funnel": _list_step_inputs,
    "ga4_reports": _list_report_inputs,
    "google_ads": _list_ads_inputs,
    "ga4_export": _list_export_inputs,
    "funnel_analyses": _list_analysis_inputs,
}


def _describe_table(db: Warehouse, table: Relation) -> Dataset:
    return Dataset(
        get_server_uri(db), f"{db.connection.info.dbname}.{db.schema}.{table.name}", facets=_build_facets(table)
    )


def _build_facets(table: Relation, *, is_copy: bool = False) -> dict[str, Any]:
    fields = [
        schema_dataset.SchemaDatasetFacetFields(
            name=column.name,
            type=get_portable_type(column) if is_copy else column.postgres_type,
            description=column.description,
        )
        for column in table.columns
    ]
    facets: dict[str, Any] = {"schema": schema_dataset.SchemaDatasetFacet(fields=fields)}
    if table.description:
        facets["documentation"] = documentation_dataset.DocumentationDatasetFacet(description=table.description)
    return facets


def _describe_property(property_id: int) -> Dataset:
    return Dataset(GA4_NAMESPACE, f"properties/{property_id}")


def _describe_location(settings: Settings, location: str, table_name: str) -> Dataset:
    if is_dataset(location):
        return Dataset("bigquery", f"{location}.{table_name}")
    return Dataset("file", str((settings.pipeline.directory / Path(location).expanduser() / table_name).absolute()))


def _describe_people(db: Warehouse, settings: Settings, people: str) -> Dataset:
    from webfunnel.analyses.people_files import is_people_file

    if people in USER_KINDS and settings.export:
        return _describe_location(settings, settings.export.source, f"{people}_*")
    if is_people_file(Path(people)):
        return Dataset("file", str((settings.pipeline.directory / Path(people).expanduser()).absolute()))
    if people.count(".") == 2:
        return Dataset("bigquery", people)
    return Dataset(get_server_uri(db), f"{db.connection.info.dbname}.{people}")


def _locate_destination(pipeline: Pipeline, destination: str) -> tuple[str, str]:
    """Return the destination's namespace, and what precedes a table's name, by OpenLineage's naming conventions."""
    if destination != REDSHIFT_NAME:
        entries = load_settings(pipeline, ["publish"]).publish
        return _locate_entry(next(entry for entry in entries if entry.format_name(pipeline) == destination), pipeline)
    settings = load_settings(pipeline, ["redshift"])
    assert settings.redshift
    connection = find_connection(settings.connections.redshift, "Amazon Redshift")
    cluster = REDSHIFT_HOST_PATTERN.sub(r"\1.\2", connection.host or "")
    return f"redshift://{cluster}:{connection.port or 5439}", f"{connection.schema}.{settings.redshift.cluster_schema}"


def _locate_entry(entry: PublishEntry, pipeline: Pipeline) -> tuple[str, str]:
    arguments, dataset = build_destination_arguments(entry, pipeline), entry.get_dataset(pipeline)
    credentials = arguments["credentials"]
    if entry.destination == "bigquery":
        return "bigquery", f"{arguments['project_id']}.{dataset}"
    if entry.path:
        return f"duckdb://{credentials}", f"{Path(credentials).stem}.{dataset}"
    fields = credentials if isinstance(credentials, dict) else {}  # a connection string has the password
    port = fields.get("port", 5432 if entry.destination == "postgres" else None)
    authority = ":".join(map(str, filter(None, [fields.get("host", entry.connection), port])))
    return f"{entry.destination}://{authority}", ".".join(filter(None, [fields.get("database"), dataset]))
