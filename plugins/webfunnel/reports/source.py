"""The source of `ga4_reports`: one job per report and property."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from webfunnel.dates import get_local_date
from webfunnel.filters import FieldCatalog
from webfunnel.ga4.client import create_ga4_client
from webfunnel.ga4.planning import GA4Property, PropertyJob, group_jobs_by_property
from webfunnel.ga4.properties import read_cached_currency
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DateLoad
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.planner import JobGroup, plan_job_groups
from webfunnel.loads.results import LoadResult
from webfunnel.loads.runner import build_discarded_result
from webfunnel.loads.source import CheckResult, JobPlan, Source, run_check
from webfunnel.loads.state import delete_state_of_dropped_tables, read_load_state
from webfunnel.problems import Problem
from webfunnel.reports.compatibility import check_compatibility
from webfunnel.reports.fetch import CurrencyChangedError
from webfunnel.reports.incremental import IncrementalLoad
from webfunnel.reports.property_report import PropertyReport
from webfunnel.reports.query import build_report_query, is_incremental
from webfunnel.reports.snapshot import SnapshotLoad
from webfunnel.reports.spec import LOAD_KIND, TOTALS_SUFFIX, ReportSpec, read_table_specs


class ReportJob(PropertyJob):
    """Loads one report on one property."""

    @property
    def report_name(self) -> str:
        return self.key.rpartition(" ")[0].removeprefix("report_")


class ReportSource(Source[ReportJob]):
    """Loads each report in the settings into its own table."""

    job_type = ReportJob

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.client = create_ga4_client(context)
        self.specs = read_table_specs(context.settings)

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[ReportJob]:
        context, settings = self.context, self.context.settings
        delete_state_of_dropped_tables(context.db, LOAD_KIND)
        jobs, invalid_jobs = [], []
        totals_names = [name + TOTALS_SUFFIX for name in selected_names if name + TOTALS_SUFFIX in self.specs]
        for name in self.specs.select_names([*selected_names, *totals_names]):
            if isinstance(spec := self.specs[name], Problem):
                invalid_jobs.append(_create_job(name, settings.property_id))
            elif is_incremental(spec) or not context.run.is_backfill:  # a backfill never replaces a snapshot
                has_many_properties = len(spec.property_id) > 1
                jobs += [
                    _create_job(name, property_id, has_many_properties)
                    for property_id in spec.get_property_ids(settings)
                ]
        groups = group_jobs_by_property(
            context, self.client, jobs, lambda job, catalog: _create_load(self._create_report(job, catalog)).target
        )
        if invalid_jobs:
            groups.append(JobGroup(lambda: invalid_jobs, invalid_jobs))
        return JobPlan(plan_job_groups(groups, limit_hint="List fewer reports or properties in the settings."))

    def run_job(self, job: ReportJob) -> LoadResult:
        # The settings may have changed since planning. An invalid report raises its error here.
        spec = self.specs.get_spec(job.report_name) if job.report_name in self.specs else None
        if not spec or job.property_id not in spec.get_property_ids(self.context.settings):
            return build_discarded_result(job.name)
        ga4_property = GA4Property(self.context, self.client, job.property_id)
        report = self._create_report(job, ga4_property.catalog)
        currency = None
        if report.query.has_currency:
            currency = read_cached_currency(self.context.db, job.property_id)
        try:
            result = _run_report_job(ga4_property, job, replace(report, currency=currency))
        except CurrencyChangedError as error:  # since the job was planned
            result = _run_report_job(ga4_property, job, replace(report, currency=error.currency))
        result.warnings += report.query.warnings
        if result.days.keys() - {DayStatus.STALE_FETCH}:
            result.summary = f"{spec.table}: {result.rows_fetched:,} rows fetched, {result.rows_changed:,} changed"
        return result

    def run_checks(self) -> Iterator[CheckResult]:
        specs_by_property: dict[int, list[ReportSpec]] = {}
        for name, spec in self.specs.items():
            if isinstance(spec, Problem):
                yield CheckResult(f"Report {name}", spec)
                continue
            for property_id in spec.get_property_ids(self.context.settings):
                specs_by_property.setdefault(property_id, []).append(spec)
        for property_id, specs in specs_by_property.items():
            ga4_property = GA4Property(self.context, self.client, property_id)
            yield (access := ga4_property.check_access())
            for spec in specs if access.status == "ok" else ():
                yield run_check(f"Report {spec.name}", partial(self._check_report, ga4_property, spec))

    def close(self) -> None:
        self.client.close()

    def _create_report(self, job: ReportJob, catalog: FieldCatalog) -> PropertyReport:
        spec = self.specs.get_spec(job.report_name)
        return PropertyReport(self.context, self.client, job.name, spec, job.property_id, catalog)

    def _check_report(self, ga4_property: GA4Property, spec: ReportSpec) -> tuple[str, bool]:
        context = self.context
        query = build_report_query(spec, context.settings, ga4_property.catalog)
        today = get_local_date(context.clock(), get_time_zone(context.db, context.settings, ga4_property.property_id))
        for date_range in spec.date_ranges:
            date_range.resolve_dates(today)  # raises if it ends before it starts
        check_compatibility(self.client, ga4_property.property_id, query)
        column_names = ", ".join(column.name for column in query.columns)
        return " ".join([f"{spec.table} ({column_names}).", *query.warnings]), bool(query.warnings)


def _create_job(report_name: str, property_id: int, has_many_properties: bool = False) -> ReportJob:
    name = f"{report_name} ({property_id})" if has_many_properties else report_name
    return ReportJob(name=name, key=f"report_{report_name} {property_id}", property_id=property_id)


def _run_report_job(ga4_property: GA4Property, job: ReportJob, report: PropertyReport) -> LoadResult:
    """Run the job in `report.currency`. If stored rows have another currency, that includes the whole history."""
    load = _create_load(report)
    planned_dates = {day for date_range in job.load_plan.pending for day in date_range} if job.load_plan else set()
    has_currency_changed = report.adopt_currency(planned_dates)
    if report.currency and is_incremental(report.spec):
        # The plan predates the change, which an earlier attempt of this task may have recorded.
        state = read_load_state(report.context.db, load.target.key)
        if not all(day in planned_dates or load.target.has_same_rows(entry) for day, entry in state.items()):
            job = job.model_copy(update={"load_plan": None})
    result = ga4_property.run_job(job, load)
    if has_currency_changed:
        result.warnings.insert(0, f"The property's currency changed to {report.currency}, so the report was reloaded.")
    return result


def _create_load(report: PropertyReport) -> DateLoad[Any]:
    return IncrementalLoad(report) if is_incremental(report.spec) else SnapshotLoad(report)
