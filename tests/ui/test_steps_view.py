from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from webfunnel.funnel.steps import Step
from webfunnel.ui.step_form import StepFields


def read_stored_steps(funnel, columns="name, ga_filter"):
    return funnel.execute_sql(
        f"select {columns} from funnel_steps order by funnel, position nulls last, funnel_step_id"
    )


def test_a_step_is_added_and_an_invalid_one_is_rejected_with_its_input_kept(page, funnel):
    form = page.get("/steps/new").get_form_values() | {"name": "Bought", "ga_filter": "eventName==purchase"}
    assert "Added Bought. The next run loads its history. Load now" in page.post("/steps/new", form).text
    form["form_id"] = page.get("/steps/new").get_form_values()["form_id"]
    for change, fragment in [
        ({}, "has a step called 'Bought'"),
        ({"name": "bought"}, "has a step called 'Bought'"),
        ({"property_id": "123"}, "has a step called 'Bought'"),
        ({"name": "New", "funnel": "Main"}, "differs from 'main' only in case"),
        ({"name": "New", "property_id": "999"}, "no access to GA4 property 999"),
        ({"name": " "}, "1 to 200 characters"),
        ({"name": "New", "funnel": ""}, "1 to 200 characters"),
        ({"name": "New", "ga_filter": "evntName==x"}, "eventName"),
        ({"name": "New", "ga_filter": "customEvent:none==x"}, "customEvent:none"),
        ({"name": "New", "property_id": "G-123"}, "is not a property id"),
    ]:
        rejected = page.post("/steps/new", form | change, 409)
        assert fragment in rejected.text
        assert rejected.get_form_values() == form | {name: text.strip() for name, text in change.items()}
    assert read_stored_steps(funnel) == [("Bought", "eventName==purchase")]
    assert [event for event, _ in page.backend.audit_entries] == ["webfunnel_add_step"]


def test_a_filter_is_explained_as_it_is_typed_without_calling_ga(page, funnel):
    form = page.get(f"/steps/{funnel.add_step()}").get_form_values()

    def explain_filter(text):
        return page.post("/steps/explain", form | {"ga_filter": text}).text

    assert explain_filter("ga:eventName==purchase") == 'In GA4 terms: eventName is "purchase"'
    assert 'sessionSource is "<b>" Saving reloads' in explain_filter("ga:source==<b>")
    assert "character 1" in explain_filter("pagePth==/")
    assert "pagePath" in explain_filter("pagePth==/")
    assert funnel.ga.calls == []


def test_try_shows_seven_days_from_ga_and_saves_nothing(page, funnel):
    form = {"name": "", "ga_filter": "", "action": "try"}
    preview = page.post("/steps/new", form)
    assert "31 totalUsers in the last 7 days" in preview.text
    assert preview.get_rows()[0::6] == [["Wed 11 Mar 2026", "", "13"], ["Tue 17 Mar 2026 provisional", "", "13"]]
    assert '"purchase"' in page.post("/steps/new", form | {"ga_filter": "eventName==purchse"}).text.replace("'", '"')
    assert page.post("/steps/new", form | {"property_id": "999"}, 409).get_form_values()["property_id"] == "999"
    assert read_stored_steps(funnel) == []


def test_only_a_changed_definition_reports_a_history_reload(page, funnel):
    path = f"/steps/{funnel.add_step()}"
    assert "values stay as they are" in page.post(path, page.get(path).get_form_values() | {"name": "Paid"}).text
    assert (
        "reloads its whole history"
        in page.post(path, page.get(path).get_form_values() | {"ga_filter": "country==Peru"}).text
    )
    assert read_stored_steps(funnel) == [("Paid", "country==Peru")]


def test_concurrent_edits_of_different_fields_are_merged(page, funnel):
    step = funnel.add_step()
    forms = [page.get(f"/steps/{step}").get_form_values() for _ in range(3)]
    page.post(f"/steps/{step}/active", {"active": False})
    changes = [{"name": "Paid"}, {"ga_filter": "country==Peru"}, {"funnel": "shop"}]
    with ThreadPoolExecutor() as executor:
        documents = list(executor.map(lambda form, change: page.post(f"/steps/{step}", form | change), forms, changes))
    assert sum("Those changes were kept" in document.text for document in documents) == 2
    assert read_stored_steps(funnel, "name, ga_filter, funnel, active") == [("Paid", "country==Peru", "shop", False)]


