"""Operators that load one GA4 report or one Google Ads query into Postgres, in any DAG and without a settings file.

Clients are imported when a task runs, so that importing this module does not slow DAG parsing.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import date
from typing import Any, NamedTuple

from airflow.sdk import BaseOperator, Context
from pydantic import Field

from webfunnel import dates
from webfunnel.loads.context import LoadContext, RunRequest
from webfunnel.loads.results import LoadResult, merge_results
from webfunnel.loads.source import Source, run_all_jobs
from webfunnel.orchestration.failures import handle_task_errors
from webfunnel.orchestration.hooks.connections import AirflowConnections
from webfunnel.problems import TRANSIENT_ERRORS, Problem
from webfunnel.settings import Settings
from webfunnel.settings.validation import Section, validate_section
from webfunnel.settings.values import IsoDate

_COMMON_FIELDS = ("name", "first_date", "last_date", "history_start", "lookback_days", "postgres_conn_id", "schema")


class _RequestedDates(Section):
    first_date: IsoDate | None = Field(None, description="Give a YYYY-MM-DD date.")
    last_date: IsoDate | None = Field(None, description="Give a YYYY-MM-DD date.")


class _LoadDefinition(NamedTuple):
    settings: Settings
    source_type: type[Source[Any]]
    table: str
    is_incremental: bool


class _BaseLoadOperator(BaseOperator):
    """Loads one entry through its source, as webfunnel's own DAG would."""

    def __init__(
        self,
        *,
        name: str,
        first_date: date | str | None = None,
        last_date: date | str | None = None,
        history_start: date | str | None = None,
        lookback_days: int | str | None = None,
        postgres_conn_id: str = "warehouse",
        schema: str = "webfunnel",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.name = name
        self.first_date = first_date
        self.last_date = last_date
        self.history_start = history_start
        self.lookback_days = lookback_days
        self.postgres_conn_id = postgres_conn_id
        self.schema = schema

    def execute(self, context: Context) -> dict[str, Any]:
        """Load the pending dates, and return the table's name, the row counts, the dates and their flags."""
        with handle_task_errors(context):
            definition = self._build_definition()
            result = self._run_jobs(definition, self._build_run_request(context, definition))
        for warning in result.warnings:
            self.log.warning(warning)
        return {
            "table": f"{definition.settings.warehouse_schema}.{definition.table}",
            **result.model_dump(
                mode="json", include={"rows_fetched", "rows_changed", "days", "quality_flags", "warnings"}
            ),
        }

    @property
    def _location(self) -> str:
        return f"The task {self.task_id}"

    def _build_definition(self) -> _LoadDefinition:
        """Validate the rendered arguments."""
        raise NotImplementedError

    def _build_entry(self, *keys: str) -> dict[str, Any]:
        values = {key: getattr(self, key) for key in ("name", "history_start", "lookback_days", *keys)}
        return {key: value for key, value in values.items() if value is not None}

    def _build_settings(self, connections: Mapping[str, str], **sections: Any) -> Settings:
        values = {"schema": self.schema, "connections": {"warehouse": self.postgres_conn_id, **connections}}
        return validate_section(Settings, values | sections, self._location)

    def _build_run_request(self, context: Context, definition: _LoadDefinition) -> RunRequest:
        values = {"first_date": self.first_date, "last_date": self.last_date}
        requested_dates, dag_run = validate_section(_RequestedDates, values, self._location), context["dag_run"]
        run = RunRequest(
            logical_time=dag_run.logical_date or dag_run.run_after,
            requested_at=dag_run.start_date or dag_run.run_after,
            is_backfill=dag_run.run_type == "backfill",
            start_date=requested_dates.first_date,
            end_date=requested_dates.last_date,
        )
        if run.is_reload and not definition.is_incremental:
            raise Problem(
                f"{self._location} loads a snapshot, which is replaced whole.",
                "Remove first_date and last_date, or select the date and remove the limit.",
            )
        return run

    def _run_jobs(self, definition: _LoadDefinition, run: RunRequest) -> LoadResult:
        """Load every property or account, even if one fails. Prefer to raise a transient error, which is retried."""
        from webfunnel.orchestration.hooks.warehouse import open_warehouse_session

        settings = definition.settings
        with open_warehouse_session(settings) as db:
            context = LoadContext(db, settings, run, AirflowConnections(), dates.get_current_time, lambda: settings)
            with closing(definition.source_type(context)) as source:
                results = list(run_all_jobs(source, [self.name]))
        if errors := [result for result in results if isinstance(result, Problem)]:
            for error in errors:
                self.log.error(str(error))
            raise next((error for error in errors if isinstance(error, TRANSIENT_ERRORS)), errors[0])
        return merge_results(self.name, [result for result in results if isinstance(result, LoadResult)])


class GA4ReportOperator(_BaseLoadOperator):
    """Loads one GA4 report into the table `report_<name>`.

    :param name: Names the table. Without `dimensions` and `metrics`, it also selects a preset.
    :param property_id: One property's id, or several.
    :param first_date: With `last_date`, the dates to load. By default: the lookback, and every missing date.

    The other arguments take the values of a report's keys in the settings. All are templated.
    """

    _ENTRY_KEYS = (
        *("property_id", "dimensions", "metrics", "filter", "date_ranges", "order_by", "limit"),
        *("cohort", "pivots", "totals", "page_size"),
    )
    template_fields: Sequence[str] = (*_COMMON_FIELDS, *_ENTRY_KEYS, "gcp_conn_id", "endpoint")

    def __init__(
        self,
        *,
        name: str,
        property_id: int | str | Sequence[int | str],
        dimensions: Any = None,
        metrics: Any = None,
        filter: Any = None,
        date_ranges: Any = None,
        order_by: Any = None,
        limit: int | str | None = None,
        cohort: Any = None,
        pivots: Any = None,
        totals: bool | str | None = None,
        page_size: int | str | None = None,
        gcp_conn_id: str = "google_cloud_default",
        endpoint: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, **options)
        self.property_id = property_id
        self.dimensions = dimensions
        self.metrics = metrics
        self.filter = filter
        self.date_ranges = date_ranges
        self.order_by = order_by
        self.limit = limit
        self.cohort = cohort
        self.pivots = pivots
        self.totals = totals
        self.page_size = page_size
        self.gcp_conn_id = gcp_conn_id
        self.endpoint = endpoint

    def _build_definition(self) -> _LoadDefinition:
        from webfunnel.reports.query import is_incremental
        from webfunnel.reports.source import ReportSource
        from webfunnel.reports.spec import parse_report_spec

        entry = self._build_entry(*self._ENTRY_KEYS)
        spec = parse_report_spec(entry, self._location)
        settings = self._build_settings(
            {"google": self.gcp_conn_id},
            property_id=next(iter(spec.property_id), ""),
            reports=[entry],
            ga4={"endpoint": self.endpoint},
        )
        return _LoadDefinition(settings, ReportSource, spec.table, is_incremental(spec))


class GoogleAdsQueryOperator(_BaseLoadOperator):
    """Loads one Google Ads query into the table `ads_<name>`.

    :param name: Names the table. Without `query` and `resource`, it also selects a preset.
    :param customer_ids: One account's id, or several. A manager resolves to its clients.
    :param query: GAQL or SQL, or the path of a template file that ends in `.gaql` or `.sql`.
    :param first_date: With `last_date`, the dates to load. By default: the lookback, and every missing date.

    The other arguments take the values of the same keys in the settings. All are templated.
    """

    _ENTRY_KEYS = ("query", "resource", "fields", "filters", "order_by", "limit")
    _SECTION_KEYS = ("customer_ids", "login_customer_id", "api_version", "endpoint")
    template_fields: Sequence[str] = (*_COMMON_FIELDS, *_ENTRY_KEYS, *_SECTION_KEYS, "google_ads_conn_id")
    template_ext: Sequence[str] = (".gaql", ".sql")

    def __init__(
        self,
        *,
        name: str,
        customer_ids: int | str | Sequence[int | str],
        query: str | None = None,
        resource: str | None = None,
        fields: Any = None,
        filters: Any = None,
        order_by: Any = None,
        limit: int | str | None = None,
        login_customer_id: int | str | None = None,
        api_version: str | None = None,
        google_ads_conn_id: str = "google_ads_default",
        endpoint: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(name=name, **options)
        self.customer_ids = customer_ids
        self.query = query
        self.resource = resource
        self.fields = fields
        self.filters = filters
        self.order_by = order_by
        self.limit = limit
        self.login_customer_id = login_customer_id
        self.api_version = api_version
        self.google_ads_conn_id = google_ads_conn_id
        self.endpoint = endpoint

    def _build_definition(self) -> _LoadDefinition:
        from webfunnel.ads.fields import build_catalog
        from webfunnel.ads.library import resolve_api_version
        from webfunnel.ads.query import build_ads_query
        from webfunnel.ads.source import AdsSource
        from webfunnel.ads.spec import get_ads_settings, parse_query_spec

        entry = self._build_entry(*self._ENTRY_KEYS)
        spec = parse_query_spec(entry, self._location)
        section = {key: value for key in self._SECTION_KEYS if (value := getattr(self, key)) is not None}
        # The settings require a GA4 property, which an Ads load never reads.
        settings = self._build_settings(
            {"ads": self.google_ads_conn_id}, property_id=1, ads=section | {"queries": [entry]}
        )
        catalog = build_catalog(resolve_api_version(get_ads_settings(settings).api_version))
        query = build_ads_query(spec.parse_selection(), catalog)
        return _LoadDefinition(settings, AdsSource, spec.table, query.is_incremental)
