import json
from datetime import UTC, date, datetime

import pytest

from sandbox.events import Event, make_events
from tests.support import PROPERTY_ID, generate_events, is_step_call, list_dates, make_march_date
from webfunnel.dates import DateRange
from webfunnel.problems import Problem


def test_real_shards_give_the_expected_counts(funnel, shared_data):
    expected = json.loads((shared_data / "ga4-export/expected.json").read_text())
    funnel.site.set_events(shared_data / "ga4-export/merch-store")
    funnel.clock.now = datetime(2021, 1, 10, 6, tzinfo=UTC)
    funnel.options["history_start"] = date(2020, 12, 19)
    steps = {name: funnel.add_step(name, f"eventName=={name}") for name in ("page_view", "purchase", "add_to_cart")}
    funnel.run_jobs()
    for name, expected_counts in expected["daily_users"].items():
        stored = funnel.read_daily_visitors(steps[name])
        assert {day: stored[date.fromisoformat(day)] for day in expected_counts} == expected_counts
    week = expected["add_to_cart_week_2020-12-21_to_27"]
    assert funnel.read_period_visitors(steps["add_to_cart"], "week")[date(2020, 12, 21)] == week["distinct_users"]
    carts = funnel.read_daily_visitors(steps["add_to_cart"])
    assert sum(carts[day] for day in list_dates(date(2020, 12, 21), date(2020, 12, 27))) == week["sum_of_daily_users"]


def test_rerun_changes_no_row_including_loaded_at(funnel):
    funnel.add_step()
    assert funnel.run_jobs()["Bought"].rows_changed > 0
    before = funnel.read_all_visitor_rows()
    assert funnel.run_jobs()["Bought"].rows_changed == 0
    assert funnel.read_all_visitor_rows() == before


def test_revised_days_are_updated_only_within_the_lookback(funnel):
    funnel.set_events(generate_events(buyers=40))
    step = funnel.add_step()
    funnel.run_jobs()
    funnel.set_events(generate_events(buyers=55))
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {
        day: 55 if day >= make_march_date(9) else 40 for day in list_dates(date(2026, 2, 1), make_march_date(17))
    }


def test_days_without_matches_are_zero_also_after_a_revision(funnel):
    sales = [Event(make_march_date(day), f"buyer{n}", "purchase") for day in (10, 12, 15) for n in range(5)]
    funnel.set_events(generate_events(buyers=0) + sales)
    step = funnel.add_step()
    funnel.run_jobs()
    visitors = funnel.read_daily_visitors(step)
    assert [visitors[make_march_date(day)] for day in range(9, 16)] == [0, 5, 0, 5, 0, 0, 5]
    funnel.set_events(generate_events(buyers=0) + sales[5:])
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step)[make_march_date(10)] == 0


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({}, make_march_date(9)),
        ({"week_start": "sunday"}, make_march_date(8)),
        ({"week_start": "wednesday"}, make_march_date(11)),
        ({"lookback_days": 3}, make_march_date(9)),
        ({"lookback_days": 30}, date(2026, 2, 16)),
    ],
)
def test_lookback_spans_the_start_of_last_week_through_yesterday(funnel, options, first):
    funnel.options |= options
    funnel.add_step()
    funnel.run_jobs()
    funnel.run_jobs()
    assert funnel.get_last_requested_range() == (first, make_march_date(17))


@pytest.mark.parametrize(
    ("time_zone", "timestamp", "yesterday"),
    [
        ("America/Los_Angeles", "2026-03-18T02:00Z", make_march_date(16)),
        ("Pacific/Auckland", "2026-03-18T02:00Z", make_march_date(17)),
        ("Pacific/Auckland", "2026-03-18T11:00Z", make_march_date(18)),
        # Los Angeles's 8 March has 23 hours: it ends at 07:00 UTC, where the 7th ended at 08:00.
        ("America/Los_Angeles", "2026-03-08T07:30Z", make_march_date(6)),
        ("America/Los_Angeles", "2026-03-09T07:30Z", make_march_date(8)),
        # Auckland's 5 April has 25: it ends at 12:00 UTC, where the 4th ended at 11:00.
        ("Pacific/Auckland", "2026-04-04T11:30Z", date(2026, 4, 4)),
        ("Pacific/Auckland", "2026-04-05T11:30Z", date(2026, 4, 4)),
    ],
)
def test_yesterday_is_in_the_property_time_zone(funnel, time_zone, timestamp, yesterday):
    funnel.ga.add_property(PROPERTY_ID, make_events(generate_events()), time_zone=time_zone)
    funnel.clock.now = datetime.fromisoformat(timestamp)
    step = funnel.add_step()
    funnel.run_jobs()
    assert max(funnel.read_daily_visitors(step)) == yesterday


def test_days_under_48_hours_old_are_provisional_until_refetched(funnel):
    step = funnel.add_step()
    assert funnel.run_jobs()["Bought"].quality_flags == {
        "provisional": [DateRange(make_march_date(16), make_march_date(17))]
    }
    funnel.clock.advance(days=1)
    funnel.run_jobs()
    assert {day for day, flag in funnel.read_daily_visitors(step, "provisional").items() if flag} == {
        make_march_date(17),
        make_march_date(18),
    }


