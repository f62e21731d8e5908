"""Check that every failure was emailed, and that none was emailed too often."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date
from urllib.parse import quote

from tests.soak.deployment import ON_CALL_ADDRESS
from webfunnel.dates import DateRange

POLLING_DAG_IDS = ("ga4_export", "funnel_analyses")
LATE_ALERT = re.compile("^WARNING: (.*) (?:is|are) late:", re.MULTILINE)
OTHER_REASON_TO_SEND = re.compile("WARNING: .* (is|are) late|NOT SENT EARLIER|FAILED: sending the email")
RUNS_QUERY = """
select run.dag_id, run.run_id, run.run_type, run.state,
    coalesce(array_agg(array[task.task_id, coalesce(task.rendered_map_index, ''), hint])
        filter (where task.state = 'failed' and task.task_id != 'send_email'), '{}') as failures,
    run.clear_number + 1 as attempt_count
from dag_run as run
join task_instance as task using (dag_id, run_id)
left join xcom_v2 as xcom on xcom.task_instance_id = task.id and xcom.key = 'failure'
cross join coalesce(xcom.value -> 'value' ->> 'remedy', '') as hint
where task.working_set
group by run.id
order by max(task.end_date) filter (where task.task_id = 'send_email')
"""


@dataclass(frozen=True)
class Run:
    path: str
    polling_dag_id: str | None
    """The DAG's id for a polling run, whose errors an earlier run's email may cover. Otherwise None."""
    failed: bool
    failures: frozenset
    """The task, its item and the hint, from Airflow's tables."""
    attempt_count: int
    """Clearing a run starts another attempt, with its own email."""

    def is_named_in(self, mail):
        return re.search(rf"{re.escape(self.path)}(?![\w%.+-])", mail.text)

    def is_sender_of(self, mail):
        return mail.text.rstrip().endswith(self.path)


def read_runs(airflow):
    def parse_run(run):
        is_polling = run.dag_id in POLLING_DAG_IDS and run.run_type not in ("manual", "backfill")
        path = f"/dags/{run.dag_id}/runs/{quote(run.run_id, safe='')}"
        failures = frozenset(map(tuple, run.failures))
        polling_dag_id = run.dag_id if is_polling else None
        return Run(path, polling_dag_id, run.state == "failed", failures, run.attempt_count)

    return list(map(parse_run, airflow.execute_sql(RUNS_QUERY)))


def find_errors(runs, mails):
    """Yield the errors. A failure must be emailed by its own run or, after an SMTP outage, by a later one."""
    previous_failures = {}
    for run in runs:
        own_emails = [mail for mail in mails if run.is_sender_of(mail)]
        failure_emails = [mail.text for mail in mails if ON_CALL_ADDRESS in mail.to and run.is_named_in(mail)]
        reported_failures = previous_failures.get(run.polling_dag_id, frozenset())
        if run.polling_dag_id:
            previous_failures[run.polling_dag_id] = run.failures
        for task_id, item, hint in run.failures - reported_failures:
            if not any(item in text and hint in text for text in failure_emails):
                yield f"The failure of {task_id} {item} in {run.path} was not emailed."
        if run.failed and not run.failures and not (failure_emails or own_emails or run.polling_dag_id):
            yield f"{run.path} failed in its email, and no later one says so."
        if not run.polling_dag_id and not run.failed and not own_emails:
            yield f"{run.path} sent no email."
        if len(own_emails) > run.attempt_count:
            yield f"{run.path} sent {len(own_emails)} emails."
        if (
            run.polling_dag_id
            and run.failures <= reported_failures
            and not all(OTHER_REASON_TO_SEND.search(mail.text) for mail in own_emails)
        ):
            yield f"{run.path} sent an email with nothing new."
    late_dates = Counter(day for mail in mails for day in iter_late_dates(mail))
    yield from (f"That {day} is late was emailed {count} times." for day, count in late_dates.items() if count > 1)


def iter_late_dates(mail):
    for line in LATE_ALERT.findall(mail.text):
        for date_range in line.split(", "):
            yield from DateRange.from_dates(list(map(date.fromisoformat, date_range.split(" to "))))


def generate_mutations(runs, mails):
    failed_run = next((run for run in runs if run.failures and not run.polling_dag_id), None)
    if failed_run:
        yield "a lost email", (runs, [mail for mail in mails if not failed_run.is_named_in(mail)])
        yield "an email to the wrong recipients", (runs, [replace(mail, to=[]) for mail in mails])
    yield "emails sent again", (runs, mails * 3)
    successful_polling_run = next(run for run in runs if run.polling_dag_id and not run.failures)
    yield "a redundant email from a polling run", (runs, [*mails, replace(mails[0], text=successful_polling_run.path)])
