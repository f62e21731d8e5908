"""Timetables that schedule like Airflow's own, and turn a backfill of any length into one run.

Serialized DAGs store these classes' import paths, and Airflow resolves them through the plugin.
"""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable

MIN_UTC_OFFSET, MAX_UTC_OFFSET = timedelta(hours=-12), timedelta(hours=14)
# A backfill skips intervals that end after a time which Airflow reads before it calls the timetable.
CLOCK_MARGIN = timedelta(minutes=1)
OPEN_END = pendulum.datetime(9999, 1, 1)


def get_selected_dates(from_time: datetime, to_time: datetime, time_zone: tzinfo) -> tuple[date, date]:
    """Return the first and last date of a backfill from `from_time` to `to_time`.

    Airflow's form sends midnight in the browser's time zone, converted to UTC, without that zone. A bound at 00:00
    or 23:59 in `time_zone` or UTC is that zone's date. Any other bound is widened to include its date in every zone.
    """

    def get_date(bound: datetime, fallback_offset: timedelta) -> date:
        for local_time in (bound.astimezone(time_zone), bound.astimezone(UTC)):
            if (local_time.hour, local_time.minute) in ((0, 0), (23, 59)):
                return local_time.date()
        return (bound.astimezone(UTC) + fallback_offset).date()

    return get_date(from_time, MIN_UTC_OFFSET), get_date(to_time, MAX_UTC_OFFSET)


def build_backfill_run(first_date: date, last_date: date, now: datetime) -> DagRunInfo:
    """Return a run whose data interval starts on `first_date` and ends on `last_date` in UTC, or at most today."""
    last_date = min(last_date, (now - CLOCK_MARGIN).astimezone(UTC).date())
    # The interval's start is the logical date, which must differ from that of every other run, or Airflow skips it.
    unique_time = time(microsecond=now.microsecond or 1)
    start, end = (
        pendulum.instance(datetime.combine(day, unique_time, UTC)) for day in (min(first_date, last_date), last_date)
    )
    return DagRunInfo(run_after=pendulum.instance(now), data_interval=DataInterval(start, end))


class SingleRunBackfillMixin:
    """Overrides how a trigger timetable lists the runs between two times."""

    _timezone: pendulum.Timezone | pendulum.FixedTimezone = pendulum.UTC

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """Return the next scheduled run or, for a bounded range, the backfill run and then the range's ticks.

        Backfills and "mark past or future" list a range through identical calls. The latter needs the ticks' logical
        dates, so the ticks are listed too, with intervals that never end: a backfill creates no run for those.
        """
        previous = last_automated_data_interval
        # The DAGs set catchup=False, so the scheduler and the calendar never pass this combination.
        if not (restriction.catchup and restriction.earliest and restriction.latest):
            return self._get_next_tick(previous, restriction)
        now = pendulum.now("UTC")
        if previous is None:
            first_date, last_date = get_selected_dates(restriction.earliest, restriction.latest, self._timezone)
            return build_backfill_run(first_date, last_date, now)
        tick = self._get_next_tick(previous if previous.end == OPEN_END else None, restriction)
        return DagRunInfo.interval(tick.run_after, OPEN_END) if tick and tick.run_after <= now else None

    def _get_next_tick(self, previous: DataInterval | None, restriction: TimeRestriction) -> DagRunInfo | None:
        # From the interval's start, so that a backfill does not count as the scheduled runs within its range.
        tick: DagRunInfo | None = super().next_dagrun_info(  # type: ignore[misc]
            last_automated_data_interval=previous and DataInterval.exact(previous.start), restriction=restriction
        )
        return tick


class CronTimetable(SingleRunBackfillMixin, CronTriggerTimetable):
    """`CronTriggerTimetable` with one run per backfill."""


class DeltaTimetable(SingleRunBackfillMixin, DeltaTriggerTimetable):
    """`DeltaTriggerTimetable` with one run per backfill."""
