"""The commands that analyze the export's events. With `--events` or `--store`, they need no settings.

Modules that import pydantic or Airflow are imported only by the functions that read the settings.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from webfunnel.analyses.api import open_files, open_store, run_analysis
from webfunnel.analyses.event_sources import StoredEvents
from webfunnel.analyses.specs import (
    AnalysisSpec,
    Attribution,
    Exclusion,
    Flows,
    Funnel,
    NamedStep,
    Option,
    Retention,
    Segment,
    Top,
    get_flag,
    parse_duration,
)
from webfunnel.cli.analysis_output import OutputFormat, print_result
from webfunnel.cli.options import Decorator, build_choice_type, combine_options
from webfunnel.engines.engine import Engine
from webfunnel.engines.factory import open_engine
from webfunnel.problems import Problem

if TYPE_CHECKING:
    from webfunnel.settings import Settings
    from webfunnel.warehouse.db import Warehouse

DEFAULT_TREE_BRANCHES = 5


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a date. Use YYYY-MM-DD.") from None


def _get_single_value(context: click.Context, parameter: click.Parameter, values: Sequence[Any]) -> Any:
    """Reject a repeated option, of which Click would silently keep the last value."""
    if values[1:]:
        raise click.BadParameter(f"it takes one value, and was given {len(values)}.")
    return values[0] if values else None


_ALIASES = {"where": ["--filter"], "per": ["--period"]}
# The arguments of `click.option` for each option type that is not a string.
_ARGUMENTS_BY_TYPE: dict[object, dict[str, Any]] = {
    int: {"type": int},
    int | None: {"type": int},
    date | None: {"type": _parse_date, "metavar": "DATE"},
    timedelta: {"type": parse_duration, "metavar": "DURATION"},
    timedelta | None: {"type": parse_duration, "metavar": "DURATION"},
    Sequence[Exclusion]: {"nargs": len(Exclusion._fields), "metavar": "STEP STEP EVENT"},
}


def _build_click_option(option: Option) -> Decorator:
    flags = [get_flag(option.name), *_ALIASES.get(option.name, [])]
    if option.type is bool:
        return click.option(*flags, option.name, is_flag=True, help=option.help)
    arguments: dict[str, Any] = {"multiple": True, "required": option.is_required, "help": option.help}
    if option.default and not option.is_required:
        arguments["default"] = [option.default]
    if option.is_list:
        arguments["help"] += " Repeatable."
    else:
        arguments["callback"] = _get_single_value
    if option.choices:
        arguments["type"] = click.Choice(option.choices)
    return click.option(*flags, option.name, **arguments | _ARGUMENTS_BY_TYPE.get(option.type, {}))


def _add_analysis_options(spec_class: type[AnalysisSpec], *, exclude: Collection[str] = ()) -> Decorator:
    """Return a decorator that adds the options of `spec_class`, and those that select the input and the output."""
    return combine_options(
        *(_build_click_option(option) for option in spec_class.list_options() if option.name not in exclude),
        click.option("--events", "files", multiple=True, help="Raw export files: a file, directory or glob pattern."),
        click.option("--store", help="A directory or project.dataset. Default: the event store in the settings."),
        click.option("--format", "output_format", type=build_choice_type(OutputFormat), default="table"),
    )


@click.command("funnel")
@click.argument("steps", nargs=-1)
@click.option("--funnel", "funnel_name", help="Use the steps of this funnel in funnel_steps.")
@_add_analysis_options(Funnel, exclude=["steps"])
def run_funnel(steps: Sequence[str], funnel_name: str | None, **options: Any) -> None:
    """Count the users who reached each step, in order.

    Each of STEPS is an event name or a filter.
    """
    if bool(steps) == bool(funnel_name):
        raise Problem("A funnel needs either steps or --funnel.", "For example: webfunnel funnel view_item purchase")
    _run_command(Funnel, steps=_read_stored_steps(funnel_name) if funnel_name else steps, **options)


@click.command("segment")
@_add_analysis_options(Segment)
def run_segment(**options: Any) -> None:
    """Count events and distinct users by day, week or month."""
    _run_command(Segment, **options)


@click.command("top")
@_add_analysis_options(Top)
@click.option("--people", help="Count the rows of users, pseudonymous_users, a file or a table, instead of events.")
def run_top(people: str | None, **options: Any) -> None:
    """List the most common values of a field or a computed key."""
    if people:
        _run_people_command(people, **options)
    else:
        _run_command(Top, **options)


@click.command(
    "flows", epilog=f"The table format defaults to --branches {DEFAULT_TREE_BRANCHES}; csv and json keep all."
)
@_add_analysis_options(Flows)
def run_flows(branches: int | None, output_format: OutputFormat, **options: Any) -> None:
    """Show the tree of paths that users take from an event."""
    if branches is None and output_format == "table":
        branches = DEFAULT_TREE_BRANCHES
    _run_command(Flows, branches=branches, output_format=output_format, **options)


@click.command("retention")
@_add_analysis_options(Retention)
def run_retention(**options: Any) -> None:
    """Count each cohort's users who return in later periods."""
    _run_command(Retention, **options)


