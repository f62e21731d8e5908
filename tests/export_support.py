"""Harnesses that run the export and the saved analyses without Airflow, on either engine."""

import os
import re
import uuid
from contextlib import contextmanager
from datetime import date

import pyarrow as pa
import pytest

from sandbox.events import make_events
from sandbox.export import write_shard
from tests.support import PROPERTY_ID, Database, NoConnections, SourceHarness
from webfunnel.analyses.api import Events
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.source import AnalysisSource
from webfunnel.dates import DateRange
from webfunnel.export.engine_factory import open_export_engine
from webfunnel.export.source import ExportSource
from webfunnel.settings import Pipeline

# For a test that makes many queries, each of which costs the emulator about a second.
slow_on_bigquery = pytest.mark.parametrize(
    "export",
    ["duckdb_export", pytest.param("bigquery_export", marks=pytest.mark.slow)],
    ids=["duckdb", "bigquery"],
    indirect=True,
)


def replace_columns(events, **columns):
    for name, values in columns.items():
        events = events.set_column(events.schema.get_field_index(name), name, pa.array(values, events[name].type))
    return events


class Export(SourceHarness, Database):
    """`ga4_export` on DuckDB, with its source and event store under `directory`."""

    source_type = ExportSource

    def __init__(self, url, clock, directory):
        super().__init__(url)
        self.migrate()
        self.clock, self.directory, self.sleep_durations = clock, directory, []
        self.pipeline = Pipeline(directory / "webfunnel.yaml")
        self.export_options = {"source": "./source", "store": "./store"}
        self.options = {"property_id": PROPERTY_ID, "history_start": date(2026, 3, 1), "export": self.export_options}
        (directory / "source").mkdir()

    def write_source_table(self, table, events):
        """Create or replace a table of the export's source."""
        self._write_table(table, events if isinstance(events, pa.Table) else make_events(events))

    def drop_source_table(self, table):
        """Delete a table of the export's source."""
        (self.directory / "source" / f"{table}.parquet").unlink()

    def damage_partition(self, table, day):
        """Make a partition of the event store unreadable."""
        os.truncate(self.directory / "store" / table / f"{day}.parquet", 100)

    def add_query(self, table, text, **options):
        """Add a post-load query to the settings."""
        (self.directory / f"{table}.sql").write_text(text)
        self.export_options.setdefault("queries", []).append({"table": table, "file": f"{table}.sql", **options})

    def plan_dates(self, run=None):
        return [job.day for job in self.plan_jobs(run)]

    def run_jobs(self, selected_names=(), **options):
        """Plan and run all jobs of one run, and return the results by date."""
        run = self.create_run_request(**options)
        return {job.day: self.run_job(run, job) for job in self.plan_jobs(run, selected_names)}

    def open_engine(self):
        return open_export_engine(self.build_settings(), NoConnections())

    @contextmanager
    def open_events(self):
        """Yield the Python API of the analyses, on the event store."""
        with self.open_engine() as engine:
            yield Events(StoredEvents(engine))

    def read_export_days(self, columns="source_table, provisional, events"):
        return {day: tuple(values) for day, *values in self.execute_sql(f"select date, {columns} from export_days")}

    def read_events(self, columns="*"):
        with self.open_engine() as engine:
            table = engine.build_events_sql(DateRange(date(2015, 1, 1), date(2030, 1, 1)))
            order = "date, event_timestamp, batch_event_index, user_pseudo_id, event_name"
            batches = engine.iter_batches(f"select {columns} from {table} order by {order}")
            return [row for batch in batches for row in batch.to_pylist()]

    def read_event_column(self, name):
        return [row[name] for row in self.read_events(name)]

    def read_store_table(self, name, columns="*"):
        with self.open_engine() as engine:
            return sorted(engine.fetch_rows(f"select {columns} from {self._quote_store_table(name)}"))

    def _write_table(self, table, events):
        write_shard(self.directory / "source", table, events)

    def _quote_store_table(self, name):
        return f"'{self.directory}/store/{name}/*.parquet'"


class BigQueryExport(Export):
    """`ga4_export` on the emulator. That accepts SQL that BigQuery rejects, so ZetaSQL also validates every query."""

    def __init__(self, url, clock, directory, bigquery, analyzer):
        super().__init__(url, clock, directory)
        self.bigquery, self.analyzer, self._schemas, self._validated_queries = bigquery, analyzer, {}, set()
        suffix = uuid.uuid4().hex[:8]
        self.export_options.update(source=f"my-project.analytics_{suffix}", store=f"my-project.store_{suffix}")
        with bigquery.create_client() as client:
            client.create_dataset(self.export_options["source"])
        bigquery.reset()

    def drop_source_table(self, table):
        self.bigquery.drop_table(f"{self.export_options['source']}.{table}")

    def damage_partition(self, table, day):
        with self.open_engine() as engine:
            engine.replace_partition(table, day, f"select * from {self._quote_store_table(table)} where false")

    @contextmanager
    def open_context(self, run=None):
        with super().open_context(run) as context:
            yield context
        self._validate_queries()

    @contextmanager
    def open_engine(self):
        with super().open_engine() as engine:
            yield engine
        self._validate_queries()

    def _write_table(self, table, events):
        self._schemas[f"{self.export_options['source']}.{table}"] = events.schema
        self.bigquery.load_table(f"{self.export_options['source']}.{table}", events)

    def _quote_store_table(self, name):
        return f"`{self.export_options['store']}.{name}`"

    def _validate_queries(self):
        for query in {request["query"]["query"] for request in self.bigquery.requests} - self._validated_queries:
            self._validated_queries.add(query)
            table_ids = re.findall(r"`(my-project\.\S+?)`", query)
            self.analyzer.analyze(query, {table_id: self._fetch_schema(table_id) for table_id in table_ids})

    def _fetch_schema(self, table_id):
        if table_id.endswith("INFORMATION_SCHEMA.PARTITIONS"):
            return pa.schema({"table_name": pa.string(), "partition_id": pa.string(), "total_rows": pa.int64()})
        if table_id not in self._schemas:
            with self.bigquery.create_client() as client:
                empty_table = client.list_rows(table_id, max_results=0).to_arrow(create_bqstorage_client=False)
            return empty_table.schema  # not cached, because the event store's tables gain columns
        return self._schemas[table_id]


class SavedAnalyses(SourceHarness):
    """`funnel_analyses`, with the warehouse, the settings and the clock of another harness."""

    source_type = AnalysisSource

    def __init__(self, harness):
        self.open_context, self.create_run_request = harness.open_context, harness.create_run_request
