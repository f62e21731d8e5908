from datetime import UTC, datetime

import pytest

from sandbox.events import Event
from tests.export_support import SavedAnalyses
from tests.support import make_march_date
from webfunnel.analyses.analysis_load import AnalysisLoad
from webfunnel.analyses.api import run_analysis
from webfunnel.analyses.counts import count_segment
from webfunnel.analyses.saved import KINDS, read_analysis_specs
from webfunnel.analyses.specs import Segment
from webfunnel.dates import DateRange
from webfunnel.loads.runner import DEFINITION_CHANGED_WARNING
from webfunnel.loads.source import run_all_jobs
from webfunnel.loads.state import compute_fingerprint
from webfunnel.problems import Problem
from webfunnel.settings import Settings

PURCHASE_FUNNEL = {"name": "Buying", "kind": "funnel", "steps": ["page_view", "purchase"]}


def run_analyses(harness, *analyses, **options):
    harness.options["analyses"] = analyses
    return SavedAnalyses(harness).run_jobs(**options)


def load_events(export, day, buyer_count, title="Shop"):
    visits = [Event(make_march_date(day), f"user{n}", params={"page_title": title}) for n in range(3)]
    export.write_source_table(
        f"events_202603{day}",
        visits + [Event(make_march_date(day), f"user{n}", "purchase") for n in range(buyer_count)],
    )
    export.run_jobs()


def test_each_kind_is_stored_in_its_table(export):
    load_events(export, 16, buyer_count=1, title="A" if hasattr(export, "bigquery") else "A\0B")
    export.add_step("Came", "", funnel="Shop")
    export.add_step("Bought", "eventName==purchase", funnel="Shop")
    run_analyses(
        export,
        {"name": "F", "kind": "funnel", "funnel": "Shop", "window": "1h", "by": "country", "keep_users": "true"},
        {"name": "S", "kind": "segment", "events": "purchase", "per": "week", "by": "deviceCategory"},
        {"name": "T", "kind": "top", "by": "pageTitle"},
        {"name": "P", "kind": "flows", "first": "page_view"},
    )
    assert export.execute_sql(
        "select entry_date, breakdown, name, users, median_seconds, window_open from analysis_funnels "
        "where step = 2 order by 1, 2"
    ) == [(day, country, "Bought", 1, 0, True) for day in (make_march_date(16), None) for country in ("Germany", None)]
    noon = datetime(2026, 3, 16, 12, tzinfo=UTC)
    users = export.execute_sql(
        "select user_key, step, reached_at, furthest_step from analysis_funnel_users order by 1, 2"
    )
    assert users == [("user0", 1, noon, 2), ("user0", 2, noon, 2), ("user1", 1, noon, 1), ("user2", 1, noon, 1)]
    assert export.execute_sql("select period, date, value, events, users from analysis_segments") == [
        ("week", make_march_date(16), "desktop", 1, 1)
    ]
    assert export.execute_sql("select rank, left(value, 1), count from analysis_top_values") == [(1, "A", 3)]
    assert export.execute_sql("select steps, users from analysis_flows order by 1") == [
        (["page_view"], 3),
        (["page_view", "purchase"], 1),
    ]
    assert export.execute_sql("select notes from analyses where analysis = 'T'") == [(["Events with no value: 1."],)]


def test_further_kinds_and_options_are_stored(duckdb_export):
    export = duckdb_export
    load_events(export, 16, buyer_count=1)
    load_events(export, 17, buyer_count=2)
    funnel_options = {
        "by": ["country", "browser"],
        "per": "week",
        "histogram": "2",
        "intervals": "true",
    }
    run_analyses(
        export,
        PURCHASE_FUNNEL | funnel_options | {"exclude_between": [["1", "purchase", "country==Chile"]]},
        PURCHASE_FUNNEL | {"name": "Dropped", "dropped": "2"},
        {"name": "S", "kind": "segment", "per": "week", "sum": "purchaseRevenue", "sessions": "true"},
        {"name": "R", "kind": "retention", "first": "page_view", "returning": "purchase", "per": "day"},
        {"name": "A", "kind": "attribution", "by": "source", "model": "linear", "lookback": "7d"},
        {"name": "P", "kind": "flows", "last": "purchase", "depth": "2"},
    )
    assert export.execute_sql(
        "select entry_date, users, conversion_high < 1 from analysis_funnels "
        "where step = 2 and breakdown = 'Germany | Chrome' order by 1"
    ) == [(make_march_date(16), 2, True), (None, 2, True)]
    assert export.execute_sql("select user_key, step from analysis_funnel_users") == [("user2", 1)]
    assert export.execute_sql("select users from analysis_funnel_histograms where breakdown is null") == [(1,), (1,)]
    assert export.execute_sql("select sessions, sum, transactions from analysis_segments") == [(6, 0, 3)]
    assert export.execute_sql("select period, users from analysis_retention order by 1") == [(0, 3), (1, 2)]
    assert export.execute_sql("select model, value, conversions from analysis_attribution") == [
        ("linear", "(direct)", 3)
    ]
    assert export.execute_sql("select max(path) from analysis_flows") == [("purchase < page_view",)]
    for kind, definition in export.execute_sql("select kind, definition from analyses"):
        assert KINDS[kind].model_validate_json(definition).kind == kind


