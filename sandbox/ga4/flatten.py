"""Flattens exported events into one table at load time, so that each report is a plain GROUP BY."""

import threading
from collections import deque
from pathlib import Path

import duckdb
import pyarrow as pa

from sandbox.events import SCHEMA, connect_duckdb
from sandbox.ga4.fields import DIMENSIONS, FieldCatalog

_MACROS = """
create macro coalesce_value(typed_value) as coalesce(
    typed_value.string_value, typed_value.int_value::varchar,
    typed_value.double_value::varchar, typed_value.float_value::varchar
);
create macro parameter(params, name) as coalesce_value(
    params[list_position(list_transform(params, lambda param: param.key), name)].value
);
"""

# The union with an empty table of the current schema yields NULL for columns that older shards lack.
_FLATTEN = """
create table events as
with exported as (
    select *,
        strptime(event_date, '%Y%m%d')::date as day,
        day + timezone($time_zone, timezone('UTC', make_timestamp(event_timestamp)))::time as local_time,
        parameter(event_params, 'page_location') as location,
        parameter(event_params, 'ga_session_number') as session_number
    from (from empty_export union all by name select * exclude (user_properties) from source)
)
select
    day,
    event_timestamp, batch_page_id, batch_ordering_id, batch_event_index,
    hash(user_pseudo_id) as sample_key,
    user_pseudo_id as visitor,
    user_pseudo_id || '/' || parameter(event_params, 'ga_session_id') as visit,
    coalesce(
        is_active_user, event_name = 'first_visit' or parameter(event_params, 'session_engaged') = '1'
    ) as active,
    ecommerce.purchase_revenue::decimal(18, 6) as revenue,
    try_cast(parameter(event_params, 'engagement_time_msec') as bigint) as engagement_msec,
    null::double as visit_seconds,
    {dimensions}
from exported
"""

# A window function in _FLATTEN would reorder the rows, which would change the samples.
_FIRST_SESSIONS = """
update events set firstSessionDate = first_visits.date
from (select visitor, min(date) as date from events where eventName = 'first_visit' group by visitor) as first_visits
where events.visitor = first_visits.visitor
"""

# The shop's events have no items, so a session's product is the page title of its view_item event.
_VISITS = """
update events set
    visit_seconds = visits.seconds,
    itemId = coalesce(visits.product, itemId),
    itemName = coalesce(visits.product, itemName)
from (
    select visit,
        (max(event_timestamp) - min(event_timestamp)) / 1e6 as seconds,
        min(pageTitle) filter (eventName = 'view_item') as product
    from events group by visit
) as visits
where events.visit = visits.visit
"""

# Tables are compared by identity, so each entry holds its table. Files may change, so they are not cached.
_recent_databases: deque[tuple[pa.Table, object, duckdb.DuckDBPyConnection]] = deque(maxlen=4)
_cache_lock = threading.Lock()


def flatten_events(events: pa.Table | Path, catalog: FieldCatalog, time_zone: str) -> duckdb.DuckDBPyConnection:
    """Return an in-memory database with the flattened table `events`. It may be shared, so it must not be modified."""
    if isinstance(events, Path):
        return _create_database(events, catalog, time_zone)
    options = (time_zone, catalog.custom_columns)
    with _cache_lock:
        for index, (table, table_options, _) in enumerate(_recent_databases):
            if table is events and table_options == options:
                entry = _recent_databases[index]
                del _recent_databases[index]
                break
        else:
            entry = (events, options, _create_database(events, catalog, time_zone))
        _recent_databases.append(entry)
    return entry[2]


def _create_database(events: pa.Table | Path, catalog: FieldCatalog, time_zone: str) -> duckdb.DuckDBPyConnection:
    db = connect_duckdb()
    db.execute(_MACROS)
    db.from_arrow(SCHEMA.empty_table()).create("empty_export")
    if isinstance(events, Path):
        db.read_parquet(str(events / "events_*.parquet"), union_by_name=True).create_view("source")
    else:
        db.from_arrow(events).create_view("source")
    custom = {column: f"parameter(event_params, ${column})" for column in catalog.custom_columns}
    dimensions = ", ".join(
        f"coalesce(({sql})::varchar, '(not set)') as {column}" for column, sql in (DIMENSIONS | custom).items()
    )
    db.execute(_FLATTEN.format(dimensions=dimensions), catalog.custom_columns | {"time_zone": time_zone})
    db.execute(_FIRST_SESSIONS)
    db.execute(_VISITS)
    db.execute("drop view source")
    return db
