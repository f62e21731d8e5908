from datetime import timedelta

import pytest

from sandbox.events import Event, make_events
from sandbox.export import write_shard
from tests.support import NOW, make_march_date
from tests.ui.support import insert_export_day
from webfunnel.loads.results import ErrorDetails
from webfunnel.problems import RetryAfterError
from webfunnel.publish.changes import mark_published, track_changes
from webfunnel.publish.relations import read_catalog
from webfunnel.ui.backend import DagState, TaskFailure


def get_calendar(document, dag_id):
    [section] = [node for node in document.find_all("section") if node.attributes.get("id") == dag_id]
    return dict(node.attributes["title"].split(": ") for node in section.find_all("i") if "title" in node.attributes)


def insert_load_state(funnel, kind, item, *days):
    for day in days:
        funnel.execute_sql(
            "insert into load_ledger values (%s, %s, %s, 'x', %s, 'loaded', '{}')",
            kind,
            item,
            make_march_date(day),
            NOW,
        )


def test_the_calendar_distinguishes_loaded_provisional_and_missing_days(page, funnel):
    funnel.add_step("Visited", "")
    bought = funnel.add_step()
    funnel.run_jobs()
    funnel.execute_sql(
        "delete from load_ledger where date = %s or (date = %s and item = %s)",
        make_march_date(3),
        make_march_date(4),
        str(bought),
    )
    document = page.get("/health")
    days = get_calendar(document, "web_funnel")
    assert (min(days), max(days)) == ("2026-02-01", "2026-03-17")
    assert {day[5:]: state for day, state in days.items() if state != "loaded"} == {
        "03-03": "missing",
        "03-04": "partly missing, 1 of 2 loaded",
        "03-16": "provisional",
        "03-17": "provisional",
    }
    assert "Pending: 2026-03-03 to 2026-03-04" in document.text
    assert get_calendar(page.get("/health", until="2025-03-01"), "web_funnel") == {}

    funnel.options["funnels"] = {"by_campaign": ["main"]}
    assert get_calendar(page.get("/health"), "web_funnel")["2026-03-10"] == "partly missing, 2 of 4 loaded"
    funnel.execute_sql("update funnel_steps set ga_filter = 'country==Peru'")
    assert set(get_calendar(page.get("/health"), "web_funnel").values()) == {"missing"}


def test_each_configured_source_has_its_own_calendar(page, funnel):
    incremental_report = {
        "name": "pages",
        "dimensions": ["date"],
        "metrics": ["sessions"],
        "history_start": "2026-03-16",
    }
    funnel.options |= {
        "reports": [incremental_report, {"name": "totals", "metrics": ["sessions"]}],
        "export": {"source": "my-project.analytics_1", "store": "my-project.store"},
        "ads": {"customer_ids": ["1", "2"], "history_start": "2026-03-14"},
    }
    insert_load_state(funnel, "report", "report_pages 123", 16)
    insert_load_state(funnel, "report", "report_removed 123", 17)
    funnel.execute_sql(
        "insert into ads_accounts values ('1', 'one', 'USD', 'UTC'), ('2', 'two', 'USD', 'Pacific/Honolulu')"
    )
    insert_load_state(funnel, "ads", "ads_campaign_daily 1", 14, 15, 16, 17)
    insert_load_state(funnel, "ads", "ads_campaign_daily 2", 14, 15)
    insert_load_state(funnel, "ads", "ads_snapshot 1", 15)
    insert_export_day(funnel, make_march_date(16), provisional=False)
    insert_export_day(funnel, make_march_date(18), provisional=True)
    document = page.get("/health")
    assert list(get_calendar(document, "ga4_reports").values()) == ["loaded", "missing"]
    assert list(get_calendar(document, "ga4_export").values()) == ["loaded", "missing", "provisional"]
    assert list(get_calendar(document, "google_ads").values()) == ["loaded", "loaded", "partly missing, 1 of 2 loaded"]
    assert "For: two" in document.text


