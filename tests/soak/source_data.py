"""The shop's final events, and the data that the sources return on a given day."""

from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from sandbox.export import convert_to_intraday, write_shard
from sandbox.shop import generate_shop_events
from webfunnel.dates import DAY, DateRange

TIME_ZONE = "Europe/Berlin"
HISTORY_START = date(2026, 2, 1)
FIRST_DAY = date(2026, 3, 9)  # the next 30 days include a month boundary and a DST change
FIRST_EXPORT = FIRST_DAY - 2 * DAY
EXPIRING_DATES = DateRange(HISTORY_START, date(2026, 2, 8))  # the dates that the sources will delete


class SourceData:
    """The faults add dates to its sets and remove them; it changes nothing by itself."""

    def __init__(self, seed, last_day):
        self.days = DateRange(HISTORY_START, last_day)
        # Provisional data comes from another seed, so a revision adds, changes and deletes rows.
        self._final, self._provisional = (
            self._generate_events_by_date(event_seed) for event_seed in (2 * seed, 2 * seed + 1)
        )
        self.provisional_dates, self.expired_dates = set(), set()
        self.late_exports, self.provisional_exports, self.corrupt_exports = set(), set(), set()
        self._export_states = {}

    def get_events(self, before=date.max):
        days = [day for day in self.days if day < before and day not in self.expired_dates]
        return pa.concat_tables(
            (self._provisional if day in self.provisional_dates else self._final)[day] for day in days
        )

    def count_events(self, day):
        return len(self._final[day])

    def write_export(self, directory, today):
        """Update the shards in `directory`, rewriting only those that change."""
        for day in DateRange(FIRST_EXPORT, today - DAY):
            fault_sets = (self.late_exports, self.provisional_exports, self.corrupt_exports)
            state = [self._has_expired(day), *(day in dates for dates in fault_sets)]
            if self._export_states.get((directory, day)) != state:
                self._export_states[directory, day] = state
                self._write_shard(directory, day)

    def _has_expired(self, day):
        return bool(self.expired_dates) and day == FIRST_EXPORT

    def _write_shard(self, directory, day):
        for old_shard in directory.glob(f"events_*{day:%Y%m%d}.*"):
            old_shard.unlink()
        if self._has_expired(day):
            return
        if day in self.late_exports:
            write_shard(directory, f"events_intraday_{day:%Y%m%d}", convert_to_intraday(self._provisional[day]))
            return
        events = (self._provisional if day in self.provisional_exports else self._final)[day]
        [shard] = write_shard(directory, f"events_{day:%Y%m%d}", events)
        if day in self.corrupt_exports:
            shard.write_bytes(shard.read_bytes()[:1_000])

    def _generate_events_by_date(self, seed):
        events = generate_shop_events(
            self.days.first, self.days.last, seed=seed, visitors_per_day=25, time_zone=TIME_ZONE
        )
        return {day: events.filter(pc.field("event_date") == f"{day:%Y%m%d}") for day in self.days}
