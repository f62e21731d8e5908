"""
### Saved analyses of the events

Computes each entry under `analyses` in the settings (ordered funnels, segments, top values and flows) in
the event store's engine, and replaces its rows in the warehouse's `analysis_*` tables.

**A run starts** whenever `ga4_export` changes a date, and once a day. It computes only the analyses whose
events or definition have changed. A manual run computes them all.

**For another period,** give the analysis `from` and `to`. *First day* and *Last day* do that for one run: the
next run restores the configured period.

**When an analysis fails,** it keeps its rows, the others still run, and one email gives the cause.
The next run retries it.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("funnel_analyses", doc_md=__doc__)
