"""Account listing, error isolation and retries."""

from datetime import timedelta

import pytest

from sandbox.ads import Account
from sandbox.ads.errors import FAILURES
from tests.ads.support import API_VERSION, CAMPAIGN_JOB, CUSTOMER_ID, generate_spend, is_campaign_call
from tests.support import make_march_date
from webfunnel.ads.library import get_failure_type, list_api_versions
from webfunnel.loads.results import LoadResult
from webfunnel.problems import Problem, RetryableError, RetryAfterError

MANAGER_ID, FIRST_CLIENT_ID, SECOND_CLIENT_ID = "9000000000", "1110000000", "2220000000"


@pytest.fixture
def manager(ads):
    sub_manager = Account(
        "8000000000", clients=[Account(SECOND_CLIENT_ID, generate_spend(), currency="JPY", time_zone="Asia/Tokyo")]
    )
    clients = [
        Account(FIRST_CLIENT_ID, generate_spend()),
        Account("3330000000", generate_spend(), status="CANCELED"),
        sub_manager,
    ]
    ads.options["customer_ids"] = ["900-000-0000"]
    return ads.server.add_account(Account(MANAGER_ID, clients=clients))


def test_a_manager_resolves_to_its_open_clients_at_any_depth(ads, manager):
    assert list(ads.run_jobs()) == ["campaign_daily (111-000-0000)", "campaign_daily (222-000-0000)"]
    assert ads.execute_sql("select distinct customer_id, currency from ads_campaign_daily order by 1") == [
        (FIRST_CLIENT_ID, "USD"),
        (SECOND_CLIENT_ID, "JPY"),
    ]
    assert ads.execute_sql("select distinct manager_id from ads_accounts") == [(MANAGER_ID,)]


def test_one_client_needs_its_managers_id_and_is_loaded_once_if_listed_twice(ads, manager):
    ads.options["customer_ids"] = [FIRST_CLIENT_ID]
    assert "set login_customer_id" in ads.run_jobs()["account 111-000-0000"].hint
    ads.options |= {"login_customer_id": "900-000-0000", "more_accounts": [{"customer_ids": [MANAGER_ID, CUSTOMER_ID]}]}
    assert [type(result) for result in ads.run_jobs().values()] == [LoadResult] * 3


def test_a_query_can_select_accounts(ads, manager):
    ads.options["queries"] = [
        {"name": "account_daily", "customer_ids": ["222-000-0000"]},
        {"name": "ad_daily", "customer_ids": ["444-000-0000"]},
    ]
    results = ads.run_jobs(["account_daily", "ad_daily"])
    assert list(results) == ["account_daily (222-000-0000)", "ad_daily"]
    assert "not among the accounts" in results["ad_daily"].cause


def test_a_query_for_a_manager_includes_clients_that_are_also_listed_directly(ads, manager):
    ads.options |= {"customer_ids": [FIRST_CLIENT_ID, MANAGER_ID], "login_customer_id": MANAGER_ID}
    ads.options["queries"] = [{"name": "account_daily", "customer_ids": [MANAGER_ID]}]
    assert list(ads.run_jobs(["account_daily"])) == ["account_daily (111-000-0000)", "account_daily (222-000-0000)"]


def test_invalid_accounts_and_queries_stop_no_other_job(ads):
    ads.server.add_account(Account(SECOND_CLIENT_ID, status="CLOSED"))
    ads.server.add_account(Account(MANAGER_ID, clients=[]))
    ads.options["customer_ids"] = ["123-456", FIRST_CLIENT_ID, SECOND_CLIENT_ID, MANAGER_ID, CUSTOMER_ID]
    ads.options["queries"] = [
        {"name": "typo", "resource": "campaign", "fields": ["metrics.clics"]},
        {"name": "clash", "resource": "campaign", "fields": ["ad_group.id"]},
        "keyword",
    ]
    results = {name: str(result) for name, result in ads.run_jobs().items()}
    assert "is not the id of a Google Ads account" in results["account 123456"]
    assert "USER_PERMISSION_DENIED" in results["account 111-000-0000"]
    assert "The account is closed" in results["account 222-000-0000"]
    assert "no open account" in results["account 900-000-0000"]
    assert "Did you mean metrics.clicks?" in results["typo"]
    assert "'ad_group.id' is incompatible" in results["clash (123-456-7890)"]
    assert "Did you mean keyword_daily?" in results["keyword"]
    assert (len(ads.read_campaign_rows()), ads.sleep_durations, ads.execute_sql("select to_regclass('ads_clash')")) == (
        152,
        [],
        [(None,)],
    )


