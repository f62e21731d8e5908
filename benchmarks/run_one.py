"""Print each table of one benchmark as soon as it is measured. Usage: run_one NAME SCALE REPEAT_COUNT."""

import sys
from importlib import import_module

from rich.console import Console

if __name__ == "__main__":
    name, scale, repeat_count = sys.argv[1:]
    for table in import_module(f"benchmarks.{name}").run_benchmark(float(scale), int(repeat_count)):
        Console(width=140).print(table)
