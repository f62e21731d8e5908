"""Each view of the web UI, through Airflow's API server, compared with a bare query for its rows."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of views."""
    from benchmarks.page import latency

    yield latency.measure_views(max(round(200 * scale), 2), repeat_count)
