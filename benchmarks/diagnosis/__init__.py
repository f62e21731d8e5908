"""The diagnosis: its false findings, how often it names the segment that lost users, and its CPU time."""

from collections.abc import Iterator


def run_benchmark(scale: float, repeat_count: int) -> Iterator[object]:
    """Yield a table for the real shards, if they are present, one for the seeded sites, and one of CPU times."""
    from benchmarks.diagnosis import accuracy, cpu

    yield from accuracy.measure_real_shards(accuracy.REPORTED_SEED, scale)
    yield accuracy.measure_seeded_sites(accuracy.REPORTED_SEED, scale)
    yield cpu.measure_diagnosis(max(round(10 * scale), 2), repeat_count)
