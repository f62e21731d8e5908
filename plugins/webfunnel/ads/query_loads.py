"""The load of one query for one account: incrementally by date, or as a snapshot."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from tempfile import TemporaryFile
from typing import NamedTuple

from webfunnel.ads.accounts import Account, Activity, fetch_activity
from webfunnel.ads.client import AdsClient
from webfunnel.ads.excluded_rows import ExcludedRowFetcher
from webfunnel.ads.fetch import MAX_DAYS_PER_REQUEST, RowCounts, fetch_rows
from webfunnel.ads.query import AdsQuery, build_ads_query
from webfunnel.ads.ranges import DateBounds, get_oldest_date
from webfunnel.ads.retention import fetch_served_range
from webfunnel.ads.spec import QuerySpec, read_query_specs
from webfunnel.ads.writer import KIND, StoredRows, write_query_rows
from webfunnel.dates import DAY, DateRange, get_local_date, group_consecutive_dates
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import DayClassification, FetchRequest, FetchResult, RangeTooLargeError, WriteResult
from webfunnel.loads.state import LoadKey, read_load_state
from webfunnel.loads.targets import ALL_DATES, LoadTarget, LookbackPolicy, SnapshotPolicy
from webfunnel.problems import Problem
from webfunnel.tabular.spool import Spool

STILL_CONVERTING_FLAG = "still_converting"


class FetchedRows(NamedTuple):
    """The rows of one chunk. Those of a snapshot are all counted under the snapshot's date."""

    spool: Spool
    row_counts_by_date: Mapping[date, int]


