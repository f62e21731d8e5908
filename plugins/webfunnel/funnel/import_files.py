"""Read steps and historical visitor counts from CSV files."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from webfunnel.funnel.steps import NEW_STEP
from webfunnel.problems import Problem
from webfunnel.settings.values import PROPERTY_ID_HINT
from webfunnel.tabular.cell_parsers import DateOrder, create_date_parser, parse_boolean, parse_count
from webfunnel.tabular.csv_files import CsvRow, read_csv_rows

ID_HEADINGS = dict.fromkeys(["funnelstepid", "stepid", "id"], "funnel_step_id")
STEP_HEADINGS = (
    ID_HEADINGS
    | dict.fromkeys(["name", "stepname"], "name")
    | dict.fromkeys(["gafilter", "filter"], "ga_filter")
    | dict.fromkeys(["propertyid", "property"], "property_id")
    | dict.fromkeys(["active", "isactive", "enabled"], "active")
    | dict.fromkeys(["funnel", "funnelname"], "funnel")
    | dict.fromkeys(["position", "order", "steporder"], "position")
    | {"sourcetable": "source_table", "datecolumn": "date_column", "usercolumn": "user_column", "stepkey": "step_key"}
)
VISITOR_HEADINGS = ID_HEADINGS | {"date": "date", "day": "date", "visitors": "visitors", "users": "visitors"}
MAX_ERRORS_SHOWN = 10
# The field and the operator with which a condition of a filter starts.
CONDITION_START = re.compile(r"\s*[A-Za-z][\w:]*\s*(?:[=!][=@~]|[<>]=?\s*-?\d)")


@dataclass(frozen=True)
class StepLine:
    location: str
    values: Mapping[str, Any]
    """Only the columns that the file has. The others keep their stored values."""
    is_complete: bool = False
    """Whether the line is from YAML, which sets every column and so lists its funnel's steps in order."""


@dataclass(frozen=True)
class VisitorLine:
    location: str
    funnel_step_id: int
    date: date
    visitors: int


class ValidationErrors(list[str]):
    """Collects the error of every invalid line, so that all can be fixed at once."""

    @contextmanager
    def collect_at(self, location: str) -> Iterator[None]:
        """Record an error of the block, prefixed with `location`, instead of raising it."""
        try:
            yield
        except (Problem, ValueError) as error:
            self.append(f"{location}: {error}")

    def raise_if_any(self) -> None:
        """Raise one `Problem` that lists the first `MAX_ERRORS_SHOWN` errors."""
        if self:
            suffix = [f"and {len(self) - MAX_ERRORS_SHOWN} more."] if len(self) > MAX_ERRORS_SHOWN else []
            raise Problem("\n".join([*self[:MAX_ERRORS_SHOWN], *suffix, ""]), "Nothing was stored.")


def read_step_file(path: Path) -> list[StepLine]:
    """Return the lines of a CSV file of steps. An empty cell has the default value of its column."""
    parsers: dict[str, Callable[[str], object]] = {
        "funnel_step_id": parse_count,
        "position": _parse_position,
        "property_id": parse_property_id,
        "active": parse_boolean,
    }
    errors, steps = ValidationErrors(), []
    for line in read_csv_rows(path, STEP_HEADINGS, required=("name", "ga_filter")):
        location = f"{path}, line {line.number}"
        with errors.collect_at(location):
            _reject_split_filter(line)
            values = {
                column: _parse_cell(line, column, parsers.get(column, str)) if text else getattr(NEW_STEP, column)
                for column, text in line.cells.items()
            }
            if line.cells.get("funnel_step_id") and not values["funnel_step_id"]:
                raise ValueError("step ids start at 1.")
            steps.append(StepLine(location, values))
    errors.raise_if_any()
    return steps


def read_visitor_file(path: Path, date_order: DateOrder | None = None) -> list[VisitorLine]:
    """Return the distinct lines of a CSV file of daily visitors. `date_order` resolves dates such as 03/04/2024."""
    lines = read_csv_rows(path, VISITOR_HEADINGS, required=("date", "funnel_step_id", "visitors"))
    parse_date = create_date_parser({line.cells["date"] for line in lines}, date_order)
    if lines and all(re.fullmatch(r"\d{1,3}[.,]000", line.cells["visitors"]) for line in lines):
        raise Problem(
            f"{path}: visitors like {lines[0].cells['visitors']!r} could be thousands or have empty decimals.",
            "Save them as plain whole numbers.",
        )
    errors = ValidationErrors()
    lines_by_key: dict[tuple[int, date], VisitorLine] = {}
    for line in lines:
        location = f"{path}, line {line.number}"
        with errors.collect_at(location):
            step_id, day = _parse_cell(line, "funnel_step_id", parse_count), _parse_cell(line, "date", parse_date)
            visitor_line = VisitorLine(location, step_id, day, _parse_cell(line, "visitors", parse_count))
            if (first_line := lines_by_key.setdefault((step_id, day), visitor_line)).visitors != visitor_line.visitors:
                raise ValueError(f"step {step_id} has another figure for {day} at {first_line.location}.")
    errors.raise_if_any()
    return list(lines_by_key.values())


def _reject_split_filter(line: CsvRow) -> None:
    """Raise `ValueError` if the filter is unquoted and the next cell could be the rest of it."""
    ga_filter, separator = line.cells["ga_filter"], re.escape(line.separator)
    match = re.search(rf"{re.escape(ga_filter)} *{separator}([^{separator}\n]+)", line.raw_text)
    if not ga_filter or not match or line.separator == "\t":
        return
    is_alternation = line.separator == "|" and re.search("[=!]~", ga_filter) and not match[1].startswith(" ")
    if is_alternation or ga_filter.endswith("\\") or CONDITION_START.match(match[1]):
        raise ValueError(
            f"ga_filter could be {ga_filter!r} or {match[0]!r}, because {line.separator!r} also separates the columns. "
            "Put double quotes around the filter."
        )


def _parse_position(text: str) -> int:
    position = parse_count(text.removeprefix("-"))
    if position >= 2**31:
        raise ValueError("is too large")
    return -position if text.startswith("-") else position


def parse_property_id(text: str) -> int:
    """Return the id in `123` or `properties/123`, or raise `ValueError`."""
    try:
        return parse_count(text.removeprefix("properties/"))
    except ValueError:
        raise ValueError(f"is not a property id. {PROPERTY_ID_HINT.rstrip('.')}") from None


def _parse_cell(line: CsvRow, column: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(line.cells[column])
    except ValueError as error:
        raise ValueError(f"{column} {line.cells[column]!r} {error}.") from None
