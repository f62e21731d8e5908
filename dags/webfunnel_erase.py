"""
### Erase users

Does what `webfunnel erase --yes` does, on a worker: it deletes the users from the event store, its derived tables and
the warehouse, and keeps them out of later loads. **This cannot be undone.**

**Trigger it** with `user_pseudo_ids`, `user_ids` or both, such as `{"user_ids": ["u-1042"]}`. The task's log has the
deleted rows by table. Airflow keeps a run's parameters, so delete the run afterwards.

**When it fails,** clear the task: it finishes what the earlier try began. It sends no email.
"""

from webfunnel.orchestration.dag_factory import create_dags

# One Airflow DAG per pipeline. Keyword arguments, such as `tags` or `default_args`, are passed to `DAG`.
dags = create_dags("webfunnel_erase", doc_md=__doc__)
