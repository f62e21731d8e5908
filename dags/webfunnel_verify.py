"""
### Compare the warehouse with GA4

Does what `webfunnel verify` does, on a worker: it refetches a sample of the steps' final daily counts, and logs each
beside the stored one, with the likely cause of a difference. It writes nothing and sends no email.
Trigger it and read the task's log. The task fails on an unexpected difference.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `schedule` or `default_args`, are passed to `DAG`.
dags = create_dags("webfunnel_verify", doc_md=__doc__)
