"""The warehouse tables of saved analyses, and the write of one analysis's result."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import IO, Any, NamedTuple

from webfunnel.analyses.results import AnalysisResult
from webfunnel.analyses.saved import SavedAnalysis
from webfunnel.analyses.specs import list_keys
from webfunnel.tabular.spool import Spool
from webfunnel.warehouse.copy_text import ESCAPES, NULL
from webfunnel.warehouse.db import Warehouse
from webfunnel.warehouse.replace import CopyText, Table, replace_rows

Rows = Iterable[Mapping[str, Any]]

FUNNELS = Table(
    "analysis_funnels",
    key=("analysis", "entry_date", "breakdown", "step"),
    values=(
        "name",
        "users",
        "median_seconds",
        "p90_seconds",
        "window_open",
        "optional",
        "conversion_low",
        "conversion_high",
        "sum",
    ),
    nullable_key=frozenset({"entry_date", "breakdown"}),
)
FUNNEL_USERS = Table("analysis_funnel_users", ("analysis", "user_key", "step"), ("reached_at", "furthest_step"))
SEGMENTS = Table(
    "analysis_segments",
    ("analysis", "period", "date", "value"),
    ("events", "users", "sessions", "engaged_sessions", "sum", "transactions"),
    frozenset({"value"}),
)
TOP_VALUES = Table("analysis_top_values", ("analysis", "rank"), ("value", "count", "sum", "transactions"))
FLOWS = Table("analysis_flows", ("analysis", "steps"), ("path", "users"))
FUNNEL_HISTOGRAMS = Table(
    "analysis_funnel_histograms",
    ("analysis", "breakdown", "from_seconds"),
    ("to_seconds", "users"),
    frozenset({"breakdown"}),
)
RETENTION = Table(
    "analysis_retention",
    ("analysis", "breakdown", "cohort", "period"),
    ("users", "rate", "unfinished"),
    frozenset({"breakdown"}),
)
ATTRIBUTION = Table("analysis_attribution", ("analysis", "model", "value"), ("conversions", "revenue"))
_TABLES = (FUNNELS, FUNNEL_USERS, FUNNEL_HISTOGRAMS, SEGMENTS, TOP_VALUES, FLOWS, RETENTION, ATTRIBUTION)


class DateState(NamedTuple):
    """A row of `analysis_segment_dates`: the version of one date of a daily segment, and its share of the notes."""

    date: date
    version: str
    row_count: int
    events_without_user: int
    flags: list[str]
    """The names of the fields of `FlaggedDates` that list the date."""


@dataclass(frozen=True)
class AnalysisOutput:
    """The result of an analysis, and the rows to store in each table."""

    result: AnalysisResult
    rows: Mapping[Table, Rows | CopyText]
    date_states: Sequence[DateState] = ()


def read_stored_versions(db: Warehouse) -> dict[str, str]:
    """Return the version of each stored analysis, by name."""
    return dict(db.execute_file("analyses/read_versions").fetchall())


def spool_rows(name: str, table: Table, rows: Rows, file: IO[bytes]) -> CopyText:
    """Write the `rows` of the analysis `name` to `file`, and return their COPY text. `table` must have no arrays."""
    spool = Spool(columns=(), file=file)
    for record in _iter_records(name, table, rows):
        cells = (NULL if value is None else str(value).translate(ESCAPES) for value in record)
        spool.append_text("\t".join(cells).encode() + b"\n")
    return CopyText(spool.iter_chunks(), all_match_filter=True)


def write_output(db: Warehouse, saved: SavedAnalysis, version: str, output: AnalysisOutput) -> int:
    """Replace all rows of the analysis in the caller's transaction, and return the number of changed rows."""
    result = output.result
    db.execute_file(
        "analyses/record_analysis",
        analysis=saved.name,
        kind=saved.kind,
        source=saved.origin,
        split_by=" | ".join(list_keys(saved.by)) or None,
        first_day=result.days.first if result.days else None,
        last_day=result.days.last if result.days else None,
        provisional=result.provisional,
        missing_fields=result.missing_fields,
        definition=saved.model_dump_json(by_alias=True, exclude_unset=True),
        notes=list(result.notes),
        version=version,
    )
    db.execute_file("analyses/delete_segment_dates", analysis=saved.name)
    states = json.dumps([state._asdict() for state in output.date_states], default=str)
    db.execute_file("analyses/insert_segment_dates", analysis=saved.name, states=states)
    changed_row_count = 0
    # Every table is replaced, because an analysis of another kind may have had this name.
    for table in _TABLES:
        rows = output.rows.get(table, ())
        records = rows if isinstance(rows, CopyText) else _iter_records(saved.name, table, rows)
        changed_row_count += replace_rows(db, table, {"analysis": [saved.name]}, records)
    return changed_row_count


def _iter_records(name: str, table: Table, rows: Rows) -> Iterator[Sequence[object]]:
    columns = (*table.key[1:], *table.values)
    return ([name, *(_escape_nul(row.get(column)) for column in columns)] for row in rows)


def _escape_nul(value: Any) -> Any:
    """Escape NUL characters, which GA4 accepts from any client and Postgres rejects."""
    if isinstance(value, list):
        return list(map(_escape_nul, value))
    return value.replace("\0", "\\0") if isinstance(value, str) else value
