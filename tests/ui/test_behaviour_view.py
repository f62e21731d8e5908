import json
from datetime import timedelta

import pytest

from tests.support import NOW, make_march_date
from tests.ui.support import insert_export_day
from webfunnel.loads.results import ErrorDetails
from webfunnel.ui.backend import DagState, TaskFailure
from webfunnel.ui.templating import format_duration


def insert_analysis(funnel, kind, table, rows, source="export", provisional=False, notes=()):
    funnel.execute_sql(
        "insert into analyses values ('saved', %s, %s, 'device', %s, %s, %s, %s, '')",
        *(kind, source, make_march_date(1), make_march_date(3), provisional, list(notes)),
    )
    for row in rows:
        funnel.execute_sql(f"insert into {table} values ('saved'{', %s' * len(row)})", *row)


def test_the_view_shows_instructions_before_the_first_analysis(page):
    assert "No analysis has run yet" in page.get("/behaviour").text
    page.get("/behaviour.csv", 404)


def test_an_ordered_funnel_has_its_times_breakdown_and_open_windows(page, funnel):
    groups = [
        (None, None, 10, 4, True),
        (None, "<i>", 3, 3, False),
        (None, "mobile", 7, 1, True),
        (make_march_date(1), None, 5, 3, False),
        (make_march_date(3), None, 5, 1, True),
    ]
    rows = [
        row
        for day, value, viewed, bought, is_open in groups
        for row in [
            (day, value, 1, "view", viewed, None, None, False),
            (day, value, 2, "buy", bought, 90, 7200, is_open),
        ]
    ]
    insert_analysis(funnel, "funnel", "analysis_funnels", rows, notes=["2 events had no user."])
    document = page.get("/behaviour")
    assert document.get_rows(0)[1] == ["2", "buy window open", "", "4", "40.0%", "6", "40.0%", "1 min 30 s", "2 h"]
    assert document.get_rows(1) == [["mobile window open", "7", "1 14.3%"], ["<i>", "3", "3 100.0%"]]
    [line] = document.get_charts()[0]["lines"]
    assert (line["values"], line["notes"]) == ([0.6, None, 0.2], ["", "", "window open"])
    for fragment in ("Ordered funnel", "2 events had no user."):
        assert fragment in document.text
    for fragment in ("Independent", "GA's own", "provisional"):
        assert fragment not in document.text
    assert len(page.download_csv("/behaviour.csv", analysis="saved")) == len(rows)
    assert "Did you mean saved?" in page.get("/behaviour", 404, analysis="save").text

    funnel.execute_sql("update analyses set source = 'ga4', provisional = true")
    assert {"GA's own report", "provisional"} <= {node.text for node in page.get("/behaviour").find_all("span")}
    assert [page.download_csv("/behaviour.csv")[0][name] for name in ("source", "provisional")] == ["ga4", "True"]


def test_a_segment_is_a_line_for_each_of_its_largest_values(page, funnel):
    rows = [("day", make_march_date(1), f"<v{n}>", 10 * n, n) for n in range(1, 13)] + [
        ("day", make_march_date(3), "<v12>", 7, 5)
    ]
    insert_analysis(funnel, "segment", "analysis_segments", rows, provisional=True)
    insert_export_day(funnel, make_march_date(3), provisional=True)
    document = page.get("/behaviour")
    users, events = document.get_charts()
    assert [(line["name"], line["values"]) for line in users["lines"][:2]] == [
        ("&lt;v12&gt;", [12, None, 5]),
        ("&lt;v11&gt;", [11, None, 0]),
    ]
    assert events["lines"][0]["values"] == [120, None, 7]
    assert events["lines"][0]["notes"] == ["", "", "provisional"]
    assert "the 10 of 12 values" in document.text
    assert len(page.download_csv("/behaviour.csv")) == 13


