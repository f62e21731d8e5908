import pickle
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import BoundedSemaphore
from threading import Event as ThreadEvent
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import psutil
import pytest
import yaml
from click.testing import CliRunner

from sandbox.events import Event
from sandbox.ga4.auth import FakeGoogleAuthServer
from tests.export_support import SavedAnalyses
from tests.support import make_march_date
from webfunnel.analyses.api import SPEC_CLASSES
from webfunnel.analyses.saved import KINDS
from webfunnel.cli.app import app
from webfunnel.credentials import load_google_key
from webfunnel.export.engine_factory import BIGQUERY_SCOPE
from webfunnel.problems import Problem
from webfunnel.settings import Settings
from webfunnel.ui import explore_runner
from webfunnel.ui.explore_form import HIDDEN_OPTIONS, ExploreForm

FUNNEL = {"kind": "funnel", "steps": ["view_item", "purchase", ""], "window": "", "run": "1"}
EVENTS_BY_DATE = {
    2: [("ann", "view_item", "mobile"), ("bob", "view_item", "<i>")],
    3: [("ann", "purchase", "mobile")],
}


def load_events(export, page, funnel):
    """Store `EVENTS_BY_DATE`, and point the web UI's settings at that event store."""
    for number, events in EVENTS_BY_DATE.items():
        day = make_march_date(number)
        rows = [Event(day, user, name, device=device, params={"plan": "a"}) for user, name, device in events]
        export.write_source_table(f"events_{day:%Y%m%d}", rows)
    export.run_jobs()
    funnel.options["export"] = export.export_options
    return page


@pytest.fixture
def explore(duckdb_export, page, funnel):
    return load_events(duckdb_export, page, funnel)


@pytest.fixture
def run_in_process(duckdb_export, monkeypatch):
    """Skip the start of a child process, in the tests that are not about it."""

    def run_job(job):
        with duckdb_export.open_events() as events:
            return job.operation(events.source)

    monkeypatch.setattr(explore_runner, "_run_process", run_job)


def get_query(url):
    parameters = {}
    for name, value in parse_qsl(urlsplit(url).query):
        parameters.setdefault(name, []).append(value)
    return parameters


def get_snippets(document):
    return [node.raw_text for node in document.find_all("pre")]


def test_funnel_has_a_link_a_download_a_command_and_an_entry_with_the_same_result(explore):
    document = explore.get("/explore", **FUNNEL, by="deviceCategory")
    assert [(row[1], row[3]) for row in document.get_rows()] == [("view_item", "2"), ("purchase", "1")]
    assert {row[0] for row in document.get_rows(1)} == {"mobile", "<i>"}
    [link] = [node.attributes["href"] for node in document.find_all("a") if node.text == "Copy link"]
    assert get_query(link)["last_day"] == ["2026-03-03"]
    downloaded_rows = explore.download_csv("/explore.csv", **get_query(link))

    command, entry = get_snippets(document)
    assert command == "webfunnel funnel view_item purchase --by deviceCategory --from 2026-03-02 --to 2026-03-03"
    output = CliRunner().invoke(app, [*shlex.split(command)[1:], "--format", "csv"], catch_exceptions=False).stdout
    assert [line.split(",")[:4] for line in output.splitlines()[1:]] == [
        list(row.values())[:4] for row in downloaded_rows
    ]
    assert yaml.safe_load(entry) == {
        "analyses": [
            {"name": "My funnel", "kind": "funnel", "steps": ["view_item", "purchase"], "by": "deviceCategory"}
        ]
    }


