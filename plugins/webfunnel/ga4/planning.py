"""Plan, run and check the jobs that read one GA4 property: funnel steps, campaign splits and reports."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import TypeVar
from zoneinfo import ZoneInfo

from webfunnel.dates import DAY, DateRange
from webfunnel.filters import FieldCatalog
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.properties import fetch_property_coverage, refresh_catalog
from webfunnel.ga4.time_zones import read_cached_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DateLoad, Rows, find_data_gap_start, run_date_load
from webfunnel.loads.planner import DatePlanner, JobGroup, SourceCoverage
from webfunnel.loads.plans import DateJob
from webfunnel.loads.results import LoadResult
from webfunnel.loads.source import CheckResult, run_check
from webfunnel.loads.targets import LoadTarget, LookbackPolicy

# Assumed until GA4 has reported a property's time zone. Its day ends first, so no requested date is rejected early.
EARLIEST_TIME_ZONE = ZoneInfo("Pacific/Kiritimati")


class PropertyJob(DateJob):
    """A job on one property."""

    key: str
    """The `item` of its load state."""
    property_id: int


PropertyJobType = TypeVar("PropertyJobType", bound=PropertyJob)


@dataclass(frozen=True)
class GA4Property:
    """One property, during one run."""

    context: LoadContext
    client: GA4Client
    property_id: int

    @cached_property
    def catalog(self) -> FieldCatalog:
        """The property's fields. They are fetched once per run, and cached in the warehouse for its other tasks."""
        context = self.context
        return refresh_catalog(context.db, self.client, self.property_id, context.run.requested_at, context.clock())

    def plan_jobs(
        self, jobs: Sequence[PropertyJobType], build_target: Callable[[PropertyJobType, FieldCatalog], LoadTarget]
    ) -> list[PropertyJobType]:
        """Return the jobs that have pending dates, with one coverage request for all of them."""
        catalog = self.catalog
        return self._create_planner().plan_jobs(jobs, lambda job: build_target(job, catalog))

    def run_job(self, job: PropertyJob, load: DateLoad[Rows]) -> LoadResult:
        """Load the job's pending dates, and warn if the property has stopped receiving data."""
        self.client.pop_warnings()  # those of other jobs
        if not (plan := self._create_planner().resolve_plan(job, load.target)):
            return LoadResult(name=job.name)
        result = run_date_load(self.context, load, plan, self._fetch_lost_ranges)
        result.warnings.extend(self.client.pop_warnings())
        if isinstance(load.target.policy, LookbackPolicy) and (gap_start := find_data_gap_start(result)):
            result.warnings.insert(0, f"The source has no data at all from {gap_start} on. Check the site's tracking.")
        return result

    def check_access(self) -> CheckResult:
        """Fetch the catalog and the last week's coverage. Afterwards, the property's time zone is cached."""

        def describe_property() -> tuple[str, bool]:
            _ = self.catalog
            self.client.pop_warnings()  # those of other checks
            time_zone, ranges, _ = self._fetch_coverage(self.context.clock().date() - 7 * DAY)
            latest_data = f"data through {ranges[-1].last}" if ranges else "no recent data"
            warnings = self.client.pop_warnings()
            return ". ".join([f"time zone {time_zone.key}, {latest_data}", *warnings]), bool(warnings)

        return run_check(f"GA4 property {self.property_id}", describe_property)

    def _create_planner(self) -> DatePlanner:
        time_zone = read_cached_time_zone(self.context.db, self.property_id) or EARLIEST_TIME_ZONE
        return DatePlanner(self.context, time_zone, self._fetch_coverage)

    def _fetch_coverage(self, first_date: date) -> SourceCoverage:
        return fetch_property_coverage(self.context.db, self.client, self.property_id, first_date, self.context.clock())

    def _fetch_lost_ranges(self, first_date: date) -> Sequence[DateRange]:
        # This may use the quota reserve. Waiting would discard a chunk, and each retry might stop at the same point.
        limiter = self.client.quota
        self.client.quota = replace(limiter, reserve=0)
        try:
            return self._fetch_coverage(first_date).lost_ranges
        finally:
            self.client.quota = limiter


def group_jobs_by_property(
    context: LoadContext,
    client: GA4Client,
    jobs: Iterable[PropertyJobType],
    build_target: Callable[[PropertyJobType, FieldCatalog], LoadTarget],
) -> list[JobGroup[PropertyJobType]]:
    """Return one group per property, so that an error on one property does not delay the others."""
    jobs_by_property: dict[int, list[PropertyJobType]] = defaultdict(list)
    for job in jobs:
        jobs_by_property[job.property_id].append(job)
    return [
        JobGroup(
            partial(GA4Property(context, client, property_id).plan_jobs, property_jobs, build_target), property_jobs
        )
        for property_id, property_jobs in jobs_by_property.items()
    ]
