"""The baseline loader, as in the tutorials: the rows of Airflow's GoogleAdsHook, upserted with `executemany`."""

import os
import sys
from datetime import date, timedelta
from decimal import Decimal
from typing import Any
from unittest.mock import patch

import grpc
from airflow.providers.google.ads.hooks.ads import GoogleAdsHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from google.auth.credentials import AnonymousCredentials

from benchmarks.ads.query import COLUMNS, CUSTOMER_ID, DAY_COUNT, QUERY

UPSERT = f"""
insert into plain_ads ({COLUMNS}) values ({", ".join(["%s"] * 13)})
on conflict (customer_id, date, ad_group_id, criterion_id, device) do update set
    keyword_text = excluded.keyword_text,
    campaign_name = excluded.campaign_name,
    impressions = excluded.impressions,
    clicks = excluded.clicks,
    cost = excluded.cost,
    conversions = excluded.conversions,
    loaded_at = now()
"""


def load_query(first_date: date) -> None:
    """Upsert the query's rows for `DAY_COUNT` dates from `first_date` into `plain_ads`."""
    query = f"{QUERY} WHERE segments.date BETWEEN '{first_date}' AND '{first_date + timedelta(days=DAY_COUNT - 1)}'"
    # `search` returns raw protobuf rows, so it is faster than `search_proto_plus`.
    rows: list[Any] = GoogleAdsHook(api_version="v26").search([CUSTOMER_ID], query)
    device_names = {
        value.number: value.name for value in rows[0].segments.DESCRIPTOR.fields_by_name["device"].enum_type.values
    }
    records = (
        (
            CUSTOMER_ID,
            row.segments.date,
            row.ad_group.id,
            row.ad_group_criterion.criterion_id,
            device_names[row.segments.device],
            row.ad_group_criterion.keyword.text,
            row.campaign.id,
            row.campaign.name,
            row.metrics.impressions,
            row.metrics.clicks,
            Decimal(row.metrics.cost_micros).scaleb(-6),
            row.metrics.conversions,
            "USD",
        )
        for row in rows
    )
    warehouse: Any = PostgresHook("warehouse").get_conn()
    warehouse.cursor().executemany(UPSERT, records)
    warehouse.commit()


if __name__ == "__main__":
    # The hook has no emulator option, so patch its authentication and connect its channel to the fake server.
    channel = grpc.insecure_channel(os.environ["GOOGLE_ADS_EMULATOR_HOST"], [("grpc.max_receive_message_length", -1)])
    with (
        patch("google.ads.googleads.oauth2.get_credentials", return_value=AnonymousCredentials()),
        patch("google.api_core.grpc_helpers.create_channel", return_value=channel),
    ):
        load_query(date.fromisoformat(sys.argv[1]))
