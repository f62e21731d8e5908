"""`webfunnel steps`: list, add, try, import and export."""

from contextlib import closing
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import click

from webfunnel.cli.options import PATH_TYPE, PROPERTY_ID_OPTION, format_command
from webfunnel.cli.output import open_output, print_table
from webfunnel.cli.session import open_cli_context
from webfunnel.funnel.import_files import read_step_file, read_visitor_file
from webfunnel.funnel.step_edits import StepChange, add_step, reject_invalid_fields
from webfunnel.funnel.step_imports import ImportResult, StepImporter
from webfunnel.funnel.step_sync import FileFunnels, get_steps_file_path
from webfunnel.funnel.step_yaml import format_step_yaml, is_yaml_path, read_step_yaml
from webfunnel.funnel.steps import Step, get_display_names, get_property_id, read_active_steps, read_steps
from webfunnel.funnel.tables import describe_table
from webfunnel.loads.context import LoadContext
from webfunnel.tabular.cell_parsers import DateOrder
from webfunnel.tabular.csv_files import write_csv_rows
from webfunnel.terminal import escape_control_characters

# The settings sections that are needed to validate or to count a step.
SECTIONS = ("funnels", "ga4")

group = click.Group("steps", help="List, add, try, import and export funnel steps.")


@group.command("list")
def list_steps() -> None:
    """Print the steps in funnel order."""
    with open_cli_context() as context:
        steps = read_steps(context.db)
    if not steps:
        command = format_command("steps add NAME FILTER", context.settings.pipeline.name)
        click.echo(f"No steps yet. Add one with: {command}")
        return
    rows = []
    for step in steps:
        definition = describe_table(step) if step.is_from_table else step.ga_filter or "(all visitors)"
        property_id, active = get_property_id(step, context.settings), "yes" if step.active else "no"
        rows.append((step.funnel_step_id, step.funnel, step.position, step.name, definition, property_id, active))
    print_table(["id", "funnel", "position", "name", "filter or table", "property", "active"], rows)


@group.command("add")
@click.argument("name")
@click.argument("ga_filter", metavar="[FILTER]", required=False)
@click.option("--funnel", default="main", help="The funnel to add it to.")
@click.option("--position", type=click.IntRange(min=1), help="Its position in the funnel, from 1. Default: last.")
@PROPERTY_ID_OPTION
@click.option("--table", "source_table", help="The schema.table to count, instead of a filter.")
@click.option("--date-column", help="The table's date or timestamp column.")
@click.option("--user-column", help="The table's user id column.")
def create_step(**columns: Any) -> None:
    """Validate a filter or a table, and add it as a step. The next run loads its history.

    The FILTER '' counts all visitors.
    """
    new_step = Step(funnel_step_id=0, active=True, **columns)
    if new_step.ga_filter is None and new_step.source_table is None:
        raise click.UsageError("Give a FILTER ('' counts all visitors), or --table.")
    from webfunnel.funnel.validation import create_step_validator  # imports Google's client

    with open_cli_context(*SECTIONS) as context:
        FileFunnels(context.db, context.settings).reject_edit(new_step.funnel)
        reject_invalid_fields(StepChange(None, new_step))
        description = create_step_validator(context)(new_step)
        funnel_steps = add_step(context.db, new_step, context.settings.property_id)
        added_step = max(funnel_steps, key=lambda step: step.funnel_step_id)
        click.echo(f"Added step {added_step.funnel_step_id}, {added_step.name}: {description}")
    step_names = " > ".join(step.name for step in funnel_steps if step.active)
    click.echo(escape_control_characters(f"Funnel {added_step.funnel}: {step_names}"))


@group.command("try")
@click.argument("selected_names", metavar="STEPS...", nargs=-1, required=True)
def try_steps(selected_names: tuple[str, ...]) -> None:
    """Count the last 7 days of active steps, and store nothing.

    STEPS are names or ids of steps, or names of funnels.
    """
    from webfunnel.funnel.preview import preview_step
    from webfunnel.ga4.client import create_ga4_client

    with open_cli_context(*SECTIONS) as context, closing(create_ga4_client(context)) as client:
        for step, name in get_display_names(read_active_steps(context.db, selected_names)).items():
            preview = preview_step(context.db, client, context.settings, step, context.logical_time)
            click.echo(f"{escape_control_characters(name)}: {preview}")


