"""The whole pipeline on one machine, with a synthetic shop instead of Google Analytics, its export and Google Ads."""

import argparse
import hashlib
import shlex
import shutil
import signal
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from sandbox.sample import SampleShop, run_webfunnel_command
from sandbox.stack import Airflow, Mailpit, Postgres, StackError
from sandbox.stack.airflow_client import FINISHED_STATES
from sandbox.stack.airflow_settings import VIEWER
from sandbox.stack.directories import CHECKOUT, create_traversable_directory, get_cache_directory, write_private_file
from sandbox.stack.process import stop_recorded_process, wait_until

DAG_ID = "web_funnel"
OTHER_DAG_IDS = ("google_ads", "ga4_reports", "ga4_export", "funnel_analyses")
BIN_DIRECTORY = Path(sys.executable).parent
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

READY_MESSAGE = """
  Airflow    {airflow.url}  (user {airflow.username}, password {airflow.password})
             Read-only: user {viewer}, password {viewer_password}
  Funnels    {airflow.url}/plugin/funnels
  Inbox      {inbox.url}
  Warehouse  {warehouse_url}
  Settings   {settings}

To try the commands, in another terminal:

  . {shell_file}
  webfunnel check
  webfunnel steps add --help
  webfunnel report channels
  webfunnel funnel view_item add_to_cart purchase --window 1h --times
  webfunnel ads query "select Date, CampaignName, Cost from CampaignPerformance"

The other DAGs are starting now: spend, a report, the export and its analyses.
To see a failure email, restart with `make demo ARGS=--fail-ga4`.
Ctrl-C stops everything and keeps the data. `make demo-reset` deletes it."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sandbox.demo", description=__doc__)
    parser.add_argument("--once", action="store_true", help="stop after the run and exit with its result")
    parser.add_argument("--reset", action="store_true", help="delete the demo's data")
    parser.add_argument("--fail-ga4", action="store_true", help="make the fake GA4 server deny every request")
    parser.add_argument("--directory", type=Path, help="the data directory (default: in the cache directory)")
    options = parser.parse_args()

    directory = create_traversable_directory((options.directory or get_default_directory()).resolve())
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, handle_stop_signal)
    try:
        with FileLock(directory / "demo.lock", blocking=False):
            if options.reset:
                return reset_demo(directory)
            return run_demo(directory, once=options.once, fail_ga4=options.fail_ga4)
    except Timeout:
        print_message("The demo is already running from this checkout. Stop it first, with Ctrl-C in its terminal.")
    except StackError as error:
        print_message(str(error))
    except KeyboardInterrupt:
        print_message("Stopped.")
        return 130 if options.once else 0
    return 1


def get_default_directory() -> Path:
    """Return this checkout's demo directory in the cache."""
    return get_cache_directory() / f"demo-{hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]}"


def handle_stop_signal(*_: object) -> None:
    # Later signals are ignored, so that a second Ctrl-C does not interrupt the cleanup.
    for stop_signal in STOP_SIGNALS:
        signal.signal(stop_signal, lambda *_: None)
    raise KeyboardInterrupt


def reset_demo(directory: Path) -> int:
    """Delete the demo's data, and return the exit status."""
    data_directory = directory / "data"
    stop_orphaned_processes(data_directory)
    with suppress(FileNotFoundError):
        shutil.rmtree(data_directory)
    print_message(f"Deleted {data_directory}")
    return 0


def stop_orphaned_processes(data_directory: Path) -> None:
    """Stop the processes that a killed demo left running, which still hold the default ports."""
    for pid_file in sorted(data_directory.glob("*/*.pid")):
        stop_recorded_process(pid_file)