def test_an_unknown_time_zone_stops_only_its_account(ads):
    ads.server.add_account(Account(FIRST_CLIENT_ID))
    ads.options["customer_ids"] = [FIRST_CLIENT_ID, CUSTOMER_ID]
    unknown_time_zone = {"customer.time_zone": "Mars/Olympus"}
    ads.server.transform_rows = lambda call, rows: (
        [row | unknown_time_zone for row in rows] if call.customer_id == FIRST_CLIENT_ID else rows
    )
    assert "tzdata" in ads.run_jobs()["account 111-000-0000"].hint
    assert len(ads.read_campaign_rows()) == 152


def test_a_backfill_reports_an_invalid_query_and_loads_the_others(ads):
    ads.options["queries"] = ["keyword"]
    results = ads.run_jobs(is_backfill=True, start_date=make_march_date(10), end_date=make_march_date(11))
    assert [(name, type(result)) for name, result in results.items()] == [
        (CAMPAIGN_JOB, LoadResult),
        ("keyword", Problem),
    ]


def test_a_rejected_accounts_job_calls_google_again_and_loads_all_its_clients(ads, manager):
    ads.options["queries"] = ["account_daily", "keyword", "ad_daily"]
    ads.server.inject_failure("no_access", None)
    run = ads.create_run_request()
    job, _ = ads.plan_jobs(run, ["campaign_daily", "account_daily", "keyword"])
    assert "USER_PERMISSION_DENIED" in ads.run_job(run, job).cause
    assert len(ads.server.calls) == 2

    ads.server.clear_failures()
    result = ads.run_job(run, job)
    assert (result.name, result.rows_changed) == ("account 900-000-0000", 2 * 152 + 2 * 76)
    assert ads.execute_sql("select to_regclass('ads_ad_daily')") == [(None,)]


def test_one_clients_error_does_not_stop_the_others_in_an_unplanned_job(ads, manager):
    ads.server.inject_failure("no_access")
    run = ads.create_run_request()
    [job] = ads.plan_jobs(run)
    ads.server.inject_failure("no_access", None, when=lambda call: call.customer_id == FIRST_CLIENT_ID)
    assert "111-000-0000" in ads.run_job(run, job).cause
    assert ads.execute_sql("select distinct customer_id from ads_campaign_daily") == [(SECOND_CLIENT_ID,)]


def test_an_invalid_querys_job_loads_it_for_every_account_once_it_is_fixed(ads, manager):
    ads.options["queries"] = [{"name": "mine", "resource": "customer", "fields": "date, clics"}]
    run = ads.create_run_request()
    [job] = ads.plan_jobs(run, ["mine"])
    assert "no field called clics" in ads.run_job(run, job).cause
    ads.options["queries"][0]["fields"] = "date, clicks"
    assert ads.run_job(run, job).rows_changed == 2 * 76


@pytest.mark.parametrize("kind", ["unavailable", "internal"])
def test_an_interrupted_stream_is_retried_without_duplicating_rows(ads, kind):
    ads.server.batch_size = 20
    ads.server.inject_failure(kind, when=is_campaign_call, after_batches=3)
    assert ads.run_jobs()[CAMPAIGN_JOB].rows_changed == len(ads.read_campaign_rows()) == 152
    assert ads.sleep_durations == [1]


@pytest.mark.parametrize("is_first_load", [True, False])
def test_a_repeatedly_interrupted_stream_writes_nothing(ads, is_first_load):
    if not is_first_load:
        ads.run_jobs()
    state_before = ads.read_campaign_rows(), ads.execute_sql("select * from load_ledger")
    ads.account.facts = [fact | {"metrics.clicks": 99} for fact in generate_spend()]
    ads.server.batch_size = 20
    ads.server.inject_failure("unavailable", None, when=is_campaign_call, after_batches=2)
    assert isinstance(ads.run_jobs()[CAMPAIGN_JOB], RetryableError)
    assert (ads.read_campaign_rows(), ads.execute_sql("select * from load_ledger")) == state_before