@dataclass(frozen=True)
class QueryLoad:
    """The `DateLoad` of one query for one account."""

    context: LoadContext
    client: AdsClient
    spec: QuerySpec
    query: AdsQuery
    account: Account
    _activity_by_first_date: dict[date, Activity] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def target(self) -> LoadTarget:
        key = LoadKey(KIND, f"{self.spec.table} {self.account.customer_id}")
        name = format_job_name(self.spec.name, self.account)
        target = LoadTarget(name, key, self.query.definition_hash, self._build_policy())
        if not self.query.is_incremental:
            return target
        # Archiving invalidates the load state, so every hash that remains in it differs only by added columns.
        state = read_load_state(self.context.db, key) if self._stored_rows.match_query() else {}
        compatible_hashes = {entry.definition_hash for entry in state.values() if entry.has_rows}
        return replace(target, count_rows=self._stored_rows.count_by_date, compatible_hashes=compatible_hashes)

    @property
    def lock_names(self) -> Sequence[str]:
        # The accounts of a query share its table, which any of their writes may create or alter.
        return () if self.spec.is_built_in else (self.spec.table,)

    def fetch(self, request: FetchRequest) -> FetchResult[FetchedRows]:
        spool = Spool(self.query.columns, request.resources.enter_context(TemporaryFile()))  # noqa: SIM115
        today = get_local_date(request.started_at, self.account.zone)
        if self.query.is_incremental:
            return self._fetch_dates(request, spool, today)
        return self._fetch_snapshot(request, spool, today)

    def is_current(self) -> bool:
        settings = self.context.reload_settings()
        try:
            spec = read_query_specs(settings).get_spec(self.spec.name)
            if spec == self.spec:
                return True
            return (
                build_ads_query(spec.parse_selection(), self.client.catalog).definition_hash
                == self.query.definition_hash
            )
        except Problem:  # removed, or edited to an invalid definition
            return False

    def write(self, rows: FetchedRows, classification: DayClassification) -> WriteResult:
        return write_query_rows(
            self.context.db, self.spec, self.query, self.account, *rows, classification.written_dates
        )

    @property
    def _lookback_days(self) -> int:
        return self.spec.lookback_days or self.client.settings.lookback_days

    @property
    def _stored_rows(self) -> StoredRows:
        return StoredRows(self.context.db, self.spec, self.query, self.account)

    def _build_policy(self) -> LookbackPolicy | SnapshotPolicy:
        lookback_days = self._lookback_days
        if not self.query.is_incremental:
            return SnapshotPolicy(lambda today: list(filter(None, [self.query.resolve_dates(today, lookback_days)])))
        bounds = self.query.bounds or DateBounds()
        history_start = (
            bounds.first or self.spec.history_start or self.client.settings.history_start or self.context.history_start
        )
        if bounds.last and not bounds.first:
            history_start = min(history_start, bounds.last - (lookback_days - 1) * DAY)
        return LookbackPolicy(
            history_start,
            lambda today: today - lookback_days * DAY,
            # `_fetch_dates` raises `RangeTooLargeError` by active dates, so a paused account's history is one request.
            max_chunk_days=len(ALL_DATES),
            bounds=DateRange(bounds.first or ALL_DATES.first, bounds.last or ALL_DATES.last),
        )

    def _fetch_dates(self, request: FetchRequest, spool: Spool, today: date) -> FetchResult[FetchedRows]:
        dates, first_pending_date = request.dates, request.plan.pending[0].first
        if first_pending_date not in self._activity_by_first_date:  # one response serves all chunks
            self._activity_by_first_date[first_pending_date] = self._fetch_activity_since(first_pending_date, today)
        first_served_date, active_dates = self._activity_by_first_date[first_pending_date]
        if request.can_split and len(active_dates.intersection(dates)) > MAX_DAYS_PER_REQUEST:
            raise RangeTooLargeError(MAX_DAYS_PER_REQUEST)

        first_date = max(dates.first, first_served_date, get_oldest_date(today, self.query.resource))
        served_dates, row_counts = self._fetch_served_rows(
            spool, DateRange(first_date, dates.last), active_dates, today
        )
        row_counts = self._append_excluded_rows(spool, served_dates, RowCounts(row_counts.total(), row_counts)).by_date
        lost_dates = self._find_lost_dates(set(served_dates) - row_counts.keys(), active_dates, today)
        return FetchResult(
            rows=FetchedRows(spool, row_counts),
            covered_range=dates,
            # A query can select metrics that the activity request does not, so its own rows also prove activity.
            coverage=group_consecutive_dates(active_dates.union(row_counts)),
            dates_with_rows=row_counts.keys(),
            truncated_dates={day for day in dates if day not in served_dates or day in lost_dates},
            quality_flags={day: self._list_quality_flags(day, today) for day in dates},
        )

    def _append_excluded_rows(self, spool: Spool, dates: DateRange | None, row_counts: RowCounts) -> RowCounts:
        fetcher = ExcludedRowFetcher(self.client, self.account, self.query, self._stored_rows, spool, dates)
        return fetcher.append_rows(row_counts)

    def _find_lost_dates(self, empty_dates: set[date], active_dates: Collection[date], today: date) -> set[date]:
        """Return those of `empty_dates` that have stored rows, and on which the account no longer has activity."""
        # Stored rows disprove that a date had no activity, even if its load state is gone.
        stored_dates = set(self._stored_rows.count_by_date(empty_dates) if self._stored_rows.match_query() else ())
        # `active_dates` predates the fetch, so it is verified before a date's last rows are deleted.
        if date_range := DateRange.from_dates(stored_dates.intersection(active_dates)):
            active_dates = fetch_activity(self.client, self.account, date_range, today).active_dates
        return stored_dates.difference(active_dates)

    def _fetch_activity_since(self, first_date: date, today: date) -> Activity:
        """Return the activity from `first_date` on, and if that date has none, evidence of any earlier activity."""
        activity = fetch_activity(self.client, self.account, DateRange(first_date, today), today)
        if activity.first_served_date > first_date or min(activity.active_dates, default=first_date) == first_date:
            return activity
        # The leading dates are 0 if the account was active before them, and unavailable otherwise.
        earlier_range = DateRange(ALL_DATES.first, first_date - DAY)
        state = read_load_state(self.context.db, self.target.key)
        earlier_dates = {day for day, entry in state.items() if day in earlier_range and entry.has_rows}
        earlier_dates = earlier_dates or fetch_activity(self.client, self.account, earlier_range, today).active_dates
        return Activity(first_date, activity.active_dates | earlier_dates)

    def _fetch_served_rows(
        self, spool: Spool, dates: DateRange, active_dates: Collection[date], today: date
    ) -> tuple[DateRange, Counter[date]]:
        """Append the rows of those of `dates` that Google serves. Return that range, and the row count by date."""
        client, account, probe_query = self.client, self.account, replace(self.query, limit=1)
        served_dates, row_counts = fetch_served_range(
            lambda date_range: fetch_rows(client, account, self.query, spool, date_range, active_dates).by_date,
            lambda date_range: client.fetch_messages(account, probe_query.build_gaql(date_range)),
            dates,
            today,
        )
        if unexpected_dates := [day for day in row_counts or () if day not in served_dates]:
            raise Problem(
                f"Google Ads returned rows for {min(unexpected_dates)}, outside the requested range {served_dates}.",
                "The rows of that range were not written. Try again.",
            )
        return served_dates, row_counts or Counter()

    def _fetch_snapshot(self, request: FetchRequest, spool: Spool, today: date) -> FetchResult[FetchedRows]:
        snapshot_date, run_date = request.dates.last, get_local_date(self.context.logical_time, self.account.zone)
        dates = self.query.resolve_dates(run_date, self._lookback_days)
        row_counts = fetch_rows(self.client, self.account, self.query, spool, dates)
        row_count = self._append_excluded_rows(spool, dates, row_counts).total
        # An empty response removes stored metrics only if the account was active. Attributes need no activity.
        has_metrics = dates is not None or bool(self.query.metric_names)
        is_covered = (
            row_count
            or not has_metrics
            or fetch_activity(self.client, self.account, (dates or ALL_DATES).truncate_at(today), today).active_dates
        )
        return FetchResult(
            rows=FetchedRows(spool, {snapshot_date: row_count} if row_count else {}),
            covered_range=request.dates,
            coverage=[request.dates] if is_covered else [],
            dates_with_rows=[snapshot_date] if row_count else [],
            quality_flags={snapshot_date: self._list_quality_flags(dates.last if dates else snapshot_date, today)},
        )

    def _list_quality_flags(self, day: date, today: date) -> list[str]:
        has_conversions = any("conversion" in name for name in self.query.metric_names)
        return [STILL_CONVERTING_FLAG] if has_conversions and day >= today - self._lookback_days * DAY else []


def format_job_name(query_name: str, account: Account) -> str:
    """Return the name of the job that loads a query for `account`, such as `campaign_daily (123-456-7890)`."""
    return f"{query_name} ({account})"
