"""The event store's integrity, and dates of format 1."""

from functools import partial

from sandbox.events import Event
from tests.export_support import slow_on_bigquery
from tests.support import make_march_date
from webfunnel.export import flatten

DAYS = make_march_date(10), make_march_date(11), make_march_date(12)
FORMAT_1_COLUMNS = """
    date event_timestamp batch_page_id batch_ordering_id batch_event_index user_pseudo_id user_id session_id
    session_number event_name page_location page_path page_path_plus_query_string page_title page_referrer host_name
    device_category operating_system browser language_code country region city platform stream_id first_user_source
    first_user_medium first_user_campaign_name session_source session_medium session_campaign_name session_campaign_id
    session_default_channel_group session_google_ads_customer_id session_google_ads_campaign_id
    session_google_ads_ad_group_id transaction_id purchase_revenue params user_properties provisional
    session_source_guessed
"""


def write_purchases(export, days):
    for day in days:
        purchase = Event(day, "ada", "purchase", revenue=5, items=[{"item_name": "Mug"}])
        export.write_source_table(f"events_{day:%Y%m%d}", [purchase])


@slow_on_bigquery
def test_dates_of_format_1_are_reflattened_or_else_kept_with_null_columns(export, monkeypatch):
    expired_day, day = DAYS[:2]
    write_purchases(export, [expired_day, day])
    export.add_query("final", "select date from {{ events }}", mode="append")
    with monkeypatch.context() as patch:
        build_format_1_sql = partial(flatten.build_flatten_sql, selected_columns=FORMAT_1_COLUMNS.split())
        patch.setattr(flatten, "build_flatten_sql", build_format_1_sql)
        export.run_jobs()
    export.execute_sql("update export_follow_ups set row_count = null")
    assert [(row["items"] or None, row["store_format"]) for row in export.read_events()] == [(None, None)] * 2

    export.drop_source_table("events_20260310")
    assert list(export.run_jobs()) == [day]
    rows = export.read_events()
    assert [(row["purchase_revenue"], row["purchase_revenue_usd"], len(row["items"] or ())) for row in rows] == [
        (5, None, 0),
        (5, 5, 1),
    ]
    assert export.read_export_days("store_format") == {expired_day: (1,), day: (2,)}
    assert export.read_store_table("sessions", "date, revenue_usd, engaged, store_format") == [
        (expired_day, None, None, None),
        (day, 5, False, 2),
    ]
    assert export.execute_sql("select row_count from export_follow_ups where name = 'final'") == [(1,), (1,)]
    assert export.run_jobs() == {}


@slow_on_bigquery
def test_lost_partitions_are_rebuilt_or_else_reported(export):
    first_day, second_day = DAYS[0], DAYS[2]
    write_purchases(export, [first_day, second_day])
    export.add_query("final", "select date from {{ events }}", mode="append")
    export.add_query("empty", "select date from {{ events }} where false")
    export.run_jobs()
    export.damage_partition("events", first_day)
    export.damage_partition("final", second_day)
    export.damage_partition("sessions", second_day)
    assert {day: result.rows_changed for day, result in export.run_jobs().items()} == {first_day: 1, second_day: 0}
    for table in ("events", "sessions", "final"):
        assert export.read_store_table(table, "date") == [(first_day,), (second_day,)]

    export.damage_partition("events", first_day)
    export.drop_source_table("events_20260310")
    export.run_jobs()
    assert "The event store has lost 2026-03-10" in export.alerts
