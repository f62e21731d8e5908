"""webfunnel's report loader, called as a library without Airflow. Usage: library FIRST_DATE."""

import os
import sys
from contextlib import closing
from datetime import date
from functools import partial

import psycopg

from benchmarks.load_context import create_load_context
from webfunnel.dates import get_current_time
from webfunnel.reports.source import ReportSource
from webfunnel.settings import find_pipeline, load_settings
from webfunnel.warehouse.db import open_warehouse


def load_report(first_date: date) -> None:
    """Load the configured report from `first_date` through yesterday."""
    settings = load_settings(find_pipeline())
    with (
        open_warehouse(partial(psycopg.connect, os.environ["AIRFLOW_CONN_WAREHOUSE"]), "webfunnel") as db,
        closing(ReportSource(create_load_context(db, settings, get_current_time, first_date))) as source,
    ):
        for job in source.plan_jobs().jobs:
            source.run_job(job)


if __name__ == "__main__":
    load_report(date.fromisoformat(sys.argv[1]))
    if "airflow" in sys.modules:
        sys.exit("The library imported Airflow.")
