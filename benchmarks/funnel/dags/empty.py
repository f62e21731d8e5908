"""The lower bound: the task graph of `web_funnel`, with tasks that do nothing."""

from typing import Any

from airflow.sdk import DAG, task

with DAG("empty", schedule=None, params={"count": 1}) as dag:

    @task
    def look_up_steps(params: Any = None) -> list[int]:
        return list(range(params["count"]))

    @task
    def load_step(step: int) -> None:
        pass

    @task(trigger_rule="all_done")
    def send_email() -> None:
        pass

    @task(trigger_rule="all_done")
    def announce_changes() -> None:
        pass

    load_step.expand(step=look_up_steps()) >> announce_changes() >> send_email()
