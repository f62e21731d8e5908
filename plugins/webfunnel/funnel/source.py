"""The source of `web_funnel`: one job per active step, and one per campaign split."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from webfunnel.dates import get_last_complete_date
from webfunnel.filters import FieldCatalog
from webfunnel.funnel.alerts import list_ga4_step_warnings, list_table_step_warnings
from webfunnel.funnel.breakdowns import add_breakdowns, find_unknown_dimensions
from webfunnel.funnel.campaigns import CampaignSplitLoad, add_campaign_revenue
from webfunnel.funnel.preview import preview_query, preview_step
from webfunnel.funnel.step_loads import GA4StepLoad, TableStepLoad
from webfunnel.funnel.step_sync import sync_steps_file
from webfunnel.funnel.steps import (
    Step,
    build_step_query,
    find_unused_campaign_splits,
    get_display_names,
    get_property_id,
    is_split_by_campaign,
    read_active_steps,
    read_steps,
)
from webfunnel.funnel.stored_counts import read_superseded_dates
from webfunnel.funnel.validation import create_step_validator
from webfunnel.ga4.client import create_ga4_client
from webfunnel.ga4.planning import GA4Property, PropertyJob, group_jobs_by_property
from webfunnel.ga4.time_zones import get_time_zone
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import run_date_load
from webfunnel.loads.planner import DatePlanner, JobGroup, plan_job_groups
from webfunnel.loads.results import LoadResult
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING, build_discarded_result
from webfunnel.loads.source import CheckResult, JobPlan, Source, run_check
from webfunnel.loads.state import read_load_state
from webfunnel.loads.targets import LoadTarget
from webfunnel.problems import Problem

STEPS_FILE_KEY = "steps_file"


class StepJob(PropertyJob):
    """Loads a step's visitors, or their split by campaign."""

    @property
    def funnel_step_id(self) -> int:
        return int(self.key.partition(" ")[0])

    @property
    def is_campaign_split(self) -> bool:
        return self.key != str(self.funnel_step_id)


