"""The baseline loader, as in the libraries' tutorials: the official client's rows, upserted with `executemany`."""

import os
import sys
from itertools import count

import grpc
import psycopg
from google.analytics.data_v1beta import BetaAnalyticsDataClient
from google.analytics.data_v1beta.services.beta_analytics_data.transports import BetaAnalyticsDataGrpcTransport

from benchmarks.reports.rows import DIMENSIONS, METRICS

PAGE_SIZE = 100_000
UPSERT = """
insert into plain_report values (1, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)
on conflict (property_id, date, page_path, session_source, device_category, country) do update set
    sessions = excluded.sessions,
    screen_page_views = excluded.screen_page_views,
    purchase_revenue = excluded.purchase_revenue,
    engagement_rate = excluded.engagement_rate,
    currency = excluded.currency,
    loaded_at = now()
"""


def load_report(first_date: str) -> None:
    """Upsert the report's rows from `first_date` through yesterday into `plain_report`."""
    channel = grpc.insecure_channel(os.environ["GA4_EMULATOR_HOST"], [("grpc.max_receive_message_length", -1)])
    client = BetaAnalyticsDataClient(transport=BetaAnalyticsDataGrpcTransport(channel=channel))
    request = {
        "property": "properties/1",
        "dimensions": [{"name": name} for name in DIMENSIONS],
        "metrics": [{"name": name} for name in METRICS],
        "date_ranges": [{"start_date": first_date, "end_date": "yesterday"}],
        "limit": PAGE_SIZE,
    }
    with psycopg.connect(os.environ["AIRFLOW_CONN_WAREHOUSE"]) as warehouse:
        for offset in count(0, PAGE_SIZE):
            page = client.run_report({**request, "offset": offset})
            currency = page.metadata.currency_code
            rows = [
                [*(cell.value for cell in row.dimension_values), *(cell.value for cell in row.metric_values), currency]
                for row in page.rows
            ]
            warehouse.cursor().executemany(UPSERT, rows)
            if offset + PAGE_SIZE >= page.row_count:
                break


if __name__ == "__main__":
    load_report(sys.argv[1])
