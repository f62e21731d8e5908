"""Plan the jobs of a run. An error in planning one item affects no other item."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from webfunnel.dates import DateRange, get_last_complete_date, get_local_date, group_consecutive_dates
from webfunnel.loads.context import LoadContext
from webfunnel.loads.plans import DateJob, LoadPlan
from webfunnel.loads.row_counts import verify_row_counts
from webfunnel.loads.source import JobType
from webfunnel.loads.state import LoadState, read_load_state
from webfunnel.loads.targets import LoadTarget, LookbackPolicy, find_pending_dates
from webfunnel.problems import TRANSIENT_ERRORS, Problem

MAX_JOBS = 1_000  # Airflow maps at most 1,024 tasks

DateJobType = TypeVar("DateJobType", bound=DateJob)


@dataclass(frozen=True)
class JobGroup(Generic[JobType]):
    """Jobs that are planned together, such as those of one property or account."""

    plan_jobs: Callable[[], Iterable[JobType]]
    """Returns the jobs that have pending work."""
    fallback_jobs: Sequence[JobType]
    """Run instead if `plan_jobs` raises. Each repeats the planning in its own task, which waits, retries or fails."""


def plan_job_groups(groups: Sequence[JobGroup[JobType]], limit_hint: str) -> list[JobType]:
    """Return the jobs of all groups. `limit_hint` says how to reduce their number below `MAX_JOBS`.

    If every group has a transient error, the first is raised, so that one task waits instead of all.
    """
    jobs: list[JobType] = []
    transient_errors: list[Problem] = []
    for group in groups:
        try:
            jobs += list(group.plan_jobs())
        except Problem as error:
            jobs += group.fallback_jobs
            if isinstance(error, TRANSIENT_ERRORS):
                transient_errors.append(error)
    if groups and len(transient_errors) == len(groups):
        raise transient_errors[0]
    if len(jobs) > MAX_JOBS:
        raise Problem(f"The run has {len(jobs)} jobs, more than the limit of {MAX_JOBS} tasks.", limit_hint)
    return jobs


class SourceCoverage(NamedTuple):
    """A source's time zone, and the ranges of complete dates on which it has any data."""

    time_zone: ZoneInfo
    ranges: Sequence[DateRange]
    lost_ranges: Sequence[DateRange] = ()
    """Dates on which it had data in an earlier run, and no longer has any."""


@dataclass(frozen=True)
class DatePlanner:
    """Plans the targets of one property, account or table."""

    context: LoadContext
    time_zone: ZoneInfo
    """The source's, or an assumption if `fetch_coverage` returns it."""
    fetch_coverage: Callable[[date], SourceCoverage] | None = None
    """Called once for all targets, with the first date that they need, and only if a date is pending."""

    def plan_jobs(
        self, jobs: Sequence[DateJobType], build_target: Callable[[DateJobType], LoadTarget]
    ) -> list[DateJobType]:
        """Return the jobs that have pending dates, with their plans. A job with an invalid definition gets no plan."""
        targets: dict[int, LoadTarget] = {}
        for index, job in enumerate(jobs):
            with suppress(Problem):
                targets[index] = build_target(job)
        plans = self._build_plans(list(targets.values()))
        return [
            _attach_plan(job, targets[index], plans[targets[index]]) if index in targets else job
            for index, job in enumerate(jobs)
            if index not in targets or targets[index] in plans
        ]

    def resolve_plan(self, job: DateJob, target: LoadTarget) -> LoadPlan | None:
        """Return the job's plan, or None if nothing is pending.

        The job is planned again if it has no plan, or if its definition, time zone or date has changed since then.
        """
        now, plan = self.context.clock(), job.load_plan
        current = (target.definition_hash, self.time_zone, get_last_complete_date(now, self.time_zone))
        if plan and (plan.definition_hash, plan.time_zone, plan.last_complete_date) == current:
            return plan
        return self._build_plans([target]).get(target)

    def _build_plans(self, targets: Sequence[LoadTarget]) -> dict[LoadTarget, LoadPlan]:
        context, now = self.context, self.context.clock()
        states = {target: self._read_verified_state(target) for target in targets}

        def find_dates_by_target(time_zone: ZoneInfo) -> Mapping[LoadTarget, set[date]]:
            return {
                target: dates
                for target, state in states.items()
                if (dates := find_pending_dates(target, state, context.run, time_zone, now))
            }

        coverage, dates_by_target = SourceCoverage(self.time_zone, ()), find_dates_by_target(self.time_zone)
        if dates_by_target and self.fetch_coverage:
            first_dates = [self._get_first_date(target, dates) for target, dates in dates_by_target.items()]
            coverage = self.fetch_coverage(min(first_dates))
            if coverage.time_zone != self.time_zone:
                dates_by_target = find_dates_by_target(coverage.time_zone)
        return {
            target: LoadPlan(
                definition_hash=target.definition_hash,
                pending=group_consecutive_dates(dates),
                time_zone=coverage.time_zone,
                coverage=coverage.ranges,
                lost_ranges=coverage.lost_ranges,
                last_complete_date=get_last_complete_date(now, coverage.time_zone),
            )
            for target, dates in dates_by_target.items()
        }

    def _read_verified_state(self, target: LoadTarget) -> LoadState:
        """Return the target's load state, after making the dates whose rows have been deleted pending."""
        db = self.context.db
        if self.context.run.is_reload:  # it loads the requested dates, whichever others have lost rows
            return read_load_state(db, target.key)
        with db.transaction():
            db.acquire_advisory_lock(target.key.lock_name)  # so that no write commits between the two reads
            state = read_load_state(db, target.key)
            return verify_row_counts(db, target, state, state.keys())

    def _get_first_date(self, target: LoadTarget, pending_dates: set[date]) -> date:
        """Return the first date that the target's fetches will read."""
        first_date = min(pending_dates)
        if isinstance(target.policy, LookbackPolicy):
            return target.policy.get_period(first_date).first
        with suppress(Problem):  # the job's own task reports an invalid range
            ranges = target.policy.list_ranges(get_local_date(self.context.logical_time, self.time_zone))
            return min([first_date, *(date_range.first for date_range in ranges)])
        return first_date


def _attach_plan(job: DateJobType, target: LoadTarget, plan: LoadPlan) -> DateJobType:
    is_incremental = isinstance(target.policy, LookbackPolicy)
    days = str(DateRange(plan.pending[0].first, plan.pending[-1].last)) if is_incremental else ""
    return job.model_copy(update={"load_plan": plan, "days": days})
