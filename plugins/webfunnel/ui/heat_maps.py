"""Cohorts as a heat map, for cohort reports and for retention analyses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from webfunnel.analyses.specs import Retention
from webfunnel.reports.retention import Cell, CohortRow
from webfunnel.ui.analysis_data import get_stored_option
from webfunnel.warehouse.db import Warehouse

MAX_COHORTS_SHOWN = 60
MAX_VALUES_SHOWN = 5


@dataclass(frozen=True)
class HeatMap:
    """What `heat_map.html.jinja` draws."""

    unit: str
    """day, week or month."""
    all_cohorts: Sequence[CohortRow]
    """Oldest first."""

    @property
    def cohorts(self) -> Sequence[CohortRow]:
        return self.all_cohorts[-MAX_COHORTS_SHOWN:]

    @property
    def periods(self) -> range:
        return range(max((period for cohort in self.cohorts for period in cohort.cells), default=0) + 1)

    @property
    def average_rates(self) -> list[float | None]:
        """Per period, over the cohorts that have finished it. No user is in two cohorts, so they can be summed."""
        rates = []
        for period in self.periods:
            cohorts = [row for row in self.cohorts if period in row.cells and not row.cells[period].is_unfinished]
            size = sum(cohort.size for cohort in cohorts)
            rates.append(sum(cohort.cells[period].users for cohort in cohorts) / size if size else None)
        return rates

    @property
    def max_rate(self) -> float:
        """The rate that has the strongest colour. Period 0 is always 100%, which would make all others pale."""
        cohorts = [cohort for cohort in self.cohorts if cohort.size]
        rates = (cell.users / cohort.size for cohort in cohorts for period, cell in cohort.cells.items() if period)
        return max(rates, default=0) or 1

    @property
    def quality_flags(self) -> list[str]:
        return sorted({flag for cohort in self.cohorts for flag in cohort.quality_flags})


def read_retention_data(db: Warehouse, analysis: Any) -> dict[str, object]:
    """Return the template data of a stored retention analysis."""
    rows = db.execute_file("ui/analysis_retention", analysis=analysis.analysis).fetchall()
    return build_retention_data(rows, get_stored_option(analysis, "per") or Retention.per)


def build_retention_data(rows: Sequence[Any], unit: str) -> dict[str, object]:
    """Return the heat maps of a retention analysis: of all users, and of the largest values of its breakdown."""
    cells: dict[str | None, dict[date, dict[int, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        cells[row.breakdown][row.cohort][row.period] = Cell(row.users, row.unfinished)
    heat_maps = {
        value: HeatMap(unit, [CohortRow(first_date, cohorts[first_date], ()) for first_date in sorted(cohorts)])
        for value, cohorts in cells.items()
    }
    sizes = {value: sum(cohort.size for cohort in heat_map.all_cohorts) for value, heat_map in heat_maps.items()}
    values = sorted(heat_maps, key=lambda value: (value is not None, -sizes[value]))
    return {
        "heat_maps": {value: heat_maps[value] for value in values[: MAX_VALUES_SHOWN + 1]},
        "value_count": len(values) - 1,
        "max_values": MAX_VALUES_SHOWN,
    }
