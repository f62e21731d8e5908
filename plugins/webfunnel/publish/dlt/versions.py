"""The published version that Postgres stores for a relation of a dlt destination: a fingerprint, then a load id."""

from webfunnel.loads.state import compute_fingerprint
from webfunnel.publish.changes import PendingChanges
from webfunnel.publish.relations import Relation, read_view_queries


def format_version(relation: Relation, load_id: str = "") -> str:
    """Return the version of a table after the load `load_id`, or that of a view."""
    columns = [(column.name, column.postgres_type) for column in relation.columns]
    return f"{compute_fingerprint(columns, read_view_queries().get(relation.name))} {load_id}"


def get_load_id(changes: PendingChanges) -> str:
    """Return the id of the table's last load, or an empty string if it has none."""
    return (changes.published_version or "").partition(" ")[2]


def has_published_definition(relation: Relation, changes: PendingChanges) -> bool:
    """Return whether the relation was last published with its current columns and query."""
    return changes.published_version == format_version(relation, get_load_id(changes))


def is_pending(relation: Relation, changes: PendingChanges) -> bool:
    """Return whether the destination lacks the relation's definition or, for a table, any change to its rows."""
    return not has_published_definition(relation, changes) or (not relation.is_view and changes.dates != [])