@pytest.mark.usefixtures("run_in_process")
def test_each_kind_has_a_form_with_all_its_options_and_draws_its_result(explore):
    for kind, spec_class in SPEC_CLASSES.items():
        names = {node.attributes["name"] for node in explore.get("/explore", kind=kind).find_all("input", "select")}
        assert names - {"kind", "run"} == {option.name for option in spec_class.list_options()} - set(HIDDEN_OPTIONS)
    run = partial(explore.get, "/explore", run="1")
    assert run(kind="segment").get_charts()[0]["lines"][0]["values"] == [2, 1]
    assert run(kind="flows", first="view_item").get_charts()[0]["kind"] == "sankey"
    assert "Where 1 users came from" in run(kind="flows", last="purchase").text
    optional_rows = run(steps=["view_item", "country==Spain", "purchase"], optional="2").get_rows()
    assert [(row[1], *row[3:5]) for row in optional_rows[1:]] == [
        ("country==Spain optional", "0", "0.0%"),
        ("purchase", "1", "50.0%"),
    ]
    assert run(kind="retention", first="view_item", per="day").get_rows() == [["2 Mar 2026", "2", "50.0%"]]
    assert run(kind="top", by="eventName").get_rows()[0][1::2] == ["view_item", "2"]
    assert run(**FUNNEL, per="week").get_charts()[0]["lines"][0]["values"] == [0.5]
    assert run(**FUNNEL, histogram="1").get_rows()[0][-1] == "1"
    assert len(run(kind="attribution").get_rows()) == 3
    assert explore.client.get("/explore/suggestions").json()["events"] == ["view_item", "purchase", "pagePath==/"]
    assert "customEvent:plan" in explore.client.get("/explore/suggestions").json()["fields"]


@pytest.mark.usefixtures("run_in_process")
def test_invalid_input_keeps_the_form_and_names_the_cause(explore):
    for query, expected_message in [
        ({"steps": "purchas"}, "The nearest are purchase"),
        ({"steps": ""}, "Steps is required"),
        ({"window": "soon"}, "'soon' is not a duration"),
        ({"limit": "x"}, "limit cannot be 'x'"),
        ({"first_day": "March"}, "Use a YYYY-MM-DD date"),
        ({"exclude_between": ["1", "", ""]}, "incomplete row"),
        ({"window": ["1h", "2h"]}, "takes one value"),
        ({"reached": "1"}, "no option reached"),
    ]:
        document = explore.get("/explore", 400, **FUNNEL | query)
        assert expected_message in document.text
    assert "purchase" in [node.attributes.get("value") for node in document.find_all("input")]
    assert "Did you mean flows" in explore.get("/explore", 404, kind="flow").text


@pytest.mark.usefixtures("run_in_process")
def test_saved_entry_gives_behaviour_the_same_heat_map(explore, duckdb_export, funnel):
    document = explore.get("/explore", kind="retention", first="view_item", per="day", by="deviceCategory", run="1")
    duckdb_export.options |= yaml.safe_load(get_snippets(document)[1])
    SavedAnalyses(duckdb_export).run_jobs()
    funnel.options |= {"schema": duckdb_export.schema, "analyses": duckdb_export.options["analyses"]}
    saved_document = explore.get("/behaviour")
    assert [saved_document.get_rows(index) for index in range(3)] == [document.get_rows(index) for index in range(3)]
    assert "Day 1" in saved_document.text
    assert len(explore.download_csv("/behaviour.csv")) == 6


def test_every_route_needs_permission_to_trigger_the_analyses(page, funnel):
    funnel.options["export"] = {"source": "./source", "store": "./store"}
    assert "The API server has no directory" in page.get("/explore", 400, **FUNNEL).text
    page.backend.denied.add(("trigger", "funnel_analyses"))
    for path in ("/explore", "/explore.csv", "/explore/suggestions"):
        assert "Explore" not in page.get(path, 403).text


def test_process_is_killed_at_the_timeout_and_at_the_memory_limit(explore, monkeypatch):
    children = set(psutil.Process().children())
    with monkeypatch.context() as patch:
        patch.setattr(explore_runner, "TIMEOUT_SECONDS", 0.01)
        assert "timeout of 0.01 seconds" in explore.get("/explore", 400, **FUNNEL).text
    monkeypatch.setattr(explore_runner, "MEMORY_LIMIT_BYTES", 10**6)
    document = explore.get("/explore", 400, **FUNNEL)
    assert "memory limit of 0.001 GB" in document.text
    assert get_snippets(document)[0] == "webfunnel funnel view_item purchase"
    assert set(psutil.Process().children()) == children


