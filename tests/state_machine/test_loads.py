"""Random histories of edits, source changes and faults, through the real runner, Postgres and the fake servers.

After every task, no exact row has a count that the source never had, and no exact row was replaced by a worse one.
After a final clean run, the item equals a fresh load wherever the source still has the data.
"""

import sys
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import HealthCheck, Phase, event, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from sandbox.ads import FakeAdsServer
from sandbox.ga4 import FakeGA4Server
from tests.state_machine.faults import Fault, inject_fault
from tests.state_machine.harnesses import ITEM_NAME, AdsHarness, ReportHarness, StepHarness
from tests.state_machine.model import (
    DEFINITIONS,
    HISTORY_START,
    INEXACT_FLAGS,
    LOOKBACK_DAYS,
    MAX_LEVEL,
    Period,
    Row,
    Snapshot,
    find_unjustified_rows,
    get_count,
    is_valid_replacement,
)
from webfunnel.dates import DAY, DateRange
from webfunnel.loads import date_loads
from webfunnel.loads.targets import split_into_chunks
from webfunnel.problems import RetryableError, RetryAfterError

START_TIME = datetime(2026, 3, 4, 6, tzinfo=UTC)
MAX_CHUNK_DAYS = 12
RETRY_DELAY = timedelta(minutes=5)

machines = st.runner()
date_ranges = st.builds(
    lambda machine, age, length: DateRange(
        max(HISTORY_START, machine.yesterday - (age + length - 1) * DAY), machine.yesterday - age * DAY
    ),
    machines,
    age=st.sampled_from([0, 1, 3, 6, 11, 20, 26]),
    length=st.sampled_from([1, 2, 9, 30]),
).filter(len)
quality_flags = st.none() | machines.flatmap(lambda machine: st.sampled_from(machine.harness.quality_flags or [None]))
faults = st.one_of(
    st.none(),
    st.builds(Fault, st.sampled_from(["quota", "kill_at_request"]), st.sampled_from(range(5))),
    st.builds(Fault, st.just("kill_at_statement"), st.sampled_from(range(60))),
)


