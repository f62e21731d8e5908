"""Staging Ads rows in S3 for Redshift, compared with a bare COPY TO."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of staging, then the table of change tracking."""
    from benchmarks.redshift import cpu

    yield from cpu.measure_staging(round(500_000 * scale), repeat_count)
