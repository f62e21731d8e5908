"""
### Funnel steps from Google Analytics into the warehouse

Reads the active rows of `funnel_steps`, loads each step's visitors by day, week and month, and
sends one email. To add a step, insert a row: the next run loads its history.

**A scheduled run** refetches the days from the start of last week through yesterday, and loads any missing days.

**To reload a range,** start a backfill, or trigger the DAG with *First day* and *Last day*. Either is one
run that fetches every date again, both ends included.

**When a step fails,** the others still load, and the email gives the cause and the fix. The next run retries it.
The `webfunnel_check` DAG tests the connections and every filter.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("web_funnel", doc_md=__doc__)