class FunnelSource(Source[StepJob]):
    """Counts each step's visitors, in GA4 or in a warehouse table."""

    job_type = StepJob

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.client = create_ga4_client(context)

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[StepJob]:
        context, settings = self.context, self.context.settings
        sync_jobs = self._sync_steps()
        names = get_display_names(read_active_steps(context.db, selected_names))
        steps_by_id = {step.funnel_step_id: step for step in names}

        def build_target(job: StepJob, catalog: FieldCatalog) -> LoadTarget:
            return self._create_ga4_load(job, steps_by_id[job.funnel_step_id], catalog).target

        ga4_jobs = [self._create_job(step, name) for step, name in names.items() if not step.is_from_table]
        ga4_jobs += [
            self._create_split_job(step, name) for step, name in names.items() if is_split_by_campaign(step, settings)
        ]
        # GA4 steps come first, because planning them caches the time zones that table steps need.
        groups = group_jobs_by_property(context, self.client, ga4_jobs, build_target)
        groups += [self._create_table_group(step, name) for step, name in names.items() if step.is_from_table]
        return JobPlan(sync_jobs + plan_job_groups(groups, limit_hint="List fewer funnels under funnels.by_campaign."))

    def run_job(self, job: StepJob) -> LoadResult:
        if job.key == STEPS_FILE_KEY:
            sync_steps_file(self.context, create_step_validator(self.context))
            return LoadResult(name=job.name, summary="Applied. The next run loads the steps that changed.")
        # The step is read again: a job can wait for hours, and a failed one is cleared after its filter is fixed.
        if not (step := self._read_step(job)):
            result = build_discarded_result(job.name)
        elif step.is_from_table:
            result = self._load_table_step(job, step)
        else:
            result = self._load_ga4_step(job, step)
        result.noun = "campaign split" if job.is_campaign_split else ""
        return result

    def run_checks(self) -> Iterator[CheckResult]:
        settings = self.context.settings
        names = get_display_names(read_active_steps(self.context.db))
        if settings.funnels.steps_file:
            yield run_check("Steps file", self._check_steps_file)
        yield CheckResult("Steps", f"active steps: {len(names)}")
        property_ids = {step: get_property_id(step, settings) for step in names if not step.is_from_table}
        for property_id in dict.fromkeys([settings.property_id, *property_ids.values()]):
            ga4_property = GA4Property(self.context, self.client, property_id)
            yield (access := ga4_property.check_access())
            if access.status != "ok":
                continue
            for warning in find_unknown_dimensions(settings.funnels.breakdowns, ga4_property.catalog).values():
                yield CheckResult("Breakdowns", warning, is_warning=True)
            for step in property_ids:
                if property_ids[step] == property_id:
                    yield run_check(f"Step {names[step]}", partial(self._check_ga4_step, ga4_property, step))
        for step, name in names.items():
            if step.is_from_table:
                yield run_check(f"Step {name}", partial(self._check_table_step, step))
        for warning in find_unused_campaign_splits(list(names), settings):
            yield CheckResult("Campaigns", warning, is_warning=True)

    def close(self) -> None:
        self.client.close()

    def _sync_steps(self) -> list[StepJob]:
        """Apply the steps file. If that fails, return a job that reports why, so that the stored steps still load."""
        try:
            sync_steps_file(self.context, create_step_validator(self.context))
        except Problem:
            return [
                StepJob(name="funnels.steps_file", key=STEPS_FILE_KEY, property_id=self.context.settings.property_id)
            ]
        return []

    def _check_steps_file(self) -> tuple[str, bool]:
        result = sync_steps_file(self.context, create_step_validator(self.context), dry_run=True)
        return f"valid; steps that the next run changes: {len(result.descriptions) if result else 0}", False

    def _create_job(self, step: Step, name: str) -> StepJob:
        return StepJob(name=name, key=step.load_key.item, property_id=get_property_id(step, self.context.settings))

    def _create_split_job(self, step: Step, name: str) -> StepJob:
        return self._create_job(step, f"{name} by campaign").model_copy(update={"key": step.split_load_key.item})

    def _create_table_group(self, step: Step, name: str) -> JobGroup[StepJob]:
        job = self._create_job(step, name)

        def plan_table_step() -> list[StepJob]:
            load = TableStepLoad(self.context, name, step)
            return DatePlanner(self.context, load.query.time_zone).plan_jobs([job], lambda _: load.target)

        return JobGroup(plan_table_step, [job])

    def _create_ga4_load(self, job: StepJob, step: Step, catalog: FieldCatalog) -> GA4StepLoad | CampaignSplitLoad:
        load_type = CampaignSplitLoad if job.is_campaign_split else GA4StepLoad
        return load_type(self.context, job.name, step, self.client, catalog)

    def _read_step(self, job: StepJob) -> Step | None:
        """Return the job's step, unless it is deleted, inactive, on another property or no longer split."""
        settings = self.context.settings
        for step in read_steps(self.context.db, job.funnel_step_id):
            is_same_property = get_property_id(step, settings) == job.property_id
            if step.active and is_same_property and (is_split_by_campaign(step, settings) or not job.is_campaign_split):
                return step
        return None

    def _load_ga4_step(self, job: StepJob, step: Step) -> LoadResult:
        ga4_property = GA4Property(self.context, self.client, job.property_id)
        load = self._create_ga4_load(job, step, ga4_property.catalog)
        if isinstance(load, CampaignSplitLoad):
            result = ga4_property.run_job(job, load)
            add_campaign_revenue(ga4_property, step, result)
            return result
        result, superseded_day_count = self._run_and_count_superseded(load, lambda: ga4_property.run_job(job, load))
        result.warnings += list_ga4_step_warnings(load, result, superseded_day_count)
        add_breakdowns(load, result)
        return result

    def _load_table_step(self, job: StepJob, step: Step) -> LoadResult:
        load = TableStepLoad(self.context, job.name, step)
        if not (plan := DatePlanner(self.context, load.query.time_zone).resolve_plan(job, load.target)):
            return LoadResult(name=job.name)
        result, superseded_day_count = self._run_and_count_superseded(
            load, lambda: run_date_load(self.context, load, plan)
        )
        result.warnings += list_table_step_warnings(load, result, superseded_day_count)
        return result

    def _run_and_count_superseded(
        self, load: GA4StepLoad | TableStepLoad, run: Callable[[], LoadResult]
    ) -> tuple[LoadResult, int]:
        """Return the result of `run`, and the number of superseded dates that no earlier run has reported.

        Counting before and after would miss them if an earlier try or the campaign split has already marked them.
        """
        db, target = self.context.db, load.target
        reported_dates = read_superseded_dates(db, load.step) & {
            day
            for day, entry in read_load_state(db, target.key).items()
            if entry.definition_hash == target.definition_hash and entry.fetched_at < self.context.run.requested_at
        }
        result = run()
        if DEFINITION_CHANGED_WARNING in result.warnings:
            return result, 0
        return result, len(read_superseded_dates(db, load.step) - reported_dates)

    def _check_ga4_step(self, ga4_property: GA4Property, step: Step) -> tuple[str, bool]:
        context = self.context
        query = build_step_query(step, context.settings, ga4_property.catalog)
        time_zone = get_time_zone(context.db, context.settings, query.property_id)
        preview = preview_query(self.client, query, get_last_complete_date(context.clock(), time_zone))
        return str(preview), not preview.visitors

    def _check_table_step(self, step: Step) -> tuple[str, bool]:
        preview = preview_step(self.context.db, self.client, self.context.settings, step, self.context.clock())
        return str(preview), not preview.visitors
