"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

PATH_TYPE = click.Path(path_type=Path)
PROPERTY_ID_OPTION = click.option("--property-id", type=click.IntRange(min=1), help="Default: the one in the settings.")


def build_choice_type(literal: Any) -> "click.Choice[str]":
    """Return a parameter type that accepts the values of the `Literal` type `literal`."""
    return click.Choice(get_args(literal))


def build_list_option(*declarations: str, help: str = "Repeatable, or comma-separated.") -> Decorator:
    """Return a repeatable option whose value is one comma-separated string, as in the settings, or None."""
    return click.option(
        *declarations, multiple=True, callback=lambda context, parameter, values: ",".join(values) or None, help=help
    )


def combine_options(*options: Decorator) -> Decorator:
    """Return a decorator that adds `options` to a command, in that order."""
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def get_pipeline_name() -> str:
    """Return the value of `webfunnel --pipeline`, which is empty for the default pipeline."""
    return str(click.get_current_context().find_root().params.get("pipeline_name") or "")


def format_command(arguments: str, pipeline_name: str) -> str:
    """Return the command line that runs `arguments` on the pipeline `pipeline_name`."""
    return f"webfunnel --pipeline {pipeline_name} {arguments}" if pipeline_name else f"webfunnel {arguments}"
