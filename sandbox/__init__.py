"""Fake servers and the local stack, for the demo, tests and benchmarks."""
