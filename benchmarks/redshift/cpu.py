"""CPU time and memory to stage `ads_campaign_daily` in S3, and the overhead of change tracking on a load.

Each command is a new process, measured in full, together with all of Postgres. S3 is moto, which is not measured.
Redshift's own COPY is not included.
"""

import gzip
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from zlib import crc32

from rich.table import Table

from benchmarks.load_environment import (
    USAGE_HEADINGS,
    LoadEnvironment,
    LoadUsage,
    compute_medians,
    open_load_environment,
)
from sandbox.redshift import FakeS3Server
from sandbox.redshift.s3 import ACCESS_KEY_ID, REGION, SECRET_ACCESS_KEY
from sandbox.stack import StackError

BUCKET, NULL_MARKER, TABLE = "bench", "null0123456789ab", "webfunnel.ads_campaign_daily"
LOWER_BOUND, PUBLISHER = "Bare COPY TO a file", "webfunnel, to S3"
DAY_COUNT = 365
INSERT_ROWS = f"""
insert into {TABLE} (date, customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions)
select %s::date + n %% {DAY_COUNT}, '1234567890', 20000000000 + n / {DAY_COUNT},
    'Search, ' || md5((n / {DAY_COUNT})::text),
    abs(hashint4(n)) %% 90000, abs(hashint4(n)) %% 701, abs(hashint4(-n)) / 1e6, 'USD', (n %% 97 / 8.0)::numeric(38, 12)
from generate_series(1, %s) as n
"""


def measure_staging(row_count: int, repeat_count: int) -> Iterator[Table]:
    """Yield the usage of staging at `row_count` and at four times that, then the overhead of change tracking."""
    with open_staging_environment(row_count) as (environment, s3):
        usages_by_size = {row_count: measure_exports(environment, s3, repeat_count)}
        change_tracking_table = measure_change_tracking(environment, repeat_count)
    with open_staging_environment(4 * row_count) as (environment, s3):
        usages_by_size[4 * row_count] = measure_exports(environment, s3, 1)
    title = f"Seconds to stage Ads rows for Redshift; median of {repeat_count}, the larger size once"
    table = Table("Rows", "Method", *USAGE_HEADINGS, "÷ COPY", title=title)
    for size, usages in usages_by_size.items():
        for name, usage in usages.items():
            ratio = usage.cpu_seconds / usages[LOWER_BOUND].cpu_seconds
            table.add_row(f"{size:,}", name, *usage.format_cells(), f"{ratio:.2f}")
    yield from (table, change_tracking_table)


def measure_exports(environment: LoadEnvironment, s3: FakeS3Server, repeat_count: int) -> dict[str, LoadUsage]:
    """Return the median usage of the bare COPY and of the publisher. Raises `StackError` if their rows differ."""
    commands = {
        LOWER_BOUND: _build_copy_command(environment, "to"),
        PUBLISHER: [sys.executable, "-m", "benchmarks.redshift.upload", environment.warehouse_url, BUCKET, NULL_MARKER],
    }
    samples = defaultdict(list)
    for _ in range(repeat_count):
        for name, command in commands.items():
            samples[name].append(environment.measure_command(command, fetches_rows=False))
        with (environment.directory / "rows.csv").open("rb") as copied_lines:
            if _compute_checksum(_drain_staged_lines(s3)) != _compute_checksum(copied_lines):
                raise StackError("the rows in S3 differ from those of the bare COPY")
    return compute_medians(samples)


def measure_change_tracking(environment: LoadEnvironment, repeat_count: int) -> Table:
    """Return the usage of a COPY from the file that `measure_exports` wrote, without and with the triggers."""
    samples = defaultdict(list)
    for name, trigger_action in [("Without Redshift", "disable"), ("With Redshift", "enable")] * repeat_count:
        environment.warehouse.execute(f"truncate {TABLE}; alter table {TABLE} {trigger_action} trigger user")
        samples[name].append(environment.measure_command(_build_copy_command(environment, "from"), fetches_rows=False))
    title = f"Seconds to COPY {environment.row_count:,} rows in; median of {repeat_count}"
    table = Table("Warehouse", *USAGE_HEADINGS, title=title)
    for name, usage in compute_medians(samples).items():
        table.add_row(name, *usage.format_cells())
    return table


@contextmanager
def open_staging_environment(row_count: int) -> Iterator[tuple[LoadEnvironment, FakeS3Server]]:
    """Start a fake S3 server with an empty bucket, and a warehouse with `row_count` rows in `TABLE`."""
    with FakeS3Server() as s3:
        s3.client.create_bucket(Bucket=BUCKET)
        variables = {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET_ACCESS_KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": s3.url,
        }
        with open_load_environment(row_count, DAY_COUNT, {}, variables) as environment:
            environment.warehouse.execute(INSERT_ROWS, [environment.first_date, row_count])
            yield environment, s3


def _build_copy_command(environment: LoadEnvironment, direction: str) -> list[str]:
    return environment.build_psql_command(rf"\copy {TABLE} {direction} rows.csv (format csv, null '{NULL_MARKER}')")


def _drain_staged_lines(s3: FakeS3Server) -> Iterator[bytes]:
    """Yield the lines of the staged files, and delete every object in the bucket."""
    for key in s3.list_keys(BUCKET):
        if key.endswith(".gz"):
            yield from gzip.decompress(s3.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()).splitlines(True)
        s3.client.delete_object(Bucket=BUCKET, Key=key)


def _compute_checksum(lines: Iterable[bytes]) -> int:
    """Return a checksum that does not depend on the order of `lines`."""
    return sum(map(crc32, lines))
