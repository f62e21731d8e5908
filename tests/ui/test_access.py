from importlib.resources import files

import psycopg
import pytest

from sandbox.stack.ports import HOST, find_free_port
from tests.support import NOW
from webfunnel.loads.results import ErrorDetails
from webfunnel.ui.backend import TaskFailure

OPTIONAL_SOURCES = {"analyses": [{"name": "a"}], "ads": {"customer_ids": ["123-456-7890"]}}


def list_tabs(document):
    return document.find_all("nav")[0].text.split()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.example.com"}, 303),
        ({"Origin": "http://testserver"}, 303),
        ({"Origin": "https://airflow.example.com"}, 303),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Origin": "http://testserver:81"}, 403),
        ({"Origin": "http://testserver.example.com"}, 403),
        ({"Origin": "null"}, 403),
        ({}, 403),
    ],
)
def test_a_write_with_a_cookie_must_have_the_same_origin(page, headers, status):
    del page.client.headers["Origin"]
    response = page.client.post("/health/reload", headers=headers | {"Cookie": "_token=x"}, follow_redirects=False)
    assert (response.status_code, len(page.backend.triggered_runs)) == (status, status == 303)


def test_an_anonymous_browser_is_sent_to_log_in_and_back_under_the_prefix(page):
    page.backend.is_logged_in = False
    response = page.client.get("/?period=week", headers={"Accept": "text/html"}, follow_redirects=False)
    assert response.headers["Location"] == "/airflow/api/v2/auth/login?next=%2Fairflow%2Fwebfunnel%2F%3Fperiod%3Dweek"


def test_an_oversized_form_is_rejected(page):
    page.post("/steps/new", {"ga_filter": "x" * 1_000_001}, 413)


def test_a_view_needs_its_own_dag_and_health_omits_unreadable_dags(page, funnel):
    assert list_tabs(page.get("/")) == ["Funnel", "Steps", "Health"]
    funnel.options |= OPTIONAL_SOURCES
    step = funnel.add_step("Secret")
    funnel.run_jobs()
    page.backend.failures["web_funnel"] = [TaskFailure("Secret", NOW, ErrorDetails(cause="Secret", hint=""), "/log")]
    assert list_tabs(page.get("/")) == ["Funnel", "Behaviour", "Cost", "Steps", "Health"]

    page.backend.denied = {("read", "web_funnel")}
    for path in ("/", "/funnel.csv", "/steps", f"/steps/{step}", "/cost", "/cost.csv"):
        assert "permission to read the DAG web_funnel" in page.get(path, 403).text
    health = page.get("/health")
    assert list_tabs(health) == ["Behaviour", "Health"]
    assert "Google Ads" in health.text
    assert [fragment for fragment in ("Secret", "web_funnel", "quota") if fragment in health.text] == []

    page.backend.denied = {("read", "google_ads"), ("read", "funnel_analyses")}
    for path in ("/cost", "/cost.csv", "/behaviour", "/behaviour.csv"):
        page.get(path, 403)
    page.backend.denied.add(("read", "web_funnel"))
    page.get("/health", 403)


def test_a_permission_on_one_dag_does_not_trigger_another(page, funnel):
    funnel.options |= OPTIONAL_SOURCES
    page.backend.denied = {("trigger", "google_ads")}
    assert [node.attributes["value"] for node in page.get("/health").find_all("option")] == ["web_funnel"]
    page.post("/health/reload", {"dag_id": "google_ads"}, 403)
    assert page.backend.triggered_runs == []


def test_an_unreachable_warehouse_shows_its_error_and_keeps_the_input(page):
    page.backend.connect = lambda: psycopg.connect(host=HOST, port=find_free_port(), password="hunter2")
    page.backend.failures["web_funnel"] = [TaskFailure("a", NOW, ErrorDetails(cause="It broke.", hint=""), "/log")]
    for path, status in (("/", 503), ("/steps", 503), ("/behaviour", 503), ("/cost", 503), ("/health", 200)):
        text = page.get(path, status).text
        assert "The warehouse cannot be reached" in text
        assert "hunter2" not in text
    assert "It broke." in text
    assert page.post("/steps/new", {"name": "Mine", "ga_filter": "a==b"}, 503).get_form_values()["ga_filter"] == "a==b"


def test_an_invalid_shared_setting_shows_its_error_and_keeps_the_input(page, funnel):
    funnel.options["week_start"] = "someday"
    assert "Name a weekday" in page.get("/", 503).text
    assert page.post("/steps/new", {"name": "Mine"}, 409).get_form_values()["name"] == "Mine"


def test_an_invalid_section_affects_only_the_views_that_read_it(page, funnel):
    funnel.add_step()
    funnel.run_jobs()
    funnel.options |= {"ads": {"customer_ids": ["123-456-7890"], "lookback_days": 0}, "redshift": {"bucket": "/"}}
    assert page.get("/").get_rows()[0][1] == "Bought"
    page.post("/steps/new", {"name": "Mine", "funnel": "main"})
    health = page.get("/health")
    cards = {section.attributes.get("id"): section.text for section in health.find_all("section")}
    assert "ads.lookback_days" in cards["google_ads"]
    assert "partly missing" in cards["web_funnel"]
    assert "redshift.bucket" in health.text

    funnel.options["funnels"] = {"tables": ["no_schema"]}
    assert "funnels.tables" in page.get("/", 503).text
    page.get("/behaviour")


def test_plotly_comes_from_its_package_compressed_and_cacheable(page):
    response = page.client.get("/static/plotly.min.js")
    assert response.content == (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    assert int(response.headers["Content-Length"]) < len(response.content) / 2
    assert "immutable" in response.headers["Cache-Control"]
    page.get("/static/app.py", 404)
