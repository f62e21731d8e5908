import shutil
import subprocess
import sys

from click.testing import CliRunner

from tests.support import ROOT
from webfunnel.cli.app import app

# Users install with pip. uv ignores an upper bound on Python, so it would hide a failure that they see.
PIP = (sys.executable, "-m", "pip")


def run_process(*command, exit_code=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result.stdout + result.stderr


def run_init(*arguments, exit_code=0):
    result = CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.output


def copy_checkout(destination):
    """Copy the files that git does not ignore, so that no output of an earlier build is included."""
    for name in run_process("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name)
    return destination


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
