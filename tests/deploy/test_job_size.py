from datetime import date
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from webfunnel.dates import DateRange, group_consecutive_dates
from webfunnel.ga4.planning import PropertyJob
from webfunnel.loads.plans import LoadPlan

YEAR = DateRange(date(2025, 1, 1), date(2025, 12, 31))


def build_job(covered_dates):
    plan = LoadPlan(
        definition_hash="0" * 16,
        pending=[YEAR],
        time_zone=ZoneInfo("UTC"),
        coverage=group_consecutive_dates(covered_dates) or (),
        last_complete_date=YEAR.last,
    )
    return PropertyJob(name="Bought", key="1", property_id=1, load_plan=plan)


@given(st.sets(st.dates(date(2024, 2, 1), date(2024, 4, 1))))
def test_a_job_round_trips_through_json(covered_dates):
    job = build_job(covered_dates)
    assert PropertyJob.model_validate_json(job.model_dump_json(exclude_defaults=True)) == job


def test_a_year_without_weekend_data_less_than_doubles_the_job_size():
    weekdays = [day for day in YEAR if day.weekday() < 5]
    assert len(build_job(weekdays).model_dump_json()) < 2 * len(build_job(YEAR).model_dump_json())
