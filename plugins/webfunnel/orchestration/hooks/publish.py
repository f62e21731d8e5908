"""Publication to every destination of a pipeline: Redshift, and the entries of `publish` with their connections."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from webfunnel.extras import translate_import_errors
from webfunnel.orchestration.hooks.connections import AirflowConnections, find_connection
from webfunnel.orchestration.hooks.redshift import check_redshift, publish_to_redshift
from webfunnel.orchestration.hooks.warehouse import open_warehouse_session
from webfunnel.problems import Problem
from webfunnel.publish.changes import delete_published_changes
from webfunnel.publish.dlt import connections
from webfunnel.publish.dlt.publisher import check_destination, publish_changes
from webfunnel.publish.errors import combine_publish_errors
from webfunnel.settings import Pipeline, Settings, read_settings_file
from webfunnel.settings.loading import DESTINATION_SECTIONS
from webfunnel.settings.publish import PublishEntry
from webfunnel.warehouse.db import Warehouse

if TYPE_CHECKING:
    from webfunnel.publish.dlt.dataset import Dataset

REDSHIFT_NAME = "Redshift"
CONNECTION_TYPES = {"bigquery": "Google Cloud", "postgres": "Postgres", "snowflake": "Snowflake"}


class Publisher(NamedTuple):
    """The operations on one destination."""

    name: str
    publish: Callable[[Warehouse], dict[str, int]]
    check: Callable[[Warehouse], tuple[str, bool]]


@dataclass
class PublishResult:
    """What one run did, by destination."""

    row_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    errors: dict[str, Problem] = field(default_factory=dict)

    def list_notes(self) -> list[str]:
        """Return one sentence for each destination that did not fail."""
        notes = []
        for name, row_counts in self.row_counts.items():
            tables = ", ".join(f"{table} ({row_count:,})" for table, row_count in row_counts.items())
            notes.append(f"Rows published to {name}: {tables}." if tables else f"{name} was up to date.")
        return notes

    def raise_errors(self) -> None:
        """Raise one error that names every destination that failed, if any did."""
        if self.errors:
            raise combine_publish_errors(self.errors)


def publish_pipeline(pipeline: Pipeline, sections: Collection[str], first_index: int = 0) -> PublishResult:
    """Publish the pending changes to the destinations of `sections`, which are among `redshift` and `publish`.

    A failing destination or an invalid section stops no other. The destinations run in turn from `first_index`, which
    lets a retry start with another than the one that exhausted the task's timeout.
    """
    settings_file, result, publishers = read_settings_file(pipeline), PublishResult(), []
    with open_warehouse_session(settings_file.require_sections(())) as db:
        for section in sections:
            try:
                publishers += list_publishers(settings_file.require_sections([section]), [section])
            except Problem as error:
                result.errors[section] = error
        start = first_index % max(len(publishers), 1)
        for publisher in publishers[start:] + publishers[:start]:
            try:
                with translate_import_errors():
                    result.row_counts[publisher.name] = publisher.publish(db)
            except Problem as error:
                result.errors[publisher.name] = error
        delete_published_changes(db, settings_file)
    return result


def list_publishers(settings: Settings, sections: Collection[str] = DESTINATION_SECTIONS) -> list[Publisher]:
    """Return the publisher of each destination in `sections`. It reads no connection."""
    publishers = []
    if settings.redshift and "redshift" in sections:
        publishers.append(
            Publisher(REDSHIFT_NAME, partial(publish_to_redshift, settings), partial(check_redshift, settings))
        )
    if "publish" in sections:
        for name, entry in {entry.format_name(settings.pipeline): entry for entry in settings.publish}.items():
            open_dataset = partial(open_entry_dataset, entry, settings.pipeline)
            publish = partial(publish_changes, destination=name, open_dataset=open_dataset)
            publishers.append(
                Publisher(name, publish, partial(check_destination, destination=name, open_dataset=open_dataset))
            )
    return publishers


@contextmanager
def open_entry_dataset(entry: PublishEntry, pipeline: Pipeline, directory: Path) -> Iterator["Dataset"]:
    """Connect to the dataset of `entry`. dlt keeps its files in `directory`."""
    from webfunnel.publish.dlt.dataset import open_dataset, translate_dlt_errors

    with translate_dlt_errors(is_connecting=True):
        arguments = build_destination_arguments(entry, pipeline)
    with open_dataset(entry.destination, arguments, entry.get_dataset(pipeline), directory) as dataset:
        yield dataset


def build_destination_arguments(entry: PublishEntry, pipeline: Pipeline) -> connections.DestinationArguments:
    """Return the arguments of the entry's dlt destination, from its file or its connection, and its `options`."""
    if entry.path:
        path = pipeline.directory / Path(entry.path).expanduser()
        return connections.build_duckdb_arguments(path, entry.get_dataset(pipeline)) | entry.options
    connection = _read_connection(entry)
    match entry.destination:
        case "bigquery":
            arguments = connections.build_bigquery_arguments(connection, AirflowConnections().get_google_credentials)
        case "postgres":
            arguments = connections.build_postgres_arguments(connection)
        case "snowflake":
            arguments = connections.build_snowflake_arguments(connection)
        case _:
            arguments = connections.build_generic_arguments(connection)
    return arguments | entry.options


def _read_connection(entry: PublishEntry) -> connections.ConnectionFields:
    assert entry.connection
    connection = find_connection(entry.connection, CONNECTION_TYPES.get(entry.destination, "Generic"))
    login, password, port, extras = connection.login, connection.password, connection.port, connection.extra_dejson
    if entry.destination == "postgres":
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        if extras.get("iam"):
            login, password, port = PostgresHook(connection=connection).get_iam_token(connection)
        extras = {name: value for name, value in extras.items() if name not in PostgresHook.ignored_extra_options}
    return connections.ConnectionFields(
        entry.connection, connection.host, port, connection.schema, login, password, extras
    )
