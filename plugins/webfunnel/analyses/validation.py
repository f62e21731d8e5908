"""Reject event names and parameters that the events do not have, which would otherwise count as zero."""

from collections.abc import Iterable, Iterator

from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.fields import Field, format_nearest_names
from webfunnel.dates import DateRange
from webfunnel.export.raw_export import RowSelection
from webfunnel.filters import Expression, iter_conditions
from webfunnel.filters.criteria import build_matcher
from webfunnel.filters.expression import OneOf
from webfunnel.problems import Problem

NAME_SEARCH_DAYS = 90  # bounded, because BigQuery bills for each date read


def validate_event_names(source: StoredEvents, table: str, expressions: Iterable[Expression | None]) -> None:
    """Raise `Problem` for an event name that is in neither `table` nor the recent events."""
    if not (unmatched := list(_iter_event_name_criteria(expressions))):
        return
    for events in _iter_search_tables(source, table, "event_name"):
        event_names = [name for (name,) in source.engine.fetch_rows(f"select distinct event_name from {events}")]
        if not (
            unmatched := [criterion for criterion in unmatched if not any(map(build_matcher(criterion), event_names))]
        ):
            return
    unknown_name = unmatched[0].values[0]
    raise Problem(f"No event is called {unknown_name!r}.", format_nearest_names(unknown_name, event_names))


def validate_custom_field(source: StoredEvents, table: str, name: str, event_field: Field) -> None:
    """Raise `Problem` for a parameter or user property that is in neither `table` nor the recent events."""
    if event_field.custom_key is None:
        return
    [column], engine = event_field.columns, source.engine
    unnest_as = engine.dialect.sql.unnest_as
    pairs = unnest_as(f"event.{column}", "pair")
    if column == "items":
        pairs = f"{unnest_as('event.items', 'item')} cross join {unnest_as('item.params', 'pair')}"
    for events in _iter_search_tables(source, table, column):
        keys_query = f"select pair.key from {events} as event cross join {pairs}"
        if engine.fetch_rows(
            f"{keys_query} where pair.key = {engine.dialect.quote_string(event_field.custom_key)} limit 1"
        ):
            return
    scope = name.partition(":")[0]
    valid_names = [
        f"{scope}:{key}" for (key,) in engine.fetch_rows(f"{keys_query} where pair.key is not null group by 1")
    ]
    raise Problem(f"No event has {name}.", format_nearest_names(name, valid_names))


def _iter_event_name_criteria(expressions: Iterable[Expression | None]) -> Iterator[OneOf]:
    for expression in expressions:
        for condition in iter_conditions(expression):
            if condition.field == "eventName" and isinstance(criterion := condition.criterion, OneOf):
                if criterion.case_sensitive:
                    yield from (OneOf((name,), case_sensitive=True) for name in criterion.values)
                else:  # the aliases of one Universal Analytics action, of which only one must exist
                    yield criterion


def _iter_search_tables(source: StoredEvents, table: str, column: str) -> Iterator[str]:
    """Yield `table`, and then a table of the last `NAME_SEARCH_DAYS` stored dates, which is prepared lazily."""
    yield table
    recent_dates = DateRange(source.days[-NAME_SEARCH_DAYS:][0], source.days[-1])
    yield source.prepare_table(recent_dates, ["date", column], RowSelection(allows_duplicates=True))