def test_a_conflicting_edit_shows_both_versions_and_can_overwrite(page, funnel):
    path = f"/steps/{funnel.add_step()}"
    form = page.get(path).get_form_values()
    page.post(path, page.get(path).get_form_values() | {"name": "Theirs", "ga_filter": "country==Peru"})
    assert "nothing was saved" in page.post(path, form, 409).text
    rejected = page.post(path, form | {"ga_filter": "country==Chile"}, 409)
    assert ["Filter", "country==Peru"] in rejected.get_rows()
    assert read_stored_steps(funnel) == [("Theirs", "country==Peru")]
    page.post(path, rejected.get_form_values())
    assert read_stored_steps(funnel) == [("Theirs", "country==Chile")]


def test_a_form_that_is_submitted_again_stores_what_it_shows(page, funnel):
    path = f"/steps/{funnel.add_step()}"
    form = page.get(path).get_form_values()
    for ga_filter in ("country==Peru", "eventName==purchase", "country==Chile"):
        assert "Saving reloads" in page.post("/steps/explain", form | {"ga_filter": ga_filter}).text
        assert "reloads its whole history" in page.post(path, form | {"ga_filter": ga_filter}).text
        assert read_stored_steps(funnel) == [("Bought", ga_filter)]


def test_a_write_that_is_sent_twice_is_applied_and_audited_once(page, funnel):
    a, b, c = (funnel.add_step(name) for name in "abc")
    for path, form, confirmation in [
        ("/steps/new", page.get("/steps/new").get_form_values() | {"name": "d"}, "Added d."),
        (f"/steps/{a}", page.get(f"/steps/{a}").get_form_values() | {"ga_filter": ""}, "reloads its whole history"),
        (f"/steps/{a}/move?direction=down", {"past": b}, "Steps"),
        (f"/steps/{b}/active", {"active": False}, "Deactivated b."),
        (f"/steps/{c}/delete", {}, "Deleted the step."),
    ]:
        with ThreadPoolExecutor() as executor:
            documents = list(executor.map(page.post, [path] * 2, [form] * 2))
        assert [confirmation in document.text for document in documents] == [True, True]
    assert read_stored_steps(funnel, "name") == [("b",), ("a",), ("d",)]
    assert len(page.backend.audit_entries) == 5


def test_a_new_form_that_is_submitted_with_other_values_adds_another_step(page, funnel):
    form = page.get("/steps/new").get_form_values()
    for name in "ab":
        page.post("/steps/new", form | {"name": name})
    assert read_stored_steps(funnel, "name") == [("a",), ("b",)]


def test_only_a_step_without_counts_is_deleted(page, funnel):
    loaded = funnel.add_step()
    funnel.run_jobs()
    unloaded = funnel.add_step("Typo")
    funnel.execute_sql(
        "insert into load_ledger values ('funnel_step', %s, '2026-01-01', '', now(), 'unavailable', '{}')", unloaded
    )
    buttons = [node.attributes for node in page.get("/steps").find_all("button") if node.text == "Delete"]
    assert [button["aria-label"] for button in buttons if "disabled" not in button] == ["Delete Typo"]
    assert "Deactivate it instead" in page.post(f"/steps/{loaded}/delete", {}, 409).text
    page.post(f"/steps/{unloaded}/delete", {})
    assert read_stored_steps(funnel, "name") == [("Bought",)]
    assert funnel.execute_sql("select distinct item from load_ledger") == [(str(loaded),)]


def test_a_get_request_for_the_url_of_a_write_redirects_to_its_view(page):
    assert "No steps yet" in page.get("/steps/1/move", direction="up").text
    assert "Loaded days" in page.get("/health/reload").text


def test_the_input_is_kept_if_its_step_is_deleted(page, funnel):
    path = f"/steps/{funnel.add_step()}"
    form = page.get(path).get_form_values() | {"name": "Mine"}
    funnel.execute_sql("delete from funnel_steps")
    rejected = page.post(path, form, 409)
    assert rejected.find_all("form")[0].attributes["action"].endswith("/steps/new")
    page.post("/steps/new", rejected.get_form_values())
    assert read_stored_steps(funnel) == [("Mine", "eventName==purchase")]
    page.get(path, 404)


