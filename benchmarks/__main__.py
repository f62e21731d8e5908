"""Run each benchmark in its own process, so that its failure or its state cannot affect the next one."""

import argparse
import subprocess
import sys
import time

BENCHMARKS = ("reports", "funnel", "diagnosis", "export", "analyses", "ads", "redshift", "publish", "page", "scaling")

parser = argparse.ArgumentParser(prog="make bench ARGS=")
parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=BENCHMARKS, help="the benchmarks to run")
parser.add_argument("--scale", type=float, default=1, help="multiplies the input sizes (default: 1)")
parser.add_argument("--repeats", type=int, default=3, help="measurements per median (default: 3)")
options = parser.parse_args()

failed_names = []
for name in options.only:
    print(f"{name} starts at {time.strftime('%X')}", flush=True)
    started_at = time.monotonic()
    command = [sys.executable, "-u", "-m", "benchmarks.run_one", name, str(options.scale), str(options.repeats)]
    if subprocess.run(command).returncode:
        failed_names.append(name)
    status = "FAILED" if name in failed_names else "ended"
    print(f"{name} {status} after {time.monotonic() - started_at:.0f} s\n", flush=True)
if failed_names:
    sys.exit(f"Failed: {' '.join(failed_names)}")
