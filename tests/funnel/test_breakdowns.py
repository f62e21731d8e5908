import random
from datetime import date

import pytest

from sandbox.events import Event, make_events
from tests.support import generate_events, list_dates, make_march_date
from webfunnel.ga4 import client
from webfunnel.problems import Problem
from webfunnel.settings.funnels import DEFAULT_BREAKDOWNS

DATES = list_dates(make_march_date(1), make_march_date(17))


def generate_device_events(first=DATES[0], last=date(2026, 4, 30)):
    """Each day, 10 desktop users of whom 3 buy, 4 mobile users of whom 1 buys, and a tablet user who does not."""
    return [
        Event(day, f"{device}{number}", "purchase" if number < buyer_count else "page_view", device=device)
        for day in list_dates(first, last)
        for device, user_count, buyer_count in (("desktop", 10, 3), ("mobile", 4, 1), ("tablet", 1, 0))
        for number in range(user_count)
    ]


@pytest.fixture
def shop(funnel):
    funnel.set_events(generate_device_events())
    funnel.options |= {"funnels": {"breakdowns": ["deviceCategory", "browser"]}, "history_start": DATES[0]}
    funnel.add_step()
    return funnel


def is_breakdown_call(call, dimension="deviceCategory"):
    return any(entry.name == dimension for report in call.reports for entry in report.dimensions)


def read_loaded_dates(funnel, dimension="deviceCategory"):
    statement = "select date from funnel_step_breakdown_days where dimension = %s and not superseded order by date"
    return [day for (day,) in funnel.execute_sql(statement, dimension)]


def read_segments(funnel, day=10, columns="value, visitors", dimension="deviceCategory"):
    statement = f"select {columns} from funnel_breakdown_daily where date = %s and dimension = %s order by step, value"
    return funnel.execute_sql(statement, make_march_date(day), dimension)


def test_view_has_the_conversion_of_every_segment_including_zeros(shop):
    shop.add_step("Visited", "", position=1)
    assert list(shop.run_jobs()) == ["Visited", "Bought"]
    assert read_segments(shop, columns="name, value, visitors, previous_visitors, conversion::float") == [
        ("Visited", "desktop", 10, None, None),
        ("Visited", "mobile", 4, None, None),
        ("Visited", "tablet", 1, None, None),
        ("Bought", "desktop", 3, 10, 0.3),
        ("Bought", "mobile", 1, 4, 0.25),
        ("Bought", "tablet", 0, 1, 0),
    ]
    assert read_segments(shop, 17, "provisional, conversion_from_first::float")[3] == (True, 0.3)
    assert [result.rows_changed for result in shop.run_jobs().values()] == [0, 0]


def test_default_breakdowns_cost_one_call_on_a_normal_day_also_across_months(shop):
    shop.options["funnels"]["breakdowns"] = DEFAULT_BREAKDOWNS
    shop.clock.advance(days=15)
    shop.run_jobs()
    call_counts = []
    for breakdowns in (DEFAULT_BREAKDOWNS, []):
        shop.options["funnels"]["breakdowns"] = breakdowns
        shop.clock.advance(days=1)
        shop.ga.calls.clear()
        assert shop.run_jobs()["Bought"].warnings == []
        call_counts.append(len(shop.ga.calls))
    assert call_counts[0] == call_counts[1] + 1
    assert {read_loaded_dates(shop, dimension)[-1] for dimension in DEFAULT_BREAKDOWNS} == {date(2026, 4, 2)}


def test_history_is_13_weeks_and_a_range_loads_older_dates(shop):
    shop.set_events(generate_device_events(first=date(2025, 11, 1), last=DATES[-1]))
    shop.options["history_start"] = date(2025, 11, 1)
    shop.run_jobs()
    history = list_dates(date(2025, 12, 17), DATES[-1])
    assert (read_loaded_dates(shop), len(history)) == (history, 13 * 7)
    shop.run_jobs(start_date=date(2025, 11, 5), end_date=date(2025, 11, 5))
    shop.run_jobs()
    assert read_loaded_dates(shop) == [date(2025, 11, 5), *history]


def test_added_dimension_and_deleted_rows_are_loaded(shop):
    shop.run_jobs()
    shop.execute_sql("delete from funnel_step_breakdown_visitors where value = 'mobile'")
    shop.run_jobs()
    assert read_segments(shop, 2) == [("desktop", 3), ("mobile", 1)]
    shop.options["funnels"]["breakdowns"] = ["country"]
    shop.run_jobs()
    assert read_loaded_dates(shop, "country") == read_loaded_dates(shop) == DATES


def test_changed_filter_reloads_the_breakdowns_or_excludes_them_from_the_view(shop):
    shop.run_jobs()
    shop.execute_sql("update funnel_steps set ga_filter = ''")
    shop.options["funnels"]["breakdowns"] = ["deviceCategory"]
    shop.run_jobs()
    assert read_segments(shop, 1) == [("desktop", 10), ("mobile", 4), ("tablet", 1)]
    assert read_segments(shop, 1, dimension="browser") == []


