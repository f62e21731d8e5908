"""Print the result of an analysis as a terminal table or tree, as CSV or as JSON.

Rich is imported inside the functions that use it, so that CSV and JSON output does not pay for the import.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal

from webfunnel.analyses.results import AnalysisResult
from webfunnel.tabular.csv_files import write_csv_rows
from webfunnel.terminal import escape_control_characters

if TYPE_CHECKING:
    from rich.table import Table
    from rich.tree import Tree

OutputFormat = Literal["table", "csv", "json"]
BAR_WIDTH = 24
MAX_TABLE_ROWS = 500
HEADERS = {
    "conversion_from_first": "from first",
    "conversion_low": "low",
    "conversion_high": "high",
    "median_seconds": "median",
    "p90_seconds": "p90",
    "from_seconds": "from",
    "to_seconds": "under",
    "average_order_value": "average order",
    "window_open": "",
    "unfinished": "",
}
PERCENT_COLUMNS = {
    "conversion",
    "conversion_from_first",
    "conversion_low",
    "conversion_high",
    "rate",
    "engagement_rate",
}
# The bar shows the first of these columns that the result has. A list of users has none.
BAR_COLUMNS = ("conversions", "users", "sum", "count")


def print_result(result: AnalysisResult, output_format: OutputFormat) -> None:
    """Print the rows and the notes. With CSV and JSON the notes go to standard error, so a pipe receives only rows."""
    is_flow = "path" in result.columns
    if output_format == "csv":
        write_csv_rows(
            sys.stdout, list(result.columns), ([row[name] for name in result.columns] for row in result.rows)
        )
    elif output_format == "json":
        rows = result.to_tree() if is_flow else [{name: row[name] for name in result.columns} for row in result.rows]
        print(json.dumps(rows, default=str, indent=2))
    elif result.rows:
        _print_for_terminal(result, is_flow)
    else:
        print("No rows match.")
    for note in result.notes:
        print(note, file=sys.stdout if output_format == "table" else sys.stderr)


def _print_for_terminal(result: AnalysisResult, is_flow: bool) -> None:
    from rich.console import Console

    # Values are users' text: Rich must not parse them as markup or emoji codes, and must not truncate them.
    console = Console(markup=False, emoji=False, highlight=False, width=sys.maxsize)
    with console.capture() as capture:
        if is_flow:
            console.print(*map(_build_tree, result.to_tree()))
        else:
            console.print(_build_table(result.columns, result.rows[:MAX_TABLE_ROWS]))
    if result.days:
        print(f"{result.days}\n")
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
    if len(result.rows) > MAX_TABLE_ROWS and not is_flow:
        print(f"... and {len(result.rows) - MAX_TABLE_ROWS:,} more rows. Use --format csv to print all.")


def _build_table(columns: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> "Table":
    """Return a table whose last column is a bar, scaled to the largest value of one of `BAR_COLUMNS`."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for name, arrow_type in columns.items():
        table.add_column(HEADERS.get(name, name), justify="right" if arrow_type in ("int64", "double") else "left")
    table.add_column()
    bar_column = next((name for name in BAR_COLUMNS if name in columns), "")
    sizes = [max(row.get(bar_column) or 0, 0) for row in rows]
    maximum = max(sizes) or 1
    for row, size in zip(rows, sizes, strict=True):
        bar = "█" * round(BAR_WIDTH * size / maximum) or ("▏" if size else "")
        table.add_row(*(_format_cell(name, row[name]) for name in columns), bar)
    return table


def _format_cell(column: str, value: Any) -> str:
    if value is None:
        return "(all)" if column == "breakdown" else ""
    if isinstance(value, bool):
        return column.replace("_", " ") if value else ""
    if isinstance(value, int | float) and column.endswith("seconds"):
        return str(timedelta(seconds=round(value)))
    if isinstance(value, float):
        return f"{value:.1%}" if column in PERCENT_COLUMNS else f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else escape_control_characters(str(value))


def _build_tree(node: Mapping[str, Any], parent_user_count: int = 0) -> "Tree":
    from rich.tree import Tree

    percentage = f"  {node['users'] / parent_user_count:.1%}" if parent_user_count else ""
    tree = Tree(f"{escape_control_characters(node['name'])}  {node['users']:,}{percentage}")
    tree.children = [_build_tree(child, node["users"]) for child in node["children"]]
    return tree
