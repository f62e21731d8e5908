import csv
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq
import pytest

from sandbox.ads import Account, FakeAdsServer
from sandbox.ads.auth import FakeAdsAuthServer
from tests.ads.support import CUSTOMER_ID, generate_spend

TODAY = datetime.now(UTC).date()
FACTS = generate_spend(TODAY - timedelta(days=40), TODAY)
SQL = "SELECT CampaignName, [Device] AS my_device, Clicks, Cost FROM CampaignPerformance WHERE Device = 'Computers'"


@pytest.fixture
def ads_server(webfunnel, configure, monkeypatch):
    with FakeAdsServer() as server:
        server.add_account(Account(CUSTOMER_ID, FACTS, name="Shop"))
        monkeypatch.setenv("GOOGLE_ADS_EMULATOR_HOST", server.host)
        configure(ads={"customer_ids": ["123-456-7890"]})
        yield server


def test_an_ad_hoc_query_covers_the_last_seven_days(webfunnel, ads_server):
    assert webfunnel("ads", "query", SQL, "--format", "csv").splitlines() == [
        "customer_id,campaign_name,my_device,clicks,cost,currency",
        "1234567890,Campaign 1,DESKTOP,35,8.750000,USD",
        "1234567890,Campaign 2,DESKTOP,21,0.000070,USD",
        f"2 rows, for {TODAY - timedelta(days=7)} to {TODAY - timedelta(days=1)}.",
    ]


def test_basic_mode_and_dates_as_options(webfunnel, ads_server):
    options = ["--resource", "campaign", "--fields", "name,clicks", "--filter", "clicks > 1", "--order-by", "clicks"]
    output = webfunnel("ads", "query", *options, "--limit", 1, "--from", TODAY - timedelta(days=2))
    assert re.search(r"1234567890 +Campaign 2 +6 +USD *\n1 row,", output)


def test_limit_0_overrides_the_limit_of_a_saved_query(webfunnel, ads_server, configure):
    saved = {"name": "best", "resource": "campaign", "fields": "name,clicks", "limit": 1}
    configure(ads={"customer_ids": [CUSTOMER_ID], "queries": [saved]})
    assert "\n1 row," in webfunnel("ads", "query", "best")
    assert "\n2 rows" in webfunnel("ads", "query", "best", "--limit", 0)


def test_output_files_keep_types_and_csv_escapes_formulas(webfunnel, ads_server, tmp_path):
    ads_server.accounts[CUSTOMER_ID].facts = [fact | {"campaign.name": "=1+1"} for fact in FACTS]
    for name in ("out.csv", "out.json", "out.parquet"):
        webfunnel("ads", "query", "campaign_daily", "--filter", "campaign.id = 1", "-o", name)
    assert next(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))["campaign_name"] == "'=1+1"
    assert [row["cost"] for row in json.loads((tmp_path / "out.json").read_text())] == [1.65] * 7
    assert float(sum(pq.read_table(tmp_path / "out.parquet")["cost"].to_pylist())) == 11.55


def test_an_interrupted_stream_prints_no_rows_of_its_account(webfunnel, ads_server, configure):
    ads_server.add_account(Account("1110000000", FACTS))
    configure(ads={"customer_ids": [CUSTOMER_ID, "1110000000"]})
    ads_server.batch_size = 1

    def is_campaign_query(call):
        return call.customer_id == CUSTOMER_ID and "campaign" in call.query

    ads_server.inject_failure("quota", when=is_campaign_query, after_batches=1, retry_seconds=3600)
    output = webfunnel("ads", "query", SQL, "--format", "csv", fails=True)
    assert [line[:10] for line in output.splitlines() if line[0].isdigit() and "USD" in line] == ["1110000000"] * 2
    assert "Try again from" in output


def test_load_stores_a_range_as_the_dag_would(webfunnel, ads_server, funnel):
    day = TODAY - timedelta(days=35)
    assert "2 rows fetched" in webfunnel("ads", "query", "campaign_daily", "--load", "--from", day, "--to", day)
    assert funnel.execute_sql("select distinct date from ads_campaign_daily") == [(day,)]


def test_load_of_a_saved_query_can_select_an_account_and_loads_no_other_query(webfunnel, ads_server, configure, funnel):
    ads_server.add_account(Account("1110000000", FACTS))
    saved = {"name": "names", "resource": "campaign", "fields": "name"}
    configure(ads={"customer_ids": [CUSTOMER_ID, "1110000000"], "queries": [saved, "keyword_daily"]})
    webfunnel("ads", "query", "names", "--load", "--customer-id", "111-000-0000")
    assert funnel.execute_sql("select distinct customer_id::text from ads_names") == [("1110000000",)]
    assert funnel.execute_sql("select count(*), to_regclass('ads_keyword_daily') from ads_campaign_daily") == [
        (0, None)
    ]
    assert "is a snapshot" in webfunnel("ads", "query", "names", "--load", "--from", TODAY, fails=True)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "Name a query"),
        ([SQL, "--load"], "--load needs a name"),
        ([SQL, "--limit", 1], "both a query and `limit`"),
        ([f"{SQL} OR Clicks > 1"], "only with AND"),
        (["campaign_daily", "--load", "--limit", 1], "would change the table"),
        (["keywords_daily"], "Did you mean keyword_daily?"),
        (["campaign_daily", "--from", "soon"], "not a date"),
        (["campaign_daily", "--from", "2016-01-01"], "37 months"),
        (["campaign_daily", "--customer-id", "111-000-0000"], "not among the accounts"),
    ],
)
def test_invalid_arguments_print_an_error(webfunnel, ads_server, arguments, expected_message):
    assert expected_message in webfunnel("ads", "query", *arguments, fails=True)