def test_a_short_quota_delay_sleeps_in_the_task(ads):
    ads.server.inject_failure("quota", when=is_campaign_call, retry_seconds=17)
    assert ads.run_jobs()[CAMPAIGN_JOB].rows_changed == 152
    assert ads.sleep_durations == [pytest.approx(17, abs=0.01)]


@pytest.mark.parametrize(("retry_seconds", "expected_seconds"), [(7200, 7200), (0, 300)])
def test_a_long_quota_delay_reschedules_the_task(ads, retry_seconds, expected_seconds):
    ads.server.inject_failure("quota", when=is_campaign_call, retry_seconds=retry_seconds)
    error = ads.run_jobs()[CAMPAIGN_JOB]
    assert isinstance(error, RetryAfterError)
    assert abs(error.retry_at - ads.clock() - timedelta(seconds=expected_seconds)) < timedelta(seconds=1)
    assert (len(ads.list_sent_queries()), ads.sleep_durations) == (1, [])


def test_one_accounts_quota_delay_does_not_block_planning(ads):
    ads.server.add_account(Account(FIRST_CLIENT_ID, generate_spend()))
    ads.server.inject_failure("quota", 2, when=lambda call: call.customer_id == CUSTOMER_ID, retry_seconds=900)
    with pytest.raises(RetryAfterError):
        ads.run_jobs()
    ads.options["customer_ids"] = [CUSTOMER_ID, FIRST_CLIENT_ID]
    assert [result.rows_changed for result in ads.run_jobs().values()] == [152, 152]


@pytest.mark.parametrize(
    ("kind", "hint"),
    [("sunset", "Upgrade google-ads"), ("not_approved", "test accounts"), ("deadline", "raise ads.timeout_seconds")],
)
def test_api_errors_have_a_hint_and_are_not_retried_in_the_task(ads, kind, hint):
    if kind == "not_approved":
        family, code, _ = FAILURES[kind]
        code_type = get_failure_type(API_VERSION)().errors.add().error_code.DESCRIPTOR.fields_by_name[family].enum_type
        if code not in code_type.values_by_name:
            pytest.skip(f"API {API_VERSION} has no error code {code}")
    ads.server.inject_failure(kind, when=is_campaign_call)
    assert hint in ads.run_jobs()[CAMPAIGN_JOB].hint
    assert len(ads.list_sent_queries()) == 1


@pytest.mark.parametrize("is_first_load", [True, False])
def test_rows_with_a_duplicate_key_are_rejected(ads, is_first_load):
    if not is_first_load:
        ads.run_jobs(end_date=ads.clock().date() - timedelta(days=9))
    state_before = ads.read_campaign_rows()
    ads.server.transform_rows = lambda call, rows: rows + rows[-1:] * is_campaign_call(call)
    assert "several rows with the same customer_id, date, campaign_id" in ads.run_jobs()[CAMPAIGN_JOB].cause
    assert ads.read_campaign_rows() == state_before


def test_rows_outside_the_requested_range_are_rejected(ads):
    unexpected_row = {"segments.date": "2020-01-01", "campaign.id": 1}
    ads.server.transform_rows = lambda call, rows: rows + [unexpected_row] * is_campaign_call(call)
    assert "2020-01-01, outside the requested range" in ads.run_jobs()[CAMPAIGN_JOB].cause
    assert ads.read_campaign_rows() == []


def test_the_api_version_is_a_setting_and_changing_it_reloads_nothing(ads):
    ads.run_jobs()
    versions = list_api_versions()
    ads.options["api_version"] = versions[-2]
    assert ads.run_jobs()[CAMPAIGN_JOB].summary.endswith("60 rows fetched, 0 changed")
    assert ads.server.calls[-1].version == versions[-2]
    ads.options["api_version"] = "v9"
    result = ads.run_jobs()["account 123-456-7890"]
    assert isinstance(result, Problem)
    assert f"one of {', '.join(versions)}" in result.hint
