from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import NOW, Funnel
from tests.ui.conftest import ROOT
from webfunnel.loads.results import ErrorDetails
from webfunnel.ui.backend import BASE_DAG_IDS, TaskFailure

READ_PATHS = ("/", "/funnel.csv", "/behaviour", "/behaviour.csv", "/cost", "/cost.csv", "/steps", "/steps/1", "/health")


@pytest.fixture
def shop(page, funnel, warehouse_url):
    """A second pipeline. In each pipeline, the step with id 1 has another name."""
    shop = page.funnels_by_pipeline["shop"] = Funnel(warehouse_url, funnel.ga, funnel.clock)
    assert funnel.add_step("Visited", "") == shop.add_step("Bought") == 1
    return shop


def read_steps(funnel):
    return funnel.execute_sql("select name, active from funnel_steps order by position, funnel_step_id")


def list_selectable_pipelines(document):
    return [option.attributes["value"] for option in document.find_all("header")[0].find_all("option")]


def deny_reading(page, suffix):
    page.backend.denied |= {("read", dag_id + suffix) for dag_id in BASE_DAG_IDS}


def test_a_single_pipeline_has_no_selector(page):
    assert list_selectable_pipelines(page.get("/")) == []


def test_views_and_downloads_read_the_selected_pipeline(page, funnel, shop):
    funnel.run_jobs()
    shop.run_jobs()
    shop.options["ads"] = {"customer_ids": ["123-456-7890"]}
    for query, name, visitors in [({}, "Visited", "13"), ({"pipeline": "shop"}, "Bought", "3")]:
        document = page.get("/", **query)
        assert document.get_rows()[0][1:4] == [name, "", visitors]
        assert ("Cost" in document.find_all("nav")[0].text) == bool(query)
        assert list_selectable_pipelines(document) == ["", "shop"]
        assert {row["name"] for row in page.download_csv("/funnel.csv", **query)} == {name}
    [selected] = [node for node in document.find_all("header")[0].find_all("option") if "selected" in node.attributes]
    assert selected.text == "shop"
    assert "shop%20main" in page.client.get("/funnel.csv?pipeline=shop").headers["Content-Disposition"]
    assert page.get("/steps", pipeline="").get_rows()[0][1] == "Visited"


def test_every_link_and_form_keeps_the_pipeline(page, shop):
    shop.add_step("Other", funnel="other")
    shop.add_step("Second")
    documents = [page.get(path, pipeline="shop") for path in ("/", "/behaviour")]
    shop.run_jobs()
    shop.options |= {"ads": {"customer_ids": ["123-456-7890"]}, "analyses": [{"name": "a"}]}
    shop.execute_sql("insert into analyses values ('a', 'flows', 'export', null, null, null, false, '{}', '')")
    paths = ("/", "/behaviour", "/cost", "/steps", "/steps/new", "/steps/1", "/health")
    documents += [page.get(path, pipeline="shop") for path in paths]
    documents += [page.get("/steps", pipeline="shop", done="added", step=1), page.get("/steps/9", 404, pipeline="shop")]
    for document in documents:
        [header], [main] = document.find_all("header"), document.find_all("main")
        # A GET form replaces its action's query with its fields, which are checked below.
        actions = [form.attributes.get("action", "") for form in main.find_all("form") if "method" in form.attributes]
        urls = [url for url in header.list_urls("a") + main.list_urls("a", "button") + actions if url.startswith(ROOT)]
        assert len(urls) >= 3
        assert [url for url in urls if parse_qs(urlsplit(url).query).get("pipeline") != ["shop"]] == []
        for form in main.find_all("form"):
            assert form.attributes.get("method") == "post" or form.get_form_values()["pipeline"] == "shop"
        assert all("__shop" in url for url in main.list_urls("a") if url.startswith("/airflow/dags/"))


