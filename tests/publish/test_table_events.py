from airflow.sdk import Asset

from tests.support import make_march_date
from webfunnel.publish.table_events import mark_events_emitted, read_table_events
from webfunnel.settings import read_settings_file
from webfunnel.warehouse.db import open_warehouse


def test_an_event_has_the_dates_that_changed_since_the_last_recorded_event(publisher):
    def read_events(*, mark_emitted=True):
        events, change_ids = read_table_events(db, "google_ads")
        if mark_emitted:
            mark_events_emitted(db, change_ids, read_settings_file(publisher.pipeline))
        return events

    warehouse, dates = publisher.warehouse, [make_march_date(day) for day in (1, 2, 3)]
    publisher.configure()
    warehouse.add_step()
    publisher.insert_cost(dates[0], 1)
    publisher.insert_cost(dates[1], 2)
    with open_warehouse(warehouse.connect, warehouse.schema) as db:
        uri = f"postgres://127.0.0.1:{db.connection.info.port}/warehouse/{db.schema}/ads_campaign_daily"
        assert Asset(uri).uri == uri
        assert read_events() == [(uri, dates[:2], True)]
        assert read_events() == []
        warehouse.execute_sql("delete from ads_campaign_daily where cost = 2")
        assert read_events(mark_emitted=False) == [(uri, dates[1:2], False)]
        publisher.insert_cost(dates[2], 3)
        assert read_events() == [(uri, dates[1:], False)]
        warehouse.execute_sql("truncate ads_campaign_daily")
        assert read_events() == [(uri, [], True)]
    assert warehouse.execute_sql("table redshift_due") == []
