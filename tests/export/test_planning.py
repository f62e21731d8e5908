"""Which table is loaded for each date, and when. The clock starts on 18 March."""

import shutil
from datetime import date

import pytest

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.engines.duckdb_engine import DuckDBEngine
from webfunnel.export.source import ExportJob
from webfunnel.export.state import ASSET_EVENT_STEP, find_dates_pending_asset_event, record_post_load_step
from webfunnel.problems import Problem


def make_visits(day, count):
    return [Event(make_march_date(day), f"user{number}") for number in range(count)]


def make_job(day):
    return ExportJob(name=str(make_march_date(day)), day=make_march_date(day))


def test_daily_table_replaces_intraday_and_a_rewrite_replaces_both(export):
    export.write_source_table("events_20260316", make_visits(16, 1))
    export.write_source_table("events_intraday_20260317", make_visits(17, 2))
    assert list(export.run_jobs()) == [make_march_date(17), make_march_date(16)]
    assert export.read_export_days()[make_march_date(17)] == ("events_intraday_20260317", True, 2)

    export.write_source_table("events_20260317", make_visits(17, 5))
    assert list(export.run_jobs()) == [make_march_date(17)]
    export.write_source_table("events_20260317", make_visits(17, 4))
    assert list(export.run_jobs()) == [make_march_date(17)]

    assert export.read_export_days() == {
        make_march_date(16): ("events_20260316", False, 1),
        make_march_date(17): ("events_20260317", False, 4),
    }
    assert export.read_events("date, provisional") == [
        {"date": make_march_date(day), "provisional": False} for day in (16, *[17] * 4)
    ]
    assert export.run_jobs() == {}


def test_priority_is_daily_then_fresh_then_intraday_and_other_tables_are_skipped(duckdb_export):
    export = duckdb_export
    for table in ("events_intraday_20260316", "events_fresh_20260316", "events_20260316"):
        export.write_source_table(table, make_visits(16, 1))
    for table in ("events_intraday_20260317", "events_fresh_20260317"):
        export.write_source_table(table, make_visits(17, 1))
    for table in ("events_20260315_backup", "users_20260315", "events_hourly_20260315", "events_20261399"):
        export.write_source_table(table, make_visits(15, 1))
    export.run_jobs()
    assert export.read_export_days("source_table") == {
        make_march_date(16): ("events_20260316",),
        make_march_date(17): ("events_fresh_20260317",),
    }


def test_an_intraday_table_is_loaded_at_most_hourly(duckdb_export):
    export = duckdb_export
    export.write_source_table("events_intraday_20260318", make_visits(18, 1))
    export.run_jobs()
    export.write_source_table("events_intraday_20260318", make_visits(18, 2))
    export.clock.advance(minutes=59)
    assert export.run_jobs() == {}
    export.clock.advance(minutes=1)
    assert export.run_jobs()[make_march_date(18)].rows_changed == 2
    export.clock.advance(hours=5)
    assert export.run_jobs() == {}


def test_an_expired_table_removes_nothing_and_intraday_does_not_replace_it(export):
    export.write_source_table("events_20260310", make_visits(10, 3))
    export.run_jobs()
    export.drop_source_table("events_20260310")
    export.write_source_table("events_intraday_20260310", make_visits(10, 1))
    export.clock.advance(hours=2)
    assert export.run_jobs() == export.run_jobs(start_date=make_march_date(10)) == {}
    assert export.run_job(None, make_job(10)).rows_changed == 0
    assert (export.read_export_days(), len(export.read_events())) == (
        {make_march_date(10): ("events_20260310", False, 3)},
        3,
    )


def test_an_empty_table_is_treated_as_missing(export):
    export.write_source_table("events_20260317", [])
    export.write_source_table("events_intraday_20260317", make_visits(17, 2))
    export.run_jobs()
    assert export.read_export_days() == {make_march_date(17): ("events_intraday_20260317", True, 2)}
    export.clock.advance(days=1)
    assert export.plan_dates() == []
    assert list(export.alerts) == ["2026-03-17 is late"]


def test_intraday_does_not_replace_stored_daily_events_without_a_load_state(export):
    export.write_source_table("events_20260310", make_visits(10, 3))
    export.run_jobs()
    export.drop_source_table("events_20260310")
    export.write_source_table("events_intraday_20260310", make_visits(10, 1))
    export.execute_sql("delete from export_days")
    export.run_jobs()
    assert (export.read_export_days(), len(export.read_events())) == (
        {make_march_date(10): ("events_20260310", False, 3)},
        3,
    )