def test_analysis_is_recomputed_when_a_date_of_its_lookback_changes(duckdb_export):
    saved = {"name": "A", "kind": "attribution", "from": "2026-03-11"}
    load_events(duckdb_export, 11, buyer_count=1)
    run_analyses(duckdb_export, saved)
    load_events(duckdb_export, 10, buyer_count=1)
    assert list(run_analyses(duckdb_export, saved)) == ["A"]


def test_analysis_is_recomputed_when_its_events_or_definition_change(duckdb_export):
    export, fixed = duckdb_export, PURCHASE_FUNNEL | {"name": "Fixed", "from": "2026-03-10", "to": "2026-03-10"}
    assert run_analyses(export, PURCHASE_FUNNEL) == {}
    load_events(export, 10, buyer_count=1)
    assert list(run_analyses(export, PURCHASE_FUNNEL, fixed)) == ["Buying", "Fixed"]
    assert run_analyses(export, PURCHASE_FUNNEL, fixed) == {}
    load_events(export, 11, buyer_count=2)
    assert list(run_analyses(export, PURCHASE_FUNNEL, fixed)) == ["Buying"]
    load_events(export, 10, buyer_count=3)
    assert list(run_analyses(export, PURCHASE_FUNNEL, fixed)) == ["Buying", "Fixed"]

    assert list(run_analyses(export, {"name": "Buying", "kind": "segment"})) == ["Buying"]
    assert export.execute_sql("select analysis, kind from analyses") == [("Buying", "segment")]
    assert export.execute_sql("select * from analysis_funnels") == []


def test_daily_segment_reads_only_changed_dates_and_equals_a_full_recompute(duckdb_export, monkeypatch):
    export, saved = duckdb_export, {"name": "S", "kind": "segment", "by": "eventName", "sum": "purchaseRevenue"}
    export.write_source_table("events_intraday_20260311", [Event(make_march_date(11), None)])
    for day in (10, 13):
        load_events(export, day, buyer_count=1)
    run_analyses(export, saved)
    periods = []

    def record_period(source, spec):
        periods.append((spec.first_day.day, spec.last_day.day))
        return count_segment(source, spec)

    monkeypatch.setattr("webfunnel.analyses.segment_refresh.count_segment", record_period)
    load_events(export, 13, buyer_count=2)
    export.execute_sql("delete from analysis_segments where date = '2026-03-10' and value = 'purchase'")
    run_analyses(export, saved)
    assert periods == [(10, 10), (13, 13)]
    with export.open_events() as events:
        expected = run_analysis(events.source, Segment(by="eventName", sum="purchaseRevenue"))
    assert export.execute_sql("select notes, provisional from analyses") == [(expected.notes, True)]
    assert len(expected.notes) == 3
    assert sorted(export.execute_sql("select date, value, events, transactions from analysis_segments")) == sorted(
        (row["date"], row["value"], row["events"], row["transactions"]) for row in expected.rows
    )
    assert run_analyses(export, saved, is_manual=True)["S"].rows_changed == 0
    assert periods[2:] == [(10, 11), (13, 13)]


def test_manual_run_recomputes_an_unchanged_analysis(duckdb_export):
    load_events(duckdb_export, 10, buyer_count=1)
    saved = PURCHASE_FUNNEL | {"keep_users": "true"}
    run_analyses(duckdb_export, saved)
    results = run_analyses(duckdb_export, saved, is_manual=True)
    assert {name: result.rows_changed for name, result in results.items()} == {"Buying": 0}


def test_run_of_selected_names_deletes_no_other_analysis(duckdb_export):
    load_events(duckdb_export, 10, buyer_count=1)
    run_analyses(duckdb_export, PURCHASE_FUNNEL)
    run_analyses(duckdb_export, {"name": "Other", "kind": "segment"}, selected_names=["Other"])
    assert duckdb_export.execute_sql("select analysis from analyses order by 1") == [("Buying",), ("Other",)]


def test_invalid_entry_stops_no_other_analysis(duckdb_export):
    load_events(duckdb_export, 10, buyer_count=1)
    duckdb_export.options["analyses"] = [{"name": "Invalid", "kind": "flows"}, PURCHASE_FUNNEL]
    with SavedAnalyses(duckdb_export).open_source() as source:
        error, result = run_all_jobs(source)
        assert [check.status for check in source.run_checks()] == ["FAIL", "ok"]
    assert isinstance(error, Problem)
    assert (result.name, result.rows_changed) == ("Buying", 4)


