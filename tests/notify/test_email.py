import email
import email.policy
import re
from datetime import date

from hypothesis import given
from hypothesis import strategies as st

from sandbox.events import Event
from tests.support import generate_events, make_march_date
from webfunnel.dates import group_consecutive_dates
from webfunnel.funnel.summary import summarize_funnels
from webfunnel.loads.results import ErrorDetails, LoadResult
from webfunnel.notify.message import compose_email, format_funnels
from webfunnel.notify.report import FailedTask, RunReport

RUN_URL = "http://airflow/prefix/dags/web_funnel/runs/manual%2F1"


def build_email(**content):
    report = RunReport(dag_id="web_funnel", run_url=RUN_URL, noun="step", **content)
    raw = compose_email(report, "from@example.com", ["to@example.com"]).as_bytes()
    return email.message_from_bytes(raw, policy=email.policy.default)


def get_body(message, kind):
    return message.get_body([kind]).get_content()


def run_and_build_email(funnel, selected_names=(), **options):
    results = list(funnel.run_jobs(selected_names, **options).values())
    return build_email(results=results, funnels=read_summaries(funnel, options.get("end_date", date.max)))


def read_summaries(funnel, last_day=date.max):
    with funnel.open_context() as context:
        return summarize_funnels(context.db, context.settings, funnel.clock().date(), last_day)


def test_success_shows_the_latest_final_day_then_yesterday_then_the_days_loaded(funnel):
    funnel.set_events(
        generate_events(visitors=16, buyers=4)
        + [Event(make_march_date(15), f"regular{number}", "purchase") for number in range(2)]
    )
    funnel.add_step("Visited", "")
    funnel.add_step("Bought")
    message = run_and_build_email(funnel)
    assert [" ".join(line.split()) for line in get_body(message, "plain").splitlines() if line] == [
        "web_funnel succeeded: 2 steps loaded through 2026-03-17",
        "Funnel main, Sunday 15 March 2026 (latest final day)",
        "visitors conversion vs week before",
        f"Visited {'█' * 20} 20 +0.0%",
        f"Bought {'█' * 6} 6 30.0% +50.0%",
        "Funnel main, Tuesday 17 March 2026 (so far, provisional)",
        "visitors conversion",
        f"Visited {'█' * 20} 20",
        f"Bought {'█' * 4} 4 20.0%",
        "Steps are counted independently, not as a sequence, so a rate can exceed 100%.",
        "Visitors are GA4's totalUsers.",
        "Loaded: 2026-02-01 to 2026-03-17 (all 2 steps)",
        "Provisional, as GA may revise a day for 48 hours: 2026-03-16 to 2026-03-17 (all 2 steps)",
        "Funnel main on the Funnels page: http://airflow/prefix/webfunnel/?funnel=main&period=day&date=2026-03-15",
        "Which days are loaded: http://airflow/prefix/webfunnel/health",
        f"The run in Airflow: {RUN_URL}",
    ]
    for view in ("health", "?funnel=main&amp;period=day&amp;date=2026-03-17"):
        assert f'href="http://airflow/prefix/webfunnel/{view}"' in get_body(message, "html")
    for fragment in (
        'width="30%"',
        "30.0%",
        "+50.0%",
        "totalUsers",
        "counted independently",
        "2026-02-01 to 2026-03-17",
    ):
        assert fragment in get_body(message, "html")


def test_quality_flags_and_warnings_are_shown_beside_the_values(funnel):
    funnel.site.thresholded = True
    funnel.add_step("Nobody", "eventName==purchse")
    message = run_and_build_email(funnel)
    assert message["Subject"].endswith(", 1 warning")
    for kind in ("plain", "html"):
        for fragment in ("thresholded", "Thresholded by GA", "never matched anyone"):
            assert fragment in get_body(message, kind)


def test_splits_by_campaign_are_not_counted_as_steps(funnel):
    funnel.options["funnels"] = {"by_campaign": ["main"]}
    funnel.add_step("Visited", "")
    funnel.add_step("Bought")
    message = run_and_build_email(funnel)
    assert "succeeded: 2 steps and 2 campaign splits loaded through 2026-03-17" in message["Subject"]
    assert "(all 2 steps and 2 campaign splits)" in get_body(message, "plain")


