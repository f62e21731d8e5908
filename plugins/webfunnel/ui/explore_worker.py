"""The process in which the Explore view queries the event store. It imports neither Airflow nor the web UI."""

import pickle
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar, cast

from webfunnel.analyses.api import run_analysis
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import AnalysisSpec, Top
from webfunnel.dates import DateRange
from webfunnel.engines.dialects import DUCKDB
from webfunnel.engines.engine import Engine
from webfunnel.engines.factory import open_engine
from webfunnel.export.raw_export import ALL_ROWS, RowSelection
from webfunnel.extras import translate_import_errors
from webfunnel.problems import Problem

MAX_RESULT_ROWS = 100_000  # the API server holds them in its own memory
SUGGESTION_DAYS = 7
MAX_SUGGESTIONS = 200
THREAD_COUNT = 2

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job(Generic[Result]):
    """An operation, and everything that the process needs to open the event store for it."""

    operation: Callable[[StoredEvents], Result]
    store: str
    base_directory: Path
    max_gigabytes_billed: float
    field_map: Mapping[str, str]
    first_weekday: int
    token_options: Mapping[str, Any] | None
    """The arguments of BigQuery's credentials: a short-lived access token, and never the key."""
    timeout_seconds: float
    memory_limit_bytes: int


class _QueryStartedError(Exception):
    """Ends an analysis at its first query."""


def run_analyses(specs: Sequence[AnalysisSpec], source: StoredEvents) -> list[AnalysisResult]:
    """Return the result of each spec."""
    results = [run_analysis(source, spec) for spec in specs]
    if (row_count := sum(len(result.rows) for result in results)) > MAX_RESULT_ROWS:
        raise Problem(
            f"The result has {row_count:,} rows, but Explore handles at most {MAX_RESULT_ROWS:,}.",
            "Shorten the period, set a limit, or run the equivalent command.",
        )
    return results


def estimate_bytes(specs: Sequence[AnalysisSpec], source: StoredEvents) -> int:
    """Return BigQuery's estimate for the dates and columns that `specs` read, from dry runs.

    An analysis's own SQL depends on the results of its first queries, so it cannot be built without running them.
    """
    engine: Any = source.engine
    scans: list[str] = []
    prepare_table, _ = source.prepare_table, source.days  # listing the dates is a query, of metadata only

    def record_scan(date_range: DateRange, columns: Collection[str], rows: RowSelection = ALL_ROWS) -> str:
        table = prepare_table(date_range, columns, rows)
        scans.append(f"select {', '.join(sorted(columns))} from {table}")
        return table

    def reject_query(sql: str) -> NoReturn:
        raise _QueryStartedError

    source.prepare_table = record_scan  # type: ignore[method-assign]
    engine.fetch_rows = engine.iter_batches = reject_query
    for spec in specs:
        with suppress(_QueryStartedError):
            run_analysis(source, spec)
    return sum(engine.estimate_bytes(scan) for scan in scans)


def list_suggestions(source: StoredEvents) -> dict[str, list[str]]:
    """Return the recent `events` and custom `fields`. On BigQuery, which bills for bytes, only the event names."""

    def list_top_values(key: str) -> list[str]:
        spec = Top(key, limit=MAX_SUGGESTIONS, first_day=source.days[-SUGGESTION_DAYS:][0])
        return [row["value"] for row in run_analysis(source, spec).rows]

    events, fields = list_top_values("eventName"), []
    if source.engine.dialect is DUCKDB:
        # In filter text, these characters would have to be escaped.
        events += [f"pagePath=={path}" for path in list_top_values("pagePath") if set(path).isdisjoint(",;\\")]
        for scope, column in (("customEvent", "params"), ("customUser", "user_properties")):
            table = source.prepare_table(DateRange(source.days[-1], source.days[-1]), [column])
            pairs = DUCKDB.sql.unnest_as(f"event.{column}", "pair")
            query = f"select pair.key from {table} as event cross join {pairs} group by 1 order by count(*) desc"
            fields += [f"{scope}:{key}" for (key,) in source.engine.fetch_rows(f"{query} limit {MAX_SUGGESTIONS}")]
    return {"events": events, "fields": fields}


def serve_job() -> None:
    """Run the pickled `Job` on standard input, and write its pickled result or `Problem` to standard output."""
    job: Job[object] = pickle.load(sys.stdin.buffer)
    try:
        with translate_import_errors("analyses"), closing(_open_engine(job)) as engine:
            result = job.operation(StoredEvents(engine, job.field_map, job.first_weekday))
    except Problem as error:
        result = Problem(error.cause, error.hint)  # a subclass may take other arguments than it pickles
    pickle.dump(result, sys.stdout.buffer)


def _open_engine(job: Job[object]) -> Engine:
    def get_credentials() -> Any:
        from google.oauth2.credentials import Credentials

        return Credentials(**job.token_options) if job.token_options else None

    engine: Any = open_engine(
        job.store,
        job.store,
        base_directory=job.base_directory,
        get_credentials=get_credentials,
        max_gigabytes_billed=job.max_gigabytes_billed,
    )
    if engine.dialect is DUCKDB:
        # Above this, DuckDB spills to disk. The other half is for Python, and for what DuckDB does not count.
        engine.db.execute(f"set memory_limit = '{job.memory_limit_bytes // 2}B'; set threads = {THREAD_COUNT}")
    else:
        from google.cloud.bigquery import QueryJobConfig

        # Killing this process does not stop a query.
        engine.client.default_query_job_config = QueryJobConfig(job_timeout_ms=round(job.timeout_seconds * 1000))
    return cast(Engine, engine)
