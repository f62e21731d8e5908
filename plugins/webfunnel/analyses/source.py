"""The source of `funnel_analyses`: one job per saved analysis whose events or definition have changed."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import partial

from webfunnel.analyses.analysis_load import AnalysisLoad, compute_version
from webfunnel.analyses.breakdowns import compile_keys
from webfunnel.analyses.funnel_steps import FunnelSteps
from webfunnel.analyses.saved import read_analysis_specs
from webfunnel.analyses.specs import Funnel
from webfunnel.analyses.tables import read_stored_versions
from webfunnel.dates import EARLIEST_DATE, get_day_range
from webfunnel.engines.dialects import DUCKDB
from webfunnel.export.state import StoredDay, read_stored_days
from webfunnel.loads.context import LoadContext
from webfunnel.loads.planner import JobGroup, plan_job_groups
from webfunnel.loads.results import LoadResult
from webfunnel.loads.runner import build_discarded_result, run_load
from webfunnel.loads.source import CheckResult, Job, JobPlan, Source, run_check
from webfunnel.problems import Problem


class AnalysisSource(Source[Job]):
    """Computes the entries under `analyses` in the settings, and stores their rows in the warehouse."""

    job_type = Job

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.specs = read_analysis_specs(context.settings)

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[Job]:
        """Return the jobs of the outdated analyses, or of all in a manual run. Delete the rows of removed analyses."""
        db = self.context.db
        # An invalid entry may be a stored analysis with a mistyped name, so nothing is deleted while there is one.
        if not selected_names and not any(isinstance(spec, Problem) for spec in self.specs.values()):
            db.execute_file("analyses/delete_removed_analyses", names=list(self.specs))
        stored_days, stored_versions = read_stored_days(db), read_stored_versions(db)

        def plan_job(job: Job) -> list[Job]:
            load = self._create_load(job.name, stored_days)
            is_pending = load and (self.context.run.is_manual or load.version != stored_versions.get(job.name))
            return [job] if is_pending else []

        jobs = [Job(name=name) for name in self.specs.select_names(selected_names)]
        groups = [JobGroup(partial(plan_job, job), [job]) for job in jobs]
        return JobPlan(plan_job_groups(groups, limit_hint="List fewer entries under analyses."))

    def run_job(self, job: Job) -> LoadResult:
        if job.name not in self.specs:
            return build_discarded_result(job.name)
        # The state is read before the events, so a date that changes during the fetch leaves the analysis pending.
        load = self._create_load(job.name, read_stored_days(self.context.db))
        return run_load(self.context, load) if load else LoadResult(name=job.name)

    def run_checks(self) -> Iterator[CheckResult]:
        for name in self.specs:
            yield run_check(f"Analysis {name}", partial(self._check_definition, name))

    def close(self) -> None:
        """Do nothing: each fetch closes the clients that it opens."""

    def _create_load(self, name: str, stored_days: Mapping[date, StoredDay]) -> AnalysisLoad | None:
        """Return the load of the analysis `name`, or None while the export that it reads has no dates."""
        saved, now = self.specs.get_spec(name), self.context.clock()
        version = compute_version(self.context, saved, stored_days, now)
        return AnalysisLoad(self.context, saved, stored_days, version, now) if version else None

    def _check_definition(self, name: str) -> tuple[str, bool]:
        saved = self.specs.get_spec(name)
        spec = saved.build_spec(get_day_range(EARLIEST_DATE), self.context.db, self.context.settings)
        compile_keys(saved.by, lambda field_name: "null", DUCKDB)  # parsing an expression requires an extra
        if isinstance(spec, Funnel):
            FunnelSteps(spec, self.context.settings.field_map)
        return f"a valid {saved.kind}; its event and field names are checked when it runs", False
