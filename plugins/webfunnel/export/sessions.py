"""Sessions: the events of one `user_pseudo_id` and `session_id`, which may cross midnight."""

from collections.abc import Callable, Collection

from webfunnel.dates import DAY, DateRange
from webfunnel.engines.dialects import Dialect

SESSION_COLUMNS = {
    "landing_page": (
        "event_name",
        "page_path",
        "event_timestamp",
        "batch_page_id",
        "batch_ordering_id",
        "batch_event_index",
    ),
    "is_engaged_session": ("session_engaged",),
    "session_date": (),
}
"""The attributes of an event's session that `select_events` can add, with the columns that each is computed from."""


def select_events(
    read_events: Callable[[DateRange, Collection[str]], str],
    dialect: Dialect,
    date_range: DateRange,
    columns: Collection[str],
) -> str:
    """Return a table expression with the events of `date_range`. Its `columns` may include `SESSION_COLUMNS`.

    `read_events` returns a table expression with at least the given stored columns.
    """
    if not (session_columns := [name for name in SESSION_COLUMNS if name in columns]):
        return read_events(date_range, columns)
    stored_columns = {"date", "user_pseudo_id", "session_id", *columns}.difference(session_columns)
    stored_columns.update(*(SESSION_COLUMNS[name] for name in session_columns))
    return dialect.render(
        "session_columns",
        events=read_events(add_adjacent_dates(date_range), stored_columns),
        date_range=date_range,
        columns=[*sorted(stored_columns), *session_columns],
        session_columns=session_columns,
    )


def add_adjacent_dates(date_range: DateRange) -> DateRange:
    """Return the dates that hold all events of the sessions that are active in `date_range`."""
    return DateRange(date_range.first - DAY, date_range.last + DAY)
