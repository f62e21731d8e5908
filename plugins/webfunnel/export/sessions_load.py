"""The post-load step that writes one date of the event store's `sessions` table."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, datetime

from webfunnel.dates import DAY, DateRange
from webfunnel.engines.engine import SESSIONS, Engine
from webfunnel.engines.store_format import STORE_FORMAT
from webfunnel.export.state import (
    SESSIONS_STEP,
    StepOutput,
    StoredDay,
    fetch_step_output,
    get_date_lock_name,
    read_verified_days,
    record_post_load_step,
)
from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.loads.state import compute_fingerprint
from webfunnel.settings.export import ExportSettings

FALLBACK_TABLE = "webfunnel_sessions"
MAX_SESSION_SPAN = 2 * DAY  # a tab that stays open can send its session id again after a date without events


def get_sessions_table(export: ExportSettings, stored_days: Mapping[date, StoredDay]) -> str:
    """Return the name of the sessions table, which must not overwrite the rows of a user's query."""
    is_taken = any(query.table == SESSIONS for query in export.queries) or any(
        SESSIONS in stored.post_load_versions for stored in stored_days.values()
    )
    return FALLBACK_TABLE if is_taken else SESSIONS


def list_input_dates(day: date) -> DateRange:
    """Return the dates that the sessions of `day` are computed from. Their sessions also depend on `day`."""
    return DateRange(day - MAX_SESSION_SPAN, day + MAX_SESSION_SPAN)


def find_pending_sessions(
    export: ExportSettings, stored_days: Mapping[date, StoredDay], dates: Collection[date]
) -> dict[date, str]:
    """Return the expected version of those `dates` whose sessions are missing or stale."""
    table, versions = get_sessions_table(export, stored_days), {}
    for day in stored_days.keys() & dates:
        load_versions = [stored_days[other].load_version for other in list_input_dates(day) if other in stored_days]
        version = compute_fingerprint(table, load_versions)
        if stored_days[day].post_load_versions.get(SESSIONS_STEP) != version:
            versions[day] = version
    return versions


def write_sessions(engine: Engine, table: str, day: date) -> None:
    """Replace the partition `day` of `table` with the sessions that start on that date."""
    events = engine.build_events_sql(list_input_dates(day))
    engine.replace_partition(
        table, day, engine.dialect.render("sessions", events=events, day=day, store_format=STORE_FORMAT)
    )


@dataclass(frozen=True)
class SessionsLoad:
    """The `Load` of one date's sessions. Its fetch writes the event store, so it must run with `lock_during_fetch`."""

    context: LoadContext
    export: ExportSettings
    engine: Engine
    day: date
    name = SESSIONS

    @property
    def lock_names(self) -> Sequence[str]:
        return list(map(get_date_lock_name, list_input_dates(self.day)))

    def fetch(self, started_at: datetime, resources: ExitStack) -> tuple[str, StepOutput] | None:
        """Replace the date's sessions, and return their version. Return None if they are current."""
        stored_days = read_verified_days(self.context.db, self.engine)
        if not (version := find_pending_sessions(self.export, stored_days, [self.day]).get(self.day)):
            return None
        table = get_sessions_table(self.export, stored_days)
        write_sessions(self.engine, table, self.day)
        return version, fetch_step_output(self.engine, table, self.day)

    def is_current(self) -> bool:
        """Return True: the event store has changed, so its record must follow."""
        return True

    def write(self, fetched: tuple[str, StepOutput] | None) -> LoadResult:
        if fetched:
            record_post_load_step(self.context.db, SESSIONS_STEP, self.day, *fetched)
        return LoadResult(name=self.name)