@pytest.mark.parametrize("edited_analyses", [[PURCHASE_FUNNEL | {"window": "1h"}], [PURCHASE_FUNNEL | {"x": "1"}], []])
def test_edit_during_the_fetch_discards_the_rows(duckdb_export, monkeypatch, edited_analyses):
    fetch = AnalysisLoad.fetch

    def fetch_after_edit(*arguments):
        duckdb_export.options["analyses"] = edited_analyses
        return fetch(*arguments)

    monkeypatch.setattr(AnalysisLoad, "fetch", fetch_after_edit)
    load_events(duckdb_export, 10, buyer_count=1)
    assert run_analyses(duckdb_export, PURCHASE_FUNNEL)["Buying"].warnings == [DEFINITION_CHANGED_WARNING]
    assert duckdb_export.execute_sql("select * from analyses") == []


def test_spooled_user_keys_keep_their_special_characters(duckdb_export):
    user_keys = ["back\\slash", "line\r\nbreak", "tab\tü", "\\N", "nul\0"]
    duckdb_export.write_source_table("events_20260310", [Event(make_march_date(10), key) for key in user_keys])
    duckdb_export.run_jobs()
    run_analyses(duckdb_export, PURCHASE_FUNNEL | {"steps": ["page_view", "page_view"], "keep_users": "true"})
    stored_keys = {key for (key,) in duckdb_export.execute_sql("select user_key from analysis_funnel_users")}
    assert stored_keys == {*user_keys[:-1], "nul\\0"}


def test_editing_a_step_recomputes_its_funnel(duckdb_export):
    load_events(duckdb_export, 10, buyer_count=1)
    saved = {"name": "Shop", "kind": "funnel", "funnel": "main"}
    duckdb_export.add_step("Came", "")
    run_analyses(duckdb_export, saved)
    duckdb_export.execute_sql("update funnel_steps set ga_filter = 'eventName==purchase'")
    run_analyses(duckdb_export, saved)
    assert duckdb_export.execute_sql("select users from analysis_funnels where entry_date is null") == [(1,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "funel"}, "Did you mean funnel"),
        ({"windw": "1h"}, "Did you mean window"),
        ({"trend": "true"}, "trend is not a setting"),
        ({"strict": "maybe"}, "strict cannot be 'maybe'. Use true or false"),
        ({"steps": ["page_view", "buy"]}, "No event is called 'buy'"),
        ({"source": "ga4", "hold": "sessionId"}, "cannot have hold with the source ga4"),
        ({"funnel": "Shop"}, "either `steps` or `funnel`"),
        ({"source": "ga4", "window": "1h"}, "cannot have window with the source ga4"),
    ],
)
def test_invalid_edit_raises_and_keeps_the_stored_rows(duckdb_export, monkeypatch, change, message):
    monkeypatch.setattr("webfunnel.ga4.client.create_ga4_client", lambda context: pytest.fail("GA4 was called"))
    load_events(duckdb_export, 10, buyer_count=1)
    run_analyses(duckdb_export, PURCHASE_FUNNEL)
    before = duckdb_export.execute_sql("select * from analysis_funnels")
    with pytest.raises(Problem, match=message):
        run_analyses(duckdb_export, PURCHASE_FUNNEL | change)
    assert duckdb_export.execute_sql("select * from analysis_funnels") == before


def test_source_ga4_stores_the_funnel_report_without_an_export(funnel):
    funnel.set_events(
        [Event(make_march_date(16), name) for name in "abc"] + [Event(make_march_date(17), "a", "purchase")]
    )
    saved = PURCHASE_FUNNEL | {"source": "ga4", "by": "deviceCategory", "days": 7}
    run_analyses(funnel, saved)
    assert SavedAnalyses(funnel).plan_jobs() == []
    funnel.clock.advance(days=1)
    assert [job.name for job in SavedAnalyses(funnel).plan_jobs()] == ["Buying"]
    assert funnel.execute_sql("select breakdown, step, users from analysis_funnels order by 1, 2") == [
        (value, step, users) for value in ("desktop", None) for step, users in [(1, 3), (2, 1)]
    ]
    assert funnel.execute_sql("select source, first_day, last_day, provisional from analyses") == [
        ("ga4", make_march_date(11), make_march_date(17), True)
    ]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"kind": "funnel", "steps": ["a", {"or": ["b", "c"]}], "window": "1h", "exclude": "x"}, "c1d047e6defb3960"),
        ({"kind": "segment", "events": "a", "where": "country==Chile", "from": "2026-03-01"}, "cc49ee7f8d59ee4f"),
        ({"kind": "top", "by": "country", "user": "user_id"}, "55fb5f0b9f4c63b6"),
        ({"kind": "flows", "first": "a"}, "1123d6d5dd487f1c"),
    ],
)
def test_inputs_of_the_stored_version_are_stable(entry, expected):
    """The hashes are those of release 0.1.0. A different hash would recompute users' saved analyses."""
    settings = Settings(property_id=1, analyses=[{"name": "Saved", **entry}])
    saved = read_analysis_specs(settings).get_spec("Saved")
    spec = saved.build_spec(DateRange(make_march_date(1), make_march_date(2)), None, settings)
    assert compute_fingerprint(saved.dump_definition(), repr(spec)) == expected