def run_demo(directory: Path, *, once: bool, fail_ga4: bool) -> int:
    """Start the stack and run the DAGs. With `once`, return the exit status; otherwise run until interrupted."""
    data_directory = create_traversable_directory(directory / "data")
    stop_orphaned_processes(data_directory)
    settings = data_directory / "webfunnel.yaml"

    with ExitStack() as exit_stack:
        print_message("Starting Postgres, the inbox and the fake Google servers")
        postgres = exit_stack.enter_context(Postgres(data_directory / "postgres", port=5432))
        inbox = exit_stack.enter_context(Mailpit(data_directory / "mailpit", port=8025, smtp_port=1025))
        warehouse_url = postgres.create_database("warehouse")
        sample = SampleShop(settings, warehouse_url)
        analytics, ads = exit_stack.enter_context(sample.analytics), exit_stack.enter_context(sample.ads)

        print_message("Starting Airflow")
        environment = {
            "AIRFLOW_CONN_SMTP_DEFAULT": inbox.airflow_connection,
            "AIRFLOW_CONN_WAREHOUSE": warehouse_url,
            "GA4_EMULATOR_HOST": analytics.host,
            "GOOGLE_ADS_EMULATOR_HOST": ads.host,
            "WEBFUNNEL_CONFIG": str(settings),
        }
        airflow = Airflow(data_directory / "airflow", postgres.create_database("airflow"), environment, port=8080)
        exit_stack.enter_context(airflow)
        write_shell_file(data_directory / "env.sh", airflow.environment)
        sample.add_funnel(airflow.environment)
        if fail_ga4:
            analytics.inject_failure("no_access", times=None)

        succeeded = load_and_show_funnel(airflow)
        if once:
            return 0 if succeeded and run_other_dags(airflow) else 1
        for dag_id in OTHER_DAG_IDS:
            start_run(airflow, dag_id)
        print_message(
            READY_MESSAGE.format(
                airflow=airflow,
                viewer=VIEWER,
                viewer_password=airflow.passwords[VIEWER],
                inbox=inbox,
                warehouse_url=warehouse_url,
                settings=settings,
                shell_file=shlex.quote(str(data_directory / "env.sh")),
            )
        )
        while True:
            airflow.check_running()
            time.sleep(1)


def load_and_show_funnel(airflow: Airflow) -> bool:
    """Run `web_funnel` and `webfunnel show`, and return whether both succeeded."""
    run_id = start_run(airflow, DAG_ID)
    print_message(f"Running {DAG_ID} ({run_id})")
    succeeded = airflow.wait_for_run(DAG_ID, run_id, timeout=1800) == "success"
    show_succeeded = run_webfunnel_command(airflow.environment, "show")
    if not succeeded:
        print_message(f"The run failed: see the inbox, or the logs in {airflow.home / 'logs' / f'dag_id={DAG_ID}'}")
    return succeeded and show_succeeded


def run_other_dags(airflow: Airflow) -> bool:
    """Run the other DAGs in order, and return whether all succeeded."""
    states = []
    for dag_id in OTHER_DAG_IDS:
        states.append(airflow.wait_for_run(dag_id, start_run(airflow, dag_id), timeout=1800))
        print_message(f"{dag_id}: {states[-1]}")
    return set(states) == {"success"}


def start_run(airflow: Airflow, dag_id: str) -> str:
    """Return the id of the pending scheduled run or, if there is none, of a new manual run."""

    def list_new_run_ids() -> list[str]:
        return [run["dag_run_id"] for run in airflow.list_runs(dag_id) if airflow.is_since_start(run["queued_at"])]

    airflow.wait_for_dag(dag_id)
    # A run that the last shutdown interrupted would block the next run for minutes.
    for run in airflow.list_runs(dag_id):
        was_interrupted = run["state"] not in FINISHED_STATES and not airflow.is_since_start(run["queued_at"])
        if was_interrupted and run["run_type"] != "backfill":
            airflow.fail_run(dag_id, run["dag_run_id"])

    def has_no_pending_schedule() -> bool:
        next_run = airflow.get_dag(dag_id)["next_dagrun_run_after"]
        return next_run is None or datetime.fromisoformat(next_run) > datetime.now(UTC)

    airflow.unpause_dag(dag_id)
    wait_until(lambda: list_new_run_ids() or has_no_pending_schedule(), timeout=60)
    return (list_new_run_ids() or [airflow.trigger_run(dag_id)])[-1]


def write_shell_file(path: Path, environment: dict[str, str]) -> None:
    """Write a shell script that exports the variables that the `webfunnel` command needs."""
    exports = [
        f"export {name}={shlex.quote(value)}\n"
        for name, value in sorted(environment.items())
        if name.startswith(("AIRFLOW", "AWS_EC2_METADATA", "GA4_", "GOOGLE_ADS_", "NO_GCE", "WEBFUNNEL_"))
    ]
    write_private_file(path, "".join([*exports, f'export PATH={shlex.quote(str(BIN_DIRECTORY))}:"$PATH"\n']))


def print_message(message: str) -> None:
    with suppress(OSError):  # after SIGHUP there is no terminal
        print(message, flush=True)


if __name__ == "__main__":
    sys.exit(main())