def test_a_flow_merges_paths_by_depth_and_groups_rare_names_without_losing_users(page, funnel):
    paths = (
        {("<a>",): 100} | {("<a>", f"b{n}"): n for n in range(1, 11)} | {("<a>", f"b{n}", "c"): 1 for n in (1, 2, 9)}
    )
    insert_analysis(
        funnel, "flows", "analysis_flows", [(" > ".join(path), list(path), users) for path, users in paths.items()]
    )
    [chart] = page.get("/behaviour").get_charts()
    names = [node["name"] for node in chart["nodes"]]
    links = {(names[source], names[target]): users for source, target, users in chart["links"]}
    assert links == {("&lt;a&gt;", f"b{n}"): n for n in range(3, 11)} | {
        ("&lt;a&gt;", "(other)"): 3,
        ("(other)", "c"): 2,
        ("b9", "c"): 1,
        ("&lt;a&gt;", "(dropped off)"): 45,
        ("(other)", "(dropped off)"): 1,
    } | {(f"b{n}", "(dropped off)"): n - (n == 9) for n in range(3, 11)}


def test_a_flow_does_not_count_the_users_of_a_merged_branch_as_dropped_off(page, funnel):
    paths = {("a",): 10, ("a", "b"): 6, ("a", "(other)"): 3, ("a", "b", "c"): 6}
    insert_analysis(funnel, "flows", "analysis_flows", [("", list(path), users) for path, users in paths.items()])
    [chart] = page.get("/behaviour").get_charts()
    assert [node["users"] for node in chart["nodes"] if node["name"] == "(dropped off)"] == [1]


def test_the_stored_definition_is_shown_and_flagged_when_the_settings_change(page, funnel):
    entry = {"name": "saved", "kind": "top", "by": "country", "events": ["purchase"], "where": "city==Lima"}
    insert_analysis(funnel, "top", "analysis_top_values", [(1, "Peru", 9)])
    funnel.options["analyses"] = [entry]
    assert "The one of this result was not stored" in page.get("/behaviour").text
    funnel.execute_sql("update analyses set definition = %s", json.dumps(entry))
    description = "Counts events Events purchase Filter city==Lima By country"
    text = page.get("/behaviour").text
    assert (description in text, "settings" in text) == (True, False)

    funnel.options["analyses"] = [entry | {"count": "users"}]
    text = page.get("/behaviour").text
    assert (description in text, "The settings have changed" in text) == (True, True)
    assert page.download_csv("/behaviour.csv")[0]["marks"] == "old_definition"


def test_a_failing_analysis_shows_its_error_with_or_without_an_old_result(page, funnel):
    entry = {"kind": "funnel", "steps": ["view", "buy"], "window": "1d"}
    funnel.options["analyses"] = [entry | {"name": "saved"}, entry | {"name": "new"}, {"name": "typo", "kind": "tpo"}]
    insert_analysis(funnel, "funnel", "", [])
    assert "has not been computed yet" in page.get("/behaviour", analysis="new").text
    assert "Counts distinct users Steps view · buy Window 1d" in page.get("/behaviour", analysis="new").text
    assert "Did you mean top?" in page.get("/behaviour", analysis="typo").text

    error = ErrorDetails(cause="No field.", hint="")
    page.backend.failures["funnel_analyses"] = [TaskFailure(name, NOW, error, "/log") for name in ("saved", "new")]
    assert "failed. It has no result. No field." in page.get("/behaviour", analysis="new").text
    funnel.execute_sql("update analyses set loaded_at = %s", NOW + timedelta(hours=1))
    assert "No field" not in page.get("/behaviour").text
    funnel.execute_sql("update analyses set loaded_at = %s", NOW - timedelta(hours=1))
    assert "failed. The result below is from 18 Mar 2026, 05:00 UTC. No field." in page.get("/behaviour").text
    page.backend.denied.add(("read_xcoms", "funnel_analyses"))
    text = page.get("/behaviour").text
    assert ("failed" in text, "No field" in text) == (True, False)

    page.backend.failures["funnel_analyses"] = [TaskFailure("look_up", NOW, error, "/log", is_planning=True)]
    assert "failed" in page.get("/behaviour").text
    page.backend.dag = DagState(False, "success")
    assert "failed" not in page.get("/behaviour").text


