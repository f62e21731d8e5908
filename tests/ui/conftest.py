"""The web UI on real Postgres, settings files and the fake GA4 server. tests/airflow runs it in the real Airflow."""

import csv
import io
import json
from dataclasses import dataclass, field
from html.parser import HTMLParser

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.support import NoConnections
from tests.ui.chromium import launch_chromium, open_tab, serve_app
from webfunnel.ui.app import create_app
from webfunnel.ui.backend import DagState
from webfunnel.warehouse.db import open_warehouse

ROOT = "/airflow/webfunnel"
VOID_TAGS = {"input", "meta", "link", "path"}
URL_ATTRIBUTES = {"href", "src", "action", "formaction", "data-explain"}


@dataclass
class Element:
    tag: str
    attributes: dict
    children: list = field(default_factory=list)

    @property
    def text(self):
        return " ".join(self.raw_text.split())

    @property
    def raw_text(self):
        return "".join(child if isinstance(child, str) else child.raw_text for child in self.children)

    def find_all(self, *tags):
        matches = []
        for child in self.children:
            if isinstance(child, Element):
                matches += [child] * (child.tag in tags) + child.find_all(*tags)
        return matches

    def get_rows(self, table_index=0):
        return [
            [cell.text for cell in row.find_all("th", "td")]
            for row in self.find_all("tbody")[table_index].find_all("tr")
        ]

    def get_charts(self):
        return [json.loads(node.raw_text) for node in self.find_all("script") if "type" in node.attributes]

    def list_urls(self, *tags):
        return [url for node in self.find_all(*tags) for name, url in node.attributes.items() if name in URL_ATTRIBUTES]

    def get_form_values(self):
        """Return the fields that a browser would submit."""
        inputs = [node.attributes for node in self.find_all("input")]
        values = {node["name"]: node["value"] for node in inputs if node.get("type") != "radio" or "checked" in node}
        return values | {
            node.attributes["name"]: node.raw_text.removeprefix("\n") for node in self.find_all("textarea")
        }


class DocumentParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.open_elements = [Element("document", {})]
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.open_elements[-1].children.append(element := Element(tag, dict(attributes)))
        if tag not in VOID_TAGS:
            self.open_elements.append(element)

    def handle_endtag(self, tag):
        assert tag in VOID_TAGS or self.open_elements.pop().tag == tag

    def handle_data(self, text):
        self.open_elements[-1].children.append(text)


class FakePageBackend:
    base_url = "https://airflow.example.com/airflow"
    connections = NoConnections()

    def __init__(self, funnel):
        self.get_current_time, self.connect = funnel.clock, funnel.connect
        self.is_logged_in, self.denied, self.dag = True, set(), DagState(is_paused=False)
        self.failures, self.triggered_runs, self.audit_entries = {}, [], []

    async def get_user(self, request):
        return "user" if self.is_logged_in else None

    def has_permission(self, user, permission, dag_id):
        return (permission, dag_id) not in self.denied

    def open_warehouse(self, settings):
        return open_warehouse(self.connect, settings.warehouse_schema)

    def read_dag_state(self, dag_id):
        return self.dag

    def list_task_failures(self, dag_id, since):
        return self.failures.get(dag_id, [])

    def trigger_dag(self, user, dag_id, conf):
        self.triggered_runs.append((dag_id, conf))
        return True

    def write_audit_entry(self, user, event, dag_id, details):
        self.audit_entries.append((event, dag_id))


class Page:
    """The app, mounted under a path prefix as Airflow mounts it."""

    def __init__(self, funnel, settings_directory):
        self.backend, self.settings_directory = FakePageBackend(funnel), settings_directory
        self.funnels_by_pipeline = {"": funnel}
        self.app = airflow = FastAPI()
        airflow.mount("/webfunnel", create_app(self.backend))
        self.client = TestClient(airflow, f"http://testserver{ROOT}", root_path="/airflow")
        self.client.headers["Origin"] = "http://testserver"
        self.client.event_hooks["request"].append(lambda request: self.write_settings_files())

    def get(self, path, status=200, **query):
        return self._parse_response(self.client.get(path, params=query or None), status)

    def post(self, path, form, status=200):
        return self._parse_response(self.client.post(path, data=form), status)

    def download_csv(self, path, **query):
        response = self.client.get(path, params=query).raise_for_status()
        return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))

    def write_settings_files(self):
        """Write each pipeline's current options. An unchanged file is not rewritten, as requests can be concurrent."""
        for name, funnel in self.funnels_by_pipeline.items():
            path = self.settings_directory / (f"webfunnel.{name}.yaml" if name else "webfunnel.yaml")
            content = json.dumps({"schema": funnel.schema, **funnel.options}, default=str)
            if not path.exists() or path.read_text() != content:
                path.write_text(content)

    def _parse_response(self, response, status):
        assert response.status_code == status, response.text
        [document] = DocumentParser(response.text).open_elements
        for url in document.list_urls("a", "link", "script", "form", "button"):
            assert url.startswith(("/airflow/", "data:,"))
        return document


@pytest.fixture
def page(funnel, tmp_path, monkeypatch):
    monkeypatch.setenv("WEBFUNNEL_CONFIG", str(tmp_path / "webfunnel.yaml"))
    return Page(funnel, tmp_path)


@pytest.fixture(scope="module")
def chromium():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def browser(chromium, page):
    """A tab on the app of `page`, which is served at /webfunnel/. URLs may be relative to that."""
    page.write_settings_files()
    with serve_app(page.app) as url, open_tab(chromium, base_url=f"{url}/webfunnel/") as tab:
        yield tab
