"""The source of `ga4_export`: one job per date whose events, sessions or post-load queries are pending."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from functools import cached_property
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange, format_date_ranges, group_consecutive_dates
from webfunnel.engines.engine import Engine
from webfunnel.engines.shards import EVENT_KINDS, Shard, TableName, select_best_shards
from webfunnel.export.deletion import expire_dates
from webfunnel.export.engine_factory import get_export_settings, open_export_engine
from webfunnel.export.events_load import PARTIAL_SHARD_HINT, EventsLoad
from webfunnel.export.flatten import profile_shard
from webfunnel.export.plan import compute_shard_version, find_late_dates, get_first_retained_date, needs_load
from webfunnel.export.post_load_queries import PostLoadQuery, run_post_load_queries
from webfunnel.export.sessions_load import MAX_SESSION_SPAN, SessionsLoad, find_pending_sessions, list_input_dates
from webfunnel.export.state import StoredDay, count_unrecorded_outputs, read_stored_days, read_verified_days
from webfunnel.export.warehouse_copies import find_pending_copies
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.loads.planner import MAX_JOBS
from webfunnel.loads.results import LoadResult
from webfunnel.loads.runner import run_load
from webfunnel.loads.source import CheckResult, Job, JobPlan, Source, run_check

LATE_DATE_HINT = (
    "GA4 has not created the daily table. Any intraday events are used instead, flagged as provisional, until it is "
    "created. If it never is, check Admin > BigQuery links in GA4: a standard property's daily export stops above "
    "a million events a day, and when the project's billing is disabled."
)
LOST_DATES_HINT = (
    "Their partitions are deleted or truncated, and the source no longer has their tables. "
    "Restore the partitions from a backup, or delete those dates from export_days."
)


class ExportJob(Job):
    """Loads one date's events, and then runs its post-load steps."""

    day: date
    nearby_loads: tuple[date, ...] = ()
    """The dates whose events this run also loads, among those that the sessions around `day` are computed from."""
    is_expiry: bool = False
    """Whether it instead deletes every date up to `day`."""


