"""Publishing one day's changes through dlt, with one year of history and with ten."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of both destinations."""
    from benchmarks.publish import cpu

    yield cpu.measure_publishing(max(round(200 * scale), 1), repeat_count)
