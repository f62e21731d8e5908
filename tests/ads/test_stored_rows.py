"""Stored spend survives attribute changes, data loss in Google Ads and deletions. The clock starts on 18 March 2026."""

from datetime import UTC, date, datetime

import pytest
from dateutil.relativedelta import relativedelta

from sandbox.ads import make_fact
from tests.ads.support import CAMPAIGN_JOB, generate_spend, is_campaign_call
from tests.support import make_march_date
from webfunnel.dates import DateRange
from webfunnel.loads.day_status import DayStatus
from webfunnel.settings.named_entries import load_presets

HISTORY = DateRange(date(2026, 1, 1), make_march_date(17))
CLICKS_SPEC = {"resource": "campaign", "fields": ["segments.date", "metrics.clicks"]}
COST_FIELDS = {"fields": [*CLICKS_SPEC["fields"], "metrics.cost_micros"]}
ENABLED_SPEC = CLICKS_SPEC | {"filters": ["campaign.status = ENABLED"]}
ACTION_FIELD = "segments.conversion_action_name"
ACTION_SPEC = {
    "resource": "campaign",
    "fields": ["segments.date", "metrics.conversions"],
    "filters": [f"{ACTION_FIELD} LIKE 'Purchase%'"],
}


def read_clicks(ads):
    return ads.execute_sql("select campaign_id, count(*), sum(clicks) from ads_mine group by 1 order by 1")


def remove_facts(ads, day, campaign_ids=(1, 2)):
    ads.account.facts = [
        fact
        for fact in ads.account.facts
        if fact["segments.date"] != str(day) or fact["campaign.id"] not in campaign_ids
    ]


def list_activity_ranges(ads):
    return [query.partition("BETWEEN ")[2] for query in ads.list_sent_queries("customer") if "BETWEEN" in query]


@pytest.mark.parametrize(
    ("condition", "change"),
    [("campaign.status = ENABLED", {"status": "PAUSED"}), ("campaign.name LIKE 'Campaign%'", {"name": "Renamed"})],
)
def test_a_campaign_that_stops_matching_keeps_its_rows(ads, condition, change):
    spec, expected = CLICKS_SPEC | {"filters": [condition]}, [(1, 76, 532), (2, 76, 228)]
    ads.run_query(**spec)
    ads.account.update_campaign(2, **change)
    assert (ads.run_query(**spec).rows_changed, read_clicks(ads)) == (0, expected)
    assert "WHERE campaign.id IN (2) AND segments.date" in ads.list_sent_queries()[-1]

    [result] = ads.run_jobs(["mine"], start_date=HISTORY.first, end_date=HISTORY.last).values()
    assert (result.days, read_clicks(ads)) == ({DayStatus.LOADED: [HISTORY]}, expected)

    assert (ads.run_query(**spec | COST_FIELDS).warnings, read_clicks(ads)) == ([], expected)
    assert ads.execute_sql("select count(cost) from ads_mine") == [(152,)]


def test_rows_are_revised_and_withdrawn_whether_or_not_their_campaign_still_matches(ads):
    ads.run_query(**ENABLED_SPEC)
    ads.account.facts += [make_fact(make_march_date(5), campaign_id, 100, 1) for campaign_id in (1, 2)]
    ads.account.update_campaign(2, status="PAUSED")
    remove_facts(ads, make_march_date(6), [1])
    remove_facts(ads, make_march_date(7), [2])
    assert ads.run_query(**ENABLED_SPEC).rows_changed == 4
    assert read_clicks(ads) == [(1, 75, 532 + 100 - 7), (2, 75, 228 + 100 - 3)]


def test_a_campaign_that_does_not_match_gets_no_new_rows(ads):
    ads.run_query(**ENABLED_SPEC)
    ads.account.update_campaign(2, status="PAUSED")
    ads.clock.advance(days=2)
    ads.run_query(**ENABLED_SPEC)
    assert read_clicks(ads) == [(1, 78, 546), (2, 76, 228)]


def test_a_row_that_stops_matching_a_metric_filter_is_deleted(ads):
    spec = CLICKS_SPEC | {"filters": ["campaign.status = ENABLED", "metrics.clicks < 50"]}
    ads.run_query(**spec)
    ads.account.facts.append(make_fact(make_march_date(5), 2, 100, 1))
    ads.account.update_campaign(2, status="PAUSED")
    ads.run_query(**spec)
    assert read_clicks(ads) == [(1, 76, 532), (2, 75, 225)]


def test_a_filter_on_a_parent_keeps_rows_with_any_text_in_their_key(ads):
    terms = ["tab\there", "back\\slash 'größe'\n", "\b"]
    ads.account.facts = [
        make_fact(make_march_date(5), 1, 1, 1, ad_group__id=7, search_term_view__search_term=term) for term in terms
    ]
    spec = {"resource": "search_term_view", "filters": ["campaign.status = ENABLED"]}
    ads.run_query(**spec)
    ads.account.update_campaign(1, status="REMOVED")
    ads.run_query(**spec)
    assert sorted(term for (term,) in ads.execute_sql("select search_term from ads_mine")) == sorted(terms)


