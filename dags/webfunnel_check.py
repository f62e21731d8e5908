"""
### Test webfunnel's configuration

Does what `webfunnel check` does, on a worker: it tests the settings, every connection, and every step, report
and query. It loads nothing and sends no email. Trigger it and read the task's log, which gives the fix for each error.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("webfunnel_check", doc_md=__doc__)
