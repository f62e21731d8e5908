"""The Ads loader, compared with Airflow's GoogleAdsHook and `executemany`."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of loaders."""
    from benchmarks.ads import cpu

    yield cpu.compare_loaders(round(500_000 * scale), repeat_count)
