"""Run `webfunnel verify` on a read-only warehouse session, from the command or as a task."""

from datetime import timedelta
from typing import TYPE_CHECKING

from airflow.sdk import Param, get_current_context, task

from webfunnel import dates
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.orchestration.failures import handle_task_errors
from webfunnel.orchestration.hooks.connections import AirflowConnections
from webfunnel.orchestration.params import get_list_param
from webfunnel.problems import Problem
from webfunnel.settings import Pipeline, load_settings

if TYPE_CHECKING:
    from webfunnel.verification import Sample, Verification


def verify_pipeline(pipeline: Pipeline, sample: "Sample") -> "Verification":
    """Return the comparisons of a sample of the pipeline's counts. Unlike a load, this applies no migration."""
    from webfunnel.orchestration.hooks.warehouse import create_warehouse_connector
    from webfunnel.verification import verify_steps
    from webfunnel.warehouse.db import open_warehouse
    from webfunnel.warehouse.migrate import list_pending_migrations

    settings, now = load_settings(pipeline, ["ga4", "funnels", "export"]), dates.get_current_time()
    # Without a history_start, the context would store the default one.
    settings = settings.model_copy(update={"history_start": settings.history_start or dates.EARLIEST_DATE})
    with open_warehouse(create_warehouse_connector(settings), settings.warehouse_schema) as db:
        db.connection.read_only = True
        if list_pending_migrations(db):
            raise Problem(
                f"The schema {db.schema} is missing or has pending migrations, and verify writes nothing.",
                "Run the web_funnel DAG or `webfunnel migrate` first.",
            )
        run = RunRequest(logical_time=now, requested_at=now)
        context = LoadContext(db, settings, run, AirflowConnections(), dates.get_current_time, lambda: settings)
        return verify_steps(context, sample)


def add_verify_task(pipeline: Pipeline) -> None:
    """Add the task that does what `webfunnel verify` does."""

    @task(task_id="verify", execution_timeout=timedelta(hours=1))
    def verify_counts() -> None:
        """Compare a sample of the stored counts with the source, and log the table. Fails on an unexpected one."""
        from webfunnel.verification import Sample

        context = get_current_context()
        with handle_task_errors(context):
            params = context["params"]
            sample = Sample(get_list_param(context, "steps"), params["step_count"], params["date_count"])
            print(verification := verify_pipeline(pipeline, sample))
            if not verification.has_passed:
                raise Problem("The verification failed.", "The table above has the causes.")

    verify_counts()


def build_verify_params() -> dict[str, Param]:
    """Return the parameters of the task of `add_verify_task`."""
    return {
        "steps": Param(None, type=["null", "array"], title="Steps", description="Steps or funnels, one a line."),
        "step_count": Param(5, type="integer", minimum=1, title="Number of random steps, if none are named"),
        "date_count": Param(5, type="integer", minimum=1, title="Number of dates per step"),
    }
