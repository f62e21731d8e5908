import csv
import io
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from tests.support import make_march_date
from webfunnel.cli.app import app

VISITS = [
    Event(make_march_date(1), "ada", params={"page_title": "=1+1"}),
    Event(make_march_date(1), "ada", "purchase"),
    Event(make_march_date(1), "bo", device="mobile", params={"page_title": "\x1b[2J"}),
    Event(make_march_date(1), None),
]


@pytest.fixture
def export_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "no settings"))
    write_shard(tmp_path, "events_20260301", make_events(VISITS), "jsonl.gz", parts=2)
    write_shard(tmp_path, "events_intraday_20260301", make_events([Event(make_march_date(1), "cy")]))
    return tmp_path


def run_command(export_directory, command, *arguments, exit_code=0):
    result = CliRunner().invoke(
        app, [*command.split(), *arguments, "--events", str(export_directory)], catch_exceptions=False
    )
    assert result.exit_code == exit_code, result.output
    return result


def test_csv_writes_rows_to_stdout_and_notes_to_stderr(export_directory):
    result = run_command(export_directory, "funnel page_view purchase --window 1h --format csv")
    assert (
        result.stdout == "step,name,users,conversion,conversion_from_first\n1,page_view,2,,1.0\n2,purchase,1,0.5,0.5\n"
    )
    assert "count towards no user: 1." in result.stderr
    assert run_command(export_directory, "segment --event page_view --by deviceCategory --format csv").stdout == (
        "date,deviceCategory,events,users\n2026-03-01,desktop,2,1\n2026-03-01,mobile,1,1\n"
    )
    assert "'=1+1,1\n" in run_command(export_directory, "top --by pageTitle --format csv").stdout
    assert run_command(export_directory, "flows --first page_view --format csv").stdout == (
        "path,depth,users\npage_view,1,2\npage_view > purchase,2,1\n"
    )


def test_repeated_by_groups_by_every_field(export_directory):
    by = "--by deviceCategory --by country --format csv"
    assert "mobile | Germany,1,page_view,1," in run_command(export_directory, f"funnel page_view {by}").stdout
    assert "2026-03-01,mobile,Germany,1,1\n" in run_command(export_directory, f"segment {by}").stdout
    assert "mobile | Germany,1\n" in run_command(export_directory, f"top {by}").stdout
    error = run_command(export_directory, "flows --first page_view --by page --by event", exit_code=2).stderr
    assert "'--by': it takes one value" in error


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("retention --first page_view --returning purchase --per day", "2026-03-01 0 2 100.0%"),
        ("attribution --model linear --by source --lookback 7d", "linear (direct) 1.00 0.00"),
        ("funnel page_view purchase --dropped purchase", "bo 1 2026-03-01 12:00:00+00:00"),
        ("funnel page_view purchase --histogram 1 --exclude-between 1 2 country==Chile", "0:00:00 0:00:01 1"),
        ("flows --last purchase", "purchase 1 └── page_view 1"),
    ],
)
def test_table_format_of_each_kind_of_result(export_directory, command, expected):
    assert expected in " ".join(run_command(export_directory, command).stdout.split())


def test_a_carriage_return_in_a_value_does_not_start_a_csv_row(tmp_path):
    write_shard(
        tmp_path, "events_20260301", make_events([Event(make_march_date(1), "ada", params={"page_title": "a\r=1+1"})])
    )
    text = run_command(tmp_path, "top --by pageTitle --format csv").stdout
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["value", "count"], ["a\r=1+1", "1"]]


def test_table_format_draws_bars_and_trees_and_escapes_control_characters(export_directory):
    lines = run_command(export_directory, "funnel page_view purchase").stdout.splitlines()
    first, second = (line for line in lines if "█" in line)
    assert (first.count("█"), second.count("█"), "50.0%" in second) == (24, 12, True)
    assert "page_view  2\n└── purchase  1  50.0%\n" in run_command(export_directory, "flows --first page_view").stdout
    assert "\\x1b[2J" in run_command(export_directory, "top --by pageTitle").stdout


@pytest.mark.parametrize("command", ["top --by pagePath", "flows --first page_view --by page"])
def test_table_format_prints_markup_and_long_values_verbatim(tmp_path, command):
    page = "/[bold]a[/red]:smile:" + "/long path" * 30
    write_shard(tmp_path, "events_20260301", make_events([Event(make_march_date(1), "ada", page=page)]))
    assert f"{page} " in run_command(tmp_path, command).stdout


def test_a_flow_in_json_is_a_tree(export_directory):
    assert json.loads(run_command(export_directory, "flows --first page_view --format json").stdout) == [
        {"name": "page_view", "users": 2, "children": [{"name": "purchase", "users": 1, "children": []}]}
    ]


def test_invalid_input_prints_an_error_without_a_traceback(export_directory):
    assert "The nearest are purchase" in run_command(export_directory, "funnel purchse", exit_code=1).stderr
    assert "YYYY-MM-DD" in run_command(export_directory, "segment --from 03/01/2026", exit_code=2).stderr
    assert (
        "'soon' is not a duration" in run_command(export_directory, "funnel purchase --window soon", exit_code=1).stderr
    )
    assert "has no export files" in run_command(export_directory / "typo", "segment", exit_code=1).stderr


def test_store_is_read_from_the_settings_and_steps_from_the_warehouse(webfunnel, funnel, configure, duckdb_export):
    duckdb_export.write_source_table("events_20260301", VISITS)
    duckdb_export.run_jobs()
    configure(export=duckdb_export.export_options, week_start="saturday")
    funnel.add_step("Came", "", funnel="Shop")
    funnel.add_step("Bought", funnel="Shop")
    assert "1,Came,2,,1.0\n2,Bought,1," in webfunnel("funnel", "--funnel", "Shop", "--format", "csv")
    assert "2026-02-28,4,2" in webfunnel("segment", "--per", "week", "--format", "csv")


@pytest.mark.parametrize(("output_format", "expected"), [("csv", set()), ("json", set()), ("table", {"rich"})])
def test_analysis_of_files_imports_no_unneeded_slow_module(export_directory, output_format, expected):
    arguments = [
        "--pipeline",
        "blog",
        "funnel",
        "page_view",
        "--events",
        str(export_directory),
        "--format",
        output_format,
    ]
    script = (
        f"import sys; from webfunnel.cli.app import app; app({arguments}, standalone_mode=False); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    slow_modules = {"airflow", "google.auth", "psycopg", "pyarrow", "pydantic", "rich", "sqlglot", "yaml"}
    assert slow_modules.intersection(modules) == expected
