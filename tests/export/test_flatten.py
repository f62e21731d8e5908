from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sandbox.events import Event, make_events
from sandbox.export import convert_to_intraday
from sandbox.shop import generate_shop_events
from tests.export_support import replace_columns, slow_on_bigquery
from tests.support import make_march_date
from webfunnel.problems import Problem

DAY = make_march_date(17)


def flatten_events(export, events, columns="*"):
    export.write_source_table("events_20260317", events)
    export.run_jobs()
    return export.read_events(columns)


def get_pairs(row, column="params"):
    return {pair["key"]: pair["value"] for pair in row[column]}


def test_dimensions_have_their_data_api_meaning(export):
    pages = ["", "?a=1", "/Shop/%C3%A4?x=/y#top", "/a#b?c"]
    events = [Event(DAY, "ada", page=page, host="www.shop.example", source="google", medium="cpc") for page in pages]
    rows = flatten_events(export, events)
    assert [row["page_path"] for row in rows] == ["/", "/", "/Shop/%C3%A4", "/a"]
    assert [row["page_path_plus_query_string"] for row in rows] == ["/", "/?a=1", "/Shop/%C3%A4?x=/y", "/a"]
    expected = {"date": DAY, "host_name": "www.shop.example", "platform": "web", "session_source": "google"}
    expected |= {"session_number": 1, "session_id": str(DAY.toordinal() * 1000 + 1), "session_source_guessed": False}
    assert expected.items() <= rows[0].items()


def test_a_value_is_read_from_any_typed_field_and_a_repeated_key_gives_its_first(export):
    typed_values = [{"string_value": "a"}, {"int_value": 7}, {"double_value": 2.0}, {"float_value": 0.5}, {}]
    params = [{"key": f"p{number}", "value": value} for number, value in enumerate(typed_values)]
    params += [{"key": "page_title", "value": {"string_value": title}} for title in ("first", "second")]
    params += [{"key": key, "value": {"string_value": "12"}} for key in ("ga_session_id", "batch_page_id")]
    events = replace_columns(make_events([Event(DAY, "ada")]), event_params=[params], batch_page_id=[None])
    [row] = flatten_events(export, replace_columns(events, user_properties=[params[:2]]))
    assert get_pairs(row) == {"p0": "a", "p1": "7", "p2": "2", "p3": "0.5", "p4": None, "batch_page_id": "12"}
    assert get_pairs(row, "user_properties") == {"p0": "a", "p1": "7"}
    assert (row["page_title"], row["session_id"], row["batch_page_id"], row["page_path"]) == ("first", "12", 12, None)


def test_only_identical_rows_are_dropped_and_events_without_a_user_are_counted(export):
    events = make_events([Event(DAY, "ada"), Event(DAY, None), Event(DAY, ""), Event(DAY, "bo")])
    duplicate = events.slice(3)
    differs_in_an_unread_column = replace_columns(duplicate, is_active_user=[False])
    rows = flatten_events(
        export, pa.concat_tables([events, events.slice(0, 2), duplicate, differs_in_an_unread_column])
    )
    assert [row["user_pseudo_id"] for row in rows] == ["ada", None, None, "bo", "bo"]
    assert export.read_export_days("events, events_without_user, duplicates") == {DAY: (5, 2, 3)}


def test_an_old_shard_beside_a_new_one_gives_nulls_for_what_it_lacks(export):
    old = make_events([Event(make_march_date(16), "ada")]).select(["event_date", "event_timestamp", "event_name"])
    export.write_source_table("events_20260316", old)
    old_row, new_row = flatten_events(export, [Event(DAY, "ada")])
    assert (old_row["event_name"], old_row["country"], old_row["params"], new_row["country"]) == (
        "page_view",
        None,
        [],
        "Germany",
    )


def test_without_the_last_click_record_a_session_takes_its_first_source(export):
    events = [
        Event(DAY, "ada", "session_start", source="first touch"),
        Event(DAY, "ada", params={"source": "newsletter", "medium": "email"}),
        Event(DAY, "ada", session_number=2),
        Event(DAY, "bo", page="/?gclid=abc", params={"source": "google", "medium": "organic"}),
        Event(DAY, None, params={"source": "bing"}),
    ]
    rows = flatten_events(export, convert_to_intraday(make_events(events)), "session_source, session_medium")
    assert [tuple(row.values()) for row in rows] == [
        ("newsletter", "email"),
        ("newsletter", "email"),
        ("(direct)", "(none)"),
        ("google", "cpc"),
        (None, None),
    ]
    assert export.read_export_days("session_sources") == {DAY: ("approximate",)}


def test_items_revenue_and_app_fields_are_stored(export):
    item = {"item_name": "Mug", "item_list_index": "3", "quantity": 2, "item_revenue_in_usd": 11.0}
    item["item_params"] = [{"key": "size", "value": {"int_value": 4}}]
    params = {"currency": "EUR", "firebase_screen": "Cart", "engagement_time_msec": 20, "session_engaged": 1}
    purchase = Event(DAY, "ada", revenue=10, revenue_usd=11, params=params, items=[item, {}], app_version="1.2")
    row, plain_row = flatten_events(export, [purchase, Event(DAY, "bo")])
    expected = {"purchase_revenue": 10, "purchase_revenue_usd": 11, "currency_code": "EUR", "app_version": "1.2"}
    expected |= {"screen_name": "Cart", "engagement_time_msec": 20, "session_engaged": True, "store_format": 2}
    assert expected.items() <= row.items()
    assert [{name: value for name, value in item.items() if value} for item in row["items"]] == [
        {"item_name": "Mug", "item_list_position": "3", "quantity": 2, "item_revenue_usd": 11}
        | {"params": [{"key": "size", "value": "4"}]},
        {},
    ]
    assert (plain_row["items"], plain_row["session_engaged"]) == ([], False)