def add_conversions(ads, **counts_by_action):
    ads.account.facts += [
        make_fact(day, 1, 0, 0, segments__conversion_action_name=action, metrics__conversions=count)
        for action, count in counts_by_action.items()
        for day in DateRange(make_march_date(1), make_march_date(10))
    ]


def rename_action(ads, old_name, new_name):
    for fact in ads.account.facts:
        if fact.get(ACTION_FIELD) == old_name:
            fact[ACTION_FIELD] = new_name


def read_conversions(ads):
    return dict(ads.execute_sql("select conversion_action_name, sum(conversions) from ads_mine group by 1"))


@pytest.mark.parametrize("dates", [["segments.date"], []], ids=["by day", "snapshot"])
@pytest.mark.parametrize("new_name", ["Order", "Purchase 2"])
def test_the_rows_of_a_renamed_segment_stay_under_its_new_name(ads, dates, new_name):
    spec = ACTION_SPEC | {"fields": [*dates, "metrics.conversions"]}
    add_conversions(ads, Purchase=2, Lead=3, Visit=50)
    ads.run_query(**spec)
    rename_action(ads, "Purchase", new_name)
    for _ in range(2):
        ads.run_query(**spec)
        assert read_conversions(ads) == {new_name: 20}
    add_conversions(ads, **{new_name: 1})
    ads.run_query(**spec)
    assert read_conversions(ads) == {new_name: 30}


@pytest.mark.parametrize(("first_day", "other_count", "expected"), [(10, 2, {"Purchase": 18}), (1, 50, {})])
def test_a_withdrawn_row_is_not_taken_for_a_renamed_one(ads, first_day, other_count, expected):
    add_conversions(ads, Purchase=2, Lead=other_count)
    ads.run_query(**ACTION_SPEC)
    ads.account.facts = [
        fact
        for fact in ads.account.facts
        if fact.get(ACTION_FIELD) != "Purchase" or fact["segments.date"] < str(make_march_date(first_day))
    ]
    ads.run_query(**ACTION_SPEC)
    assert read_conversions(ads) == expected


def test_a_snapshot_keeps_a_paused_campaign_while_its_range_has_spend(ads):
    spec = ENABLED_SPEC | {"fields": ["metrics.clicks"], "lookback_days": 10}
    for day in DateRange(make_march_date(18), date(2026, 4, 30)):
        remove_facts(ads, day, [2])
    ads.run_query(**spec)
    ads.account.update_campaign(2, status="PAUSED")
    ads.clock.advance(days=4)
    ads.run_query(**spec)
    assert read_clicks(ads) == [(1, 1, 70), (2, 1, 18)]
    ads.clock.advance(days=6)
    ads.run_query(**spec)
    assert read_clicks(ads) == [(1, 1, 70)]


def test_a_paused_campaign_keeps_its_rank_in_a_snapshot_with_a_limit(ads):
    spec = ENABLED_SPEC | {"fields": ["metrics.clicks"], "order_by": ["metrics.clicks desc"], "limit": 1}
    ads.run_query(**spec)
    ads.account.update_campaign(1, status="PAUSED")
    ads.run_query(**spec)
    assert read_clicks(ads) == [(1, 1, 210)]
    ads.account.facts.append(make_fact(make_march_date(5), 2, 500, 1))
    ads.run_query(**spec)
    assert read_clicks(ads) == [(2, 1, 590)]


def test_a_snapshot_of_attributes_has_only_the_current_matches(ads):
    spec = ENABLED_SPEC | {"fields": ["campaign.name"]}
    ads.run_query(**spec)
    ads.account.update_campaign(2, status="PAUSED")
    ads.run_query(**spec)
    assert ads.execute_sql("select campaign_id from ads_mine") == [(1,)]


def test_a_date_that_is_lost_after_the_activity_request_keeps_its_rows(ads):
    ads.run_jobs()
    rows_before = ads.read_campaign_rows()
    ads.server.before_response = lambda call: is_campaign_call(call) and remove_facts(ads, make_march_date(5))
    ads.run_jobs()
    assert ads.read_campaign_rows() == rows_before


def test_a_new_filter_does_not_keep_the_rows_that_it_excludes(ads):
    ads.account.update_campaign(2, status="PAUSED")
    ads.run_query(**CLICKS_SPEC)
    ads.run_query(**ENABLED_SPEC)
    assert read_clicks(ads) == [(1, 76, 532)]


def test_an_attribute_filter_costs_no_request_while_all_rows_match(ads):
    for _ in range(2):
        ads.run_query(**ENABLED_SPEC)
    assert len(ads.list_sent_queries()) == 2


def test_no_preset_has_a_filter(ads):
    ads.options["queries"] = list(load_presets("webfunnel.ads"))
    ads.run_jobs()
    conditions = {call.query.partition(" WHERE ")[2].partition(" BETWEEN ")[0] for call in ads.server.calls}
    assert conditions == {"", "segments.date"}