def test_ads_days_start_with_their_query_and_are_provisional_while_conversions_arrive(page, funnel):
    queries = [{"name": "campaign_daily", "history_start": "2026-03-16"}]
    funnel.options["ads"] = {"customer_ids": ["1"], "queries": queries}
    funnel.execute_sql("insert into ads_accounts values ('1', 'one', 'USD', 'UTC')")
    insert_load_state(funnel, "ads", "ads_campaign_daily 1", 16, 17)
    funnel.execute_sql("update load_ledger set doubts = '{still_converting}' where date = %s", make_march_date(17))
    assert get_calendar(page.get("/health"), "google_ads") == {"2026-03-16": "loaded", "2026-03-17": "provisional"}


def test_the_remaining_quota_is_shown_and_labelled_after_its_reset(page, funnel):
    funnel.clock.advance(hours=6)  # far from midnight in California
    funnel.add_step()
    funnel.run_jobs()
    [(remaining,)] = funnel.execute_sql("select quota_remaining from ga4_properties")
    assert f"Tokens an hour {remaining['tokens_per_hour']:,}" in page.get("/health").text
    funnel.clock.advance(minutes=61)
    text = page.get("/health").text
    assert "Tokens an hour reset" in text
    assert "Tokens a day reset" not in text


def test_each_destinations_backlog_is_listed_by_table(page, funnel):
    step = funnel.add_step()
    funnel.run_jobs()
    assert "Redshift" not in page.get("/health").text
    funnel.options["redshift"] = {"bucket": "staging"}
    with funnel.open_context() as context:
        published_tables = read_catalog(context.db, include_analyses=False).table_names
    assert page.get("/health").get_rows() == [[name, "The whole table", "Never"] for name in published_tables]
    page.backend.denied.add(("read", "google_ads"))
    assert "ads_campaign_daily" not in page.get("/health").text

    with funnel.open_context() as context:
        for changes in track_changes(context.db, "redshift", published_tables).values():
            mark_published(context.db, changes, "1")
    assert "Every change has been published" in page.get("/health").text
    funnel.execute_sql(
        "delete from funnel_step_visitors where date = any(%s)",
        [make_march_date(3), make_march_date(4), make_march_date(9)],
    )
    funnel.execute_sql("update funnel_steps set name = 'Paid' where funnel_step_id = %s", step)
    assert [row[:2] for row in page.get("/health").get_rows()] == [
        ["funnel_step_visitors", "2026-03-03 to 2026-03-04, 2026-03-09"],
        ["funnel_steps", "The whole table"],
    ]
    funnel.options["publish"] = [{"destination": "duckdb", "path": "a.duckdb"}]
    health = page.get("/health")
    assert "duckdb:a.duckdb/" in health.text
    assert health.text.count("analysis_funnel_users") == 1


def test_task_failures_are_grouped_by_cause_with_their_logs(page):
    error = ErrorDetails(cause="No <b>access</b>.", hint="Grant it.")
    page.backend.failures["web_funnel"] = [TaskFailure(name, NOW, error, f"/log/{name}") for name in "aba"]
    document = page.get("/health")
    assert document.text.count("No <b>access</b>. Grant it.") == 1
    assert [node.attributes["href"] for node in document.find_all("a")[-2:]] == ["/airflow/log/a", "/airflow/log/b"]
    page.backend.denied.add(("read_xcoms", "web_funnel"))
    assert "Grant it" not in page.get("/health").text


def test_reloading_triggers_the_dag_with_its_range_or_shows_the_error(page):
    form = {"dag_id": "web_funnel", "start_date": "2026-03-01", "end_date": "2026-03-05"}
    assert "Triggered web_funnel" in page.post("/health/reload", form).text
    rejected = page.post("/health/reload", form | {"start_date": "2026-03-09"}, 400)
    assert "is after end_date" in rejected.text
    assert rejected.get_form_values() == {"start_date": "2026-03-09", "end_date": "2026-03-05"}
    page.post("/health/reload", {"start_date": "2027-01-01"}, 400)
    page.post("/health/reload", form | {"dag_id": "payroll"}, 404)
    page.backend.dag = DagState(is_paused=True)
    assert "is paused" in page.post("/health/reload", {"start_date": "", "end_date": ""}).text
    assert page.backend.triggered_runs == [
        ("web_funnel", {"start_date": "2026-03-01", "end_date": "2026-03-05"}),
        ("web_funnel", {}),
    ]