@click.command("attribution")
@_add_analysis_options(Attribution)
def run_attribution(**options: Any) -> None:
    """Credit conversions and revenue to sources or channels."""
    _run_command(Attribution, **options)


def _run_command(
    spec_class: type[AnalysisSpec], files: Sequence[str], store: str | None, output_format: OutputFormat, **options: Any
) -> None:
    spec = spec_class(**options)
    with _open_events(files, store) as source:
        print_result(run_analysis(source, spec), output_format)


def _run_people_command(
    location: str, files: Sequence[str], store: str | None, output_format: OutputFormat, **options: Any
) -> None:
    from webfunnel.analyses.people import PeopleSource

    source = PeopleSource(location, lambda: _open_export(files, store), _open_warehouse)
    print_result(source.count_top_values(Top(**options)), output_format)


@contextmanager
def _open_events(files: Sequence[str], store: str | None) -> Iterator[StoredEvents]:
    if files and store:
        raise Problem("--events and --store are mutually exclusive.", "Remove one of them.")
    if files or store:
        with open_files(*files) if files else open_store(str(store)) as events:
            yield events.source
        return
    with _open_configured_export() as (settings, engine):
        yield StoredEvents(engine, settings.field_map, settings.first_weekday)


@contextmanager
def _open_export(files: Sequence[str], store: str | None) -> Iterator[Engine]:
    if store or (files and (files[1:] or not Path(files[0]).is_dir())):
        raise Problem(
            "--people reads the export's source, not an event store or individual files.",
            "Name the source directory with --events, or use the settings.",
        )
    if files:
        directory = str(Path(files[0]).absolute())
        with closing(open_engine(directory, directory)) as engine:
            yield engine
    else:
        with _open_configured_export() as (_, engine):
            yield engine


@contextmanager
def _open_configured_export() -> Iterator[tuple["Settings", Engine]]:
    from webfunnel.cli.session import load_cli_settings
    from webfunnel.export.engine_factory import open_export_engine
    from webfunnel.orchestration.hooks.connections import AirflowConnections

    settings = load_cli_settings("export")
    with open_export_engine(settings, AirflowConnections()) as engine:
        yield settings, engine


@contextmanager
def _open_warehouse() -> Iterator["Warehouse"]:
    from webfunnel.cli.session import open_cli_context

    with open_cli_context() as context:
        yield context.db


def _read_stored_steps(funnel_name: str) -> list[NamedStep]:
    from webfunnel.analyses.saved import read_funnel_steps
    from webfunnel.cli.session import open_cli_context

    with open_cli_context() as context:
        return read_funnel_steps(context.db, context.settings, funnel_name)