def test_queries_are_listed_and_fields_are_searched(webfunnel, ads_server):
    assert re.search(r"campaign_daily +on +campaign", webfunnel("ads", "query", "--list"))
    assert re.search(r"keyword_view +KeywordsPerformance", webfunnel("ads", "fields"))
    assert re.search(r"metrics.average_cpc +money", webfunnel("ads", "fields", "AverageCpc"))
    assert re.search(r"customer.id +integer +ExternalCustomerId", webfunnel("ads", "fields", "externalcustomer"))
    names = webfunnel("ads", "fields", "status", "--resource", "AdGroupPerformance").split()
    assert ("campaign.status" in names, "ad_group.status" in names, "ad_group_ad.status" in names) == (
        True,
        True,
        False,
    )


def test_check_covers_every_account_and_query_and_loads_nothing(webfunnel, ads_server, configure, funnel):
    clash = {"name": "clash", "resource": "campaign", "fields": "ConversionTypeName, Clicks"}
    configure(ads={"customer_ids": [CUSTOMER_ID, "1110000000"], "queries": [clash, {"name": "top", "query": SQL}]})
    lines = [line for line in webfunnel("check", fails=True).splitlines() if " Ads " in line[:9]]
    assert [line.partition(":")[0] for line in lines] == [
        "ok   Ads account 123-456-7890",
        "FAIL Ads account 111-000-0000",
        "ok   Ads query campaign_daily",
        "FAIL Ads query clash",
        "ok   Ads query top",
    ]
    assert lines[-1].endswith("replaced whole in each run.")
    assert funnel.execute_sql("select count(*) from ads_campaign_daily") == [(0,)]


def test_check_covers_the_export_and_redshift(webfunnel, configure, tmp_path):
    (tmp_path / "events").mkdir()
    export = {"source": str(tmp_path / "events"), "store": str(tmp_path / "store")}
    configure(export=export, redshift={"bucket": "staging-bucket"})
    export_line, redshift_line = webfunnel("check", fails=True).splitlines()[-2:]
    assert export_line == "warn Export: the source has no events tables yet"
    assert redshift_line.startswith("FAIL Redshift: Airflow has no connection called")


def test_the_command_starts_without_the_optional_packages():
    script = "import sys, webfunnel.cli.app; print([m for m in sys.modules if m.startswith(('google.ads', 'sqlglot'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


# Runs in a subprocess, because gRPC reads its trusted certificates once.
CHECK_SCRIPT = "from webfunnel.cli.app import app; app(['check'])"


def test_every_credential_type_works_in_one_run_and_no_secret_is_printed(webfunnel, configure, tmp_path):
    with FakeAdsAuthServer(tmp_path) as auth, FakeAdsServer(auth=auth) as ads_server:
        auth.viewers |= {"person@sandbox.example", "robot@sandbox.example"}
        token, key = auth.create_refresh_token("person@sandbox.example"), auth.create_key("robot@sandbox.example")
        (key_file := tmp_path / "key.json").write_text(json.dumps(key))
        delegation = {"impersonated_email": "person@sandbox.example"}
        connections = {
            "token": (token | {"developer_token": "dev-secret"}, "person"),
            "nested": ({"google_ads_client": token | {"login_customer_id": "900-000-0000"}}, "person"),
            "key_file": ({"json_key_file_path": str(key_file)}, "robot"),
            "inline_key": ({"keyfile_dict": json.dumps(key)}, "robot"),
            "delegated": ({"json_key_file_path": str(key_file), **delegation}, "person"),
            "hook_format": ({"google_ads_client": {"json_key_file_path": "unused", **delegation}}, "person"),
            "cloud_connection": ({}, "robot"),
            "revoked": (token | {"refresh_token": "old-secret"}, "did not accept the credentials of revoked"),
            "incomplete": (token | {"client_secret": ""}, "has no client_secret"),
            "key_as_path": ({"json_key_file_path": json.dumps(key)}, "cannot be used"),
            "truncated": ({"keyfile_dict": json.dumps(key)[:-40]}, "cannot be used"),
        }
        ids = {name: str(1_000_000_000 + number) for number, name in enumerate(connections)}
        for name, customer_id in ids.items():
            account = Account(customer_id)
            ads_server.add_account(Account("9000000000", clients=[account]) if name == "nested" else account)
        first, *more = [{"connection": name, "customer_ids": [customer_id]} for name, customer_id in ids.items()]
        configure(ads=first | {"more_accounts": more, "endpoint": ads_server.host})
        extras = {name: extra for name, (extra, _) in connections.items()}
        extras["google_cloud_default"] = {"key_path": str(key_file)}
        environment = {
            f"AIRFLOW_CONN_{name.upper()}": json.dumps({"conn_type": "generic", "extra": extra})
            for name, extra in extras.items()
        }
        environment |= dict.fromkeys(["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "REQUESTS_CA_BUNDLE"], str(auth.ca_file))
        command = [sys.executable, "-c", CHECK_SCRIPT]
        process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)

    lines = [line for line in process.stdout.splitlines() if " Ads account " in line[:20]]
    calls = {call.customer_id: call for call in ads_server.calls}
    assert len(lines) == len(connections), process.stderr
    for line, (name, (_, expected)) in zip(lines, connections.items(), strict=True):
        if expected in ("person", "robot"):
            assert (line[:2], calls[ids[name]].caller) == ("ok", f"{expected}@sandbox.example"), line
        else:
            assert expected in line
    assert [calls[ids[name]].metadata.get("developer-token") for name in ("token", "nested")] == ["dev-secret", None]
    secrets = ["dev-secret", "old-secret", token["client_secret"], key["private_key"].splitlines()[3]]
    assert [secret for secret in secrets if secret in process.stdout + process.stderr] == []
