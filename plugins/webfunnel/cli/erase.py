"""`webfunnel erase`."""

from pathlib import Path

import click

from webfunnel.cli.session import open_cli_context
from webfunnel.export.deletion import plan_erasure
from webfunnel.export.engine_factory import open_export_engine
from webfunnel.export.erasure import read_id_file, run_erasure
from webfunnel.problems import Problem


@click.command("erase")
@click.option("--user-pseudo-id", "pseudo_ids", metavar="ID", multiple=True, help="A device's id. May be repeated.")
@click.option("--user-id", "user_ids", metavar="ID", multiple=True, help="Your own id of a user. May be repeated.")
@click.option(
    "--file",
    "id_files",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    multiple=True,
    help="CSV with the column user_pseudo_id or user_id, or one id of either kind on each line.",
)
@click.option("--yes", "is_confirmed", is_flag=True, help="Do not ask for confirmation.")
def erase_users(
    pseudo_ids: tuple[str, ...], user_ids: tuple[str, ...], id_files: tuple[Path, ...], is_confirmed: bool
) -> None:
    """Delete users from the event store, its derived tables and the warehouse, and keep them out of later loads."""
    for file_pseudo_ids, file_user_ids in map(read_id_file, id_files):
        pseudo_ids, user_ids = (*pseudo_ids, *file_pseudo_ids), (*user_ids, *file_user_ids)
    if not (ids := pseudo_ids + user_ids) or not all(ids):
        raise Problem("An id is missing or empty.", "Give --user-pseudo-id, --user-id, or a --file with ids.")
    with open_cli_context("export") as context, open_export_engine(context.settings, context.connections) as engine:
        click.echo(plan := plan_erasure(engine, pseudo_ids, user_ids))
        if not is_confirmed:
            click.confirm("Erase these ids permanently?", abort=True)
        for line in run_erasure(context, engine, plan):
            click.echo(line)
    from webfunnel.orchestration.erasure import publish_deletions  # imports Airflow

    for line in publish_deletions(context.settings.pipeline):
        click.echo(line)
