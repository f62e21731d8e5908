"""Reduce a polling run's report to what earlier runs have not reported.

The state is an Airflow Variable, because the error to remember may be that the warehouse is down.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from airflow.sdk import Variable

from webfunnel.loads.state import compute_fingerprint
from webfunnel.notify.report import RunReport

VARYING_WORD = re.compile(r"\S*\d\S*")  # such as a job id or a timestamp


@contextmanager
def deduplicate_polling_report(report: RunReport, key_suffix: str) -> Iterator[RunReport | None]:
    """Yield the report if it has an error that the previous run did not have, or an alert that was never sent.

    The errors and alerts are recorded as reported unless the block raises.
    """
    key = f"webfunnel_{report.dag_id}_told{key_suffix}"
    reported = Variable.get(key, default={"failures": [], "alerts": []}, deserialize_json=True)
    failures = sorted(
        compute_fingerprint(task.name, VARYING_WORD.sub("", task.error.cause)) for task in report.failed_tasks
    )
    new_alerts = {title: hint for title, hint in report.alerts.items() if title not in reported["alerts"]}
    has_new_failures = bool(set(failures) - set(reported["failures"]))
    yield replace(report, alerts=new_alerts) if new_alerts or has_new_failures else None
    updated = {"failures": failures, "alerts": [*reported["alerts"], *new_alerts]}
    if updated != reported:
        Variable.set(key, updated, serialize_json=True)