class LoadMachine(RuleBasedStateMachine):
    def __init__(self, harness):
        super().__init__()
        self.harness, self.clock = harness, harness.clock
        self.clock.now = self.latest_time = START_TIME
        self.definition, self.is_extended = 0, False
        self.levels = {}  # the source's activity on each date that it has
        self.snapshots = []
        self.seen_dates = set()  # dates that a coverage request has returned
        self.stale_dates = set()  # dates before the lookback that only a reload corrects
        self.interrupted_task = None
        self.add_source_dates(DateRange(HISTORY_START, self.yesterday))
        harness.define_item(ITEM_NAME, self.definition, self.is_extended)

    @property
    def yesterday(self):
        return self.clock.now.date() - DAY

    @property
    def dates_before_lookback(self):
        return set(DateRange(HISTORY_START, self.latest_time.date() - (LOOKBACK_DAYS + 1) * DAY))

    @initialize(flag=quality_flags, fault=faults)
    def run_first_load(self, flag, fault):
        self.run_daily_load(flag, fault)

    @rule(flag=quality_flags, fault=faults)
    def run_daily_load(self, flag=None, fault=None):
        self.start_run(self.harness.create_run_request(), flag, fault)

    @rule(dates=date_ranges)
    def lose_source_dates_after_planning(self, dates):
        self.start_run(self.harness.create_run_request(), None, None, dates)

    @rule(dates=date_ranges, flag=quality_flags, fault=faults)
    def reload_dates(self, dates, flag=None, fault=None):
        self.start_run(self.harness.create_run_request(start_date=dates.first, end_date=dates.last), flag, fault)

    @precondition(lambda self: self.interrupted_task)
    @rule(flag=quality_flags, fault=faults)
    def retry_task(self, flag, fault):
        """Try the task again with its original plan, as Airflow does, whatever has happened since."""
        run, job, retry_at = self.interrupted_task
        self.interrupted_task = None
        self.set_clock(max(self.clock.now + RETRY_DELAY, retry_at))
        self.prepare_source(flag)
        self.run_task(run, job, fault)

    @rule()
    def edit_filter(self):
        self.definition = 1 - self.definition
        self.harness.define_item(ITEM_NAME, self.definition, self.is_extended)

    @precondition(lambda self: not self.is_extended)
    @rule()
    def extend_definition(self):
        """Make an edit under which the stored counts remain valid."""
        self.is_extended = True
        self.harness.define_item(ITEM_NAME, self.definition, self.is_extended)

    @rule(dates=date_ranges, level=st.integers(0, MAX_LEVEL))
    def revise_source_dates(self, dates, level):
        self.set_levels(self.levels | dict.fromkeys(dates, level))
        self.stale_dates |= self.dates_before_lookback.intersection(dates)

    @rule(dates=date_ranges)
    def lose_source_dates(self, dates):
        self.set_levels({day: level for day, level in self.levels.items() if day not in dates})

    @rule(retention_days=st.sampled_from([2, 10, 25]))
    def prune_source(self, retention_days):
        self.lose_source_dates(DateRange(HISTORY_START, self.yesterday - retention_days * DAY))

    @rule(table=machines.flatmap(lambda machine: st.sampled_from([*machine.harness.date_columns])), dates=date_ranges)
    def delete_rows(self, table, dates):
        self.harness.delete_rows(table, dates)

    @rule(hours=st.sampled_from([24, 3, 72, 12 * 24, -9]))
    def move_clock(self, hours):
        self.set_clock(self.clock.now + timedelta(hours=hours))

    def teardown(self):
        if not sys.exception():  # otherwise a second failure would hide the first
            self.check_convergence()
        self.harness.execute_sql(f"drop schema {self.harness.schema} cascade")

    def check_convergence(self):
        """Compare with a fresh load: after a daily run except on `stale_dates`, and after a reload on all dates."""
        self.set_clock(self.latest_time + timedelta(hours=2))  # the quota has been refilled
        self.interrupted_task = None
        self.run_daily_load()
        rows_after_daily_run = self.harness.read_rows(ITEM_NAME)
        if self.stale_dates:
            self.reload_dates(DateRange(HISTORY_START, self.yesterday))
        assert not self.interrupted_task

        self.harness.define_item("fresh", self.definition, self.is_extended)
        self.harness.run_jobs(["fresh"])
        fresh_rows, available_dates = self.harness.read_rows("fresh"), self.levels.keys() & self.list_history()
        for day in available_dates:
            fresh_row = fresh_rows.get(Period("day", day))
            assert (fresh_row.count if fresh_row else 0) == get_count(self.levels[day], self.definition), day
        for rows, dates in (
            (rows_after_daily_run, available_dates - self.stale_dates),
            (self.harness.read_rows(ITEM_NAME), available_dates),
        ):
            assert self.select_rows(rows, dates) == self.select_rows(fresh_rows, dates)

    def start_run(self, run, flag, fault, dates_lost_after_planning=None):
        self.prepare_source(flag)
        for job in self.harness.plan_jobs(run, [ITEM_NAME]):
            # A date that every coverage response omitted is indistinguishable from one that never had data.
            returned_dates = self.harness.read_covered_dates() if flag in INEXACT_FLAGS else self.list_history()
            self.seen_dates |= self.levels.keys() & returned_dates
            if dates_lost_after_planning:
                self.lose_source_dates(dates_lost_after_planning)
                self.prepare_source(flag)
            self.run_task(run, job, fault)

    def run_task(self, run, job, fault):
        """Run one try of a task, and check the rows before and after it against the model."""
        old_rows = self.harness.read_rows(ITEM_NAME)
        if find_unjustified_rows(old_rows, self.snapshots, self.definition):
            old_rows = {}  # they have the other definition, so the task may remove them
        snapshot = Snapshot(self.definition, self.levels, frozenset(self.seen_dates - self.levels.keys()))
        self.snapshots.append(snapshot)

        try:
            with inject_fault(self.harness, fault):
                self.harness.run_job(run, job)
        except (RetryableError, RetryAfterError) as error:
            if not fault:
                raise
            self.interrupted_task = run, job, getattr(error, "retry_at", self.clock.now)
            event(f"interrupted by {fault.kind}")

        rows = self.harness.read_rows(ITEM_NAME)
        unjustified_rows = [find_unjustified_rows(rows, self.snapshots, definition) for definition in DEFINITIONS]
        assert not all(unjustified_rows), f"no one definition gave these rows: {min(unjustified_rows, key=len)}"
        for period, old_row in old_rows.items():
            if old_row.is_exact and old_row.count:
                new_row = rows.get(period, Row(old_row.dates, 0))
                assert is_valid_replacement(old_row, new_row, snapshot), f"{old_row} was replaced by {new_row}"

    def prepare_source(self, flag):
        if not self.is_source_current:  # deferred to here, because the fake server's import is slow
            self.harness.set_source_data(self.levels)
            self.is_source_current = True
        self.harness.set_quality_flag(flag)
        if flag:
            self.stale_dates |= self.dates_before_lookback

    def set_clock(self, now):
        """Move the clock, and give the source data for the dates that end for the first time."""
        self.add_source_dates(DateRange(self.latest_time.date(), now.date() - DAY))
        self.clock.now, self.latest_time = now, max(self.latest_time, self.clock.now, now)

    def add_source_dates(self, dates):
        if dates:
            self.set_levels(self.levels | {day: day.toordinal() % (MAX_LEVEL + 1) for day in dates})

    def set_levels(self, levels):
        self.levels, self.is_source_current = levels, False

    def list_history(self):
        return list(DateRange(HISTORY_START, self.yesterday))

    def select_rows(self, rows, dates):
        """Return the rows of the periods whose complete dates are all in `dates`."""
        return {period: row for period, row in rows.items() if set(period.dates.truncate_at(self.yesterday)) <= dates}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("example_count", "step_count", "phases"),
    [
        pytest.param(8, 12, [Phase.generate], id="short"),
        pytest.param(40, 20, [Phase.generate], id="long", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    ("harness_type", "server_type", "host_variable"),
    [
        pytest.param(StepHarness, FakeGA4Server, "GA4_EMULATOR_HOST", id="step"),
        pytest.param(ReportHarness, FakeGA4Server, "GA4_EMULATOR_HOST", id="report"),
        pytest.param(AdsHarness, FakeAdsServer, "GOOGLE_ADS_EMULATOR_HOST", id="ads"),
    ],
)
def test_no_history_stores_a_wrong_value_or_loses_a_right_one(
    warehouse_url, clock, monkeypatch, harness_type, server_type, host_variable, example_count, step_count, phases
):
    # With the real chunk sizes, a history this short would never be interrupted between two chunks.
    monkeypatch.setattr(
        date_loads,
        "split_into_chunks",
        lambda dates, get_period, max_days: split_into_chunks(dates, get_period, min(max_days, MAX_CHUNK_DAYS)),
    )
    with server_type(clock) as server:
        monkeypatch.setenv(host_variable, server.host)
        run_state_machine_as_test(
            lambda: LoadMachine(harness_type(warehouse_url, server, clock)),
            settings=settings(
                max_examples=example_count,
                stateful_step_count=step_count,
                phases=phases,
                report_multiple_bugs=False,
                suppress_health_check=list(HealthCheck),
            ),
        )
