"""A drop, from the loads to the email, Slack and the Funnel view."""

from contextlib import contextmanager

import pytest

from sandbox.events import Event
from tests.notify.test_channels import get_text
from tests.notify.test_email import RUN_URL, build_email, get_body
from tests.support import list_dates, make_march_date
from tests.ui.conftest import page  # noqa: F401
from webfunnel import dates
from webfunnel.loads.results import ErrorDetails
from webfunnel.notify.report import FailedTask, RunReport
from webfunnel.notify.slack import compose_slack_message
from webfunnel.orchestration.hooks import warehouse
from webfunnel.orchestration.notifications import summaries

FIRST_DATE = make_march_date(-5)


@pytest.fixture
def run_shop(funnel, monkeypatch):
    """Return a function that loads a shop whose mobile users hardly buy on `broken_days`, and returns the report."""

    @contextmanager
    def open_session(settings):
        with funnel.open_context() as context:
            yield context.db

    def build_report(*broken_days):
        funnel.set_events(
            Event(day, f"{device}{number}", "purchase" if number < buyer_count else "page_view", device=device)
            for day in list_dates(FIRST_DATE, make_march_date(17))
            for device, buyer_count in (
                ("desktop", 60),
                ("mobile", 5 if day in map(make_march_date, broken_days) else 60),
            )
            for number in range(100)
        )
        report = RunReport(dag_id="web_funnel", run_url=RUN_URL, noun="step", results=list(funnel.run_jobs().values()))
        return summaries.add_funnel_summaries(report, funnel.build_settings())

    monkeypatch.setattr(warehouse, "open_warehouse_session", open_session)
    monkeypatch.setattr(dates, "get_current_time", funnel.clock)
    funnel.options |= {"funnels": {"breakdowns": ["deviceCategory"]}, "history_start": FIRST_DATE}
    funnel.add_step("Visited", "")
    funnel.add_step("<Bought>")
    return build_report


def build_report_email(report, **content):
    return build_email(results=report.results, funnels=report.funnels, findings=report.findings, **content)


def test_a_drop_leads_the_email_and_slack_and_is_marked_on_the_charts(run_shop, page):  # noqa: F811
    report = run_shop(17)
    headline = "<Bought>: mobile had 5 visitors on 17 March, where 60 were expected"
    message = build_report_email(report)
    assert message["Subject"] == f"web_funnel succeeded: {headline} (provisional)"
    sentence, url = get_body(message, "plain").splitlines()[2:4]
    assert sentence.startswith(f"{headline}. Other devices were normal. The day is provisional")
    assert url.endswith("date=2026-03-17&segment=deviceCategory%3D%3Dmobile")
    assert "<Bought>" not in get_body(message, "html")
    assert "Other devices were normal." in get_body(message, "html").partition("<h2")[0]
    assert "Other devices were normal." in get_text(compose_slack_message(report)).splitlines()[1]
    assert report.summary.reasons == [sentence]
    failed_tasks = [FailedTask("Paid", ErrorDetails(cause="No table.", hint=""), "")]
    assert build_report_email(report, failed_tasks=failed_tasks)["Subject"].startswith(
        f"web_funnel failed: Paid; {headline}"
    )

    document = page.get("/", date="2026-03-17")
    assert sentence in document.text
    for chart in document.get_charts():
        assert [bool(mark) for mark in chart["lines"][-1]["marks"][-2:]] == [False, True]
        assert chart["lines"][-1]["marks"][-1].startswith("<br>&lt;Bought&gt;: mobile had 5")
    assert not any(document.get_charts()[0]["lines"][0]["marks"])
    assert sentence in page.get("/", period="week", date="2026-03-17", segment="deviceCategory==mobile").text
    assert "were expected" not in page.get("/", date="2026-03-17", segment="deviceCategory==desktop").text


def test_a_continuing_drop_says_so(run_shop):
    message = build_report_email(run_shop(14, 15, 16, 17))
    assert message["Subject"].endswith("continuing)")
    assert "continuing since 14 March" in get_body(message, "plain").splitlines()[2]


def test_without_a_drop_the_email_says_nothing_and_a_failed_diagnosis_does_not_prevent_it(run_shop, funnel):
    report = run_shop()
    message = build_report_email(report, notes=report.notes)
    assert message["Subject"] == "web_funnel succeeded: 2 steps loaded through 2026-03-17"
    assert get_body(message, "plain").splitlines()[2].startswith("Funnel main,")

    funnel.execute_sql("alter table funnel_anomalies rename to moved")
    report = summaries.add_funnel_summaries(report, funnel.build_settings())
    assert (len(report.funnels), report.notes[0].startswith("Drops were not diagnosed")) == (1, True)
