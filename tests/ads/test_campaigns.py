"""The load of the built-in query. The clock starts on 18 March 2026."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from sandbox.ads import build_shop_account, make_fact
from sandbox.shop import generate_shop_events
from tests.ads.support import CAMPAIGN_JOB, CUSTOMER_ID, generate_spend
from tests.support import make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.problems import RetryAfterError


def test_customer_ids_alone_load_exact_costs_per_campaign_and_date(ads):
    ads.account.currency = "EUR"
    result = ads.run_jobs()[CAMPAIGN_JOB]
    assert result.days == {DayStatus.LOADED: [DateRange(date(2026, 1, 1), make_march_date(17))]}
    assert result.summary == "ads_campaign_daily: 152 rows fetched, 152 changed"
    columns = "customer_id, campaign_id, campaign_name, impressions, clicks, cost, currency, conversions"
    assert ads.execute_sql(
        f"select {columns} from ads_campaign_daily where date = %s order by 2", make_march_date(17)
    ) == [
        (CUSTOMER_ID, 1, "Campaign 1", 70, 7, Decimal("1.65"), "EUR", Decimal("0.5")),
        (CUSTOMER_ID, 2, "Campaign 2", 30, 3, Decimal("0.00001"), "EUR", 0),
    ]
    assert ads.execute_sql("select customer_id, currency, time_zone from ads_accounts") == [(CUSTOMER_ID, "EUR", "UTC")]
    assert not any("authorization" in call.metadata for call in ads.server.calls)


def test_a_second_run_refetches_the_lookback_and_changes_nothing(ads):
    ads.run_jobs()
    rows_before = ads.read_campaign_rows()
    result = ads.run_jobs()[CAMPAIGN_JOB]
    assert ads.list_sent_queries()[-1].endswith("BETWEEN '2026-02-16' AND '2026-03-17'")
    assert (result.rows_changed, ads.read_campaign_rows()) == (0, rows_before)
    assert result.quality_flags == {"still_converting": [DateRange(date(2026, 2, 16), make_march_date(17))]}


def test_rows_are_updated_and_deleted_only_in_the_lookback(ads):
    ads.run_jobs()
    ads.account.facts = [fact | {"metrics.conversions": 2.0} for fact in generate_spend() if fact["campaign.id"] == 1]
    assert ads.run_jobs()[CAMPAIGN_JOB].rows_changed == 60
    totals = "select date >= '2026-02-16', count(*), sum(conversions) from ads_campaign_daily group by 1 order by 1"
    assert ads.execute_sql(totals) == [(False, 92, 23), (True, 30, 120)]


def test_one_run_backfills_the_dates_missed_during_downtime(ads):
    ads.run_jobs()
    ads.clock.advance(days=40)
    ads.run_jobs()
    assert ads.list_sent_queries()[-1].endswith("BETWEEN '2026-02-16' AND '2026-04-26'")


@pytest.mark.parametrize(("time_zone", "last_day"), [("America/Los_Angeles", 16), ("Asia/Tokyo", 17)])
def test_dates_are_in_the_accounts_time_zone(ads, time_zone, last_day):
    ads.account.time_zone = time_zone
    ads.run_jobs()
    assert ads.execute_sql("select max(date) from ads_campaign_daily") == [(make_march_date(last_day),)]


def test_an_empty_response_for_the_whole_account_removes_nothing(ads):
    ads.run_jobs()
    rows_before, ads.account.facts = ads.read_campaign_rows(), []
    result = ads.run_jobs()[CAMPAIGN_JOB]
    assert (ads.read_campaign_rows(), list(result.days), result.warnings) == (rows_before, [DayStatus.PENDING], [])


def test_inactive_dates_are_classified_by_their_position_in_the_coverage(ads):
    ads.account.facts = generate_spend(make_march_date(1), make_march_date(2)) + generate_spend(
        make_march_date(10), make_march_date(11)
    )
    assert ads.run_jobs()[CAMPAIGN_JOB].days == {
        DayStatus.UNAVAILABLE: [DateRange(date(2026, 1, 1), make_march_date(0))],
        DayStatus.LOADED: [
            DateRange(make_march_date(1), make_march_date(2)),
            DateRange(make_march_date(10), make_march_date(11)),
        ],
        DayStatus.NO_ACTIVITY: [DateRange(make_march_date(3), make_march_date(9))],
        DayStatus.PENDING: [DateRange(make_march_date(12), make_march_date(17))],
    }


def test_rows_on_a_date_without_account_activity_are_stored(ads):
    ads.account.facts = [
        *generate_spend(make_march_date(1), make_march_date(2)),
        make_fact(make_march_date(9), 1, 0, 0, metrics__conversions_value=40.0),
    ]
    ads.run_jobs()
    assert ads.execute_sql("select conversions_value from ads_campaign_daily where date = %s", make_march_date(9)) == [
        (40,)
    ]


def test_dates_beyond_the_retention_are_not_requested_and_keep_their_rows(ads):
    ads.run_jobs()
    ads.clock.now = datetime(2029, 3, 10, tzinfo=UTC)
    result = ads.run_jobs(start_date=date(2025, 12, 30), end_date=make_march_date(17))[CAMPAIGN_JOB]
    assert result.days == {
        DayStatus.UNAVAILABLE: [DateRange(date(2025, 12, 30), date(2025, 12, 31))],
        DayStatus.RETAINED: [DateRange(date(2026, 1, 1), date(2026, 2, 10))],
        DayStatus.LOADED: [DateRange(date(2026, 2, 11), make_march_date(17))],
    }
    assert len(ads.read_campaign_rows()) == 152


def test_a_long_history_is_loaded_in_chunks_that_share_their_activity_requests(ads):
    ads.account.facts, ads.options["history_start"] = generate_spend(date(2025, 9, 1)), date(2025, 1, 1)
    ads.run_jobs()
    assert [query.partition("BETWEEN ")[2] for query in ads.list_sent_queries()] == [
        "'2025-12-16' AND '2026-03-17'",
        "'2025-09-15' AND '2025-12-15'",
        "'2025-06-15' AND '2025-09-14'",
        "'2025-03-15' AND '2025-06-14'",
        "'2025-01-01' AND '2025-03-14'",
    ]
    assert (
        sum("segments.date" in query for query in ads.list_sent_queries("customer")) == 2
    )  # from, and before, 2025-01-01
    assert len(ads.read_campaign_rows()) == 2 * len(DateRange(date(2025, 9, 1), make_march_date(17)))


def test_a_retried_job_keeps_its_committed_chunks(ads):
    ads.account.facts, ads.options["history_start"] = generate_spend(date(2025, 10, 1)), date(2025, 10, 1)
    oldest_chunk = "BETWEEN '2025-10-01' AND '2025-12-15'"
    ads.server.inject_failure("quota", when=lambda call: oldest_chunk in call.query, retry_seconds=3600)
    run = ads.create_run_request()
    [job] = ads.plan_jobs(run)
    assert isinstance(ads.run_job(run, job), RetryAfterError)
    assert ads.execute_sql("select min(date) from ads_campaign_daily") == [(date(2025, 12, 16),)]

    assert ads.run_job(run, job).days == {DayStatus.LOADED: [DateRange(date(2025, 10, 1), make_march_date(17))]}
    assert [query[-12:] for query in ads.list_sent_queries()] == ["'2026-03-17'", "'2025-12-15'", "'2025-12-15'"]


def test_the_history_of_a_paused_account_is_one_request(ads):
    ads.account.facts, ads.options["history_start"] = [], date(2025, 1, 1)
    ads.run_jobs()
    assert [query.partition("BETWEEN ")[2] for query in ads.list_sent_queries()] == ["'2025-01-01' AND '2026-03-17'"]


def test_a_job_fetches_its_planned_range(ads):
    run = ads.create_run_request()
    [job] = ads.plan_jobs(run)
    ads.options["history_start"] = make_march_date(1)
    ads.run_job(run, job)
    assert job.days == "2026-01-01 to 2026-03-17"
    assert ads.list_sent_queries()[-1].endswith("BETWEEN '2026-01-01' AND '2026-03-17'")


def test_a_backfill_fetches_exactly_its_range(ads):
    ads.run_jobs(is_backfill=True, start_date=make_march_date(3), end_date=make_march_date(7))
    assert len(ads.server.calls) == 3
    assert ads.execute_sql("select min(date), max(date) from ads_campaign_daily") == [
        (make_march_date(3), make_march_date(7))
    ]


def test_a_stale_fetch_does_not_overwrite_a_later_one(ads):
    ads.run_jobs(start_date=make_march_date(10), end_date=make_march_date(17))
    # Requested after the stored fetch, so that the run does not skip its dates as already committed.
    requested_at = ads.clock()
    ads.clock.advance(minutes=-5)
    ads.account.facts = [fact | {"metrics.clicks": 100} for fact in generate_spend()]
    assert ads.run_jobs(requested_at=requested_at)[CAMPAIGN_JOB].days[DayStatus.STALE_FETCH] == [
        DateRange(make_march_date(10), make_march_date(17))
    ]
    assert ads.execute_sql("select max(date) from ads_campaign_daily where clicks >= 100") == [(make_march_date(9),)]


def test_the_shops_clicks_slightly_exceed_its_sessions(ads):
    events = generate_shop_events(make_march_date(1), make_march_date(17))
    ads.server.add_account(build_shop_account(events))
    ads.run_jobs()
    names, sources = (events[column].to_pylist() for column in ("event_name", "session_traffic_source_last_click"))
    ads_sources = [
        source["google_ads_campaign"] for name, source in zip(names, sources, strict=True) if name == "session_start"
    ]
    totals = ads.execute_sql("select campaign_id, sum(clicks), sum(cost) from ads_campaign_daily group by 1 order by 1")
    assert [campaign for campaign, _, cost in totals if cost > 0] == [1001, 1002, 1003, 1004]
    for campaign, clicks, _ in totals:
        sessions = sum(source["campaign_id"] == str(campaign) for source in ads_sources if source)
        assert sessions < clicks < sessions * 1.15 or (campaign, sessions, clicks) == (1004, 0, 0)
