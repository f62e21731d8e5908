"""Fetch a report to show it, without storing it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import date
from tempfile import TemporaryFile

from webfunnel.dates import DateRange, get_last_complete_date, get_local_date, group_consecutive_dates
from webfunnel.ga4.client import GA4Client, create_ga4_client
from webfunnel.ga4.planning import GA4Property
from webfunnel.ga4.properties import PropertyMetadata, fetch_time_zone
from webfunnel.ga4.responses import QualityFlag, is_provisional
from webfunnel.loads.context import LoadContext
from webfunnel.loads.preview import Preview
from webfunnel.reports.cohorts import get_offset_period
from webfunnel.reports.fetch import ReportFetcher, ReportSlice
from webfunnel.reports.query import build_report_query
from webfunnel.reports.snapshot import resolve_snapshot_ranges
from webfunnel.reports.spec import DateRangeSpec, ReportSpec
from webfunnel.settings import Settings
from webfunnel.tabular.spool import Spool


@contextmanager
def preview_report(context: LoadContext, spec: ReportSpec, date_range: DateRangeSpec | None) -> Iterator[Preview]:
    """Yield the rows of all the report's properties. `date_range` overrides the report's own ranges."""
    spec = spec.model_copy(update={"date_ranges": ()}) if date_range else spec

    def resolve_ranges(today: date) -> Mapping[str, DateRange]:
        return {"": date_range.resolve_dates(today)} if date_range else resolve_snapshot_ranges(context, spec, today)

    with closing(create_ga4_client(context)) as client:
        properties = [
            PropertyMetadata(
                property_id,
                GA4Property(context, client, property_id).catalog,
                fetch_time_zone(context.db, client, property_id, context.clock()),
            )
            for property_id in spec.get_property_ids(context.settings)
        ]
        with fetch_preview(
            client, context.settings, spec, properties, resolve_ranges, context.report_progress
        ) as preview:
            yield preview


@contextmanager
def fetch_preview(
    client: GA4Client,
    settings: Settings,
    spec: ReportSpec,
    properties: Sequence[PropertyMetadata],
    resolve_ranges: Callable[[date], Mapping[str, DateRange]],
    report_progress: Callable[[int, int], None] = lambda row_count, total_row_count: None,
) -> Iterator[Preview]:
    """Yield the report's rows on `properties`. Given a property's today, `resolve_ranges` returns the named ranges."""
    now = client.quota.clock()
    # The report is validated on every property. The first one's metadata defines the columns.
    query, *_ = (build_report_query(spec, settings, metadata.catalog) for metadata in properties)
    with TemporaryFile() as file:
        spool = Spool(query.columns, file)
        slices: list[ReportSlice] = []
        quality_flags: set[QualityFlag] = set()
        total_lines: list[str] = []
        for property_id, _catalog, time_zone in properties:
            today, last_complete_date = get_local_date(now, time_zone), get_last_complete_date(now, time_zone)
            fetcher = ReportFetcher(client, query, property_id, spool, report_progress)
            for name, dates in resolve_ranges(today).items():
                slices += fetcher.fetch_range(dates, last_complete_date, name, keep_order=bool(spec.order_by))
                last_date = slices[-1].dates.last
                if spec.cohort:
                    last_date = get_offset_period(spec.cohort, last_date, spec.cohort.periods).last
                if is_provisional(last_date, time_zone, now):
                    quality_flags.add(QualityFlag.PROVISIONAL)
                if spec.totals:
                    total_lines += _fetch_total_lines(fetcher, dates, last_complete_date, name)
        quality_flags |= {flag for report_slice in slices for flag in report_slice.quality_flags}
        quality_flags |= {QualityFlag.PARTIAL for report_slice in slices if report_slice.is_truncated}
        warnings = [*total_lines, *query.warnings]
        if omitted_count := sum(len(report_slice.other_rows) for report_slice in slices):
            warnings.append(f"{omitted_count:,} rows with (other) instead of a date or number are omitted.")
        yield Preview(
            spool,
            row_count=sum(report_slice.row_count for report_slice in slices) - omitted_count,
            date_ranges=group_consecutive_dates(day for report_slice in slices for day in report_slice.dates),
            quality_flags=sorted(quality_flags),
            warnings=warnings,
        )


def _fetch_total_lines(
    fetcher: ReportFetcher, dates: DateRange, last_complete_date: date, range_name: str
) -> list[str]:
    """Return a line with the totals of the rows that `fetcher` returns for `dates`, unless there are none."""
    query = fetcher.query.build_totals_query(by_period=False)
    with TemporaryFile() as file:
        spool = Spool(query.columns, file)
        totals_fetcher = ReportFetcher(fetcher.client, query, fetcher.property_id, spool, fetcher.report_progress)
        slices = totals_fetcher.fetch_range(dates, last_complete_date, range_name)
        rows = [list(zip(query.columns, row, strict=True)) for row in spool.iter_rows()]
    flags = sorted({flag for report_slice in slices for flag in report_slice.quality_flags})
    suffix = f" ({', '.join(flags)})" if flags else ""
    return [f"Totals: {', '.join(f'{column.name} {cell}' for column, cell in row)}{suffix}." for row in rows]
