"""The clock starts on Wednesday 18 March 2026, and the history on Sunday 1 February."""

from datetime import date, timedelta

import pytest

from sandbox.events import Event
from tests.support import generate_events, make_march_date
from webfunnel.problems import Problem

FEBRUARY_1, FEBRUARY_8 = date(2026, 2, 1), date(2026, 2, 8)
WEEKLY_COLUMNS = "cohort, cohort_nth_week, cohort_active_users, provisional"


def make_user_events(user, first_date, *later_dates, **options):
    return [Event(first_date, user, "first_visit", **options), *(Event(day, user, **options) for day in later_dates)]


COHORT_EVENTS = [
    *generate_events(visitors=1, buyers=0),  # has no first visit, so is in no cohort
    *make_user_events("ann", date(2026, 2, 7), FEBRUARY_8, date(2026, 2, 9), make_march_date(17)),
    *make_user_events("bob", FEBRUARY_1, make_march_date(31), device="mobile"),
    *make_user_events("cy", FEBRUARY_8, make_march_date(14)),
    *make_user_events("di", make_march_date(16)),
]


@pytest.fixture(autouse=True)
def _set_events(funnel):
    funnel.set_events(COHORT_EVENTS)


def test_preset_follows_sunday_weeks_and_flags_unfinished_periods(reports):
    reports.options["reports"] = ["retention_weekly"]
    reports.run_jobs()
    assert reports.read_rows(
        f"{WEEKLY_COLUMNS}, cohort_total_users, retention_rate", table="report_retention_weekly"
    ) == [
        (FEBRUARY_1, 0, 2, False, 2, 1),
        (FEBRUARY_1, 1, 1, False, 2, 0.5),
        (FEBRUARY_1, 6, 1, True, 2, 0.5),
        (FEBRUARY_8, 0, 1, False, 1, 1),
        (FEBRUARY_8, 4, 1, False, 1, 1),
        (make_march_date(15), 0, 1, True, 1, 1),
    ]


def test_cohort_is_refetched_until_its_last_period_has_left_the_lookback(funnel, reports):
    reports.define(cohort={"periods": 8})
    reports.run_jobs()
    funnel.clock.advance(days=40)
    reports.run_jobs()
    assert reports.read_rows(WEEKLY_COLUMNS, "cohort_nth_week > 4") == [
        (FEBRUARY_1, 6, 1, False),
        (FEBRUARY_1, 8, 1, False),
    ]
    funnel.ga.calls.clear()
    assert reports.run_single_job().rows_changed == 0
    assert reports.list_requests()[0].cohort_spec.cohorts[0].name == "20260215"
    assert len(reports.read_rows("cohort", "cohort = '2026-02-01'")) == 4


def test_daily_cohorts_are_requested_in_groups(reports):
    reports.define(cohort={"granularity": "daily", "periods": 2}, metrics=["cohortActiveUsers"])
    reports.run_jobs()
    assert [len(request.cohort_spec.cohorts) for request in reports.list_requests()] == [12, 12, 12, 9]
    assert reports.read_rows("cohort_nth_day", "cohort = '2026-02-07'") == [(0,), (1,), (2,)]


def test_last_month_is_complete_and_no_later_one_is_stored(funnel, reports):
    funnel.set_events(COHORT_EVENTS + make_user_events("ed", FEBRUARY_1, date(2026, 4, 1)))
    funnel.clock.advance(days=30)
    reports.define(cohort={"granularity": "monthly", "periods": 1})
    reports.run_jobs()
    assert reports.read_rows("cohort_nth_month, cohort_active_users", "cohort = '2026-02-01'") == [(0, 4), (1, 3)]


def test_period_that_starts_today_is_absent(funnel, reports):
    funnel.clock.now -= timedelta(days=1)
    reports.define(cohort={"granularity": "daily", "periods": 60})
    reports.run_jobs(start_date=date(2026, 2, 7), end_date=date(2026, 2, 7))
    assert reports.read_rows("cohort_nth_day") == [(0,), (1,), (2,)]


def test_cohort_takes_a_dimension_and_a_filter(reports):
    reports.define(cohort="weekly", dimensions=["deviceCategory"], filter="deviceCategory!=desktop")
    reports.run_jobs()
    assert reports.read_rows("cohort, device_category, cohort_active_users") == [(FEBRUARY_1, "mobile", 1)]


def test_more_periods_reload_the_history_without_an_archive(reports):
    reports.define(cohort={"periods": 1})
    reports.run_jobs()
    reports.define(cohort={"periods": 4})
    result = reports.run_single_job()
    assert (result.warnings, result.rows_changed) == ([], 1)


def test_lost_follow_up_date_lowers_no_period(funnel, reports):
    reports.define(cohort="weekly")
    reports.run_jobs()
    expected_rows = reports.read_rows(WEEKLY_COLUMNS)
    funnel.set_events([event for event in COHORT_EVENTS if event.day != make_march_date(14)])
    reports.run_jobs()
    assert reports.read_rows(WEEKLY_COLUMNS) == expected_rows


def test_invalid_cohort_reports_name_the_cause(reports):
    for report, expected_message in [
        ({"cohort": "yearly"}, "Use daily, weekly or monthly"),
        ({"cohort": "weekly", "limit": 5}, "cohort cannot have limit"),
        ({"cohort": "weekly", "dimensions": ["date"]}, "cannot have the dimension date"),
        ({"cohort": "weekly", "dimensions": ["cohortNthDay"]}, "cannot have the dimension cohortNthDay"),
        ({"cohort": "weekly", "dimensions": [{"name": "cohort", "type": "text"}]}, "cannot have a type"),
        ({"metrics": ["cohortActiveUsers"]}, "cohortActiveUsers needs a cohort"),
    ]:
        reports.define(**report)
        with pytest.raises(Problem, match=expected_message):
            reports.run_jobs()
