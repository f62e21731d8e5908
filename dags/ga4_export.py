"""
### GA4's BigQuery export into the event store

For each date, selects Google's best table (daily, else fresh, else intraday). If it is new or has changed,
flattens it into the event store's `events` and `sessions` tables, and runs your SQL files.
`export_days` records each date.

**A run starts** on a Pub/Sub message, and every 15 minutes in case a message is lost. A run with
nothing to do makes no query.

**Emails** are sent once when a date is late, once for each new error, and for every manual run or backfill.

**Every run** loads all the missing dates back to `history_start`. To load earlier dates, or to load dates
again, start a backfill, or trigger the DAG with *First day* and *Last day*. Either is one run.

**When a date fails,** the others still load, and the next run retries it.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("ga4_export", doc_md=__doc__)