@slow_on_bigquery
def test_an_inferred_source_prefers_a_campaign_and_reads_the_url(export):
    organic = {"source": "google", "medium": "organic", "campaign": "(organic)"}
    sessions = [
        ([{"page": "/?gclid=a"}, {"params": {"gclid": "a", "campaign": "spring"}}], "google cpc spring Paid Search"),
        ([{"page": "/?gbraid=a&utm_campaign=app", "params": organic}], "google cpc app Paid Search"),
        ([{"page": "/?wbraid=a"}], "google cpc (not set) Paid Search"),
        ([{"page": "/?dclid=a"}], "dv360 cpm (not set) Display"),
        ([{"page": "/?srsltid=a"}], "google organic (not set) Organic Search"),
        ([{"page": "/?utm_source=news&utm_medium=email&utm_campaign=f%C3%BCr+%2Bö#x"}], "news email für +ö Email"),
        ([{"page": "/?utm_source=news&gclid="}], "news (not set) (not set) Unassigned"),
        ([{"page": "/?not_utm_source=news"}], "(direct) (none) (direct) Direct"),
    ]
    events = [Event(DAY, f"user{n}", **options) for n, (rows, _) in enumerate(sessions) for options in rows]
    columns = "session_source, session_medium, session_campaign_name, session_default_channel_group"
    rows = flatten_events(export, convert_to_intraday(make_events(events)), columns)
    assert [" ".join(row.values()) for row in rows] == [expected for rows, expected in sessions for _ in rows]


@slow_on_bigquery
def test_the_channel_group_follows_googles_rules_where_the_export_has_none(export):
    channels = {
        ("(direct)", "(none)", "(direct)"): "Direct",
        ("google", "cpc", "Cross-Network 1"): "Cross-network",
        ("google", "cpc", "shopping_de"): "Paid Shopping",
        ("Bing", "PPC", "brand"): "Paid Search",
        ("l.facebook.com", "paid_social", "a"): "Paid Social",
        ("youtube.com", "cpv", "a"): "Paid Video",
        ("news", "cpm", "a"): "Display",
        ("news", "banner", "a"): "Display",
        ("news", "retargeting", "workshop"): "Paid Other",
        ("amazon.co.uk", "referral", "a"): "Organic Shopping",
        ("t.co", "referral", "a"): "Organic Social",
        ("news", "web video", "a"): "Organic Video",
        ("uk.search.yahoo.com", "referral", "a"): "Organic Search",
        ("mail.google.com", "referral", "a"): "Referral",
        ("notfacebook.com", "link", "a"): "Referral",
        ("news", "e-mail", "a"): "Email",
        ("news", "affiliate", "a"): "Affiliates",
        ("news", "audio", "a"): "Audio",
        ("sms", "text", "a"): "SMS",
        ("news", "web_push", "a"): "Mobile Push Notifications",
        ("news", "print", "a"): "Unassigned",
    }
    events = [Event(DAY, "ada", source=source, medium=medium, campaign=name) for source, medium, name in channels]
    rows = flatten_events(export, events, "session_default_channel_group, channel_group_derived")
    assert [tuple(row.values()) for row in rows] == [(channel, True) for channel in channels.values()]


def test_rows_of_another_date_are_reported_and_a_misnamed_table_is_rejected(duckdb_export):
    duckdb_export.write_source_table("events_20260317", [Event(DAY, "ada"), Event(make_march_date(16), "bo")])
    assert "another event_date, which are stored under 2026-03-17: 1." in duckdb_export.run_jobs()[DAY].warnings[0]
    duckdb_export.write_source_table("events_20260317", [Event(make_march_date(16), "bo")])
    with pytest.raises(Problem, match="holds events of 2026-03-16, and none of 2026-03-17"):
        duckdb_export.run_jobs()
    assert len(duckdb_export.read_events()) == 2


def test_both_engines_produce_the_same_rows_for_the_shop(duckdb_export, bigquery_export):
    events = generate_shop_events(DAY, DAY)
    rows = flatten_events(duckdb_export, events)
    assert len(rows) == len(events)
    assert rows == flatten_events(bigquery_export, events)


def test_the_real_shards_give_the_reference_counts(real_store):
    with real_store.open_engine() as engine:
        [counts] = engine.fetch_rows(
            f"""select count(*), count(distinct user_pseudo_id), count(distinct (user_pseudo_id, session_id)),
                countif(event_name = 'page_view'), countif(event_name = 'purchase'), countif(tied > 1)
            from (select *, count(*) over (partition by user_pseudo_id, event_timestamp) as tied
                from '{real_store.directory}/store/events/*.parquet')"""
        )
    assert counts == (752_385, 65_806, 78_286, 242_735, 668, 468_683)
    assert sum(events for (events,) in real_store.read_export_days("events").values()) == 752_385


def test_a_real_shard_gives_the_same_rows_on_both_engines(shared_data, duckdb_export, bigquery_export):
    shard, rows = pq.read_table(shared_data / "ga4-export/merch-store/events_20210101.parquet"), []
    for export in (duckdb_export, bigquery_export):
        export.write_source_table("events_20210101", shard)
        export.run_jobs(start_date=date(2021, 1, 1))
        rows.append(export.read_events())
    assert len(rows[0]) == len(shard)
    assert [
        (name, duckdb_row[name], bigquery_row[name])
        for duckdb_row, bigquery_row in zip(*rows, strict=True)
        for name in duckdb_row
        if duckdb_row[name] != bigquery_row[name]
    ][:3] == []
