"""`webfunnel ads query` and `webfunnel ads fields`."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from webfunnel import dates
from webfunnel.ads.fields import AdsFieldCatalog, build_catalog
from webfunnel.ads.library import resolve_api_version
from webfunnel.ads.names import resolve_resource, search_fields
from webfunnel.ads.query import build_ads_query
from webfunnel.ads.ranges import DateBounds, parse_date_bounds
from webfunnel.ads.selection import Condition
from webfunnel.ads.spec import QuerySpec, get_ads_settings, parse_query_spec, read_query_specs
from webfunnel.cli.entries import Entry, EntryCommand, build_snapshot_range_error, write_preview
from webfunnel.cli.options import build_list_option
from webfunnel.cli.output import OUTPUT_OPTIONS, FileFormat, print_table, resolve_format
from webfunnel.cli.session import load_cli_settings, open_cli_context
from webfunnel.problems import Problem
from webfunnel.settings import Settings

if TYPE_CHECKING:
    from webfunnel.ads.client import AdsClient

LABEL_BY_KIND = {"money": "money (micros in GAQL)", "millionths": "fraction (micros in GAQL)", "numeric": "decimal"}


def _replace_queries(settings: Settings, entries: Sequence[Entry]) -> Settings:
    ads_settings = get_ads_settings(settings).model_copy(update={"queries": tuple(entries)})
    return settings.model_copy(update={"ads": ads_settings})


QUERY_COMMAND = EntryCommand(
    command="ads query",
    noun="query",
    presets_package="webfunnel.ads",
    defining_keys=("resource", "query"),
    definition_hint="GAQL, SQL or --resource",
    scope_key="customer_ids",
    read_specs=read_query_specs,
    parse_entry=parse_query_spec,
    get_entries=lambda settings: get_ads_settings(settings).queries,
    replace_entries=_replace_queries,
    summary_heading="reads",
    summarize_spec=lambda spec: spec.resource or spec.query or "",
)

group = click.Group("ads", help="Query Google Ads, and search its fields.")


@group.command("query", short_help="Print a query's rows, write them to a file, or load them.")
@click.argument("text", metavar="[QUERY]", required=False)
@click.option("--resource", help="Such as campaign, or CampaignPerformance.")
@build_list_option("--fields")
@click.option("--filter", "filters", multiple=True, help="Such as 'clicks > 5'. Repeatable.")
@build_list_option("--order-by", help="Such as 'clicks desc'.")
@click.option("--limit", type=int, help="Rows per account. 0 means all rows.")
@click.option("--from", "start", metavar="DATE", help="YYYY-MM-DD. Default: the last 7 days.")
@click.option("--to", "end", metavar="DATE", help="YYYY-MM-DD. Default: yesterday.")
@build_list_option("--customer-id", "customer_ids")
@OUTPUT_OPTIONS
@click.option("--load", is_flag=True, help="Store a named query in ads_NAME, as the DAG would.")
@click.option("--list", "list_all", is_flag=True, help="List the saved and preset queries.")
def run_query(
    text: str | None,
    start: str | None,
    end: str | None,
    file_format: FileFormat | None,
    output_path: Path | None,
    load: bool,
    list_all: bool,
    **spec_options: Any,
) -> None:
    """Print the rows of a Google Ads query, write them to a file, or load them.

    QUERY is GAQL, a SQL SELECT, or the name of a query in the settings or of a preset.
    """
    settings = load_cli_settings("ads")
    if list_all:
        QUERY_COMMAND.print_entries(read_query_specs(settings) if settings.ads else {})
        return
    name, query_text = (text, None) if text and len(text.split()) == 1 else (None, text)
    options = {
        key: value for key, value in (spec_options | {"query": query_text}).items() if value not in (None, "", ())
    }
    entry, spec = QUERY_COMMAND.resolve_entry(settings, name, options, load)
    bounds = parse_date_bounds(
        Condition("", operator, (value,)) for operator, value in {">=": start, "<=": end}.items() if value
    )
    file_format = resolve_format(file_format, output_path, load)
    if load:
        _load_query(settings, entry, spec, bounds)
        return
    from webfunnel.ads.preview import preview_query

    with closing(_create_client(settings)) as client, preview_query(client, settings, spec, bounds) as preview:
        write_preview(preview, file_format, output_path)


@group.command("fields")
@click.argument("word", default="")
@click.option("--resource", help="Only the fields that can be selected with this resource. Calls the API.")
def print_fields(word: str, resource: str | None) -> None:
    """Search the fields of the API version in use.

    WORD is part of a current or legacy name. Without it, the resources are listed.
    """
    settings = load_cli_settings("ads")
    catalog = _build_configured_catalog(settings)
    if not (word or resource):
        print_table(
            ["resource", "old name"],
            ((name, ", ".join(resolve_resource(name, catalog).old_names)) for name in sorted(catalog.resources)),
        )
        return
    matches = search_fields(word, catalog)
    if resource:
        selectable_names = _fetch_selectable_names(settings, resolve_resource(resource, catalog).name)
        matches = {field: names for field, names in matches.items() if {field.name, field.owner} & selectable_names}
    if not matches:
        raise Problem(f"No field mentions {word!r}.", "Use a shorter word, or none to list the resources.")
    rows = []
    for field, legacy_names in matches.items():
        # Every enum starts with UNSPECIFIED and UNKNOWN.
        values = list(field.enum_names.values())[2:] if word and field.item_kind == "enum" else []
        rows.append((field.name, LABEL_BY_KIND.get(field.kind, field.kind), ", ".join(legacy_names), ", ".join(values)))
    print_table(["name", "type", "old name", "values"], rows)


def _load_query(settings: Settings, entry: Entry, spec: QuerySpec, bounds: DateBounds) -> None:
    from webfunnel.ads.source import AdsSource

    if bounds and not build_ads_query(spec.parse_selection(), _build_configured_catalog(settings)).is_incremental:
        raise build_snapshot_range_error(spec.name)
    with open_cli_context("ads") as context:
        QUERY_COMMAND.load_entry(context, AdsSource, entry, bounds.first, bounds.last)


def _fetch_selectable_names(settings: Settings, resource: str) -> set[str]:
    from webfunnel.ads.accounts import list_configured_accounts

    with closing(_create_client(settings)) as client:
        return {resource, *client.fetch_selectable_fields(list_configured_accounts(settings)[0], resource)}


def _build_configured_catalog(settings: Settings) -> AdsFieldCatalog:
    return build_catalog(resolve_api_version(settings.ads.api_version if settings.ads else None))


def _create_client(settings: Settings) -> "AdsClient":
    from webfunnel.ads.client import create_ads_client
    from webfunnel.orchestration.hooks.connections import AirflowConnections

    return create_ads_client(settings, AirflowConnections(), dates.get_current_time)
