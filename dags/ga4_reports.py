"""
### GA4 reports into warehouse tables

Loads each report under `reports` in the settings into the table `report_<name>`, one task per
report and property, and sends one email.

**A scheduled run** refetches the last 14 days of a dated report, and loads any missing days, newest first.
A report with a limit, with date ranges or without a date is a snapshot, which each run replaces.

**To reload a range,** start a backfill, or trigger the DAG with *First day* and *Last day*. Either is one
run that fetches every date again, both ends included. Backfills skip snapshots.

**When a report fails,** the others still load, and the email gives the cause and the fix. The next run retries it.
The `webfunnel_check` DAG tests every report's fields.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("ga4_reports", doc_md=__doc__)
