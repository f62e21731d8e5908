"""The sources. Adding one takes its directory, an entry here, and a DAG file that calls `create_dags`."""

from airflow.sdk import Param

from webfunnel.orchestration.assets import add_export_asset_tasks
from webfunnel.orchestration.notifications.summaries import add_funnel_summaries
from webfunnel.orchestration.params import build_selection_param
from webfunnel.orchestration.registration import SourceRegistration
from webfunnel.orchestration.schedules import EVENTS_ASSET_NAME, build_analyses_schedule, build_export_schedule

FUNNEL = SourceRegistration(
    source_class="webfunnel.funnel.source:FunnelSource",
    section=None,
    other_sections=["funnels", "ga4"],
    dag_id="web_funnel",
    description="GA4 visitors per funnel step.",
    plan_task_id="look_up_steps",
    load_task_id="load_step",
    asset_name="webfunnel.funnel_step_visitors",
    params={
        "steps": build_selection_param("Steps", "Names or ids of steps, or names of funnels"),
        "replace_imported": Param(
            False,
            type="boolean",
            title="Replace imported values",
            description="Overwrite imported values in the range, where GA has data. They cannot be restored.",
        ),
    },
    selection_param="steps",
    noun="step",
    empty_message=(
        "No step had days to load. To add a step, insert a row:\n\n"
        "insert into {schema}.funnel_steps (name, ga_filter)\n"
        "values ('Purchased', 'eventName==purchase');\n\n"
        "or run `webfunnel steps add`. The next run loads its history."
    ),
    extend_report=add_funnel_summaries,
)
REPORTS = SourceRegistration(
    source_class="webfunnel.reports.source:ReportSource",
    section="reports",
    other_sections=["ga4"],
    dag_id="ga4_reports",
    description="GA4 reports as tables.",
    plan_task_id="look_up_reports",
    load_task_id="load_report",
    asset_name="webfunnel.reports",
    params={"reports": build_selection_param("Reports", "Names of reports")},
    selection_param="reports",
    noun="report",
    empty_message="No report had days to load.",
)
ADS = SourceRegistration(
    source_class="webfunnel.ads.source:AdsSource",
    section="ads",
    dag_id="google_ads",
    description="Google Ads as tables.",
    plan_task_id="look_up_queries",
    load_task_id="load_query",
    asset_name="webfunnel.ads",
    params={"reports": build_selection_param("Queries", "Names of queries")},
    selection_param="reports",
    noun="report",
    empty_message="No query had days to load.",
)
EXPORT = SourceRegistration(
    source_class="webfunnel.export.source:ExportSource",
    section="export",
    dag_id="ga4_export",
    description="GA4's BigQuery export, flattened as soon as a table is created.",
    plan_task_id="look_up_dates",
    load_task_id="load_date",
    asset_name=EVENTS_ASSET_NAME,
    build_schedule=build_export_schedule,
    max_active_loads=4,
    is_polling=True,
    add_asset_tasks=add_export_asset_tasks,
    noun="date",
    empty_message=(
        "No table is new or changed. Tables dated before history_start are not loaded, unless a run names their dates."
    ),
)
ANALYSES = SourceRegistration(
    source_class="webfunnel.analyses.source:AnalysisSource",
    section="analyses",
    other_sections=["export", "funnels", "ga4"],
    dag_id="funnel_analyses",
    description="Ordered funnels, segments, top values and flows, kept current with the export.",
    plan_task_id="look_up_analyses",
    load_task_id="run_analysis",
    asset_name="webfunnel.analyses",
    build_schedule=build_analyses_schedule,
    max_active_loads=2,  # on DuckDB, each may use 3 GB
    is_polling=True,
    allows_backfills=False,  # an analysis stores one period, which a backfill would replace with its own range
    noun="result",
    empty_message="The export has no dates to analyse yet.",
)

SOURCES = {registration.dag_id: registration for registration in (FUNNEL, REPORTS, ADS, EXPORT, ANALYSES)}
