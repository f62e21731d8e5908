"""
### Google Ads into warehouse tables

Loads `ads_campaign_daily`, and each query under `ads.queries` in the settings into the table
`ads_<name>`, one task per query and account, and sends one email. A manager account expands to its clients.

**A scheduled run** refetches the last 30 days, because conversions arrive late, and loads any missing days.
A query with a limit, with `DURING` or without the date is a snapshot, which each run replaces.

**To reload a range,** start a backfill, or trigger the DAG with *First day* and *Last day*. Either is one
run that fetches every date again, both ends included. Backfills skip snapshots.
Google keeps daily metrics for 37 months; older rows stay as they were stored.

**When a query or an account fails,** the others still load, and the email gives the cause and the fix.
The next run retries it. The `webfunnel_check` DAG tests every account and query.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("google_ads", doc_md=__doc__)
