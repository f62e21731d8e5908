"""Shard files: formats, parts, and invalid input."""

import os
import subprocess
import sys

import pyarrow as pa
import pytest

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from sandbox.shop import generate_shop_events
from tests.export_support import Export
from tests.support import make_march_date
from webfunnel.engines.temporary_files import open_temporary_directory
from webfunnel.export import flatten
from webfunnel.problems import Problem, RetryableError

DAY, TABLE = make_march_date(17), "events_20260317"


@pytest.fixture
def export(duckdb_export):
    return duckdb_export


@pytest.mark.parametrize(("format", "parts"), [("parquet", 3), ("jsonl", 1), ("jsonl.gz", 2)])
def test_every_format_gives_the_same_rows(export, format, parts):
    events = generate_shop_events(DAY, DAY, visitors_per_day=30)
    export.write_source_table(TABLE, events)
    export.run_jobs()
    expected = export.read_events()
    write_shard(export.directory / "source", TABLE, events, format, parts)  # beside the earlier extract
    assert export.run_jobs()[DAY].rows_changed == len(events)
    assert export.read_events() == expected


def test_a_missing_part_raises_a_retryable_error(export):
    parts = write_shard(export.directory / "source", TABLE, make_events([Event(DAY, name) for name in "abc"]), parts=3)
    parts[1].unlink()
    with pytest.raises(RetryableError, match="Part 1 of the shard is missing"):
        export.run_jobs()


@pytest.mark.parametrize("format", ["parquet", "jsonl", "jsonl.gz"])
def test_a_truncated_file_is_rejected_and_the_stored_date_is_kept(export, format):
    export.write_source_table(TABLE, [Event(DAY, "ada")])
    export.run_jobs()
    [file] = write_shard(
        export.directory / "source", TABLE, generate_shop_events(DAY, DAY, visitors_per_day=30), format
    )
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(Problem, match=rf"{file.name}.*extract it again"):
        export.run_jobs()
    assert export.read_event_column("user_pseudo_id") == ["ada"]
    assert [file.name for file in (export.directory / "store/events").iterdir()] == ["2026-03-17.parquet"]


def test_another_kind_of_table_is_rejected(export):
    (export.directory / "source" / f"{TABLE}.jsonl").write_text('{"name": "ada"}\n')
    with pytest.raises(Problem, match=f"{TABLE}.*jsonl. is not a GA4 events table"):
        export.run_jobs()


def test_integers_that_pandas_converted_to_floats_are_read_as_integers(export):
    events = make_events([Event(DAY, "ada", params={"percent": 90})])
    events.to_pandas().to_parquet(export.directory / "source" / f"{TABLE}.snappy.parquet")
    export.run_jobs()
    assert export.read_events("session_number, params") == [
        {"session_number": 1, "params": [{"key": "percent", "value": "90"}]}
    ]


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("event_timestamp", ["noon"], "1 rows have no event_timestamp in microseconds"),
        ("event_params", ["[]"], "its event_params is not a record"),
    ],
)
def test_a_column_of_another_type_is_rejected(export, column, values, message):
    export.write_source_table(
        TABLE, make_events([Event(DAY, "ada")]).drop_columns(column).append_column(column, [values])
    )
    with pytest.raises(Problem, match=message):
        export.run_jobs()


def test_the_shard_is_selected_again_if_its_file_is_deleted(export, monkeypatch):
    export.write_source_table("events_intraday_20260317", [Event(DAY, "early")])
    profile_shard = flatten.profile_shard

    def replace_file_and_profile(*arguments):
        monkeypatch.undo()
        export.write_source_table(TABLE, [Event(DAY, "final")])
        export.drop_source_table("events_intraday_20260317")
        return profile_shard(*arguments)

    monkeypatch.setattr(flatten, "profile_shard", replace_file_and_profile)
    export.run_jobs()
    assert export.read_event_column("user_pseudo_id") == ["final"]


def test_a_directory_can_have_any_name(warehouse_url, clock, tmp_path):
    (directory := tmp_path / "it's [a] date=1 *").mkdir()
    export = Export(warehouse_url, clock, directory)
    export.write_source_table(TABLE, [Event(DAY, "ada")])
    export.run_jobs()
    assert export.read_events("date, user_pseudo_id") == [{"date": DAY, "user_pseudo_id": "ada"}]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("./typo", "typo cannot be read"),
        ("my-project.analytics_1", "both be datasets"),
        ("gs://a/b", "local directories"),
    ],
)
def test_an_invalid_source_names_its_cause(export, source, message):
    export.export_options["source"] = source
    with pytest.raises(Problem, match=message):
        export.run_jobs()


def make_visits(count):
    return make_events([Event(DAY, f"user{number}") for number in range(count)])


def delete_last_part(directory):
    write_shard(directory, TABLE, make_visits(4), parts=2)[-1].unlink()


def truncate_at_line_end(directory):
    [file] = write_shard(directory, TABLE, make_visits(4), "jsonl")
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:2]))


@pytest.mark.parametrize("has_load_state", [True, False])
@pytest.mark.parametrize("write_partial_copy", [delete_last_part, truncate_at_line_end])
def test_a_partial_copy_replaces_a_stored_date_only_on_a_reload(export, write_partial_copy, has_load_state):
    export.write_source_table(TABLE, make_visits(4))
    export.run_jobs()
    if not has_load_state:
        export.execute_sql("delete from export_days")
    write_partial_copy(export.directory / "source")
    assert "has 2 rows, and 4 are stored" in export.run_jobs()[DAY].warnings[0]
    assert (export.run_jobs(), list(export.alerts)) == ({}, [f"{TABLE} has fewer rows than are stored"])
    assert len(export.read_events()) == 4
    export.run_jobs(start_date=DAY)
    assert (len(export.read_events()), export.run_jobs(), export.alerts) == (2, {}, {})


def test_a_copy_is_loaded_when_its_last_part_arrives(export):
    write_shard(export.directory / "source", TABLE, make_visits(4), parts=2)
    export.run_jobs()
    delete_last_part(export.directory / "source")
    export.run_jobs()
    write_shard(export.directory / "source", TABLE, make_visits(5), parts=2)
    assert export.run_jobs()[DAY].rows_changed == 5


def test_json_rows_that_differ_in_any_field_are_not_duplicates(export):
    event = make_events([Event(DAY, "ada", items=[{"item_name": "Mug"}])])
    [file] = write_shard(export.directory / "source", TABLE, pa.concat_tables([event, event]), "jsonl")
    line = file.read_text().splitlines(keepends=True)[0]
    file.write_text(file.read_text() + line.replace('"item_name"', '"unknown_field":"1","item_name"'))
    export.run_jobs()
    assert export.read_export_days("events, duplicates") == {DAY: (2, 1)}


def test_the_next_engine_deletes_the_temporary_files_of_a_killed_process(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    script = """
import os
from webfunnel.engines.temporary_files import open_temporary_directory
with open_temporary_directory() as directory:
    (directory / "events").touch()
    os._exit(0)
"""
    with open_temporary_directory() as active_directory:
        (active_directory / "events").touch()
        subprocess.run([sys.executable, "-c", script], check=True)
        assert len(list(tmp_path.glob("*/events"))) == 2
        with open_temporary_directory():
            assert list(tmp_path.glob("*/events")) == [active_directory / "events"]
