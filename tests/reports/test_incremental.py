from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from sandbox.events import Event, make_events
from tests.reports.conftest import is_page_call
from tests.support import PROPERTY_ID, generate_events, list_dates, make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.problems import Problem, RetryAfterError

EVENTS = {"dimensions": ["date", "eventName"], "metrics": ["totalUsers"]}
FEBRUARY_1 = date(2026, 2, 1)


def test_history_once_then_a_lookback_of_14_days(funnel, reports):
    reports.define(**EVENTS)
    assert reports.run_single_job().summary == "report_test: 90 rows fetched, 90 changed"
    funnel.set_events(generate_events(buyers=4))
    assert reports.run_single_job().rows_changed == 14
    assert reports.list_requested_ranges() == [("2026-02-01", "2026-03-17"), ("2026-03-04", "2026-03-17")]
    assert reports.read_rows("property_id, date, total_users", "event_name = 'purchase'") == [
        (PROPERTY_ID, day, 4 if day >= make_march_date(4) else 3) for day in list_dates(FEBRUARY_1, make_march_date(17))
    ]


def test_unchanged_rows_are_not_rewritten(reports):
    reports.define(**EVENTS)
    reports.run_jobs()
    original_rows = reports.read_rows("date, event_name, xmin::text, ctid::text, loaded_at")
    assert reports.run_single_job(start_date=FEBRUARY_1).rows_changed == 0
    assert reports.read_rows("date, event_name, xmin::text, ctid::text, loaded_at") == original_rows


def test_key_absent_from_the_response_is_deleted_only_within_the_lookback(funnel, reports):
    reports.define(dimensions=["date", "sessionSource"], metrics=["sessions"])
    funnel.set_events(
        [Event(day, "a", source="(data not available)") for day in (make_march_date(1), make_march_date(16))]
    )
    reports.run_jobs()
    funnel.set_events([Event(day, "a", source="google") for day in (make_march_date(1), make_march_date(16))])
    reports.run_jobs()
    assert reports.read_rows("date, session_source") == [
        (make_march_date(1), "(data not available)"),
        (make_march_date(16), "google"),
    ]


def test_empty_response_deletes_rows_only_on_dates_with_coverage(funnel, reports):
    reports.define(**EVENTS, filter="eventName==purchase")
    reports.run_jobs()
    funnel.set_events([])
    assert (reports.run_single_job().rows_changed, len(reports.read_rows("date"))) == (0, 45)
    funnel.set_events([event for event in generate_events(buyers=0) if event.day != make_march_date(10)])
    funnel.ga.calls.clear()
    reports.run_jobs()
    assert reports.read_rows("date", "date >= '2026-03-03'") == [(make_march_date(3),), (make_march_date(10),)]
    assert len(reports.list_requests()) == 1


def test_truncated_dates_keep_their_rows(funnel, reports):
    reports.define(**EVENTS, filter="eventName==purchase")
    reports.run_jobs()
    funnel.site.retained_from = make_march_date(1)
    assert reports.run_single_job(start_date=FEBRUARY_1).days[DayStatus.RETAINED] == [
        DateRange(FEBRUARY_1, date(2026, 2, 28))
    ]
    assert len(reports.read_rows("date")) == 45


def test_column_types_follow_the_metadata_and_currency_is_exact(funnel, reports):
    event_time = time(13, 45)
    funnel.set_events(
        [
            Event(make_march_date(17), user, "purchase", revenue=amount, time_of_day=event_time)
            for user, amount in [("a", 0.1), ("b", 0.2)]
        ]
    )
    funnel.site.currency = "EUR"
    reports.define(
        dimensions=["date", "dateHourMinute", "hour", "yearMonth", "eventName"],
        metrics=["sessions", "purchaseRevenue", "eventsPerSession"],
    )
    reports.run_jobs()
    assert reports.read_column_types() == {
        "property_id": "bigint",
        "date": "date",
        "date_hour_minute": "timestamp without time zone",
        "hour": "bigint",
        "year_month": "date",
        "event_name": "text",
        "sessions": "numeric",
        "purchase_revenue": "numeric",
        "events_per_session": "double precision",
        "currency": "text",
        "loaded_at": "timestamp with time zone",
    }
    assert reports.read_rows("date_hour_minute::text, hour, year_month, round(purchase_revenue, 9), currency") == [
        ("2026-03-17 13:45:00", 13, make_march_date(1), Decimal("0.3"), "EUR")
    ]


