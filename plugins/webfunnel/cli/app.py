"""The `webfunnel` command. Each subcommand's module is imported only when it is invoked, so not for `--help`."""

import atexit
import gc
import os
from importlib import import_module
from typing import Any, cast

import click

from webfunnel.extras import translate_import_errors
from webfunnel.problems import Problem, format_suggestion

# Each command's module and attribute in this package, and its summary in `webfunnel --help`.
COMMANDS = {
    "init": ("setup.write_scaffold", "Write the DAG files, the plugin and commented settings."),
    "check": ("admin.check_pipeline", "Test the settings, every connection and everything to load."),
    "verify": ("verify.verify_counts", "Compare a sample of the stored counts with GA4."),
    "migrate": ("admin.migrate_warehouse", "Create or update the warehouse's tables."),
    "show": ("admin.show_funnels", "Print each funnel's latest visitor counts from the warehouse."),
    "explain": ("explain.explain_funnel", "List a funnel's drops on a date, and the segments that caused them."),
    "steps": ("steps.group", "List, add, try, import and export funnel steps."),
    "report": ("reports.run_report", "Print a GA4 report, write it to a file, or load it."),
    "fields": ("reports.print_fields", "Search the property's dimensions and metrics."),
    "funnel": ("analyses.run_funnel", "Count the users who reached each step, in order."),
    "segment": ("analyses.run_segment", "Count events and distinct users by day, week or month."),
    "top": ("analyses.run_top", "List the most common values of a field or a computed key."),
    "flows": ("analyses.run_flows", "Show the tree of paths that users take from an event."),
    "retention": ("analyses.run_retention", "Count each cohort's users who return in later periods."),
    "attribution": ("analyses.run_attribution", "Credit conversions and revenue to sources or channels."),
    "erase": ("erase.erase_users", "Delete users from the event store and the warehouse."),
    "ads": ("ads.group", "Query Google Ads, and search its fields."),
    "dbt": ("dbt.group", "Describe the warehouse's tables to dbt."),
    "schema": ("setup.print_schema", "Print the JSON Schema of the settings, for editors."),
}


class LazyGroup(click.Group):
    """Imports the entries of `COMMANDS` on demand. Click fixes the method names."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}. {format_suggestion(cmd_name, COMMANDS, '')}")
        # Imports create many long-lived objects. Garbage collection over them, during the imports and at exit,
        # would take a third of most commands' run time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        module, attribute = COMMANDS[cmd_name][0].split(".")
        return cast(click.Command, getattr(import_module(f"webfunnel.cli.{module}"), attribute))

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand, and print a `Problem` as its cause and hint, without a traceback."""
        try:
            with translate_import_errors():
                return super().invoke(ctx)
        except Problem as error:
            raise click.ClickException(f"{error.cause.rstrip()}\n{error.hint}") from None


@click.group("webfunnel", cls=LazyGroup, context_settings={"show_default": True, "max_content_width": 120})
@click.option("--pipeline", "pipeline_name", metavar="NAME", help="Use webfunnel.NAME.yaml instead of webfunnel.yaml.")
def app(pipeline_name: str | None) -> None:
    """Keep a site's acquisition funnel in the warehouse."""
    # Subcommands resolve `pipeline_name` when they read the settings, because that imports pydantic.
    # Airflow's own commands set this variable too: outside a task, it enables the connections in Airflow's database.
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "ERROR")
