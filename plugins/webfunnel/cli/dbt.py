"""`webfunnel dbt`."""

from pathlib import Path

import click

from webfunnel.cli.session import open_cli_context
from webfunnel.problems import Problem
from webfunnel.publish.dbt import HEADER, format_sources

FILE_NAME = "sources.yml"


@click.group("dbt")
def group() -> None:
    """Describe the warehouse's tables to dbt."""


@group.command("sources")
@click.option(
    "--output",
    "-o",
    "output_path",
    type=click.Path(allow_dash=True, path_type=Path),
    default=FILE_NAME,
    help="A file, a directory, or - for the standard output.",
)
@click.option("--schema", metavar="NAME", help="A publish destination's dataset, instead of the warehouse's schema.")
def write_sources(output_path: Path, schema: str | None) -> None:
    """Write the tables and views as a dbt source.

    The file has their descriptions, columns and freshness rules.
    """
    with open_cli_context() as context:
        text = format_sources(context.db, context.settings, schema or context.db.schema, context.clock())
    if str(output_path) == "-":
        click.echo(text, nl=False)
        return
    path = output_path / FILE_NAME if output_path.is_dir() else output_path
    try:
        if path.is_file() and path.stat().st_size and HEADER.strip().encode() not in path.read_bytes():
            raise Problem(f"{path} exists, and this command did not write it.", "Delete it, or set another --output.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise Problem(f"{path} cannot be written: {error.strerror}.", "Set another --output.") from None
    click.echo(f"Wrote {path}.")
