"""One report on one property: the dependencies and operations that incremental and snapshot loads share."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from tempfile import TemporaryFile

from webfunnel.filters import FieldCatalog
from webfunnel.ga4.client import GA4Client
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.loads.context import LoadContext
from webfunnel.loads.date_loads import FetchRequest
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.state import LoadKey, LoadStateEntry, read_load_state, write_load_state
from webfunnel.loads.targets import LoadTarget, LookbackPolicy, SnapshotPolicy
from webfunnel.problems import Problem
from webfunnel.reports.fetch import ReportFetcher, ReportSlice
from webfunnel.reports.query import ReportQuery, build_report_query
from webfunnel.reports.spec import LOAD_KIND, ReportSpec, read_table_specs
from webfunnel.reports.writer import ReportWriter
from webfunnel.tabular.spool import Spool

OTHER_CURRENCY_HASH = "other_currency"  # a definition hash that no report has


@dataclass(frozen=True)
class PropertyReport:
    """`name` is the job's, which includes the property id if the report has several."""

    context: LoadContext
    client: GA4Client
    name: str
    spec: ReportSpec
    property_id: int
    catalog: FieldCatalog
    currency: str | None = None
    """The only currency that the load may write, if the report has money."""

    @cached_property
    def query(self) -> ReportQuery:
        query = build_report_query(self.spec, self.context.settings, self.catalog)
        # A table has no row order, and pagination is more stable if it sorts by the dimensions alone.
        return query if self.spec.limit else replace(query, order=())

    @property
    def writer(self) -> ReportWriter:
        return ReportWriter(self.context.db, self.query, self.property_id)

    @property
    def lock_names(self) -> list[str]:
        """The table's lock, because the report's properties share the table and any of them may alter it."""
        return [self.spec.table]

    def build_target(self, policy: LookbackPolicy | SnapshotPolicy) -> LoadTarget:
        """Return the load target, or raise the error in the report's definition."""
        return LoadTarget(self.name, self._load_key, self.query.definition_hash, policy)

    def adopt_currency(self, pending_dates: Iterable[date]) -> bool:
        """Record `currency`. If rows have another one, record all dates as another definition's, and return True.

        The load then reloads or archives those rows. `pending_dates` may have rows that the load state does not list.
        """
        db, writer = self.context.db, self.writer
        if not self.currency or writer.read_currency() == self.currency:
            return False
        with db.transaction():
            db.acquire_advisory_lock(self._load_key.lock_name)
            writer.save_currency(self.currency)
            if not writer.has_other_currency(self.currency):
                return False
            unlisted_entry = LoadStateEntry("", self.context.clock(), DayStatus.UNAVAILABLE)
            state = {**dict.fromkeys(pending_dates, unlisted_entry), **read_load_state(db, self._load_key)}
            entries = {day: replace(entry, definition_hash=OTHER_CURRENCY_HASH) for day, entry in state.items()}
            write_load_state(db, self._load_key, entries)
        return True

    def create_fetcher(self, request: FetchRequest) -> ReportFetcher:
        """Return a fetcher whose spool is deleted after the write."""
        spool = Spool(self.query.columns, request.resources.enter_context(TemporaryFile()))  # noqa: SIM115
        return ReportFetcher(
            self.client, self.query, self.property_id, spool, self.context.report_progress, self.currency
        )

    def is_current(self) -> bool:
        """Return whether the settings file still defines the report as `query` does, and `currency` still applies."""
        if self.currency and self.writer.read_currency() != self.currency:
            return False
        settings = self.context.reload_settings()
        try:
            query = build_report_query(read_table_specs(settings).get_spec(self.spec.name), settings, self.catalog)
        except Problem:  # removed, or edited to an invalid definition
            return False
        return query.definition_hash == self.query.definition_hash

    @property
    def _load_key(self) -> LoadKey:
        return LoadKey(LOAD_KIND, f"{self.spec.table} {self.property_id}")


def get_quality_flags(request: FetchRequest, report_slice: ReportSlice, last_date: date) -> frozenset[QualityFlag]:
    """Return the data-quality flags of the slice's period that ends on `last_date`."""
    if is_provisional(last_date, request.plan.time_zone, request.started_at):
        return report_slice.quality_flags | {QualityFlag.PROVISIONAL}
    return report_slice.quality_flags
