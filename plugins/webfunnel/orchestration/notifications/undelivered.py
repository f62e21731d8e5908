"""Keep the summaries of reports that a channel did not get, for the DAG's next report to it.

They are stored in an Airflow Variable, because the warehouse may be down too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from airflow.sdk import Variable

from webfunnel.notify.report import RunReport, UndeliveredEmail

MAX_UNDELIVERED_EMAILS = 50


@contextmanager
def track_undelivered_emails(
    report: RunReport, new_report: RunReport | None, key_suffix: str, *, skip_duplicates: bool
) -> Iterator[list[UndeliveredEmail]]:
    """Yield the undelivered emails of earlier runs, and delete them unless the block raises.

    If it raises, `new_report`, the part of `report` that was to be sent, is added to them.
    With `skip_duplicates`, it is not added if an equal one is stored.
    """
    key = f"webfunnel_{report.dag_id}_unsent{key_suffix}"
    stored_emails = [UndeliveredEmail(**fields) for fields in Variable.get(key, default=[], deserialize_json=True)]
    earlier_emails = [email for email in stored_emails if email.run_url != report.run_url]  # a retry replaces its own
    try:
        yield earlier_emails
    except Exception:
        if new_report and not (skip_duplicates and any(map(new_report.summary.has_same_content, earlier_emails))):
            # Over the limit, successes without warnings are dropped first.
            emails = sorted([*earlier_emails, new_report.summary], key=lambda email: bool(email.reasons))
            Variable.set(key, list(map(asdict, emails[-MAX_UNDELIVERED_EMAILS:])), serialize_json=True)
        raise
    if stored_emails:
        Variable.set(key, [], serialize_json=True)
