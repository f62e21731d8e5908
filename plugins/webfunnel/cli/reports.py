"""`webfunnel fields` and `webfunnel report`."""

from contextlib import ExitStack, closing
from datetime import date
from pathlib import Path
from typing import Any

import click
from rich.table import Column

from webfunnel.cli.entries import Entry, EntryCommand, build_snapshot_range_error, show_progress, write_preview
from webfunnel.cli.options import PROPERTY_ID_OPTION, build_list_option
from webfunnel.cli.output import OUTPUT_OPTIONS, FileFormat, print_table, resolve_format
from webfunnel.cli.session import load_cli_settings, open_cli_context
from webfunnel.dates import get_local_date
from webfunnel.loads.context import LoadContext
from webfunnel.problems import Problem, find_close_matches
from webfunnel.reports.spec import (
    PRESETS_PACKAGE,
    DateRangeSpec,
    ReportSpec,
    parse_report_spec,
    read_report_specs,
    resolve_date,
)
from webfunnel.settings.validation import validate_section

SECTIONS = ("reports", "ga4")
REPORT_COMMAND = EntryCommand(
    command="report",
    noun="report",
    presets_package=PRESETS_PACKAGE,
    defining_keys=("dimensions", "metrics", "cohort"),
    definition_hint="--dimensions and --metrics",
    scope_key="property_id",
    read_specs=read_report_specs,
    parse_entry=parse_report_spec,
    get_entries=lambda settings: settings.reports,
    replace_entries=lambda settings, entries: settings.model_copy(update={"reports": tuple(entries)}),
    summary_heading="fields",
    summarize_spec=lambda spec: ", ".join(field.name for field in (*spec.dimensions, *spec.metrics)),
)


@click.command("fields")
@click.argument("word", default="")
@PROPERTY_ID_OPTION
def print_fields(word: str, property_id: int | None) -> None:
    """Search the property's dimensions and metrics, including custom ones.

    WORD is matched against names and descriptions.
    """
    with open_cli_context("ga4") as context:
        from webfunnel.ga4.client import create_ga4_client

        with closing(create_ga4_client(context)) as client:
            fields = client.fetch_fields(property_id or context.settings.property_id)
    similar_names = find_close_matches(word, [field.name for field in fields])
    matches = [field for field in fields if field.matches_keyword(word)]
    matches = matches or [field for field in fields if field.name in similar_names]
    if not matches:
        raise Problem(f"No field mentions {word!r}.", "Use a shorter word, or none to list all fields.")
    rows = []
    for field in sorted(matches, key=lambda field: (word.casefold() not in field.name.casefold(), field.name)):
        kind = f"metric ({field.metric_type})" if field.metric_type else "dimension"
        rows.append((field.name, kind, " ".join(((field.description if word else "") or field.title).split())))
    print_table([Column("name", no_wrap=True), Column("kind", no_wrap=True), "meaning"], rows)


@click.command("report")
@click.argument("name", required=False)
@build_list_option("--dimensions")
@build_list_option("--metrics", help="Repeatable, or comma-separated. NAME=EXPRESSION derives a metric.")
@click.option("--filter", help="Such as country==France;sessions>5")
@click.option("--from", "start", metavar="DATE", help="YYYY-MM-DD, NdaysAgo, yesterday or today.")
@click.option("--to", "end", metavar="DATE", help="Default: yesterday.")
@build_list_option("--order-by", help="Such as 'sessions desc'.")
@click.option("--limit", type=int, help="0 means all rows.")
@click.option(
    "--cohort", type=click.Choice(["daily", "weekly", "monthly"]), help="Follow the new users of each period."
)
@click.option("--pivot", "pivots", multiple=True, metavar="FIELDS:LIMIT", help="Repeatable, such as country:10.")
@click.option("--totals/--no-totals", default=None, help="Also fetch the metrics' totals.")
@build_list_option("--property-id")
@OUTPUT_OPTIONS
@click.option("--load", is_flag=True, help="Store it in report_NAME, as the DAG would.")
@click.option("--list", "list_all", is_flag=True, help="List the saved and preset reports.")
def run_report(
    name: str | None,
    start: str | None,
    end: str | None,
    file_format: FileFormat | None,
    output_path: Path | None,
    load: bool,
    list_all: bool,
    **spec_options: Any,
) -> None:
    """Print a GA4 report, write it to a file, or load it. Options override those of a named report.

    NAME is a report in the settings, or a preset.
    """
    settings = load_cli_settings(*SECTIONS)
    if list_all:
        REPORT_COMMAND.print_entries(read_report_specs(settings))
        return
    options = {key: value for key, value in spec_options.items() if value not in (None, ())}
    entry, spec = REPORT_COMMAND.resolve_entry(settings, name, options, load)
    default_day_count = spec.cohort.periods * spec.cohort.max_period_days + 1 if spec.cohort else 30
    requested_dates = {"start_date": start or f"{default_day_count}daysAgo", "end_date": end or "yesterday"}
    date_range = validate_section(DateRangeSpec, requested_dates, "--from and --to")
    file_format = resolve_format(file_format, output_path, load)
    if load:
        _load_report(entry, spec, start, end)
        return
    from webfunnel.reports.query import is_incremental

    is_named_snapshot = name and not is_incremental(spec) and options.keys().isdisjoint(REPORT_COMMAND.defining_keys)
    uses_own_dates = (spec.date_ranges or is_named_snapshot) and not (start or end)
    _preview_report(spec, None if uses_own_dates else date_range, file_format, output_path)


def _preview_report(
    spec: ReportSpec, date_range: DateRangeSpec | None, file_format: FileFormat, output_path: Path | None
) -> None:
    from webfunnel.reports.preview import preview_report

    with open_cli_context(*SECTIONS) as context, ExitStack() as stack:
        with show_progress(context) as progress_context:  # the bar is erased before the rows are printed
            preview = stack.enter_context(preview_report(progress_context, spec, date_range))
        write_preview(preview, file_format, output_path)


def _load_report(entry: Entry, spec: ReportSpec, start: str | None, end: str | None) -> None:
    from webfunnel.reports.query import is_incremental
    from webfunnel.reports.source import ReportSource

    if (start or end) and not is_incremental(spec):
        raise build_snapshot_range_error(spec.name)
    with open_cli_context(*SECTIONS) as context:
        start_date, end_date = (_resolve_local_date(context, spec, text) if text else None for text in (start, end))
        REPORT_COMMAND.load_entry(context, ReportSource, entry, start_date, end_date)


def _resolve_local_date(context: LoadContext, spec: ReportSpec, text: str) -> date:
    """Return the date that `text`, such as "3daysAgo", means in the time zone of the report's first property."""
    from webfunnel.ga4.client import create_ga4_client
    from webfunnel.ga4.properties import fetch_time_zone

    now = context.clock()
    with closing(create_ga4_client(context)) as client:
        time_zone = fetch_time_zone(context.db, client, spec.get_property_ids(context.settings)[0], now)
    return resolve_date(text, get_local_date(now, time_zone))
