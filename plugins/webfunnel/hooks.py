"""A hook for the GA4 Data API, for use in any DAG. It needs no settings file and no warehouse.

Clients are imported when a method runs, so that importing this module does not slow DAG parsing.
"""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from webfunnel import dates
from webfunnel.orchestration.hooks.connections import AirflowConnections
from webfunnel.problems import Problem, format_suggestion
from webfunnel.reports.spec import DateRangeSpec, parse_report_spec
from webfunnel.settings import Settings
from webfunnel.settings.named_entries import load_presets
from webfunnel.settings.validation import validate_section

if TYPE_CHECKING:
    import pyarrow as pa

    from webfunnel.ga4.client import GA4Client


class GA4DataHook(BaseHook):
    """Reads one GA4 property into Arrow tables. Errors are raised as `webfunnel.problems.Problem`.

    :param property_id: The property's numeric id.
    :param gcp_conn_id: A Google Cloud connection whose account can view the property.
    :param endpoint: `host:port` of a private endpoint, instead of Google's public one.
    """

    conn_name_attr = "gcp_conn_id"
    default_conn_name = "google_cloud_default"

    def __init__(
        self, property_id: int | str, gcp_conn_id: str = default_conn_name, endpoint: str | None = None
    ) -> None:
        super().__init__()
        values = {"property_id": property_id, "connections": {"google": gcp_conn_id}, "ga4": {"endpoint": endpoint}}
        self._settings = validate_section(Settings, values, "GA4DataHook")

    def run_report(
        self,
        preset: str | None = None,
        *,
        start_date: date | str = "30daysAgo",
        end_date: date | str = "yesterday",
        dimensions: Any = (),
        metrics: Any = (),
        filter: Any = None,
        order_by: Any = (),
        limit: int | None = None,
        cohort: Any = None,
        pivots: Any = (),
        page_size: int | None = None,
    ) -> "pa.Table":
        """Return all pages of a report, with typed columns.

        The arguments take the values of a report's keys in the settings, and override those of `preset`.
        The schema's metadata has the JSON lists `date_ranges`, `quality_flags` and `warnings`.
        """
        from webfunnel.ga4.properties import fetch_property_metadata
        from webfunnel.reports.preview import fetch_preview
        from webfunnel.tabular.writers import build_arrow_table

        options = {
            "dimensions": dimensions,
            "metrics": metrics,
            "filter": filter,
            "order_by": order_by,
            "limit": limit,
            "cohort": cohort,
            "pivots": pivots,
            "page_size": page_size,
        }
        entry = {key: value for key, value in options.items() if value not in (None, ())}
        if preset:
            entry = _get_preset(preset) | entry
        spec = parse_report_spec(entry | {"name": "ad_hoc", "date_ranges": ()}, "The report")
        requested_dates = {"start_date": str(start_date), "end_date": str(end_date)}
        date_range = validate_section(DateRangeSpec, requested_dates, "The report")
        with self._open_client() as client:
            properties = [fetch_property_metadata(client, self._settings.property_id)]
            with fetch_preview(
                client, self._settings, spec, properties, lambda today: {"": date_range.resolve_dates(today)}
            ) as preview:
                table = build_arrow_table(preview.spool)
        if preview.quality_flags or preview.warnings:
            self.log.warning("Data-quality flags: %s. %s", ", ".join(preview.quality_flags), " ".join(preview.warnings))
        metadata = {
            "date_ranges": [[str(part.first), str(part.last)] for part in preview.date_ranges],
            "quality_flags": preview.quality_flags,
            "warnings": preview.warnings,
        }
        return table.replace_schema_metadata({key: json.dumps(value) for key, value in metadata.items()})

    def list_fields(self) -> "pa.Table":
        """Return the property's dimensions and metrics, including custom ones. Only a metric has a `metric_type`."""
        import pyarrow as pa

        with self._open_client() as client:
            fields = client.fetch_fields(self._settings.property_id)
        rows = [
            {"name": field.name, "metric_type": field.metric_type or None, "description": field.description}
            for field in fields
        ]
        return pa.Table.from_pylist(rows)

    @contextmanager
    def _open_client(self) -> Iterator["GA4Client"]:
        from webfunnel.ga4.client import create_standalone_client

        with closing(create_standalone_client(self._settings, AirflowConnections(), dates.get_current_time)) as client:
            yield client


def _get_preset(name: str) -> dict[str, Any]:
    presets = load_presets("webfunnel.reports")
    if name not in presets:
        hint = format_suggestion(name, presets, "See `webfunnel report --list`.")
        raise Problem(f"No preset report is called {name}.", hint)
    return dict(presets[name])
