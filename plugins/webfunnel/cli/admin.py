"""`webfunnel check`, `migrate` and `show`."""

from collections.abc import Iterator
from itertools import chain

import click

from webfunnel.cli.options import format_command, get_pipeline_name
from webfunnel.cli.session import load_cli_settings, open_cli_context
from webfunnel.funnel.summary import summarize_funnels
from webfunnel.loads.source import CheckResult
from webfunnel.notify.message import format_funnels
from webfunnel.settings import Pipeline, find_pipeline
from webfunnel.settings.pipelines import get_default_settings_path

COLOR_BY_STATUS = {"FAIL": "red", "warn": "yellow"}


@click.command("check")
def check_pipeline() -> None:
    """Test the settings, notifications, warehouse, GA4, every step and report, Ads, the export and each destination."""
    pipeline = find_pipeline(get_pipeline_name())
    from webfunnel.orchestration.checks import run_all_checks  # imports Airflow

    has_failed = False
    for result in chain(run_all_checks(pipeline), _describe_unchecked_files(pipeline)):
        has_failed |= result.status == "FAIL"
        click.secho(result, fg=COLOR_BY_STATUS.get(result.status))
    click.get_current_context().exit(int(has_failed))


@click.command("migrate")
def migrate_warehouse() -> None:
    """Create or update the warehouse's tables. DAG runs do this automatically."""
    settings = load_cli_settings()
    from webfunnel.orchestration.hooks.warehouse import create_warehouse_connector
    from webfunnel.warehouse.db import open_warehouse
    from webfunnel.warehouse.migrate import apply_migrations

    with open_warehouse(create_warehouse_connector(settings), settings.warehouse_schema) as db:
        migrations = apply_migrations(db)
    click.echo(f"Applied {', '.join(migrations)}." if migrations else f"The schema {db.schema} is up to date.")


@click.command("show")
def show_funnels() -> None:
    """Print each funnel's latest visitor counts from the warehouse."""
    with open_cli_context("funnels") as context:
        text = format_funnels(summarize_funnels(context.db, context.settings, context.clock().date())).rstrip()
    click.echo(text or f"No data yet: run the {context.settings.pipeline.qualify_name('web_funnel')} DAG.")


def _describe_unchecked_files(pipeline: Pipeline) -> Iterator[CheckResult]:
    """Yield a line for the other pipelines, and a warning for each settings file that has an invalid name."""
    if other_pipelines := pipeline.list_other_pipelines():
        commands = ", ".join(f"`{format_command('check', other.name)}`" for other in other_pipelines)
        yield CheckResult("Pipelines", f"only {pipeline.path.name} was checked. For the others, run {commands}.")
    default_path = get_default_settings_path()
    pipeline_paths = {pipeline.path, *(other.path for other in other_pipelines)}
    for path in sorted(default_path.parent.glob(f"*.*{default_path.suffix}")):
        if path.name.startswith(f"{default_path.stem}.") and path not in pipeline_paths:
            detail = (
                f"{path.name!r} is ignored. Rename it to {default_path.stem}.NAME{default_path.suffix}, "
                "where NAME is up to 40 letters, digits, _ or -, and starts with a letter or digit."
            )
            yield CheckResult("Pipelines", detail, is_warning=True)
