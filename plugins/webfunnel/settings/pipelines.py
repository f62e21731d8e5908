"""Pipelines. `webfunnel.yaml` is the default one, and each `webfunnel.NAME.yaml` beside it is another."""

import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path

from webfunnel.problems import Problem, format_suggestion

SETTINGS_FILE_NAME = "webfunnel.yaml"
NAME_PATTERN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")


@dataclass(frozen=True)
class Pipeline:
    """A settings file, and the name that keeps its DAGs, assets and schema apart from those of other files."""

    path: Path = Path(SETTINGS_FILE_NAME)
    name: str = ""
    """Empty for the default pipeline."""

    @property
    def directory(self) -> Path:
        """The base of relative paths in the settings."""
        return self.path.parent

    @property
    def default_schema(self) -> str:
        return f"webfunnel_{self.name.lower().replace('-', '_')}" if self.name else "webfunnel"

    def qualify_name(self, name: str) -> str:
        """Return this pipeline's version of a DAG id or an asset name."""
        return f"{name}__{self.name}" if self.name else name

    def list_other_pipelines(self) -> list["Pipeline"]:
        """Return the other pipelines in this one's directory."""
        default_path = self.path.with_stem(self.path.stem.removesuffix(f".{self.name}")) if self.name else self.path
        return [pipeline for pipeline in list_pipelines(default_path) if pipeline != self]


def get_default_settings_path() -> Path:
    """Return `WEBFUNNEL_CONFIG`, else the file in Airflow's home, beside the library, or in the checkout."""
    if configured_path := os.environ.get("WEBFUNNEL_CONFIG"):
        return Path(configured_path)
    airflow_home = Path(os.environ.get("AIRFLOW_HOME", "~/airflow")).expanduser()
    plugins_directory = Path(__file__).parents[2]
    directories = (airflow_home / "include", plugins_directory, plugins_directory.parent / "include")
    paths = [directory / SETTINGS_FILE_NAME for directory in directories]
    return next((path for path in paths if path.exists() or _list_named_pipelines(path)), paths[0])


def list_pipelines(default_path: Path | None = None) -> list[Pipeline]:
    """Return the default pipeline, then the others by name. The default is omitted only if just the others exist."""
    default_path = default_path or get_default_settings_path()
    named_pipelines = _list_named_pipelines(default_path)
    return (
        [Pipeline(default_path), *named_pipelines] if default_path.exists() or not named_pipelines else named_pipelines
    )


def find_pipeline(name: str = "") -> Pipeline:
    """Return the pipeline called `name`, or the default pipeline if `name` is empty."""
    default_path = get_default_settings_path()
    pipelines = {pipeline.name: pipeline for pipeline in list_pipelines(default_path)}
    if name in pipelines:
        return pipelines[name]
    if not name:
        raise Problem(f"There is no default pipeline {default_path}.", f"Select one of: {', '.join(pipelines)}.")
    hint = (
        f"Create {default_path.with_stem(f'{default_path.stem}.NAME')}, where NAME is up to 40 letters, digits, _ or -."
    )
    raise Problem(f"There is no pipeline called {name!r}.", format_suggestion(name, filter(None, pipelines), hint))


def _list_named_pipelines(default_path: Path) -> list[Pipeline]:
    paths = default_path.parent.glob(f"{glob.escape(default_path.stem)}.*{glob.escape(default_path.suffix)}")
    pipelines = (Pipeline(path, path.stem.removeprefix(f"{default_path.stem}.")) for path in sorted(paths))
    return [pipeline for pipeline in pipelines if NAME_PATTERN.fullmatch(pipeline.name)]
