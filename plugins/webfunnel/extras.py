"""The optional extras: an error for a missing package says how to install its extra."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from webfunnel.problems import Problem

EXTRA_BY_MODULE = {
    "airflow.providers.amazon": "redshift",
    "duckdb": "analyses",
    "google.ads": "ads",
    "dlt": "publish",
    "airflow.providers.slack": "slack",
    "redshift_connector": "redshift",
    "sqlglot": "analyses",
}


@contextmanager
def translate_import_errors(extra: str | None = None) -> Iterator[None]:
    """Translate the failed import of an optional package into a `Problem`. Pass `extra` if two extras have it."""
    try:
        yield
    except ModuleNotFoundError as error:
        for module, default_extra in EXTRA_BY_MODULE.items():
            if f"{error.name}.".startswith(f"{module}."):
                required_extra = extra or default_extra
                cause = f"This needs webfunnel's extra `{required_extra}`: {module} is not installed."
                raise Problem(cause, format_install_hint(required_extra)) from None
        raise


def format_install_hint(extra: str) -> str:
    """Return how to install `extra` from this copy's origin. webfunnel is not on a package index."""
    from importlib.metadata import distributions
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    if not (installed := list(distributions(name="webfunnel"))):  # a tree from `webfunnel init --managed`
        return f"Uncomment the lines under `{extra}` in requirements.txt, and update the environment with that file."
    origin = json.loads(next(filter(None, (package.read_text("direct_url.json") for package in installed)), "{}"))
    url = origin.get("url", "")
    if vcs := origin.get("vcs_info"):
        arguments = [f"webfunnel[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"]
    elif url.startswith("file:") and (path := Path(url2pathname(urlsplit(url).path))).exists():
        arguments = [*(["-e"] if origin.get("dir_info", {}).get("editable") else []), f"{path}[{extra}]"]
    else:
        return f"In a clone of webfunnel, and on every worker, run: pip install '.[{extra}]'"
    return f"Here and on every worker, run: pip install {shlex.join(arguments)}"
