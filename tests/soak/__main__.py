"""Run the DAGs for simulated days with injected faults, then check the tables, the emails and the secrets."""

import argparse
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from shutil import copytree, ignore_patterns

from sandbox.stack import create_temporary_directory
from tests.soak import email_check, secret_check, table_check
from tests.soak.deployment import Deployment
from tests.soak.faults import FAULTS
from tests.soak.reference_load import run_reference_load
from tests.soak.simulation import FULL_DAY_COUNT, Simulation
from tests.soak.source_data import FIRST_DAY, SourceData
from webfunnel.dates import DAY

MIN_FAULT_COUNT = 100


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="selects the shop's events and the faults (default: 1)")
    parser.add_argument(
        "--days", type=int, default=FULL_DAY_COUNT, help="the number of days with faults, up to 90 (default: 30)"
    )
    parser.add_argument("--logs", type=Path, help="a directory to keep Airflow's logs in")
    options = parser.parse_args()
    if not 1 <= options.days <= 90:
        parser.error("--days must be from 1 to 90")
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    started_at = time.monotonic()
    with create_temporary_directory() as directory, ExitStack() as exit_stack:
        if options.logs:
            private_files = ignore_patterns("*.secret", "*password*", "*.cfg")
            exit_stack.callback(copytree, directory / "airflow", options.logs, ignore=private_files, dirs_exist_ok=True)
        print(f"Seed {options.seed}, {options.days} days with faults. Starting Airflow in {directory}")
        deployment = Deployment(directory, SourceData(options.seed, FIRST_DAY + (options.days + 1) * DAY), exit_stack)
        simulation = Simulation(deployment, options.seed, options.days)
        for day in simulation.run_days():
            fault_names = ", ".join(simulation.list_faults(day)) or "no faults"
            print(f"{time.monotonic() - started_at:5.0f} s  {day}  {fault_names}")
        errors = [*check_fault_counts(simulation), *run_checks(deployment)]
    print(*errors, sep="\n")
    print(f"{'FAILED' if errors else 'Passed'} in {time.monotonic() - started_at:.0f} s.")
    return 1 if errors else 0


def check_fault_counts(simulation):
    fault_counts = simulation.fault_counts
    for name in FAULTS:
        print(f"{fault_counts[name]:4}  {name}")
    print(f"{fault_counts.total():4} faults fired")
    if len(simulation.fault_days) >= FULL_DAY_COUNT:
        yield from (f"This fault never fired: {name}." for name in FAULTS if not fault_counts[name])
        if fault_counts.total() < MIN_FAULT_COUNT:
            yield f"Fewer than {MIN_FAULT_COUNT} faults fired."


def run_checks(deployment):
    """Yield each check's errors. A check also runs on mutated copies of its inputs, and must detect each mutation."""
    inbox, runs = deployment.inbox.list_messages(), email_check.read_runs(deployment.airflow)
    texts = secret_check.read_texts(deployment, inbox)
    run_reference_load(deployment)
    actual, expected = table_check.read_actual_and_expected(deployment)
    print(f"{len(actual)} tables and files, with {sum(map(len, expected.values())):,} rows")
    print(f"{len(runs)} runs, of which {sum(run.failed for run in runs)} failed, and {len(inbox)} emails")
    print(f"{len(texts):,} logs, emails and tables of Airflow's")
    checks = {
        "Tables": (table_check.find_differences, table_check.generate_mutations, (actual, expected)),
        "Emails": (email_check.find_errors, email_check.generate_mutations, (runs, inbox)),
        "Secrets": (secret_check.find_leaks, secret_check.generate_mutations, (texts, deployment.secrets)),
    }
    for name, (find_errors, mutate, inputs) in checks.items():
        check_errors = list(find_errors(*inputs))
        detections = {
            description: bool({*find_errors(*mutated_inputs)} - {*check_errors})
            for description, mutated_inputs in mutate(*inputs)
        }
        print(
            f"{name}: {len(check_errors)} errors. Detected {sum(detections.values())} of {len(detections)} mutations."
        )
        yield from check_errors
        yield from (
            f"The check did not detect {description}." for description in detections if not detections[description]
        )


if __name__ == "__main__":
    sys.exit(main())
