from collections import defaultdict
from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from sandbox.events import SCHEMA
from sandbox.shop import CHANNELS, generate_shop_events

MONDAY, SUNDAY = date(2025, 3, 3), date(2025, 3, 9)  # that Sunday has 23 hours in Los Angeles
TIME_ZONE = "America/Los_Angeles"


@pytest.fixture(scope="module")
def week_events():
    return generate_shop_events(MONDAY, SUNDAY, time_zone=TIME_ZONE).to_pylist()


def group_users_by(column, events):
    users = defaultdict(set)
    for event in events:
        users[event[column]].add(event["user_pseudo_id"])
    return users


def test_a_day_depends_on_the_seed_and_not_on_the_range(week_events):
    sunday = generate_shop_events(SUNDAY, SUNDAY, time_zone=TIME_ZONE)
    assert sunday.drop_columns("items").schema == SCHEMA
    assert sunday.to_pylist() == [event for event in week_events if event["event_date"] == "20250309"]
    assert sunday != generate_shop_events(SUNDAY, SUNDAY, time_zone=TIME_ZONE, seed=2)


def test_timestamps_fall_on_their_local_day(week_events):
    for event in week_events:
        local_time = datetime.fromtimestamp(event["event_timestamp"] / 1e6, ZoneInfo(TIME_ZONE))
        assert f"{local_time:%Y%m%d}" == event["event_date"]


def test_visitors_return_and_weekends_have_less_traffic(week_events):
    users_by_date = group_users_by("event_date", week_events)
    assert len(set().union(*users_by_date.values())) < 0.95 * sum(map(len, users_by_date.values()))
    assert len(users_by_date["20250308"]) < 300 < len(users_by_date["20250303"])


def test_first_visit_is_only_ever_the_first_event_of_a_user(week_events):
    seen_users = set()
    for event in week_events:
        assert event["event_name"] != "first_visit" or event["user_pseudo_id"] not in seen_users
        seen_users.add(event["user_pseudo_id"])


def test_each_funnel_step_is_a_subset_of_the_previous_step(week_events):
    users = group_users_by("event_name", week_events)
    steps = [
        "page_view",
        "view_item",
        "add_to_cart",
        "start_registration",
        "sign_up",
        "begin_checkout",
        "purchase",
    ]
    assert all(users[step] > users[next_step] for step, next_step in pairwise(steps))
    assert 0.02 < len(users["purchase"]) / len(users["page_view"]) < 0.08


def test_paid_visits_have_their_ads_campaign(week_events):
    clicks = [event["session_traffic_source_last_click"] for event in week_events]
    paid_clicks = [click for click in clicks if click["cross_channel_campaign"]["medium"] == "cpc"]
    assert paid_clicks == [click for click in clicks if click["google_ads_campaign"]]
    assert {click["google_ads_campaign"]["campaign_id"] for click in paid_clicks} == {
        channel.ads_campaign_id for channel in CHANNELS if channel.ads_campaign_id
    }
