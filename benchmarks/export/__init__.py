"""Flattening, compared with DuckDB's plain copy of the columns that it reads."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of flattening, then the table of DAG runs."""
    from benchmarks.export import cpu, dags

    yield cpu.measure_flattening(round(10_000_000 * scale), repeat_count)
    yield dags.measure_dag_runs(sorted({max(round(day_count * scale), 1) for day_count in (14, 140)}))