def test_columns_take_a_name_a_type_and_a_format(funnel, reports):
    params = {"due": "31/01/2027", "seats": "007", "trial": "TRUE"}
    events = [
        Event(make_march_date(17), "a", "purchase", params=params, revenue=1.005),
        Event(make_march_date(17), "b"),
    ]
    funnel.ga.add_property(PROPERTY_ID, make_events(events), custom_dimensions=list(params))
    reports.define(
        dimensions=[
            {"name": "date", "column": 'the "day"', "type": "text", "format": "%d.%m.%Y"},
            {"name": "customEvent:due", "type": "date", "format": "%d/%m/%Y"},
            {"name": "customEvent:seats", "column": "seats", "type": "integer"},
            {"name": "customEvent:trial", "column": "trial", "type": "boolean"},
        ],
        metrics=[{"name": "purchaseRevenue", "format": "0.0"}, {"name": "eventCount", "type": "integer"}],
    )
    reports.run_jobs()
    assert reports.run_single_job().rows_changed == 0
    assert reports.read_rows('"the ""day""", custom_event_due, seats, trial, purchase_revenue::text, event_count') == [
        ("17.03.2026", date(2027, 1, 31), 7, True, "1.0", 1),
        ("17.03.2026", None, None, None, "0.0", 1),
    ]


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        (["7", "many"], "'many' for customEvent:seats does not fit"),
        (["7", "07"], "would be equal in custom_event_seats"),
    ],
)
def test_value_that_does_not_fit_its_type_is_named_and_nothing_is_written(funnel, reports, values, expected_message):
    events = [Event(make_march_date(17), value, params={"seats": value}) for value in values]
    funnel.ga.add_property(PROPERTY_ID, make_events(events), custom_dimensions=["seats"])
    reports.define(dimensions=["date", {"name": "customEvent:seats", "type": "integer"}], metrics=["sessions"])
    with pytest.raises(Problem, match=expected_message):
        reports.run_jobs()
    assert reports.read_column_types() == {}


def test_fraction_in_an_integer_metric_is_stored_unless_the_column_is_declared_integer(funnel, reports):
    events = make_events([Event(make_march_date(17), "a", params={"score": 12.5})])
    funnel.ga.add_property(PROPERTY_ID, events, custom_metrics={"score": "TYPE_INTEGER"})
    reports.define(dimensions=["date"], metrics=["customEvent:score"])
    reports.run_jobs()
    assert reports.read_rows("custom_event_score") == [(Decimal("12.5"),)]
    reports.define(dimensions=["date"], metrics=[{"name": "customEvent:score", "type": "integer"}])
    with pytest.raises(Problem, match=r"'12\.5' for customEvent:score does not fit"):
        reports.run_jobs()
    assert reports.read_rows("custom_event_score") == [(Decimal("12.5"),)]


@pytest.mark.parametrize("failure", [None, "unset_cell"])
def test_text_is_stored_verbatim_and_empty_differs_from_not_set(funnel, reports, failure):
    titles = ["", "\\N", "a\tb\nc\rd\\e", "\\.", "'); drop table x; --", "日本語 🛒", " padded "]
    funnel.set_events(
        [Event(make_march_date(17), "a", params={"page_title": title}) for title in titles]
        + [Event(make_march_date(17), "a")]
    )
    if failure:
        funnel.ga.inject_failure(failure, times=None)
    reports.define(dimensions=["date", "pageTitle"], metrics=["eventCount"])
    assert (reports.run_single_job().rows_changed, reports.run_single_job().rows_changed) == (8, 0)
    assert sorted(title for (title,) in reports.read_rows("page_title")) == sorted([*titles, "(not set)"])