class ExportSource(Source[ExportJob]):
    """Flattens the tables of GA4's BigQuery export into the event store."""

    job_type = ExportJob

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self._resources = ExitStack()

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[ExportJob]:
        """Return the newest `MAX_JOBS` pending dates, with alerts for late dates or for a reload's skipped range.

        An error is raised, not left to fallback jobs: without the list of tables, there are no dates to name them by.
        """
        context, export = self.context, get_export_settings(self.context.settings)
        date_range = self._get_date_range()
        shards = select_best_shards(
            self._engine.list_shards(lambda name: name.kind in EVENT_KINDS and name.day in date_range)
        )
        count_unrecorded_outputs(context.db, self._engine)
        stored_days, now = read_verified_days(context.db, self._engine), context.clock()
        load_dates = {
            day for day, shard in shards.items() if needs_load(shard, stored_days.get(day), export, context.run, now)
        }
        dates_in_range = [day for day in stored_days if day in date_range]
        pending_dates = {
            *load_dates,
            *(
                day
                for spec in export.queries
                for day in find_pending_copies(context.db, spec, stored_days, dates_in_range)
            ),
            *find_pending_sessions(export, stored_days, dates_in_range),
            *(day for day in dates_in_range if any(query.is_pending(stored_days[day]) for query in self._queries)),
        }
        dates = sorted((day for day in pending_dates if not selected_names or str(day) in selected_names), reverse=True)
        jobs = self._plan_expiry()
        dates, skipped_dates = dates[: MAX_JOBS - len(jobs)], dates[MAX_JOBS - len(jobs) :]
        load_dates.intersection_update(dates)
        jobs += [_build_job(day, load_dates) for day in dates]
        if context.run.is_reload:
            return JobPlan(jobs, _build_skipped_range_alerts(skipped_dates) | self._build_expired_range_alerts())
        # Dates beyond the limit need no alert here, because they stay pending for the next run.
        tables = [*(shard.name for shard in shards.values()), *(stored.source_table for stored in stored_days.values())]
        return JobPlan(jobs, self._build_late_date_alerts(tables) | self._build_integrity_alerts(shards, stored_days))

    def run_job(self, job: ExportJob) -> LoadResult:
        if job.is_expiry:
            return self._expire_dates(job)
        result = run_load(self.context, EventsLoad(self.context, self._engine, job.day), lock_during_fetch=True)
        result.warnings += self.run_post_load_steps(job.day, job.nearby_loads if result.days else ())
        return result

    def run_post_load_steps(self, day: date, nearby_loads: Collection[date] = ()) -> list[str]:
        """Run the pending queries of `day`, write the pending sessions around it, and return any warnings."""
        try:
            return run_post_load_queries(self._queries, self._engine, day)
        finally:
            self._update_sessions(day, nearby_loads)

    def run_checks(self) -> Iterator[CheckResult]:
        if self.context.settings.export:
            yield run_check("Export", self._check_latest_shard)

    def close(self) -> None:
        self._resources.close()

    @cached_property
    def _engine(self) -> Engine:
        return self._resources.enter_context(open_export_engine(self.context.settings, self.context.connections))

    @cached_property
    def _time_zone(self) -> ZoneInfo:
        """Decides only when a date is late or final. The export's own dates come from its table names."""
        return get_time_zone(self.context.db, self.context.settings)

    @cached_property
    def _queries(self) -> list[PostLoadQuery]:
        export = get_export_settings(self.context.settings)
        return [PostLoadQuery(self.context, export, spec, self._time_zone) for spec in export.queries]

    @cached_property
    def _first_retained_date(self) -> date:
        return get_first_retained_date(
            get_export_settings(self.context.settings), self._time_zone, self.context.clock()
        )

    def _plan_expiry(self) -> list[ExportJob]:
        if min(read_stored_days(self.context.db), default=date.max) >= self._first_retained_date:
            return []
        return [ExportJob(name="expired dates", day=self._first_retained_date - DAY, is_expiry=True)]

    def _expire_dates(self, job: ExportJob) -> LoadResult:
        # The setting is applied again, because it may have been raised or removed since the job was planned.
        is_expired = job.day < self._first_retained_date
        dates = (
            expire_dates(self.context, self._engine, job.day, read_stored_days(self.context.db)) if is_expired else []
        )
        return LoadResult(
            name=job.name, summary=f"Deleted {format_date_ranges(group_consecutive_dates(dates))}" if dates else ""
        )

    def _build_expired_range_alerts(self) -> dict[str, str]:
        requested_range = self._get_requested_range()
        if requested_range.first >= self._first_retained_date:
            return {}
        expired_range = requested_range.truncate_at(self._first_retained_date - DAY)
        return {f"{expired_range} was skipped": "Those dates are older than export.retention_days allows."}

    def _update_sessions(self, loaded_day: date, nearby_loads: Collection[date]) -> None:
        """Write the pending sessions around `loaded_day`, except those that wait for one of `nearby_loads`.

        If that load fails, the next run writes them, in a job that loads no events and so waits for nothing.
        """
        context, export = self.context, get_export_settings(self.context.settings)
        stored_days = read_stored_days(context.db)
        awaited_dates = {
            day
            for day in nearby_loads
            if day not in stored_days or stored_days[day].loaded_at < context.run.requested_at
        }
        pending_dates = find_pending_sessions(export, stored_days, list(list_input_dates(loaded_day)))
        # `loaded_day` is always verified, because its partition may have been lost.
        for day in sorted({loaded_day, *pending_dates}):
            if awaited_dates.isdisjoint(list_input_dates(day)):
                run_load(context, SessionsLoad(context, export, self._engine, day), lock_during_fetch=True)

    def _build_integrity_alerts(
        self, shards: Mapping[date, Shard], verified_days: Mapping[date, StoredDay]
    ) -> dict[str, str]:
        """Return alerts for shards that were rejected as partial, for lost dates, and for files that are not read."""
        export = get_export_settings(self.context.settings)
        alerts = {
            f"{shard.name} has fewer rows than are stored": PARTIAL_SHARD_HINT
            for day, shard in sorted(shards.items())
            if day in verified_days and verified_days[day].rejected_version == compute_shard_version(shard, export)
        }
        date_range = self._get_date_range()
        lost_dates = {day for day in read_stored_days(self.context.db) if day in date_range} - {*verified_days, *shards}
        if lost_dates:
            alerts[f"The event store has lost {format_date_ranges(group_consecutive_dates(lost_dates))}"] = (
                LOST_DATES_HINT
            )
        if descriptions := self._engine.describe_skipped_files():
            alerts["Some files of the export are not loaded"] = " ".join([*descriptions, "Rename or move them."])
        return alerts

    def _get_date_range(self) -> DateRange:
        """Return the dates that the run considers."""
        requested_range = self._get_requested_range()
        return DateRange(max(requested_range.first, self._first_retained_date), requested_range.last)

    def _get_requested_range(self) -> DateRange:
        """Return the dates that the run selects. An `end_date` without a `start_date` selects that date alone."""
        run = self.context.run
        return DateRange(run.start_date or run.end_date or self.context.history_start, run.end_date or date.max)

    def _build_late_date_alerts(self, tables: Iterable[TableName]) -> dict[str, str]:
        context, export = self.context, get_export_settings(self.context.settings)
        best_tables = {table.day: table for table in sorted(tables, key=lambda table: table.rank)}
        late_dates = find_late_dates(
            best_tables, self._get_date_range().first, export, self._time_zone, context.clock()
        )
        return {f"{day} is late": LATE_DATE_HINT for day in reversed(late_dates)}

    def _check_latest_shard(self) -> tuple[str, bool]:
        engine = self._engine
        if not (shards := select_best_shards(engine.list_shards(lambda name: name.kind in EVENT_KINDS))):
            return "the source has no events tables yet", True
        shard = shards[max(shards)]
        row_count = profile_shard(engine, engine.read_shard(shard), str(shard.name)).total_row_count
        return f"tables for {DateRange.from_dates(shards)}; {shard.name} has {row_count:,} rows", False


def _build_job(day: date, load_dates: Collection[date]) -> ExportJob:
    nearby_dates = DateRange(day - 2 * MAX_SESSION_SPAN, day + 2 * MAX_SESSION_SPAN)
    return ExportJob(
        name=str(day),
        day=day,
        nearby_loads=tuple(other for other in nearby_dates if other in load_dates and other != day),
    )


def _build_skipped_range_alerts(skipped_dates: Sequence[date]) -> dict[str, str]:
    hint = f"A run loads at most {MAX_JOBS:,} dates. Start another backfill for the skipped range."
    return {f"{DateRange.from_dates(skipped_dates)} was skipped": hint} if skipped_dates else {}
