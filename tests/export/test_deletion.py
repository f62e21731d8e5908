"""Erasure, the suppression list, and retention. The clock starts on 18 March."""

import pytest

from sandbox.events import Event
from tests.export_support import SavedAnalyses, slow_on_bigquery
from tests.support import make_march_date
from webfunnel.export import deletion
from webfunnel.export.deletion import plan_erasure
from webfunnel.export.erasure import read_id_file, run_erasure
from webfunnel.export.state import read_stored_days
from webfunnel.problems import Problem

DAY, LATER_DAY = make_march_date(10), make_march_date(12)
VISITORS_SQL = "select date, user_pseudo_id, user_id from {{ events }}"


def erase_ids(export, pseudo_ids=(), user_ids=()):
    with export.open_context() as context, export.open_engine() as engine:
        return list(run_erasure(context, engine, plan_erasure(engine, pseudo_ids, user_ids)))


@slow_on_bigquery
def test_erased_users_leave_every_table_and_stay_out_of_reloads(export):
    events = [
        Event(DAY, "it's"),
        Event(DAY, "phone"),  # signed out, on a device that belongs to ada
        Event(DAY, "phone", user_id="ada"),
        Event(DAY, "phone", user_id="bo"),
        Event(DAY, "shared", user_id="bo"),
        Event(DAY, "shared", user_id="ada"),
        Event(DAY, "shared"),
        Event(DAY, None),
    ]
    export.write_source_table("events_20260310", events)
    export.add_query("final", VISITORS_SQL, mode="append", warehouse=True)
    export.add_query("raw", "select {{ date }} as date, count(*) as n from {{ shard() }}")
    export.run_jobs()
    report = erase_ids(export, ["it's"], ["ada"])
    assert "Rows deleted from events: 4." in report

    expected = [("phone", "bo"), ("shared", "bo"), ("shared", None), (None, None)]
    assert [tuple(row.values()) for row in export.read_events("user_pseudo_id, user_id")] == expected
    assert export.read_store_table("sessions", "user_pseudo_id, user_id, events") == [
        ("phone", "bo", 1),
        ("shared", "bo", 2),
    ]
    assert (export.read_store_table("final", "count(*)"), export.read_store_table("raw", "n")) == ([(4,)], [(4,)])
    assert set(export.execute_sql("select user_pseudo_id, user_id from query_final")) == set(expected)
    assert export.run_jobs() == {}

    export.clock.advance(hours=1)
    assert export.run_jobs(start_date=DAY)[DAY].rows_changed == 4
    assert export.read_export_days("events, duplicates") == {DAY: (4, 0)}
    assert {len(id_hash) for (id_hash,) in export.execute_sql("select id_hash from export_suppressions")} == {64}


def test_erasure_deletes_per_user_rows_of_analyses_also_where_the_shard_has_expired(duckdb_export):
    export = duckdb_export
    export.write_source_table("events_20260310", [Event(DAY, user, name) for user in ("ada", "bo") for name in "ab"])
    export.write_source_table("events_20260312", [Event(LATER_DAY, "ada", "ada")])
    export.options["analyses"] = [
        {"name": "steps", "kind": "funnel", "steps": ["a", "b"], "keep_users": True},
        {"name": "sessions", "kind": "funnel", "steps": ["a", "b"], "keep_users": True, "user": "sessionId"},
        {"name": "users", "kind": "top", "by": "userPseudoId"},
        {"name": "names", "kind": "top", "by": "eventName"},
    ]
    export.run_jobs()
    SavedAnalyses(export).run_jobs()
    export.drop_source_table("events_20260310")
    erase_ids(export, ["ada"])
    assert export.read_event_column("user_pseudo_id") == ["bo", "bo"]
    assert export.execute_sql("select distinct split_part(user_key, '.', 1) from analysis_funnel_users") == [("bo",)]
    values = export.execute_sql("select analysis, value from analysis_top_values order by 1, 2")
    assert values == [("names", "a"), ("names", "ada"), ("names", "b"), ("users", "bo")]
    assert len(SavedAnalyses(export).run_jobs()) == 4
    export.clock.advance(hours=1)
    assert export.run_jobs(start_date=LATER_DAY)[LATER_DAY].rows_changed == 0
    assert export.run_jobs() == {}


def test_an_interrupted_erasure_is_finished_by_the_next(duckdb_export, monkeypatch):
    export = duckdb_export
    export.write_source_table("events_20260310", [Event(DAY, "ada"), Event(DAY, "bo")])
    export.add_query("totals", "select date, count(*) as n from {{ events }} group by 1")
    export.run_jobs()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(deletion, "fetch_partition_stats", lambda *arguments: 1 / 0)
        erase_ids(export, ["ada"])
    erase_ids(export, ["ada"])
    assert export.read_store_table("sessions", "user_pseudo_id") == [("bo",)]
    assert export.read_store_table("totals", "n") == [(1,)]
    with export.open_context() as context:
        assert read_stored_days(context.db)[DAY].event_count == 1


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"1.10\r\n\r\n007\r\n", (["1.10", "007"], ["1.10", "007"])),
        ("User ID;user_pseudo_id;reason\nA;;x\n;1.10;y\n".encode("utf-16"), (["1.10"], ["A"])),
        (b"\xef\xbb\xbfuserId\nA\n", ([], ["A"])),
    ],
    ids=["lines", "columns", "bom"],
)
def test_an_id_file_is_read_as_text(tmp_path, content, expected):
    (tmp_path / "ids.csv").write_bytes(content)
    assert read_id_file(tmp_path / "ids.csv") == expected


def test_an_id_file_with_other_columns_is_rejected(tmp_path):
    (tmp_path / "ids.csv").write_text("id,email\n1,a@example.com\n")
    with pytest.raises(Problem, match="none is named user_pseudo_id or user_id"):
        read_id_file(tmp_path / "ids.csv")


@slow_on_bigquery
def test_retention_expires_old_dates_everywhere_and_does_not_load_them_again(export):
    expired_day = make_march_date(9)
    for day in (expired_day, LATER_DAY):
        export.write_source_table(f"events_{day:%Y%m%d}", [Event(day, "ada")])
    export.add_query("visitors", VISITORS_SQL, warehouse=True)
    export.run_jobs()
    export.export_options["retention_days"] = 6
    assert export.run_jobs()[make_march_date(11)].summary == "Deleted 2026-03-09"
    for table in ("events", "sessions", "visitors"):
        assert export.read_store_table(table, "date") == [(LATER_DAY,)]
    assert export.execute_sql("select date from query_visitors union select date from export_follow_ups") == [
        (LATER_DAY,)
    ]
    assert export.run_jobs() == export.run_jobs(start_date=expired_day, end_date=expired_day) == {}
    assert list(export.alerts) == ["2026-03-09 was skipped"]