@pytest.mark.parametrize(
    ("dimension", "expected_range", "first_row"),
    [
        ("yearMonth", ("2026-03-01", "2026-03-31"), (make_march_date(1), 10 + 3 * 31)),
        ("isoYearIsoWeek", ("2026-03-09", "2026-03-15"), (make_march_date(9), 10 + 3 * 7)),
        ("yearWeek", ("2026-03-08", "2026-03-14"), (make_march_date(8), 10 + 3 * 7)),
        ("year", ("2026-01-01", "2026-04-19"), (2026, 10 + 3 * 78)),
    ],
)
def test_weeks_and_months_are_fetched_whole_with_only_the_configured_dimensions(
    funnel, reports, dimension, expected_range, first_row
):
    funnel.clock.now = datetime(2026, 4, 20, tzinfo=UTC)
    reports.define(dimensions=[{"name": dimension, "column": "period"}], metrics=["totalUsers"])
    reports.run_jobs(start_date=make_march_date(12), end_date=make_march_date(13))
    assert [field.name for field in reports.list_requests()[0].dimensions] == [dimension]
    assert (reports.list_requested_ranges(), reports.read_rows("period, total_users")) == (
        [expected_range],
        [first_row],
    )


def test_hourly_report_is_replaced_by_day(funnel, reports):
    reports.define(dimensions=["dateHour"], metrics=["eventCount"])
    funnel.set_events([Event(day, "a", time_of_day=time(9)) for day in (make_march_date(1), make_march_date(17))])
    reports.run_jobs()
    funnel.set_events([Event(day, "a", time_of_day=time(10)) for day in (make_march_date(1), make_march_date(17))])
    reports.run_jobs()
    assert reports.read_rows("date, date_hour::text") == [
        (make_march_date(1), "2026-03-01 09:00:00"),
        (make_march_date(17), "2026-03-17 10:00:00"),
    ]


def test_sampled_response_is_refetched_in_shorter_ranges(funnel, reports):
    funnel.site.sample_above_events = 13 * 8
    reports.define(**EVENTS)
    assert "sampled" not in reports.run_single_job().quality_flags
    assert set(reports.read_rows("event_name, total_users")) == {("page_view", 10), ("purchase", 3)}


def test_sampled_month_is_not_split_and_its_flag_is_stored(funnel, reports):
    funnel.site.sample_above_events = 13 * 8
    reports.define(dimensions=["yearMonth"], metrics=["totalUsers"])
    assert reports.run_single_job().quality_flags["sampled"] == [DateRange(FEBRUARY_1, make_march_date(17))]
    assert reports.list_requested_ranges()[1:] == [("2026-02-01", "2026-02-28"), ("2026-03-01", "2026-03-17")]
    assert reports.read_rows("table_name, doubts", "date = '2026-02-10'", "ga4_report_days") == [
        ("report_test", ["sampled"])
    ]


def test_other_in_a_date_is_never_given_a_real_date_and_the_loss_is_recorded(funnel, reports):
    funnel.set_events(
        [Event(day, f"user{n}", page=f"/{n}") for day in (make_march_date(16), make_march_date(17)) for n in range(20)]
    )
    funnel.site.other_row = True
    reports.define(dimensions=["date", "pagePath"], metrics=["eventCount"])
    result = reports.run_single_job(start_date=make_march_date(16))
    assert reports.read_rows("date", "page_path = '/0'") == [
        (make_march_date(16),),
        (make_march_date(17),),
    ]
    assert len(reports.read_rows("date")) == 36
    assert reports.read_rows("first_day, dimensions ->> 'date', metrics", table="ga4_other_rows") == [
        (day, "(other)", {"eventCount": "2"}) for day in (make_march_date(16), make_march_date(17))
    ]
    assert result.quality_flags["other_row"] == [DateRange(make_march_date(16), make_march_date(17))]
    assert "ga4_other_rows" in result.warnings[0]
    funnel.site.other_row = False
    reports.run_jobs(start_date=make_march_date(16))
    assert (len(reports.read_rows("date")), reports.read_rows("report", table="ga4_other_rows")) == (40, [])


