"""A Google Ads account and its fact rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

Fact = dict[str, Any]
"""One row at the finest grain, keyed by GAQL field name. A query groups and sums these rows."""


@dataclass
class Account:
    customer_id: str
    facts: list[Fact] = field(default_factory=list)
    name: str = "Account"
    currency: str = "USD"
    time_zone: str = "UTC"
    status: str = "ENABLED"
    clients: "list[Account] | None" = None
    """A list makes this a manager account. Its clients are accessible only through it."""

    def iter_hierarchy(self, level: int = 0) -> Iterator[tuple[int, "Account"]]:
        """Yield this account and its descendants, each with its depth in the hierarchy."""
        yield level, self
        for client in self.clients or ():
            yield from client.iter_hierarchy(level + 1)

    def update_campaign(self, campaign_id: int, **attributes: Any) -> None:
        """Set attributes such as `status`. As in Google Ads, the rows of every date then have the new values."""
        changes = {f"campaign.{name}": value for name, value in attributes.items()}
        self.facts = [fact | changes if fact.get("campaign.id") == campaign_id else fact for fact in self.facts]

    def get_attributes(self, resource: str) -> Fact:
        """Return the account's attributes as fields of `resource`."""
        return {
            f"{resource}.id": int(self.customer_id),
            f"{resource}.descriptive_name": self.name,
            f"{resource}.currency_code": self.currency,
            f"{resource}.time_zone": self.time_zone,
            f"{resource}.status": self.status,
            f"{resource}.manager": self.clients is not None,
            f"{resource}.test_account": False,
        }


def make_fact(day: date, campaign_id: int, clicks: int, cost_micros: int, **extra_fields: Any) -> Fact:
    """Return a campaign's fact row for `day`. In the keys of `extra_fields`, `__` represents a dot."""
    return {
        "segments.date": str(day),
        "segments.device": "DESKTOP",
        "campaign.id": campaign_id,
        "campaign.name": f"Campaign {campaign_id}",
        "campaign.status": "ENABLED",
        "metrics.impressions": 10 * clicks,
        "metrics.clicks": clicks,
        "metrics.cost_micros": cost_micros,
    } | {name.replace("__", "."): value for name, value in extra_fields.items()}
