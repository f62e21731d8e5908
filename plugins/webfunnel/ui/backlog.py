"""The changes that each destination lacks, as Postgres tracks them. The destinations themselves are not queried."""

from datetime import datetime
from typing import NamedTuple

from webfunnel.dates import DateRange, group_consecutive_dates
from webfunnel.publish.changes import REDSHIFT_DESTINATION, list_destinations, read_pending_changes
from webfunnel.publish.relations import get_dag_id, read_catalog
from webfunnel.ui.request_context import RequestContext
from webfunnel.warehouse.db import Warehouse


class PendingTable(NamedTuple):
    name: str
    date_ranges: list[DateRange] | None
    """None if the whole table is pending."""
    published_at: datetime | None


def read_backlogs(context: RequestContext, db: Warehouse) -> dict[str, list[PendingTable]]:
    """Return the pending tables that the user may read, by destination. Omits one without any readable table."""
    backlogs = {}
    for destination in list_destinations(context.settings):
        is_redshift = destination == REDSHIFT_DESTINATION
        table_names = read_catalog(db, include_analyses=not is_redshift).table_names
        if names := [name for name in table_names if context.has_permission("read", get_dag_id(name))]:
            backlogs["Redshift" if is_redshift else destination] = [
                PendingTable(name, group_consecutive_dates(changes.dates or ()) or None, changes.published_at)
                for name, changes in sorted(read_pending_changes(db, destination, names).items())
                if changes.dates != []
            ]
    return backlogs
