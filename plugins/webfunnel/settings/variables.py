"""References to environment variables in the settings: `${NAME}` and `${NAME:-default}`."""

import os
import re
from typing import Any

from webfunnel.problems import Problem

REFERENCE = re.compile(r"\$(?P<escape>\$?)\{(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?::-(?P<default>[^}]*))?\}")


def substitute_variables(value: Any) -> tuple[Any, list[str]]:
    """Return the parsed YAML `value` with its references replaced, and the names of the variables that are missing.

    A variable's text is never parsed as YAML. An empty variable is missing, because a blank setting would take its
    default: an empty `${SCHEMA}` in staging would select production's schema.
    """
    missing_names: dict[str, None] = {}

    def replace_reference(match: re.Match[str]) -> str:
        if match["escape"]:
            return match[0][1:]
        if (text := os.environ.get(match["name"]) or match["default"]) is None:
            missing_names[match["name"]] = None
            return match[0]
        return text

    def replace_in(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: replace_in(child) for key, child in node.items()}
        return list(map(replace_in, node)) if isinstance(node, list) else REFERENCE.sub(replace_reference, node)

    return replace_in(value), list(missing_names)


def build_missing_variable_error(key: str, name: str) -> Problem:
    """Return the error for a reference to `name` under the top-level `key`."""
    return Problem(
        f"In {key}, the environment variable {name} is not set, or is empty.",
        f"Set it for every Airflow component, give a default as ${{{name}:-value}}, or escape it as $${{{name}}}.",
    )