def test_edits_and_their_audit_entries_stay_in_the_selected_pipeline(page, funnel, shop):
    form = page.get("/steps/1", pipeline="shop").get_form_values()
    assert "Saved Paid." in page.post("/steps/1?pipeline=shop", form | {"name": "Paid"}).text
    page.post("/steps/new?pipeline=shop", {"name": "Landed", "funnel": "main"})
    page.post("/steps/2/move?pipeline=shop&direction=up", {"past": 1})
    page.post("/steps/1/active?pipeline=shop", {"active": False})
    assert (read_steps(funnel), read_steps(shop)) == ([("Visited", True)], [("Landed", True), ("Paid", False)])
    assert [dag_id for _, dag_id in page.backend.audit_entries] == ["web_funnel__shop"] * 4

    page.post("/steps/new", {"name": "Added", "funnel": "main"})
    assert (len(read_steps(funnel)), len(read_steps(shop))) == (2, 2)
    assert page.backend.audit_entries[-1] == ("webfunnel_add_step", "web_funnel")


def test_reloads_and_task_failures_use_the_dags_of_the_selected_pipeline(page, shop):
    page.backend.failures["web_funnel"] = [TaskFailure("a", NOW, ErrorDetails(cause="It failed.", hint=""), "/log")]
    document = page.post("/health/reload?pipeline=shop", {"dag_id": "web_funnel"})
    assert "Triggered web_funnel__shop" in document.text
    assert ("It failed." in document.text, "It failed." in page.get("/health").text) == (False, True)
    page.post("/health/reload", {"dag_id": "web_funnel__shop"}, 404)
    assert page.backend.triggered_runs == [("web_funnel__shop", {})]
    assert page.backend.audit_entries == [("webfunnel_reload", "web_funnel__shop")]


@pytest.mark.parametrize(
    ("denied_dag_id", "denied_name", "allowed_name"), [("web_funnel", "", "shop"), ("web_funnel__shop", "shop", "")]
)
def test_a_write_permission_applies_to_one_pipeline(page, shop, denied_dag_id, denied_name, allowed_name):
    page.backend.denied = {("edit", denied_dag_id), ("trigger", denied_dag_id)}
    for name, status in ((denied_name, 403), (allowed_name, 200)):
        page.post(f"/steps/1/active?pipeline={name}", {"active": False}, status)
        page.post(f"/health/reload?pipeline={name}", {}, status)
        assert read_steps(page.funnels_by_pipeline[name])[0][1] == (status == 403)
    assert [dag_id == denied_dag_id for dag_id, _ in page.backend.triggered_runs] == [False]


def test_an_unreadable_pipeline_is_forbidden_and_never_listed_or_suggested(page, shop):
    assert "There is no pipeline called 'shpo'. Did you mean shop?" in page.get("/", 404, pipeline="shpo").text
    deny_reading(page, "__shop")
    assert "shop" not in page.get("/").text + page.get("/", 404, pipeline="shpo").text
    for path in READ_PATHS:
        assert "Bought" not in page.get(path, 403, pipeline="shop").text


def test_an_unknown_pipeline_is_not_found(page, funnel, shop):
    for path in READ_PATHS:
        document = page.get(path, 404, pipeline="../<b>")
        assert "There is no pipeline called '../<b>'" in document.text
        assert list_selectable_pipelines(document) == ["", "shop"]
    page.post("/steps/1/active?pipeline=absent", {"active": False}, 404)
    assert read_steps(funnel) == [("Visited", True)]


def test_only_the_root_url_falls_back_from_an_unreadable_default_pipeline(page, shop):
    deny_reading(page, "")
    assert "web_funnel__shop" in page.get("/").text
    page.get("/", 403, funnel="main")
    assert list_selectable_pipelines(page.get("/steps/1", 403)) == ["shop"]
    page.post("/steps/1/active", {"active": False}, 403)
    assert read_steps(shop) == [("Bought", True)]


def test_without_a_default_pipeline_the_first_readable_one_opens(page, funnel, shop):
    page.funnels_by_pipeline["blog"] = page.funnels_by_pipeline.pop("")
    assert page.get("/steps").get_rows()[0][1] == "Visited"
    assert "no default pipeline" in page.post("/steps/1/active", {"active": False}, 404).text
    deny_reading(page, "__blog")
    document = page.get("/steps")
    assert (document.get_rows()[0][1], list_selectable_pipelines(document)) == ("Bought", [])
    deny_reading(page, "__shop")
    page.get("/steps", 403)
