"""Validate a shard, and flatten its nested rows into the event store's columns."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import partial

from webfunnel.engines.dialects import quote_date
from webfunnel.engines.engine import EVENT_DATE, EVENTS, Engine, Relation
from webfunnel.engines.shards import Shard, ShardNotFoundError, TableName
from webfunnel.engines.store_format import ITEM_FIELDS, STORE_FORMAT, format_type
from webfunnel.problems import Problem

REQUIRED_COLUMNS = ("event_date", "event_timestamp", "event_name")
RECORD_COLUMNS = ("event_params", "device", "geo")
DUPLICATE_KEY_COLUMNS = ("user_pseudo_id", "event_timestamp", "event_name", "batch_event_index")
# These parameters have their own columns, so they are omitted from `params`.
PARAMS_IN_COLUMNS = {
    "page_location": "page_location",
    "page_title": "page_title",
    "page_referrer": "page_referrer",
    "ga_session_id": "session_id",
    "ga_session_number": "session_number",
}
DERIVED_SESSION_COLUMNS = frozenset(
    {"session_source", "session_medium", "session_campaign_name", "session_default_channel_group"}
)
_FLAT_COLUMN_NAMES = {
    name: name.rpartition(".")[2]
    for name in (
        "geo.country", "geo.region", "geo.city", "device.operating_system", "device.language",
        "device.web_info.browser", "device.web_info.hostname", "ecommerce.transaction_id",
        "ecommerce.purchase_revenue", "ecommerce.purchase_revenue_in_usd",
    )
}  # fmt: skip
_LAST_CLICK_SOURCE_FIELDS = (
    "session_traffic_source_last_click.cross_channel_campaign.source",
    "session_traffic_source_last_click.manual_campaign.source",
    "session_traffic_source_last_click.google_ads_campaign.campaign_id",
)


@dataclass(frozen=True)
class ShardProfile:
    """What a shard contains, by `event_date`."""

    row_counts: dict[date, int]
    dates_without_last_click: frozenset[date]

    @property
    def total_row_count(self) -> int:
        return sum(self.row_counts.values())


def profile_daily_shard(engine: Engine, relation: Relation, shard: Shard) -> ShardProfile:
    """Return the profile of `shard`. Raise `Problem` unless it is a GA4 events table with rows of its date."""
    name, day = shard.name, shard.name.day
    profile = profile_shard(engine, relation, f"{name} ({shard.parts[0]})")
    if not profile.row_counts:
        raise ShardNotFoundError(name)  # emptied since it was listed, which must not delete the stored events
    if day not in profile.row_counts:
        raise Problem(
            f"{name} holds events of {min(profile.row_counts)}, and none of {day}.",
            "Rename it to match the event_date of its rows.",
        )
    return profile


def flatten_shard(engine: Engine, relation: Relation, name: TableName, profile: ShardProfile) -> None:
    """Replace the date of the shard `name` in the event store with the rows of `relation`."""
    query = build_flatten_sql(
        engine,
        relation,
        day=name.day,
        inferred_source_dates=profile.dates_without_last_click & {name.day},
        provisional_dates=[name.day] if name.is_provisional else [],
    )
    engine.replace_partition(EVENTS, name.day, query)


def profile_shard(engine: Engine, relation: Relation, name: str) -> ShardProfile:
    """Return the profile of `relation`. Raise `Problem`, which quotes `name`, unless it is a GA4 events table."""
    if missing_columns := [column for column in REQUIRED_COLUMNS if not relation.has_field(column)]:
        raise _build_invalid_shard_error(name, f"it has no {missing_columns[0]}")
    if scalar_columns := [column for column in RECORD_COLUMNS if relation.has_field(column)]:
        raise _build_invalid_shard_error(name, f"its {scalar_columns[0]} is not a record")
    last_click_source = f"coalesce({', '.join(map(relation.cast_field, _LAST_CLICK_SOURCE_FIELDS))})"
    query = engine.dialect.render("profile_shard", shard=relation.sql, last_click_source=last_click_source)
    row_counts, dates_without_last_click = {}, set()
    for event_date, row_count, timestamp_count, has_last_click in engine.fetch_rows(query):
        try:
            day = date.fromisoformat(event_date)
        except (TypeError, ValueError):
            raise _build_invalid_shard_error(name, f"some rows have the event_date {event_date!r}") from None
        if invalid_row_count := row_count - timestamp_count:
            raise _build_invalid_shard_error(
                name, f"{invalid_row_count:,} rows have no event_timestamp in microseconds"
            )
        row_counts[day] = row_count
        if not has_last_click:
            dates_without_last_click.add(day)
    return ShardProfile(row_counts, frozenset(dates_without_last_click))


def build_flatten_sql(
    engine: Engine,
    relation: Relation,
    *,
    day: date | None,
    inferred_source_dates: Collection[date],
    provisional_dates: Collection[date],
    selected_columns: Collection[str] = (),
    keeps_duplicates: bool = False,
    has_batch_numbers: bool = False,
) -> str:
    """Return the query that flattens `relation` to `selected_columns`, or to all columns if that is empty.

    Each row is dated `day`, or by its `event_date` if that is None. On `inferred_source_dates`, a session's source is
    inferred from its events. `has_batch_numbers` asserts that no row has a null in the `batch_*` columns.
    """
    selects_session_source = not selected_columns or not DERIVED_SESSION_COLUMNS.isdisjoint(selected_columns)
    return engine.dialect.render(
        "flatten",
        shard=relation.sql,
        has_field=relation.has_field,
        cast_field=partial(_cast_field, relation),
        has_items=any(path[0] == "items" and len(path) > 1 for path in relation.leaf_paths),
        item_fields=ITEM_FIELDS,
        format_type=partial(format_type, engine.dialect),
        store_format=STORE_FORMAT,
        duplicate_key=[column for column in DUPLICATE_KEY_COLUMNS if relation.has_field(column)],
        day=quote_date(day) if day else engine.dialect.sql.parse_date(EVENT_DATE),
        is_provisional=_build_date_condition(provisional_dates),
        is_inferred=_build_date_condition(inferred_source_dates),
        infers_sources=bool(inferred_source_dates) and selects_session_source,
        params_in_columns=list(PARAMS_IN_COLUMNS),
        selected_columns=selected_columns,
        keeps_duplicates=keeps_duplicates,
        has_batch_numbers=has_batch_numbers,
    )


def _cast_field(relation: Relation, name: str, sql_type: str = "string", reference: str = "") -> str:
    """Return `Relation.cast_field`, with a fallback to the columns of a table that another tool has flattened."""
    flat_names = () if reference else (name.replace(".", "_"), _FLAT_COLUMN_NAMES.get(name, name))
    names = list(filter(relation.has_field, dict.fromkeys([name, *flat_names]))) or [name]
    casts = [relation.cast_field(field_name, sql_type, reference) for field_name in names]
    return f"coalesce({', '.join(casts)})" if len(casts) > 1 else casts[0]


def _build_date_condition(dates: Collection[date]) -> str:
    return f"day in ({', '.join(map(quote_date, sorted(dates)))})" if dates else "false"


def _build_invalid_shard_error(name: str, reason: str) -> Problem:
    return Problem(f"{name} is not a GA4 events table: {reason}.", "Extract the whole table, with every column.")
