"""What the DAG factory needs to know about a source."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import Param

from webfunnel.loads.context import LoadContext
from webfunnel.loads.source import Source
from webfunnel.notify.report import RunReport
from webfunnel.orchestration.schedules import build_daily_schedule
from webfunnel.settings import Pipeline, Settings


@dataclass(frozen=True, kw_only=True)
class SourceRegistration:
    """A source, and the names and options of its DAG."""

    source_class: str
    """As `module:class`. Only tasks import it, so that parsing a DAG file loads no client library."""
    section: str | None
    """The settings section without which the DAG is not created. None if it is always created."""
    other_sections: Collection[str] = ()
    """The other optional sections that the source reads. An error in any further one does not fail the DAG."""

    dag_id: str
    description: str
    plan_task_id: str
    load_task_id: str
    asset_name: str
    build_schedule: Callable[[Settings], Any] = build_daily_schedule
    params: Mapping[str, Param] = field(default_factory=dict)
    """In addition to `start_date` and `end_date`."""
    selection_param: str | None = None
    """The one of `params` that lists the names of the items to load."""
    max_active_loads: int | None = None
    is_polling: bool = False
    """Whether runs start many times a day. They then run serially, email only new errors, and skip Redshift."""
    allows_backfills: bool = True
    add_asset_tasks: Callable[["SourceRegistration", Pipeline, Any], Any] | None = None
    """Adds the tasks that emit the asset event after the provided task, in place of the default one."""

    noun: str
    """What the email calls an item."""
    empty_message: str
    """What the email says if there are no jobs. `{schema}` stands for the warehouse schema."""
    extend_report: Callable[[RunReport, Settings], RunReport] | None = None
    """Adds stored values to the report of a run that has results."""

    @property
    def sections(self) -> list[str]:
        return [*filter(None, [self.section]), *self.other_sections]

    def publishes_changes(self, settings: Settings) -> bool:
        """Return whether runs publish. The export's poll every few minutes, so they do only if they fill a table."""
        queries = settings.export.queries if settings.export else ()
        return self.section != "export" or any(query.warehouse for query in queries)

    def create_source(self, context: LoadContext) -> Source[Any]:
        """Import and construct the source."""
        source: Source[Any] = resolve_name(self.source_class)(context)
        return source