@pytest.mark.parametrize("table", ["ads_campaign_daily", "ads_mine"])
@pytest.mark.parametrize("statement", ["truncate {}", "delete from {} where campaign_id = 2 and date < '2026-01-09'"])
def test_deleted_rows_are_reloaded(ads, table, statement):
    ads.options["queries"] = [{"name": "mine", **CLICKS_SPEC}]
    ads.run_jobs()
    ads.execute_sql(statement.format(table))
    ads.run_jobs()
    assert ads.execute_sql(f"select count(*) from {table}") == [(152,)]
    ads.run_jobs()
    assert all(query.endswith("'2026-02-16' AND '2026-03-17'") for query in ads.list_sent_queries()[-2:])


def test_a_new_metric_keeps_the_dates_that_google_no_longer_serves(ads):
    ads.run_query(**CLICKS_SPEC)
    remove_facts(ads, make_march_date(5))
    ads.clock.now = datetime(2029, 3, 10, tzinfo=UTC)
    result = ads.run_query(**CLICKS_SPEC | COST_FIELDS)
    assert result.days[DayStatus.RETAINED] == [
        DateRange(HISTORY.first, date(2026, 2, 10)),
        DateRange(make_march_date(5), make_march_date(5)),
    ]
    assert read_clicks(ads) == [(1, 120, 840), (2, 120, 360)]  # 1 January to 30 April


def test_archived_dates_that_google_no_longer_serves_are_unavailable(ads):
    ads.run_query(**CLICKS_SPEC)
    ads.clock.now = datetime(2029, 3, 10, tzinfo=UTC)
    result = ads.run_query(**ENABLED_SPEC)
    assert result.days[DayStatus.UNAVAILABLE] == [DateRange(HISTORY.first, date(2026, 2, 10))]


@pytest.mark.parametrize("has_load_state", [True, False])
def test_a_stored_date_that_loses_its_activity_keeps_its_rows(ads, has_load_state):
    ads.run_jobs()
    rows_before = ads.read_campaign_rows()
    remove_facts(ads, make_march_date(5))
    if not has_load_state:
        ads.execute_sql("delete from load_ledger")
    for _ in range(2):
        assert DayStatus.NO_ACTIVITY not in ads.run_jobs()[CAMPAIGN_JOB].days
        assert ads.read_campaign_rows() == rows_before


def test_the_activity_request_starts_at_the_first_pending_date(ads):
    remove_facts(ads, date(2026, 2, 16))
    ads.run_jobs()
    result = ads.run_jobs()[CAMPAIGN_JOB]
    assert result.days[DayStatus.NO_ACTIVITY] == [DateRange(date(2026, 2, 16), date(2026, 2, 16))]
    assert list_activity_ranges(ads) == ["'2026-01-01' AND '2026-03-18'", "'2026-02-16' AND '2026-03-18'"]


def test_earlier_activity_is_requested_if_a_first_load_starts_on_an_inactive_date(ads):
    ads.account.facts = generate_spend(date(2025, 6, 1), date(2025, 6, 1)) + generate_spend(date(2026, 1, 3))
    assert ads.run_jobs()[CAMPAIGN_JOB].days[DayStatus.NO_ACTIVITY] == [DateRange(HISTORY.first, date(2026, 1, 2))]


def test_a_shorter_retention_loads_every_date_that_google_serves(ads):
    ads.server.retention = relativedelta(months=36, days=3)
    ads.account.facts = generate_spend(date(2023, 1, 1), date(2023, 3, 31))
    assert ads.run_jobs(start_date=date(2023, 1, 1), end_date=date(2023, 3, 31))[CAMPAIGN_JOB].days == {
        DayStatus.UNAVAILABLE: [DateRange(date(2023, 1, 1), date(2023, 3, 14))],
        DayStatus.LOADED: [DateRange(date(2023, 3, 15), date(2023, 3, 31))],
    }


def test_a_rejected_data_request_is_retried_with_a_shorter_range(ads):
    ads.account.facts = generate_spend(date(2023, 3, 1), date(2023, 3, 31))
    ads.server.inject_failure(
        "date_range", None, when=lambda call: is_campaign_call(call) and "BETWEEN '2023-03-0" in call.query
    )
    assert ads.run_jobs(start_date=date(2023, 3, 1), end_date=date(2023, 3, 31))[CAMPAIGN_JOB].days == {
        DayStatus.UNAVAILABLE: [DateRange(date(2023, 3, 1), date(2023, 3, 9))],
        DayStatus.LOADED: [DateRange(date(2023, 3, 10), date(2023, 3, 31))],
    }


def test_a_rejection_of_recent_dates_fails_the_job(ads):
    ads.server.inject_failure("date_range", None, when=is_campaign_call)
    assert "Unsupported date range" in ads.run_jobs()[CAMPAIGN_JOB].cause
    assert len(ads.list_sent_queries()) == 1
