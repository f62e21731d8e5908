"""`webfunnel explain`."""

from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import click

from webfunnel.cli.output import OUTPUT_OPTIONS, FileFormat, resolve_format, write_rows
from webfunnel.cli.session import open_cli_context
from webfunnel.funnel.diagnosis import explain_date
from webfunnel.funnel.findings import Finding, format_finding
from webfunnel.tabular.spool import Spool
from webfunnel.terminal import escape_control_characters
from webfunnel.warehouse.copy_text import ESCAPES, NULL


class Column(NamedTuple):
    """An attribute of `Finding`, and its type in a file."""

    name: str
    type: str


COLUMNS = (
    Column("name", "text"),
    Column("dimension", "text"),
    Column("value", "text"),
    Column("expected", "float"),
    Column("actual", "integer"),
    Column("score", "float"),
    Column("kind", "text"),
    Column("date", "date"),
    Column("since", "date"),
    Column("provisional", "boolean"),
)
TABLE_COLUMN_COUNT = 7  # the sentences after the table give the others


@click.command("explain")
@click.argument("funnel")
@click.option(
    "--date", "timestamp", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Default: the latest loaded."
)
@OUTPUT_OPTIONS
def explain_funnel(
    funnel: str, timestamp: datetime | None, file_format: FileFormat | None, output_path: Path | None
) -> None:
    """List the drops of FUNNEL on a date and the segments that caused them, most significant first."""
    file_format = resolve_format(file_format, output_path, load=False)
    with open_cli_context("funnels") as context:
        explanation = explain_date(context.db, context.settings, funnel, timestamp.date() if timestamp else None)
    findings, is_table = explanation.findings, file_format == "table"
    if findings or not is_table:
        write_rows(
            _build_spool(findings, COLUMNS[:TABLE_COLUMN_COUNT] if is_table else COLUMNS), file_format, output_path
        )
    lines = ["", *map(format_finding, findings)] if findings and is_table else []
    lines += [] if findings else [f"No significant drop was found in {funnel} on {explanation.date}."]
    for line in (*lines, *explanation.notes):
        click.echo(escape_control_characters(line), err=not is_table)


def _build_spool(findings: list[Finding], columns: tuple[Column, ...]) -> Spool:
    lines = ("\t".join(_format_cell(getattr(finding, column.name)) for column in columns) for finding in findings)
    return Spool(columns, BytesIO("".join(f"{line}\n" for line in lines).encode()))


def _format_cell(value: object) -> str:
    if value is None:
        return NULL
    return str(value).lower() if isinstance(value, bool) else str(value).translate(ESCAPES)
