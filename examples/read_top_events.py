"""Read a GA4 report into an Arrow table, without a warehouse."""

from airflow.sdk import DAG, Variable, task

from webfunnel.hooks import GA4DataHook

with DAG("read_top_events", schedule=None):

    @task
    def list_top_events():
        hook = GA4DataHook(Variable.get("ga4_property_id"))
        table = hook.run_report(
            dimensions=["eventName"],
            metrics=[{"name": "eventCount", "type": "integer"}],
            start_date="7daysAgo",
            order_by="eventCount desc",
            limit=10,
        )
        return table.to_pylist()

    list_top_events()
