"""One load of the final source data into a new schema and store, without Airflow, faults or expired dates."""

import json
import os
from contextlib import closing
from unittest.mock import patch

from sandbox.ads import FakeAdsServer, build_shop_account
from sandbox.ga4 import FakeGA4Server
from tests.soak.deployment import SETTINGS
from tests.soak.source_data import TIME_ZONE
from tests.support import PROPERTY_ID, NoConnections
from webfunnel.ads.source import AdsSource
from webfunnel.analyses.source import AnalysisSource
from webfunnel.export.source import ExportSource
from webfunnel.export.state import ASSET_EVENT_STEP, find_dates_pending_asset_event, record_post_load_step
from webfunnel.funnel.source import FunnelSource
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.reports.source import ReportSource
from webfunnel.settings import Pipeline, load_settings
from webfunnel.warehouse.db import open_warehouse

REFERENCE_NAME = "reference"


def run_reference_load(deployment):
    """Load every source into the schema and the directory called `REFERENCE_NAME`."""
    source_data, clock, directory = deployment.source_data, deployment.clock, deployment.directory / REFERENCE_NAME
    source_data.expired_dates.clear()
    deployment.update_sources()
    deployment.add_steps(REFERENCE_NAME)
    source_data.write_export(directory / "source", deployment.today)
    pipeline = Pipeline(directory / "webfunnel.yaml")
    pipeline.path.write_text(json.dumps(SETTINGS | {"schema": REFERENCE_NAME}))
    settings, run = load_settings(pipeline), RunRequest(logical_time=clock(), requested_at=clock(), is_manual=True)
    with (
        FakeGA4Server(clock) as ga,
        FakeAdsServer(clock) as ads,
        open_warehouse(deployment.connect, REFERENCE_NAME) as db,
        patch.dict(os.environ, GA4_EMULATOR_HOST=ga.host, GOOGLE_ADS_EMULATOR_HOST=ads.host),
    ):
        ga.add_property(PROPERTY_ID, source_data.get_events(), TIME_ZONE)
        ads.add_account(build_shop_account(source_data.get_events(before=deployment.today), time_zone=TIME_ZONE))
        context = LoadContext(db, settings, run, NoConnections(), clock, lambda: settings)
        for source_type in (FunnelSource, ReportSource, AdsSource, ExportSource):
            _load_source(source_type, context)
        for day, load_version in find_dates_pending_asset_event(db).items():
            record_post_load_step(db, ASSET_EVENT_STEP, day, load_version)
        _load_source(AnalysisSource, context)


def _load_source(source_type, context):
    with closing(source_type(context)) as source:
        for job in source.plan_jobs().jobs:
            source.run_job(job)
