"""Attribution: divide each conversion, and its revenue, among the user's sessions that preceded it."""

from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, get_args

from webfunnel.analyses.breakdowns import limit_labels
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.fields import SESSION_KEY
from webfunnel.analyses.measures import round_amount
from webfunnel.analyses.query_builder import QueryBuilder
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.specs import Attribution, AttributionModel, list_keys
from webfunnel.dates import DAY
from webfunnel.problems import Problem

MODELS: tuple[str, ...] = get_args(AttributionModel)
_FIELDS_BY_SHORT_NAME = {
    "source": "sessionSource",
    "medium": "sessionMedium",
    "campaign": "sessionCampaignName",
    "channel": "sessionDefaultChannelGroup",
}
_COLUMNS = {"model": "string", "value": "string", "conversions": "double", "revenue": "double"}


def compute_attribution(source: StoredEvents, spec: Attribution) -> AnalysisResult:
    """Return each model's credits per value of `spec.by`. Every model's credits add up to the same totals."""
    builder = QueryBuilder(source, spec)
    value = builder.compile_breakdown([_FIELDS_BY_SHORT_NAME.get(key, key) for key in list_keys(spec.by)])
    if builder.reads_item(value):
        raise Problem("attribution credits sessions, so by cannot be an item's field.", "Use top with sum instead.")
    condition = builder.compile_selection([spec.conversion], None)
    is_conversion, measure = builder.match_any_item(condition), builder.compile_measure(spec.sum)
    variables = {
        "value": value,
        "is_conversion": is_conversion,
        "amount": builder.compile_amount(measure, condition),
        "source": builder.compile_identifier("sessionSource"),
        "session": builder.record_columns(SESSION_KEY, ["user_pseudo_id", "session_id"]),
        "first_day": builder.date_range.first,
        "lookback_micros": spec.lookback // timedelta(microseconds=1),
        "models": MODELS,
    }
    builder.validate_currency(measure, is_conversion)
    credit_rows = builder.engine.fetch_rows(builder.render_query("attribution", **variables))
    sizes = Counter[str]()
    for _, credited_value, conversions, _ in credit_rows:
        sizes[credited_value] += round(conversions * 1e6)
    labels = limit_labels(sizes, spec.limit)  # the same for all models, so that they can be compared
    rows = [
        {"model": model, **row}
        for model in dict.fromkeys(spec.model or MODELS)
        for row in _build_model_rows([row[1:] for row in credit_rows if row[0] == model], labels)
    ]
    notes = []
    if event_count := builder.count_events_without_user(f"{is_conversion} and not is_repeated_transaction"):
        notes.append(f"Conversions with no user, which are credited to their own event's value: {event_count:,}.")
    if builder.date_range.first - spec.lookback // DAY * DAY < source.days[0]:
        notes.append(f"The events start on {source.days[0]}, so the earliest conversions have a shorter lookback.")
    return builder.build_result(_COLUMNS, rows, 0, notes)


def _build_model_rows(credit_rows: list[tuple[Any, ...]], labels: Mapping[str, str]) -> list[dict[str, Any]]:
    """Return the rows of one model's (value, conversions, revenue), in the order of `labels`."""
    conversion_counts, revenues = Counter[str](), dict[str, float]()
    for value, conversions, revenue in credit_rows:
        conversion_counts[labels[value]] += conversions
        if revenue is not None:
            revenues[labels[value]] = revenues.get(labels[value], 0) + revenue
    return [
        {
            "value": label,
            "conversions": round_amount(conversion_counts[label]),
            "revenue": round_amount(revenues.get(label)),
        }
        for label in dict.fromkeys(labels.values())
        if label in conversion_counts
    ]
