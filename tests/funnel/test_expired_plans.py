"""The source changes between the planning of a job and its rescheduled try."""

import pytest

from tests.support import generate_events, is_step_call, make_march_date
from webfunnel.problems import RetryAfterError


def test_date_lost_while_a_task_waits_for_quota_keeps_its_count(funnel):
    step, lost_date = funnel.add_step(), make_march_date(12)
    funnel.run_jobs()
    run = funnel.create_run_request()
    [job] = funnel.plan_jobs(run)
    funnel.ga.inject_failure("hourly_quota", when=is_step_call)
    with pytest.raises(RetryAfterError) as error:
        funnel.run_job(run, job)

    funnel.set_events([event for event in generate_events() if event.day != lost_date])
    funnel.clock.now = error.value.retry_at
    funnel.run_job(run, job)

    assert funnel.read_daily_visitors(step)[lost_date] == 3
