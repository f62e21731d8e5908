"""The entries of `ads.queries`, and the presets."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from webfunnel.ads.gaql import GaqlParser, parse_fragment, parse_gaql
from webfunnel.ads.selection import MAX_LIMIT, QuerySyntaxError, SelectedField, Selection, validate_query_length
from webfunnel.dates import EARLIEST_DATE
from webfunnel.extras import translate_import_errors
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.settings.ads import CUSTOMER_ID_HINT, AdsSettings, CustomerIds
from webfunnel.settings.named_entries import Listed, NamedEntries, parse_entry_with_presets, read_entries
from webfunnel.settings.validation import Section, validate_section
from webfunnel.settings.values import IsoDate

BUILT_IN_QUERY = "campaign_daily"
BASIC_KEYS = {"resource", "fields", "filters", "order_by", "limit"}
LIST_HINT = "See `webfunnel ads query --list`."
Filters = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class QuerySpec(Section):
    name: str = Field(
        pattern=r"^[a-z0-9]+(_[a-z0-9]+)*$",
        max_length=48,
        description="Use up to 48 lower-case letters, digits and single underscores.",
    )
    resource: str | None = Field(None, description="Name a resource, such as campaign.")
    fields: Annotated[tuple[str, ...], Listed] = Field((), description="List fields: see `webfunnel ads fields`.")
    filters: Filters = Field((), description="List conditions, such as metrics.clicks > 0.")
    order_by: Annotated[tuple[str, ...], Listed] = Field((), description="List fields, such as metrics.clicks desc.")
    limit: int = Field(0, ge=0, le=MAX_LIMIT, description="Give a number of rows, or 0 for all.")
    query: str | None = Field(None, description="Give GAQL, or a SQL SELECT.")
    customer_ids: CustomerIds = Field((), description=CUSTOMER_ID_HINT)
    lookback_days: int | None = Field(None, ge=1, le=1_000, description="Give a number of days from 1 to 1000.")
    history_start: IsoDate | None = Field(None, description=f"Give a YYYY-MM-DD date from {EARLIEST_DATE} on.")

    @property
    def table(self) -> str:
        return f"ads_{self.name}"

    @property
    def is_built_in(self) -> bool:
        return self.name == BUILT_IN_QUERY

    def parse_selection(self) -> Selection:
        """Return the syntax tree of the basic mode keys, or of `query`."""
        if not self.resource:
            return parse_query(self.query or "")
        return Selection(
            resource=self.resource,
            fields=tuple(parse_fragment(text, GaqlParser.parse_field) for text in self.fields) or (SelectedField("*"),),
            conditions=tuple(
                condition for text in self.filters for condition in parse_fragment(text, GaqlParser.parse_conditions)
            ),
            order=tuple(parse_fragment(text, GaqlParser.parse_sort_key) for text in self.order_by),
            limit=self.limit or None,
        )


def parse_query(text: str) -> Selection:
    """Return the syntax tree of GAQL or SQL. They escape strings differently, so the likelier parser is tried first."""
    validate_query_length(text)
    resembles_gaql = re.match(r"\s*(?i:select)\s+[a-z_]+\.[a-z]", text)
    preferred_parser, fallback_parser = (parse_gaql, _parse_sql) if resembles_gaql else (_parse_sql, parse_gaql)
    try:
        return preferred_parser(text)
    except QuerySyntaxError as error:
        try:
            return fallback_parser(text)
        except QuerySyntaxError:
            raise error from None


def parse_query_spec(entry: Any, location: str) -> QuerySpec:
    """Return the spec of one entry. One without `resource` or `query` names a preset, which its other keys override."""
    provided = validate_section(QuerySpec, {"name": entry} if isinstance(entry, str) else entry, location)
    basic_keys = sorted(provided.model_fields_set & BASIC_KEYS)
    if provided.is_built_in and (provided.query or basic_keys):
        raise Problem(
            f"{location} cannot be changed, because the funnel's views read its table.", "Give your query another name."
        )
    if provided.query and basic_keys:
        raise Problem(
            f"{location} has both a query and `{basic_keys[0]}`.", f"Move `{basic_keys[0]}` into the query's text."
        )
    return parse_entry_with_presets(
        QuerySpec, entry, location, package="webfunnel.ads", defining_keys=("resource", "query"), list_hint=LIST_HINT
    )


def get_ads_settings(settings: Settings) -> AdsSettings:
    """Return the `ads` section, or raise if the settings have none."""
    if not settings.ads:
        raise Problem("The settings name no Google Ads account.", "Add `ads: {customer_ids: [123-456-7890]}`.")
    return settings.ads


def read_query_specs(settings: Settings) -> NamedEntries[QuerySpec]:
    """Return each query's spec, or its error, by name. `BUILT_IN_QUERY` is always the first."""
    entries = get_ads_settings(settings).queries
    specs = read_entries(settings, entries, parse_query_spec, noun="Ads query", list_hint=LIST_HINT)
    built_in_spec = parse_query_spec(BUILT_IN_QUERY, BUILT_IN_QUERY)
    return NamedEntries({BUILT_IN_QUERY: built_in_spec, **specs}, specs.noun, specs.list_hint)


def _parse_sql(text: str) -> Selection:
    with translate_import_errors("ads"):
        from webfunnel.ads.simple_sql import parse_sql  # lazily, because only SQL queries need SQLGlot
    return parse_sql(text)
