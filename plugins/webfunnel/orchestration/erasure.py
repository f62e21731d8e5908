"""The parameters and the task of the DAG that does what `webfunnel erase` does."""

from airflow.sdk import Param, get_current_context, task

from webfunnel.orchestration.failures import handle_task_errors
from webfunnel.orchestration.params import get_list_param
from webfunnel.problems import Problem
from webfunnel.settings import Pipeline, read_settings_file
from webfunnel.settings.loading import DESTINATION_SECTIONS

ERASE_DAG_ID = "webfunnel_erase"
_PARAM_TITLES = {"user_pseudo_ids": "Device ids (user_pseudo_id)", "user_ids": "User ids (user_id)"}


def build_erase_params() -> dict[str, Param]:
    """Return the parameters `user_pseudo_ids` and `user_ids`."""
    # An id must be a string: as a JSON number, a device id would lose digits.
    return {
        name: Param(None, type=["null", "array"], items={"type": "string"}, title=title, description="One a line.")
        for name, title in _PARAM_TITLES.items()
    }


def publish_deletions(pipeline: Pipeline) -> list[str]:
    """Publish the warehouse's pending changes to every destination now, and return one sentence for each."""
    if not (sections := list(filter(read_settings_file(pipeline).is_configured, DESTINATION_SECTIONS))):
        return []
    from webfunnel.orchestration.hooks.publish import publish_pipeline

    result = publish_pipeline(pipeline, sections)
    result.raise_errors()
    return result.list_notes()


def add_erase_task(pipeline: Pipeline) -> None:
    """Add the task that erases the users of the run's parameters."""

    @task(task_id="erase")
    def erase_users() -> None:
        """Delete the users from the event store and the warehouse, and log the row counts."""
        from webfunnel.export.deletion import plan_erasure
        from webfunnel.export.engine_factory import open_export_engine
        from webfunnel.export.erasure import run_erasure
        from webfunnel.orchestration.hooks.warehouse import open_load_context

        task_context = get_current_context()
        with handle_task_errors(task_context):
            pseudo_ids, user_ids = (get_list_param(task_context, name) for name in _PARAM_TITLES)
            if not pseudo_ids and not user_ids:
                raise Problem("The run has no ids.", "Trigger the DAG with user_pseudo_ids or user_ids.")
            with (
                open_load_context(pipeline, ["export"]) as context,
                open_export_engine(context.settings, context.connections) as engine,
            ):
                print(plan := plan_erasure(engine, pseudo_ids, user_ids))
                for line in run_erasure(context, engine, plan):
                    print(line)
            print(*publish_deletions(pipeline), sep="\n")

    erase_users()
