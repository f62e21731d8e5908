"""The amounts that the option `sum` can add up."""

from typing import NamedTuple

PURCHASE_EVENTS = ("purchase",)
TRANSACTION_LOOKBACK_DAYS = 30
"""A transaction id is compared with those of this many days before the period."""
TRANSACTION_COLUMNS = ("user_pseudo_id", "transaction_id")


class Measure(NamedTuple):
    """A numeric expression, and the columns that it reads. An item's amount reads `item`."""

    sql: str
    columns: tuple[str, ...] = ()
    is_revenue: bool = False
    """Whether only purchases have it."""
    is_local: bool = False
    """Whether it is in the event's own currency."""


_MEASURES = {
    "purchaseRevenue": Measure("purchase_revenue_usd", ("purchase_revenue_usd",), is_revenue=True),
    "itemRevenue": Measure("item.item_revenue_usd", ("items",), is_revenue=True),
    "purchaseRevenueLocal": Measure("purchase_revenue", ("purchase_revenue",), is_revenue=True, is_local=True),
    "itemRevenueLocal": Measure("item.item_revenue", ("items",), is_revenue=True, is_local=True),
    "itemQuantity": Measure("item.quantity", ("items",)),
    "userEngagementDuration": Measure("engagement_time_msec / 1000", ("engagement_time_msec",)),
}
MEASURE_NAMES = tuple(_MEASURES)
# The parameters that Google's recommended events send in the event's `currency`.
LOCAL_AMOUNT_FIELDS = frozenset({"customEvent:value", "customEvent:price", "customEvent:tax", "customEvent:shipping"})


def find_measure(name: str) -> Measure | None:
    """Return the measure with this name, in any letter case or in snake case, or None."""
    measures = {known_name.lower(): measure for known_name, measure in _MEASURES.items()}
    return measures.get(name.strip().replace("_", "").lower())


def round_amount(amount: float | None) -> float | None:
    """Return `amount` without the floating-point error that depends on the order in which an engine added it up."""
    return None if amount is None else round(float(amount), 6)
