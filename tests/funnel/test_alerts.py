from datetime import date

import pytest

from sandbox.events import Event
from tests.support import generate_events, make_march_date


def is_hint_call(call, field_name):
    return any(dimension.name == field_name for report in call.reports for dimension in report.dimensions)


def test_step_without_any_match_warns_with_similar_values(funnel):
    funnel.add_step("Bought", "eventName==Purchases")
    funnel.add_step("Lost", "pagePath==/nowhere/at/all")
    results = funnel.run_jobs()
    assert results["Bought"].warnings == [
        'This step has never matched anyone. Similar values of eventName in GA: "purchase".'
    ]
    assert results["Lost"].warnings == [
        'This step has never matched anyone. The most frequent values of pagePath in GA: "/".'
    ]


def test_rare_step_with_an_earlier_match_has_no_warning(funnel):
    funnel.set_events([*generate_events(), Event(date(2026, 2, 3), "a", "refund")])
    funnel.add_step("Refunded", "eventName==refund")
    assert funnel.run_jobs()["Refunded"].warnings == []
    assert funnel.run_jobs()["Refunded"].warnings == []


@pytest.mark.parametrize(
    ("last_day", "warnings"),
    [(15, []), (14, ["The source has no data at all from 2026-03-15 on. Check the site's tracking."])],
)
def test_site_without_recent_data_warns(funnel, last_day, warnings):
    funnel.set_events(generate_events(last=make_march_date(last_day)))
    funnel.add_step()
    assert funnel.run_jobs()["Bought"].warnings == warnings


def test_failed_hint_request_does_not_fail_the_step(funnel):
    step = funnel.add_step("Bought", "eventName==Purchases")
    funnel.ga.inject_failure("hourly_quota", times=None, when=lambda call: is_hint_call(call, "eventName"))
    assert funnel.run_jobs()["Bought"].warnings == ["This step has never matched anyone."]
    assert set(funnel.read_daily_visitors(step).values()) == {0}
