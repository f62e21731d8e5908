import pytest
from google.analytics.data_v1beta import RunReportResponse
from hypothesis import given
from hypothesis import strategies as st

from sandbox.events import Event
from tests.support import make_march_date
from webfunnel.ga4.pages import decode_page
from webfunnel.problems import Problem, RetryableError

PAGES = {"dimensions": ["date", "pagePath"], "metrics": ["eventCount"], "page_size": 10}


def generate_page_views(numbers, day=17):
    return [Event(make_march_date(day), "a", page=f"/{number:03}") for number in numbers]


def is_page_two(call):
    return call.method == "RunReport" and call.reports[0].offset == 10


@pytest.mark.parametrize(("row_count", "offsets"), [(25, [0, 10, 20]), (20, [0, 10]), (1, [0])])
def test_pages_are_sorted_by_every_dimension_and_follow_the_row_count(funnel, reports, row_count, offsets):
    funnel.set_events(generate_page_views(range(row_count)))
    reports.define(**PAGES)
    reports.run_jobs()
    assert len(reports.read_rows("page_path")) == row_count
    assert [request.offset for request in reports.list_requests()] == offsets
    assert [order.dimension.dimension_name for order in reports.list_requests()[0].order_bys] == ["date", "pagePath"]


@pytest.mark.parametrize("failure", ["repeat_page", "truncated_response"])
@pytest.mark.parametrize("limit", [0, 100])
def test_persistent_pagination_error_fails_before_the_write(funnel, reports, failure, limit):
    funnel.set_events(generate_page_views(range(25)))
    reports.define(**PAGES, limit=limit)
    reports.run_jobs()
    funnel.set_events(generate_page_views(range(1, 30)))
    funnel.ga.calls.clear()
    funnel.ga.inject_failure(failure, times=None, when=is_page_two)
    with pytest.raises(RetryableError, match="page_size"):
        reports.run_jobs()
    assert reports.read_rows("page_path") == [(f"/{number:03}",) for number in range(25)]
    assert len(reports.list_requests()) < 20


@pytest.mark.parametrize(
    "new_page_numbers",
    [range(1, 27), [0, *range(1, 25)]],
    ids=["a row is added", "a row is swapped for an earlier one"],
)
def test_result_that_changes_between_pages_is_refetched(funnel, reports, new_page_numbers):
    funnel.set_events(generate_page_views(range(1, 26)))

    def change_events(call):
        if call.method == "RunReport":
            funnel.ga.before_response = None
            funnel.set_events(generate_page_views(new_page_numbers))

    funnel.ga.before_response = change_events
    reports.define(**PAGES)
    reports.run_jobs()
    assert reports.read_rows("page_path") == [(f"/{number:03}",) for number in new_page_numbers]


def test_token_that_expires_on_page_two_is_replaced_once(funnel, reports):
    funnel.set_events(generate_page_views(range(25)))
    reports.define(**PAGES)
    funnel.ga.inject_failure("unauthenticated", when=is_page_two)
    assert reports.run_single_job().rows_changed == 25
    funnel.ga.inject_failure("unauthenticated", times=None, when=is_page_two)
    with pytest.raises(Problem, match="did not accept the credentials"):
        reports.run_jobs()


def test_page_over_the_default_grpc_limit_of_4_mb_is_loaded(funnel, reports):
    funnel.set_events([Event(make_march_date(17), "a", page=f"/{number}/{'x' * 700}") for number in range(6_500)])
    reports.define(dimensions=["date", "pagePath"], metrics=["eventCount"])
    assert reports.run_single_job().rows_changed == 6_500


@given(st.data(), st.integers(0, 3), st.integers(1, 3), st.integers(0, 12))
def test_the_flat_decoding_agrees_with_the_cells_that_were_sent(data, dimensions, metrics, row_count):
    def build_cell_strategy(values, width):
        return st.lists(values, min_size=width, max_size=width)

    rows = [
        (
            data.draw(build_cell_strategy(st.none() | st.text(max_size=3), dimensions)),
            data.draw(build_cell_strategy(st.just("1.5"), metrics)),
        )
        for _ in range(row_count)
    ]
    response = RunReportResponse.pb()(
        dimension_headers=[{"name": f"d{n}"} for n in range(dimensions)],
        metric_headers=[{"name": f"m{n}"} for n in range(metrics)],
        rows=[
            {"dimension_values": [{"value": v} for v in keys], "metric_values": [{"value": v} for v in values]}
            for keys, values in rows
        ],
        row_count=row_count,
        metadata={"time_zone": "Europe/Oslo"},
    )
    page, _ = decode_page(response.SerializeToString(), offset=0, limit=100)
    decoded = [row for block in page.iter_blocks() for row in zip(*block, strict=True)]
    assert decoded == [(*(key or "" for key in keys), *values) for keys, values in rows]
    # Only an unset cell requires the slower row-wise decoding, which returns lists.
    assert isinstance(page.metric_cells, list) == any(None in keys for keys, _ in rows)
    assert (len(page), page.report.time_zone) == (row_count, "Europe/Oslo")