def test_top_values_are_plain_bars_that_load_no_chart_library(page, funnel):
    insert_analysis(funnel, "top", "analysis_top_values", [(1, "=cmd", 9), (2, "b", 3)])
    document = page.get("/behaviour")
    assert document.get_rows() == [["1", "=cmd", "", "9"], ["2", "b", "", "3"]]
    assert not any("plotly" in url for url in document.list_urls("script"))
    assert page.download_csv("/behaviour.csv")[0]["value"] == "'=cmd"


@pytest.mark.parametrize(
    ("kind", "fragment"),
    [("funnel", "No user entered"), ("segment", "No event matched"), ("flows", "0 users"), ("top", "No row had")],
)
def test_an_analysis_without_rows_shows_an_empty_state(page, funnel, kind, fragment):
    insert_analysis(funnel, kind, "", [])
    assert fragment in page.get("/behaviour").text


def test_durations_keep_their_two_largest_units():
    assert [format_duration(seconds) for seconds in (0.4, 59.6, 3_725, 90_061)] == [
        "0 s",
        "1 min",
        "1 h 2 min",
        "1 d 1 h",
    ]


def test_attribution_has_a_row_per_value_and_columns_per_model(page, funnel):
    rows = [("first", "Email", 1, 10), ("linear", "Email", 0.5, 5), ("linear", "Paid", 0.5, 5)]
    insert_analysis(funnel, "attribution", "analysis_attribution", rows)
    assert page.get("/behaviour").get_rows() == [
        ["Email", "1.0", "10.00", "0.5", "5.00"],
        ["Paid", "0.0", "\N{EN DASH}", "0.5", "5.00"],
    ]
    assert len(page.download_csv("/behaviour.csv")) == 3


def test_top_values_that_are_ranked_by_a_sum_show_it(page, funnel):
    insert_analysis(funnel, "top", "analysis_top_values", [(1, "a", 2), (2, "b", 9)])
    assert "sum" not in page.download_csv("/behaviour.csv")[0]
    funnel.execute_sql("update analysis_top_values set sum = 300 - rank * 200")
    funnel.execute_sql("update analyses set missing_fields = true")
    document = page.get("/behaviour")
    assert document.get_rows() == [["1", "a", "", "100.00", "2"], ["2", "b", "", "-100.00", "9"]]
    assert [node.attributes["style"] for node in document.find_all("i")] == ["width:100.00%"]
    assert {"sum": "100.0", "marks": "missing_fields"}.items() <= page.download_csv("/behaviour.csv")[0].items()


def test_a_segment_charts_its_sum_and_a_funnel_shows_its_sum_interval_and_histogram(page, funnel):
    insert_analysis(funnel, "segment", "analysis_segments", [("day", make_march_date(1), None, 3, 2)])
    funnel.execute_sql("update analysis_segments set sum = 7.5")
    assert [chart["lines"][0]["values"] for chart in page.get("/behaviour").get_charts()] == [[2], [3], [7.5]]

    funnel.execute_sql("delete from analyses")
    rows = [(None, None, 1, "view", 10, None, None, False), (None, None, 2, "buy", 4, 1, 2, False)]
    insert_analysis(funnel, "funnel", "analysis_funnels", rows)
    funnel.execute_sql("update analysis_funnels set sum = 9, conversion_low = 0.2, conversion_high = 0.7")
    funnel.execute_sql("insert into analysis_funnel_histograms values ('saved', null, 60, 120, 4)")
    document = page.get("/behaviour")
    assert {"9.00", "40.0% 20.0% to 70.0%"} <= set(document.get_rows()[1])
    assert document.get_rows(1) == [["1 min to under 2 min", "", "4"]]
