"""Convert an analysis's result to the data of the Behaviour view's templates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from types import SimpleNamespace
from typing import Any

from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import AnalysisSpec, Flows, Funnel, Retention, Segment, Top
from webfunnel.ui import analysis_data
from webfunnel.ui.charts import MAX_LINES
from webfunnel.ui.heat_maps import build_retention_data

# The columns of a stored funnel, which a result has only with the options that compute them.
_FUNNEL_COLUMNS = dict.fromkeys(["entry_date", "breakdown", "median_seconds", "p90_seconds", "window_open"])


def list_specs(spec: AnalysisSpec) -> list[AnalysisSpec]:
    """Return `spec`, followed by any other that its chart needs: a trend has no rows for the whole period."""
    has_trend = isinstance(spec, Funnel) and spec.trend_period and not spec.histogram
    return [spec, replace(spec, trend=False, per=None)] if has_trend and isinstance(spec, Funnel) else [spec]


def build_result_data(
    spec: AnalysisSpec, results: Sequence[AnalysisResult], provisional_dates: Sequence[date]
) -> dict[str, object] | None:
    """Return the `data` of the kind's template, or None if the result is shown only as a table."""
    rows = [row for result in results for row in result.rows]
    match spec:
        case Funnel(histogram=None):
            return analysis_data.build_funnel_data(
                _wrap_rows(rows, **_FUNNEL_COLUMNS), spec.trend_period or "day", is_unordered=spec.order == "any"
            )
        case Segment():
            event_counts = Counter[str | None]()
            for row in rows:
                event_counts[row["value"]] += row["events"]
            ranks = {value: rank for rank, (value, _) in enumerate(event_counts.most_common(MAX_LINES))}
            top_rows = sorted((row for row in rows if row["value"] in ranks), key=lambda row: ranks[row["value"]])
            wrapped_rows = _wrap_rows(top_rows, period=spec.per, value_count=len(event_counts))
            return analysis_data.build_segment_data(wrapped_rows, provisional_dates)
        case Top(sum=None):
            return analysis_data.build_top_value_data(
                _wrap_rows([{**row, "rank": rank} for rank, row in enumerate(rows, 1)])
            )
        case Flows():
            paths = _wrap_rows(sorted(rows, key=lambda row: (-row["users"], row["depth"])))
            return analysis_data.build_flow_data(paths, is_backward=spec.last is not None)
        case Retention():
            return build_retention_data(_wrap_rows(rows, breakdown=None), spec.per)
    return None


def _wrap_rows(rows: Sequence[Mapping[str, Any]], **defaults: object) -> list[SimpleNamespace]:
    """Return `rows` with attributes, as the warehouse returns them."""
    return [SimpleNamespace(**{**defaults, **row}) for row in rows]
