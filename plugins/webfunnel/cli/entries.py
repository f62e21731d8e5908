"""List, resolve, preview and load the named entries of the settings, for `report` and `ads query`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, date
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import click
from pydantic import BaseModel
from rich.console import Console
from rich.progress import Progress
from rich.table import Column

from webfunnel.cli.options import format_command
from webfunnel.cli.output import FileFormat, format_row_count, print_table, write_rows
from webfunnel.loads.context import LoadContext
from webfunnel.loads.results import LoadResult
from webfunnel.loads.source import Source, run_all_jobs
from webfunnel.notify.report import QUALITY_FLAG_LABELS, RunReport
from webfunnel.problems import Problem, RetryAfterError, format_suggestion
from webfunnel.settings import Settings
from webfunnel.settings.named_entries import NamedEntries, load_presets

if TYPE_CHECKING:
    from webfunnel.loads.preview import Preview

AD_HOC_NAME = "ad_hoc"

Spec = TypeVar("Spec", bound=BaseModel)
Entry = dict[str, Any]
"""An item of `reports` or `ads.queries`, before validation."""


@dataclass(frozen=True)
class EntryCommand(Generic[Spec]):
    """A command that works on one list of named entries in the settings."""

    command: str
    noun: str
    presets_package: str
    defining_keys: Sequence[str]
    """With any of these keys, an entry needs no saved or preset definition."""
    definition_hint: str
    """Names the options that set `defining_keys`."""
    scope_key: str
    """Selects properties or accounts. It is the only key that can be overridden without changing the table."""
    read_specs: Callable[[Settings], NamedEntries[Spec]]
    parse_entry: Callable[[Any, str], Spec]
    get_entries: Callable[[Settings], Sequence[Any]]
    replace_entries: Callable[[Settings, Sequence[Entry]], Settings]
    summary_heading: str
    summarize_spec: Callable[[Spec], str]

    def print_entries(self, saved_specs: Mapping[str, Spec | Problem]) -> None:
        """Print `saved_specs`, then the presets that are not among them."""
        preset_names = [name for name in load_presets(self.presets_package) if name not in saved_specs]
        specs = {**saved_specs, **{name: self.parse_entry(name, name) for name in preset_names}}
        print_table(
            [Column("name", no_wrap=True), "", self.summary_heading],
            ((name, "on" if name in saved_specs else "", self._summarize_entry(spec)) for name, spec in specs.items()),
        )

    def resolve_entry(
        self, settings: Settings, name: str | None, options: Mapping[str, Any], load: bool
    ) -> tuple[Entry, Spec]:
        """Return the saved, preset or ad hoc entry `name`, overridden by `options`, and its spec."""
        entry = self._get_base_entry(settings, name, options, load) | dict(options)
        return entry, self.parse_entry(entry, f"The {self.noun} {name}" if name else f"The {self.noun}")

    def load_entry(
        self,
        context: LoadContext,
        source_type: type[Source[Any]],
        entry: Entry,
        start_date: date | None,
        end_date: date | None,
    ) -> None:
        """Load `entry` as its DAG would, print the results, and raise the errors of the jobs that failed."""
        settings = self.replace_entries(context.settings, [entry])
        run = replace(context.run, start_date=start_date, end_date=end_date)
        context = replace(context, settings=settings, reload_settings=lambda: settings, run=run)
        with show_progress(context) as context, closing(source_type(context)) as source:
            results = list(run_all_jobs(source, [entry["name"]]))
        for result in results:
            if isinstance(result, LoadResult):
                report = RunReport(noun=self.noun, results=[result])
                date_lines = [f"{line.label}: {line.dates}" for line in report.date_lines]
                click.echo("\n".join([*report.table_summaries, *date_lines, *result.warnings]))
        if not results:
            click.echo("No dates are pending.")
        raise_errors([result for result in results if isinstance(result, Problem)])

    def _get_base_entry(self, settings: Settings, name: str | None, options: Mapping[str, Any], load: bool) -> Entry:
        saved_specs, presets = self.read_specs(settings), load_presets(self.presets_package)
        has_definition = not options.keys().isdisjoint(self.defining_keys)
        list_hint = f"See `{format_command(f'{self.command} --list', settings.pipeline.name)}`."
        if not name:
            if load or not has_definition:
                hint = "--load needs a name, for its table." if load else f"Or give {self.definition_hint}."
                raise Problem(f"Name a {self.noun}. {list_hint}", hint)
            return {"name": AD_HOC_NAME}
        if name not in saved_specs:
            if name not in presets and not has_definition:
                hint = format_suggestion(name, [*saved_specs, *presets], list_hint)
                raise Problem(f"No {self.noun} is called {name}.", hint)
            return {**presets.get(name, {}), "name": name}
        spec = saved_specs.get_spec(name)
        if not load:
            # Renamed, because a built-in entry's definition cannot be overridden under its own name.
            return spec.model_dump(mode="json", exclude_defaults=True) | {"name": AD_HOC_NAME}
        if options.keys() - {self.scope_key}:
            raise Problem(
                f"These options would change the table of the saved {self.noun} {name}.", "Load it under a new name."
            )
        entries = (entry for entry in self.get_entries(settings) if isinstance(entry, dict))
        return next((entry for entry in entries if entry.get("name") == name), {"name": name})

    def _summarize_entry(self, spec: Spec | Problem) -> str:
        return " ".join((str(spec) if isinstance(spec, Problem) else self.summarize_spec(spec)).split())


@contextmanager
def show_progress(context: LoadContext) -> Iterator[LoadContext]:
    """Yield a copy of `context` that reports its progress in a bar, if standard error is a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield context
        return
    with Progress(console=console, transient=True) as progress:
        task_id = progress.add_task("Fetching rows", total=None)

        def report_progress(row_count: int, total_row_count: int) -> None:
            progress.update(task_id, completed=row_count, total=total_row_count)

        yield replace(context, report_progress=report_progress)


def write_preview(preview: "Preview", file_format: FileFormat, output_path: Path | None) -> None:
    """Write the rows, print their dates and data-quality flags to standard error, and raise the preview's errors."""
    if preview.row_count or not preview.errors:
        write_rows(preview.spool, file_format, output_path)
        dates = f", for {', '.join(map(str, preview.date_ranges))}" if preview.date_ranges else ""
        summary = f"{format_row_count(preview.row_count, file_format)}{dates}."
        flags = [f"{QUALITY_FLAG_LABELS[flag]}." for flag in preview.quality_flags]
        click.echo("\n".join([summary, *flags, *preview.warnings]), err=True)
    raise_errors(preview.errors)


def raise_errors(errors: Sequence[Problem]) -> None:
    """Raise one error with each distinct cause and hint of `errors`, unless it is empty."""
    if errors:
        retry_times = [error.retry_at.astimezone(UTC) for error in errors if isinstance(error, RetryAfterError)]
        retry_hints = [f"Try again from {retry_time:%F %T} UTC." for retry_time in retry_times[:1]]
        hints = dict.fromkeys([*(error.hint for error in errors), *retry_hints])
        raise Problem("\n".join(dict.fromkeys(error.cause for error in errors)), "\n".join(hints))


def build_snapshot_range_error(name: str) -> Problem:
    """Return the error for `--load` with a date range, on the snapshot entry `name`."""
    return Problem(f"{name} is a snapshot, which is replaced whole.", "Remove --from and --to.")
