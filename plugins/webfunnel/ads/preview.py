"""Fetch a query's rows to show them, without storing them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from operator import attrgetter
from tempfile import TemporaryFile

from webfunnel.ads.accounts import (
    AccountListing,
    list_accounts,
    list_client_accounts,
    list_configured_accounts,
    matches_account,
    select_accounts,
)
from webfunnel.ads.client import AdsClient
from webfunnel.ads.fetch import fetch_rows
from webfunnel.ads.query import CURRENCY, CUSTOMER_ID, build_ads_query
from webfunnel.ads.ranges import DateBounds
from webfunnel.ads.spec import QuerySpec
from webfunnel.dates import get_local_date
from webfunnel.loads.preview import Preview
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.tabular.spool import Spool

DEFAULT_PREVIEW_DAYS = 7


@contextmanager
def preview_query(client: AdsClient, settings: Settings, spec: QuerySpec, bounds: DateBounds) -> Iterator[Preview]:
    """Yield the query's rows for all its accounts. `bounds`, unless it is empty, replaces the query's own dates."""
    query = build_ads_query(spec.parse_selection(), client.catalog, stored=False)
    query = replace(query, bounds=bounds) if bounds else query
    listing = _list_query_accounts(client, settings, spec)
    row_count, date_ranges, errors = 0, set(), list(listing.errors.values())
    with TemporaryFile() as file:
        spool = Spool([CUSTOMER_ID, *query.fetched_columns, CURRENCY], file)
        for account in sorted(select_accounts(spec, listing.accounts), key=attrgetter("customer_id")):
            try:
                dates = query.resolve_dates(get_local_date(client.clock(), account.zone), DEFAULT_PREVIEW_DAYS)
                row_count += fetch_rows(client, account, query, spool, dates).total
            except Problem as error:
                errors.append(error)
            else:
                date_ranges.add(dates)
        yield Preview(spool, row_count, sorted(filter(None, date_ranges)), errors=errors)


def _list_query_accounts(client: AdsClient, settings: Settings, spec: QuerySpec) -> AccountListing:
    references = list_configured_accounts(settings)
    # If the query names only configured ids, the others need not be listed.
    if spec.customer_ids and {reference.customer_id for reference in references}.issuperset(spec.customer_ids):
        references = [reference for reference in references if matches_account(spec, reference)]
    listing = list_accounts(references, partial(list_client_accounts, client))
    listing.validate_customer_ids(spec)
    return listing
