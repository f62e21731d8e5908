"""The baseline, as in Airflow's tutorials: hooks imported and constructed in each task, and a row-by-row upsert."""

import os
from typing import Any

from airflow.sdk import DAG, task

UPSERT = """
insert into baseline_visitors (date, funnel_step_id, visitors) values (%s, %s, %s)
on conflict (date, funnel_step_id) do update set visitors = excluded.visitors
"""

with DAG("baseline", schedule=None) as dag:

    @task
    def look_up_steps() -> list[Any]:
        from airflow.providers.postgres.hooks.postgres import PostgresHook

        query = "select funnel_step_id, ga_filter from webfunnel.funnel_steps where active"
        return [list(step) for step in PostgresHook("warehouse").get_records(query)]

    @task
    def load_step(step: list[Any]) -> None:
        from airflow.providers.google.common.hooks.base_google import GoogleBaseHook
        from airflow.providers.postgres.hooks.postgres import PostgresHook
        from google.analytics.data_v1beta import BetaAnalyticsDataClient

        step_id, ga_filter = step
        field, value = ga_filter.split("==")
        client = BetaAnalyticsDataClient(
            credentials=GoogleBaseHook().get_credentials(), client_options={"api_endpoint": os.environ["GA4_ENDPOINT"]}
        )
        report = client.run_report(
            {
                "property": "properties/1",
                "dimensions": [{"name": "date"}],
                "metrics": [{"name": "totalUsers"}],
                "date_ranges": [{"start_date": "13daysAgo", "end_date": "yesterday"}],
                "dimension_filter": {"filter": {"field_name": field, "string_filter": {"value": value}}},
            }
        )
        with PostgresHook("warehouse").get_conn() as connection, connection.cursor() as cursor:
            for row in report.rows:
                cursor.execute(UPSERT, (row.dimension_values[0].value, step_id, int(row.metric_values[0].value)))

    @task
    def send_email() -> None:
        from airflow.providers.smtp.hooks.smtp import SmtpHook

        with SmtpHook() as smtp:
            smtp.send_email_smtp(to="data@example.com", subject="Loaded", html_content="Loaded.")

    load_step.expand(step=look_up_steps()) >> send_email()