def test_running_query_blocks_other_queries_but_not_the_event_loop(explore, monkeypatch):
    started, finished = ThreadEvent(), ThreadEvent()

    def run_job(job):
        started.set()
        finished.wait(60)
        raise Problem("Finished.", "")

    monkeypatch.setattr(explore_runner, "_run_process", run_job)
    monkeypatch.setattr(explore_runner, "_slots", BoundedSemaphore(1))
    monkeypatch.setattr(explore_runner, "SLOT_WAIT_SECONDS", 0)
    with explore.client, ThreadPoolExecutor() as pool:  # inside this block, all requests share one event loop
        first_response = pool.submit(explore.get, "/explore", 400, **FUNNEL)
        assert started.wait(60)
        assert "Try again shortly" in explore.get("/explore", 429, **FUNNEL).text
        finished.set()
        assert "Finished." in first_response.result().text
    assert "Finished." in explore.get("/explore", 400, **FUNNEL).text


def test_bigquery_runs_only_after_its_estimate_is_confirmed(bigquery_export, page, funnel):
    explore, bigquery = load_events(bigquery_export, page, funnel), bigquery_export.bigquery
    bigquery.reset()
    document = explore.get("/explore.csv", **FUNNEL)
    assert "BigQuery estimates" in document.text
    queries = [request["query"]["query"] for request in bigquery.requests if not request.get("dryRun")]
    assert all("INFORMATION_SCHEMA" in query for query in queries)
    [dry_run] = [request["query"]["query"] for request in bigquery.requests if request.get("dryRun")]
    assert "user_pseudo_id" in dry_run
    assert "params" not in dry_run

    [action] = [node.attributes["action"] for node in document.find_all("form") if "method" in node.attributes]
    assert [row[3] for row in explore.post(f"/explore?{urlsplit(action).query}", {}).get_rows()] == ["2", "1"]
    assert int(bigquery.requests[-1]["jobTimeoutMs"]) == 55_000
    assert explore.backend.audit_entries == [("explore", "funnel_analyses")]
    bigquery_export.run_jobs()  # ZetaSQL validates the queries


def test_child_process_gets_an_access_token_and_not_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(explore_runner, "_run_process", lambda job: job)
    settings = Settings(property_id=1, export={"source": "my-project.source", "store": "my-project.store"})
    with FakeGoogleAuthServer(tmp_path) as auth:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(auth.ca_file))
        key = auth.create_key("reader@sandbox.example")
        connections = SimpleNamespace(get_google_credentials=lambda conn_id, scopes: load_google_key(key, scopes))
        job = explore_runner.run_operation(len, settings, connections)
        identity = auth.authenticate_bearer(f"Bearer {job.token_options['token']}")
    assert identity == ("reader@sandbox.example", (BIGQUERY_SCOPE,))
    assert b"PRIVATE KEY" not in pickle.dumps(job)


def test_command_and_entry_quote_their_values():
    texts = {
        "steps": ["-a", "pagePath==/it's"],
        "window": ["90 min"],
        "by": ["country", "lower(city)"],
        "strict": ["on"],
        "times": ["on"],
        "exclude_between": ["1", "2", "no", "", "", ""],
    }
    form = ExploreForm("funnel", texts)
    assert shlex.split(form.format_command("shop")) == [
        *("webfunnel", "--pipeline", "shop", "funnel", "--window", "90 min", "--by", "country", "--by", "lower(city)"),
        *("--strict", "--times", "--exclude-between", "1", "2", "no", "--", "-a", "pagePath==/it's"),
    ]
    [entry] = yaml.load(form.format_entry(), yaml.BaseLoader)["analyses"]
    saved_spec = KINDS["funnel"].model_validate(entry).build_spec(None, None, None)
    for name in ("steps", "window", "by", "strict", "exclude_between"):
        assert convert_to_lists(getattr(saved_spec, name)) == convert_to_lists(getattr(form.build_spec(), name))


def convert_to_lists(value):
    return list(map(convert_to_lists, value)) if isinstance(value, list | tuple) else value


def test_entry_states_a_default_that_differs_in_the_settings():
    assert "depth: 3" in ExploreForm("flows", {"first": ["a"]}).format_entry()
