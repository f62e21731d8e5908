"""The wheel holds every file, and the trees that its `init` writes parse. Installing it is tested in test_fresh.py."""

import os
import sys
import sysconfig
from zipfile import ZipFile

import pytest

from tests.install.support import PIP, read_files, run_process
from tests.test_settings import uncomment_lines

# With -S, Python reads no .pth file, so the checkout's editable install is not importable.
PYTHON = [sys.executable, "-S", "-P", "-c"]
LIBRARIES = sysconfig.get_path("purelib")
COMMAND = "from webfunnel.cli.app import app; app()"
PARSE = """
import pathlib, runpy
files = [*pathlib.Path("dags").glob("*.py"), *pathlib.Path("plugins").glob("*.py")]
print(*sorted(dag.dag_id for file in files for dag in runpy.run_path(str(file)).get("dags", [])))
import webfunnel.sql
from webfunnel.settings import find_pipeline
print(find_pipeline().path, pathlib.Path(webfunnel.sql.__file__).parent, sep="\\n")
"""


@pytest.fixture(scope="module")
def unpacked(wheel, tmp_path_factory):
    with ZipFile(wheel) as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("unpacked"))
    return directory


def build_environment(library, home):
    return os.environ | {"PYTHONPATH": f"{library}{os.pathsep}{LIBRARIES}", "AIRFLOW_HOME": str(home)}


def test_the_wheel_holds_the_library_the_sql_and_the_starter_files_once_each(source, unpacked):
    def get_wheel_path(name):
        for directory, prefix in (("plugins/webfunnel/", ""), ("include/sql/", "sql/")):
            if name.startswith(directory):
                return prefix + name.removeprefix(directory)
        return f"starter/{name}"

    shipped = {name: content for name, content in read_files(source).items() if ".egg-info" not in name}
    expected = {get_wheel_path(name) for name in shipped if name.startswith(("dags/", "plugins/", "include/"))}
    assert set(read_files(unpacked / "webfunnel")) == expected
    [metadata] = unpacked.glob("*.dist-info")
    assert "License-Expression: Apache-2.0" in (metadata / "METADATA").read_text()
    assert "Apache License" in (metadata / "licenses/LICENSE").read_text()


@pytest.mark.parametrize(("python_version", "exit_code"), [("3.10", 1), ("3.11", 0), ("3.14", 0), ("3.15", 1)])
def test_pip_rejects_unsupported_python_versions(wheel, tmp_path, python_version, exit_code):
    options = ["--dry-run", "--no-deps", "--no-index", "--target", tmp_path, "--python-version", python_version]
    output = run_process(*PIP, "install", *options, wheel, exit_code=exit_code)
    assert ("'webfunnel' requires a different Python" if exit_code else "Would install webfunnel") in output


@pytest.mark.parametrize("managed", [False, True], ids=["plain", "managed"])
def test_the_tree_parses_with_every_commented_setting_enabled(unpacked, tmp_path, managed):
    tree = tmp_path / "tree"
    run_process(*PYTHON, COMMAND, "init", tree, *["--managed"] * managed, env=build_environment(unpacked, tmp_path))
    library, home = (tree / "plugins", tmp_path) if managed else (unpacked, tree)
    settings = tree / ("plugins" if managed else "include") / "webfunnel.yaml"
    settings.write_text(uncomment_lines(settings.read_text()))
    assert run_process(*PYTHON, PARSE, cwd=tree, env=build_environment(library, home)).splitlines()[-3:] == [
        "funnel_analyses ga4_export ga4_reports google_ads web_funnel webfunnel_check webfunnel_erase webfunnel_verify",
        str(settings),
        str(library / "webfunnel/sql"),
    ]
    if managed:
        installed = read_files(unpacked / "webfunnel")
        assert read_files(library / "webfunnel") == {
            name: content for name, content in installed.items() if not name.startswith("starter/")
        }


def test_help_imports_neither_airflow_nor_any_slow_library(unpacked, tmp_path):
    script = (
        "import sys; from webfunnel.cli.app import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    *help_text, modules = run_process(*PYTHON, script, env=build_environment(unpacked, tmp_path)).splitlines()
    assert "init" in "".join(help_text)
    slow_modules = {"airflow", "google", "grpc", "boto3", "duckdb", "pyarrow", "sqlglot", "fastapi"}
    assert slow_modules & set(modules.split()) == set()
