"""Session attributes, also across midnight."""

from datetime import time

import pytest

from sandbox.events import Event
from tests.export_support import slow_on_bigquery
from tests.support import make_march_date
from webfunnel.dates import get_day_range
from webfunnel.export import sessions_load
from webfunnel.export.sessions import SESSION_COLUMNS, select_events
from webfunnel.problems import Problem

DAY, NEXT_DAY = make_march_date(16), make_march_date(17)


def make_event(day, hour, name="page_view", page="/", user="ada", params=(), **options):
    return Event(day, user, name, page, params={"ga_session_id": 1, **dict(params)}, time_of_day=time(hour), **options)


@slow_on_bigquery
def test_session_columns_come_from_the_whole_session(export):
    export.write_source_table(
        "events_20260316",
        [
            make_event(DAY, 22, "scroll", "/earlier", params={"session_engaged": "1"}),
            make_event(DAY, 23, page="/landing"),
            make_event(DAY, 23, page="/a-later-page-of-the-batch"),
        ],
    )
    export.write_source_table(
        "events_20260317",
        [make_event(NEXT_DAY, 0), make_event(NEXT_DAY, 1, "scroll", user="bo"), make_event(NEXT_DAY, 2, user=None)],
    )
    export.run_jobs()
    with export.open_engine() as engine:
        events = select_events(
            lambda date_range, columns: engine.build_events_sql(date_range),
            engine.dialect,
            get_day_range(NEXT_DAY),
            SESSION_COLUMNS,
        )
        rows = engine.fetch_rows(f"select {', '.join(SESSION_COLUMNS)} from {events} order by event_timestamp")
    assert rows == [("/landing", True, DAY), (None, False, NEXT_DAY), (None, None, None)]


def test_a_session_that_crosses_midnight_is_one_row_on_its_first_date(export):
    purchase = {"name": "purchase", "revenue": 10, "transaction_id": "T1"}
    export.write_source_table(
        "events_20260316",
        [
            make_event(DAY, 22, page="/landing", source="google", medium="cpc", params={"engagement_time_msec": 1500}),
            make_event(DAY, 23, **purchase),
        ],
    )
    export.run_jobs()
    export.write_source_table(
        "events_20260317",
        [
            make_event(NEXT_DAY, 0, page="/z", params={"session_engaged": "1"}),
            make_event(NEXT_DAY, 0, page="/exit", user_id="A"),
            make_event(NEXT_DAY, 1, "purchase", revenue=5, transaction_id="(not set)"),
            make_event(NEXT_DAY, 1, "purchase", revenue=5, transaction_id="(not set)"),
            make_event(NEXT_DAY, 9, **purchase, params={"ga_session_id": 2}),
            make_event(NEXT_DAY, 9, **purchase, user="bo"),
            make_event(NEXT_DAY, 9, **purchase, user=None),
        ],
    )
    export.run_jobs()
    columns = """date, user_pseudo_id, user_id, duration_seconds, engaged, engagement_seconds, landing_page, exit_page,
        default_channel_group, events, page_views, transactions, revenue_usd"""
    assert export.read_store_table("sessions", columns) == [
        (DAY, "ada", "A", 3 * 3600, True, 1.5, "/landing", "/exit", "Paid Search", 6, 3, 3, 20),
        (NEXT_DAY, "ada", None, 0, False, 0, None, None, "Direct", 1, 0, 0, 0),
        (NEXT_DAY, "bo", None, 0, False, 0, None, None, "Direct", 1, 0, 1, 10),
    ]
    assert export.run_jobs() == {}


def test_a_backfill_writes_each_date_once_and_a_failing_date_delays_its_neighbours_by_one_run(
    duckdb_export, monkeypatch
):
    export, written_days, write_sessions = duckdb_export, [], sessions_load.write_sessions

    def record_write(engine, table, day):
        written_days.append(day.day)
        write_sessions(engine, table, day)

    monkeypatch.setattr(sessions_load, "write_sessions", record_write)
    for day in (15, 16, 17):
        export.write_source_table(f"events_202603{day}", [Event(make_march_date(day), "ada")])
    (export.directory / "source/events_20260314.json").write_text("{")
    for expected in ([17], [17, 15, 16]):
        with pytest.raises(Problem, match="events_20260314"):
            export.run_jobs()
        assert written_days == expected


def test_a_users_query_named_sessions_keeps_its_table(duckdb_export):
    duckdb_export.add_query("sessions", "select date, 7 as n from {{ events }}")
    duckdb_export.write_source_table("events_20260316", [Event(DAY, "ada")])
    duckdb_export.run_jobs()
    duckdb_export.export_options["queries"] = []
    duckdb_export.run_jobs(start_date=DAY)
    assert duckdb_export.read_store_table("sessions") == [(DAY, 7)]
    assert duckdb_export.read_store_table("webfunnel_sessions", "user_pseudo_id") == [("ada",)]


def test_the_real_shards_give_the_reference_sessions_and_revenue(real_store):
    columns = "count(*), sum(events), sum(page_views), count(default_channel_group)"
    assert real_store.read_store_table("sessions", columns) == [(78_286, 752_385, 242_735, 78_286)]
    with real_store.open_engine() as engine:
        revenue = engine.fetch_rows(
            f"""select device_category, sum(revenue_usd) from '{real_store.directory}/store/sessions/*.parquet'
            where date <= '2021-01-09' group by 1"""
        )
    assert dict(revenue) == {"desktop": 24_306, "mobile": 12_134, "tablet": 829}