@group.command("import")
@click.argument("steps_path", metavar="[STEPS]", type=PATH_TYPE, required=False)
@click.option("--figures", "visitors_path", type=PATH_TYPE, help="A CSV file with date, funnel_step_id and visitors.")
@click.option("--day-first", "date_order", flag_value="day-first", help="Parse 03/04/2024 as 3 April.")
@click.option("--month-first", "date_order", flag_value="month-first", help="Parse 03/04/2024 as 4 March.")
@click.option("--year-first", "date_order", flag_value="year-first", help="Parse 24-03-04 as 4 March 2024.")
@click.option("--dry-run", is_flag=True, help="Print the changes and which of them reload history. Store nothing.")
@click.option("--prune", is_flag=True, help="Deactivate every step that STEPS lacks, in any funnel.")
def import_files(
    steps_path: Path | None, visitors_path: Path | None, date_order: DateOrder | None, dry_run: bool, prune: bool
) -> None:
    """Add or update steps, historical daily visitor counts, or both. All rows are applied, or none.

    STEPS is a .yaml file that maps each funnel's name to a list of {name, filter}, or a CSV file with name and
    ga_filter columns.
    """
    if not steps_path and (prune or not visitors_path):
        raise click.UsageError(
            "--prune needs a STEPS file." if prune else "Give a STEPS file, --figures FILE, or both."
        )
    step_lines = []
    if steps_path:
        step_lines = read_step_yaml(steps_path).lines if is_yaml_path(steps_path) else read_step_file(steps_path)
    visitor_lines = read_visitor_file(visitors_path, date_order) if visitors_path else []
    from webfunnel.funnel.validation import create_step_validator  # imports Google's client

    with open_cli_context(*SECTIONS) as context:
        importer = StepImporter(context.db, context.settings, create_step_validator(context), lambda step: prune)
        result = importer.import_lines(step_lines, visitor_lines, context.clock().date(), dry_run=dry_run)
        _warn_about_file_funnels(context, steps_path, result)
    for description in result.descriptions if dry_run else ():
        click.echo(escape_control_characters(description))
    click.echo(
        "\n".join(f"{label.capitalize()}: {count:,}" for label, count in result.row_counts.items()) or "No rows."
    )
    if dry_run:
        click.echo("Dry run: nothing was stored.")


@group.command("export")
@click.argument("path", metavar="[FILE]", type=PATH_TYPE, required=False)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["csv", "yaml"]),
    help="Default: yaml for a .yaml or .yml FILE, otherwise csv.",
)
def export_steps(path: Path | None, file_format: str | None) -> None:
    """Write the steps as a CSV or YAML file that import can read.

    Without FILE, they are written to standard output.
    """
    with open_cli_context() as context:
        steps = read_steps(context.db)
    if file_format == "yaml" or (not file_format and path and is_yaml_path(path)):
        with open_output(path) as stream:
            stream.write(format_step_yaml(steps))
    else:
        with open_output(path, "utf-8-sig") as stream:  # Excel decodes UTF-8 only after a byte order mark
            write_csv_rows(stream, [field.name for field in fields(Step)], map(astuple, steps))


def _warn_about_file_funnels(context: LoadContext, imported_path: Path | None, result: ImportResult) -> None:
    file_path = get_steps_file_path(context.settings)
    if not (file_path and imported_path) or file_path.resolve() == imported_path.resolve():
        return
    file_funnels = FileFunnels(context.db, context.settings)
    if funnels := sorted(funnel for funnel in result.changed_funnels if funnel in file_funnels):
        warning = f"Warning: each run resets {', '.join(funnels)} to the steps in {file_path}."
        click.echo(escape_control_characters(warning), err=True)
