"""Steps in YAML: import, export, and `funnels.steps_file`."""

from pathlib import Path

import pytest
import yaml

from webfunnel.funnel.step_yaml import read_step_yaml
from webfunnel.problems import Problem

SHOP = """\
Shop:
  - {name: Visited, filter: ''}
  - name: Cart
    key: cart
    filter: pagePath==/cart,pagePath==/basket
  - {name: Bought, filter: eventName==purchase}
"""


def import_text(webfunnel, text, *options, name="steps.yaml", fails=False):
    Path(name).write_text(text)
    return webfunnel("steps", "import", name, *options, fails=fails)


def read_stored_steps(funnel, columns="funnel_step_id, position, name, active"):
    return funnel.execute_sql(f"select {columns} from funnel_steps order by funnel, position, funnel_step_id")


def test_a_dry_run_names_each_change_and_whether_it_reloads_history(webfunnel, funnel):
    assert "add        Shop / Cart: loads its history" in import_text(webfunnel, SHOP, "--dry-run")
    assert import_text(webfunnel, SHOP) == "Steps added: 3\n"
    assert import_text(webfunnel, SHOP) == "Steps unchanged: 3\n"
    text = """\
Shop:
  - {name: Basket, key: cart, filter: 'pagePath==/basket,pagePath==/cart'}
  - {name: Bought, filter: eventName==buy}
"""
    steps = read_stored_steps(funnel, "*")
    assert import_text(webfunnel, text, "--dry-run", "--prune").splitlines() == [
        "change     Shop / Basket: name 'Cart' -> 'Basket', ga_filter 'pagePath==/cart,pagePath==/basket' -> "
        "'pagePath==/basket,pagePath==/cart', position 2 -> 1; keeps its history",
        "change     Shop / Bought: ga_filter 'eventName==purchase' -> 'eventName==buy', position 3 -> 2; "
        "reloads its history",
        "deactivate Shop / Visited: keeps its history",
        "Steps changed: 2",
        "Steps deactivated: 1",
        "Dry run: nothing was stored.",
    ]
    assert read_stored_steps(funnel, "*") == steps
    import_text(webfunnel, text, "--prune")
    assert read_stored_steps(funnel) == [(2, 1, "Basket", True), (3, 2, "Bought", True), (1, 3, "Visited", False)]
    import_text(webfunnel, SHOP)
    assert read_stored_steps(funnel, "*") == steps


def test_a_dry_run_of_historical_counts_stores_nothing(webfunnel, funnel):
    Path("visitors.csv").write_text("date,id,visitors\n2019-03-01,7,5\n")
    output = import_text(webfunnel, "id,name,filter\n7,A,\n", "--figures", "visitors.csv", "--dry-run", name="a.csv")
    assert "Figures added: 1" in output
    assert read_stored_steps(funnel) == []


def test_keys_follow_steps_that_swap_names_or_move_to_another_funnel(webfunnel, funnel):
    import_text(webfunnel, "a: [{name: A, key: '1', filter: ''}, {name: B, key: '2', filter: ''}]")
    import_text(webfunnel, "a: [{name: B, key: '1', filter: ''}, {name: A, key: '2', filter: ''}]")
    assert read_stored_steps(funnel, "funnel_step_id, name") == [(1, "B"), (2, "A")]
    import_text(webfunnel, "{a: [{name: B, filter: ''}], b: [{name: B, key: '1', filter: ''}]}")
    assert read_stored_steps(funnel, "funnel_step_id, funnel, position") == [(3, "a", 1), (2, "a", 2), (1, "b", 1)]


def test_a_change_of_case_or_property_is_an_edit(webfunnel, funnel):
    import_text(webfunnel, "shop: [{name: cart, filter: ''}]")
    assert import_text(webfunnel, "Shop: [{name: Cart, filter: '', property_id: 456}]") == "Steps changed: 1\n"
    both = "Shop: [{name: Cart, filter: ''}, {name: Cart, filter: '', property_id: 456}]"
    assert import_text(webfunnel, both) == "Steps changed: 1\nSteps added: 1\n"
    assert import_text(webfunnel, both) == "Steps unchanged: 2\n"


@pytest.mark.parametrize(
    ("rows", "expected_steps"),
    [
        ("Renamed,,1\nB,,2\n", [(1, "Renamed"), (2, "B"), (3, "A")]),
        ("C,,1\n", [(1, "C"), (2, "A"), (3, "B")]),
        ("A,,5\nB,,5\nC,,6\n", [(5, "A"), (6, "B"), (7, "C")]),
    ],
)
def test_positions_in_a_csv_never_collide(webfunnel, funnel, rows, expected_steps):
    header = "name,filter,position\n"
    import_text(webfunnel, header + "A,,1\nB,,2\n", name="steps.csv")
    import_text(webfunnel, header + rows, name="steps.csv")
    assert read_stored_steps(funnel, "position, name") == expected_steps
    assert import_text(webfunnel, header + rows, name="steps.csv") == f"Steps unchanged: {rows.count(chr(10))}\n"


def test_an_export_imports_unchanged_and_restores_an_empty_warehouse(webfunnel, funnel):
    for name in ("no", "08", "Step #1: Käufer", "null"):
        funnel.add_step(name, "pageTitle==Order #1", funnel="2026")
    funnel.add_step("Tree", "and:\n  - pagePath==/\n", property_id=456, active=False, step_key="007")
    funnel.add_step("All", None)
    exported = webfunnel("steps", "export", "--format", "yaml")
    assert yaml.safe_load(exported)["main"][1] == {"name": "All", "filter": ""}
    assert import_text(webfunnel, exported, "--prune") == "Steps unchanged: 6\n"
    funnel.execute_sql("delete from funnel_steps")
    import_text(webfunnel, exported)
    webfunnel("steps", "export", "out.yml")
    assert Path("out.yml").read_text() == exported