def test_a_reload_rejects_days_that_have_not_ended_in_the_time_zone_of_the_source(page, funnel):
    for form in ({"end_date": "2026-03-18"}, {"start_date": "2026-03-18"}, {"start_date": "20266-01-01"}):
        rejected = page.post("/health/reload", form, 400)
        assert "Nothing was triggered" in rejected.text
        assert form.items() <= rejected.get_form_values().items()
    funnel.options["ads"] = {"customer_ids": ["1"]}
    funnel.execute_sql("insert into ads_accounts values ('1', 'one', 'USD', 'Pacific/Honolulu')")
    assert (
        "Select 2026-03-16" in page.post("/health/reload", {"dag_id": "google_ads", "end_date": "2026-03-17"}, 400).text
    )
    page.post("/health/reload", {"end_date": "2026-03-17"})
    assert page.backend.triggered_runs == [("web_funnel", {"end_date": "2026-03-17"})]


def test_a_reload_of_the_export_needs_a_table_and_names_the_days_without_one(page, funnel, tmp_path):
    funnel.options["export"] = {"source": "./export", "store": "./store"}
    for name in ("events_20260315", "events_intraday_20260318"):
        write_shard(tmp_path / "export", name, make_events([Event(make_march_date(int(name[-2:])), "user")]))

    def reload_export(first, last, status=200):
        form = {"dag_id": "ga4_export", "start_date": make_march_date(first), "end_date": make_march_date(last)}
        return page.post("/health/reload", form, status).text

    assert "no table for 2026-03-01 to 2026-03-14" in reload_export(1, 14, 400)
    assert "skips days that have no table: 2026-03-16 to 2026-03-17." in reload_export(15, 18)
    assert "skips" not in reload_export(18, 18)
    assert len(page.backend.triggered_runs) == 2


def test_a_waiting_task_shows_its_cause_and_next_attempt_before_older_errors(page):
    page.backend.dag = DagState(False, "waiting", NOW, "/run", unfinished_run_count=2)
    errors = [ErrorDetails(cause=f"Cause {number}.", hint="") for number in range(7)]
    page.backend.failures["web_funnel"] = [
        *(TaskFailure("a", NOW, error, "/log") for error in errors[1:]),
        TaskFailure("b", NOW, errors[0], "/log", next_attempt_at=NOW + timedelta(hours=2)),
    ]
    text = page.get("/health").text
    assert "Oldest of 2 unfinished runs 18 Mar 2026, 06:00 UTC waiting" in text
    assert "Cause 0. Next attempt 18 Mar 2026, 08:00 UTC" in text
    page.backend.denied.add(("read_xcoms", "web_funnel"))
    text = page.get("/health").text
    assert ("Cause" in text, "Next attempt 18 Mar 2026, 08:00 UTC" in text) == (False, True)


def test_an_exhausted_quota_replaces_the_remaining_tokens_until_a_request_succeeds(page, funnel):
    funnel.add_step()
    funnel.run_jobs()
    funnel.ga.inject_failure("daily_quota", times=None)
    with pytest.raises(RetryAfterError):
        funnel.run_jobs()
    text = page.get("/health").text
    assert "Exhausted until about 18 Mar 2026, 07:01 UTC. Property 123 has used up its daily GA quota" in text
    assert "Tokens a day" not in text
    funnel.clock.advance(hours=2)
    assert "Unknown until the next request" in page.get("/health").text
    funnel.ga.clear_failures()
    funnel.run_jobs()
    assert "Tokens a day" in page.get("/health").text


@pytest.mark.parametrize("options", [{"week_start": "someday"}, {"property_id": "G-1"}])
def test_invalid_shared_settings_are_shown_once_and_hide_no_run(page, funnel, options):
    funnel.options |= options | {"reports": ["totals"]}
    page.backend.dag = DagState(False, "failed", NOW, "/run")
    page.backend.failures["web_funnel"] = [TaskFailure("a", NOW, ErrorDetails(cause="It broke.", hint=""), "/log")]
    text = page.get("/health").text
    assert [text.count(fragment) for fragment in ("cannot be", "Last run", "It broke.")] == [1, 2, 1]
