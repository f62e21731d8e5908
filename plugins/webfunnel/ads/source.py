"""The source of `google_ads`: one job per query and account."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NoReturn

from webfunnel.ads.accounts import (
    Account,
    AccountListing,
    list_accounts,
    list_cached_client_accounts,
    list_client_accounts,
    list_configured_accounts,
    matches_account,
    select_accounts,
)
from webfunnel.ads.client import AccountReference, create_ads_client
from webfunnel.ads.fetch import split_request_ranges
from webfunnel.ads.query import AdsQuery, build_ads_query
from webfunnel.ads.query_loads import QueryLoad, format_job_name
from webfunnel.ads.ranges import get_last_days
from webfunnel.ads.spec import QuerySpec, read_query_specs
from webfunnel.ads.writer import KIND
from webfunnel.dates import get_local_date
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import run_date_load
from webfunnel.loads.planner import DatePlanner, JobGroup, plan_job_groups
from webfunnel.loads.plans import DateJob
from webfunnel.loads.results import LoadResult, merge_results
from webfunnel.loads.source import CheckResult, JobPlan, Source, run_check
from webfunnel.loads.state import delete_state_of_dropped_tables
from webfunnel.problems import TRANSIENT_ERRORS, Problem

LIMIT_HINT = "List fewer accounts, or give some queries their own `customer_ids`."


class AdsJob(DateJob):
    """Loads one query for `account`. A job without `account` could not be planned, and plans in its own task."""

    query_names: Sequence[str]
    """One name, except in a job with `reference`, which has all the queries of the run."""
    account: Account | None = None
    reference: AccountReference | None = None
    """A configured customer id whose accounts could not be listed."""


class AdsSource(Source[AdsJob]):
    """Loads each query into its table, for every account that it selects."""

    job_type = AdsJob

    def __init__(self, context: LoadContext) -> None:
        self.context = context
        self.client = create_ads_client(context.settings, context.connections, context.clock, context.sleep)
        self.specs = read_query_specs(context.settings)

    def plan_jobs(self, selected_names: Sequence[str] = ()) -> JobPlan[AdsJob]:
        names = self.specs.select_names(selected_names)
        delete_state_of_dropped_tables(self.context.db, KIND)
        listing = self._list_accounts()
        failed_groups = [
            _create_failed_group(AdsJob(name=f"account {reference}", query_names=names, reference=reference), error)
            for reference, error in listing.errors.items()
        ]
        loads_by_account: dict[Account, dict[str, QueryLoad]] = defaultdict(dict)
        for name in names:
            try:
                for load in self._create_loads(name, listing.accounts):
                    loads_by_account[load.account][name] = load
                listing.validate_customer_ids(self.specs.get_spec(name))
            except Problem as error:
                failed_groups.append(_create_failed_group(AdsJob(name=name, query_names=[name]), error))
        groups = [self._create_account_group(account, loads) for account, loads in loads_by_account.items()]
        return JobPlan(plan_job_groups([*groups, *failed_groups], LIMIT_HINT))

    def run_job(self, job: AdsJob) -> LoadResult:
        if job.reference:
            return self._load_listed_accounts(job, job.reference)
        [name] = job.query_names
        if job.account:
            return self._run_loads(job, self._create_loads(name, [job.account]))
        return self._load_all_accounts(job, name)

    def run_checks(self) -> Iterator[CheckResult]:
        accounts: list[Account] = []
        for reference in list_configured_accounts(self.context.settings):
            subject = f"Ads account {reference}"
            try:
                client_accounts = list_client_accounts(self.client, reference)
            except Problem as error:
                yield CheckResult(subject, error)
            else:
                accounts += client_accounts
                yield CheckResult(subject, f"{_describe_accounts(client_accounts)}, API {self.client.version}")
        for name in self.specs:
            yield run_check(f"Ads query {name}", partial(self._check_query, name, accounts))

    def close(self) -> None:
        self.client.close()

    def _list_accounts(self) -> AccountListing:
        references = list_configured_accounts(self.context.settings)
        return list_accounts(references, partial(list_cached_client_accounts, self.context, self.client))

    def _compile_query(self, name: str) -> tuple[QuerySpec, AdsQuery]:
        spec = self.specs.get_spec(name)
        return spec, build_ads_query(spec.parse_selection(), self.client.catalog)

    def _create_loads(self, name: str, accounts: Sequence[Account]) -> list[QueryLoad]:
        """Return a load for each of `accounts` that the query selects. Raises if the query is invalid."""
        spec, query = self._compile_query(name)
        return [
            QueryLoad(self.context, self.client, spec, query, account) for account in select_accounts(spec, accounts)
        ]

    def _create_account_group(self, account: Account, loads: Mapping[str, QueryLoad]) -> JobGroup[AdsJob]:
        jobs = [AdsJob(name=format_job_name(name, account), query_names=[name], account=account) for name in loads]
        planner = DatePlanner(self.context, account.zone)
        return JobGroup(partial(planner.plan_jobs, jobs, lambda job: loads[job.query_names[0]].target), jobs)

    def _load_listed_accounts(self, job: AdsJob, reference: AccountReference) -> LoadResult:
        """List the accounts of `reference` again, and load the job's queries for them."""
        accounts = list_cached_client_accounts(self.context, self.client, reference)
        loads: list[QueryLoad] = []
        for name in job.query_names:
            with suppress(Problem):  # an invalid query has its own job, which reports the error
                loads += self._create_loads(name, accounts)
        return self._run_loads(job, loads)

    def _load_all_accounts(self, job: AdsJob, name: str) -> LoadResult:
        """Validate the query again, and load it for every account that it selects."""
        spec, _ = self._compile_query(name)
        listing = self._list_accounts()
        listing.validate_customer_ids(spec)
        return self._run_loads(job, self._create_loads(name, listing.accounts), list(listing.errors.values()))

    def _run_loads(self, job: AdsJob, loads: Sequence[QueryLoad], listing_errors: Sequence[Problem] = ()) -> LoadResult:
        """Run all `loads`, even if one fails. Prefer to raise a transient error, so that the task is retried."""
        results, errors = [], list(listing_errors)
        for load in loads:
            try:
                results.append(self._run_load(job, load))
            except Problem as error:
                errors.append(error)
        if errors:
            raise next((error for error in errors if isinstance(error, TRANSIENT_ERRORS)), errors[0])
        summary = "; ".join(result.summary for result in results if result.summary)
        return merge_results(job.name, results).model_copy(update={"summary": summary})

    def _run_load(self, job: AdsJob, load: QueryLoad) -> LoadResult:
        if not (plan := DatePlanner(self.context, load.account.zone).resolve_plan(job, load.target)):
            return LoadResult(name=job.name)
        result = run_date_load(self.context, load, plan)
        result.summary = f"{load.spec.table}: {result.rows_fetched:,} rows fetched, {result.rows_changed:,} changed"
        return result

    def _check_query(self, name: str, accounts: Sequence[Account]) -> tuple[str, bool]:
        """Have Google validate the query on one account, without fetching rows."""
        spec, query = self._compile_query(name)
        table = f"{spec.table} ({', '.join(column.name for column in query.columns)})"
        if not accounts:
            return f"{table}. No account could be read, so Google has not validated the query.", True
        AccountListing(accounts).validate_customer_ids(spec)
        account = next(account for account in accounts if matches_account(spec, account))
        today = get_local_date(self.context.clock(), account.zone)
        lookback_days = spec.lookback_days or self.client.settings.lookback_days
        dates = get_last_days(1, today) if query.is_incremental else query.resolve_dates(today, lookback_days)
        self.client.validate_query(account, query.build_gaql(split_request_ranges(query, dates)[-1]))
        return f"{table}, {'loaded by day' if query.is_incremental else 'replaced whole in each run'}.", False


def _create_failed_group(fallback_job: AdsJob, error: Problem) -> JobGroup[AdsJob]:
    """Return the group of an account or query whose planning has already raised `error`."""

    def raise_error() -> NoReturn:
        raise error

    return JobGroup(raise_error, [fallback_job])


def _describe_accounts(accounts: Sequence[Account]) -> str:
    account = accounts[0]
    if account.manager_id:
        return f"a manager, open clients: {len(accounts)}"
    return f"{account.name!r}, {account.currency}, time zone {account.zone.key}"