def test_empty_response_is_zero_only_where_the_total_is(shop):
    events = [event for event in generate_device_events() if (event.day, event.name) != (DATES[5], "purchase")]
    shop.set_events(events)
    breakdowns = shop.options["funnels"].pop("breakdowns")
    shop.options["funnels"]["breakdowns"] = []
    shop.run_jobs()
    shop.options["funnels"]["breakdowns"] = breakdowns
    shop.set_events([event for event in events if event.day != DATES[2]])
    shop.run_jobs()
    assert read_loaded_dates(shop) == DATES[:2] + DATES[3:]
    shop.set_events([event for event in events if event.day != make_march_date(10)])
    shop.run_jobs()
    assert read_segments(shop) == [("desktop", 3), ("mobile", 1)]


def test_inexact_dimension_keeps_its_final_rows_and_does_not_block_another(shop, monkeypatch):
    shop.run_jobs()
    shop.set_events([*generate_device_events(), *generate_events(DATES[0], DATES[-1], visitors=0, buyers=2)])

    def decode_and_flag_browsers(response, decode=client.decode_report, **options):
        response.metadata.data_loss_from_other_row = response.dimension_headers[-1].name == "browser"
        return decode(response, **options)

    monkeypatch.setattr(client, "decode_report", decode_and_flag_browsers)
    shop.run_jobs()
    assert read_segments(shop) == [("desktop", 5), ("mobile", 1)]
    assert read_segments(shop, 10, "visitors, doubts", "browser") == [(4, [])]
    assert read_segments(shop, 17, "visitors, doubts", "browser") == [(6, ["other_row"])]


def test_quota_reserve_postpones_breakdowns_but_not_totals(shop):
    shop.site.quota.remaining["tokens_per_project_per_hour"] = 1_000
    [warning] = shop.run_jobs()["Bought"].warnings
    assert "reserved for the daily run" in warning
    assert (len(shop.read_daily_visitors(1)), list(filter(is_breakdown_call, shop.ga.calls))) == (17, [])
    shop.clock.advance(hours=2)
    assert (shop.run_jobs()["Bought"].warnings, read_loaded_dates(shop)) == ([], DATES)


@pytest.mark.parametrize("failure", ["internal", "no_access", "nan_metric"])
def test_failing_breakdowns_cost_no_step_its_totals(shop, failure):
    step_ids = [shop.add_step(f"Step {number}") for number in range(3)]
    shop.ga.inject_failure(failure, times=None, when=is_breakdown_call)
    results = shop.run_jobs()
    assert [len(shop.read_daily_visitors(step_id)) for step_id in step_ids] == [17] * 3
    assert [len(result.warnings) for result in results.values()] == [1] * 4
    assert read_loaded_dates(shop) == []


def test_unknown_incompatible_or_oversized_dimension_does_not_block_the_others(shop, monkeypatch):
    shop.options["funnels"]["breakdowns"] = ["contry", "browser", "deviceCategory", "platform"]
    shop.site.incompatible_pairs = {frozenset({"browser", "totalUsers"})}
    unknown, incompatible = shop.run_jobs()["Bought"].warnings
    assert unknown.endswith("'contry', which is not a dimension of the property. Did you mean country?")
    assert incompatible.startswith("The breakdown by browser was not loaded.")
    assert (read_loaded_dates(shop), read_loaded_dates(shop, "browser")) == (DATES, [])
    with shop.open_source() as source:
        assert f"warn Breakdowns: {unknown}" in map(str, source.run_checks())

    pages = [Event(DATES[-1], "reader", "purchase", f"/{number}") for number in range(70)]
    shop.set_events(generate_device_events() + pages)
    shop.options["funnels"]["breakdowns"] = ["pagePath", "country"]
    monkeypatch.setattr(client, "MAX_ROWS", 60)
    [oversized] = shop.run_jobs()["Bought"].warnings
    assert "GA4 has 71 values of pagePath on 2026-03-17" in oversized
    assert read_loaded_dates(shop, "country") == DATES


def test_long_value_with_control_characters_is_stored(shop):
    generator = random.Random(1)
    title = "".join(chr(generator.randrange(0x4E00, 0x9000)) for _ in range(1_500)) + "\t\\"
    event = Event(make_march_date(10), "reader", "purchase", params={"page_title": f"{title}\0"})
    shop.site.set_events(make_events([event]))
    shop.options["funnels"]["breakdowns"] = ["pageTitle"]
    shop.run_jobs()
    assert read_segments(shop, dimension="pageTitle") == [(f"{title}\u2400", 1)]


@pytest.mark.parametrize("breakdowns", [["date"], "country", [f"customEvent:p{number}" for number in range(11)]])
def test_invalid_setting_is_rejected(shop, breakdowns):
    shop.options["funnels"]["breakdowns"] = breakdowns
    with pytest.raises((Problem, ValueError), match=r"funnels\.breakdowns"):
        shop.build_settings()
