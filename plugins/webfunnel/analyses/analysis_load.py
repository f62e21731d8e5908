"""The load of one saved analysis: compute all its rows, then replace those in the warehouse."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from datetime import date, datetime
from tempfile import TemporaryFile

from webfunnel.analyses import tables
from webfunnel.analyses.api import run_analysis
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.funnel import FunnelQuery
from webfunnel.analyses.measures import TRANSACTION_LOOKBACK_DAYS
from webfunnel.analyses.people import PeopleSource
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.saved import SavedAnalysis, SavedFunnel, SavedTop, read_analysis_specs
from webfunnel.analyses.segment_refresh import has_independent_dates, read_current_states, refresh_segment
from webfunnel.analyses.specs import AnalysisSpec, Attribution, Flows, Retention, Segment, Top
from webfunnel.analyses.tables import AnalysisOutput, spool_rows, write_output
from webfunnel.dates import DAY, EARLIEST_DATE, DateRange, get_day_range, get_last_complete_date, get_local_date
from webfunnel.engines.engine import Engine
from webfunnel.export.engine_factory import open_export_engine
from webfunnel.export.sessions import add_adjacent_dates
from webfunnel.export.state import StoredDay
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.results import LoadResult
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem
from webfunnel.settings import Settings

_TABLES_BY_SPEC = {Flows: tables.FLOWS, Retention: tables.RETENTION, Attribution: tables.ATTRIBUTION}


@dataclass(frozen=True)
class AnalysisLoad:
    """The `Load` of one saved analysis."""

    context: LoadContext
    saved: SavedAnalysis
    stored_days: Mapping[date, StoredDay]
    version: str
    """The result of `compute_version` before the fetch."""
    versioned_at: datetime
    """The time that `version` was computed for. `is_current` reuses it, in case the fetch passes midnight."""

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def lock_names(self) -> Sequence[str]:
        return [f"analysis {self.name}"]

    def fetch(self, started_at: datetime, resources: ExitStack) -> AnalysisOutput:
        saved = self.saved
        if isinstance(saved, SavedFunnel) and saved.source == "ga4":
            return self._fetch_ga4_funnel(saved, started_at)
        if isinstance(saved, SavedTop) and saved.people:
            return _build_top_values_output(self._count_people(saved, saved.people, started_at))
        with self._open_engine() as engine:
            return self._query_event_store(engine, resources)

    def is_current(self) -> bool:
        context = replace(self.context, settings=self.context.reload_settings())
        try:
            saved = read_analysis_specs(context.settings).get_spec(self.name)
            return compute_version(context, saved, self.stored_days, self.versioned_at) == self.version
        except Problem:  # removed, or edited to an invalid definition
            return False

    def write(self, fetched: AnalysisOutput) -> LoadResult:
        changed_row_count = write_output(self.context.db, self.saved, self.version, fetched)
        result = fetched.result
        return LoadResult(
            name=self.name,
            days={DayStatus.LOADED: [result.days]} if result.days else {},
            rows_changed=changed_row_count,
            summary=" ".join([f"{changed_row_count:,} rows changed.", *result.notes]),
        )

    def _open_engine(self) -> AbstractContextManager[Engine]:
        return open_export_engine(self.context.settings, self.context.connections)

    def _query_event_store(self, engine: Engine, resources: ExitStack) -> AnalysisOutput:
        saved, settings = self.saved, self.context.settings
        events = StoredEvents(engine, settings.field_map, settings.first_weekday)
        period = _resolve_period(saved, self.context.run, DateRange(min(self.stored_days), max(self.stored_days)))
        spec = saved.build_spec(period, self.context.db, settings)
        if isinstance(saved, SavedFunnel):
            return _compute_funnel_output(saved, FunnelQuery(events, spec), resources)
        if isinstance(spec, Segment) and has_independent_dates(spec):
            return self._refresh_segment(events, spec, period)
        result = run_analysis(events, spec)
        if isinstance(spec, Segment):
            return AnalysisOutput(result, {tables.SEGMENTS: [{**row, "period": spec.per} for row in result.rows]})
        if isinstance(spec, Top):
            return _build_top_values_output(result)
        return AnalysisOutput(result, {_TABLES_BY_SPEC[type(spec)]: result.rows})

    def _refresh_segment(self, events: StoredEvents, spec: Segment, period: DateRange) -> AnalysisOutput:
        db, definition = self.context.db, _get_definition(self.saved, self.context.settings)
        versions = {
            day: compute_fingerprint(definition, _list_load_versions(spec, get_day_range(day), self.stored_days))
            for day in self.stored_days
            if day in period
        }
        current_states = {} if self.context.run.is_manual else read_current_states(db, self.name, versions)
        return refresh_segment(db, self.name, events, spec, versions, current_states)

    def _count_people(self, saved: SavedTop, location: str, now: datetime) -> AnalysisResult:
        db, settings = self.context.db, self.context.settings
        has_period = saved.model_fields_set & {"days", "first_day", "last_day"}
        available_range = DateRange(EARLIEST_DATE, get_last_complete_date(now, get_time_zone(db, settings)))
        spec = saved.build_spec(saved.resolve_period(available_range) if has_period else None, db, settings)
        people = PeopleSource(location, self._open_engine, lambda: nullcontext(db), settings.pipeline.directory)
        return people.count_top_values(spec)

    def _fetch_ga4_funnel(self, saved: SavedFunnel, now: datetime) -> AnalysisOutput:
        # Only this kind of analysis needs the GA4 client, which is slow to import.
        from webfunnel.analyses.ga4_funnel import fetch_ga4_funnel
        from webfunnel.ga4.client import create_ga4_client
        from webfunnel.ga4.properties import fetch_time_zone

        db, settings = self.context.db, self.context.settings
        with closing(create_ga4_client(self.context)) as client:
            time_zone = fetch_time_zone(db, client, settings.property_id, now)
            period = _resolve_period(
                saved, self.context.run, DateRange(EARLIEST_DATE, get_last_complete_date(now, time_zone))
            )
            spec = saved.build_spec(period, db, settings)
            result = fetch_ga4_funnel(client, settings, spec, period, saved.step_window_duration, time_zone, now)
        return AnalysisOutput(result, {tables.FUNNELS: result.rows})


def compute_version(
    context: LoadContext, saved: SavedAnalysis, stored_days: Mapping[date, StoredDay], now: datetime
) -> str | None:
    """Return the hash of the definition and of the data that it reads, or None while the export has no dates.

    The hash is stored, so a change to its inputs recomputes users' analyses.
    """
    db, settings, run = context.db, context.settings, context.run
    definition = _get_definition(saved, settings)
    if saved.origin != "export":  # GA4 and user tables signal no changes, so they are read once per scheduled day
        today = get_local_date(now, settings.schedule.time_zone)
        steps = saved.build_spec(get_day_range(today), db, settings).steps if isinstance(saved, SavedFunnel) else ()
        return compute_fingerprint(definition, steps, str(today), str(run.start_date), str(run.end_date))
    if not settings.export:
        raise Problem(
            f"The analysis {saved.name} reads the export, and the settings have none.",
            "Add `export`. A funnel can instead use GA4's funnel report, with `source: ga4`.",
        )
    if not (available_range := DateRange.from_dates(stored_days)):
        return None
    period = _resolve_period(saved, run, available_range)
    spec = saved.build_spec(period, db, settings)
    return compute_fingerprint(definition, repr(spec), _list_load_versions(spec, period, stored_days))


def _get_definition(saved: SavedAnalysis, settings: Settings) -> tuple[object, ...]:
    return saved.dump_definition(), settings.field_map, settings.week_start


def _list_load_versions(spec: AnalysisSpec, period: DateRange, stored_days: Mapping[date, StoredDay]) -> list[str]:
    """Return the load versions of the dates whose events can change the result of `spec` over `period`."""
    days_before = max(spec.days_before, TRANSACTION_LOOKBACK_DAYS if getattr(spec, "sum", None) else 0)
    covered_range = DateRange(period.first - days_before * DAY, period.last + spec.days_after * DAY)
    # The options are not compiled here, so any mention of a session's field counts as reading it.
    if getattr(spec, "sessions", False) or "landing" in str(vars(spec)).lower():
        covered_range = add_adjacent_dates(covered_range)
    return sorted(stored.load_version for day, stored in stored_days.items() if day in covered_range)


def _resolve_period(saved: SavedAnalysis, run: RunRequest, available_range: DateRange) -> DateRange:
    """Return the period of `saved`, unless the run's `start_date` or `end_date` overrides it."""
    if run.is_reload:
        saved = saved.model_copy(update={"first_day": run.start_date, "last_day": run.end_date})
    return saved.resolve_period(available_range)


def _build_top_values_output(result: AnalysisResult) -> AnalysisOutput:
    ranked_rows = [{**row, "rank": rank} for rank, row in enumerate(result.rows, 1)]
    return AnalysisOutput(result, {tables.TOP_VALUES: ranked_rows})


def _compute_funnel_output(saved: SavedFunnel, query: FunnelQuery, resources: ExitStack) -> AnalysisOutput:
    """Return the funnel and its trend. The per-user rows go to a temporary file, because their number is unbounded."""
    spec = query.spec
    total, trend = query.compute_steps(None), query.compute_steps(spec.per or "day")
    keeps_users = saved.keep_users or spec.reached is not None or spec.dropped is not None
    user_rows = (row for batch in query.iter_user_steps() for row in batch.to_pylist()) if keeps_users else ()
    file = resources.enter_context(TemporaryFile())  # noqa: SIM115 (`resources` closes it)
    return AnalysisOutput(
        total,
        {
            tables.FUNNELS: [*total.rows, *trend.rows],
            tables.FUNNEL_USERS: spool_rows(saved.name, tables.FUNNEL_USERS, user_rows, file),
            tables.FUNNEL_HISTOGRAMS: query.compute_histogram(None).rows if spec.histogram else (),
        },
    )
