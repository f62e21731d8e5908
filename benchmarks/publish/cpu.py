"""CPU time and memory to publish `ads_campaign_daily` to DuckDB and to Postgres.

Each publication is a new process, measured in full, together with the Postgres server that holds the warehouse and
the Postgres destination. Each size of history is a pipeline of its own, so that their measurements are interleaved.
"""

import json
import sys
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import duckdb
from rich.table import Table

from benchmarks.load_environment import (
    USAGE_HEADINGS,
    WEBFUNNEL_EXECUTABLE,
    LoadEnvironment,
    LoadUsage,
    compute_medians,
    open_load_environment,
)
from sandbox.stack import StackError

DESTINATIONS, YEAR_COUNTS = ("duckdb", "postgres"), (1, 10)
FIRST, ONE_DAY, NO_CHANGE = "First publication", "One changed day", "No change"
INSERT_ROWS = """
insert into {schema}.ads_campaign_daily
    (date, customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions)
select current_date - day, (1234567890 + campaign %% 5)::text, campaign, 'Search, ' || md5(campaign::text),
    abs(hashint4(day + campaign)) %% 90000, campaign, abs(hashint4(day * campaign)) / 1e6, 'USD', day %% 97 / 8.0
from generate_series(1, %s) as day, generate_series(1, %s) as campaign
"""
CHANGE_ONE_DAY = "update {schema}.ads_campaign_daily set cost = cost + 0.000001 where date = current_date - 1"
READ_TOTALS = "select count(*), sum(cost) from {schema}.ads_campaign_daily"


@dataclass(frozen=True)
class Case:
    """A pipeline with one destination and `year_count` years of history."""

    environment: LoadEnvironment
    destination: str
    year_count: int

    @property
    def name(self) -> str:
        return f"{self.destination}{self.year_count}"

    @property
    def schema(self) -> str:
        return f"webfunnel_{self.name}"

    def create(self, campaign_count: int) -> None:
        """Write the pipeline's settings, and fill its table."""
        location = {"path": f"{self.name}.duckdb"} if self.destination == "duckdb" else {"connection": "warehouse"}
        entry = {"destination": self.destination, "dataset": f"{self.schema}_copy", **location}
        settings_file = self.environment.directory / f"settings.{self.name}.yaml"
        settings_file.write_text(json.dumps({"property_id": 1, "publish": [entry]}))
        self.environment.run_command([WEBFUNNEL_EXECUTABLE, "--pipeline", self.name, "migrate"])
        statement = INSERT_ROWS.format(schema=self.schema)
        self.environment.warehouse.execute(statement, [365 * self.year_count, campaign_count])

    def measure_publication(self) -> LoadUsage:
        """Publish and return the usage. Raises `StackError` if the destination's totals then differ."""
        command = [sys.executable, "-m", "benchmarks.publish.run", self.name]
        usage = self.environment.measure_command(command, fetches_rows=False)
        expected_totals = self.environment.warehouse.execute(READ_TOTALS.format(schema=self.schema)).fetchone()
        if self._read_published_totals() != expected_totals:
            raise StackError(f"the published rows of {self.name} differ from the warehouse's")
        return usage

    def _read_published_totals(self) -> Any:
        statement = READ_TOTALS.format(schema=f"{self.schema}_copy")
        if self.destination == "postgres":
            return self.environment.warehouse.execute(statement).fetchone()
        with duckdb.connect(self.environment.directory / f"{self.name}.duckdb") as connection:
            return connection.execute(statement).fetchone()


def measure_publishing(campaign_count: int, repeat_count: int) -> Table:
    """Return the usage of the first publication, of one changed day and of no change, by destination and history."""
    samples: dict[tuple[str, str, int], list[LoadUsage]] = defaultdict(list)
    with open_load_environment(0, 1, {}, {}) as environment:
        cases = [Case(environment, name, year_count) for name in DESTINATIONS for year_count in YEAR_COUNTS]
        for case in cases:
            case.create(campaign_count)
        for change in (FIRST, *[ONE_DAY] * repeat_count, NO_CHANGE):
            for case in cases:
                if change == ONE_DAY:
                    environment.warehouse.execute(CHANGE_ONE_DAY.format(schema=case.schema))
                samples[change, case.destination, case.year_count].append(case.measure_publication())
    title = f"Seconds to publish {campaign_count:,} rows a day; one changed day is the median of {repeat_count}"
    table = Table("Run", "Destination", "Years", *USAGE_HEADINGS, "÷ 1 year", title=title)
    usages = compute_medians(samples)
    for (change, destination, year_count), usage in usages.items():
        ratio = usage.cpu_seconds / usages[change, destination, YEAR_COUNTS[0]].cpu_seconds
        table.add_row(change, destination, str(year_count), *usage.format_cells(), f"{ratio:.2f}")
    return table
