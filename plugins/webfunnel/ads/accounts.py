"""Resolve the configured customer ids to accounts. The id of a manager resolves to its open clients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from psycopg.types.json import Jsonb

from webfunnel.ads.client import AccountReference, AdsClient
from webfunnel.ads.ranges import get_oldest_date
from webfunnel.ads.retention import fetch_served_range
from webfunnel.ads.spec import QuerySpec, get_ads_settings
from webfunnel.dates import DateRange
from webfunnel.loads.context import LoadContext
from webfunnel.problems import Problem
from webfunnel.settings import Settings

CUSTOMER_FIELDS = ("id", "descriptive_name", "currency_code", "time_zone", "manager", "status", "test_account")
ACTIVITY_METRICS = "metrics.impressions, metrics.clicks, metrics.cost_micros, metrics.all_conversions"


class Activity(NamedTuple):
    """The response to an activity request."""

    first_served_date: date
    active_dates: set[date]
    """The dates on which the account has any metrics. Only there does an empty response mean 0."""


class Account(AccountReference):
    """An account that has metrics, unlike a manager. It is cached in `ads_listings` under these field names."""

    name: str
    currency: str
    zone: ZoneInfo


@dataclass(frozen=True)
class AccountListing:
    """The accounts of the configured customer ids, and the error of each id that could not be resolved."""

    accounts: Sequence[Account]
    errors: Mapping[AccountReference, Problem] = field(default_factory=dict)

    def validate_customer_ids(self, spec: QuerySpec) -> None:
        """Raise if the query names an id that is not listed. Any id passes if `errors` left the listing partial."""
        listed_ids = {account.customer_id for account in self.accounts}
        listed_ids |= {account.manager_id for account in self.accounts if account.manager_id}
        unknown_ids = [customer_id for customer_id in spec.customer_ids if customer_id not in listed_ids]
        if unknown_ids and not self.errors:
            raise Problem(
                f"customer_ids of the query {spec.name} has {unknown_ids[0]}, which is not among the accounts.",
                "Add that account, or its manager, to ads.customer_ids.",
            )


def list_configured_accounts(settings: Settings) -> list[AccountReference]:
    """Return the distinct customer ids of the settings, each with its connection."""
    ads_settings = get_ads_settings(settings)
    default_connection = ads_settings.connection or settings.connections.ads
    references = (
        AccountReference(
            customer_id=customer_id,
            connection=group.connection or default_connection,
            login_customer_id=group.login_customer_id,
        )
        for group in (ads_settings, *ads_settings.more_accounts)
        for customer_id in group.customer_ids
    )
    return list(dict.fromkeys(references))


def list_accounts(
    references: Sequence[AccountReference], resolve_reference: Callable[[AccountReference], list[Account]]
) -> AccountListing:
    """Return the accounts of all `references`. An error on one does not stop the others."""
    accounts: list[Account] = []
    errors: dict[AccountReference, Problem] = {}
    for reference in references:
        try:
            accounts += resolve_reference(reference)
        except Problem as error:
            errors[reference] = error
    return AccountListing(accounts, errors)


def list_client_accounts(client: AdsClient, reference: AccountReference) -> list[Account]:
    """Return the account of `reference` or, for a manager, its open clients at any depth."""
    customers, manager_id = _fetch_customers(client, reference, "customer"), None
    if any(customer.manager for customer in customers):
        descendants, manager_id = _fetch_customers(client, reference, "customer_client"), reference.customer_id
        customers = [customer for customer in descendants if not customer.manager and _is_open(customer)]
    if not customers:
        raise Problem(
            f"Google Ads lists no open account under {reference}.", "Link one, or remove the id from the settings."
        )
    return [
        Account(
            customer_id=f"{customer.id:010}",
            connection=reference.connection,
            login_customer_id=reference.login_customer_id,
            manager_id=manager_id,
            name=customer.descriptive_name,
            currency=customer.currency_code,
            zone=_get_time_zone(customer),
        )
        for customer in {customer.id: customer for customer in customers}.values()
    ]


def list_cached_client_accounts(context: LoadContext, client: AdsClient, reference: AccountReference) -> list[Account]:
    """Return `list_client_accounts`, which is cached in the warehouse for the run's other tasks and tries."""
    db, cache_key = context.db, reference.model_dump_json()
    if cached := db.fetch_one("ads/read_listing", listing=cache_key, since=context.run.requested_at):
        return list(map(Account.model_validate, cached.accounts))
    accounts = list_client_accounts(client, reference)
    accounts_json = Jsonb([account.model_dump(mode="json") for account in accounts])
    db.execute_file("ads/save_listing", listing=cache_key, accounts=accounts_json, now=context.clock())
    return accounts


def matches_account(spec: QuerySpec, account: AccountReference) -> bool:
    """Return whether the query's `customer_ids` is empty, or has the account or its manager."""
    return not spec.customer_ids or not {account.customer_id, account.manager_id}.isdisjoint(spec.customer_ids)


def select_accounts(spec: QuerySpec, accounts: Sequence[Account]) -> list[Account]:
    """Return the distinct accounts that match the query."""
    # Filter before deduplicating: an account that is listed directly and under a manager may match only as one.
    accounts_by_id: dict[str, Account] = {}
    for account in accounts:
        if matches_account(spec, account):
            accounts_by_id.setdefault(account.customer_id, account)
    return list(accounts_by_id.values())


def fetch_activity(client: AdsClient, account: Account, dates: DateRange, today: date) -> Activity:
    """Return the account's activity on those of `dates` that Google serves."""

    def fetch_active_dates(date_range: DateRange) -> set[date]:
        gaql = (
            f"SELECT segments.date, {ACTIVITY_METRICS} FROM customer "
            f"WHERE segments.date BETWEEN '{date_range.first}' AND '{date_range.last}'"
        )
        return {date.fromisoformat(row.segments.date) for row in client.fetch_messages(account, gaql)}

    retained_dates = DateRange(max(dates.first, get_oldest_date(today)), dates.last)
    served_dates, active_dates = fetch_served_range(fetch_active_dates, fetch_active_dates, retained_dates, today)
    return Activity(served_dates.first, active_dates or set())


def _fetch_customers(client: AdsClient, reference: AccountReference, resource: str) -> list[Any]:
    gaql = f"SELECT {', '.join(f'{resource}.{name}' for name in CUSTOMER_FIELDS)} FROM {resource}"
    return [getattr(row, resource) for row in client.fetch_messages(reference, gaql)]


def _get_time_zone(customer: Any) -> ZoneInfo:
    try:
        return ZoneInfo(customer.time_zone)
    except (KeyError, ValueError):
        raise Problem(
            f"Account {customer.id} has the time zone {customer.time_zone!r}, which is not in the time zone database.",
            "Upgrade the package tzdata.",
        ) from None


def _is_open(customer: Any) -> bool:
    statuses = customer.DESCRIPTOR.fields_by_name["status"].enum_type.values_by_name
    # Google reports every test account as CLOSED.
    return customer.test_account or customer.status not in (statuses["CANCELED"].number, statuses["CLOSED"].number)
