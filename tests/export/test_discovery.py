"""File discovery, for `--events` and for the DAG."""

import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from tests.support import PROPERTY_ID, make_march_date
from webfunnel.cli.app import app
from webfunnel.engines.shard_files import discover_paths
from webfunnel.problems import Problem

CASES_DIRECTORY = Path(__file__).with_name("cases")
CASES = json.loads((CASES_DIRECTORY / "cases.json").read_text())


def write_file(path, *days, user="ada"):
    [file] = write_shard(path.parent, "new", make_events([Event(make_march_date(day), user) for day in days or [17]]))
    file.rename(path)


def count_users(directory, exit_code=0):
    result = CliRunner().invoke(app, ["top", "--by", "userPseudoId", "--events", str(directory), "--format", "csv"])
    assert result.exit_code == exit_code, result.output
    return sorted(result.stdout.splitlines()[1:]), result.stderr


@pytest.mark.parametrize("name", CASES)
def test_export_case_gives_its_expected_result(name, monkeypatch):
    monkeypatch.chdir(CASES_DIRECTORY / name)
    result = CliRunner().invoke(app, CASES[name]["arguments"], catch_exceptions=False)
    if name in ("unsupported-format", "app-platform-spelling") and result.exit_code:
        assert CASES[name]["or_error_containing"] in result.output.lower()
    else:
        assert set(CASES[name]["expected_lines"]) <= set(result.stdout.splitlines()), result.output


@pytest.mark.parametrize(
    ("paths", "property_count"),
    [
        (["daily/events_20260317.json", "intraday/events_intraday_20260317.json"], 1),
        (["2026/03/events_20260317.json", "year=2026/month=04/events_20260401.json"], 1),
        (["events_20260316/events_20260316-0.json", "events_20260317/000000000000.json"], 1),
        (["run_20260317/ga4_events_20260316.json", "run_20260318/ga4_events_20260317.json"], 1),
        (["a/analytics_1.events_20260317.json", "analytics_1/events_20260317.json"], 1),
        (["events_20260317.json", "events_2026-03-17.json"], 1),
        (["analytics_1.events_20260317.json", "analytics_2.events_20260317.json"], 2),
        (["site-1/events_20260317.json", "site-2/events_20260317.json"], 2),
        (["web_events_20260317.json", "app_events_20260317.json"], 2),
    ],
)
def test_paths_identify_properties(tmp_path, paths, property_count):
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    extracts = discover_paths([tmp_path]).extracts
    assert all(extract.day for extract in extracts)
    assert (len(extracts), len({extract.property_key for extract in extracts})) == (2, property_count)


def test_unnamed_files_provide_only_other_dates_and_every_skipped_file_is_named(tmp_path):
    write_file(tmp_path / "events_20260317.parquet")
    write_file(tmp_path / "download.parquet", 16, 17, user="bo")
    (tmp_path / "settings.json").write_text("{}")
    (tmp_path / "README.md").touch()
    counts, notes = count_users(tmp_path)
    assert counts == ["ada,1", "bo,1"]
    assert all(text in notes for text in ("README.md", "settings.json", "the rows of 2026-03-17 in"))


def test_a_csv_file_beside_unnamed_events_is_skipped(tmp_path):
    write_file(tmp_path / "events.parquet")
    (tmp_path / "people.csv").write_text("plan\nfree\n")
    counts, notes = count_users(tmp_path)
    assert (counts, "people.csv" in notes) == (["ada,1"], True)


def test_a_date_of_several_properties_is_reported(tmp_path):
    write_file(tmp_path / "web/events_20260317.parquet")
    write_file(tmp_path / "app/events_intraday_20260317.parquet", user="bo")
    counts, notes = count_users(tmp_path)
    assert counts == ["ada,1", "bo,1"]
    assert "added up for 2026-03-17" in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"event_date,event_name\n", "is CSV or other text"),
        (gzip.compress(b"Obj\x01"), "is Avro, compressed with gzip"),
        (b'[{"event_date": ', "read as a JSON array"),
        (b"PAR1 truncated", "read as Parquet"),
    ],
    ids=["csv", "avro", "array", "parquet"],
)
def test_an_error_names_the_file_and_its_format(tmp_path, content, message):
    (tmp_path / "events_20260317.json").write_bytes(content)
    _, error = count_users(tmp_path, exit_code=1)
    assert "events_20260317.json" in error
    assert message in error


def test_the_dag_reads_nested_files_of_its_own_property_and_reports_the_others(duckdb_export):
    export, source = duckdb_export, duckdb_export.directory / "source"
    export.export_options["store"] = "./source/store"
    write_file(source / f"2026/03/analytics_{PROPERTY_ID}.events_20260317.parquet")
    write_file(source / "event_date=2026-03-16/part-00000.parquet", 16)
    write_file(source / "events_20260313_20260317.parquet", 14, 15, 17, user="bo")
    write_file(source / "analytics_2.events_20260317.parquet", user="other")
    write_file(source / "sample.parquet", 12)
    export.run_jobs()
    assert export.read_event_column("user_pseudo_id") == ["bo", "bo", "ada", "ada"]
    assert export.run_jobs() == {}
    alert = export.alerts["Some files of the export are not loaded"]
    assert ("sample.parquet" in alert, "analytics_2.events" in alert, "2026-03-17.parquet" in alert) == (
        True,
        True,
        False,
    )


def test_the_dag_rejects_a_source_whose_property_is_ambiguous(duckdb_export):
    for name in ("web", "app"):
        write_file(duckdb_export.directory / "source" / name / "events_20260317.parquet")
    with pytest.raises(Problem, match=r"several locations.*app/, web/"):
        duckdb_export.run_jobs()
