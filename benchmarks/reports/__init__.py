"""The report loader, compared with a baseline loader, tap-ga4 and a bare COPY."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of loaders, then the table of report sizes."""
    from benchmarks.reports import cpu

    row_count = round(500_000 * scale)
    yield cpu.compare_loaders(row_count, repeat_count)
    yield cpu.compare_sizes(50, 10 * row_count, repeat_count + 2)