@pytest.mark.parametrize(
    ("text", "expected_values"),
    [
        ("\ufeff---\r\nno:\r\n- name: 08\r\n  filter:\r\n", {"funnel": "no", "name": "08", "ga_filter": ""}),
        ("a:\n  - name: 1.10  # comment\n    filter: ~\n    key: 1e3", {"name": "1.10", "step_key": "1e3"}),
        (
            "a:\n  - name: A\n    filter: >\n      pagePath==/\n    active: No",
            {"ga_filter": "pagePath==/", "active": False},
        ),
        ("a:\n  - name: A\n    filter: {not: city==no}", {"ga_filter": '{"not": "city==no"}'}),
        ("a: [{name: A, filter: '', property_id: properties/4}]", {"property_id": 4}),
        ("a: [{name: A, table: a.b, date_column: c, user_column: d}]", {"source_table": "a.b", "user_column": "d"}),
    ],
)
def test_values_are_read_as_typed(tmp_path, text, expected_values):
    (path := tmp_path / "steps.yaml").write_bytes(text.encode())
    [line] = read_step_yaml(path).lines
    assert expected_values.items() <= line.values.items()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("# nothing\n", "is empty"),
        ("- {name: A, filter: ''}", "is not a mapping of funnels"),
        ("a:\n", "must be a list of steps"),
        ("a: [Visited]", "step 1 of 'a': a step must have the keys"),
        ("a: []\na: []", "a is set twice"),
        ("a:\n\t- name: A", "line 2, column 1"),
        ("a:\n  - name: A\n  - filter: a==b", "line 2: a step needs a filter"),
        ("a:\n  - name: A\n    filtr: a==b", "Did you mean filter"),
        ("a: [{name: A, filter: a==b,c==d}]", "put quotes around a value that has a comma"),
        ("a:\n  - name: A\n    filter: pageTitle==Order #1", "as a comment"),
        ("a:\n  - name: Step #1\n    filter: ''", "as a comment"),
        ("a:\n  - name: A\n    filter: !pagePath==/", "starts with ! needs quotes"),
        ("a:\n  - name: A\n    filter: ! pagePath==/", "starts with ! needs quotes"),
        ("a:\n  - name: A\n    table:", "needs a filter or a table"),
        ("a: [{name: [A], filter: ''}]", "name must be text"),
        ("a: [{name: A, filter: '', active: maybe}]", "neither true nor false"),
    ],
)
def test_an_invalid_file_names_the_cause(tmp_path, text, expected_message):
    (path := tmp_path / "steps.yaml").write_text(text)
    with pytest.raises(Problem, match=expected_message):
        read_step_yaml(path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a: [{name: A, filter: ''}, {name: A, filter: ''}]", "this step is also at"),
        ("a: [{name: A, filter: ''}, {name: a, filter: '', property_id: 123}]", "has a step called"),
        ("a: [{name: A, key: k, filter: ''}]\nb: [{name: A, key: k, filter: ''}]", "line 2: this key is also at"),
        ("a: [{name: A, filter: ''}]\nA: [{name: B, filter: ''}]", "only in case"),
        ("a: [{name: A, filter: ''}, {name: B, filter: pagePth==/}]", "pagePath"),
    ],
)
def test_an_invalid_step_stores_none(webfunnel, funnel, text, expected_message):
    assert expected_message in import_text(webfunnel, text, fails=True)
    assert read_stored_steps(funnel) == []


def test_each_run_applies_the_steps_file_and_leaves_other_funnels(funnel, tmp_path):
    path = tmp_path / "steps.yaml"
    funnel.options["funnels"] = {"steps_file": str(path), "breakdowns": []}
    funnel.add_step("Other")
    path.write_text("Shop: [{name: Sold, key: k, filter: eventName==purchase}]\nApp: [{name: Opened, filter: ''}]")
    assert set(funnel.run_jobs()) == {"Other", "Sold", "Opened"}
    visitor_rows = funnel.read_all_visitor_rows()
    path.write_text("Shop: [{name: Paid, key: k, filter: eventName==purchase}]")
    assert set(funnel.run_jobs()) == {"Other", "Paid"}
    assert funnel.read_all_visitor_rows() == visitor_rows

    path.write_text("Shop: [{name: Paid, key: k, filter: evntName==purchase}]")
    sync_job, *step_jobs = funnel.plan_jobs()
    assert {job.name for job in step_jobs} == {"Other", "Paid"}
    with pytest.raises(Problem, match=r"steps\.yaml, line 1.*evntName"):
        funnel.run_job(funnel.create_run_request(), sync_job)
    with funnel.open_source() as source:
        assert next(source.run_checks()).status == "FAIL"


def test_the_commands_do_not_silently_edit_a_funnel_of_the_steps_file(webfunnel, configure):
    configure(funnels={"steps_file": "steps.yaml"})
    assert "Warning" not in import_text(webfunnel, SHOP)
    assert "steps.yaml defines it" in webfunnel("steps", "add", "A", "", "--funnel", "Shop", fails=True)
    assert "each run resets Shop" in import_text(webfunnel, "Shop: [{name: A, filter: ''}]", name="other.yaml")