def test_a_step_moves_only_past_the_submitted_neighbour(page, funnel):
    a, b, c = (funnel.add_step(name) for name in "abc")
    page.post(f"/steps/{c}/move?direction=up", {"past": b})
    assert "The order changed" in page.post(f"/steps/{a}/move?direction=down", {"past": b}, 409).text
    moved = page.post(f"/steps/{a}/move?direction=down", {"past": c})
    assert [row[1] for row in moved.get_rows()] == ["c", "a", "b"]
    assert [node.attributes["aria-label"] for node in moved.find_all("button") if "autofocus" in node.attributes] == [
        "Move a down"
    ]


def test_deactivating_keeps_history_and_an_invalid_step_is_not_activated(page, funnel):
    step, broken = funnel.add_step(), funnel.add_step("Broken", "evntName==x", active=False)
    funnel.run_jobs()
    visitor_rows = funnel.read_all_visitor_rows()
    page.post(f"/steps/{step}/active", {"active": False})
    page.post(f"/steps/{broken}/active", {"active": True}, 409)
    assert (read_stored_steps(funnel, "active"), funnel.read_all_visitor_rows()) == ([(False,), (False,)], visitor_rows)
    page.post(f"/steps/{step}/active", {"active": True})
    assert read_stored_steps(funnel, "active") == [(True,), (False,)]


def test_a_table_step_is_explained_previewed_and_saved_within_the_allowed_tables(page, funnel):
    table = f"{funnel.schema}.installs"
    funnel.execute_sql(
        "create table installs as select date '2026-03-17' - n % 2 as day, n % 3 as who from generate_series(1, 6) n"
    )
    form = {
        "name": "Installed",
        "funnel": "main",
        "source": "table",
        "source_table": table,
        "date_column": "day",
        "user_column": "who",
    }
    assert "do not allow" in page.post("/steps/new", form, 409).text
    funnel.options["funnels"] = {"tables": [table]}
    assert "Did you mean who?" in page.post("/steps/explain", form | {"user_column": "whom"}).text
    preview = page.post("/steps/new", form | {"action": "try", "ga_filter": "left over"})
    assert "3 tableUsers in the last 7 days" in preview.text
    assert [row[2] for row in preview.get_rows()] == list("0000033")
    assert [row[0].endswith("provisional") for row in preview.get_rows()] == [False] * 5 + [True] * 2
    page.post("/steps/new", preview.get_form_values())
    assert read_stored_steps(funnel, "ga_filter, source_table, date_column, user_column") == [
        (None, table, "day", "who")
    ]
    funnel.run_jobs()
    assert page.get("/", date="2026-03-17").get_rows()[0][3] == "3"
    assert "old definition" not in page.get("/", date="2026-03-17").text


@given(st.text(min_size=1), st.text(min_size=1), st.none() | st.text())
def test_an_unedited_form_changes_nothing(name, funnel_name, ga_filter):
    step = Step(7, name, ga_filter, funnel_name, 3, None, True)
    fields = StepFields.from_step(step)
    submitted = StepFields(**fields.model_dump() | {"ga_filter": fields.ga_filter.replace("\n", "\r\n")})
    assert submitted.apply_to(step) == step


def test_the_funnels_of_the_steps_file_are_read_only(page, funnel, tmp_path):
    (path := tmp_path / "steps.yaml").write_text("Shop: [{name: A, filter: ''}, {name: B, filter: ''}]")
    free_path = f"/steps/{funnel.add_step('Free')}"
    funnel.options["funnels"] = {"steps_file": str(path)}
    funnel.plan_jobs()
    steps, form = read_stored_steps(funnel, "*"), page.get(free_path).get_form_values()
    for text in (path.read_text(), "Shop: ["):
        path.write_text(text)
        document = page.get("/steps/2")
        [shop] = [section for section in document.find_all("section") if "read-only" in section.text]
        assert shop.find_all("a", "button") == []
        assert ("not valid YAML" in document.text) == (text == "Shop: [")
        for url, values in [
            ("/steps/2", form),
            ("/steps/2/active", {"active": False}),
            ("/steps/2/move?direction=down", {"past": 3}),
            ("/steps/2/delete", {}),
            ("/steps/new", form | {"funnel": "Shop"}),
            (free_path, form | {"funnel": "Shop"}),
        ]:
            assert "The funnel Shop is read-only" in page.post(url, values, 409).text
    assert read_stored_steps(funnel, "*") == steps
    page.post(free_path, form | {"name": "Renamed"})
    del funnel.options["funnels"]
    page.post("/steps/2/delete", {})
