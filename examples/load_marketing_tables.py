"""Load a GA4 report and a Google Ads query every day, then use their tables in a task of your own."""

from airflow.sdk import DAG, task

from webfunnel.operators import GA4ReportOperator, GoogleAdsQueryOperator

with DAG("load_marketing_tables", schedule="0 6 * * *"):
    purchases = GA4ReportOperator(
        task_id="load_purchases",
        name="purchases",
        property_id="{{ var.value.ga4_property_id }}",
        dimensions=["date", "sessionSource"],
        metrics=["totalUsers", "purchaseRevenue"],
        filter="eventName==purchase",
    )
    spend = GoogleAdsQueryOperator(
        task_id="load_spend",
        name="spend",
        customer_ids="{{ var.value.ads_customer_id }}",
        query="SELECT segments.date, campaign.name, metrics.cost_micros FROM campaign",
        first_date="{{ macros.ds_add(dag_run.run_after | ds, -8) }}",
    )

    @task
    def print_changes(results):
        for result in results:
            print(f"{result['table']}: {result['rows_changed']} rows changed")

    print_changes([purchases.output, spend.output])
