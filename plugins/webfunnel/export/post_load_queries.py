"""Post-load queries: the SQL files of `export.queries`, each run for one date into a table of the event store."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

from jinja2 import Environment, StrictUndefined, TemplateError

from webfunnel.dates import get_day_range
from webfunnel.engines.dialects import quote_date
from webfunnel.engines.engine import EVENTS, Engine
from webfunnel.engines.shards import ShardNotFoundError, TableNameSet
from webfunnel.export.plan import compute_shard_version, is_final
from webfunnel.export.state import (
    StepOutput,
    StoredDay,
    fetch_step_output,
    get_date_lock_name,
    read_verified_days,
    record_post_load_step,
)
from webfunnel.export.suppression import read_suppression_filter
from webfunnel.export.warehouse_copies import WarehouseCopyLoad
from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.loads.runner import run_load
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem, RetryableError
from webfunnel.settings.export import ExportQuery, ExportSettings

_TRAILING_SEMICOLON = re.compile(r";(?:\s*+--.*+)*+\s*$")


@dataclass(frozen=True)
class PostLoadQuery:
    """One entry of `export.queries`, during one task."""

    context: LoadContext
    export: ExportSettings
    spec: ExportQuery
    time_zone: ZoneInfo

    @cached_property
    def template(self) -> str | Problem:
        """The file's text, or an error that is raised only when this query runs, so that it stops no other load."""
        table, file = self.spec.table, self.spec.file
        if table == EVENTS or [query.table for query in self.export.queries].count(table) > 1:
            return Problem(
                f"The table {table} is also written by the export or another query.", "Give it another name."
            )
        try:
            return (self.context.settings.pipeline.directory / file).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            return Problem(f"{file} cannot be read: {error}.", "Save it as UTF-8, relative to the settings file.")

    def compute_version(self, stored: StoredDay) -> str:
        """Return the hash that changes with the date's events and with the file's text."""
        return compute_fingerprint(stored.load_version, str(self.template))

    def is_pending(self, stored: StoredDay) -> bool:
        """Return whether the query must run for the date of `stored`."""
        recorded_version = stored.post_load_versions.get(self.spec.table)
        if self.spec.mode == "overwrite":
            return recorded_version != self.compute_version(stored)
        return recorded_version is None and is_final(stored, self.export, self.time_zone, self.context.clock())

    def render_sql(self, engine: Engine, stored: StoredDay) -> str:
        """Return the query for the date of `stored`. Raise `ShardNotFoundError` if it reads a deleted shard."""
        if isinstance(self.template, Problem):
            raise self.template
        source_table = stored.source_table

        def build_shard_sql() -> str:
            if not (shards := engine.list_shards(TableNameSet([source_table]))):
                raise ShardNotFoundError(source_table)
            [shard] = shards
            is_loaded = compute_shard_version(shard, self.export) == stored.shard_version
            if not (is_loaded or shard.is_complete or source_table.is_provisional):
                raise RetryableError(
                    f"The files of {source_table} differ from those that were loaded, and may be a partial copy.",
                    "Complete the copy, delete the files, or load them by triggering the DAG with their date.",
                )
            return read_suppression_filter(self.context.db, engine).omit_rows(engine.read_shard(shard)).sql

        day = source_table.day
        variables = {
            "events": engine.build_events_sql(get_day_range(day)),
            "date": quote_date(day),
            "shard": build_shard_sql,
        }
        try:
            sql = Environment(undefined=StrictUndefined).from_string(self.template).render(variables)
        except (TemplateError, TypeError) as error:
            raise Problem(
                f"{self.spec.file} is not a valid template: {error}.",
                "It can use {{ events }}, {{ date }} and {{ shard() }}.",
            ) from None
        return _TRAILING_SEMICOLON.sub("", sql)


class QueryExecution(NamedTuple):
    """The version that a post-load query has processed."""

    version: str
    output: StepOutput
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class PostLoadQueryLoad:
    """The `Load` of one query and date. Its fetch writes the event store, so it must run with `lock_during_fetch`.

    The mode `append` also replaces the date's partition, so it is safe to repeat after the task is killed.
    """

    query: PostLoadQuery
    engine: Engine
    day: date

    @property
    def name(self) -> str:
        return self.query.spec.table

    @property
    def lock_names(self) -> Sequence[str]:
        return [get_date_lock_name(self.day)]

    def fetch(self, started_at: datetime, resources: ExitStack) -> QueryExecution | None:
        """Replace the date's partition of the query's table. Return None if the query is not pending."""
        query = self.query
        # The state is read under the lock, because another run may have replaced the events since this task did.
        stored = read_verified_days(query.context.db, self.engine).get(self.day)
        if not stored or not query.is_pending(stored):
            return None
        try:
            self.engine.replace_partition(query.spec.table, self.day, query.render_sql(self.engine, stored))
        except ShardNotFoundError:
            warning = f"{query.spec.file} reads {stored.source_table}, which was deleted, so its rows are unchanged."
            row_count = self.engine.count_partition_rows(self.name, {self.day: None}).get(self.day, 0)
            return QueryExecution(query.compute_version(stored), StepOutput(self.name, row_count), [warning])
        return QueryExecution(query.compute_version(stored), fetch_step_output(self.engine, self.name, self.day))

    def is_current(self) -> bool:
        """Return True: the event store has changed, so its record must follow. An edit changes the expected version."""
        return True

    def write(self, fetched: QueryExecution | None) -> LoadResult:
        if fetched:
            record_post_load_step(self.query.context.db, self.name, self.day, fetched.version, fetched.output)
        return LoadResult(name=self.name, warnings=list(fetched.warnings) if fetched else [])


def run_post_load_queries(queries: Sequence[PostLoadQuery], engine: Engine, day: date) -> list[str]:
    """Run the pending `queries` for `day`, and return their warnings. Their errors are raised as one, after all ran."""
    warnings: list[str] = []
    errors_by_cause: dict[str, Problem] = {}
    for query in queries:
        try:
            warnings += run_load(query.context, PostLoadQueryLoad(query, engine, day), lock_during_fetch=True).warnings
            if query.spec.warehouse:
                run_load(
                    query.context, WarehouseCopyLoad(query.context, query.spec, engine, day), lock_during_fetch=True
                )
        except Problem as error:
            errors_by_cause[f"The events are stored, but {query.spec.file} failed. {error.cause}"] = error
    if errors := errors_by_cause.values():
        error_type = RetryableError if any(isinstance(error, RetryableError) for error in errors) else Problem
        raise error_type(" ".join(errors_by_cause), " ".join(dict.fromkeys(error.hint for error in errors)))
    return warnings
