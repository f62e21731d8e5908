"""The engine for a source and an event store in BigQuery. Events never pass through the worker."""

import hashlib
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any

import pyarrow as pa
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials, Credentials
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError
from google.cloud import bigquery
from requests import RequestException

from webfunnel.dates import DateRange
from webfunnel.engines.dialects import BIGQUERY, quote_date
from webfunnel.engines.engine import EVENTS, INVALID_SQL_HINT, Relation, validate_row_count
from webfunnel.engines.shards import Shard, ShardNotFoundError, TableName, TableNameSet, TablePredicate
from webfunnel.engines.store_format import build_null_columns
from webfunnel.problems import Problem, RetryableError

CLUSTERING_FIELDS = ["event_name", "user_pseudo_id"]
MAX_CONCURRENT_REQUESTS = 10  # the size of the client's connection pool
PERMISSION_HINT = (
    "Give the service account BigQuery Data Viewer on the export's dataset, "
    "Data Editor on the event store, and Job User on the event store's project."
)
TEMPORARY_TABLE_LIFETIME = timedelta(days=2)
RETRY_HINT = "The next run retries it."


class BigQueryEngine:
    """The `Engine` of two datasets. Queries are billed to the project of `store`."""

    dialect = BIGQUERY

    def __init__(
        self, source: str, store: str, get_credentials: Callable[[], Credentials | None], max_gigabytes_billed: float
    ) -> None:
        self.source, self.store, self.max_gigabytes_billed = source, store, max_gigabytes_billed
        with self._translate_errors():
            credentials = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else get_credentials()
            self.client = bigquery.Client(store.rpartition(".")[0], credentials)

    def list_shards(self, predicate: TablePredicate) -> list[Shard]:
        with self._translate_errors(), ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
            return list(filter(None, pool.map(self._fetch_shard, self._list_table_names(predicate))))

    def describe_skipped_files(self) -> list[str]:
        return []

    def read_shard(self, shard: Shard) -> Relation:
        return self.read_table(shard.parts[0])

    def read_table(self, table_id: str) -> Relation:
        """Return the relation of any table, by its id `project.dataset.table`."""
        with self._translate_errors():
            return Relation(f"`{table_id}`", frozenset(_iter_leaf_paths(self.client.get_table(table_id).schema)))

    def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._translate_errors():
            result = self.client.query_and_wait(sql, job_config=self._build_job_config())
            validate_row_count(result.total_rows or 0)
            return [row.values() for row in result]

    def iter_batches(self, sql: str) -> Iterator[pa.RecordBatch]:
        with self._translate_errors():
            yield from self.client.query_and_wait(sql, job_config=self._build_job_config()).to_arrow_iterable()

    def estimate_bytes(self, sql: str) -> int:
        """Return the number of bytes that `sql` would read, from a dry run, which is not billed."""
        with self._translate_errors():
            job = self.client.query(sql, job_config=bigquery.QueryJobConfig(dry_run=True, use_query_cache=False))
            return job.total_bytes_processed or 0

    def replace_partition(self, table: str, day: date, sql: str) -> None:
        job_config = self._build_job_config(
            destination=f"{self.store}.{table}${day:%Y%m%d}",
            write_disposition="WRITE_TRUNCATE",
            time_partitioning=bigquery.TimePartitioning(field="date"),
            clustering_fields=CLUSTERING_FIELDS if table == EVENTS else None,
            schema_update_options=["ALLOW_FIELD_ADDITION"],
        )
        with self._translate_errors():
            self._ensure_store_exists()
            job = self.client.query(sql, job_config=job_config)
            try:
                job.result(max_results=0)
            except BaseException:
                # A job that continues after a task timeout could overwrite a later load.
                with suppress(exceptions.GoogleAPIError):
                    job.cancel(retry=None)
                raise

    def delete_partition(self, table: str, day: date) -> None:
        self.replace_partition(table, day, f"select * from `{self.store}.{table}` where false")  # it reads no bytes

    def register_values(self, values: Sequence[str]) -> str:
        # The name identifies the content and the day, so concurrent tasks share a table that outlives them.
        now = datetime.now(UTC)
        name = f"_values_{now:%Y%m%d}_{hashlib.sha256(' '.join(values).encode()).hexdigest()[:16]}"
        if not self._fetch_store_table(name):
            job_config = bigquery.LoadJobConfig(
                schema=[bigquery.SchemaField("value", "STRING")], write_disposition="WRITE_TRUNCATE"
            )
            with self._translate_errors():
                self._ensure_store_exists()
                rows = [{"value": value} for value in values]
                self.client.load_table_from_json(rows, f"{self.store}.{name}", job_config=job_config).result()
                table = bigquery.Table(f"{self.store}.{name}")
                table.expires = now + TEMPORARY_TABLE_LIFETIME
                self.client.update_table(table, ["expires"])
        return f"`{self.store}.{name}`"

    def build_events_sql(self, date_range: DateRange) -> str:
        table = self._fetch_store_table(EVENTS)
        null_columns = build_null_columns(BIGQUERY, [field.name for field in table.schema]) if table else ""
        return self._select_partitions(EVENTS, date_range, f"*{null_columns}")

    def read_partitions(self, table: str, date_range: DateRange) -> Relation:
        return self.read_table(f"{self.store}.{table}")._replace(sql=self._select_partitions(table, date_range, "*"))

    def count_partition_rows(self, table: str, recorded_counts: Mapping[date, int | None]) -> dict[date, int]:
        if not recorded_counts or not (metadata := self._fetch_store_table(table)):
            return {}
        row_counts = {day: row_count for day, row_count in recorded_counts.items() if row_count}
        if None in recorded_counts.values() or sum(row_counts.values()) != metadata.num_rows:
            row_counts = self._fetch_partition_row_counts(table)
        return {day: row_count for day, row_count in row_counts.items() if day in recorded_counts}

    def list_stored_dates(self, table: str = EVENTS) -> list[date]:
        return list(self._fetch_partition_row_counts(table)) if self._fetch_store_table(table) else []

    def get_store_versions(self, dates: Collection[date]) -> dict[date, str]:
        table = self._fetch_store_table(EVENTS)
        # This text is stored in export_days.store_mark, so a change to it reloads every date.
        return dict.fromkeys(dates, f"{self.store}, made {table.created}") if table else {}

    def close(self) -> None:
        self.client.close()

    def _list_table_names(self, predicate: TablePredicate) -> Collection[TableName]:
        if isinstance(predicate, TableNameSet):
            return predicate
        names = (TableName.parse(table.table_id) for table in self.client.list_tables(self.source, page_size=1000))
        return [name for name in names if name and predicate(name)]

    def _fetch_shard(self, name: TableName) -> Shard | None:
        """Return the shard, or None if the table is missing or empty."""
        table_id = f"{self.source}.{name}"
        try:
            table = self.client.get_table(table_id)
        except exceptions.NotFound:
            return None
        # Streamed rows change neither `modified` nor `num_rows` until they are flushed.
        row_counts = (table.num_rows, table.streaming_buffer.estimated_rows if table.streaming_buffer else 0)
        return Shard(name, table.modified, f"{table.modified} {row_counts}", (table_id,)) if any(row_counts) else None

    def _fetch_store_table(self, table: str) -> Any:
        """Return the metadata of a table of the event store, or None if it does not exist."""
        with self._translate_errors(), suppress(exceptions.NotFound):
            return self.client.get_table(f"{self.store}.{table}")

    def _fetch_partition_row_counts(self, table: str) -> dict[date, int]:
        partitions = self.fetch_rows(self.dialect.render("partitions", dataset=self.store, table=table))
        return {date.fromisoformat(partition_id): row_count for partition_id, row_count in partitions}

    def _select_partitions(self, table: str, date_range: DateRange, columns: str) -> str:
        first_date, last_date = quote_date(date_range.first), quote_date(date_range.last)
        return f"(select {columns} from `{self.store}.{table}` where date between {first_date} and {last_date})"

    def _ensure_store_exists(self) -> None:
        try:
            self.client.get_dataset(self.store)
        except exceptions.NotFound:
            dataset = bigquery.Dataset(self.store)
            dataset.location = self.client.get_dataset(self.source).location
            self.client.create_dataset(dataset, exists_ok=True)

    def _build_job_config(self, **options: Any) -> bigquery.QueryJobConfig:
        max_bytes = round(self.max_gigabytes_billed * 10**9)
        return bigquery.QueryJobConfig(maximum_bytes_billed=max_bytes, labels={"tool": "webfunnel"}, **options)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (DefaultCredentialsError, RefreshError) as error:
            raise Problem(
                f"Google issued no access token: {error}",
                "Check the Google connection, or the machine's Application Default Credentials.",
            ) from None
        except (exceptions.RetryError, TransportError, RequestException) as error:
            raise RetryableError(f"BigQuery cannot be reached: {error}", RETRY_HINT) from None
        except exceptions.GoogleAPICallError as error:
            raise self._translate_api_error(error) from None

    def _translate_api_error(self, error: exceptions.GoogleAPICallError) -> Exception:
        details = error.errors[0] if error.errors else {}
        cause = f"BigQuery returned an error: {str(details.get('message', error.message)).rstrip('.')}."
        reason = details.get("reason")
        if reason == "bytesBilledLimitExceeded":
            hint = f"Nothing was billed. Raise export.max_gigabytes_billed above {self.max_gigabytes_billed:g}."
            return Problem(cause, hint)
        if isinstance(error, exceptions.NotFound):
            if any(TableName.parse(word.rpartition(".")[2]) for word in cause.rstrip(".").split()):
                return ShardNotFoundError(cause)
            return Problem(cause, "Check export.source and export.store, and that both are in the same location.")
        if isinstance(error, exceptions.ServerError) or reason in ("rateLimitExceeded", "quotaExceeded"):
            return RetryableError(cause, RETRY_HINT)
        if isinstance(error, exceptions.Forbidden | exceptions.Unauthorized):
            return Problem(cause, PERMISSION_HINT)
        return Problem(cause, INVALID_SQL_HINT)


def _iter_leaf_paths(
    fields: Iterable[bigquery.SchemaField], parent_path: tuple[str, ...] = ()
) -> Iterator[tuple[str, ...]]:
    for field in fields:
        path = (*parent_path, field.name)
        yield from _iter_leaf_paths(field.fields, path) if field.fields else [path]
