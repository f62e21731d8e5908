import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from webfunnel.cli.app import COMMANDS, app


def run_python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_has_untruncated_help(name):
    assert app.get_command(click.Context(app), name).name == name
    result = CliRunner().invoke(app, [name, "--help"], catch_exceptions=False)
    assert result.output.startswith(f"Usage: webfunnel {name} ")
    assert not result.output.partition("Commands:")[2].count("...")


def test_help_imports_no_subcommand():
    process = run_python(
        "import sys; from webfunnel.cli.app import app; app(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    assert all(f"  {name} " in process.stdout for name in COMMANDS)
    assert [module for module in process.stdout.split() if module.startswith("webfunnel.cli.")] == ["webfunnel.cli.app"]


def test_a_misspelled_command_gets_a_suggestion():
    result = CliRunner().invoke(app, ["chek"])
    assert (result.exit_code, "Did you mean check?" in result.stderr) == (2, True)


def test_a_traceback_shows_no_local_variable(monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2")
    process = run_python(
        "import os; from webfunnel.cli import app, setup\n"
        "setup.print_schema.callback = lambda password=os.environ['PASSWORD']: 1 / 0\n"
        "app.app(['schema'])"
    )
    assert "ZeroDivisionError" in process.stderr
    assert "hunter2" not in process.stderr
