"""The CPU time and memory of a daily run's diagnosis, per step, with dimensions of low and high cardinality."""

import time
import tracemalloc
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import psycopg
from psycopg import sql
from rich.table import Table

from sandbox.stack import Postgres, create_temporary_directory
from webfunnel.dates import DAY, DateRange, get_current_time
from webfunnel.funnel.diagnosis import diagnose_run
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.results import LoadResult
from webfunnel.settings import Pipeline, Settings
from webfunnel.settings.funnels import DEFAULT_BREAKDOWNS
from webfunnel.warehouse.db import open_warehouse
from webfunnel.warehouse.migrate import apply_migrations

VALUE_COUNTS = (15, 1_000)
LOOKBACK_DAYS = 11  # the mean of the default lookback


def measure_diagnosis(step_count: int, repeat_count: int) -> Table:
    """Return a table with a row per cardinality."""
    table = Table("Values a day", "Python ms per step", "Postgres ms per step", "Peak MB", title="The diagnosis")
    settings, today = Settings.for_pipeline(Pipeline(), {"property_id": 1}), get_current_time().date()
    results = [LoadResult(name="", days={DayStatus.LOADED: [DateRange(today - LOOKBACK_DAYS * DAY, today - DAY)]})]
    seed = sql.SQL(Path(__file__).with_name("seed.sql").read_text())
    with (
        create_temporary_directory() as directory,
        Postgres(directory / "postgres", durable=False) as postgres,
        open_warehouse(partial(psycopg.connect, postgres.create_database("warehouse")), "webfunnel") as db,
    ):
        apply_migrations(db)
        backend = psutil.Process(db.connection.info.backend_pid)

        def read_cpu_seconds() -> tuple[float, float]:
            return time.process_time(), sum(backend.cpu_times()[:2])

        for value_count in VALUE_COUNTS:
            with db.transaction():
                dimensions = list(DEFAULT_BREAKDOWNS)
                db.connection.execute(
                    seed.format(step_count=step_count, dimensions=dimensions, value_count=value_count)
                )
            samples = []
            for _ in range(repeat_count):
                seconds_before = read_cpu_seconds()
                diagnose_run(db, settings, results)
                samples.append(
                    [after - before for after, before in zip(read_cpu_seconds(), seconds_before, strict=True)]
                )
            tracemalloc.start()
            diagnose_run(db, settings, results)
            _, peak_bytes = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            cells = [f"{1000 * median(seconds) / step_count:.0f}" for seconds in zip(*samples, strict=True)]
            table.add_row(f"3, 15, 200 and {value_count:,}", *cells, f"{peak_bytes / 1e6:.0f}")
    return table
