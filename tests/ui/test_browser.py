"""What depends on a browser: history, double clicks, scripts and the layout."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import NOW
from webfunnel.loads.results import ErrorDetails
from webfunnel.ui.backend import DagState, TaskFailure

pytestmark = pytest.mark.heavy


def click_button(browser, name):
    with browser.expect_navigation():
        browser.get_by_role("button", name=name, exact=True).click()


def insert_top_values(funnel, rows):
    funnel.execute_sql("insert into analyses values ('a', 'top', 'export', 'page', null, null, false, '{}', '')")
    for rank, (value, count) in enumerate(rows, 1):
        funnel.execute_sql("insert into analysis_top_values values ('a', %s, %s, %s)", rank, value, count)


def test_saving_after_back_stores_the_typed_filter(browser, funnel):
    browser.goto(f"steps/{funnel.add_step()}")
    browser.get_by_label("Filter").fill("country==Peru")
    click_button(browser, "Try")
    click_button(browser, "Save")
    for ga_filter in ("eventName==purchase", "country==Chile"):
        browser.go_back()
        browser.get_by_label("Filter").fill(ga_filter)
        click_button(browser, "Save")
        expect(browser.get_by_role("status")).to_contain_text("Saved Bought.")
        assert funnel.execute_sql("select ga_filter from funnel_steps") == [(ga_filter,)]


def test_the_second_click_of_a_double_click_does_not_act_on_the_next_page(browser, funnel):
    for name in "abc":
        funnel.add_step(name)
    browser.goto("steps")
    click_button(browser, "Move b down")
    browser.mouse.down(click_count=2)
    browser.mouse.up(click_count=2)
    click_button(browser, "Deactivate a")
    expect(browser.get_by_role("rowheader")).to_have_text(["a inactive", "c", "b"])


def test_f5_after_a_rejected_reload_shows_health(browser, page):
    browser.goto("health")
    browser.get_by_label("Last day").fill("2026-03-18")
    click_button(browser, "Reload")
    expect(browser.get_by_role("alert")).to_contain_text("has not ended")
    response = browser.reload()
    assert (response.request.method, response.status, page.backend.triggered_runs) == ("GET", 200, [])


def test_health_updates_itself_and_keeps_the_typed_dates(browser, page):
    page.backend.dag = DagState(False, "running", NOW, "/run", 1)
    browser.clock.install()
    browser.goto("health")
    browser.get_by_label("First day").fill("2026-03-01")
    page.backend.dag = DagState(False, "failed", NOW, "/run")
    page.backend.failures["web_funnel"] = [TaskFailure("a", NOW, ErrorDetails(cause="It broke.", hint=""), "/log")]
    browser.clock.run_for(5_000)
    expect(browser.locator("#web_funnel")).to_contain_text("It broke.")
    expect(browser.get_by_label("First day")).to_have_value("2026-03-01")
    page.backend.is_logged_in = False
    browser.clock.run_for(15_000)
    expect(browser.locator("#updated")).to_contain_text("updates are failing")


def test_a_table_sorts_by_number_or_text_and_keeps_its_headings_visible(browser, funnel):
    insert_top_values(funnel, [("page 10", 1200), ("Page 9", 900), *((f"x{n}", 100 - n) for n in range(40))])
    browser.goto("behaviour")
    first_value = browser.get_by_role("rowheader").first
    for heading, expected_value in [("Count", "page 10"), ("Count", "x39"), ("page", "Page 9")]:
        browser.get_by_role("button", name=heading).click()
        expect(first_value).to_have_text(expected_value)
    browser.get_by_role("rowheader").last.scroll_into_view_if_needed()
    expect(first_value).not_to_be_in_viewport()
    expect(browser.get_by_role("button", name="Count")).to_be_in_viewport()


def test_the_download_uses_the_typed_date_and_the_funnel_is_remembered(browser, funnel):
    funnel.add_step()
    funnel.add_step(funnel="shop; é")
    funnel.run_jobs()
    browser.route(re.compile(r"(plotly\.min|charts)\.js"), lambda route: route.fulfill(body=""))  # they take seconds
    browser.goto("./")
    with browser.expect_navigation():
        browser.get_by_label("Funnel").select_option("shop; é")
    browser.goto("./")
    browser.get_by_label("Date", exact=True).fill("2026-03-03")
    with browser.expect_download() as download:
        browser.get_by_role("button", name="Download CSV").click()
    assert download.value.suggested_filename == "shop; é day 2026-03-03.csv"


def test_no_view_is_wider_than_a_phone(browser, page, funnel):
    funnel.options |= {"ads": {"customer_ids": ["123-456-7890"]}, "analyses": [{"name": "b", "kind": "segment"}]}
    page.write_settings_files()
    step = funnel.add_step("A step with quite a long name", "pagePath==/" + "long" * 30)
    funnel.run_jobs()
    insert_top_values(funnel, [("/" + "long" * 30, 1_200_000)])
    browser.set_viewport_size({"width": 390, "height": 800})
    for path in ("./", "behaviour", "cost", "steps", f"steps/{step}", "health", "steps/999"):
        browser.goto(path)
        assert browser.evaluate("document.documentElement.scrollWidth") == 390, path
        expect(browser.get_by_role("navigation", name="Views").get_by_role("link").last).to_be_in_viewport(ratio=1)