def test_history_start_bounds_a_default_run_and_a_range_forces_a_reload(duckdb_export):
    export = duckdb_export
    export.write_source_table("events_20260227", make_visits(-1, 1))
    export.write_source_table("events_20260301", make_visits(1, 1))
    assert list(export.run_jobs()) == [make_march_date(1)]
    run = export.create_run_request(start_date=date(2026, 2, 1), end_date=make_march_date(1))
    assert export.plan_dates(run) == [make_march_date(1), date(2026, 2, 27)]
    assert [export.run_job(run, make_job(1)).rows_changed for _ in ("first try", "retry")] == [1, 0]


def test_a_range_of_too_many_dates_raises_an_alert_for_the_skipped_ones(duckdb_export, monkeypatch):
    monkeypatch.setattr("webfunnel.export.source.MAX_JOBS", 1)
    for day in (1, 2, 3):
        duckdb_export.write_source_table(f"events_2026030{day}", make_visits(day, 1))
    run = duckdb_export.create_run_request(start_date=make_march_date(1), end_date=make_march_date(3))
    assert duckdb_export.plan_dates(run) == [make_march_date(3)]
    assert list(duckdb_export.alerts) == ["2026-03-01 to 2026-03-02 was skipped"]


def test_a_deleted_event_store_is_reloaded(export):
    export.write_source_table("events_20260317", make_visits(17, 2))
    export.run_jobs()
    if hasattr(export, "bigquery"):
        export.bigquery.drop_table(f"{export.export_options['store']}.events")
    else:
        shutil.rmtree(export.directory / "store")
    assert list(export.run_jobs()) == [make_march_date(17)]
    assert len(export.read_events()) == 2


def test_a_failure_between_the_store_and_warehouse_writes_leaves_the_date_pending(duckdb_export):
    export = duckdb_export
    export.write_source_table("events_20260317", make_visits(17, 2))
    export.execute_sql("alter table export_days add constraint killed check (false)")
    with pytest.raises(Problem):
        export.run_jobs()
    export.execute_sql("alter table export_days drop constraint killed")
    assert list(export.run_jobs()) == [make_march_date(17)]
    assert len(export.read_events()) == 2


def test_asset_event_stays_pending_until_the_latest_load_version_is_recorded(duckdb_export):
    export = duckdb_export
    export.write_source_table("events_20260317", make_visits(17, 1))
    export.run_jobs()
    with export.open_context() as context:
        [(day, first_version)] = find_dates_pending_asset_event(context.db).items()
        export.run_jobs(start_date=day)
        record_post_load_step(context.db, ASSET_EVENT_STEP, day, first_version)
        assert list(find_dates_pending_asset_event(context.db)) == [day]
        record_post_load_step(context.db, ASSET_EVENT_STEP, day, find_dates_pending_asset_event(context.db)[day])
        assert find_dates_pending_asset_event(context.db) == {}


def test_a_date_is_late_a_day_after_its_end_until_its_daily_table_is_created(duckdb_export):
    export = duckdb_export
    export.options["schedule"] = {"time_zone": "America/Los_Angeles"}  # where it is 23:00 on the 17th
    export.write_source_table("events_20260313", make_visits(13, 1))
    export.write_source_table("events_intraday_20260315", make_visits(15, 1))
    export.run_jobs()
    assert list(export.alerts) == ["2026-03-15 is late", "2026-03-14 is late"]
    export.clock.advance(hours=1)
    export.drop_source_table("events_20260313")
    export.write_source_table("events_20260315", make_visits(15, 1))
    export.run_jobs()
    assert list(export.alerts) == ["2026-03-16 is late", "2026-03-14 is late"]
    export.export_options["late_after_hours"] = 0
    export.run_jobs()
    assert export.alerts == {}


def test_selected_names_restrict_the_dates(duckdb_export):
    for day in (16, 17):
        duckdb_export.write_source_table(f"events_202603{day}", make_visits(day, 1))
    assert list(duckdb_export.run_jobs(["2026-03-16"])) == [make_march_date(16)]


def test_the_date_is_locked_during_every_write_to_the_event_store(duckdb_export, monkeypatch):
    export, replace_partition, is_locked_by_table = duckdb_export, DuckDBEngine.replace_partition, {}

    def is_locked():
        statement = "select not pg_try_advisory_xact_lock(hashtextextended(%s, 0))"
        return export.execute_sql(statement, f"{export.schema} export 2026-03-17")[0][0]

    def replace_partition_with_lock_probe(engine, table, day, sql):
        is_locked_by_table[table] = is_locked()
        replace_partition(engine, table, day, sql)

    monkeypatch.setattr(DuckDBEngine, "replace_partition", replace_partition_with_lock_probe)
    (export.directory / "dates.sql").write_text("select date from {{ events }}")
    export.export_options["queries"] = [{"table": "dates", "file": "dates.sql"}]
    export.write_source_table("events_20260317", make_visits(17, 1))
    with export.open_source() as source:
        source.run_job(make_job(17))
        assert not is_locked()
    assert is_locked_by_table == {"events": True, "dates": True, "sessions": True}
