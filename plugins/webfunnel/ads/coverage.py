"""The accounts whose spend is expected, and the dates that each lacks. Nothing here calls Google Ads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from webfunnel.ads.spec import BUILT_IN_QUERY, QuerySpec, read_query_specs
from webfunnel.dates import DateRange, group_consecutive_dates
from webfunnel.settings import Settings
from webfunnel.warehouse.db import Warehouse


class SpendAccount(NamedTuple):
    """An account, or a configured customer id whose accounts have never been listed."""

    customer_id: str
    name: str | None

    def __str__(self) -> str:
        formatted_id = re.sub(r"^(\d{3})(\d{3})(\d{4})$", r"\1-\2-\3", self.customer_id)
        return f"{self.name} ({formatted_id})" if self.name else formatted_id


def read_expected_accounts(db: Warehouse, settings: Settings) -> list[SpendAccount]:
    """Return the accounts that the settings select for `ads_campaign_daily`, including those that never loaded."""
    return list({account.customer_id: account for account in _iter_expected_accounts(db, settings)}.values())


def find_missing_spend(db: Warehouse, settings: Settings, days: DateRange) -> dict[SpendAccount, list[DateRange]]:
    """Return the dates in `days` whose spend is not known, for each expected or stored account that has any."""
    rows = db.execute_file("ads/read_spend_dates", first=days.first, last=days.last).fetchall()
    known_dates = {row.customer_id: row.dates for row in rows}
    accounts = {row.customer_id: SpendAccount(row.customer_id, row.name) for row in rows if row.has_rows}
    accounts |= {account.customer_id: account for account in read_expected_accounts(db, settings)}
    return {
        account: group_consecutive_dates(missing_dates)
        for customer_id, account in sorted(accounts.items())
        if (missing_dates := set(days).difference(known_dates.get(customer_id, ())))
    }


def _iter_expected_accounts(db: Warehouse, settings: Settings) -> Iterator[SpendAccount]:
    if not settings.ads:
        return
    spec = read_query_specs(settings)[BUILT_IN_QUERY]
    selected_ids = set(spec.customer_ids) if isinstance(spec, QuerySpec) else set()
    groups = (settings.ads, *settings.ads.more_accounts)
    configured_ids = [customer_id for group in groups for customer_id in group.customer_ids]
    for row in db.execute_file("ads/read_listed_accounts", configured_ids=configured_ids):
        if not selected_ids or selected_ids & {row.configured_id, row.customer_id}:
            yield SpendAccount(row.customer_id, row.name)
