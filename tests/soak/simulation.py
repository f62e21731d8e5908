"""Plan the faults from a seed, and run the simulated days."""

import math
import random
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from functools import partial

from sandbox.stack import StackError
from tests.soak.deployment import get_run_time
from tests.soak.faults import DAILY_DAG_IDS, FAULTS, MULTI_DAY_FAULTS
from tests.soak.source_data import FIRST_DAY
from webfunnel.dates import DAY, DateRange

FULL_DAY_COUNT = 30
DAG_IDS = (*DAILY_DAG_IDS, "ga4_export", "funnel_analyses")
DAY_TIMEOUT_SECONDS = 600


def plan_faults(seed, fault_days):
    """Return the fault names by date. Filter edits precede the expiry of dates, which cannot be reloaded."""
    rng, plan, days = random.Random(seed), defaultdict(list), list(fault_days)
    half = math.ceil(len(days) / 2)
    allowed_days_by_fault = {"filter is edited": days[:half], "old dates expire": days[half : half + 1]}
    for name, (count, _) in FAULTS.items():
        allowed_days = allowed_days_by_fault.get(name, days)
        for day in rng.sample(allowed_days, min(len(allowed_days), math.ceil(count * len(days) / FULL_DAY_COUNT))):
            plan[day].append(name)
    return plan


class Simulation:
    """One day for the first load, the days with faults, and one day on which the sources return their final data."""

    def __init__(self, deployment, seed, day_count):
        self.deployment, self.seed = deployment, seed
        self.fault_days = DateRange(FIRST_DAY + DAY, FIRST_DAY + day_count * DAY)
        self.plan = plan_faults(seed, self.fault_days)
        self.edited_at = datetime.min.replace(tzinfo=UTC)
        self.stopped = set()
        self._observed_faults = set()
        self._actions_by_date = defaultdict(list)

    @property
    def fault_counts(self):
        return Counter(name for _, name in self._observed_faults)

    def list_faults(self, day):
        return [name for name in self.plan[day] if name in MULTI_DAY_FAULTS or (day, name) in self._observed_faults]

    def schedule_action(self, days, action):
        """Call `action` before the runs `days` from now, or on the last day if that is earlier."""
        self._actions_by_date[min(self.deployment.today + days * DAY, self.fault_days.last + DAY)].append(action)

    def run_days(self):
        """Yield each date when its runs have ended."""
        airflow = self.deployment.airflow
        for dag_id in DAG_IDS:
            airflow.wait_for_dag(dag_id)
            airflow.unpause_dag(dag_id)
        self._wait_until(
            lambda: (
                len(airflow.execute_sql("select distinct dag_id from dag_run")) == len(DAG_IDS) and airflow.is_idle()
            )
        )
        yield FIRST_DAY
        for day in DateRange(self.fault_days.first, self.fault_days.last + DAY):
            self._run_day(day)
            yield day

    def _run_day(self, day):
        deployment, airflow, started_at = self.deployment, self.deployment.airflow, datetime.now(UTC)
        deployment.today = day
        deployment.clock.advance_to(get_run_time(day))
        for action in self._actions_by_date.pop(day, ()):
            action()
        faults = [self._start_fault(day, name) for name in self.plan[day]]
        deployment.update_sources()
        try:
            for dag_id in DAG_IDS[:-1]:
                airflow.create_scheduled_run(dag_id, get_run_time(day))
            self._wait_until(airflow.is_idle, faults)
            if not airflow.execute_sql(
                "select 1 from dag_run where dag_id = %s and queued_at > %s", DAG_IDS[-1], started_at
            ):
                airflow.create_scheduled_run(DAG_IDS[-1], get_run_time(day))  # the export did not trigger it
                self._wait_until(airflow.is_idle, faults)
        finally:
            for fault in faults:
                fault.close()
        deployment.ga.clear_failures()
        deployment.ads.clear_failures()
        self._postpone_unobserved_faults(day)

    def _postpone_unobserved_faults(self, day):
        """Plan each unobserved fault again for the next day, because one fault can mask another."""
        unobserved_faults = [
            name for name in self.plan[day] if name not in MULTI_DAY_FAULTS and (day, name) not in self._observed_faults
        ]
        if day + DAY in self.fault_days:
            self.plan[day + DAY] = list(dict.fromkeys(self.plan[day + DAY] + unobserved_faults))

    def _start_fault(self, day, name):
        _, create_fault = FAULTS[name]
        fault = create_fault(self, random.Random(f"{self.seed} {day} {name}"), partial(self._record_fault, day, name))
        next(fault, None)
        return fault

    def _record_fault(self, day, name):
        self._observed_faults.add((day, name))
        return True

    def _wait_until(self, condition, faults=()):
        deadline = time.monotonic() + DAY_TIMEOUT_SECONDS
        while not condition():
            for fault in faults:
                next(fault, None)
            self.deployment.airflow.check_running()
            if time.monotonic() > deadline:
                raise StackError(
                    f"The runs of {self.deployment.today} have not ended after {DAY_TIMEOUT_SECONDS} seconds."
                )
            time.sleep(0.1)
