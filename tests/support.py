"""Run sources without Airflow: on real Postgres, with the real clients and fake servers, on a clock that tests move."""

import uuid
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import psycopg

from sandbox.events import Event, make_events
from webfunnel.dates import DateRange
from webfunnel.funnel.source import FunnelSource
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.loads.source import serialize_jobs
from webfunnel.settings import Pipeline, Settings
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

ROOT = Path(__file__).parents[1]
PROPERTY_ID = 123
# A Wednesday. A step's lookback is Monday the 9th through Tuesday the 17th.
NOW = datetime(2026, 3, 18, 6, tzinfo=UTC)


def make_march_date(day):
    return date(2026, 3, 1) + timedelta(days=day - 1)


def list_dates(first, last):
    return list(DateRange(first, last))


def generate_events(first=date(2026, 2, 1), last=date(2026, 4, 30), visitors=10, buyers=3):
    """Return a page view by the same `visitors` users on every day, and a purchase by `buyers` new users."""
    return [
        event
        for day in DateRange(first, last)
        for event in [Event(day, f"regular{number}") for number in range(visitors)]
        + [Event(day, f"buyer{day}{number}", "purchase") for number in range(buyers)]
    ]


@cache
def make_default_events():
    return make_events(generate_events())


class Clock:
    """A clock that advances by a microsecond on every reading, and otherwise only on request."""

    def __init__(self, now=NOW):
        self.now = now

    def __call__(self):
        self.now += timedelta(microseconds=1)
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


class NoConnections:
    """The `ConnectionStore` of tests: a client that talks to an emulator must not look for credentials."""

    def get_extras(self, conn_id, connection_type):
        raise AssertionError(f"the connection {conn_id} was read")

    def get_google_credentials(self, conn_id, scopes):
        raise AssertionError(f"the credentials of {conn_id} were read")


class Database:
    """One schema of the warehouse, accessed with plain SQL."""

    def __init__(self, url):
        self.schema = f"test_{uuid.uuid4().hex[:12]}"
        self.connect = partial(psycopg.connect, url)

    def migrate(self):
        with open_warehouse(self.connect, self.schema) as db:
            return apply_migrations(db)

    def execute_sql(self, statement, *values):
        with self.connect(options=f"-c search_path={self.schema}") as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def add_step(self, name="Bought", ga_filter="eventName==purchase", **columns):
        values = {"name": name, "ga_filter": ga_filter, **columns}
        placeholders = ", ".join(["%s"] * len(values))
        statement = f"insert into funnel_steps ({', '.join(values)}) values ({placeholders}) returning funnel_step_id"
        return self.execute_sql(statement, *values.values())[0][0]

    def read_daily_visitors(self, step_id, column="visitors"):
        statement = f"select date, {column} from funnel_step_visitors where funnel_step_id = %s"
        return dict(self.execute_sql(statement, step_id))

    def read_period_visitors(self, step_id, period, column="visitors"):
        statement = f"select period_start, {column} from funnel_step_period_visitors where funnel_step_id = %s"
        return dict(self.execute_sql(f"{statement} and period = %s", step_id, period))

    def read_all_visitor_rows(self):
        tables = ("funnel_step_visitors", "funnel_step_period_visitors")
        return [self.execute_sql(f"select * from {table} order by 1, 2, 3") for table in tables]


class SourceHarness:
    """Calls a source as its DAG does: each task has its own session, and jobs pass through JSON.

    A subclass sets `source_type`, `connect`, `schema`, `clock`, `sleep_durations` and the settings in `options`.
    """

    pipeline = Pipeline()

    def open_connection(self):
        """Return a task's connection. A test may replace this, to put a pooler in between."""
        return self.connect()

    def build_settings(self):
        # Breakdowns are off unless a test lists them, because they double the requests of a step.
        funnels = {"breakdowns": [], **self.options.get("funnels", {})}
        return Settings.for_pipeline(self.pipeline, {"schema": self.schema, **self.options, "funnels": funnels})

    def create_run_request(self, **options):
        return RunRequest(**{"logical_time": self.clock(), "requested_at": self.clock()} | options)

    @contextmanager
    def open_context(self, run=None):
        with open_warehouse(self.open_connection, self.schema) as db:
            yield LoadContext(
                db,
                self.build_settings(),
                run or self.create_run_request(),
                NoConnections(),
                self.clock,
                self.build_settings,
                self.sleep_durations.append,
            )

    @contextmanager
    def open_source(self, run=None):
        with self.open_context(run) as context, closing(self.source_type(context)) as source:
            yield source

    def plan_jobs(self, run=None, selected_names=()):
        with self.open_source(run) as source:
            plan = source.plan_jobs(selected_names)
        self.alerts = plan.alerts
        return list(map(self.source_type.job_type.model_validate_json, serialize_jobs(plan.jobs)))

    def run_job(self, run, job):
        with self.open_source(run) as source:
            return source.run_job(job)

    def run_jobs(self, selected_names=(), **options):
        """Plan and run all jobs of one run, and return the results by job name."""
        run = self.create_run_request(**options)
        return {job.name: self.run_job(run, job) for job in self.plan_jobs(run, selected_names)}


class Funnel(SourceHarness, Database):
    """`web_funnel` on one property of the fake GA4 server."""

    source_type = FunnelSource

    def __init__(self, url, ga, clock):
        super().__init__(url)
        self.migrate()
        self.ga, self.clock, self.sleep_durations = ga, clock, []
        self.options = {"property_id": PROPERTY_ID, "history_start": date(2026, 2, 1)}
        self.site = ga.add_property(PROPERTY_ID, make_default_events())

    def set_events(self, events):
        self.site.set_events(make_events(events))

    def add_table_step(self, name, table, date_column, user_column, **columns):
        """Add a step that counts a table of this schema, and allow that table in the settings."""
        source_table = f"{self.schema}.{table}"
        self.options.setdefault("funnels", {}).setdefault("tables", []).append(source_table)
        return self.add_step(
            name, None, source_table=source_table, date_column=date_column, user_column=user_column, **columns
        )

    def list_step_calls(self):
        return [call for call in self.ga.calls if is_step_call(call)]

    def get_last_requested_range(self):
        """Return the first and last date of the latest call for a step."""
        [date_range] = self.list_step_calls()[-1].reports[0].date_ranges
        return date.fromisoformat(date_range.start_date), date.fromisoformat(date_range.end_date)


def get_midnight(day, time_zone=UTC):
    return datetime(day.year, day.month, day.day, tzinfo=time_zone)


def is_step_call(call):
    return len(call.reports) > 1 or any(report.HasField("dimension_filter") for report in call.reports)
