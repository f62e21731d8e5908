"""The files that `webfunnel init` writes, by their paths in the output directory."""

import re
from importlib.metadata import requires
from importlib.resources import files
from pathlib import Path

from webfunnel.extras import EXTRA_BY_MODULE

LIBRARY_DIRECTORY = Path(__file__).parents[1]
# A wheel holds the repository's dags/, plugins/ and include/ under starter/: see package-dir in pyproject.toml.
STARTER_DIRECTORY = (
    LIBRARY_DIRECTORY / "starter" if (LIBRARY_DIRECTORY / "starter").is_dir() else LIBRARY_DIRECTORY.parents[1]
)
PLUGIN_FILE = "plugins/webfunnel_plugin.py"
MANAGED_LIBRARY_PREFIX = "plugins/webfunnel/"


def get_settings_path(managed: bool) -> Path:
    """Return the settings file's path. A managed service syncs no include/, and its web server may have no dags/."""
    return Path("plugins" if managed else "include", "webfunnel.yaml")


def read_scaffold_files(managed: bool) -> dict[str, bytes]:
    """Return each file's content by its path. `managed` adds the library and requirements.txt."""
    sources = {f"dags/{path.name}": path for path in sorted(STARTER_DIRECTORY.glob("dags/*.py"))}
    sources[PLUGIN_FILE] = STARTER_DIRECTORY / PLUGIN_FILE
    for name in ("webfunnel.yaml", "webfunnel.schema.json"):
        sources[get_settings_path(managed).with_name(name).as_posix()] = STARTER_DIRECTORY / "include" / name
    if managed:
        sources["plugins/.airflowignore"] = STARTER_DIRECTORY / "plugins/.airflowignore"
        sources |= _list_package_files(LIBRARY_DIRECTORY, MANAGED_LIBRARY_PREFIX)
        sources |= _list_package_files(Path(str(files("webfunnel.sql"))), f"{MANAGED_LIBRARY_PREFIX}sql/")
    contents = {name: path.read_bytes() for name, path in sources.items()}
    return contents | ({"requirements.txt": _build_requirements().encode()} if managed else {})


def _list_package_files(directory: Path, output_prefix: str) -> dict[str, Path]:
    relative_paths = (path.relative_to(directory) for path in sorted(directory.rglob("*")) if path.is_file())
    return {
        output_prefix + path.as_posix(): directory / path
        for path in relative_paths
        if {"__pycache__", "starter"}.isdisjoint(path.parts)
    }


def _build_requirements() -> str:
    """Return version ranges, because the service has its own pins, and omit Airflow, which the service installs."""
    requirements = [requirement.partition(";") for requirement in requires("webfunnel") or []]
    lines = [line for line, _, marker in requirements if not marker and not re.match(r"apache-airflow[^-]", line)]
    for extra in sorted(set(EXTRA_BY_MODULE.values())):
        lines += ["", f"# For the extra `{extra}`, uncomment:"]
        lines += [f"# {line}" for line, _, marker in requirements if f'"{extra}"' in marker]
    return "\n".join([*lines, ""])
