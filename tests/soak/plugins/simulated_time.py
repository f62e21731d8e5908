"""The plugin of the soak's Airflow. It puts the library on simulated time, while Airflow keeps the real time."""

import multiprocessing
import os
import runpy
import sys
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

from airflow.sdk.exceptions import AirflowRescheduleException

from tests.soak.clock import CLOCK_VARIABLE, SharedClock
from webfunnel import dates
from webfunnel.orchestration import params, preload

# The soak runs these sources often enough to preload them too.
EXTRA_PRELOADED_MODULES = (
    "google.ads.googleads.v26.services.services.google_ads_service",
    "webfunnel.ads.source",
    "webfunnel.analyses.source",
    "webfunnel.engines.duckdb_engine",
    "webfunnel.export.source",
)

clock = SharedClock(Path(os.environ[CLOCK_VARIABLE]))
read_real_run_request, init_reschedule_exception = params.read_run_request, AirflowRescheduleException.__init__


def reschedule_immediately(exception, reschedule_date):
    clock.advance_to(reschedule_date)
    init_reschedule_exception(exception, datetime.now(UTC))


def read_simulated_run_request(context):
    """Convert the run's start, a real time. The runner compares it with `fetched_at`, which is a simulated time."""
    run = read_real_run_request(context)
    return replace(run, requested_at=clock.convert_real_time(run.requested_at))


def replace_function(original, replacement):
    """Replace `original` in every imported module of the library, including those that imported it by name."""
    for name, module in list(sys.modules.items()):
        if name.startswith("webfunnel.") and vars(module).get(original.__name__) is original:
            setattr(module, original.__name__, replacement)


if not isinstance(dates.get_current_time, SharedClock):
    replace_function(dates.get_current_time, clock)
    replace_function(read_real_run_request, read_simulated_run_request)
    AirflowRescheduleException.__init__ = reschedule_immediately

WebfunnelPlugin = runpy.run_path(str(Path(__file__).parents[3] / "plugins" / "webfunnel_plugin.py"))["WebfunnelPlugin"]
# A task inherits sys.argv from the scheduler, and must not preload.
if sys.argv[1:2] == ["scheduler"] and multiprocessing.parent_process() is None:
    for module_name in EXTRA_PRELOADED_MODULES:
        import_module(module_name)
    multiprocessing.set_forkserver_preload([*preload.FORKSERVER_MODULES, *EXTRA_PRELOADED_MODULES])
