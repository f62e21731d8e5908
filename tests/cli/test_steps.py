from datetime import date
from pathlib import Path

import pytest

from sandbox.events import make_events
from webfunnel.funnel.step_edits import update_step
from webfunnel.ui.step_form import StepFields

STEPS = 'name,ga_filter\nVisited,\nCart,"pagePath==/cart,pagePath==/basket"\n'
STORED = [("Visited", ""), ("Cart", "pagePath==/cart,pagePath==/basket")]
COMPOSED, DECOMPOSED = "Caf\xe9", "Cafe\u0301"


def write_file(text, name="steps.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def read_stored_steps(funnel, columns="name, ga_filter"):
    return funnel.execute_sql(f"select {columns} from funnel_steps order by funnel_step_id")


def test_add_describes_the_filter_and_list_escapes_markup(webfunnel):
    assert "No steps yet" in webfunnel("steps", "list")
    assert "Added step 1, [bold]Blog: sessionSource" in webfunnel("steps", "add", "[bold]Blog", "ga:source==blog")
    assert "[bold]Blog" in webfunnel("steps", "list")
    assert "Choose another name" in webfunnel("steps", "add", "[bold]Blog", "", fails=True)


def test_add_checks_custom_fields_against_the_property_and_others_without_it(webfunnel, funnel):
    funnel.ga.add_property(456, make_events([]), custom_dimensions=["event_label"])
    webfunnel("steps", "add", "Plain", "pagePath==/")
    assert funnel.ga.calls == []
    assert "event_label" in webfunnel("steps", "add", "Label", "ga:eventLabel==x", fails=True)
    webfunnel("steps", "add", "Label", "ga:eventLabel==x", "--property-id", 456)
    assert read_stored_steps(funnel, "name, property_id") == [("Plain", None), ("Label", 456)]


@pytest.mark.parametrize(
    "text",
    [
        STEPS,
        "\ufeff" + STEPS.replace("\n", "\r\n"),
        "Our funnel;;\n\nName;GA Filter;Notes\nVisited;;all\n;;\nCart;pagePath==/cart,pagePath==/basket;\n",
        'name;ga_filter;old\nVisited;;pagePath==/\nCart;"pagePath==/cart,pagePath==/basket";pagePath==/old\n',
        "name;ga_filter;notes\nVisited;;\nCart;pagePath==/cart,pagePath==/basket;Cart > Checkout\n",
        "sep=\t\nfilter\tname\n\tVisited\npagePath==/cart,pagePath==/basket\t Cart \n",
    ],
)
def test_import_reads_spreadsheet_dialects_and_is_idempotent(webfunnel, funnel, text):
    assert webfunnel("steps", "import", write_file(text)) == "Steps added: 2\n"
    assert webfunnel("steps", "import", write_file(text)) == "Steps unchanged: 2\n"
    assert read_stored_steps(funnel) == STORED


@pytest.mark.parametrize(
    ("text", "expected_fragments"),
    [
        (STEPS + "A,pagePth==/\nB,sessions>1\n", ["line 4", "pagePath", "line 5", "Nothing was stored"]),
        (STEPS + "A,pagePath==/a,pagePath==/b\n", ["line 4 has a value under no heading"]),
        (STEPS + "A\n", ["line 4 has too few values"]),
        (STEPS + "Cart,pagePath==/x\n", ["line 4: this step is also at steps.csv, line 3"]),
        (STEPS + ",pagePath==/x\n", ["line 4: a step needs a name"]),
        (STEPS + 'A,"pagePath==/x\n', ["double quotes"]),
        (STEPS + "A\0,pagePath==/x\n", ["not a text file"]),
        (STEPS + "A,pagePath==" + "x" * 10_000, ["line 4", "10,000"]),
        ("name;ga_filter;notes\nA;pagePath==/;country==Peru\n", ["line 2", "'pagePath==/;country==Peru'", "quotes"]),
        ("name;ga_filter;funnel;notes\nA;pagePath==/; ga:country!=Peru;Shop\n", ["double quotes around the filter"]),
        ("name,ga_filter,notes\nA,pagePath==/a,pagePath==/b,\n", ["line 2: ga_filter could be"]),
        ("name;ga_filter;notes\nA;pageTitle==a\\;b\n", ["line 2: ga_filter could be"]),
        ("name|ga_filter|notes\nA|pagePath=~cart|basket\n", ["'pagePath=~cart|basket'"]),
        ("name,ga_filter\nCaf\xe9,\nCafe\u0301,\n", ["line 3: this step is also at"]),
        ("name,ga_filter,activ\nA,,no\n", ["Rename it to active"]),
        ("name,ga_filter,active\nA,,maybe\n", ["line 2: active 'maybe' is neither true nor false"]),
        ("name,ga_filter,property_id\nA,,G-AB12\n", ["line 2", "measurement id"]),
        ("name,filtre\nA,pagePath==/\n", ["no header line with the columns name and ga_filter"]),
        ("name,ga_filter\n" + "".join(f"{n},\n" for n in range(1001)), ["limit of 1000"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_import_applies_all_rows_or_none(webfunnel, funnel, text, expected_fragments):
    output = webfunnel("steps", "import", write_file(text), fails=True)
    assert [fragment for fragment in expected_fragments if fragment not in output] == []
    assert read_stored_steps(funnel) == []


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_import_decodes_the_encodings_of_excel(webfunnel, funnel, encoding):
    webfunnel("steps", "import", write_file("name,filter\r\nKäufer,\r\nGröße wählen,\r\n", encoding=encoding))
    assert read_stored_steps(funnel, "name") == [("Käufer",), ("Größe wählen",)]


def test_composed_and_decomposed_accents_are_one_name(webfunnel, funnel):
    webfunnel("steps", "add", DECOMPOSED, "", "--funnel", DECOMPOSED)
    assert "Choose another name" in webfunnel("steps", "add", COMPOSED, "", "--funnel", COMPOSED, fails=True)
    path = write_file(f"name,ga_filter,funnel\n{DECOMPOSED},,{DECOMPOSED}\nB,,{DECOMPOSED}\nC,,{COMPOSED}\n")
    assert webfunnel("steps", "import", path) == "Steps unchanged: 1\nSteps added: 2\n"
    assert read_stored_steps(funnel, "name, funnel") == [(COMPOSED, COMPOSED), ("B", COMPOSED), ("C", COMPOSED)]


def test_steps_join_a_funnel_that_was_stored_with_decomposed_accents(webfunnel, funnel):
    funnel.add_step(DECOMPOSED, "", funnel=DECOMPOSED)
    webfunnel("steps", "add", "B", "", "--funnel", COMPOSED)
    path = write_file(f"name,ga_filter,funnel\n{COMPOSED},,{COMPOSED}\nC,,{COMPOSED}\n")
    assert webfunnel("steps", "import", path) == "Steps unchanged: 1\nSteps added: 1\n"
    assert len(set(read_stored_steps(funnel, "funnel"))) == 1


def test_names_that_are_inserted_with_sql_or_selected_match_in_either_form(funnel):
    for name, funnel_name in (("A", COMPOSED), ("B", DECOMPOSED)):
        funnel.add_step(name, "", funnel=funnel_name)
    assert read_stored_steps(funnel, "funnel") == [(COMPOSED,), (COMPOSED,)]
    funnel.options["funnels"] = {"by_campaign": [DECOMPOSED]}
    assert [job.name for job in funnel.plan_jobs(None, [DECOMPOSED])] == ["A", "B", "A by campaign", "B by campaign"]


def test_edit_normalizes_the_name_and_the_funnel(funnel):
    step_id = funnel.add_step()
    with funnel.open_context() as context:
        update_step(context.db, step_id, StepFields(name=DECOMPOSED, funnel=DECOMPOSED).apply_to)
    assert read_stored_steps(funnel, "name, funnel") == [(COMPOSED, COMPOSED)]


@pytest.mark.parametrize(
    ("option", "expected_date"), [("--year-first", date(2019, 3, 1)), ("--day-first", date(2001, 3, 19))]
)
def test_two_digit_year_needs_a_date_order(webfunnel, funnel, option, expected_date):
    funnel.add_step()
    arguments = ("steps", "import", "--figures", write_file("date,id,visitors\n19-03-01,1,5\n"))
    assert "could be 2001-03-19 or 2019-03-01; pass --day-first or --year-first" in webfunnel(*arguments, fails=True)
    webfunnel(*arguments, option)
    assert funnel.read_daily_visitors(1) == {expected_date: 5}


def test_export_keeps_formulas_as_text_and_round_trips(webfunnel, funnel):
    funnel.add_step("=HYPERLINK(1)", None, position=-1)
    funnel.add_step("'+Käufer", 'and:\n  - pageTitle=@say "hi"\n', funnel="app", property_id=456, active=False)
    before = read_stored_steps(funnel, "*")
    webfunnel("steps", "export", "out.csv")
    assert "\n1,'=HYPERLINK(1)," in Path("out.csv").read_text(encoding="utf-8")
    assert webfunnel("steps", "import", "out.csv") == "Steps unchanged: 2\n"
    assert read_stored_steps(funnel, "*") == before


def test_import_updates_the_columns_that_it_is_given(webfunnel, funnel):
    funnel.add_step("Cart", "pagePath==/old", funnel="shop", position=4)
    assert webfunnel("steps", "import", write_file(STEPS)) == "Steps changed: 1\nSteps added: 1\n"
    assert read_stored_steps(funnel, "funnel, position, ga_filter")[0] == ("shop", 4, STORED[1][1])


def test_imported_ids_keep_their_visitor_counts_and_generated_ids_skip_them(webfunnel, funnel):
    steps = write_file("id,name,ga_filter\n,New,\n1,Old,\n17,Older,eventName==purchase\n")
    visitors = write_file("Date;Funnel Step ID;Visitors\n31.03.2019;17;1.234\n01.04.2019;1;5\n", "visitors.csv")
    assert "Figures added: 2" in webfunnel("steps", "import", steps, "--figures", visitors)
    assert "Figures unchanged: 2" in webfunnel("steps", "import", steps, "--figures", visitors)
    funnel.add_step("Newest")
    assert read_stored_steps(funnel, "funnel_step_id, name") == [(1, "Old"), (17, "Older"), (18, "New"), (19, "Newest")]
    assert funnel.execute_sql(
        "select date, funnel_step_id, visitors, imported from funnel_step_visitors order by 1"
    ) == [
        (date(2019, 3, 31), 17, 1234, True),
        (date(2019, 4, 1), 1, 5, True),
    ]


def test_an_id_that_belongs_to_another_step_is_rejected(webfunnel, funnel):
    funnel.add_step("Mine")
    output = webfunnel("steps", "import", write_file("id,name,ga_filter\n1,Theirs,pagePath==/\n"), fails=True)
    assert "id 1 belongs to the step 'Mine'" in output


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("2019-01-02,8,5", "line 3: no step has the id 8"),
        ("2019-01-01,1,6", "another figure for 2019-01-01"),
        ("03/04/2019,1,5", "--day-first or --month-first"),
        ("2019-01-02,1,5.5", "visitors '5.5' is not a whole number"),
        ("2019-01-02,1,", "visitors '' is not a whole number"),
        ("2019-01,1,5", "is not a whole date"),
        ("2999-01-02,1,5", "not a finished day"),
    ],
)
def test_invalid_visitor_counts_store_neither_counts_nor_steps(webfunnel, funnel, line, expected_message):
    visitors = write_file(f"date,funnel_step_id,visitors\n2019-01-01,1,5\n{line}\n", "visitors.csv")
    steps = write_file("id,name,ga_filter\n1,Old,\n")
    assert expected_message in webfunnel("steps", "import", steps, "--figures", visitors, fails=True)
    assert read_stored_steps(funnel) == []


def test_position_counts_steps_with_and_without_a_stored_position(webfunnel, funnel):
    funnel.add_step("A")
    funnel.add_step("B")
    assert "Funnel main: A > B > D" in webfunnel("steps", "add", "D", "", "--position", 3)
    assert "Funnel main: A > B > C > D" in webfunnel("steps", "add", "C", "", "--position", 3)
    assert "Funnel main: A > B > C > D > E" in webfunnel("steps", "add", "E", "")


def test_counts_exported_from_the_view_import_unless_the_separator_is_ambiguous(webfunnel, funnel):
    funnel.add_step()
    header = "date,funnel,step,funnel_step_id,name,visitors\n"
    visitors = write_file(header + "2019-01-01,main,1,1,Bought,12.000\n")
    assert "could be thousands" in webfunnel("steps", "import", "--figures", visitors, fails=True)
    visitors = write_file(header + "2019-01-01,main,1,1,Bought,12.000\n2019-01-02,main,1,1,Bought,999\n")
    webfunnel("steps", "import", "--figures", visitors)
    assert sorted(funnel.read_daily_visitors(1).values()) == [999, 12_000]


@pytest.fixture
def installs(funnel, configure):
    funnel.execute_sql(
        "create table installs as select current_date - n as day, n as who from generate_series(1, 9) as n"
    )
    configure(funnels={"tables": [f"{funnel.schema}.installs"]})
    return f"{funnel.schema}.installs"


def test_a_table_step_is_added_listed_tried_exported_and_imported_without_ga(webfunnel, funnel, installs):
    description = f"distinct who of {installs} by day"
    columns = ("--date-column", "day", "--user-column", "who")
    assert f"Added step 1, Installed: {description}" in webfunnel(
        "steps", "add", "Installed", "--table", installs, *columns
    )
    assert description in webfunnel("steps", "list")
    assert webfunnel("steps", "try", "main") == f"Installed: 7 users in the last 7 days ({description}).\n"
    webfunnel("steps", "export", "out.csv")
    assert webfunnel("steps", "import", "out.csv") == "Steps unchanged: 1\n"
    funnel.execute_sql("delete from funnel_steps")
    assert webfunnel("steps", "import", "out.csv") == "Steps added: 1\n"
    assert read_stored_steps(funnel, "source_table, date_column, user_column") == [(installs, "day", "who")]
    assert funnel.ga.calls == []


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (",public.users,day,who", "do not allow steps to read 'public.users'"),
        (",{},day,whom", "Did you mean who?"),
        (",{},day,", "needs its table, its date column and its user column"),
        (",,day,who", "needs its table, its date column and its user column"),
        ("pagePath==/,{},day,who", "a filter or a table, not both"),
    ],
)
def test_an_invalid_table_step_is_not_stored(webfunnel, funnel, installs, cells, expected_message):
    text = f"name,ga_filter,source_table,date_column,user_column\nInstalled,{cells.format(installs)}\n"
    assert expected_message in webfunnel("steps", "import", write_file(text), fails=True)
    assert read_stored_steps(funnel) == []
