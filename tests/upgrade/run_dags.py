"""Usage: run_dags.py PLUGINS_DIRECTORY DAG_ID...

Run each DAG once, in order, in this process. Exit with an error at the first run that does not succeed.
"""

import sys
from importlib import import_module
from pathlib import Path

from airflow.dag_processing.dagbag import DagBag


def run_dags(plugins_directory, *dag_ids):
    # The editable install could otherwise supply the current code to both sides of the upgrade.
    package_path = Path(import_module("webfunnel").__file__).resolve()
    if not package_path.is_relative_to(Path(plugins_directory).resolve()):
        sys.exit(f"webfunnel was imported from {package_path}; expected a path under {plugins_directory}.")
    dag_bag = DagBag()
    if dag_bag.import_errors:
        sys.exit(f"DAG import errors: {dag_bag.import_errors}")
    for dag_id in dag_ids:
        if (state := dag_bag.dags[dag_id].test().state) != "success":
            sys.exit(f"The run of {dag_id} ended in the state {state}; expected success.")


if __name__ == "__main__":
    run_dags(*sys.argv[1:])