def test_user_metric_setting_is_applied_and_stored_with_the_counts(funnel):
    funnel.set_events([Event(make_march_date(17), "engaged"), Event(make_march_date(17), "bounced", active=False)])
    step = funnel.add_step("Visited", "")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step, "(visitors, metric)::text") == {make_march_date(17): "(2,totalUsers)"}
    funnel.options["user_metric"] = "activeUsers"
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step, "(visitors, metric)::text") == {make_march_date(17): "(1,activeUsers)"}


def test_legacy_event_action_matches_its_variants_and_counts_each_user_once(funnel):
    event_names = ["Start Registration", "start_registration", "Start_Registration", "start_registration_v2"]
    events = [Event(make_march_date(17), f"user{n}", name) for n, name in enumerate(event_names)]
    funnel.set_events([*events, Event(make_march_date(17), "user0", "start_registration", page="/other")])
    step = funnel.add_step("Registered", "ga:eventAction==Start Registration")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {make_march_date(17): 3}
    assert [dimension.name for dimension in funnel.list_step_calls()[0].reports[0].dimensions] == ["date"]


@pytest.mark.parametrize(
    ("ga_filter", "message"),
    [("pagePth==/", "pagePath"), ("ga:eventCategory==Shop", "customEvent:event_category"), ("sessions>5", "metric")],
)
def test_untranslatable_filter_fails_its_step_without_a_request(funnel, ga_filter, message):
    step = funnel.add_step("Bad", ga_filter)
    with pytest.raises(Problem, match=message):
        funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {}
    assert funnel.list_step_calls() == []


def test_failed_step_succeeds_when_cleared_after_its_filter_was_fixed(funnel):
    step = funnel.add_step("Bought", "evntName==purchase")
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==purchase'")
    funnel.run_job(run, job)
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(date(2026, 2, 1), make_march_date(17)), 3)


def test_registered_custom_dimensions_and_mapped_fields_work(funnel):
    events = [
        Event(make_march_date(17), "a", params={"event_category": "Shop", "plan": "pro"}),
        Event(make_march_date(17), "b"),
    ]
    funnel.ga.add_property(PROPERTY_ID, make_events(events), custom_dimensions=["event_category", "plan"])
    funnel.options["field_map"] = {"ga:dimension1": "customEvent:plan"}
    step = funnel.add_step("Pro", "ga:eventCategory==Shop;ga:dimension1==pro")
    funnel.run_jobs()
    assert funnel.read_daily_visitors(step) == {make_march_date(17): 1}


def test_daily_run_makes_one_call_per_step_two_per_property_and_two_for_an_unmatched_step(funnel):
    funnel.ga.add_property(456, make_events(generate_events()))
    for number in range(4):
        funnel.add_step(f"Bought {number}", property_id=456 if number % 2 else None)
    funnel.add_step("Unmatched", "eventName==purchse;pagePath==/nowhere;country==Atlantis")
    for _ in range(8):
        funnel.ga.calls.clear()
        funnel.run_jobs()
        assert len(funnel.ga.calls) == 5 + 2 * 2 + 2  # the unmatched step verifies its new 0, and fetches hints
        funnel.clock.advance(days=1)


def test_steps_are_selected_by_name_id_or_funnel(funnel):
    funnel.add_step("A")
    second = funnel.add_step("B")
    funnel.add_step("C", funnel="app")
    funnel.add_step("D")
    funnel.add_step("A", funnel="other")
    assert set(funnel.run_jobs(selected_names=["A", str(second), "app"])) == {"main / A", "other / A", "B", "C"}
    with pytest.raises(Problem, match="Did you mean app"):
        funnel.run_jobs(selected_names=["apps"])


def test_property_without_access_fails_only_its_own_steps(funnel):
    good = funnel.add_step("Good")
    funnel.add_step("Denied", property_id=999)
    funnel.add_step("Also denied", property_id=999)
    run = funnel.create_run_request()
    jobs = funnel.plan_jobs(run)
    assert [job.name for job in jobs] == ["Good", "Denied", "Also denied"]
    assert [call.status for call in funnel.ga.calls if call.property_id == 999] == ["PERMISSION_DENIED"]
    for job in jobs[1:]:
        with pytest.raises(Problem, match="no access to GA4 property 999"):
            funnel.run_job(run, job)
    funnel.run_job(run, jobs[0])
    assert funnel.read_daily_visitors(good)[make_march_date(17)] == 3


@pytest.mark.parametrize("is_denied_during_planning", [True, False])
def test_failed_step_succeeds_when_cleared_after_access_was_granted(funnel, is_denied_during_planning):
    step = funnel.add_step()
    funnel.ga.inject_failure("no_access", times=None, when=lambda call: is_denied_during_planning or is_step_call(call))
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    with pytest.raises(Problem, match="as a Viewer"):
        funnel.run_job(run, job)
    assert funnel.read_daily_visitors(step) == {}

    funnel.ga.clear_failures()
    funnel.run_job(run, job)
    assert funnel.read_daily_visitors(step) == dict.fromkeys(list_dates(date(2026, 2, 1), make_march_date(17)), 3)


def test_more_steps_than_airflow_can_map_are_rejected(funnel):
    funnel.execute_sql("insert into funnel_steps (name) select 'step ' || generate_series(1, 1001)")
    with pytest.raises(Problem, match="1001 active steps are more than the limit of 1000"):
        funnel.run_jobs()
    assert funnel.ga.calls == []
