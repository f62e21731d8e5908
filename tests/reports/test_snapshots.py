from datetime import UTC, date, datetime

from sandbox.events import Event
from tests.support import generate_events, make_march_date
from webfunnel.loads.day_status import DayStatus

RANGES = [
    {"name": "last week", "start_date": "7daysAgo"},
    {"name": "february", "start_date": "2026-02-01", "end_date": "2026-02-28"},
    {"start_date": "yesterday", "end_date": "today"},
    {"name": "long ago", "start_date": "2016-01-01", "end_date": "2016-01-02"},
]


def generate_page_views(**counts):
    return [
        Event(make_march_date(10), f"user{n}", page=f"/{page}") for page, count in counts.items() for n in range(count)
    ]


def test_each_named_range_has_its_own_request_and_rows(funnel, reports):
    reports.define(metrics=["totalUsers"], date_ranges=RANGES)
    reports.run_jobs()
    assert reports.read_rows("date_range, total_users") == [("date_range_2", 16), ("february", 94), ("last week", 31)]
    assert [len(request.date_ranges) for request in reports.list_requests()] == [1] * 4
    reports.define(metrics=["totalUsers"], date_ranges=RANGES[:1])
    reports.run_jobs()
    assert reports.read_rows("date_range") == [("last week",)]


def test_report_with_a_time_dimension_and_a_range_stores_only_that_range(funnel, reports):
    reports.define(
        dimensions=["date"], metrics=["sessions"], date_ranges=[{"name": "recent", "start_date": "2daysAgo"}]
    )
    reports.run_jobs()
    funnel.clock.advance(days=1)
    assert reports.run_single_job().rows_changed == 2
    assert reports.read_rows("date") == [(make_march_date(17),), (make_march_date(18),)]


def test_limit_keeps_the_top_rows_and_is_replaced_whole(funnel, reports):
    funnel.set_events(generate_page_views(a=1, b=5, c=3, d=3, e=2))
    reports.define(dimensions=["pagePath"], metrics=["totalUsers"], limit=3, page_size=2)
    reports.run_jobs()
    assert reports.read_rows("page_path") == [("/b",), ("/c",), ("/d",)]
    assert [(request.offset, request.limit) for request in reports.list_requests()] == [(0, 2), (2, 1)]
    funnel.set_events(generate_page_views(a=9, b=5, c=3, d=3))
    reports.run_jobs()
    assert reports.read_rows("page_path") == [("/a",), ("/b",), ("/c",)]


def test_order_by_several_fields_ascending_and_descending(funnel, reports):
    funnel.set_events(generate_page_views(a=1, b=5, c=1, d=1))
    reports.define(dimensions=["pagePath"], metrics=["totalUsers"], order_by=["total_users", "pagePath desc"], limit=2)
    reports.run_jobs()
    assert reports.read_rows("page_path") == [("/c",), ("/d",)]


def test_dimension_and_metric_filters_as_text_and_as_a_tree(funnel, reports):
    funnel.set_events(generate_page_views(a=1, b=5, c=3, d=3, e=9))
    reports.define(
        dimensions=["pagePath"],
        metrics=["totalUsers"],
        dimension_filter={"not": {"or": ["pagePath==/c", {"field": "pagePath", "ends_with": "z"}]}},
        metric_filter={"field": "totalUsers", "between": ["2", "9"]},
        filter="totalUsers!=9",
    )
    reports.run_jobs()
    assert reports.read_rows("page_path") == [("/b",), ("/d",)]


def test_snapshot_is_never_sliced_and_its_sampling_is_stored(funnel, reports):
    funnel.site.sample_above_events = 100
    reports.define(dimensions=["date"], metrics=["totalUsers"], limit=5)
    assert "sampled" in reports.run_single_job().quality_flags
    assert reports.list_requested_ranges() == [("2026-02-01", "2026-03-17")]
    assert reports.read_rows("doubts", table="ga4_report_days") == [(["provisional", "sampled"],)]


def test_empty_response_empties_the_snapshot_only_with_coverage(funnel, reports):
    reports.define(dimensions=["eventName"], metrics=["totalUsers"], filter="eventName==purchase")
    reports.run_jobs()
    funnel.set_events([])
    assert list(reports.run_single_job().days) == [DayStatus.PENDING]
    assert len(reports.read_rows("event_name")) == 1
    funnel.set_events(generate_events(buyers=0))
    reports.run_jobs()
    assert reports.read_rows("event_name") == []


def test_runs_for_past_dates_do_not_replace_a_newer_snapshot(reports):
    reports.define(dimensions=["date"], metrics=["sessions"], date_ranges=[{"start_date": "yesterday"}])
    reports.run_jobs()
    past = datetime(2026, 2, 10, tzinfo=UTC)
    assert list(reports.run_single_job(logical_time=past).days) == [DayStatus.STALE_FETCH]
    assert (
        reports.run_jobs(
            logical_time=past, is_backfill=True, start_date=make_march_date(1), end_date=make_march_date(17)
        )
        == {}
    )
    assert reports.read_rows("date") == [(make_march_date(17),)]


def test_range_of_a_monthly_report_is_widened_to_whole_months(reports):
    ranges = [{"start_date": "2026-02-10", "end_date": "2026-02-11"}]
    reports.define(dimensions=["yearMonth"], metrics=["totalUsers"], date_ranges=ranges)
    reports.run_jobs()
    assert reports.read_rows("year_month, total_users") == [(date(2026, 2, 1), 94)]


def test_truncated_fixed_range_keeps_its_rows_and_a_relative_one_is_flagged(funnel, reports):
    ranges = [RANGES[1], {"name": "recent", "start_date": "45daysAgo"}]
    reports.define(metrics=["totalUsers"], filter="eventName==purchase", date_ranges=ranges)
    reports.run_jobs()
    funnel.site.retained_from = date(2026, 2, 11)
    assert "partial" in reports.run_single_job().quality_flags
    assert reports.read_rows("date_range, total_users") == [("february", 3 * 28), ("recent", 3 * 35)]


def test_range_that_ga_no_longer_has_keeps_its_other_rows_until_it_is_removed(funnel, reports):
    def define_ranges(*ranges):
        reports.define(dimensions=["hour", "pagePath"], metrics=["eventCount"], date_ranges=ranges)

    def read_other_rows():
        return reports.read_rows("date_range", table="ga4_other_rows")

    days = (date(2026, 2, 10), make_march_date(16))
    events = [Event(day, f"user{n}", page=f"/{n}") for day in days for n in range(20)]
    funnel.set_events(events)
    funnel.site.other_row = True
    define_ranges(*RANGES[:2])
    reports.run_jobs()
    funnel.set_events(events[20:])
    reports.run_jobs()
    assert read_other_rows() == [("february",), ("last week",)]
    define_ranges(RANGES[0])
    reports.run_jobs()
    assert read_other_rows() == [("last week",)]


def test_future_range_is_pending(reports):
    reports.define(metrics=["sessions"], date_ranges=[{"start_date": "2026-12-01", "end_date": "2026-12-31"}])
    assert list(reports.run_single_job().days) == [DayStatus.PENDING]