def test_many_ranges_of_days_are_limited_to_the_latest():
    loaded = group_consecutive_dates(map(make_march_date, range(1, 17, 2)))
    text = get_body(build_email(results=[LoadResult(name="Bought", days={"loaded": loaded})]), "plain")
    assert "Loaded: 2026-03-05, 2026-03-07, " in text
    assert ", 2026-03-15 and 2 earlier ranges (Bought)" in text


def test_steps_that_share_a_cause_are_all_named_and_the_cause_appears_once():
    error = ErrorDetails(cause="No access.", hint="Grant it.")
    message = build_email(
        failed_tasks=[FailedTask(f"Step {number}", error, f"http://airflow/log/{number}") for number in range(5)]
    )
    assert message["Subject"] == "web_funnel failed: Step 0, Step 1, Step 2 and 2 more"
    for kind in ("plain", "html"):
        text = get_body(message, kind)
        assert (text.count("No access."), text.count("Grant it."), text.count("http://airflow/log/")) == (1, 1, 5)


FRAGMENTS = ["\r\n", "Bcc: x@example.com", "<script>", "=?utf-8?q?=0ABcc:_x?=", "\u2028", "\x85", "é", " ", "{{ 7*7 }}"]


@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1).map("".join))
def test_a_name_stays_text_in_headers_and_html(name):
    message = build_email(failed_tasks=[FailedTask(name, ErrorDetails(cause=name, hint=name), "http://airflow/log")])
    assert "Bcc" not in message
    assert len(message["Subject"].splitlines()) == 1
    assert "<script>" not in get_body(message, "html")
    assert get_body(message, "html").count("{{ 7*7 }}") >= 3 * name.count("{{ 7*7 }}")


def test_the_links_of_a_named_pipeline_select_it():
    assert "/webfunnel/health?pipeline=shop-de\n" in get_body(build_email(pipeline_name="shop-de"), "plain")


def test_during_a_ga4_outage_the_final_day_is_the_last_that_every_step_has(funnel):
    funnel.execute_sql(
        "create table orders as select day::date, 1 as buyer "
        "from generate_series(date '2026-02-01', '2026-04-01', '1 day') day"
    )
    funnel.add_step("Visited", "")
    funnel.add_table_step("Paid", "orders", "day", "buyer")
    funnel.run_jobs()
    funnel.clock.advance(days=6)
    message = run_and_build_email(funnel, ["Paid"])
    for text in (get_body(message, "plain"), get_body(message, "html"), format_funnels(read_summaries(funnel))):
        assert re.search(r"Sunday 15 March 2026.{0,80}latest final day", text, re.DOTALL)
        assert re.search(r"Monday 23 March 2026.{0,80}so far, provisional and incomplete", text, re.DOTALL)
        assert "Nothing is loaded after 17 Mar 2026 for Visited." in text
        assert "No data for Visited." in text
        assert "tableUsers and" not in text
    assert "Visitors are GA4's totalUsers, or a table step's distinct users" in get_body(message, "plain")


def test_a_step_that_was_not_reloaded_after_an_edit_is_flagged_and_a_range_is_not_called_the_latest(funnel):
    funnel.add_step("Visited", "")
    funnel.add_step("Bought")
    funnel.run_jobs()
    funnel.execute_sql("update funnel_steps set ga_filter = 'eventName==refund' where name = 'Bought'")
    message = run_and_build_email(funnel, ["Visited"], start_date=make_march_date(2), end_date=make_march_date(3))
    assert re.search(r"Bought .* old definition\n", get_body(message, "plain"))
    assert "Tuesday 3 March 2026 (last final day of this run's dates)" in get_body(message, "plain")
    for kind in ("plain", "html"):
        assert "old definition, until a run reloads it: Bought." in get_body(message, kind)
        assert "latest final day" not in get_body(message, kind)


def test_the_subject_does_not_count_a_step_whose_last_date_is_pending_as_loaded():
    dates = group_consecutive_dates([make_march_date(17)])
    results = [LoadResult(name="Visited", days={"awaited": dates}), LoadResult(name="Paid", days={"loaded": dates})]
    assert build_email(results=results)["Subject"] == "web_funnel succeeded: 1 of 2 steps loaded through 2026-03-17"


def test_late_dates_are_listed_as_ranges():
    message = build_email(alerts={f"{make_march_date(day)} is late": "Check the link." for day in (9, 5, 4, 3)})
    assert message["Subject"] == "web_funnel: 2026-03-03 to 2026-03-05, 2026-03-09 are late"
    assert "WARNING: 2026-03-03 to 2026-03-05, 2026-03-09 are late: Check the link." in get_body(message, "plain")
