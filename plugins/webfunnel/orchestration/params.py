"""The parameters of a DAG run, and how a task reads them."""

from datetime import UTC, date

from airflow.sdk import Context, Param

from webfunnel.dates import EARLIEST_DATE, DateRange
from webfunnel.loads.context import RunRequest


def build_range_params() -> dict[str, Param]:
    """Return the parameters `start_date` and `end_date`."""

    def build_date_param(title: str, description: str) -> Param:
        return Param(None, type=["null", "string"], format="date", title=title, description=description)

    return {
        "start_date": build_date_param("First day", "Fetch again from this day on. Leave both empty for a normal run."),
        "end_date": build_date_param("Last day", "Inclusive. Yesterday, if empty."),
    }


def build_selection_param(title: str, description: str) -> Param:
    """Return a parameter that lists the items to load."""
    return Param(None, type=["null", "array"], title=title, description=f"{description}, one a line. All, if empty.")


def get_list_param(context: Context, name: str | None) -> list[str]:
    """Return the non-blank entries of the parameter `name`, or none if the DAG has no such parameter."""
    values = context["params"].get(name) if name else None
    return [text for value in values or () if (text := str(value).strip())]


def read_run_request(context: Context) -> RunRequest:
    """Return what the task's DAG run was asked to load. Every try of a task gets the same result."""
    dag_run, params = context["dag_run"], context["params"]
    if backfill_range := get_backfill_range(context):
        # replace_imported is dropped too: the range can include a date that was not selected.
        params = {"start_date": str(backfill_range.first), "end_date": str(backfill_range.last)}
    start_date, end_date = params.get("start_date"), params.get("end_date")
    return RunRequest(
        logical_time=dag_run.logical_date or dag_run.run_after,
        requested_at=dag_run.start_date or dag_run.run_after,
        is_backfill=backfill_range is not None,
        is_manual=dag_run.run_type == "manual",
        start_date=date.fromisoformat(start_date) if start_date else None,
        end_date=date.fromisoformat(end_date) if end_date else None,
        replace_imported=bool(params.get("replace_imported")),
    )


def get_backfill_range(context: Context) -> DateRange | None:
    """Return the dates that the timetable stored in a backfill run's data interval, or None for other runs."""
    dag_run = context["dag_run"]
    if dag_run.run_type != "backfill":
        return None
    bounds = (dag_run.data_interval_start, dag_run.data_interval_end)
    return DateRange(*(max(bound.astimezone(UTC).date(), EARLIEST_DATE) for bound in bounds if bound))
