"""CPU time and memory to flatten shards on DuckDB. Each measurement is a new process."""

import sys
import tempfile
from statistics import median

from rich.table import Table

from benchmarks.export.shards import REAL_SHARDS_DIRECTORY, generate_shards
from benchmarks.resource_usage import measure_resource_usage


def measure_flattening(event_count: int, repeat_count: int) -> Table:
    """Return the usage of flattening and of a plain copy, on one generated shard and on the real shards."""
    table = Table("Shards", "Plain copy, CPU s", "Flattening", "Ratio", "Peak MB", title="Flattening on DuckDB")
    sources = {
        f"One day of {event_count:,} events": generate_shards(event_count, day_count=1),
        "The real shards": REAL_SHARDS_DIRECTORY,
    }
    for name, source in sources.items():
        if not source.exists():
            table.add_row(name, "absent")
            continue
        copy_usages, flatten_usages = [], []
        with tempfile.TemporaryDirectory() as store:
            command = [sys.executable, "-m", "benchmarks.export.flatten", str(source), store]
            for _ in range(repeat_count):
                copy_usages.append(measure_resource_usage([*command, "--copy"]))
                flatten_usages.append(measure_resource_usage(command))
        copy_seconds = median(usage.cpu_seconds for usage in copy_usages)
        flatten_seconds = median(usage.cpu_seconds for usage in flatten_usages)
        ratio, peak_bytes = flatten_seconds / copy_seconds, max(usage.peak_bytes for usage in flatten_usages)
        table.add_row(name, f"{copy_seconds:.1f}", f"{flatten_seconds:.1f}", f"{ratio:.2f}", f"{peak_bytes / 1e6:.0f}")
    return table
