"""The costs that grow with the number of properties, and the CPU time of a daily run on Celery."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield the table of properties, then a table for each step count on Celery."""
    from benchmarks.funnel import cpu
    from benchmarks.scaling import properties

    yield properties.compare_property_counts([5, max(round(100 * scale), 6)], repeat_count)
    yield from cpu.measure_celery_executor(cpu.scale_step_counts(scale), repeat_count)
