"""Measure the CPU time, wall time and peak memory of a command. Its standard output is discarded."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple


class ResourceUsage(NamedTuple):
    """The resources that one process and its children used."""

    cpu_seconds: float
    wall_seconds: float
    peak_bytes: float


def wrap_command(command: Sequence[object]) -> list[str]:
    """Return a command that runs `command` and then prints its resource usage.

    A process inherits its parent's peak memory, so `command` needs a parent as small as this module.
    """
    return [sys.executable, "-m", __name__, *map(str, command)]


def parse_resource_usage(output: str) -> ResourceUsage:
    """Return the resource usage at the end of a wrapped command's `output`."""
    return ResourceUsage(*map(float, output.split()[-3:]))


def measure_resource_usage(command: Sequence[object]) -> ResourceUsage:
    """Run `command` and return its resource usage. Raises `CalledProcessError` if it fails."""
    return parse_resource_usage(subprocess.check_output(wrap_command(command), text=True))


if __name__ == "__main__":
    started_at = time.monotonic()
    child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(usage.ru_utime + usage.ru_stime, time.monotonic() - started_at, peak_bytes)
    sys.exit(os.waitstatus_to_exitcode(status))
