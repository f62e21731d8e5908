"""The event store's format version, and the columns that dates of the earlier format lack."""

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from webfunnel.engines.dialects import Dialect

STORE_FORMAT = 2  # increment it when the flattened rows change: every date that still has a shard is reloaded

ITEM_FIELDS = {
    "item_id": ("item_id", "string"),
    "item_name": ("item_name", "string"),
    "item_brand": ("item_brand", "string"),
    "item_variant": ("item_variant", "string"),
    "item_category": ("item_category", "string"),
    "item_category2": ("item_category2", "string"),
    "item_category3": ("item_category3", "string"),
    "item_category4": ("item_category4", "string"),
    "item_category5": ("item_category5", "string"),
    "item_list_id": ("item_list_id", "string"),
    "item_list_name": ("item_list_name", "string"),
    "item_list_position": ("item_list_index", "string"),
    "item_promotion_id": ("promotion_id", "string"),
    "item_promotion_name": ("promotion_name", "string"),
    "item_promotion_creative_name": ("creative_name", "string"),
    "item_promotion_creative_slot": ("creative_slot", "string"),
    "item_affiliation": ("affiliation", "string"),
    "item_location_id": ("location_id", "string"),
    "item_coupon": ("coupon", "string"),
    "price": ("price", "float"),
    "price_usd": ("price_in_usd", "float"),
    "quantity": ("quantity", "int64"),
    "item_revenue": ("item_revenue", "float"),
    "item_revenue_usd": ("item_revenue_in_usd", "float"),
    "item_refund_usd": ("item_refund_in_usd", "float"),
}
"""The name in the export and the type of each scalar field of an element of `items`. It also has `params`."""

ADDED_COLUMNS = {
    "purchase_revenue_usd": "float",
    "currency_code": "string",
    "items": "items",
    "app_id": "string",
    "app_version": "string",
    "screen_name": "string",
    "screen_class": "string",
    "engagement_time_msec": "int64",
    "session_engaged": "bool",
    "channel_group_derived": "bool",
    "store_format": "int64",
}
"""The type of each column that is null on dates of format 1."""


def format_type(dialect: "Dialect", type_name: str) -> str:
    """Return the SQL type for a type name of `ITEM_FIELDS` or `ADDED_COLUMNS`."""
    if type_name == "items":
        fields = [f"{name} {format_type(dialect, field_type)}" for name, (_, field_type) in ITEM_FIELDS.items()]
        params_type = dialect.sql.record_list_type(["key string", "value string"])
        return str(dialect.sql.record_list_type([*fields, f"params {params_type}"]))
    return str(dialect.sql.float()) if type_name == "float" else type_name


def build_null_columns(dialect: "Dialect", stored_columns: Collection[str]) -> str:
    """Return the select-list items, each after a comma, of the `ADDED_COLUMNS` that are not in `stored_columns`."""
    return "".join(
        f", cast(null as {format_type(dialect, type_name)}) as {name}"
        for name, type_name in ADDED_COLUMNS.items()
        if name not in stored_columns
    )
