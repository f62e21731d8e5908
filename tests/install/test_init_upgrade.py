"""Run `webfunnel init` over the trees that the released commit's `init` writes."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.install.support import read_files, run_init, run_process
from tests.support import ROOT

RELEASED_COMMIT = "17f370c"
DAG_FILE = "dags/web_funnel.py"
PARSE_SCRIPT = f"""
import runpy
[dag] = runpy.run_path({DAG_FILE!r})["dags"]
print(dag.dag_id, *dag.tags, *{{task.owner for task in dag.tasks}}, dag.default_args["retries"])
"""


@pytest.fixture(scope="module")
def write_released_tree(tmp_path_factory):
    """A function that runs the released commit's `webfunnel init`."""
    checkout = tmp_path_factory.mktemp("released")
    command = ["git", "archive", "--output", checkout / "source.tar", RELEASED_COMMIT, "dags", "include", "plugins"]
    if subprocess.run(command, cwd=ROOT, capture_output=True, check=False).returncode:
        pytest.skip(f"needs commit {RELEASED_COMMIT} in the git history")
    run_process("tar", "-xf", "source.tar", cwd=checkout)
    shutil.move(checkout / "include/sql", checkout / "plugins/webfunnel/sql")  # as in a wheel

    def write_tree(directory, *options):
        script = "from webfunnel.cli.app import app; app()"
        environment = os.environ | {"PYTHONPATH": str(checkout / "plugins")}
        run_process(sys.executable, "-c", script, "init", directory, *options, env=environment)
        assert "end_run(" in (directory / DAG_FILE).read_text()

    return write_tree


def append_comment(path):
    path.write_text(path.read_text() + "# edited\n")


def list_paths(directory):
    return {path.relative_to(directory) for path in directory.rglob("*")}


@pytest.mark.parametrize("options", [[], ["--managed"]], ids=["plain", "managed"])
def test_an_unedited_tree_becomes_identical_to_a_new_tree(write_released_tree, tmp_path, options):
    upgraded_tree, new_tree = tmp_path / "upgraded", tmp_path / "new"
    write_released_tree(upgraded_tree, *options)
    if options:  # bytecode in a package that no longer exists
        run_process(sys.executable, "-m", "compileall", upgraded_tree / "plugins/webfunnel/redshift")
    [summary] = run_init(upgraded_tree, *options).splitlines()
    run_init(new_tree, *options)
    assert ("updated" in summary, "removed" in summary) == (True, bool(options))
    assert read_files(upgraded_tree) == read_files(new_tree)
    assert list_paths(upgraded_tree) == list_paths(new_tree)


def test_an_edited_dag_file_is_kept_with_a_warning_until_its_edits_are_carried_over(write_released_tree, tmp_path):
    write_released_tree(tmp_path)
    dag_path = tmp_path / DAG_FILE
    append_comment(dag_path)
    append_comment(tmp_path / "include/webfunnel.yaml")
    edited_text = dag_path.read_text()
    warning = f"Airflow cannot import {DAG_FILE}, because this version has no module webfunnel.orchestration.endings."

    output = run_init(tmp_path)
    assert f"Kept your {DAG_FILE}. The new version is {DAG_FILE}.new." in output
    assert (warning in output, output.count("Warning:")) == (True, 1)
    assert dag_path.read_text() == edited_text
    assert (tmp_path / "dags/ga4_reports.py").read_bytes() == (ROOT / "dags/ga4_reports.py").read_bytes()
    assert warning in run_init(tmp_path)

    [example] = [line.strip() for line in output.splitlines() if "= create_dags(" in line]
    *lines, _ = (tmp_path / f"{DAG_FILE}.new").read_text().splitlines()
    dag_path.write_text("\n".join([*lines, example, ""]))
    assert "Warning" not in run_init(tmp_path)
    environment = os.environ | {"WEBFUNNEL_CONFIG": str(tmp_path / "include/webfunnel.yaml")}
    parse_output = run_process(sys.executable, "-c", PARSE_SCRIPT, cwd=tmp_path, env=environment)
    assert "web_funnel marketing data 2" in parse_output.splitlines()


def test_a_copy_of_an_old_dag_file_gets_the_warning_and_an_emptied_file_does_not(write_released_tree, tmp_path):
    write_released_tree(tmp_path)
    shutil.copy(tmp_path / DAG_FILE, tmp_path / "dags/second_site.py")
    (tmp_path / "dags/google_ads.py").write_text("")
    [warning] = [line for line in run_init(tmp_path).splitlines() if line.startswith("Warning:")]
    assert "dags/second_site.py" in warning


def test_edited_library_and_plugin_files_are_kept_and_reported(write_released_tree, tmp_path):
    write_released_tree(tmp_path, "--managed")
    deleted_module, changed_files = (
        "plugins/webfunnel/days.py",
        ["plugins/webfunnel/problems.py", "plugins/webfunnel_plugin.py"],
    )
    for name in (deleted_module, *changed_files):
        append_comment(tmp_path / name)
    output = run_init(tmp_path, "--managed")
    assert f"Kept your {deleted_module}, which this version does not use. Delete it." in output
    for name in changed_files:
        assert f"Kept your {name}, which may not work with this version. Edit {name}.new" in output
        assert (tmp_path / f"{name}.new").read_bytes() == (ROOT / name).read_bytes()
    assert all((tmp_path / name).read_text().endswith("# edited\n") for name in (deleted_module, *changed_files))
