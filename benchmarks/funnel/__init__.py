"""`web_funnel`, compared with a baseline DAG and an empty DAG, and with and without breakdowns."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield a table for each step count and start method, and one for the breakdowns."""
    from benchmarks.funnel import breakdowns, cpu

    yield from cpu.measure_local_executor(cpu.scale_step_counts(scale), repeat_count)
    yield breakdowns.compare_breakdowns(cpu.scale_step_counts(scale)[0], repeat_count)
