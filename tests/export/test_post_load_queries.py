import os

import pytest

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from tests.support import make_march_date
from webfunnel.problems import Problem

COUNT_SQL = "-- Events by day\nselect date, count(*) as events from {{ events }} group by date;\n"


def write_events(export, day, count, kind="events"):
    export.write_source_table(
        f"{kind}_202603{day}", [Event(make_march_date(day), f"user{number}") for number in range(count)]
    )


def test_overwriting_follows_each_change_and_appending_waits_for_the_revision_window(export):
    export.add_query("current", COUNT_SQL)
    export.add_query("final", "select {{ date }} as date, count(*) as n from {{ shard() }}", mode="append")
    write_events(export, 14, 1)
    write_events(export, 15, 2)
    export.run_jobs()
    assert export.read_store_table("final") == [(make_march_date(14), 1)]

    write_events(export, 14, 7)
    write_events(export, 15, 3)
    export.run_jobs()
    export.clock.advance(days=1)
    assert list(export.run_jobs()) == [make_march_date(15)]
    assert export.read_store_table("current") == [(make_march_date(14), 7), (make_march_date(15), 3)]
    assert export.read_store_table("final") == [(make_march_date(14), 1), (make_march_date(15), 3)]
    assert export.run_jobs() == {}


def test_a_provisional_date_is_never_appended(duckdb_export):
    duckdb_export.add_query("final", COUNT_SQL, mode="append")
    write_events(duckdb_export, 10, 1, "events_intraday")
    duckdb_export.run_jobs()
    assert duckdb_export.execute_sql("select name from export_follow_ups") == [("(sessions)",)]


def test_an_edited_file_runs_again_even_where_the_shard_has_expired(duckdb_export):
    export = duckdb_export
    export.add_query("current", COUNT_SQL)
    write_events(export, 14, 2)
    export.run_jobs()
    export.drop_source_table("events_20260314")
    (export.directory / "current.sql").write_text(COUNT_SQL.replace("count(*)", "10 * count(*)"))
    export.run_jobs()
    assert export.read_store_table("current") == [(make_march_date(14), 20)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select nothing from {{ events }}", "nothing"),
        ("select date - 1 as date from {{ events }}", "not dated 2026-03-14"),
        ("select 1 as n", "`date`"),
        ("select * from {{ evnts }}", "'evnts' is undefined"),
        ("select * from {{ events(1) }}", "not a valid template"),
        (None, "cannot be read"),
    ],
)
def test_an_invalid_file_stops_nothing_else_and_stays_pending(duckdb_export, text, message):
    export = duckdb_export
    export.add_query("bad", text or "")
    export.add_query("good", COUNT_SQL)
    if not text:
        (export.directory / "bad.sql").unlink()
    write_events(export, 14, 2)
    with pytest.raises(Problem, match=rf"The events are stored, but bad\.sql failed.*{message}"):
        export.run_jobs()
    assert export.read_store_table("good") == [(make_march_date(14), 2)]

    (export.directory / "bad.sql").write_text(COUNT_SQL)
    assert export.run_jobs()[make_march_date(14)].rows_changed == 0
    assert export.read_store_table("bad") == [(make_march_date(14), 2)]


def test_a_file_cannot_overwrite_the_events(duckdb_export):
    duckdb_export.add_query("events", COUNT_SQL)
    write_events(duckdb_export, 14, 2)
    with pytest.raises(Problem, match="Give it another name"):
        duckdb_export.run_jobs()
    assert len(duckdb_export.read_events()) == 2


def test_appending_waits_for_the_rest_of_a_split_shard(duckdb_export):
    export = duckdb_export
    export.add_query("final", COUNT_SQL.replace(";", "; -- done"), mode="append")
    events = make_events([Event(make_march_date(10), name) for name in "abc"])
    first_part, *later_parts = write_shard(export.directory / "source", "events_20260310", events, parts=3)
    os.utime(first_part, (0, 0))  # as a copy that preserves times does
    for part in later_parts:
        part.unlink()
    export.run_jobs()
    export.clock.advance(minutes=59)
    assert export.run_jobs() == {}
    write_shard(export.directory / "source", "events_20260310", events, parts=3)
    export.run_jobs()
    export.clock.advance(minutes=61)
    export.run_jobs()
    assert export.read_store_table("final") == [(make_march_date(10), 3)]


def test_a_file_that_reads_an_expired_table_keeps_its_rows_and_is_not_retried(duckdb_export):
    duckdb_export.add_query("raw", "select {{ date }} as date, count(*) as n from {{ shard() }}")
    write_events(duckdb_export, 14, 2)
    duckdb_export.run_jobs()
    duckdb_export.drop_source_table("events_20260314")
    (duckdb_export.directory / "raw.sql").write_text("select {{ date }} as date, 0 as n from {{ shard() }}")
    assert "which was deleted" in duckdb_export.run_jobs()[make_march_date(14)].warnings[0]
    assert (duckdb_export.run_jobs(), duckdb_export.read_store_table("raw")) == ({}, [(make_march_date(14), 2)])


def test_a_query_does_not_read_a_shard_that_was_rejected_as_partial(duckdb_export):
    export, events = duckdb_export, make_events([Event(make_march_date(10), name) for name in "abc"])
    export.add_query("final", "select {{ date }} as date, count(*) as n from {{ shard() }}", mode="append")
    parts = write_shard(export.directory / "source", "events_20260310", events, parts=3)
    export.run_jobs()
    parts[-1].unlink()
    export.clock.advance(hours=2)
    with pytest.raises(Problem, match="may be a partial copy"):
        export.run_jobs()
    assert not (export.directory / "store/final").exists()
