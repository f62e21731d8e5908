"""`webfunnel init` and `webfunnel schema`."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click

from webfunnel.cli.options import PATH_TYPE, get_pipeline_name
from webfunnel.cli.scaffold import FileStatus, sync_files
from webfunnel.cli.scaffold_files import MANAGED_LIBRARY_PREFIX, PLUGIN_FILE, get_settings_path, read_scaffold_files
from webfunnel.problems import Problem

EDITED_STATUSES = ("kept", "conflict", "obsolete")
IMPORT_PATTERN = re.compile(r"^(?:from|import) +(webfunnel(?:\.\w+)+)", re.MULTILINE)
DAG_UPGRADE_HINT = """\
Replace each such file with the current version: use its .new file, or move it out of dags/ and run `webfunnel init`.
To carry your edits over, pass them to create_dags, which accepts the arguments of Airflow's DAG:
  dags = create_dags("web_funnel", doc_md=__doc__, tags=["marketing"], default_args={"owner": "data"})"""


@click.command("init")
@click.argument("directory", metavar="DIR", type=PATH_TYPE)
@click.option("--managed", is_flag=True, help="For Cloud Composer and MWAA: add the library and requirements.txt.")
def write_scaffold(directory: Path, managed: bool) -> None:
    """Write the DAG files, the plugin and commented settings. An edited file is never overwritten.

    DIR is Airflow's home, an Astro project or a new directory.
    """
    settings_path = get_settings_path(managed)
    if pipeline_name := get_pipeline_name():
        raise Problem(
            "init does not accept --pipeline, because all pipelines share its files.",
            f"To add the pipeline, create webfunnel.{pipeline_name}.yaml beside {directory / settings_path}.",
        )
    if (other_settings_path := directory / get_settings_path(not managed)).is_file():
        raise Problem(
            f"{other_settings_path} exists, and the settings can be in only one of include/ and plugins/.",
            f"{'Remove' if managed else 'Add'} --managed, or use another directory.",
        )
    statuses = sync_files(directory, read_scaffold_files(managed))
    for line in _describe_edited_files(statuses):
        click.echo(line)
    counts = Counter("kept" if status in EDITED_STATUSES else status for status in statuses.values())
    click.echo(f"Files in {directory}: {', '.join(f'{count} {status}' for status, count in counts.items())}.")
    if import_errors := list(_describe_import_errors(directory)):
        click.secho("\n".join(["", *import_errors, DAG_UPGRADE_HINT]), fg="yellow", err=True)
    if statuses[settings_path.as_posix()] == "written":
        click.echo(_format_next_steps(directory, managed))


@click.command("schema")
def print_schema() -> None:
    """Print the JSON Schema of the settings, for editors."""
    from webfunnel.cli.settings_schema import build_settings_schema

    click.echo(json.dumps(build_settings_schema(), indent=2))


def _describe_edited_files(statuses: Mapping[str, FileStatus]) -> Iterator[str]:
    for name, status in statuses.items():
        if status == "kept":
            yield f"Kept your {name}."
        elif status == "obsolete":
            yield f"Kept your {name}, which this version does not use. Delete it."
        elif status == "conflict" and (name == PLUGIN_FILE or name.startswith(MANAGED_LIBRARY_PREFIX)):
            yield f"Kept your {name}, which may not work with this version. Edit {name}.new, and replace it with that."
        elif status == "conflict":
            yield f"Kept your {name}. The new version is {name}.new."


def _describe_import_errors(directory: Path) -> Iterator[str]:
    """Yield a warning for each file in dags/ that imports a module that this version of webfunnel does not have."""
    for path in sorted(directory.glob("dags/**/*.py")):
        with suppress(OSError):
            modules = IMPORT_PATTERN.findall(path.read_text(errors="replace"))
            if missing_module := next((module for module in modules if not _has_module(module)), None):
                name = path.relative_to(directory).as_posix()
                yield f"Warning: Airflow cannot import {name}, because this version has no module {missing_module}."


def _has_module(name: str) -> bool:
    try:
        return find_spec(name) is not None
    except ModuleNotFoundError:  # of its parent package
        return False


def _format_next_steps(directory: Path, managed: bool) -> str:
    airflow_home = shlex.quote(str(directory.absolute()))
    steps = [
        f"Set property_id and notify.to in {directory / get_settings_path(managed)}.",
        "Install requirements.txt in the service, then upload plugins/ and dags/."
        if managed
        else f"Make this directory Airflow's home, if it is not: export AIRFLOW_HOME={airflow_home}",
        "Add the Airflow connections warehouse, google_cloud_default and smtp_default.",
        "Trigger the webfunnel_check DAG." if managed else "Run: webfunnel check",
        "Add steps on Airflow's Funnels page, and unpause web_funnel.",
    ]
    return "\n".join(["", "Next:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])