def test_metric_that_the_role_hides_is_an_error_not_zeros(funnel, reports):
    funnel.site.restricted_metrics = {"purchaseRevenue"}
    reports.define(dimensions=["date"], metrics=["sessions", "purchaseRevenue"])
    with pytest.raises(Problem, match="hides purchaseRevenue"):
        reports.run_jobs()
    assert reports.read_column_types() == {}


def test_deprecated_field_name_warns_and_keeps_its_column(reports):
    reports.define(dimensions=["date"], metrics=["conversions"])
    assert reports.run_single_job().warnings == [
        "GA now calls conversions keyEvents. Write {name: keyEvents, column: conversions}."
    ]
    reports.define(dimensions=["date"], metrics=[{"name": "keyEvents", "column": "conversions"}])
    result = reports.run_single_job()
    assert (result.warnings, result.rows_changed, set(reports.read_rows("conversions"))) == ([], 0, {(3,)})


def test_each_property_has_its_rows_its_calendar_and_its_history(funnel, reports):
    funnel.clock.now = datetime(2026, 3, 18, 2, tzinfo=UTC)
    funnel.ga.add_property(456, make_events(generate_events(buyers=7)), time_zone="America/Los_Angeles")
    reports.define(**EVENTS)
    reports.run_jobs()
    reports.define(**EVENTS, property_id=[PROPERTY_ID, 456])
    assert list(reports.run_jobs()) == ["test (123)", "test (456)"]
    statement = "select property_id, min(date), max(date), min(total_users) from report_test group by 1 order by 1"
    assert funnel.execute_sql(statement) == [
        (PROPERTY_ID, FEBRUARY_1, make_march_date(17), 3),
        (456, FEBRUARY_1, make_march_date(16), 7),
    ]


def test_quota_error_on_a_later_page_commits_nothing(funnel, reports):
    reports.define(**EVENTS, page_size=40)
    funnel.ga.inject_failure("hourly_quota", when=lambda call: is_page_call(call) and call.reports[0].offset == 80)
    with pytest.raises(RetryAfterError):
        reports.run_jobs()
    assert reports.read_column_types() == {}


def test_fetch_is_dropped_if_the_settings_change_meanwhile(funnel, reports):
    reports.define(**EVENTS)
    funnel.ga.before_response = lambda call: (
        is_page_call(call) and reports.define(dimensions=["date"], metrics=["sessions"])
    )
    assert reports.run_single_job().warnings == [DEFINITION_CHANGED_WARNING]
    assert reports.read_column_types() == {}


def test_slow_fetch_never_overwrites_a_later_one(funnel, reports):
    reports.define(**EVENTS)

    def run_newer_load(call):
        if is_page_call(call):
            funnel.ga.before_response = None
            funnel.set_events(generate_events(buyers=0))
            reports.run_jobs(start_date=make_march_date(10), end_date=make_march_date(10))

    funnel.ga.before_response = run_newer_load
    reports.run_jobs()
    assert reports.read_rows("date", "event_name = 'purchase' and date between '2026-03-09' and '2026-03-11'") == [
        (make_march_date(9),),
        (make_march_date(11),),
    ]


def test_server_error_on_a_chunk_is_retried(funnel, reports):
    funnel.set_events(generate_events(date(2025, 3, 1), visitors=1))
    reports.define(**EVENTS, history_start="2025-03-01")
    funnel.ga.inject_failure("unavailable", when=is_page_call)
    assert reports.run_single_job().rows_changed == 2 * 382
    assert reports.list_requested_ranges()[:3] == [("2025-12-15", "2026-03-17")] * 2 + [("2025-09-13", "2025-12-14")]


def test_backfill_fetches_exactly_its_range(reports):
    reports.define(**EVENTS)
    reports.run_jobs(is_backfill=True, start_date=date(2026, 2, 10), end_date=date(2026, 2, 12))
    assert reports.list_requested_ranges() == [("2026-02-10", "2026-02-12")]
