"""Benchmarks that compare webfunnel with a lower bound and a baseline in the same run: `make bench`.

Each benchmark is a package with a `run_benchmark(scale, repeat_count)` function that yields tables. The function
imports its modules when it is called, because the measured processes import the package too.
"""
