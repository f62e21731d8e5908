"""The Python API: each analysis as a method that returns an Arrow table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webfunnel.analyses.attribution import compute_attribution
from webfunnel.analyses.counts import compute_segment, compute_top_values
from webfunnel.analyses.event_sources import RawEvents, StoredEvents
from webfunnel.analyses.flows import compute_flows
from webfunnel.analyses.funnel import compute_funnel
from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.retention import compute_retention
from webfunnel.analyses.specs import (
    AnalysisSpec,
    Attribution,
    EventSelector,
    Flows,
    Funnel,
    Keys,
    Retention,
    Segment,
    Top,
    parse_duration,
)
from webfunnel.engines.engine import is_dataset
from webfunnel.engines.factory import DEFAULT_GIGABYTES_BILLED, open_engine
from webfunnel.problems import Problem

if TYPE_CHECKING:
    import pyarrow as pa
    from google.auth.credentials import Credentials

_ANALYSES: dict[type[AnalysisSpec], Callable[[StoredEvents, Any], AnalysisResult]] = {
    Funnel: compute_funnel,
    Segment: compute_segment,
    Top: compute_top_values,
    Flows: compute_flows,
    Retention: compute_retention,
    Attribution: compute_attribution,
}
SPEC_CLASSES = {spec_class.__name__.lower(): spec_class for spec_class in _ANALYSES}
"""The spec of each analysis, by the name of its command, which is also its `kind` in the settings."""


def run_analysis(source: StoredEvents, spec: AnalysisSpec) -> AnalysisResult:
    """Return the result of the analysis that `spec` defines, over the events of `source`."""
    return _ANALYSES[type(spec)](source, spec)


@dataclass(frozen=True)
class Events:
    """Analyses of one event source. A method's `options` are the fields of its spec, such as `Funnel`."""

    source: StoredEvents

    def funnel(
        self, steps: Sequence[EventSelector], window: str | timedelta | None = None, **options: Any
    ) -> "pa.Table":
        """Return the number of users who reached each of `steps`, in order."""
        return run_analysis(self.source, Funnel(steps, parse_duration(window), **options)).to_arrow()

    def segment(self, events: Sequence[EventSelector] = (), **options: Any) -> "pa.Table":
        """Return the counts of `events` and of their distinct users per day, week or month."""
        return run_analysis(self.source, Segment(events, **options)).to_arrow()

    def top(self, by: Keys, **options: Any) -> "pa.Table":
        """Return the most common values of the field or SQL expression `by`, with their counts."""
        return run_analysis(self.source, Top(by, **options)).to_arrow()

    def flows(self, first: EventSelector | None = None, **options: Any) -> "pa.Table":
        """Return one row per path prefix after `first`, or before the option `last`, with its number of users."""
        return run_analysis(self.source, Flows(first, **options)).to_arrow()

    def flow_tree(self, first: EventSelector | None = None, **options: Any) -> list[dict[str, Any]]:
        """Return the result of `flows` as nested dictionaries with `name`, `users` and `children`."""
        return run_analysis(self.source, Flows(first, **options)).to_tree()

    def retention(self, first: EventSelector, returning: EventSelector | None = None, **options: Any) -> "pa.Table":
        """Return, for each cohort of `first` and each later period, the number of users with a `returning` event."""
        return run_analysis(self.source, Retention(first, returning, **options)).to_arrow()

    def attribution(self, conversion: EventSelector = Attribution.conversion, **options: Any) -> "pa.Table":
        """Return each attribution model's division of the `conversion` events and their revenue."""
        options["lookback"] = parse_duration(options.get("lookback", Attribution.lookback))
        return run_analysis(self.source, Attribution(conversion, **options)).to_arrow()


@contextmanager
def open_files(*paths: str | Path) -> Iterator[Events]:
    """Yield the events of raw export files. Each path is a file, a directory or a glob pattern."""
    from webfunnel.engines.duckdb_engine import DuckDBEngine

    with closing(DuckDBEngine(Path(), Path())) as engine:
        yield Events(RawEvents(engine, paths))


@contextmanager
def open_store(
    store: str | Path,
    *,
    credentials: "Credentials | None" = None,
    max_gigabytes_billed: float = DEFAULT_GIGABYTES_BILLED,
) -> Iterator[Events]:
    """Yield the events of an event store: a directory, or a BigQuery dataset as `project.dataset`.

    Without `credentials`, BigQuery uses Application Default Credentials.
    """
    location = str(store.absolute()) if isinstance(store, Path) else store
    if not is_dataset(location) and not Path(location).expanduser().is_dir():
        raise Problem(f"There is no directory {location}.", "Name the event store: a directory, or project.dataset.")
    engine = open_engine(
        location, location, get_credentials=lambda: credentials, max_gigabytes_billed=max_gigabytes_billed
    )
    with closing(engine):
        yield Events(StoredEvents(engine))
