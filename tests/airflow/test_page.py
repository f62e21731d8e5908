"""The web UI with Airflow's authentication, and in a real browser."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from sandbox.stack.process import wait_until
from tests.support import Database
from tests.ui.chromium import launch_chromium, open_tab
from webfunnel.ga4.quota import get_daily_quota_reset
from webfunnel.ui.app import create_app
from webfunnel.ui.templating import format_timestamp

DAG = "web_funnel"
EDIT_FORM_PATHS = {"/steps/new", "/steps/{step_id}"}
EXPLORE_PATHS = {"/explore", "/explore.csv", "/explore/suggestions"}


def list_routes():
    paths = create_app(None).openapi()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def create_client(site, user=None):
    """Return an HTTP client with the login cookie of `user`."""
    airflow, cookies = site.airflow, {}
    if user:
        login = {"username": user, "password": airflow.passwords[user]}
        cookies["_token"] = airflow.api.post(f"{airflow.url}/auth/token", json=login).json()["access_token"]
    headers = {"Origin": airflow.url}
    return httpx.Client(
        base_url=f"{airflow.url}/webfunnel", cookies=cookies, headers=headers, timeout=60, trust_env=False
    )


def request_every_route(client, step, **headers):
    form = {"name": "Changed", "seen": "{}", "active": "false", "past": step}
    statuses = {}
    for method, path in list_routes():
        url = path.format(step_id=step, name="page.css") + "?direction=up"
        response = client.request(method, url, data=form if method == "POST" else None, headers=headers)
        statuses[method, path] = response.status_code
    return statuses


def test_every_route_needs_a_login_and_every_write_needs_a_permission_and_the_same_origin(site):
    step = site.db.add_step()
    site.db.execute_sql(
        "insert into funnel_step_visitors (date, funnel_step_id, visitors) values ('2026-01-01', %s, 1)", step
    )
    site.db.execute_sql("insert into analyses values ('a', 'top', 'export', null, null, null, false, '{}', '')")
    steps, runs = site.db.execute_sql("select * from funnel_steps"), len(site.airflow.list_runs(DAG))
    writes = [route for route in list_routes() if route[0] != "GET"]
    assert len(writes) >= 6

    with (
        create_client(site) as anonymous,
        create_client(site, "viewer") as viewer,
        create_client(site, "admin") as admin,
    ):
        assert set(request_every_route(anonymous, step).values()) == {401}
        assert set(request_every_route(anonymous, step, Authorization="Bearer made-up").values()) == {401}
        assert request_every_route(viewer, step) == {
            route: 403 if route in writes or route[1] in EDIT_FORM_PATHS | EXPLORE_PATHS else 200
            for route in list_routes()
        }
        cross_origin_statuses = request_every_route(admin, step, Origin="http://elsewhere.example.com")
        assert cross_origin_statuses == {
            # These settings have no `export`.
            route: 403 if route in writes else 503 if route[1] in EXPLORE_PATHS else 200
            for route in list_routes()
        }
        assert (site.db.execute_sql("select * from funnel_steps"), len(site.airflow.list_runs(DAG))) == (steps, runs)
        assert admin.post(f"/steps/{step}/active", data={"active": "false"}).status_code == 303
    [entry] = site.airflow.api.get("/eventLogs", params={"event": "webfunnel_switch_step"}).json()["event_logs"]
    assert (entry["owner"], entry["dag_id"]) == ("admin", DAG)


def test_an_unreachable_warehouse_or_a_missing_connection_shows_its_error(site, warehouse_server):
    with create_client(site, "viewer") as viewer:
        warehouse_server.stop()
        try:
            funnel, health = viewer.get("/"), viewer.get("/health")
        finally:
            warehouse_server.start()
        site.configure(connections={"warehouse": "absent"})
        assert "Airflow has no connection called absent" in viewer.get("/").text
    assert (funnel.status_code, health.status_code) == (503, 200)
    for response in (funnel, health):
        assert "The warehouse cannot be reached" in response.text
        assert urlsplit(site.warehouse_url).password not in response.text
    assert "Last run" in health.text


def wait_for_health_text(client, text):
    assert wait_until(lambda: text in client.get("/health").text, 120), client.get("/health").text
    return client.get("/health").text


def test_a_double_click_starts_one_run_and_health_shows_why_it_waits_after_a_later_run_succeeds(site):
    site.db.add_step()
    site.ga.inject_failure("daily_quota", times=None)
    run_count = len(site.airflow.list_runs(DAG))
    with create_client(site, "admin") as admin, ThreadPoolExecutor() as executor:
        responses = executor.map(lambda _: admin.post("/health/reload", data={"dag_id": DAG}), range(2))
        assert [response.status_code for response in responses] == [303, 303]
        [run] = site.airflow.list_runs(DAG)[run_count:]
        try:
            health = wait_for_health_text(admin, ">waiting<")
            reset_time = format_timestamp(get_daily_quota_reset(datetime.now(UTC)))
            for text in ("has used up its daily GA quota", f"Next attempt {reset_time}", "Exhausted until"):
                assert text in health

            site.ga.clear_failures()
            assert site.run_funnel_dag() == "success"
            health = admin.get("/health").text
            assert ">waiting<" in health
            assert ">success<" not in health.partition('id="ga4_reports"')[0]
        finally:
            site.airflow.fail_run(DAG, run["dag_run_id"])
        assert "Next attempt" not in admin.get("/health").text


@pytest.mark.slow
def test_health_shows_the_cause_and_the_next_attempt_of_a_retrying_task(site):
    site.db.add_step()
    site.configure(tasks={"retry_delay_seconds": 7200})
    site.set_run_timeout(777)  # waits until the DAG is parsed again
    site.ga.inject_failure("truncated_response", times=None)
    run_id = site.airflow.trigger_run(DAG)
    try:
        with create_client(site, "viewer") as viewer:
            health = wait_for_health_text(viewer, ">waiting<")
        assert "so nothing was written" in health
        next_attempt = datetime.strptime(re.search("Next attempt (.*?) UTC", health)[1] + "Z", "%d %b %Y, %H:%M%z")
        assert 6900 < (next_attempt - datetime.now(UTC)).total_seconds() <= 7200
    finally:
        site.airflow.fail_run(DAG, run_id)
        site.configure()
        site.set_run_timeout(26 * 60)


@pytest.fixture
def browser():
    with launch_chromium() as chromium, open_tab(chromium, color_scheme="dark") as tab:
        yield tab


def log_in_at(browser, airflow, path):
    """Open `path`, log in, and wait for the redirect back to `path`."""
    browser.goto(airflow.url + path)
    browser.locator("[name=username]").fill(airflow.username)
    browser.locator("[name=password]").fill(airflow.password)
    browser.keyboard.press("Enter")
    browser.wait_for_url(airflow.url + path)


def test_in_chromium_a_user_logs_in_adds_a_step_triggers_a_load_and_sees_its_bar(site, browser):
    airflow, name = site.airflow, "<b>Bought</b> &amp; %{x}"
    log_in_at(browser, airflow, "/webfunnel/?period=week")

    browser.goto(airflow.url)
    browser.get_by_role("link", name="Funnels").click()
    page = browser.frame_locator("iframe")
    page.get_by_role("link", name="Add a step").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.get_by_label("Name")).to_be_focused()
    browser.keyboard.type(name)
    page.get_by_label("Filter").fill("evntName==purchase")
    expect(page.locator("#description")).to_contain_text(re.compile("evntName.*eventName"))
    page.get_by_label("Filter").fill("eventName==purchase")
    expect(page.locator("#description")).to_contain_text('eventName is "purchase"')
    page.get_by_role("button", name="Try").press("Enter")
    expect(page.locator("#preview")).to_contain_text("21 totalUsers in the last 7 days")
    page.get_by_role("button", name="Save").press("Enter")

    site.db.add_step("Broken", "evntName==x", funnel="other")
    page.get_by_role("button", name="Load now").click()
    expect(page.get_by_role("status")).to_contain_text("Triggered web_funnel")
    run = airflow.list_runs(DAG)[-1]
    assert run["triggering_user_name"] == airflow.username
    airflow.wait_for_run(DAG, run["dag_run_id"])

    page.get_by_role("link", name="Funnel", exact=True).click()
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile(rf"{re.escape(name)}\s+3\s"))
    assert page.locator(".bar i").bounding_box()["width"] > 100
    expect(page.locator(".legendtext")).to_have_text(name)
    with browser.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert f"{name},3,totalUsers" in download.value.path().read_text()

    browser.emulate_media(color_scheme="light")
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
    page.get_by_role("link", name="Health").click()
    expect(page.locator("#web_funnel")).to_contain_text("evntName")
    expect(page.locator("#web_funnel")).not_to_contain_text("See the logs of those tasks")
    page.locator(".notice", has_text="evntName").get_by_role("link", name="Broken").first.click()
    expect(browser).to_have_url(re.compile("/tasks/load_step/mapped/"))
    expect(browser.locator("iframe")).to_have_count(0)

    site.db.execute_sql("insert into analyses values ('a', 'flows', 'export', null, null, null, false, '{}', '')")
    site.db.execute_sql("insert into analysis_flows values ('a', '', '{a}', 2), ('a', '', %s, 1)", ["a", name])
    browser.goto(f"{airflow.url}/webfunnel/behaviour")
    expect(browser.locator(".node-label")).to_have_text(["a 2", f"{name} 1", "(dropped off) 1"])


def test_in_chromium_the_selector_switches_the_pipeline_and_links_keep_it(site, browser):
    database = Database(site.warehouse_url)
    database.migrate()
    database.add_step("Subscribed")
    site.db.add_step("Bought")
    settings_file = site.settings_file.with_name("webfunnel.selector.yaml")
    settings_file.write_text(json.dumps(site.build_settings(schema=database.schema)))
    try:
        log_in_at(browser, site.airflow, "/webfunnel/steps")
        expect(browser.get_by_role("rowheader")).to_have_text("Bought")
        browser.get_by_label("Pipeline").select_option("selector")
        expect(browser.get_by_role("rowheader")).to_have_text("Subscribed")
        browser.get_by_role("link", name="Edit Subscribed").click()
        expect(browser).to_have_url(f"{site.airflow.url}/webfunnel/steps/1?pipeline=selector")
    finally:
        settings_file.unlink()
