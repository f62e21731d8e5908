"""The schema of GA4's BigQuery export, and helpers that build and query events in that schema."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import duckdb
import pyarrow as pa

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _build_string_fields(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.string())


_VALUE = pa.struct(
    {
        "string_value": pa.string(),
        "int_value": pa.int64(),
        "float_value": pa.float64(),
        "double_value": pa.float64(),
    }
)
_PARAMETERS = pa.list_(pa.struct({"key": pa.string(), "value": _VALUE}))
_CAMPAIGN = pa.struct(_build_string_fields("campaign_id", "campaign_name", "source", "medium"))

SCHEMA = pa.schema(
    {
        "event_date": pa.string(),
        "event_timestamp": pa.int64(),
        "event_name": pa.string(),
        "event_params": _PARAMETERS,
        "user_id": pa.string(),
        "user_pseudo_id": pa.string(),
        "user_properties": _PARAMETERS,
        "device": pa.struct(
            _build_string_fields("category", "operating_system")
            | {"web_info": pa.struct(_build_string_fields("browser", "hostname"))}
        ),
        "geo": pa.struct(_build_string_fields("country")),
        "traffic_source": pa.struct(_build_string_fields("name", "medium", "source")),
        "stream_id": pa.string(),
        "platform": pa.string(),
        "ecommerce": pa.struct(
            {"purchase_revenue": pa.float64(), "transaction_id": pa.string(), "purchase_revenue_in_usd": pa.float64()}
        ),
        "is_active_user": pa.bool_(),
        "batch_event_index": pa.int64(),
        "batch_page_id": pa.int64(),
        "batch_ordering_id": pa.int64(),
        "session_traffic_source_last_click": pa.struct(
            {
                "google_ads_campaign": pa.struct(_build_string_fields("customer_id", "campaign_id", "campaign_name")),
                "cross_channel_campaign": _CAMPAIGN,
            }
        ),
    }
)
_ITEM = pa.struct(
    _build_string_fields("item_id", "item_name", "item_brand", "item_category", "item_list_index")
    | dict.fromkeys(("price", "price_in_usd", "item_revenue", "item_revenue_in_usd"), pa.float64())
    | {"quantity": pa.int64(), "item_params": _PARAMETERS}
)
_OPTIONAL_COLUMNS = pa.schema({"items": pa.list_(_ITEM), "app_info": pa.struct(_build_string_fields("version"))})


@dataclass(frozen=True)
class Event:
    day: date
    user: str | None
    name: str = "page_view"
    page: str = "/"
    device: str = "desktop"
    params: Mapping[str, str | int | float] = field(default_factory=dict)
    time_of_day: time = time(12)  # in UTC, unless it has a tzinfo
    host: str = "shop.example"
    browser: str = "Chrome"
    operating_system: str = "Linux"
    country: str | None = "Germany"
    source: str = "(direct)"
    medium: str = "(none)"
    campaign: str = "(direct)"
    session_number: int = 1
    active: bool = True
    revenue: float | None = None
    user_id: str | None = None
    revenue_usd: float | None = None  # the default is `revenue`
    transaction_id: str | None = None
    items: Sequence[Mapping[str, Any]] = ()  # with the export's field names
    app_version: str | None = None


def connect_duckdb() -> duckdb.DuckDBPyConnection:
    """Return an in-memory DuckDB connection that never downloads or autoloads extensions."""
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})


def make_events(rows: Iterable[Event]) -> pa.Table:
    """Return `rows` as a table in the export schema. Events with equal timestamps keep their order.

    The table has `items` and `app_info` only if an event uses them.
    """
    export_rows = [_build_export_row(event, index) for index, event in enumerate(rows)]
    used_columns = [column for column in _OPTIONAL_COLUMNS if any(row[column.name] for row in export_rows)]
    return pa.Table.from_pylist(export_rows, pa.schema([*SCHEMA, *used_columns]))


def _build_export_row(event: Event, index: int) -> dict[str, Any]:
    timestamp = datetime.combine(event.day, event.time_of_day, event.time_of_day.tzinfo or UTC)
    params = {
        "page_location": f"https://{event.host}{event.page}",
        "ga_session_id": event.day.toordinal() * 1000 + event.session_number,
        "ga_session_number": event.session_number,
        **event.params,
    }
    value_fields = {str: "string_value", int: "int_value", float: "double_value"}
    traffic_source = {"source": event.source, "medium": event.medium}
    return {
        "event_date": f"{event.day:%Y%m%d}",
        "event_timestamp": (timestamp - EPOCH) // timedelta(microseconds=1),
        "event_name": event.name,
        "event_params": [{"key": key, "value": {value_fields[type(value)]: value}} for key, value in params.items()],
        "user_id": event.user_id,
        "user_pseudo_id": event.user,
        "user_properties": [],
        "device": {
            "category": event.device,
            "operating_system": event.operating_system,
            "web_info": {"browser": event.browser, "hostname": event.host},
        },
        "geo": {"country": event.country},
        "traffic_source": {"name": event.campaign, **traffic_source},
        "stream_id": "1",
        "platform": "WEB",
        "ecommerce": {
            "purchase_revenue": event.revenue,
            "purchase_revenue_in_usd": event.revenue if event.revenue_usd is None else event.revenue_usd,
            "transaction_id": event.transaction_id,
        },
        "items": list(event.items),
        "app_info": {"version": event.app_version} if event.app_version else None,
        "is_active_user": event.active,
        "batch_event_index": index,
        "batch_page_id": 1,
        "batch_ordering_id": 1,
        "session_traffic_source_last_click": {
            "cross_channel_campaign": {"campaign_name": event.campaign, **traffic_source}
        },
    }
