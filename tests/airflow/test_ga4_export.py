"""Backfills of `ga4_export` on a real scheduler."""

from datetime import timedelta

import pytest

from sandbox.events import make_events
from sandbox.export import write_shard
from tests.support import generate_events, get_midnight, list_dates

DAG = "ga4_export"
# Logs each load of a date, and makes the next write after the first load fail with a retryable error.
FAULT_INJECTION = """
create table loaded_dates (date date);
create sequence follow_up_number;
create function log_load() returns trigger language plpgsql as $$
    begin insert into loaded_dates values (new.date); return new; end $$;
create function fail_once() returns trigger language plpgsql as $$
    begin if nextval('follow_up_number') = 1 then raise connection_failure; end if; return new; end $$;
create trigger log_load after insert or update on export_days for each row execute function log_load();
create trigger fail_once before insert on export_follow_ups for each row execute function fail_once()
"""


@pytest.mark.slow
def test_a_backfill_loads_each_selected_date_once_even_if_its_task_is_retried(site, tmp_path):
    dates = list(list_dates(site.today - timedelta(days=5), site.today - timedelta(days=2)))
    for day in dates:
        write_shard(tmp_path / "source", f"events_{day:%Y%m%d}", make_events(generate_events(day, day)))
    (tmp_path / "counts.sql").write_text("select date, count(*) as event_count from {{ events }} group by date")
    export = {
        "source": str(tmp_path / "source"),
        "store": str(tmp_path / "store"),
        "every_minutes": 1440,
        "late_after_hours": 0,
        "queries": [{"table": "counts", "file": str(tmp_path / "counts.sql")}],
    }
    site.configure(export=export)
    assert site.run_dag(DAG)[1] == "success"

    site.db.execute_sql(FAULT_INJECTION)
    run_id = site.airflow.start_backfill(DAG, get_midnight(dates[1]), get_midnight(dates[2]))
    assert site.airflow.wait_for_run(DAG, run_id) == "success"
    tasks = [task for task in site.airflow.list_task_instances(DAG, run_id) if task["task_id"] == "load_date"]
    assert sorted(task["try_number"] for task in tasks) == [1, 2]
    assert site.db.execute_sql("select date from loaded_dates order by date") == [(dates[1],), (dates[2],)]
    [mail] = site.inbox.list_messages()
    assert f"Backfill of {dates[1]} to {dates[2]}." in mail.text
