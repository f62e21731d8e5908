"""CPU time of whole commands with `--events`, compared with a whole ClickHouse process on the same shards."""

import csv
import subprocess
from pathlib import Path
from statistics import median

from rich.table import Table

from benchmarks.analyses.engine_queries import ANALYSES, build_funnel_query
from benchmarks.load_environment import WEBFUNNEL_EXECUTABLE
from benchmarks.resource_usage import measure_resource_usage
from sandbox.stack.environments import create_environment

STEPS = ["view_item", "add_to_cart", "begin_checkout", "purchase"]
BATCH_COLUMNS = ("batch_page_id", "batch_ordering_id", "batch_event_index")
# Each command, the column of its result that is compared, and the ClickHouse query that returns that column.
COMMANDS = {
    f"funnel {' '.join(STEPS)} --window 1h": ("users", build_funnel_query(STEPS, 3_600 * 10**6)),
    "segment --event page_view --by deviceCategory": ("users", ANALYSES["Users by day and device"][1][0]),
    "top --by country --event page_view --count users --limit 3": (
        "count",
        """select uniqExact(user_pseudo_id) as users from events
        where event_name = 'page_view' and country not in ('', '(not set)')
        group by country order by users desc limit 3""",
    ),
    "flows --first view_item --depth 4": (
        "users",
        ANALYSES["Flows to a depth of 4"][1][0].replace("groupArray(", "groupUniqArray("),
    ),
    "retention --first first_visit --returning session_start": ("users", ANALYSES["Weekly retention"][1][0]),
}
CLICKHOUSE_SCRIPT = "import chdb, sys; print(chdb.query(sys.argv[1], 'CSV'))"


def compare_on_raw_files(title: str, shards: Path, repeat_count: int, *, has_batch_columns: bool) -> Table:
    """Return both programs' CPU seconds for each command, and whether their results are equal.

    ClickHouse takes rows with equal sort keys for duplicates, which they need not be, so its flows can differ.
    """
    batch_columns = ", ".join(name if has_batch_columns else f"toInt64(0) as {name}" for name in BATCH_COLUMNS)
    events = f"""with events as (
        select toDate(parseDateTime(assumeNotNull(event_date), '%Y%m%d')) as date,
            event_timestamp, event_name, user_pseudo_id, device.category as device_category, geo.country as country,
            {batch_columns}
        from file('{shards}/*.parquet')
    )"""
    table = Table("Command", "ClickHouse, CPU s", "webfunnel", "Ratio", "Equal results", title=title)
    for arguments, (column, query) in COMMANDS.items():
        commands = [
            [str(create_environment("chdb", "chdb==4.6.0")), "-c", CLICKHOUSE_SCRIPT, f"{events} {query}"],
            [str(WEBFUNNEL_EXECUTABLE), *arguments.split(), "--events", str(shards), "--format", "csv"],
        ]
        expected, output = (
            subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL) for command in commands
        )
        counts = sorted(filter(None, (int(row[column]) for row in csv.DictReader(output.splitlines()))))
        samples = [[measure_resource_usage(command).cpu_seconds for command in commands] for _ in range(repeat_count)]
        clickhouse_seconds, seconds = map(median, zip(*samples, strict=True))
        values = (f"{value:.2f}" for value in (clickhouse_seconds, seconds, seconds / clickhouse_seconds))
        table.add_row(arguments, *values, "yes" if counts == sorted(map(int, expected.split())) else "NO")
    return table
