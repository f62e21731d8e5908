"""The analyses, compared with ClickHouse on the same Parquet files."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the tables of engines and of commands."""
    from benchmarks.analyses import cpu

    yield from cpu.measure_analyses(round(20_000_000 * scale), repeat_count)
